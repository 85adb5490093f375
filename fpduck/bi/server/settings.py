"""The few settings that drivers send as they connect. They belong to one client, never to the database."""

import re
from collections.abc import Mapping

from fpduck.bi.server.login import USER
from fpduck.bi.server.wire import Refusal, State
from fpduck.bi.server.zones import fixed_zone, posix_zone

VERSION = "15.0"
_FIXED = {
    "server_version": VERSION,
    "server_version_num": "150000",
    "server_encoding": "UTF8",
    "client_encoding": "UTF8",
    "datestyle": "ISO, MDY",
    "intervalstyle": "postgres",
    "bytea_output": "hex",
    "integer_datetimes": "on",
    "standard_conforming_strings": "on",
    "is_superuser": "off",
    "session_authorization": USER,
    "default_transaction_read_only": "on",
    "transaction_read_only": "on",
    "max_identifier_length": "63",
    "max_index_keys": "32",
    "default_table_access_method": "heap",
    "lc_collate": "C",
}
# Other ways to ask for what a fixed setting already is. SQL_ASCII means "do not convert".
_SAME = {"client_encoding": r"utf-?8|unicode|sql_ascii", "datestyle": r"iso(, *(mdy|ymd))?"}
_FREE = {"application_name": "", "extra_float_digits": "1", "client_min_messages": "notice"}
_ISOLATIONS = ("read committed", "read uncommitted", "repeatable read", "serializable")
_FREE |= dict.fromkeys(["default_transaction_isolation", "transaction_isolation"], _ISOLATIONS[0])
_REPORTED = (
    *("server_version", "server_encoding", "client_encoding", "DateStyle", "IntervalStyle", "TimeZone"),
    *("integer_datetimes", "standard_conforming_strings", "is_superuser", "session_authorization"),
    "application_name",
)
_SECONDS = {"": 0.001, "ms": 0.001, "s": 1, "min": 60, "h": 3600}


class Settings:
    def __init__(
        self, *, database: str, schema: str, zone: str, process_id: int, zones: Mapping[str, str]
    ) -> None:
        self.database, self.process_id = database, process_id
        self._home, self._zones = schema, zones
        self._defaults = {
            **_FIXED,
            **_FREE,
            "timezone": zone,
            "search_path": schema,
            "statement_timeout": "0",
        }
        self._values = dict(self._defaults)
        self._before_transaction: dict[str, str] = {}

    def start(self, parameters: dict[str, str]) -> None:
        """Take what the startup message asks for, where it is allowed, as this client's defaults."""
        options = dict(re.findall(r"(?:-c\s*|--)(\w+)=(\S+)", parameters.get("options", "")))
        for name, value in (parameters | options).items():
            if name.lower() in self._values.keys() - _FIXED.keys():
                self.set(name, value)
        self._defaults = dict(self._values)

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._values

    def show(self, name: str) -> str:
        if name.lower() not in self._values:
            raise Refusal(State.NO_OBJECT, f"there is no setting '{name}' for clients to read.")
        return self._values[name.lower()]

    def set(self, name: str, value: str | None, *, local: bool = False) -> None:
        """None restores the default. A local value lasts until the transaction ends."""
        name = name.lower()
        if name not in self._values:
            raise Refusal(State.FORBIDDEN, f"clients cannot change the setting '{name}'.")
        if value is None:
            value = self._defaults[name]
        elif name in _FIXED:
            if not re.fullmatch(_SAME.get(name, re.escape(_FIXED[name])), value, re.IGNORECASE):
                raise Refusal(State.FORBIDDEN, f"clients cannot change '{name}', which is '{_FIXED[name]}'.")
            return
        elif name == "timezone":
            value = self._zone(value)
        elif name == "statement_timeout":
            _seconds(value)
        elif name.endswith("transaction_isolation"):
            if (value := " ".join(value.lower().split())) not in _ISOLATIONS:
                raise Refusal(State.BAD_VALUE, f"an isolation level is one of {', '.join(_ISOLATIONS)}.")
            if name.startswith("default"):
                self.set("transaction_isolation", value, local=local)
        if local:
            self._before_transaction.setdefault(name, self._values[name])
        self._values[name] = value

    def end_transaction(self) -> None:
        self._values |= self._before_transaction
        self._before_transaction = {}

    def reset(self) -> None:
        self._values = dict(self._defaults)

    def reported(self) -> dict[str, str]:
        return {name: self.show(name) for name in _REPORTED}

    @property
    def schemas(self) -> list[str]:
        """The search path. It always reaches the served schema, since tools assume one called public."""
        named = re.findall(r'"((?:[^"]|"")+)"|([^\s,]+)', self._values["search_path"])
        path = [quoted.replace('""', '"') or bare for quoted, bare in named]
        return list(
            dict.fromkeys([*(name for name in path if name not in ("$user", "pg_catalog")), self._home])
        )

    @property
    def zone(self) -> str:
        """As DuckDB names it."""
        return posix_zone(self._values["timezone"]) or self._values["timezone"]

    @property
    def repeats_reads(self) -> bool:
        return self._values["transaction_isolation"] in _ISOLATIONS[2:]

    def query_seconds(self, limit: float) -> float:
        """A client can shorten the server's limit, but not lift it."""
        return min(_seconds(self._values["statement_timeout"]) or limit, limit)

    def _zone(self, name: str) -> str:
        name = name.strip('"')
        # A number of hours, or an interval, counts east of Greenwich. Its name is POSIX's, which counts west.
        if found := re.fullmatch(
            r"(?i)([-+]?\d\d?(?:\.\d+)?)|interval\s+([-+]?\d\d?)(?::(\d\d))?[a-z ]*", name
        ):
            hours = found[1] or found[2]
            minutes = round(float(hours) * 60) + int(found[3] or 0) * (-1 if hours[0] == "-" else 1)
            east, west = (fixed_zone(count)[3:].removesuffix(":00") for count in (minutes, -minutes))
            name = f"<{east}>{west}"
        if (fixed := posix_zone(name)) and fixed[4:6] < "24" and fixed[7:] < "60":
            return name.upper()
        if name.lower() not in self._zones:
            raise Refusal(State.BAD_VALUE, f"there is no time zone '{name}'. Name one as in 'Europe/Rome'.")
        return self._zones[name.lower()]


def _seconds(duration: str) -> float:
    if not (match := re.fullmatch(r"(\d{1,12}) *(ms|s|min|h|)", duration)):
        raise Refusal(State.BAD_VALUE, f"'{duration}' is not a duration. Write it as '30s'.")
    return int(match[1]) * _SECONDS[match[2]]
