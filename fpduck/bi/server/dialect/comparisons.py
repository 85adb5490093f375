"""Comparisons, and the tests that are made of them: IN, ANY, ALL, BETWEEN and CASE's."""

from sqlglot import exp

from fpduck.bi.server.dialect.casts import cast
from fpduck.bi.server.dialect.operators import comparable, row_comparison
from fpduck.bi.server.dialect.parsing import Node, call_name, duckdb_sql
from fpduck.bi.server.dialect.scopes import Scope, convert, place, reads_column
from fpduck.bi.server.dialect.values import OTHER, UNKNOWN, Type, Value, common_type, fill, slots, text
from fpduck.bi.server.parameters import array_elements

SIGNS: dict[type, str] = {
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
}


def row_test(node: Node, scope: Scope) -> Value | None:
    fields = [scope.value(field) for field in node.this.expressions]
    if isinstance(node, exp.Is) and isinstance(node.expression, exp.Null):
        test = "IS NOT NULL" if node.args.get("negate") else "IS NULL"
        return fill(" AND ".join(f"${at} {test}" for at in range(len(fields))), "bool", *fields)
    sign, rows = (
        ("=", node.expressions) if isinstance(node, exp.In) else (SIGNS.get(type(node)), [node.expression])
    )
    if not (
        sign
        and rows
        and all(isinstance(row, exp.Tuple) and len(row.expressions) == len(fields) for row in rows)
    ):
        return None
    return _any_of([row_comparison(sign, fields, [*map(scope.value, row.expressions)]) for row in rows])


def whole_row(node: exp.Column, scope: Scope) -> Value | None:
    """A table's name in IS NULL or count. To DuckDB, a row that an outer join lacks is not NULL."""
    user = node.parent.parent if isinstance(node.parent, exp.Distinct) else node.parent
    if not (isinstance(user, exp.Is) or call_name(user) == "count") or scope.value(node).type != OTHER:
        return None
    source = next(source for source in scope.sources if source.name == node.name.lower())
    fields = [exp.column(name, node.this, quoted=True) for name, _ in source.columns]
    if isinstance(user, exp.Is):
        node.replace(exp.Tuple(expressions=fields))
        return None
    lacking = " AND ".join(f"{duckdb_sql(field)} IS NULL" for field in fields)
    return Value(f"if({lacking}, NULL, {duckdb_sql(node)})", OTHER)


def comparison(node: exp.Binary, scope: Scope) -> Value | None:
    array = quantified(node.expression)
    if array is None:
        if isinstance(node.expression, exp.Any | exp.All):
            _compare_with_rows(node.this, node.expression.this, scope)
        else:
            convert([node.this, node.expression], comparable, scope)
        return None
    left, items = scope.value(node.this), scope.value(array)
    if items.type == UNKNOWN and items.constant is not None and left.type.name in ("text", "other"):
        listed = ", ".join(
            "NULL" if item is None else text(item).sql for item in array_elements(items.constant)
        )
        place(Value(f"[{listed}]", items.type), array)
    elif items.type == UNKNOWN:
        place(cast(items, "_text" if left.type.name in ("unknown", "other") else f"_{left.type.name}"), array)
    elif items.type.is_array and (item := _compared_item(node.this, items.type.element, scope)):
        place(fill(f"list_transform($0, lambda _item: {item.sql})", item.type.array, items), array)
    if items.constant is not None or isinstance(array, exp.Array):
        return None
    # DuckDB takes a NULL array for an empty one.
    return Value(f"(CASE WHEN {items.sql} IS NOT NULL THEN {duckdb_sql(node)} END)", Type.named("bool"))


def between(node: exp.Between, scope: Scope) -> Value:
    """Each end is a comparison of its own, with its own types."""
    ends = [comparable([scope.value(node.this), scope.value(node.args[end])]) for end in ("low", "high")]
    backwards = " OR $0 <= $1 AND $2 >= $3" if node.args.get("symmetric") else ""
    return fill(f"$0 >= $1 AND $2 <= $3{backwards}", "bool", *ends[0], *ends[1])


def membership(node: exp.In, scope: Scope) -> Value | None:
    """Several constants first take one type with the left side, so a real is IN (0.1, 2) but not IN (0.1)."""
    items = node.expressions
    if rows := node.args.get("query") or next((item for item in items if isinstance(item, exp.Values)), None):
        _compare_with_rows(node.this, rows, scope)
    if rows or not items:
        return None
    left = scope.value(node.this)
    lists = [[scope.value(item)] for item in items if reads_column(item)]
    if constants := [scope.value(item) for item in items if not reads_column(item)]:
        kind = common_type([value.type for value in (left, *constants)])
        is_real = len(constants) > 1 and kind == Type.named("float4")
        lists.append([cast(value, "float4") for value in constants] if is_real else constants)
    return _any_of(
        [fill(f"$0 IN ({slots(len(each), 1)})", "bool", *comparable([left, *each])) for each in lists]
    )


def spell_out_tests(node: exp.Case, scope: Scope) -> None:
    """CASE a WHEN b as CASE WHEN a = b."""
    if node.this and not isinstance(node.this, exp.Tuple):
        for branch in node.args["ifs"]:
            place(row_comparison("=", [scope.value(node.this)], [scope.value(branch.this)]), branch.this)
        node.set("this", None)


def _any_of(tests: list[Value]) -> Value:
    return fill(" OR ".join(f"${at}" for at in range(len(tests))), "bool", *tests)


def _compare_with_rows(left: Node, query: Node, scope: Scope) -> None:
    if not isinstance(left, exp.Tuple) and (item := _compared_item(left, scope.value(query).type, scope)):
        place(fill(f"SELECT {item.sql} FROM $0 AS _items(_item)", item.type, scope.value(query)), query)


def _compared_item(left: Node, kind: Type, scope: Scope) -> Value | None:
    """Converts the left side for items of this type. Gives `_item` converted, if that is needed too."""
    before = [scope.value(left), Value("_item", kind)]
    value, item = comparable(before)
    if value is not before[0]:
        place(value, left)
    return None if item is before[1] else item


def quantified(node: Node) -> Node | None:
    """The array in ANY(array) or ALL(array)."""
    if isinstance(node, exp.Any | exp.All):
        inside = node.this.unnest()
    elif call_name(node) in ("all", "some"):
        inside = node.expressions[0]
    else:
        return None
    return None if isinstance(inside, exp.Query | exp.Values) else inside
