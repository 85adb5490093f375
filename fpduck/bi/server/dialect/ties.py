"""FETCH FIRST n ROWS WITH TIES, which DuckDB lacks."""

from sqlglot import exp

from fpduck.bi.server.dialect.parsing import duckdb_sql
from fpduck.bi.server.wire import Refusal, State


def with_ties(query: exp.Query) -> None:
    """Keeps the rows whose rank is at most n. The query is changed in place."""
    fetch = query.args.get("limit")
    options = fetch and fetch.args.get("limit_options")
    if not (fetch and options and options.args.get("with_ties")):
        return
    order, offset = query.args.get("order"), query.args.get("offset")
    if not order:
        raise Refusal(State.SYNTAX, "WITH TIES needs an ORDER BY.")
    for key in ("limit", "order", "offset"):
        query.set(key, None)
    outputs = {name.lower() for name in query.named_selects}
    hidden: list[str] = []
    for key in [ordered.this for ordered in order.expressions]:
        is_output = isinstance(key, exp.Column) and not key.table and key.name.lower() in outputs
        if key.is_int:
            key.replace(exp.var(f"#{key.name}"))
        elif isinstance(query, exp.Select) and not is_output:
            hidden.append(f"tie_key_{len(hidden)}")
            query.append("expressions", exp.alias_(key.copy(), hidden[-1]))
            key.replace(exp.column(hidden[-1]))
    count = duckdb_sql(fetch.args.get("count") or exp.Literal.number(1))
    skipped = duckdb_sql(offset.expression) if offset else "0"
    kept = f"* EXCLUDE ({', '.join(hidden)})" if hidden else "*"
    alias = query.args.pop("alias", None)
    ranked = f"""
        SELECT {kept} FROM ({duckdb_sql(query)})
        QUALIFY rank() OVER ({duckdb_sql(order)}) <= ({count}) + ({skipped})
        {duckdb_sql(order)} OFFSET ({skipped})"""
    whole = (
        exp.Subquery(this=exp.var(ranked), alias=alias)
        if isinstance(query, exp.Subquery)
        else exp.var(ranked)
    )
    whole.meta.update(query.meta)
    query.replace(whole)
