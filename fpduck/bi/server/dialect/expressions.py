"""The rule for each kind of expression. A rule is given operands that are already rewritten."""

import re
from dataclasses import replace

from sqlglot import exp

from fpduck.bi.server.dialect import json_values, patterns, times
from fpduck.bi.server.dialect.aggregates import AGGREGATES, aggregate
from fpduck.bi.server.dialect.casts import TEXTS, cast, with_modifiers
from fpduck.bi.server.dialect.comparisons import (
    SIGNS,
    between,
    comparison,
    membership,
    quantified,
    row_test,
    spell_out_tests,
    whole_row,
)
from fpduck.bi.server.dialect.functions import SYNONYMS, call
from fpduck.bi.server.dialect.operators import (
    arithmetic,
    concatenation,
    unified,
    widened,
)
from fpduck.bi.server.dialect.parsing import Node, call_name
from fpduck.bi.server.dialect.scopes import CHOICES, WRAPPERS, Scope, choices, convert, first_operand, place
from fpduck.bi.server.dialect.values import OTHER, UNKNOWN, VOLATILE, Value, fill, number, text

_ARITHMETIC = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/", exp.Mod: "%", exp.Pow: "^"}
_JSON_OPERATORS = {exp.JSONBExtract: "#>", exp.JSONBExtractScalar: "#>>", exp.JSONBContainsTopKey: "?"}
_ARRAY_OPERATORS = {exp.ArrayContainsAll: "@>", exp.ArrayContainedBy: "<@", exp.ArrayOverlaps: "&&"}
_NOT_VALUES = (exp.Star, exp.Lambda, exp.PropertyEQ, exp.Kwarg, exp.Distinct, exp.Order, exp.Alias)
_TYPE_NAMES = {
    **{"smallint": "int2", "int": "int4", "bigint": "int8", "float": "float4", "double": "float8"},
    **{"decimal": "numeric", "boolean": "bool", "varbinary": "bytea", "jsonb": "json"},
    **{"char": "bpchar", '"char"': "char", "nchar": "bpchar"},
    **dict.fromkeys(["varchar", "nvarchar", "name", "regprocedure", "regrole"], "text"),
    **{
        name: name
        for name in (
            *("text", "bpchar", "date", "time", "timestamp", "timestamptz", "interval", "json", "uuid"),
            *("oid", "regclass", "regtype", "regnamespace", "regproc", "int2vector"),
        )
    },
}


def rewritten(node: Node, scope: Scope) -> Value | None:
    """None if the node is to stay, though its operands may have been converted."""
    value = scope.value
    match node:
        case exp.Literal() | exp.Neg() if (
            node.is_number and isinstance(node.parent, exp.In) and node.arg_key != "this"
        ):
            pass  # `membership` reads it. To replace each item of a long list would take quadratic time.
        case exp.Literal() if node.is_number and not node.is_int:
            return number(node.name)
        case exp.ByteString() | exp.RawString() | exp.National():
            return Value(text(node.name).sql, UNKNOWN, node.name)
        case exp.Neg() if (operand := value(node.this)).constant and operand.type.name == "numeric":
            return number(f"-{operand.constant}".removeprefix("--"))
        case exp.Cast() if not isinstance(node, exp.TryCast):
            return _cast(node, scope)
        case exp.Binary() if type(node) in _ARITHMETIC:
            return arithmetic(_ARITHMETIC[type(node)], value(node.this), value(node.expression))
        case exp.Binary() if type(node) in _JSON_OPERATORS:
            return call(_JSON_OPERATORS[type(node)], [value(node.this), value(node.expression)])
        case exp.Binary() if type(node) in _ARRAY_OPERATORS:
            return call(_ARRAY_OPERATORS[type(node)], unified([value(node.this), value(node.expression)]))
        case exp.DPipe():
            return concatenation(value(node.this), value(node.expression))
        case exp.Binary(this=exp.Tuple()) | exp.In(this=exp.Tuple()) if row := row_test(node, scope):
            return row
        case exp.Binary() if isinstance(node, (*SIGNS, exp.NullSafeEQ, exp.NullSafeNEQ)):
            return comparison(node, scope)
        case exp.Between() if not isinstance(node.this, exp.Tuple):
            return between(node, scope)
        case exp.In() if not isinstance(node.this, exp.Tuple):
            return membership(node, scope)
        case exp.Array() if not node.find(exp.Comprehension, exp.Select):
            convert(node.expressions, unified, scope)
        case exp.Ordered() if (key := node.this.meta.get("value")) and key.constant is not None:
            place(fill("coalesce($0)", key.type, key), node.this)  # a constant, not a column's number
        case exp.Case():
            spell_out_tests(node, scope)
            convert(choices(node), unified, scope)
        case exp.Limit() | exp.Offset() | exp.Fetch() | exp.Connector() | exp.Not() | exp.Where():
            wanted = "bool" if isinstance(node, exp.Connector | exp.Not | exp.Where) else "int8"
            for part in node.iter_expressions():
                if "value" in part.meta and value(part).on_cast:
                    cast(value(part), wanted)
        case exp.WindowSpec():
            for end in node.iter_expressions():
                if end.is_string and not re.fullmatch(r"[\d.]+", end.name):  # RANGE '1 day' PRECEDING
                    place(cast(value(end), "interval"), end)
        case (
            exp.CurrentDate()
            | exp.CurrentTime()
            | exp.CurrentTimestamp()
            | exp.Localtime()
            | exp.Localtimestamp()
        ):
            return times.current(node.sql_name().lower())
        case exp.Bracket(expressions=[exp.Slice() as bounds]):
            for bound, least in ((bounds.this, 1), (bounds.expression, 0)):
                if bound and value(node.this).type.is_array:  # not from the end
                    place(fill(f"if($0 < {least}, {least}, $0)", "int8", cast(value(bound), "int8")), bound)
        case exp.Bracket() if len(node.expressions) == 1:
            return _element(value(node.this), value(node.expressions[0]))
        case exp.Collate() if node.expression.name.lower() in ("default", "c", "posix"):
            return value(node.this)
        case exp.Dot() if node.this.name.lower() == "information_schema":
            node.replace(node.expression)
        case exp.Column(this=exp.Identifier(quoted=False)) if node.name.upper() == "ALL":
            node.replace(exp.var("ALL"))  # DuckDB's ORDER BY ALL
        case exp.Column(table="") if any(source.name == node.name.lower() for source in scope.sources):
            return whole_row(node, scope)
        case exp.Anonymous() | exp.Window() | exp.Filter() | exp.WithinGroup():
            return _call(node, scope)
        case _:
            return _pattern_match(node, scope) or _call_with_keywords(node, scope)
    return None


def type_name(kind: exp.DataType) -> str | None:
    """None for a type that only DuckDB has."""
    if kind.is_type("array"):
        element = type_name(kind.expressions[0]) if kind.expressions else None
        return f"_{element}" if element and not element.startswith("_") else None
    if kind.this == exp.DType.USERDEFINED:
        name = kind.sql("postgres").lower()
        return _TYPE_NAMES.get(name) or _TYPE_NAMES.get(name.strip('"'))
    return _TYPE_NAMES.get(str(getattr(kind.this, "value", kind.this)).lower())


def _cast(node: exp.Cast, scope: Scope) -> Value | None:
    if not (name := type_name(node.to)):
        return None
    sizes = [int(size.name) for size in node.to.expressions if size.name.isdecimal()]
    if node.to.this == exp.DType.CHAR:
        sizes = sizes or [1]
    if name == "float8" and sizes and sizes[0] <= 24:  # bits
        name = "float4"
    operand = scope.value(node.this)
    return (
        None
        if operand.type.name == "other" and name not in TEXTS
        else with_modifiers(cast(operand, name), sizes)
    )


def _element(items: Value, position: Value) -> Value | None:
    if items.type.name == "int2vector":  # it counts from 0
        return fill("$0[$1 + 1]", replace(items.type.element, name="int8"), items, position)
    if not items.type.is_array:
        return None
    return fill(
        "$0[if($1 < 0, 0, $1)]", items.type.element, items, cast(position, "int8")
    )  # not from the end


def _pattern_match(node: Node, scope: Scope) -> Value | None:
    escape = scope.value(node.expression) if isinstance(node, exp.Escape) else None
    test = node.this if escape else node
    if not isinstance(test, exp.Binary) or isinstance(node.parent, exp.Escape):
        return None
    sign = test.args.get("operator") or {exp.RegexpLike: "~", exp.RegexpILike: "~*"}.get(type(test))
    negated = test.args.get("negate") or (sign or "").startswith("!")
    subject, pattern = scope.value(test.this), scope.value(test.expression)
    if isinstance(test, exp.SimilarTo):
        result = patterns.similar_to(subject, pattern, escape)
    elif sign in ("~", "~*", "!~", "!~*"):
        result = patterns.matches(subject, pattern, text("i" if sign.endswith("*") else ""))
    elif isinstance(test, exp.Like | exp.ILike):
        like = f"$0 {'NOT ' if negated else ''}{test.key.upper()}"
        if (array := quantified(test.expression)) is not None:
            every = "and" if "all" in (test.expression.key, call_name(test.expression)) else "or"
            tests = f"list_transform($1, lambda _pattern: {like} _pattern ESCAPE '\\')"
            template = (
                f"if(len($1) = 0, {every == 'and'}, list_reduce({tests}, lambda _a, _b: _a {every} _b))"
            )
            return fill(template, "bool", subject, cast(scope.value(array), "_text"))
        if not escape and pattern.constant is not None and "\\" not in pattern.constant:
            return None  # DuckDB has faster ways to match these
        return fill(f"{like} $1 ESCAPE $2", "bool", subject, pattern, escape or text("\\"))
    else:
        return None
    return fill("NOT $0", "bool", result) if negated else result


def _call_with_keywords(node: Node, scope: Scope) -> Value | None:
    parts = node.args
    match node:
        case exp.Extract():
            return call("extract", [text(node.name), scope.value(node.expression)])
        case exp.AtTimeZone():
            name, arguments = "timezone", [parts["zone"], node.this]
        case exp.Substring():
            name, arguments = "substring", [node.this, parts.get("start"), parts.get("length")]
        case exp.StrPosition():
            name, arguments = "strpos", [node.this, parts["substr"]]
        case exp.Overlay():
            name, arguments = "overlay", [node.this, node.expression, parts["from_"], parts.get("for_")]
        case exp.Trim():
            name = {"LEADING": "ltrim", "TRAILING": "rtrim"}.get(node.text("position").upper(), "btrim")
            arguments = [node.this, node.expression]
        case exp.Overlaps():
            return times.overlaps(
                *unified([*map(scope.value, [*node.this.expressions, *node.expression.expressions])])
            )
        case _:
            return None
    return call(name, [scope.value(argument) for argument in arguments if argument])


def _call(node: Node, scope: Scope) -> Value | None:
    if isinstance(node.parent, WRAPPERS) and node.arg_key == "this":
        return None  # it is rewritten together with its FILTER and OVER
    function = _unwrapped(node)
    if (name := call_name(function)) in SYNONYMS:
        function.set("this", name := SYNONYMS[name])
    _filter_first(node, function, scope)
    if name in (*json_values.MAKERS, *json_values.KEYED_MAKERS) and function.expressions:
        _prepare_for_json([first_operand(node), *function.expressions[1:]], name, scope)
    if name in AGGREGATES and function.expressions:

        def over(other_name: str, operand: Value) -> Value:
            _unwrapped(copy := node.copy()).set("this", other_name)
            place(operand, first_operand(copy))
            return scope.value(copy)

        return aggregate(name, scope.value(first_operand(node)), over)
    if name in ("lag", "lead", "nullif") and len(function.expressions) == (2 if name == "nullif" else 3):
        convert([function.expressions[0], function.expressions[-1]], widened, scope)
    if name == "make_interval":
        return _make_interval(node.expressions, scope)
    if function is not node or any(isinstance(argument, _NOT_VALUES) for argument in node.expressions):
        return None
    if name in CHOICES:
        convert(node.expressions, unified, scope)
    if name == "regexp_matches" and node.find_ancestor(exp.Where, exp.Case, exp.Having, exp.Join):
        return None  # PostgreSQL's gives rows, which cannot stand here. This is DuckDB's test.
    return call(name, [scope.value(argument) for argument in node.expressions])


def _prepare_for_json(operands: list[Node], maker: str, scope: Scope) -> None:
    for at, operand in enumerate(operands):
        if isinstance(operand, _NOT_VALUES):
            continue
        if maker in json_values.KEYED_MAKERS and at % 2 == 0:
            place(cast(scope.value(operand), "text"), operand)
        elif ready := json_values.prepared(operand, scope):
            place(ready, operand)


def _filter_first(node: Node, function: Node, scope: Scope) -> None:
    """DuckDB computes an operand for every row, so sum(a / b) FILTER (WHERE b <> 0) would fail."""
    filtered = function.parent
    if not (isinstance(filtered, exp.Filter) and function.expressions) or function.find(exp.Order):
        return
    operand, condition = first_operand(node), scope.value(filtered.expression.this)
    if any("value" in part.meta for part in operand.walk()) and not VOLATILE.search(condition.sql):
        value = scope.value(operand)
        if value.type not in (UNKNOWN, OTHER):
            place(fill("CASE WHEN $0 THEN $1 END", value.type, condition, value), operand)


def _unwrapped(node: Node) -> Node:
    while isinstance(node, WRAPPERS):
        node = node.this
    return node


def _make_interval(arguments: list[Node], scope: Scope) -> Value | None:
    counts = {}
    for name, argument in zip(times.INTERVAL_PARAMETERS, arguments):
        is_named = isinstance(argument, exp.Kwarg | exp.PropertyEQ)
        counts[argument.this.name.lower() if is_named else name] = (
            argument.expression if is_named else argument
        )
    if not counts.keys() <= {*times.INTERVAL_PARAMETERS}:
        return None
    return times.make_interval({name: scope.value(count) for name, count in counts.items()})
