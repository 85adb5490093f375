"""Lets a query run only if every part of it is known to be harmless.

Inside the writer's process nothing else stands between a client and that process's files, so the check is
made on DuckDB's own parse of the very text that will run. The owner's views are trusted: they take no
arguments. The owner's macros do, so their bodies are checked like a client's query.
"""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import duckdb

from fpduck.bi.server.wire import Refusal, State
from fpduck.calls import CALLS
from fpduck.core.errors import nearest
from fpduck.core.sql import literal

Tree = dict[str, Any]
Names = frozenset[str]

MODEL_SCHEMA = "fp"
_QUERY_NODES = {"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE"}
_PLAIN_RELATIONS = {"EMPTY", "JOIN", "SUBQUERY", "EXPRESSION_LIST", "PIVOT"}
_TABLE_FUNCTIONS = {"range", "generate_series", "unnest", "json_each", "json_tree", "pg_timezone_names"}
_HARMLESS_EFFECTS = {"random", "uuid", "uuidv4", "uuidv7", "gen_random_uuid", "error", "sleep_ms"}
# The first shows paths and credentials. The second binds a query of its own.
_REVEALING = {"current_setting", "json_serialize_plan"}
# These take a type's name as text, and an unknown type can make DuckDB download an extension.
_NAMING_TYPES = {"make_type", "from_json", "from_json_strict", "json_transform", "json_transform_strict"}
_REFUSED = {f"fp_{call.name}" for call in CALLS.values() if not call.served}
_SOURCE_PARAMETERS = {name for call in CALLS.values() for name in call.sources}
_NAME_PART = r'"([^"]+)"|([^".]+)'


@dataclass(frozen=True)
class _Function:
    is_table: bool
    is_fpducks: bool
    parameters: list[str]
    body: str | None


def read_only() -> Refusal:
    return Refusal(State.READ_ONLY, "this server is read-only: it runs queries and nothing else.")


class Guard:
    def __init__(
        self, cursor: duckdb.DuckDBPyConnection, database: str, schemas: Sequence[str], *, trust_macros: bool
    ) -> None:
        self._cursor, self._database, self._trust_macros = cursor, database, trust_macros
        self._schemas = [_folded(schema) for schema in schemas]
        self._macros_seen: set[str] = set()

    def check(self, sql: str) -> None:
        self._walk(self._parsed(sql), frozenset())

    def _parsed(self, sql: str) -> Tree:
        parsed = json.loads(self._rows(f"SELECT json_serialize_sql({literal(sql)}, skip_null := true)")[0][0])
        if parsed["error"] and parsed["error_type"] == "parser":
            raise Refusal(State.SYNTAX, parsed["error_message"])
        if parsed["error"] or len(parsed["statements"]) != 1:
            raise read_only()
        return dict(parsed["statements"][0])

    def _walk(self, node: Any, ctes: Names) -> None:
        if isinstance(node, list):
            for item in node:
                self._walk(item, ctes)
        if not isinstance(node, dict):
            return
        if "cte_map" in node:
            ctes = self._query(node, ctes)
        elif "function_name" in node:
            self._call(node, ctes, is_table=False)
        elif node.get("class") == "TYPE":
            self._type(node["type_name"])
        elif "class" not in node and "query_location" in node:
            self._relation(node, ctes)
        for key, child in node.items():
            if key != "cte_map":
                self._walk(list(child.values()) if key == "function" else child, ctes)

    def _query(self, node: Tree, ctes: Names) -> Names:
        if node["type"] not in _QUERY_NODES:
            raise read_only()
        for cte in node["cte_map"]["map"]:
            # Wherever such a name fell out of scope, DuckDB would take it for a file.
            if re.search(r"[./\\:]", cte["key"]):
                raise _forbidden(f"name a CTE like a file ('{cte['key']}')")
            recursive = cte["value"]["query_node"]["type"] == "RECURSIVE_CTE_NODE"
            named = ctes | {_folded(cte["key"])}
            self._walk(cte["value"], named if recursive else ctes)
            ctes = named
        return ctes

    def _relation(self, node: Tree, ctes: Names) -> None:
        if node["type"] == "BASE_TABLE":
            self._table(node["qualified_name"]["path"], ctes)
        elif node["type"] == "TABLE_FUNCTION":
            self._call(node["function"], ctes, is_table=True)
        elif node["type"] not in _PLAIN_RELATIONS and not (node["type"] == "SHOW_REF" and node.get("query")):
            raise _forbidden("use this kind of query. List tables from information_schema.tables")

    def _table(self, path: Sequence[str], ctes: Names) -> None:
        """DuckDB looks for a name that it does not know among files and Python's variables."""
        *qualifiers, name = map(_folded, path)
        if not qualifiers and name in ctes:
            return
        database = _folded(self._database)
        if not qualifiers:
            schemas = self._schemas
        elif len(qualifiers) == 1 or qualifiers[:-1] == [database]:
            schemas = qualifiers[-1:]
        else:
            schemas = []
        if not any((schema, name) in self._tables for schema in schemas):
            known = [table if at in self._schemas else f"{at}.{table}" for at, table in self._tables]
            raise Refusal(
                State.NO_TABLE,
                f"there is no table or view '{'.'.join(path)}', and clients cannot read files. "
                + nearest(name, sorted(known)),
            )

    def _call(self, node: Tree, ctes: Names, *, is_table: bool) -> None:
        name = _folded(node["function_name"])
        if name.startswith("__"):
            raise _forbidden(f"call the internal function {name}")
        defined = [function for function in self._functions[name] if function.is_table == is_table]
        for function in [] if self._trust_macros else defined:
            if function.body and not function.is_fpducks and function.body not in self._macros_seen:
                self._macros_seen.add(function.body)
                self._macro(name, function.body if is_table else f"SELECT {function.body}")
        ours = [function for function in defined if function.is_fpducks]
        if ours and is_table:
            self._fpduck_call(name, node["arguments"], ours, ctes)
        # An owner's macro does not vouch for a built-in function of its name: a qualifier can reach either.
        built_in = _built_in(is_table).get(name)
        foreign = built_in is None and any(not (each.body or each.is_fpducks) for each in defined)
        if built_in is False or foreign:
            raise _forbidden(f"call {name}: it could read files or settings, or change something")
        if not defined and not built_in:
            raise Refusal(State.NO_FUNCTION, f"there is no function {name} for clients to call.")

    def _macro(self, name: str, body: str) -> None:
        try:
            self.check(body)
        except Refusal as refusal:
            raise _forbidden(f"call the macro {name}: it does more than a client may do") from refusal

    def _fpduck_call(self, name: str, arguments: list[Tree], overloads: list[_Function], ctes: Names) -> None:
        if name in _REFUSED:
            raise Refusal(State.READ_ONLY, f"this server is read-only: {name} fits or writes.")
        given = [_folded(argument["name"] or argument["expression"]["alias"]) for argument in arguments]
        signatures = sorted((overload.parameters for overload in overloads), key=len)
        fitting = [names for names in signatures if len(given) <= len(names) and {*given} <= {"", *names}]
        if not fitting:
            raise Refusal(State.NO_FUNCTION, f"{name} takes the arguments {', '.join(signatures[-1])}.")
        for argument, by_name, by_position in zip(arguments, given, fitting[0]):
            if (by_name or by_position) in _SOURCE_PARAMETERS:
                self._source(name, argument["expression"], ctes)

    def _source(self, call: str, expression: Tree, ctes: Names) -> None:
        while expression["class"] == "CAST" and expression["type_expr"]["type_name"].upper() in (
            "VARCHAR",
            "TEXT",
        ):
            expression = expression["child"]
        if expression["class"] != "CONSTANT" or expression["literal"]["kind"] != "STRING":
            raise _forbidden(f"compute the source of {call}. Give a table's name in single quotes")
        text = expression["literal"]["text"]
        if not re.fullmatch(rf"({_NAME_PART})(\.({_NAME_PART})){{0,2}}", text):
            raise _forbidden(f"read files, and {literal(text)} is not the name of a table or view")
        self._table([quoted or bare for quoted, bare in re.findall(_NAME_PART, text)], ctes)

    def _type(self, name: str) -> None:
        if _folded(name) not in self._types:
            raise Refusal(State.NO_OBJECT, f"there is no type '{name}'.")

    @cached_property
    def _tables(self) -> set[tuple[str, str]]:
        rows = self._rows(f"""
            SELECT table_schema, table_name FROM system.information_schema.tables
            WHERE table_catalog = {literal(self._database)} AND table_schema != '{MODEL_SCHEMA}'""")
        return {(_folded(schema), _folded(name)) for schema, name in rows}

    @cached_property
    def _types(self) -> set[str]:
        return {"array", *(_folded(name) for (name,) in self._rows("SELECT type_name FROM duckdb_types()"))}

    @cached_property
    def _functions(self) -> dict[str, list[_Function]]:
        rows = self._rows("""
            SELECT DISTINCT function_name, function_type LIKE 'table%',
                database_name IN ('temp', 'system') AND starts_with(function_name, 'fp_'),
                if(macro_definition IS NULL, [], parameters), macro_definition
            FROM duckdb_functions() WHERE function_type != 'pragma'""")
        functions = defaultdict(list)
        for name, *facts in rows:
            functions[_folded(name)].append(_Function(*facts))
        return functions

    def _rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self._cursor.execute(sql).fetchall()


@cache
def _built_in(is_table: bool) -> dict[str, bool]:
    """Whether clients may call each function of a stock DuckDB. No extension's and no Python one is here."""
    with duckdb.connect() as stock:
        kinds = ["table"] if is_table else ["scalar", "aggregate", "window"]
        effects = stock.execute(f"""
            SELECT lower(function_name), bool_or(has_side_effects) FROM duckdb_functions()
            WHERE function_type IN {literal(kinds)} GROUP BY ALL""").fetchall()
    if is_table:
        return {name: name in _TABLE_FUNCTIONS for name, _ in effects}
    harmless = {
        name: name in _HARMLESS_EFFECTS or not (has or name in _REVEALING | _NAMING_TYPES)
        for name, has in effects
    }
    return harmless | dict.fromkeys(["unnest", "unlist"], True)


def _folded(name: str) -> str:
    """DuckDB ignores the case of ASCII letters only."""
    return name.encode().lower().decode()


def _forbidden(action: str) -> Refusal:
    return Refusal(State.FORBIDDEN, f"clients cannot {action}.")
