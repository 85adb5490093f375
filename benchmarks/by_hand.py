"""The job without fpduck: a row of summaries per bag from DuckDB, then LightGBM with its defaults."""

from itertools import combinations

import lightgbm
import numpy as np

from fpduck.core.sql import literal, quote

MOST_LEVELS = 20
MOST_CORRELATED = 12


def summaries_query(con, table, roles, full):
    """Lean: means, spreads and shares of levels. Full adds correlations, and the means within each level."""
    features = list(map(quote, roles["features"]))
    columns = ["count(*)", *(f"{name}({x})" for x in features for name in ("avg", "stddev_pop"))]
    if full and len(features) <= MOST_CORRELATED:
        columns += [f"corr({x}, {y})" for x, y in combinations(features, 2)]
    bag, label = quote(roles["bag"]), quote(roles["label"])
    named = ", ".join(f"{column}::DOUBLE AS c{at}" for at, column in enumerate(columns))
    query = f"(SELECT {bag} AS bag, any_value({label})::VARCHAR AS label, {named} FROM {table} GROUP BY 1)"
    if not roles["factors"]:
        return f"FROM {query}"
    # Through cells, which is several times faster than a FILTER per level over the rows.
    sums = "".join(f", sum({x}) AS s{at}, count({x}) AS n{at}" for at, x in enumerate(features)) * full
    factors = ", ".join(map(quote, roles["factors"]))
    cells = f"SELECT {bag} AS bag, {factors}, count(*) AS n{sums} FROM {table} GROUP BY ALL"
    by_level = []
    for factor in map(quote, roles["factors"]):
        top = f"SELECT unnest(approx_top_k({factor}, {MOST_LEVELS})) FROM (FROM {table} LIMIT 50000)"
        for (level,) in con.execute(top).fetchall():
            at_level = f"({factor} = {literal(level)})::INT"
            by_level.append(f"sum(n * {at_level}) / sum(n)")
            by_level += [
                f"sum(s{at} * {at_level}) / sum(n{at} * {at_level})" for at in range(len(features) * full)
            ]
    named = ", ".join(f"{column} AS d{at}" for at, column in enumerate(by_level))
    return f"FROM {query} JOIN (SELECT bag, {named} FROM ({cells}) GROUP BY 1) USING (bag)"


def fit_and_predict(con, table, roles, full):
    query = summaries_query(con, table, roles, full)

    def summaries():
        columns = con.sql(query).fetchnumpy()
        del columns["bag"]
        label = columns.pop("label")
        return np.column_stack([np.ma.filled(column, np.nan) for column in columns.values()]), label

    model = lightgbm.LGBMClassifier(verbose=-1).fit(*summaries())
    return model.predict_proba(summaries()[0])
