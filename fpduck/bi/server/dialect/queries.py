"""Walks a query from its sources to its output, so that each expression is rewritten with its types known."""

from collections.abc import Callable
from functools import cache, partial

from sqlglot import exp

from fpduck.bi.server.dialect.expressions import rewritten
from fpduck.bi.server.dialect.functions import SYNONYMS, call, series_bounds
from fpduck.bi.server.dialect.operators import unified
from fpduck.bi.server.dialect.parsing import Node, call_name, duckdb_sql
from fpduck.bi.server.dialect.scopes import (
    Columns,
    Relation,
    Scope,
    convert,
    has_many_columns,
    place,
    relation_of,
    subquery_value,
)
from fpduck.bi.server.dialect.ties import with_ties
from fpduck.bi.server.dialect.values import OTHER, UNKNOWN, Type, Value, common_type

Output = Callable[[], Columns]
Rule = Callable[[Node, Scope], Value | None]
_QUERIES = (exp.Select, exp.SetOperation, exp.Subquery, exp.Values)
_SOURCES = ("with_", "from_", "joins", "laterals")


class Walker:
    def __init__(self, first_rule: Rule, column_type: Callable[[str, Type], Type]) -> None:
        """`column_type` may give a stored column, by its name, a type that DuckDB lacks."""
        self._first_rule, self._column_type = first_rule, column_type
        self.has_inexact_numerics = False

    def query(self, node: Node, outer: Scope) -> Output:
        scope = outer.inner()
        for cte in node.args["with_"].expressions if node.args.get("with_") else []:
            self._cte(cte, scope, recursive=bool(node.args["with_"].args.get("recursive")))
        if isinstance(node, exp.Select):
            output = self._select(node, scope)
        elif isinstance(node, exp.Values):
            self._expressions(node.expressions, scope)
            for column in zip(*(row.expressions for row in node.expressions)):
                convert(list(column), unified, scope)
            rows = [row.expressions or [row] for row in node.expressions]
            output = partial(_merged, [partial(_row, row, scope) for row in rows])
        elif isinstance(node, exp.SetOperation):
            output = cache(
                partial(_merged, [self.query(node.this, scope), self.query(node.expression, scope)])
            )
            if node.args.get("by_name"):
                output = lambda: outer.bound_columns(duckdb_sql(node))  # noqa: E731
            else:
                _type_constants(node, output, scope)
        elif isinstance(node, exp.Subquery):
            output = self.query(node.this, scope)
        else:
            output = lambda: outer.bound_columns(duckdb_sql(node))  # noqa: E731
        if not isinstance(node, exp.Select):
            self._expressions([node.args[key] for key in ("limit", "offset") if node.args.get(key)], scope)
        if isinstance(node, exp.Query):
            with_ties(node)
        return cache(output)

    def _cte(self, cte: exp.CTE, scope: Scope, *, recursive: bool) -> None:
        name, renamed, before = cte.alias.lower(), cte.alias_column_names, scope.inner()
        before.outer = scope.outer
        body = cte.this
        if recursive and isinstance(body, exp.SetOperation):
            output = self.query(body.this, before)
            before.ctes[name] = Relation(name, output, renamed)
            self.query(body.expression, before)
        else:
            output = self.query(body, before)
        scope.ctes[name] = Relation(name, output, renamed)
        scope.definitions += (lambda: f"WITH {'RECURSIVE ' if recursive else ''}{duckdb_sql(cte)}",)

    def _select(self, node: exp.Select, scope: Scope) -> Output:
        if isinstance(node.parent, exp.Exists) and not node.expressions:
            node.select("1", copy=False)
        for item in list(node.expressions):
            if not (isinstance(item, exp.Alias | exp.Column) or item.is_star or has_many_columns(item)):
                item.replace(named := exp.Alias(alias=exp.to_identifier(_column_name(item), quoted=True)))
                named.set("this", item)
        if node.args.get("from_"):
            self._source(node.args["from_"].this, scope)
        self._joins(node, scope)
        scope.aliases = {item.alias.lower(): item for item in node.expressions if item.alias}
        self._expressions([part for part in node.iter_expressions() if part.arg_key not in _SOURCES], scope)
        items, merges = (
            list(node.expressions),
            any(j.args.get("using") or j.method for j in node.find_all(exp.Join)),
        )

        def output() -> Columns:
            columns: Columns = []
            for item in items:
                star = item if isinstance(item, exp.Star) else item.this if item.is_star else None
                if has_many_columns(item) or (star and (merges or any(star.args.values()))):
                    return _as_bound(node, scope, columns_known(items, scope))
                table = item.text("table").lower()
                sources = [source for source in scope.sources if table in ("", source.name)]
                columns += [c for s in sources for c in s.columns] if star else columns_known([item], scope)
            return columns

        return output

    def _joins(self, node: Node, scope: Scope) -> None:
        for join in node.args.get("joins") or []:
            self._source(join.this, scope)
            self._expressions([join.args["on"]] if join.args.get("on") else [], scope)

    def _source(self, node: Node, scope: Scope) -> None:
        earlier = scope.inner()  # a lateral source sees only those before it
        earlier.outer, earlier.sources = scope.outer, list(scope.sources)
        body = node.this if isinstance(node, exp.Lateral) else node
        alias = node.args.get("alias") or body.args.get("alias")
        name, renamed = (alias.name, [column.name for column in alias.columns]) if alias else (node.name, [])
        inside = body.unnest() if isinstance(body, exp.Subquery) else None
        output: Output
        if isinstance(inside, exp.Table) or (
            inside and body.this.args.get("joins") and not isinstance(body.this, exp.Select)
        ):
            self._source(body.this, scope)  # joins in parentheses
            if alias:
                joined = scope.sources[len(earlier.sources) :]
                scope.sources.append(Relation(name, lambda: [c for s in joined for c in s.columns], renamed))
            self._joins(node, scope)
            return
        if isinstance(body, _QUERIES):
            output = self.query(body, earlier)
            if isinstance(body, exp.Values) and alias and not renamed:
                alias.set("columns", [exp.to_identifier(column) for column, _ in output()])
        elif isinstance(body, exp.Table) and isinstance(body.this, exp.Identifier):
            body.set("only", None)  # no table here inherits
            cte = None if body.db else scope.ctes.get(body.name.lower())
            output = (lambda: cte.columns) if cte else partial(self._stored_columns, body, earlier)
        else:
            name = name or call_name(body.this) or call_name(body) or body.key
            output = self._function_source(node, body, name, earlier)
        if node.args.get("pivots"):
            output, renamed = lambda: earlier.bound_columns(f"FROM {duckdb_sql(node)}"), []
        scope.sources.append(Relation(name, output, renamed))
        self._joins(node, scope)

    def _stored_columns(self, table: exp.Table, scope: Scope) -> Columns:
        columns = Scope(scope.bind).bound_columns(f"FROM {'.'.join(map(duckdb_sql, table.parts))}")
        return [(name, Value("", self._column_type(name, value.type))) for name, value in columns]

    def _function_source(self, node: Node, body: Node, name: str, scope: Scope) -> Output:
        function = body.this if isinstance(body, exp.Table) else body
        self._expressions(list(function.expressions), scope)
        called = SYNONYMS.get(call_name(function), call_name(function))
        arguments = [scope.value(argument) for argument in function.expressions]
        alias = node.args.get("alias") or exp.TableAlias(this=exp.to_identifier(name))
        only_column = alias.columns[:1] or [alias.this.copy()]  # PostgreSQL names it after the alias
        if called == "generate_series" and len(arguments) in (2, 3):
            bounds = series_bounds(*arguments)
            if all(bound.type.name != "numeric" for bound in bounds):  # this form needs no list in memory
                function.set("expressions", [place(bound, exp.null()) for bound in bounds])
                called = "unnest"
        if called == "unnest" or isinstance(function, exp.Unnest):
            alias.set("columns", alias.columns or only_column)
            node.set("alias", alias)
        elif value := call(called, arguments):
            self.has_inexact_numerics |= value.type.is_inexact
            rows = f"SELECT {value.sql} AS {duckdb_sql(only_column[0])}"
            numbered = bool(node.args.get("ordinality"))
            rows = f"SELECT *, row_number() OVER () AS ordinality FROM ({rows})" if numbered else rows
            node.replace(exp.Subquery(this=exp.var(rows), alias=alias, joins=node.args.get("joins")))
            count = [("ordinality", Value("", Type.named("int8")))] if numbered else []
            return lambda: [(only_column[0].name, value), *count]

        def output() -> Columns:
            alone = node.copy()
            alone.set("joins", None)
            source, stand_ins = scope.detached(alone)
            before = f"{relation_of(stand_ins)}, " if stand_ins else ""
            return scope.bound_columns(f"FROM {before}{source}")[len(stand_ins) :]

        return output

    def _expressions(self, roots: list[Node], scope: Scope) -> None:
        """Operands come before what uses them. A lambda is DuckDB's, and keeps DuckDB's meanings."""
        for root in roots:
            for node in reversed(
                list(root.dfs(prune=lambda part: isinstance(part, (*_QUERIES, exp.Lambda))))
            ):
                if isinstance(node, _QUERIES):
                    node.meta["value"] = subquery_value(node, self.query(node, scope), scope)
                elif value := self._first_rule(node, scope) or rewritten(node, scope):
                    self.has_inexact_numerics |= value.type.is_inexact
                    place(value, node)


def columns_known(items: list[Node], scope: Scope) -> Columns:
    return [(item.alias_or_name, scope.value(item)) for item in items if not item.is_star]


def _as_bound(node: exp.Select, scope: Scope, named: Columns) -> Columns:
    """DuckDB says which columns there are. A type that it lacks is found by the column's name."""
    known = {name.lower(): value for name, value in [*(c for s in scope.sources for c in s.columns), *named]}
    columns = (scope.outer or scope).bound_columns(duckdb_sql(node))
    return [
        (name, mine if (mine := known.get(name.lower())) and mine.type.stored == value.type.stored else value)
        for name, value in columns
    ]


def _row(items: list[Node], scope: Scope) -> Columns:
    return [(f"column{at}", scope.value(item)) for at, item in enumerate(items, 1)]


def _type_constants(operation: exp.SetOperation, output: Output, scope: Scope) -> None:
    """A quoted constant takes the type of the other side's column. DuckDB would make that column text."""
    for side in (operation.this.unnest(), operation.expression.unnest()):
        items = side.expressions if isinstance(side, exp.Select) and not side.is_star else []
        for at, item in enumerate(item.unalias() for item in items):
            if item.is_string and at < len(output()):
                place(unified([scope.value(item), output()[at][1]])[0], item)


def _merged(outputs: list[Output]) -> Columns:
    def merged_type(values: list[Value]) -> Type:
        types = [value.type for value in values]
        return common_type(types) or next((kind for kind in types if kind != UNKNOWN), OTHER)

    return [
        (columns[0][0], Value("", partial(merged_type, [value for _, value in columns])))
        for columns in zip(*(output() for output in outputs))
    ]


def _column_name(node: Node) -> str:
    """As in PostgreSQL, a call is named after its function."""
    while isinstance(node, exp.Cast | exp.Paren | exp.Window | exp.Filter | exp.WithinGroup | exp.Bracket):
        node = node.this
    if isinstance(node, exp.Subquery) and isinstance(node.this, exp.Select):
        first = node.this.expressions[0]
        return first.alias or _column_name(first)
    if isinstance(node, exp.Column | exp.Dot):
        return node.name
    keywords = {"attimezone": "timezone", "strposition": "position", "trim": "btrim"}
    if isinstance(node, exp.Func) and not isinstance(node, exp.Binary):
        return call_name(node) or keywords.get(node.key) or node.sql_name().lower()
    return keywords.get(node.key, "?column?")
