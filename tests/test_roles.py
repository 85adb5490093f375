"""What is inferred of keys and numbers, one value in several types, and frames that DuckDB would misread."""

from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fpduck
from fpduck import api
from fpduck.cells.keys import positions
from fpduck.core.arrays import to_arrow
from fpduck.schema.roles import AmbiguousColumns
from tests.plants import column, fit, plants, predict, refused, rows_of

ROWS = plants()
NUMBER = ROWS.index // 24
DRAW = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ({"engine": NUMBER // 6, "month": NUMBER % 12}, "engine"),
        ({"site": NUMBER % 5, "engine": NUMBER // 4, "run": NUMBER}, "engine"),
        ({"engine": NUMBER // 6, "taken": [f"2024-01-{10 + n % 12}" for n in NUMBER]}, "engine"),
        ({"engine": NUMBER // 12, "as_of": NUMBER % 12}, None),
    ],
)
def test_split_by_is_the_part_of_the_key_with_most_values_that_repeat(con, key, expected):
    rows, roles = ROWS.assign(**key), {"bag": list(key), "features": "speed"}
    inferred = api.reading(con, rows, split_by=None, **roles)
    assert inferred.roles.split_by == expected
    assert (inferred.data.cv_group == api.read(con, rows, split_by=expected, **roles).cv_group).all()
    assert api.reading(con, rows, split_by=[], **roles).roles.split_by is None


@pytest.mark.parametrize("sentinel", [-200, 9999, None])
def test_a_frequent_far_value_is_named_with_its_nullif(con, sentinel):
    notes = fit(con, ROWS.assign(speed=ROWS["speed"].mask(ROWS.index % 8 == 0, sentinel)))["notes"]
    assert ("nullif" in notes) == (sentinel is not None)
    assert sentinel is None or (f'nullif("speed", {sentinel})' in notes and "108 rows" in notes)


def test_flags_counters_and_one_glitch_are_no_sentinels(con):
    rows = ROWS.assign(on=100.0 * (ROWS.index % 2), faults=DRAW.poisson(0.3, len(ROWS)) ** 3)
    rows.loc[3, "speed"] = 9999
    assert "nullif" not in fit(con, rows, features=["speed", "on", "faults"])["notes"]


def test_the_call_to_paste_tells_sensors_from_codes_ids_and_times(con):
    n = len(ROWS)
    rows = ROWS.drop(columns="hour").assign(
        enthalpy=DRAW.integers(388, 397, n),
        faults=DRAW.poisson(2, n),
        product=DRAW.integers(1, 9, n),
        year=DRAW.integers(2018, 2024, n),
        machine_id=1000 + 7 * NUMBER,
        timestamp=1_700_000_000 + 60 * ROWS["hour"],
        written=1_700_000_000 + 60 * ROWS["hour"],
    )
    with pytest.raises(AmbiguousColumns, match="time='timestamp'") as caught:
        fpduck.fit(con, "m", rows, bag="plant", label="segment")
    assert caught.value.factors == ("machine", "shift", "product", "year")
    assert caught.value.features == ("speed", "waste", "enthalpy", "faults")


SAME_VALUE = [
    ("(n % 2)::BOOLEAN", "(n % 2)::INTEGER"),
    ("DATE '2024-03-01' + n", "(DATE '2024-03-01' + n)::TIMESTAMP_NS"),
    ("DATE '2024-03-01' + n", "(DATE '2024-03-01' + n)::TIMESTAMP::VARCHAR"),
    ("(n + 0.1)::FLOAT", "(n + 0.1)::FLOAT::DOUBLE"),
    ("n", "n::DOUBLE::VARCHAR"),
    ("to_timestamp(1.7e9 + 3600.5 * n)", "to_timestamp(1.7e9 + 3600.5 * n)"),
]


@pytest.mark.parametrize(("first", "later"), [*SAME_VALUE, *(pair[::-1] for pair in SAME_VALUE[:4])])
def test_one_value_is_one_key_level_and_label(con, first, later):
    def rows(value):
        def of(number):
            return f"(SELECT {value} FROM (SELECT ({number})::INTEGER AS n))"

        return con.sql(f"""SELECT plant, {of("plant[2:]")} AS part, {of("segment = 'A'")} AS segment,
            {of("machine = 'press'")} AS machine, shift, speed, waste FROM t""")

    con.register("t", ROWS)
    con.execute("SET TimeZone = 'Asia/Kolkata'")
    fit(con, rows(first), bag=["part", "plant"])
    expected = sorted(column(predict(con, rows(first)), "probability"))
    con.execute("SET TimeZone = 'America/Lima'")
    [retried] = rows_of(fpduck.update(con, "m", rows(later)))
    assert (retried["added"], retried["skipped"]) == (0, 36)
    assert sorted(column(predict(con, rows(later)), "probability")) == pytest.approx(expected)
    [added] = rows_of(fpduck.update(con, "m", rows(later).filter("speed > 120"), existing="add"))
    assert (added["bags"], added["classes"]) == (36, 2) and "type" not in added["notes"]


def test_keys_as_format_1_spelt_them_still_match():
    stored = ["a\x1f2024-03-01 00:00:00", "a\x1f2024-03-01 07:00:00.5+05:30", "true\x1fb", "1.10\x1fb"]
    new = ["1\x1fb", "a\x1f2024-03-01 01:30:00.5+00", "a\x1f2024-03-01", "1.1\x1fb", "A\x1f2024-03-01"]
    assert positions(to_arrow(new), to_arrow(stored)).tolist() == [2, 1, 0, -1, -1]


@pytest.mark.parametrize(
    "written", ["2024-01-13 1:00 PM", "2024-01-13 15:00:00 CEST", "2024-01-13 14:00:00,0 +0100"]
)
def test_a_time_in_text_keeps_its_half_of_the_day_and_its_zone(con, written):
    rows = ROWS.assign(hour=np.where(ROWS["hour"] == 0, written, "2024-01-13 12:30"))
    ends = api.read(con, rows, bag="plant", features="speed", time="hour").series.end
    plain = rows.replace(written, "2024-01-13 13:00")
    assert (ends == api.read(con, plain, bag="plant", features="speed", time="hour").series.end).all()


@pytest.mark.parametrize("form", ["%d.%m.%y", "%d-%m-%y", "%Y-%m-%d %H:%M:%S,250", "%d/%m/%Y %H:%M CET"])
def test_dates_in_text_are_no_factor(con, form):
    rows = ROWS.assign(taken=pd.to_datetime(ROWS["hour"], unit="D", origin="2024-01-01").dt.strftime(form))
    assert "taken" in api.reading(con, rows, bag="plant", label="segment", features="speed").roles.ignored


def test_a_stream_loses_no_row_and_its_names_are_left_out(con):
    rows = plants(900, 30).assign(remark=lambda rows: "note " + rows.index.astype(str))
    table = pa.Table.from_pandas(rows)

    class Stream:
        reader = table.to_reader(2000)

        def __arrow_c_stream__(self, requested_schema=None):
            return self.reader.__arrow_c_stream__(requested_schema)

    con.register("named", table.to_reader(2000))
    for source in (Stream(), "named"):
        reading = api.reading(con, source, bag="plant", label="segment", features="speed")
        assert reading.data.cell_sizes().sum() == len(rows) and len(reading.data.bag) <= 4 * 900
        assert reading.roles.factors == ("machine", "shift")


@pytest.mark.parametrize(
    ("usual", "rare", "difference"),
    [
        (0, 0.4, 0.4),
        (Decimal(1), Decimal("1.25"), 0.25),
        (1, 2**40 + 1, 2**40),
        (None, 0.5, 0),
        (2, "2.5", 0.5),
    ],
)
def test_a_column_of_objects_keeps_its_rare_values(con, usual, rare, difference):
    x = pd.Series([rare if at == 7 else usual for at in range(20_000)], dtype=object)
    cells = api.read(con, pd.DataFrame({"bag": 1, "x": x}), bag="bag", features="x").moments
    assert (cells.high - cells.low).item() == difference


def test_keys_that_are_objects_stay_apart(con):
    for usual, rare in (2**60, 2**60 + 1), (2**70, 2**70 + 1), (date(2024, 1, 1), datetime(2024, 1, 1, 6)):
        key = pd.Series([rare if at == 7 else usual for at in range(20_000)], dtype=object)
        assert api.read(con, pd.DataFrame({"bag": key, "x": 0.5}), bag="bag").bags == 2


def test_names_that_differ_only_in_case_are_refused(con):
    rows = ROWS.rename(columns={"speed": "T", "waste": "t"})
    for source in (rows, pa.Table.from_pandas(rows)):
        refused(lambda source=source: api.read(con, source, bag="plant"), '"T" and "t"')


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_an_index_can_be_named_but_is_never_inferred(con):
    rows = ROWS.assign(speed=ROWS["speed"].mask(ROWS.index == 0, np.inf)).set_index(["plant", "hour"])
    assert fit(con, rows, factors=None, features=None)["features"] == "speed, waste"
    assert len(predict(con, rows)) == 36
    refused(lambda: fit(con, rows, bag=0), "as text")


def test_a_counter_within_bags_is_offered_as_the_time(con):
    def notes(rows, **roles):
        return rows_of(fpduck.fit(con, "m", rows, bag="plant", label="segment", **roles))[0]["notes"]

    with pytest.raises(AmbiguousColumns) as refusal:
        notes(plants())
    assert refusal.value.time == "hour" and "hour" not in refusal.value.factors + refusal.value.features
    long = plants(bags=12, rows=60)
    assert "time := 'n'" in notes(long.assign(n=5 * long.hour).drop(columns="hour"))
    assert "time := 'hour'" in notes(long.sample(frac=0.8, random_state=0))
    assert "time :=" not in notes(long, time="hour")
    for values in long.hour % 24, np.random.default_rng(0).integers(0, 30, len(long)):
        assert "time :=" not in notes(long.assign(hour=values), factors=["machine"])
