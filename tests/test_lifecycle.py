"""Versions, updates, and models in files."""

import json
import random
import zipfile

import pandas as pd
import pytest

import fpduck
from fpduck.store.stored import _seal
from tests.plants import assert_same_verdicts, column, fit, plants, predict, refused, rows_of

TRAIN, NEW = plants(), plants(bags=6, seed=1, first=100)


def versions(con):
    return fpduck.history(con, "m").select("model_version, is_current").fetchall()


def test_one_restore_brings_every_view_back(con):
    con.from_df(NEW).create("new")
    fit(con, TRAIN)
    con.execute("CREATE VIEW a AS FROM fp_predict('m', 'new'); CREATE VIEW b AS FROM fp_explain('m', 'new')")
    before = [con.table(view).fetchall() for view in "ab"]
    fit(con, TRAIN.assign(segment=TRAIN["plant"] < "P018"), features=["waste"])
    assert con.table("a").fetchall() != before[0] == fpduck.predict(con, "m", "new", version=1).fetchall()
    con.execute("CALL fp_restore('m', 1)").fetchall()
    assert [con.table(view).fetchall() for view in "ab"] == before
    assert versions(con) == [(1, True), (2, False)]
    refused(lambda: fpduck.restore(con, "m", 9), "no version 9", "1, 2")


def test_five_versions_are_kept_and_the_last_current_one_is_among_them(con):
    for _ in range(5):
        fit(con, TRAIN)
    fpduck.restore(con, "m", 1)
    fit(con, TRAIN)
    assert [version for version, _ in versions(con)] == [1, 3, 4, 5, 6]
    fit(con, TRAIN, options={"keep_versions": 1})
    fit(con, TRAIN, model="m/7")
    assert versions(con) == [(7, True)]
    fpduck.drop(con, "M")
    assert len(predict(con, NEW, model="m/7")) == 6
    fpduck.drop(con, "m/7")
    assert con.sql("SELECT table_name FROM duckdb_tables()").fetchall() == [("models",)]
    refused(lambda: fpduck.drop(con, "m"), "no model 'm'")


def test_keep_versions_holds_until_it_is_given_again(con, tmp_path):
    fit(con, TRAIN, options={"keep_versions": 2})
    fpduck.export(con, "m", path := tmp_path / "m.fpduck")
    fit(con, TRAIN, options={"KEEP_VERSIONS": 7})
    fpduck.restore(con, "m", 1)
    fpduck.update(con, "m", NEW)
    fpduck.import_(con, "m", path)
    for _ in range(4):
        fit(con, TRAIN)
    assert [version for version, _ in versions(con)] == [2, 3, 4, 5, 6, 7, 8]
    fpduck.drop(con, "m")
    for _ in range(3):
        fpduck.import_(con, "m", path)
    assert versions(con) == [(2, False), (3, True)]


def test_an_update_tells_of_new_classes_a_new_type_and_rows_left_out(con):
    def notes(rows):
        return rows_of(fpduck.update(con, "m", rows))[0]["notes"]

    fit(con, TRAIN.assign(segment=TRAIN["segment"].map(ord)))
    refused(lambda: notes(NEW.assign(segment=None)), "no rows to add", "144 rows with a NULL label")
    partly = NEW.assign(segment=NEW["segment"].mask(NEW["plant"] == "P100"))
    assert notes(partly).startswith(
        "24 rows with a NULL label left out; 3 new classes: 'A', 'B', 'C'; "
        "the label's type changed from BIGINT to VARCHAR"
    )
    assert notes(partly) == "24 rows with a NULL label left out"
    assert "BIGINT in the source and VARCHAR in the model" in notes(plants(3, first=200).assign(segment=1))


def counts(con, source, **arguments):
    return fpduck.update(con, "m", source, **arguments).select("bags, added, replaced, skipped").fetchall()[0]


@pytest.mark.parametrize("method", ["paper", "fpm"])
@pytest.mark.parametrize(
    "value",
    [
        "(n / 10)::DECIMAL(9, 2)",
        "printf('%02d:00', n)",
        "'A' || n || ' '",
        "'e\u0301' || n",
        "printf('2024/1/%d 6:30', n + 1)",
    ],
)
def test_a_retry_from_a_csv_copy_adds_nothing(con, tmp_path, value, method):
    con.register("train", plants(12))
    con.execute(f"""CREATE MACRO spelt(n) AS {value};
        CREATE TABLE t AS SELECT * REPLACE (spelt(plant[2:]::INT) AS plant, spelt(hour % 2 + 1) AS shift,
            spelt(ord(segment) - 60) AS segment) FROM train;
        COPY t TO '{tmp_path}/t.csv'""")
    for first, later in [("t", tmp_path / "t.csv"), (tmp_path / "t.csv", "t")]:
        fit(con, first, method)
        assert counts(con, later) == (12, 0, 0, 12)


def test_a_timedelta_is_the_same_key_as_its_text(con, tmp_path):
    rows = TRAIN.assign(plant=pd.to_timedelta((TRAIN.index // 24 - 3) * 100_000.5, unit="s"))
    rows.to_csv(tmp_path / "t.csv", index=False)
    fit(con, rows, "paper")
    assert counts(con, tmp_path / "t.csv") == (36, 0, 0, 36)


def test_keys_that_only_look_alike_are_told_apart_by_their_rows(con):
    def named(rows, *keys):
        return rows.assign(plant=rows["plant"].map(dict(zip(rows["plant"].unique(), keys))))

    fit(con, named(plants(6), "1.1", "1.2", "1.3", "7", "A", "B"), "paper")
    [added] = rows_of(fpduck.update(con, "m", named(plants(3, seed=1), "1.10", "007", "A ")))
    assert added["bags"] == 9 and "plant '1.10' is added as a new bag, beside plant '1.1'" in added["notes"]
    copy = named(plants(6), "1.100", "1.200", "1.300", "7", "A", "B")
    copy.loc[copy["plant"] == "1.300", "speed"] += 1
    assert counts(con, copy, existing="replace") == (9, 0, 1, 5)


def test_a_level_is_known_whatever_else_its_file_holds(con, tmp_path):
    rows = TRAIN.assign(shift=TRAIN["shift"].replace("day", "06:00"), machine=TRAIN["hour"] % 2 / 10 + 1.1)
    rows["machine"] = rows["machine"].round(1).astype(str)
    rows[rows["shift"] == "06:00"].to_csv(tmp_path / "few.csv", index=False)
    fit(con, rows)
    assert set(column(predict(con, tmp_path / "few.csv"), "known_share")) == {1}
    assert max(column(predict(con, rows.assign(machine="1.10")), "known_share")) < 1


def test_a_file_is_one_bag_by_any_path(con, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for plant, rows in plants(6).groupby("plant"):
        rows.to_csv(f"{plant}.csv", index=False)
    fit(con, "*.csv", "paper", bag="filename")
    assert counts(con, tmp_path / "*.csv") == counts(con, "./*.csv") == (6, 0, 0, 6)


def test_fingerprints_are_in_the_users_units(con):
    train = TRAIN.assign(waste=TRAIN["waste"].mask(TRAIN["hour"] == 0))
    fit(con, train)
    expected = con.from_df(train).query(
        "t",
        """
        SELECT segment, 'machine=' || machine || ', shift=' || shift,
            count(DISTINCT plant) FILTER (waste NOT NULL), count(waste), avg(waste), stddev(waste)
            FROM t GROUP BY ALL ORDER BY ALL""",
    )
    found = fpduck.fingerprints(con, "m").filter("feature = 'waste'").select("* EXCLUDE feature").order("ALL")
    assert found.fetchall() == [pytest.approx(row) for row in expected.fetchall()]


def test_an_update_keeps_related_bags_together_and_merges_gaps(con):
    train = plants(60).assign(
        site=lambda t: t["plant"].str[:3], waste=lambda t: t["waste"].mask(t["hour"] % 5 == 0)
    )
    whole = fit(con, train, split_by="site")
    expected = predict(con, NEW)
    early = (train["hour"] < 9) & (train["plant"] < "P040")
    fit(con, train[early], split_by="site")
    summary = rows_of(fpduck.update(con, "m", train[~early], existing="add"))[0]
    assert_same_verdicts(predict(con, NEW), expected)
    assert summary["cv_accuracy"] == whole["cv_accuracy"]


def test_a_new_class_widens_the_labels_type(con):
    fit(con, TRAIN.astype({"segment": "category"}))
    later = plants(9, seed=3, first=200, classes="ABCD")
    fpduck.update(con, "m", later)
    assert set(column(rows_of(fpduck.scores(con, "m", later)), "class")) == set("ABCD")


def test_a_model_of_one_population_updates_and_refuses_to_classify(con):
    fit(con, pd.concat([TRAIN, NEW]), label=None)
    expected = fpduck.anomalies(con, "m", NEW).fetchall()
    fit(con, TRAIN, label=None)
    fpduck.update(con, "m", NEW)
    assert [row[:3] for row in fpduck.anomalies(con, "m", NEW).fetchall()] == [
        pytest.approx(r[:3]) for r in expected
    ]
    refused(lambda: predict(con, NEW), "fp_anomalies")


def test_a_damaged_file_is_refused(con, tmp_path):
    fit(con, TRAIN)
    fpduck.export(con, "m", path := tmp_path / "m.fpduck")
    content, expected, draw = path.read_bytes(), predict(con, NEW), random.Random(0)
    for broken in (b"", b"a,b\n1,2\n", content[: len(content) // 2]):
        path.write_bytes(broken)
        refused(lambda: fpduck.import_(con, "m", path), "damaged")
    assert versions(con) == [(1, True)]
    for at in draw.sample(range(len(content)), 30):
        path.write_bytes(content[:at] + bytes([content[at] ^ 0x55]) + content[at + 1 :])
        try:
            fpduck.import_(con, "copy", path)
        except (fpduck.ModelError, fpduck.LimitError):
            continue
        assert_same_verdicts(predict(con, NEW, model="copy"), expected, 0)  # the byte was a date or padding


def test_a_file_cannot_bring_sql_with_it(con, tmp_path):
    fit(con, TRAIN)
    fpduck.export(con, "m", tmp_path / "m.fpduck")
    with zipfile.ZipFile(tmp_path / "m.fpduck") as old, zipfile.ZipFile(tmp_path / "bad.fpduck", "w") as new:
        record = json.loads(old.read("model.json"))
        record["settings"] = record["settings"].replace('"VARCHAR"', '"VARCHAR || version()"')
        record["checksum"] = _seal(record["method"], record["settings"])
        for name in old.namelist():
            new.writestr(name, json.dumps(record) if name == "model.json" else old.read(name))
    refused(lambda: fpduck.import_(con, "bad", tmp_path / "bad.fpduck"), "damaged")


def test_an_export_replaces_only_an_export(con, tmp_path):
    fit(con, TRAIN)
    (data := tmp_path / "data.csv").write_text("precious")
    refused(lambda: fpduck.export(con, "m", data), "exists")
    assert data.read_text() == "precious"
    for _ in range(2):
        fpduck.export(con, "m", tmp_path / "m.fpduck")
    con.execute("SET enable_external_access = false")
    refused(lambda: fpduck.import_(con, "m", tmp_path / "m.fpduck"), "enable_external_access")
