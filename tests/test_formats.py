"""Models of every released format still open, and give the verdicts that they gave.

After raising FORMAT_VERSION, add its models with `python -m tests.test_formats`. Never remake older ones.
"""

import gzip
import json
from collections import OrderedDict
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

import fpduck
from fpduck.calls import upgrade
from fpduck.calls.fit import fitted
from fpduck.methods import METHODS, method_named
from fpduck.store import catalogue
from fpduck.store.record import FORMAT_VERSION
from tests import fleet
from tests.plants import assert_same_verdicts, column, fit, plants, predict, rows_of

FOLDER = Path(__file__).parent / "models"
EXPORTS = sorted(FOLDER.glob("*/*.fpduck"))


def test_each_method_has_a_model_of_todays_format():
    assert {path.stem for path in EXPORTS if path.parent.name == str(FORMAT_VERSION)} == set(METHODS)


def assert_as_released(found, released, path):
    """An evidence model of format 1 is fitted anew, so only its sure verdicts must stay."""
    if (path.parent.name, path.stem) != ("1", "evidence"):
        return assert_same_verdicts(found, released, 1e-5)
    sure = [at for at, row in enumerate(released) if row["probability"] > 0.8]
    assert len(found) == len(released) and len(sure) >= 3
    assert [found[at]["prediction"] for at in sure] == [released[at]["prediction"] for at in sure]


@pytest.mark.parametrize("path", EXPORTS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_released_model_opens_whole(con, path):
    new, method = pd.read_csv(path.with_name("new.csv")), method_named(path.stem)
    fpduck.import_(con, "m", path)
    assert_as_released(predict(con, new), json.loads(path.with_suffix(".json").read_text()), path)
    for name in method.details:
        assert len(fpduck.details(con, "m", name).columns) > 0
    if "update" in method.can:
        assert rows_of(fpduck.update(con, "m", new))[0]["added"] == new["plant"].nunique()


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*/timed/model.fpduck")), ids=lambda path: path.parts[-3])
def test_a_released_model_of_a_number_with_time_gives_its_predictions(con, path):
    """It finds its summaries by their places, so a new summary breaks it, and calls for a new format."""
    fpduck.import_(con, "m", path)
    found = fpduck.predict(con, "m", path.with_name("new.csv")).select("prediction, low, high").fetchall()
    np.testing.assert_allclose(found, json.loads(path.with_suffix(".json").read_text()), rtol=1e-5, atol=1e-7)


@pytest.fixture
def released(tmp_path):
    """Written by 0.1.0: tables `train` and `new`, and for `evidence` and `fpm` two versions and a view.

    The current versions, 2 and 1, are fitted as the exports are. The others use only the feature `speed`.
    """
    path = tmp_path / "released.duckdb"
    path.write_bytes(gzip.decompress((FOLDER / "1" / "database.duckdb.gz").read_bytes()))
    return path


def assert_views_as_released(con):
    for name in "evidence", "fpm":
        path = FOLDER / "1" / f"{name}.json"
        assert_as_released(rows_of(con.table(name)), json.loads(path.read_text()), path)


@pytest.mark.parametrize("read_only", [True, False])
def test_a_released_database_opens_whole_and_each_version_is_rebuilt_once(released, read_only, monkeypatch):
    content, fits = released.read_bytes(), []
    monkeypatch.setattr(catalogue, "_opened", OrderedDict())
    monkeypatch.setattr(upgrade, "fitted", lambda *given: fits.append(1) or fitted(*given))
    for _ in range(2):
        with fpduck.connect(released, read_only=read_only) as con:
            assert_views_as_released(con)
            assert column(predict(con, "new", "evidence", version=1), "model_version") == [1] * 9
            assert len(fpduck.fingerprints(con, "evidence", version=1)) == 3 * 4
            history = (
                fpduck.history(con, "evidence").select("is_current, was_current, format_version").fetchall()
            )
    assert len(fits) == 2
    assert history == [(is_current, True, 1 if read_only else FORMAT_VERSION) for is_current in (False, True)]
    assert (released.read_bytes() == content) == read_only


def test_a_released_model_is_what_a_fit_gives_today_and_takes_updates(released):
    with fpduck.connect(released) as con:
        fit(con, "train")
        assert_same_verdicts(predict(con, "new", "evidence"), predict(con, "new"))
        for name in "evidence", "fpm":
            assert fpduck.update(con, name, "train").select("added, skipped").fetchall() == [(0, 18)]
            assert fpduck.update(con, name, "new").select("model_version, bags").fetchall() == [(3, 27)]
        fpduck.restore(con, "evidence", 2)
        fpduck.restore(con, "fpm", 1)
        assert_views_as_released(con)


def test_a_backup_made_by_the_release_is_restored_by_the_documented_step(released, con, tmp_path):
    with duckdb.connect(released, read_only=True) as old:  # nothing of today's touches it
        old.execute(f"EXPORT DATABASE '{tmp_path}/backup' (FORMAT parquet)")
    with pytest.raises(duckdb.Error, match="import_database"):
        con.execute(f"IMPORT DATABASE '{tmp_path}/backup'")
    fpduck.import_database(con, tmp_path / "backup")
    assert_views_as_released(con)


def noisy(**arguments):
    """With gaps, and classes that overlap, so that the probabilities tell something."""
    table = plants(rows=8, **arguments)
    table["speed"] += plants(rows=8, **{**arguments, "seed": 9})["waste"] % 6
    return table.assign(waste=table["waste"].mask(table.index % 17 == 0)).round(3)


def wearing(count, seed):
    table, (slope, swing) = fleet.units(count, seed, rows=12), np.random.default_rng(seed).random((2, count))
    slope, swing = slope[table["unit"]], swing[table["unit"]]
    wave = 4 * swing * np.sin(2 * table["day"] + table["unit"])
    return table.assign(
        temp=table["temp"] + slope * table["day"], vib=table["vib"] + wave, wear=slope + swing
    )


if __name__ == "__main__":
    (folder := FOLDER / str(FORMAT_VERSION)).mkdir(parents=True, exist_ok=True)
    (new := noisy(bags=9, seed=1, first=100)).to_csv(folder / "new.csv", index=False)
    with fpduck.connect() as con:
        for method in METHODS:
            fit(con, noisy(bags=18), method)
            fpduck.export(con, "m", folder / f"{method}.fpduck")
            verdicts = [{key: row[key] for key in ("prediction", "probability")} for row in predict(con, new)]
            (folder / f"{method}.json").write_text(json.dumps(verdicts) + "\n")
        (folder := folder / "timed").mkdir(exist_ok=True)
        wearing(5, 1).to_csv(folder / "new.csv", index=False)
        fleet.fit(con, wearing(100, 0), target="wear", time="day")
        fpduck.export(con, "m", folder / "model.fpduck")
        found = fpduck.predict(con, "m", folder / "new.csv").select("prediction, low, high").fetchall()
        (folder / "model.json").write_text(json.dumps(found) + "\n")
