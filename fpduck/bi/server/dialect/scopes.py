"""What each name in a query refers to, and the type of each expression.

Tables, views and DuckDB's own functions are typed by DuckDB: a small query is bound, and never run.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from sqlglot import exp

from fpduck.bi.server.dialect.parsing import Node, call_name, duckdb_sql
from fpduck.bi.server.dialect.values import OTHER, UNKNOWN, Type, Value, common_type, number, types_of
from fpduck.core.sql import literal

Columns = list[tuple[str, Value]]
Bind = Callable[[str], Any]  # guards a query, and gives its relation
WRAPPERS = (exp.Window, exp.Filter, exp.WithinGroup, exp.IgnoreNulls, exp.RespectNulls)
CHOICES = ("coalesce", "nullif", "greatest", "least")
_KEEPING_TYPE = ("min", "max", "abs", "any_value", "lag", "lead", "first_value", "last_value", "nth_value")
_KEEPING_TYPE_WITHIN = ("mode", "percentile_disc")
_KNOWN_TYPES = {"count": "int8", "grouping": "int8"}


class Relation:
    """Something in a FROM clause, or a CTE. Its columns are found when they are first needed."""

    def __init__(self, name: str, find: Callable[[], Columns], renamed: list[str] | None = None) -> None:
        self.name, self._find, self._renamed = name.lower(), find, renamed or []

    @cached_property
    def columns(self) -> Columns:
        found = self._find()
        names = [*self._renamed, *(name for name, _ in found[len(self._renamed) :])]
        return [(name, value) for name, (_, value) in zip(names, found)]


@dataclass
class Scope:
    bind: Bind
    outer: "Scope | None" = None
    ctes: dict[str, Relation] = field(default_factory=dict)
    definitions: tuple[Callable[[], str], ...] = ()  # a WITH clause for each CTE, outermost first
    sources: list[Relation] = field(default_factory=list)
    aliases: dict[str, Node] = field(default_factory=dict)

    def inner(self) -> "Scope":
        return replace(self, outer=self, ctes=dict(self.ctes), sources=[], aliases={})

    def value(self, node: Node) -> Value:
        if isinstance(node, exp.Alias):
            return self.value(node.this)
        if "value" in node.meta:
            return node.meta["value"]
        if isinstance(node, exp.Paren) and not isinstance(node.this, exp.Query):
            return self.value(node.this)
        if node.is_number:
            return number(duckdb_sql(node))
        if node.is_string or isinstance(node, exp.Null):
            constant = node.name if node.is_string else None
            return Value(literal(constant), UNKNOWN, constant)
        return _NodeValue(node, self)

    def bound_columns(self, sql: str) -> Columns:
        for definition in reversed(self.definitions):
            sql = f"{definition()} SELECT * FROM ({sql})"
        relation = self.bind(sql)
        return [(name, Value("", kind)) for name, kind in zip(relation.columns, types_of(relation))]

    def detached(self, node: Node) -> tuple[str, dict[str, str]]:
        """The node's SQL with a stand-in for each value from outside it, and the stand-ins' types."""
        stand_ins: dict[str, str] = {}

        def stand_in(part: Node) -> Node:
            if isinstance(part, exp.Window):
                part.set("alias", None)
            is_name = isinstance(part.parent, exp.PropertyEQ | exp.Kwarg) and part.arg_key == "this"
            if is_name or not (isinstance(part, exp.Column) or "value" in part.meta):
                return part
            value = self.value(part)
            if value.constant is not None or value.type == UNKNOWN:
                return exp.var(value.sql)
            stand_ins[name := f"stand_in_{len(stand_ins)}"] = value.type.stored
            return exp.var(name)

        return duckdb_sql(node.transform(stand_in)), stand_ins

    def type_of(self, node: Node) -> Type:
        if isinstance(node, exp.Column):
            return self._column_type(node)
        if isinstance(node, exp.Predicate | exp.Connector | exp.Not | exp.Boolean | exp.Escape):
            return Type.named("bool")
        call = node
        while isinstance(call, WRAPPERS):
            call = call.this
        if (name := call_name(call)) in _KNOWN_TYPES:
            return Type.named(_KNOWN_TYPES[name])
        if name == "array" and isinstance(call.expressions[0], exp.Query):
            return self.value(call.expressions[0]).type.array
        if has_many_columns(node):
            return OTHER
        if (operands := choices(node)) and (kind := common_type([self.value(o).type for o in operands])):
            return kind
        if name in _KEEPING_TYPE and (len(call.expressions) == 1 or name not in ("min", "max")):
            return _settled(self.value(first_operand(node)).type)
        expression, stand_ins = self.detached(node)
        source = f"FROM {relation_of(stand_ins)} GROUP BY {', '.join(stand_ins)}" if stand_ins else ""
        (kind, *_) = types_of(self.bind(f"SELECT {expression} {source}"))
        return self._refined(kind, node, name)

    def _refined(self, kind: Type, node: Node, name: str) -> Type:
        """What DuckDB cannot know: that this DOUBLE is a numeric, or this BIGINT an oid."""
        if name in ("array_agg", "unnest", *_KEEPING_TYPE_WITHIN):
            operand = _settled(self.value(first_operand(node)).type)
        elif isinstance(node, exp.Bracket):
            operand = _settled(self.value(node.this).type)
        else:
            return kind
        candidates = [operand, operand.array, *([operand.element] if operand.is_array else [])]
        return next((each for each in candidates if each.stored == kind.stored), kind)

    def _column_type(self, column: exp.Column) -> Type:
        if found := self._found(column.table.lower(), column.name.lower()):
            return _settled(found.type)
        if column.table and (record := self._found(column.db.lower(), column.table.lower())):
            field_sql = f"SELECT (NULL::{record.type.stored}).{duckdb_sql(column.this)}"
            return types_of(self.bind(field_sql))[0]
        return OTHER  # a whole row, or a mistake, which DuckDB will name

    def _found(self, table: str, name: str) -> Value | None:
        for source in self.sources:
            if table in ("", source.name):
                for column, value in source.columns:
                    if column.lower() == name:
                        return value
        if not table and name in self.aliases:  # DuckDB lets a query use its own aliases
            others = {alias: node for alias, node in self.aliases.items() if alias != name}
            return replace(self, aliases=others).value(self.aliases[name])
        return self.outer._found(table, name) if self.outer else None


class _NodeValue(Value):
    """A part of the query that no rule has rewritten."""

    def __init__(self, node: Node, scope: Scope) -> None:
        self._node, self._kind = node, lambda: scope.type_of(node)
        self.constant, self.is_nearest, self.on_cast = None, False, None

    @cached_property
    def sql(self) -> str:  # type: ignore[override]
        sql = duckdb_sql(self._node)
        return sql if isinstance(self._node, exp.Column | exp.Anonymous | exp.Subquery) else f"({sql})"


def place(value: Value, node: Node) -> Node:
    """Puts a value where the node was."""
    finished = exp.var(value.sql)
    finished.meta.update(value=value, reads_column=reads_column(node))
    node.replace(finished)
    return finished


def reads_column(node: Node) -> bool:
    return any(isinstance(part, exp.Column) or part.meta.get("reads_column") for part in node.walk())


def convert(nodes: list[Node], how: Callable[[list[Value]], list[Value]], scope: Scope) -> None:
    if any(isinstance(node, exp.Tuple) for node in nodes):
        return
    values = [scope.value(node) for node in nodes]
    for node, before, after in zip(nodes, values, how(values)):
        if after is not before:
            place(after, node)


def _settled(kind: Type) -> Type:
    """A quoted constant that has become a column, or a call's result, is text."""
    return Type.named("text") if kind == UNKNOWN else kind


def relation_of(stand_ins: dict[str, str]) -> str:
    return f"(SELECT {', '.join(f'NULL::{kind} AS {name}' for name, kind in stand_ins.items())})"


def subquery_value(node: Node, columns: Callable[[], Columns], scope: Scope) -> Value:
    value = _NodeValue(node, scope)
    value._kind = lambda: _settled(columns()[0][1].type)
    return value


def choices(node: Node) -> list[Node]:
    """The operands, if the result is one of them."""
    if isinstance(node, exp.Case):
        return [
            *(branch.args["true"] for branch in node.args["ifs"]),
            *filter(None, [node.args.get("default")]),
        ]
    if isinstance(node, exp.Neg):
        return [node.this]
    name = call_name(node)
    return node.expressions[: 1 if name == "nullif" else None] if name in CHOICES else []


def first_operand(call: Node) -> Node:
    """What a call works on, under any DISTINCT, ORDER BY, FILTER and OVER."""
    while isinstance(call, WRAPPERS):
        if isinstance(call, exp.WithinGroup):
            return call.expression.expressions[0].this
        call = call.this
    operand = call.expressions[0]
    while isinstance(operand, (exp.Order, exp.Distinct, *WRAPPERS[3:])):
        operand = operand.this or operand.expressions[0]
    return operand


def has_many_columns(node: Node) -> bool:
    """DuckDB's COLUMNS(…), which stands for any number of columns."""
    return any(call_name(part) == "columns" for part in node.walk(prune=lambda part: "value" in part.meta))
