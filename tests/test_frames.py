"""Column types that only Python frames have, and what inference makes of odd columns."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fpduck
from tests.plants import assert_same_verdicts, column, fit, plants, predict, refused

TRAIN = plants(60, rows=8).drop(columns="hour")
INFER = {"factors": None, "features": None}
NUMBER = TRAIN["plant"].str[1:].astype(int)
READINGS = np.random.default_rng(0).normal(0.5, 1, len(TRAIN)).round(1)


def estimated(rows, **parameters):
    bags = [bag for _, bag in rows.groupby("plant")]
    model = fpduck.FingerprintClassifier(label="segment", **parameters)
    model.fit(bags, [bag["segment"].iloc[0] for bag in bags])
    assert model.predict(bags[:3]).tolist() == list("ABC")
    return model.summary_


def test_periods_are_dates_and_intervals_are_levels(con):
    month = pd.period_range("2020-01", periods=8, freq="M")[TRAIN.index % 8]
    rows = TRAIN.assign(month=month, band=pd.cut(READINGS, 2), rare=pd.arrays.SparseArray(READINGS))
    for summary in (fit(con, rows, **INFER), estimated(rows)):
        assert (summary["factors"], summary["features"]) == ("machine, shift, band", "speed, waste, rare")
        assert summary["time"] == "month"
    assert set(column(predict(con, rows), "known_share")) == {1}
    assert rows["month"].dtype == month.dtype


def test_a_categorical_of_numbers_is_a_factor_and_a_label_keeps_its_type(con):
    coded = TRAIN.assign(machine=(TRAIN["machine"] == "press") + 3, segment=NUMBER % 3)
    fit(con, coded)
    expected, rows = predict(con, coded), coded.astype({"machine": "category", "segment": "category"})
    for source in (rows, pa.Table.from_pandas(rows)):
        assert fit(con, source, **INFER)["factors"] == "machine, shift"
        assert_same_verdicts(predict(con, coded), expected)
    assert estimated(rows.assign(segment=TRAIN["segment"]))["factors"] == "machine, shift"


@pytest.mark.parametrize("factors", [None, ["machine"]])
def test_the_estimator_leaves_out_a_column_that_numbers_the_bags(factors):
    assert estimated(TRAIN.assign(plant=NUMBER), factors=factors)["features"] == "speed, waste"


@pytest.mark.parametrize("method", ["evidence", "paper"])
def test_an_inferred_feature_that_looks_like_an_id_is_named(con, method):
    draw = np.random.default_rng(0)
    rows = TRAIN.assign(serial=NUMBER * 7, row=draw.permutation(len(TRAIN)), rpm=draw.integers(0, 900, 480))
    assert (
        'possible id among the features: "row", "serial" (' in fit(con, rows, method, features=None)["notes"]
    )
    assert "possible id" not in fit(con, rows, method, features=["serial", "speed"])["notes"]


def test_a_refusal_never_names_a_frame_by_its_internal_name(con):
    coded = TRAIN.assign(line=TRAIN.index % 2)
    offer = "add: factors=['machine', 'shift', 'line'], features=['speed', 'waste']"
    assert refused(lambda: fit(con, coded, **INFER)).endswith(offer)
    assert refused(lambda: estimated(coded)).endswith(offer)
    refused(lambda: fpduck.views(con, "v", TRAIN, bag="plant"), "cannot read the frame")


@pytest.mark.parametrize(
    "written",
    [
        lambda x: f"({-x})" if x < 0 else str(x),
        lambda x: f"{-x}-" if x < 0 else str(x),
        lambda x: str(x).replace("-", "\u2013"),
        lambda x: f"{x} m3/h",
        lambda x: f"${round(x * 10)}",
        lambda x: "<0.5" if x < 0.5 else str(min(x, 0.9)),
        lambda x: "below limit" if x < 0.5 else str(x),
    ],
)
def test_readings_written_as_text_are_never_a_factor(con, written):
    rows = TRAIN.assign(v=list(map(written, READINGS)))
    refused(lambda: fit(con, rows, **INFER), '"v" is text', "cast it to DOUBLE")


def test_doses_are_levels_and_serial_numbers_are_left_out(con):
    rows = TRAIN.assign(dose=[f"{at % 4 * 2.5} mg" for at in TRAIN.index], serial=[f"#{n}A" for n in NUMBER])
    summary = fit(con, rows, **INFER)
    assert (summary["factors"], summary["ignored"]) == ("machine, shift, dose", "serial")


@pytest.mark.parametrize("text", ["speed,waste", "speed waste", "['speed', 'waste']"])
def test_several_names_in_one_text_are_offered_as_a_list(con, text):
    refused(lambda: fit(con, TRAIN, features=text), "features := ['speed', 'waste']")
