"""The statements that concern a client's connection rather than the data, and those that wrap a query."""

import re
from dataclasses import dataclass

_NAME = r'(?P<name>"(?:[^"]|"")+"|[\w.]+)'
_TABLE = r'(?:"[^"]*"|[\w.])+'
_MODE = "isolation|level|read|only|write|committed|uncommitted|repeatable|serializable|not|deferrable"
_MODES = rf"(?P<modes>(?:[\s,]+(?:{_MODE}))*)"
_FORMS = [
    ("BEGIN", rf"(?:begin(?: work| transaction)?|start transaction){_MODES}"),
    ("COMMIT", r"(?:commit|end)(?: work| transaction)?"),
    ("ROLLBACK", r"(?:rollback|abort)(?: work| transaction)?"),
    ("SAVEPOINT", rf"savepoint {_NAME}"),
    ("RELEASE", rf"release(?: savepoint)? {_NAME}"),
    ("ROLLBACK TO", rf"rollback(?: work| transaction)? to(?: savepoint)? {_NAME}"),
    ("SET TRANSACTION", rf"set(?: session characteristics as transaction|(?P<local> transaction)){_MODES}"),
    ("SET", r"set(?: session|(?P<local> local))? (?P<name>time zone|names|schema) (?!to\b|=)(?P<value>.+)"),
    ("SET", rf"set(?: session|(?P<local> local))? {_NAME}(?: to\b|\s*=)\s*(?P<value>.+)"),
    ("RESET", rf"reset {_NAME}"),
    ("SHOW", r"show (?P<name>time zone|transaction isolation level|session authorization)"),
    ("SHOW", rf"show {_NAME}"),
    ("DEALLOCATE", rf"deallocate(?: prepare)? {_NAME}"),
    ("DISCARD ALL", r"discard all"),
    ("UNLISTEN", rf"unlisten (?:\*|{_NAME})"),
    ("COPY", r"copy\s*\((?P<value>.+)\)\s*to stdout\b(?P<options>.*)"),
    ("COPY", rf"copy (?P<table>{_TABLE})(?:\s*\((?P<columns>[^()]+)\)\s*| )to stdout\b(?P<options>.*)"),
    (
        "DECLARE CURSOR",
        rf"declare {_NAME}(?: no scroll)? cursor(?:(?P<hold> with hold)| without hold)? for (?P<value>.+)",
    ),
    ("FETCH", rf"fetch(?: forward| next)?(?: (?P<value>\d{{1,18}}|all))?(?: from| in)? {_NAME}"),
    ("CLOSE CURSOR", rf"close {_NAME}"),
]
_PATTERNS = [
    (verb, re.compile(form.replace(" ", r"\s+"), re.IGNORECASE | re.DOTALL)) for verb, form in _FORMS
]
_SETTING_PHRASES = {
    "time zone": "timezone",
    "names": "client_encoding",
    "schema": "search_path",
    "transaction isolation level": "transaction_isolation",
    "session authorization": "session_authorization",
}


@dataclass(frozen=True)
class Command:
    verb: str
    name: str = ""
    value: str = ""
    local: bool = False
    hold: bool = False
    options: str = ""  # of COPY

    @property
    def setting(self) -> str:
        return _SETTING_PHRASES.get(self.name, self.name)

    @property
    def setting_value(self) -> str | None:
        """None for the default."""
        if self.value.lower() in ("", "default", "local"):
            return None
        return re.sub(r"'((?:[^']|'')*)'", lambda quoted: quoted[1].replace("''", "'"), self.value)


def command(sql: str) -> Command | None:
    for verb, pattern in _PATTERNS:
        if match := pattern.fullmatch(sql):
            parts = match.groupdict("")
            value = parts.get("value", "")
            if level := re.search(r"(?i)level\s+(serializable|\w+\s+\w+)", parts.get("modes", "")):
                value = level[1]
            if parts.get("table"):
                value = f"SELECT {parts['columns'] or '*'} FROM {parts['table']}"
            name = parts.get("name", "")
            name = name[1:-1].replace('""', '"') if name.startswith('"') else " ".join(name.lower().split())
            local, hold = bool(parts.get("local")), bool(parts.get("hold"))
            return Command(verb, name, value, local=local, hold=hold, options=parts.get("options", ""))
    return None
