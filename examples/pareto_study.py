"""The comparison of "An alternative approach to dimension reduction for Pareto distributed data", on drives.

    python examples/pareto_study.py [FOLDER] [--drives 4000] [--epochs 80]

The paper's water meters are private. FOLDER, or else FPDUCK_SHARED, holds data/tables/drives_units.parquet
and drives_readings.parquet: hard drives' SMART counters, from Backblaze, as prepared by Benjamin
Christoffersen for the R package dynamichazard. So many drives train each model, and the rest test it.
"""

import argparse
import os
from pathlib import Path

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import fpduck

FACTORS = ["model", "manufacturer", "capacity"]
FEATURES = [f"smart_{number}" for number in (5, 10, 12, 187, 188, 189, 196, 197, 198)]
ROLES = {"bag": "serial_number", "label": "failed", "factors": FACTORS, "features": FEATURES}
NETWORKS = [
    ("readings only", "0.86", [], "selection"),
    ("second input: one-hot", "0.83", FACTORS, "one_hot"),
    ("second input: PCA", "0.81", FACTORS, "pca"),
    ("second input: kept levels", "0.85", FACTORS, "kept"),
    *((f"one Pareto model: {factor}", "0.87-0.88", [factor], "selection") for factor in FACTORS),
    ("Pareto ensemble", "0.90", FACTORS, "selection"),
]
OTHERS = [
    ("SVM", "lower", make_pipeline(StandardScaler(), SVC(class_weight="balanced"))),
    ("CART", "lower", DecisionTreeClassifier(class_weight="balanced", min_samples_leaf=20, random_state=0)),
    ("gradient boosting", "", HistGradientBoostingClassifier(max_depth=3, random_state=0)),
]


def load(con, folder, drives):
    """Makes the tables `training`, of so many drives, and `held_out`, of the rest."""
    tables = Path(folder, "data", "tables")
    units = con.read_parquet(str(tables / "drives_units.parquet"))
    units = units.select("*, row_number() OVER (ORDER BY md5(serial_number)) AS draw")
    rows = con.read_parquet(str(tables / "drives_readings.parquet")).join(units, "serial_number")
    rows.filter(f"draw <= {drives}").create("training")
    rows.filter(f"draw > {drives}").create("held_out")


def held_out_auc(con, **arguments):
    fpduck.fit(con, "drives", "training", **ROLES | arguments)
    return fpduck.evaluate(con, "drives", "held_out").select("auc").fetchall()[0][0]


def last_readings(con, table, length=8):
    """What the networks see, laid flat: the last readings and the hours between them, on a log scale."""
    values = ", ".join(f"ln(1 + coalesce({name}, 0))" for name in [*FEATURES, "gap"])
    width = (len(FEATURES) + 1) * length
    rows = con.sql(f"""
        WITH spaced AS (
            SELECT *, hours - lag(hours) OVER (PARTITION BY serial_number ORDER BY hours) AS gap FROM {table})
        SELECT list_resize(flatten(list([{values}] ORDER BY hours DESC)), {width}, 0), any_value(failed)
        FROM spaced GROUP BY serial_number ORDER BY serial_number""").fetchall()
    return map(np.array, zip(*rows))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", default=os.environ.get("FPDUCK_SHARED"))
    parser.add_argument("--drives", type=int, default=4000)
    parser.add_argument("--epochs", type=int, default=80)
    asked = parser.parse_args()
    if not asked.folder:
        parser.error("give the folder that holds data/tables, or set FPDUCK_SHARED")

    con = fpduck.connect()
    load(con, asked.folder, asked.drives)
    units = con.table("training").select("serial_number", "failed", *FACTORS).distinct()
    fpduck.association(con, units, "failed", FACTORS).show()

    print(f"{'AUC':32}{'paper (meters)':>15}{'fpduck (drives)':>17}")
    print(f"{'the default method':47}{held_out_auc(con):17.3f}", flush=True)
    for name, published, factors, kind in NETWORKS:
        # An AUC needs no threshold, and so no folds.
        options = {"factors_as": kind, "epochs": asked.epochs, "folds": 0}
        auc = held_out_auc(con, factors=factors, time="hours", method="pareto", options=options)
        print(f"{name:32}{published:>15}{auc:17.3f}", flush=True)
    (x, y), (new, truth) = last_readings(con, "training"), last_readings(con, "held_out")
    for name, published, learner in OTHERS:
        learner.fit(x, y)
        scores = learner.decision_function(new) if name == "SVM" else learner.predict_proba(new)[:, 1]
        print(f"{name:32}{published:>15}{roc_auc_score(truth, scores):17.3f}", flush=True)


if __name__ == "__main__":
    main()
