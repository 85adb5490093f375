"""Versions that wait to be judged, and undoing a drop."""

import duckdb
import numpy as np
import pytest

import fpduck
from tests.plants import ROLES, column, fit, plants, predict, refused, rows_of

TRAIN, LATER = plants(), plants(bags=30, seed=1, first=100)
JUNK = TRAIN.assign(segment=np.repeat(np.random.default_rng(0).permutation(list("ABC" * 12)), 24))


def history(con):
    return fpduck.history(con, "m").select("model_version, is_current, was_current").fetchall()


def promote(con, source=LATER, **arguments):
    return rows_of(fpduck.promote(con, "m", source, **arguments))[0]


def test_a_worse_version_stays_out_and_a_good_one_goes_in(con):
    fit(con, TRAIN)
    fit(con, JUNK, promote=False)
    losses = [fpduck.evaluate(con, "m", LATER, version=v).select("log_loss").fetchall()[0][0] for v in (2, 1)]
    assert list(promote(con).values()) == [False, 2, *map(pytest.approx, losses), "log_loss", 30]
    assert set(column(predict(con, LATER), "model_version")) == {1}
    fit(con, TRAIN, promote=False)
    assert list(promote(con).values())[:2] == [True, 3]
    assert history(con) == [(1, False, True), (2, False, False), (3, True, True)]
    refused(lambda: promote(con), "is waiting")
    assert not promote(con, version=2)["promoted"] and promote(con, version=1)["promoted"]


def test_waiting_updates_add_up_and_a_live_one_leaves_them_out(con):
    def update(first, **arguments):
        found = rows_of(fpduck.update(con, "m", plants(bags=6, seed=first, first=first), **arguments))[0]
        return found["model_version"], found["bags"], found["notes"]

    fit(con, TRAIN)
    assert update(200, promote=False)[:2] == (2, 42)
    version, bags, notes = update(300, promote=False)
    assert (version, bags) == (3, 48) and "built on waiting version 2" in notes
    assert update(300, promote=False)[:2] == (3, 48) and len(history(con)) == 3
    assert update(400, promote=False, version=1)[:2] == (4, 42)
    version, bags, notes = update(500)
    assert (version, bags) == (5, 42) and "without what waiting version 4 learnt" in notes


def test_versions_with_other_columns_and_methods_are_compared(con):
    fit(con, JUNK, "paper", factors=["shift"], features=["waste"])
    fit(con, TRAIN, promote=False)
    verdict = promote(con)
    assert verdict["promoted"] and verdict["metric"] == "error_rate"
    assert verdict["loss"] < 0.1 < verdict["current_loss"]


def test_an_unfair_or_small_test_is_refused(con):
    fit(con, TRAIN)
    refused(lambda: promote(con), "promote := false")
    refused(lambda: promote(con, version=1), "is the current one")
    fit(con, LATER, promote=False)
    refused(lambda: promote(con, TRAIN), "version 1", "fitted on 36", "'P000'")
    refused(lambda: promote(con, LATER), "version 2", "fitted on 30")
    refused(lambda: promote(con, plants(bags=19, first=500)), "19 labelled bags are too few")
    refused(lambda: promote(con, plants(bags=0)), "too few")
    refused(lambda: promote(con, plants(first=500, classes="AAAAAAAAAAAB")), "3 bags outside the commonest")
    fit(con, TRAIN.rename(columns={"segment": "kind"}), label="kind", promote=False)
    refused(lambda: promote(con), "cannot be compared")
    assert [is_current for _, is_current, _ in history(con)] == [True, False, False]


def test_waiting_versions_never_push_the_current_one_out(con, tmp_path):
    fit(con, TRAIN, "fpm", options={"keep_versions": 1})
    fpduck.export(con, "m", tmp_path / "m.fpduck")
    fit(con, TRAIN, "fpm", promote=False)
    fpduck.update(con, "m", LATER, promote=False)
    fpduck.import_(con, "m", tmp_path / "m.fpduck", promote=False)
    assert history(con) == [(1, True, True), (4, False, False)]


def test_a_first_version_may_wait_too(con):
    fit(con, TRAIN, promote=False)
    refused(lambda: predict(con, LATER), "fp_promote")
    assert promote(con)["current_loss"] is None and len(predict(con, LATER)) == 30


@pytest.mark.parametrize(
    "gated",
    [
        "FROM {} WHERE cv_accuracy > 0.9",
        "CREATE TABLE log AS SELECT 'é', * FROM (FROM {}) /* ( */ WHERE (SELECT 1) = 2",
        "WITH new AS (FROM {}) SELECT count(*) FROM new HAVING false",
        "SELECT CASE WHEN false THEN (SELECT bags FROM {}) END",
        "SELECT 1 WHERE false AND EXISTS (FROM {})",
    ],
)
def test_a_condition_on_a_write_is_refused(con, gated):
    con.from_df(TRAIN).create("t")
    call = "FP_FIT('m', 's', bag := 'plant', label := 'segment', method := 'fpm', ignore := 'hour')"
    con.execute("CREATE VIEW s AS FROM t")
    for run in con.execute, con.sql:
        with pytest.raises(duckdb.Error, match="would write whatever"):
            run(gated.format(call)).fetchall()
    assert fpduck.models(con).fetchall() == []
    allowed = "WITH s AS (FROM t WHERE true) SELECT CASE WHEN true THEN 'where' END, "
    allowed += f"count(*) FILTER (WHERE true) FROM (FROM {call})"
    assert con.execute(allowed).fetchall() == [("where", 1)]


def test_restore_undoes_a_drop_until_the_connection_closes(tmp_path):
    with fpduck.connect(tmp_path / "a.duckdb") as con:
        fit(con, TRAIN)
        fit(con, JUNK, promote=False)
        before = fpduck.history(con, "m").fetchall(), predict(con, LATER), predict(con, LATER, version=2)
        con.begin()
        fpduck.drop(con, "m")
        con.rollback()
        refused(lambda: predict(con, LATER), "fp_restore('m', 1)")
        refused(lambda: fpduck.restore(con, "m", 7), "no version 7")
        fpduck.restore(con, "M", 1)
        assert (
            fpduck.history(con, "m").fetchall(),
            predict(con, LATER),
            predict(con, LATER, version=2),
        ) == before
        fpduck.drop(con, "m")
    with fpduck.connect(tmp_path / "a.duckdb") as con:
        refused(lambda: fpduck.restore(con, "m", 1), "no model 'm'")
        assert con.sql("SELECT table_name FROM duckdb_tables()").fetchall() == [("models",)]


def test_refits_do_not_grow_the_file(tmp_path):
    rows = plants(rows=3000)  # the paper's rule stores them all, in a table too large for DuckDB's log
    sizes = []
    with fpduck.connect(tmp_path / "a.duckdb") as con:
        for _ in range(12):
            fpduck.fit(con, "m", rows, **ROLES, method="paper", options={"keep_versions": 1})
            sizes.append(sum(path.stat().st_size for path in tmp_path.iterdir()))
    assert max(sizes) < 6 * sizes[0]  # a few versions pile up between checkpoints


def test_numbers_are_judged_by_their_rmse(con):
    def with_rate(rows):
        return rows.assign(rate=rows["segment"].map(ord) * 1.5)

    fit(con, with_rate(JUNK), label=None, target="rate")
    fit(con, with_rate(TRAIN), label=None, target="rate", promote=False)
    [(rmse,)] = fpduck.evaluate(con, "m", with_rate(LATER), version=2).select("rmse").fetchall()
    verdict = promote(con, with_rate(LATER))
    assert (verdict["promoted"], verdict["metric"], verdict["loss"]) == (True, "rmse", pytest.approx(rmse))
    assert not promote(con, with_rate(LATER), version=1)["promoted"]


def test_a_changed_window_is_not_offered_to_be_added_twice(con):
    windows = TRAIN.assign(as_of=24)
    fit(con, windows, bag=["plant", "as_of"], time="hour")
    with pytest.raises(fpduck.InputError, match=r"time zone.*'replace'") as refusal:
        fpduck.update(con, "m", windows[1:])
    assert "'add'" not in str(refusal.value)
