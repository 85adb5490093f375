"""The forest search against GridSearchCV, fuzzy fits against a GROUP BY, and the Pareto ensemble's fit.

    python benchmarks/companions.py [--shared FOLDER] [--only forest fuzzy pareto]

FOLDER, or else FPDUCK_SHARED, holds data/tables.
"""

import argparse
import os
import runpy
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import workload
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.preprocessing import OrdinalEncoder
from timing import heading, line, times

import fpduck

FOLDS = 10


def example(name):
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "examples" / f"{name}.py")))


def clocks(work):
    """Wall and processor seconds of one run."""
    wall, processor = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - wall, time.process_time() - processor


def best(work):
    """The least of each clock over three runs, after one that warms up."""
    return np.min([clocks(work) for _ in range(4)][1:], axis=0)


def forest(con, folder):
    roles = example("forest_study").load(con, folder, "cylinder_bands")

    def fit(**options):
        fpduck.fit(con, "m", "cylinder_bands", **roles, method="forest", options=options)

    fit(trees=1)  # compiles, or loads what was compiled
    search, nested = clocks(partial(fit, outer_folds=0)), clocks(fit)
    tries, trees = np.array(fpduck.details(con, "m", "grid").select("tries, trees").fetchall()).T

    # The whole grid would take half an hour. Its cost is linear in the trees, so this times one fold
    # at the grid's mean size, and scales up.
    rows = con.table("cylinder_bands").df()
    x = np.hstack(
        [
            OrdinalEncoder().fit_transform(rows[roles["factors"]].astype(str)),
            rows[roles["features"]].astype(float),
        ]
    )
    y = rows[roles["label"]]
    part = {"max_features": np.unique(tries).tolist(), "n_estimators": [round(trees.mean())]}
    fold = [next(StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(x, y))]
    timed = clocks(lambda: GridSearchCV(RandomForestClassifier(), part, cv=fold, refit=False).fit(x, y))[1]
    theirs = timed * FOLDS * len(np.unique(trees))

    heading("cylinder bands", "seconds", "processor seconds", "against GridSearchCV")
    line(f"GridSearchCV, from 1/{theirs / timed:.0f} of its work", "", f"{theirs:.0f}", "")
    for name, (wall, processor) in {"search and final forest": search, "with cv_accuracy": nested}.items():
        line(name, f"{wall:.1f}", f"{processor:.1f}", f"{times(theirs / processor)} faster")


def fuzzy(con, folder):
    shape = workload.Shape(1_000_000, 10, (3, 2), 1_000)
    workload.create(con, "bags", shape)
    con.execute("CREATE TABLE single AS SELECT * REPLACE (row_number() OVER () AS bag) FROM bags")
    print("\nEach pair is by the clock, and by processor time.")
    heading("a million rows, 10 features, 2 factors", "GROUP BY, seconds", "fpm", "ifpm")
    for table, name in {"single": "each row a bag", "bags": "1,000 bags"}.items():
        floor = best(lambda table=table: con.sql(workload.floor_query(table, shape.roles)).fetchall())
        for how, options in {"searched": {}, "given": {"bins": 8, "tolerance": 0.1}}.items():
            fit = partial(fpduck.fit, con, "m", table, **shape.roles, options=options)
            ratios = [best(partial(fit, method=method)) / floor for method in ("fpm", "ifpm")]
            cells = [", ".join(map(times, pair)) for pair in ratios]
            line(f"{name}, settings {how}", f"{floor[0]:.3f}, {floor[1]:.3f}", *cells)


def pareto(con, folder):
    study = example("pareto_study")
    study.load(con, folder, 4_000)
    fit = partial(fpduck.fit, con, "m", "training", **study.ROLES, method="pareto", time="hours")
    wall, processor = clocks(fit)
    auc = fpduck.evaluate(con, "m", "held_out").select("auc").fetchall()[0][0]
    heading("Pareto ensemble", "seconds", "processor seconds", "held-out AUC")
    line("4,000 drives, with import and compilation", f"{wall:.1f}", f"{processor:.1f}", f"{auc:.3f}")


def main():
    parts = {part.__name__: part for part in (forest, fuzzy, pareto)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shared", default=os.environ.get("FPDUCK_SHARED", "."))
    parser.add_argument("--only", nargs="+", default=list(parts), choices=list(parts))
    asked = parser.parse_args()
    for name in asked.only:
        with fpduck.connect() as con:
            parts[name](con, asked.shared)


if __name__ == "__main__":
    main()
