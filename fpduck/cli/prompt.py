"""The prompt of `fpduck sql`: editing, history and completion."""

import re
import sqlite3
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import duckdb
from prompt_toolkit import PromptSession
from prompt_toolkit.completion import Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition
from prompt_toolkit.history import FileHistory, History, InMemoryHistory

from fpduck.cli.messages import one_line, say
from fpduck.core.errors import Error
from fpduck.core.sql import quote

_HELP = """End a statement with a semicolon. Tab completes, Ctrl-C stops, and Ctrl-D or .quit leaves.
  .tables
  CALL fp_fit('m', 'train.csv', bag := 'plant', label := 'segment');
  FROM fp_predict('m', 'new.csv');"""
_COMMANDS = (".help", ".quit", ".tables")
_LEAVING = (".quit", ".exit", "quit", "exit", "\\q")
_USERS_COLUMNS = (
    "duckdb_columns() WHERE NOT internal AND schema_name <> 'fp' AND NOT starts_with(table_name, '__fp')"
)
_TABLES = f"""
    SELECT if(database_name = current_database(), '', database_name || '.') || schema_name || '.'
        || table_name AS name, string_agg(column_name, ', ' ORDER BY column_index) AS columns
    FROM {_USERS_COLUMNS} GROUP BY ALL ORDER BY ALL"""
_FUNCTIONS = """
    SELECT function_name, flatten(list(parameters)) FROM duckdb_functions()
    WHERE regexp_matches(function_name, '^[a-z]') GROUP BY ALL ORDER BY ALL"""


def converse(con: duckdb.DuckDBPyConnection, execute: Callable[[str], None]) -> None:
    print(_HELP, file=sys.stderr)
    session: PromptSession[str] = PromptSession(
        "fpduck> ",
        prompt_continuation="   ...> ",
        history=_history(),
        complete_while_typing=False,
    )
    session.multiline = Condition(lambda: not _is_complete(session.default_buffer.text))
    catalog = Catalog(con)
    while True:
        try:
            script = session.prompt(completer=catalog)
            command = script.strip().rstrip(";").lower()
            if command in _LEAVING:
                return
            if command.startswith((".", "\\")) and command != ".tables":
                print(_HELP, file=sys.stderr)
            else:
                execute(_TABLES if command == ".tables" else script)
        except EOFError:
            return
        except (KeyboardInterrupt, Error, duckdb.Error, OSError, RuntimeError) as error:
            say(one_line(error) or "")


def _is_complete(script: str) -> bool:
    """Whether it is a command, or ends with a semicolon that is not inside a text or a comment."""
    text = script.strip().lower()
    return not text or text in _LEAVING or text[0] in ".\\" or sqlite3.complete_statement(script)


class _DiscreetHistory(FileHistory):
    def store_string(self, string: str) -> None:
        if not re.search(r"secret|password|encryption_key|token|://\S+:\S+@", string, re.IGNORECASE):
            super().store_string(string)


def _history() -> History:
    try:
        (path := Path.home() / ".fpduck_history").touch(0o600)
    except (OSError, RuntimeError):  # no home folder
        return InMemoryHistory()
    return _DiscreetHistory(path)


class Catalog(Completer):
    """Asks DuckDB at each Tab, so that it knows a table as soon as it is made."""

    def __init__(self, con: duckdb.DuckDBPyConnection) -> None:
        self._con = con

    def get_completions(self, document: Document, _: object) -> Iterator[Completion]:
        # What is left once each closed quote is blanked shows whether the cursor is inside one.
        before = re.sub(
            r"""'[^']*'|"[^"]*"|(['"].*)""", lambda text: text[1] or " ", document.text_before_cursor
        )
        [(mark, typed)] = re.findall(r"""(?s)(['"]|)((?<=['"]).*|^\.\w*|\w*)$""", before)[:1]
        with suppress(duckdb.Error):  # as in a failed transaction
            for name, text, kind in self._words(before, mark):
                if name.lower().startswith(typed.lower()):
                    yield Completion(text, -len(typed), display=name, display_meta=kind)

    def _words(self, before: str, mark: str) -> Iterator[tuple[str, str, str]]:
        """Each name, what to type for it, and what it is, likeliest first."""
        if before.startswith("."):
            yield from ((command, command, "") for command in _COMMANDS)
            return
        ask = self._con.execute
        keywords = dict(ask("FROM duckdb_keywords() ORDER BY ALL").fetchall())
        functions = {} if mark else dict(ask(_FUNCTIONS).fetchall())
        while (shorter := re.sub(r"\([^()]*\)", "", before)) != before:
            before = shorter
        if call := re.search(r"\b(fp_\w+)\s*\([^(]*$", before.lower()):
            for name in dict.fromkeys(functions.get(call[1], ())):
                yield name, f"{name} := ", "argument"
        for kind in ("table", "column"):
            for (name,) in ask(f"SELECT DISTINCT {kind}_name FROM {_USERS_COLUMNS} ORDER BY 1").fetchall():
                is_plain = name.isidentifier() and keywords.get(name.lower(), "unreserved") == "unreserved"
                quoted = {"'": name.replace("'", "''"), '"': quote(name)[1:]}
                yield name, quoted.get(mark, name if is_plain else quote(name)), kind
        if not mark and re.search(r"\w$", before):
            yield from ((name.upper(), name.upper(), "keyword") for name in keywords)
            yield from ((name, name, "function") for name in functions)
