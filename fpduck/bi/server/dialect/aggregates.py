"""Aggregates whose result has another type in DuckDB, or another value at the edges."""

from collections.abc import Callable

from fpduck.bi.server.dialect.casts import cast
from fpduck.bi.server.dialect.literals import DAY
from fpduck.bi.server.dialect.values import INTEGERS, Type, Value, fill
from fpduck.bi.server.text_forms import clock_microseconds

_MEANS = ("avg", "stddev", "stddev_samp", "stddev_pop", "variance", "var_samp", "var_pop")
_NULL_IF_UNDEFINED = ("corr", "regr_slope", "regr_intercept")
AGGREGATES = frozenset(["sum", "percentile_cont", "json_agg", *_MEANS, *_NULL_IF_UNDEFINED])


def aggregate(name: str, operand: Value, over: Callable[[str, Value], Value]) -> Value | None:
    """`over(name, operand)` is the query's call, with its FILTER and OVER, renamed and on that value."""
    kind = operand.type
    if name == "json_agg":
        return fill("to_json($0)", "json", over("list", operand))
    if name in _NULL_IF_UNDEFINED:
        return fill("nullif($0, 'nan'::DOUBLE)", "float8", over(name, operand))
    if kind.name == "interval" and name in ("sum", "avg"):
        fields = ["year($0) * 12 + month($0)", "day($0)", clock_microseconds("$0")]
        sums = [over("sum", fill(field, "int8", operand)) for field in fields]
        total = fill("to_months($0::INT) + to_days($1::INT) + to_microseconds($2::BIGINT)", kind, *sums)
        return total if name == "sum" else fill("$0 / $1", kind, total, over("count", operand))
    if name == "percentile_cont" and kind.name == "interval":
        length = over(name, fill("epoch_us($0)::DOUBLE", "float8", operand))
        return fill(
            f"to_days(($0::BIGINT // {DAY})::INT) + to_microseconds($0::BIGINT % {DAY})", kind, length
        )
    if name == "percentile_cont":
        return over(name, cast(operand, "float8")) if kind.name in ("numeric", "float4") else None
    if name == "sum" and kind.name in ("int2", "int4", "float4"):
        return cast(over(name, operand), "float4" if kind.name == "float4" else "int8")
    if name in _MEANS and kind.name in ("numeric", *INTEGERS):
        return fill("$0", Type.inexact(), over(name, operand))
    if name == "sum" and kind.is_inexact:
        return fill("$0", kind, over("kahan_sum", operand))
    return None
