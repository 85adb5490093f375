"""Values on their way into JSON, where DuckDB would write them in its own way."""

from sqlglot import exp

from fpduck.bi.server.dialect.casts import shown
from fpduck.bi.server.dialect.parsing import Node
from fpduck.bi.server.dialect.scopes import Scope
from fpduck.bi.server.dialect.values import OTHER, Type, Value, fill
from fpduck.core.sql import literal, quote

MAKERS = ("to_json", "json_array", "json_agg")
KEYED_MAKERS = ("json_object", "json_group_object")  # these take a key before each value
_NUMBER = "if(isfinite($1::DOUBLE), $0::JSON, to_json($0))"
# From the text that a client would be sent, $0, and the value, $1.
_FORMS = {
    "timestamp": "to_json(replace($0, ' ', 'T'))",
    "timestamptz": r"to_json(regexp_replace(replace($0, ' ', 'T'), '[-+]\d\d$', '\0:00'))",
    "interval": "to_json($0)",
    "bytea": "to_json($0)",
    **dict.fromkeys(["numeric", "float4", "float8"], _NUMBER),
}


def prepared(node: Node, scope: Scope) -> Value | None:
    """None if DuckDB writes it as PostgreSQL does."""
    value = scope.value(node)
    if isinstance(node, exp.Column) and value.type == OTHER:
        return _whole_row(node.table or node.name, scope)
    return _as_json(value)


def _as_json(value: Value) -> Value | None:
    kind = value.type
    if kind.is_array and (item := _as_json(Value("_element", kind.element))):
        return fill(f"list_transform($0, lambda _element: {item.sql})", "_json", value)
    return fill(_FORMS[kind.name], "json", shown(value), value) if kind.name in _FORMS else None


def _whole_row(table: str, scope: Scope) -> Value | None:
    source = next((source for source in scope.sources if source.name == table.lower()), None)
    if source is None:
        return None
    fields = []
    for name, column in source.columns:
        value = Value(quote(table, name), column.type)
        fields.append(f"{literal(name)}, {(_as_json(value) or value).sql}")
    return Value(f"json_object({', '.join(fields)})", Type.named("json"))
