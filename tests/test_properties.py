"""Seeded properties of every method, on small and unruly tables."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import fpduck
from fpduck.methods import method_named
from tests.plants import ROLES, assert_same_verdicts, fit, methods, plants, predict


def seeded(examples):
    return settings(
        max_examples=examples,
        deadline=None,
        derandomize=True,
        database=None,
        suppress_health_check=list(HealthCheck),
    )


numbers = (
    st.none() | st.sampled_from([0.0, 1.0, 1e-300, 1e-310, 1e70, -9999.0]) | st.floats() | st.floats(-5, 5)
)
levels = st.sampled_from(["a", "A ", "b", "", "NULL", "'", None])
rows = st.tuples(st.integers(0, 7) | st.none(), levels, levels, numbers, numbers, st.integers(0, 3))


def table(con, drawn, classes):
    frame = pd.DataFrame(drawn, columns=["plant", "machine", "shift", "speed", "waste", "hour"])
    frame = frame.astype(
        {"plant": "Int64", "machine": "string", "shift": "string", "speed": float, "waste": float}
    )
    return con.from_df(frame).select(f"*, plant % {classes} AS segment")


@methods()
@seeded(25)
@given(st.lists(rows, min_size=4, max_size=40), st.lists(rows, max_size=10), st.integers(2, 4), st.booleans())
@example([(plant, "a", "b", plant / 2, None, 0) for plant in range(4)], [], 2, False)
def test_any_small_table_gives_a_verdict_a_status_or_a_refusal(con, method, train, new, classes, infer):
    roles = {"factors": None, "ignore": ["hour"]} if infer else {}
    if len({row[0] % classes for row in train if row[0] is not None}) < 2:
        with pytest.raises(fpduck.InputError, match=r"one class only|no rows to fit on"):
            fit(con, table(con, train, classes), method, **roles)
        return
    try:
        fit(con, table(con, train, classes), method, **roles)
    except fpduck.InputError as refusal:
        assert infer and "label" in str(refusal)  # an inferred factor may be the label under other names
        return
    source, can = table(con, train + new, classes), method_named(method).can
    verdicts = predict(con, source)
    assert len(verdicts) == len({row[0] for row in train + new})
    assert all(row["prediction"] is not None or row["status"] != "ok" for row in verdicts)
    if "probabilities" in can:
        totals = fpduck.scores(con, "m", source).aggregate(
            "sum(probability), count(*) - count(probability)", "plant"
        )
        assert totals.fetchall() == [(pytest.approx(1), 0)] * len(verdicts)
    if "anomalies" in can:
        assert len(fpduck.anomalies(con, "m", source).filter("p_value BETWEEN 0 AND 1")) == len(verdicts)
    if {"explain", "probabilities"} <= can:
        assert len(fpduck.explain(con, "m", source).filter("NOT coalesce(isfinite(support), false)")) == 0


@methods()
@seeded(4)
@given(st.integers(0, 2**16), st.integers(1, 4), st.floats(1e-6, 1e6), st.sampled_from([0, 0.1]))
def test_order_threads_and_units_do_not_matter(con, method, seed, threads, unit, missing):
    random = np.random.default_rng(seed)
    frame = plants(24, 20, seed)
    frame["speed"] += random.normal(0, 3, len(frame))
    frame["waste"] = frame["waste"].mask(random.random(len(frame)) < missing)
    fit(con, frame, method)
    expected = predict(con, frame)

    other = frame.sample(frac=1, random_state=seed)[random.permutation(frame.columns)]
    if "unit_free" in method_named(method).can:
        other["speed"] *= unit
    con.execute(f"SET threads = {threads}")
    fit(con, other, method, features=ROLES["features"][::-1])
    assert_same_verdicts(predict(con, other), expected)
