"""PostgreSQL's SQL to DuckDB's, with PostgreSQL's meanings.

parsing → queries (sources, scopes) → expressions → casts, comparisons, operators, functions

Nothing here is trusted. The guard checks what comes out, and each query by which a type is found.
"""

import re
from dataclasses import replace
from functools import partial

from sqlglot import exp

from fpduck.bi.server.dialect.casts import NAMED_OIDS, shown
from fpduck.bi.server.dialect.expressions import type_name
from fpduck.bi.server.dialect.parsing import Node, call_name, duckdb_sql, parse
from fpduck.bi.server.dialect.patterns import constant
from fpduck.bi.server.dialect.queries import Output, Walker
from fpduck.bi.server.dialect.scopes import Bind, Scope
from fpduck.bi.server.dialect.values import UNKNOWN, Type, Value, number, text
from fpduck.bi.server.pgtypes import BY_NAME, TEXT, Column, catalog_type
from fpduck.bi.server.settings import VERSION, Settings
from fpduck.bi.server.wire import Refusal
from fpduck.core.sql import literal

_QUERY = re.compile(r"[\s(]*(select|with|values|from|table)\b", re.IGNORECASE)


class Query:
    """A client's statement. DESCRIBE and SUMMARIZE, which PostgreSQL lacks, are left to DuckDB."""

    def __init__(self, sql: str, settings: Settings, catalog_names: frozenset[str]) -> None:
        self._sql = re.sub(r"(?i)^(call|table)\b", "SELECT * FROM", sql)
        self._settings = settings
        self._root: Node | None = None
        self._unreadable: Refusal | None = None
        self._output: Output | None = None
        self.about_catalog = False
        self.parameter_types: dict[int, str] = {}  # of those that are still written as $1
        try:
            self._root = exp.Paren(this=parse(self._sql)) if _QUERY.match(self._sql) else None
        except Refusal as refusal:
            self._unreadable = refusal
            self.about_catalog = not catalog_names.isdisjoint(re.findall(r"pg_\w+", sql.lower()))
        for node in list(self._root.walk()) if self._root else []:
            _fold_alias(node)
            self.about_catalog |= _point_at_catalog(node, catalog_names)

    def translated(self, bind: Bind) -> str:
        if self._unreadable:
            bind(self._sql)  # it may be refused for a better reason, or with better words
            raise self._unreadable
        if not self._root:
            return self._sql
        if self.about_catalog:
            _list_columns_in_order(self._root.this)
        walker = Walker(self._session_value, _catalog_column if self.about_catalog else lambda _, kind: kind)
        output = walker.query(self._root.this, Scope(bind))
        self._output = output if walker.has_inexact_numerics or self.about_catalog else None
        return duckdb_sql(self._root.this)

    def described(self, columns: list[Column]) -> list[Column]:
        """DuckDB's columns, with the types that it lacks put back."""
        if not self._output or len(self._output()) != len(columns):
            return columns
        return [self._described(column, value) for column, (_, value) in zip(columns, self._output())]

    def _described(self, column: Column, value: Value) -> Column:
        if not self.about_catalog and column.type.name != "float8":
            return column
        kind = value.type
        if kind.is_inexact or kind.name in NAMED_OIDS or kind.name == "int2vector":
            told = BY_NAME.get(kind.name, TEXT)
            return Column(column.name, told, written=shown(Value("$value", kind, "")).sql)
        return replace(column, type=BY_NAME[kind.name]) if kind.name in ("oid", "_oid", "char") else column

    def _session_value(self, node: Node, scope: Scope) -> Value | None:
        settings = self._settings
        if isinstance(node, exp.Parameter) and node.name.isdecimal():
            parameter = Value("NULL", UNKNOWN)
            parameter.on_cast = partial(self.parameter_types.setdefault, int(node.name))
            return parameter
        is_user = isinstance(node, exp.Column) and not node.table and node.sql().lower() == "user"
        name = "currentuser" if is_user else call_name(node).replace("_", "") or node.key
        match name, node.expressions:
            case "version", []:
                return text(f"PostgreSQL {VERSION} (fpduck on DuckDB)")
            case "currentdatabase" | "currentcatalog", []:
                return text(settings.database)
            case "currentschema", []:
                return text(settings.schemas[0])
            case "currentschemas", [implicit]:
                schemas = (["pg_catalog"] if implicit == exp.true() else []) + settings.schemas
                return Value(literal(schemas), Type.named("_text"))
            case "currentuser" | "sessionuser" | "currentrole", []:
                return text(settings.show("session_authorization"))
            case "pgbackendpid", []:
                return number(str(settings.process_id))
            case "currentsetting", [setting, *missing_ok]:
                wanted = constant(scope.value(setting), "the name of a setting")
                if not wanted or (missing_ok == [exp.true()] and wanted not in settings):
                    return Value("CAST(NULL AS VARCHAR)", Type.named("text"))
                return text(settings.show(wanted))
        return None


def _catalog_column(name: str, kind: Type) -> Type:
    return replace(kind, name=catalog_type(name, kind.name))


def _list_columns_in_order(query: Node) -> None:
    """ADBC and others ask for no order, since PostgreSQL gives a table's columns in theirs."""
    if isinstance(query, exp.Select) and not query.args.get("order"):
        columns = {item.name.lower(): item for item in query.expressions if isinstance(item, exp.Column)}
        if "attnum" in columns:
            keys = [columns[name] for name in ("attrelid", "nspname", "relname", "attnum") if name in columns]
            query.set("order", exp.Order(expressions=[exp.Ordered(this=key.copy()) for key in keys]))


def _fold_alias(node: Node) -> None:
    """To lower case, as PostgreSQL does. Quoted, since DuckDB reserves other words."""
    name = node.args.get("alias")
    if isinstance(node, exp.Alias) and isinstance(name, exp.Identifier) and not name.quoted:
        node.set("alias", exp.to_identifier(name.name.lower(), quoted=True))


def _point_at_catalog(node: Node, names: frozenset[str]) -> bool:
    """Whether the node needs the catalog, where information_schema.x is called information_schema_x."""
    if isinstance(node, exp.Table) and node.db.lower() == "information_schema":
        node.set("alias", node.args.get("alias") or exp.TableAlias(this=exp.to_identifier(node.name)))
        node.set("this", exp.to_identifier(f"information_schema_{node.name}"))
        node.set("db", None)
        node.set("catalog", None)
        return True
    if isinstance(node, exp.Column) and node.db.lower() == "information_schema":
        node.set("db", None)
    if isinstance(node, exp.Cast):
        return type_name(node.to) in NAMED_OIDS
    named = isinstance(node, exp.Anonymous) or (isinstance(node, exp.Table) and not node.db)
    return named and node.name.lower() in names
