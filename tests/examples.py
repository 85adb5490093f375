"""Runs the manual's examples. To rewrite the outputs that it shows:  python -m tests.examples [PAGE...]

A page's `sql` and `python` blocks run in order, on one connection, unless `<!-- not run -->` comes first.
A `text` block right after one shows its output: the last statement's result, or what the Python printed.
Leave the block empty to have it filled in.
"""

import io
import math
import re
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from decimal import Decimal
from pathlib import Path

import duckdb

import fpduck

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_LINES = r"(?:(?!```).*\n)*"
_BLOCK = re.compile(
    rf"(?P<skipped><!-- not run -->\n+)?^```(?P<language>\w*)\n(?P<code>{_LINES})```$"
    rf"(?:\n+```text\n(?P<shown>{_LINES})```$)?",
    re.M,
)
_FRACTION = re.compile(r"(?<![\w.])(-?\d+(?:\.\d+(?:e[-+]?\d+)?|e[-+]\d+))(?!\w|\.\d)")


def examples(text):
    return [b for b in _BLOCK.finditer(text) if b["language"] in ("sql", "python") and not b["skipped"]]


def outputs(text, con):
    """Each example with its output. It may write files to the current directory."""
    scope = {"con": con, "fpduck": fpduck}
    for example in examples(text):
        if example["language"] == "python":
            with redirect_stdout(io.StringIO()) as printed:
                exec(compile(example["code"], "<example>", "exec"), scope)
            yield example, printed.getvalue().rstrip() + "\n"
            continue
        for statement in scope["con"].extract_statements(example["code"]):
            result = scope["con"].execute(statement.query)
            names, rows = [name for name, *_ in result.description or ()], result.fetchall()
            is_query = statement.type == duckdb.StatementType.SELECT
            assert rows or not is_query or example["shown"] is not None, f"no rows from: {statement.query}"
        yield example, _table(names, rows)


def agree(shown, found):
    """Lines, words and whole numbers must be equal. Fractions may be off by 2%, or by 1 in the last digit."""
    a, b = (_FRACTION.split(_without_padding(text)) for text in (shown, found))
    return a[::2] == b[::2] and all(
        math.isclose(float(x), float(y), rel_tol=0.02, abs_tol=max(1.01 * 10 ** _last_digit(x, y), 1e-6))
        for x, y in zip(a[1::2], b[1::2])
    )


def rewritten(text, con):
    """Outputs that still agree stay as they are."""
    for example, found in reversed(list(outputs(text, con))):
        if example["shown"] is not None and not agree(example["shown"], found):
            text = text[: example.start("shown")] + found + text[example.end("shown") :]
    return text


def _last_digit(*numbers):
    return min(-2, *(Decimal(number).as_tuple().exponent for number in numbers))


def _without_padding(text):
    return "\n".join(" ".join(re.sub(r"([-─])\1+", r"\1", line).split()) for line in text.splitlines())


def _table(names, rows):
    lines = [names, *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    texts = [" | ".join(cell.ljust(width) for cell, width in zip(line, widths)).rstrip() for line in lines]
    return "\n".join([texts[0], "-+-".join("-" * width for width in widths), *texts[1:]]) + "\n"


def _cell(value):
    if isinstance(value, float):  # three decimals, or three digits of a small number
        return repr(round(value, 3) + 0.0 if abs(value) >= 0.1 else float(f"{value:.3g}") + 0.0)
    if isinstance(value, list):
        return f"[{', '.join(map(_cell, value))}]"
    return "NULL" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        before = page.read_text(encoding="utf-8")
        if any(example["shown"] is not None for example in examples(before)):
            with tempfile.TemporaryDirectory() as folder, chdir(folder), fpduck.connect() as connection:
                after = rewritten(before, connection)
            if after != before:
                page.write_text(after, encoding="utf-8", newline="\n")
                print("rewrote", page.name)
