"""What the command line says on standard error."""

import sys

import duckdb

from fpduck.core.assumptions import CTRL_C, CTRL_C_IN_A_FUNCTION
from fpduck.core.errors import PREFIX


def say(line: str) -> None:
    """A value from a file cannot move the cursor or recolour the terminal."""
    print("".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in line), file=sys.stderr)


def one_line(error: BaseException) -> str | None:
    """The error as a refusal, or None if it is Ctrl-C in one of its forms."""
    text = str(error)
    if (
        isinstance(error, KeyboardInterrupt | duckdb.InterruptException)
        or text.startswith("INTERRUPT Error")
        or text.endswith(CTRL_C)
        or CTRL_C_IN_A_FUNCTION in text
    ):
        return None
    if isinstance(error, MemoryError):
        return f"{PREFIX}this needs more memory than the process has. Use fewer features, factors or rows."
    if PREFIX in text:
        return text[text.index(PREFIX) :].splitlines()[0]
    # After an empty line, DuckDB repeats the statement.
    return PREFIX + " ".join(text.split("\n\n")[0].split())
