"""The default rule on ordered rows, numbers, multiple-instance sets and fleets, through the SQL calls.

    python -m benchmarks.accuracy_series [series | instances | fleets] [--only NAME ...]

The sets, their folds and the peers' recorded figures are read from $FPDUCK_SHARED/data.
"""

import argparse
import json
import time

import numpy as np
from sklearn.metrics import average_precision_score

import fpduck
from benchmarks.accuracy_sets import SHARED
from benchmarks.accuracy_tables import CUSHION, geometric, markdown

DATA = SHARED / "data"
# How the hand-made route cut each kind of fleet, in days, and the day that parts its past from its future.
ENGINES = {"unit": "engine", "factor": "regime", "lookback": 30, "every": 5, "cut": "2021-06-01"}
DRIVES = {"unit": "drive", "factor": "model", "lookback": 360, "every": 30, "cut": "2021-03-01"}
HORIZON, CAP = 30, 125


def recorded(path):
    return {
        name: figures for line in path.read_text().splitlines() for name, figures in json.loads(line).items()
    }


def cross_validated(folder):
    """A line of the table, on the set's own folds."""
    task, peers = json.loads((folder / "task.json").read_text()), recorded(DATA / "peers.jsonl")[folder.name]
    numeric = task["kind"] == "regression"
    roles = {role: task[role] for role in ("bag", "factors", "features", "time", "split_by")}
    with fpduck.connect() as con:
        con.read_parquet(str(folder / "data.parquet")).create("t")
        start = time.perf_counter()
        found = fpduck.cross_validate(
            con, "t", fold="fold", **roles, **{"target" if numeric else "label": task["label"]}
        )
        seconds, found = time.perf_counter() - start, found.df()
    best = min(peers, key=lambda peer: peers[peer][0])
    if numeric:
        error = np.sqrt(np.mean((found["prediction"] - found["target"]) ** 2)) / found["target"].std(ddof=0)
        ordered = found.sort_values("prediction")
        covered = ordered["target"].between(ordered["low"], ordered["high"]).to_numpy()
        thirds = ", ".join(f"{third.mean():.2f}" for third in np.array_split(covered, 3))
        own = {"coverage (by thirds)": f"{covered.mean():.2f} ({thirds})"}
    else:
        error, own = np.mean(found["label"].astype(object) != found["prediction"].astype(object)), {}
    cushion = 0 if numeric else CUSHION
    return {
        "set": folder.name,
        "bags": f"{len(found):,}",
        "error": f"{error:.3f}",
        "best peer": f"{peers[best][0]:.3f} (`{best}`)",
        "error ratio": (error + cushion) / (peers[best][0] + cushion),
        **own,
        "seconds": f"{seconds:.1f} / {peers[best][1]:.1f}",
        "speed": max(peers[best][1], 0.05) / seconds,
    }


def sets_tables(folders):
    lines = list(map(cross_validated, folders))
    for numeric in False, True:
        if own := [line for line in lines if ("coverage (by thirds)" in line) == numeric]:
            own.append(
                {
                    "set": "geometric mean",
                    **{c: geometric([line[c] for line in own]) for c in ("error ratio", "speed")},
                }
            )
            yield markdown(
                [
                    line | {"error ratio": f"{line['error ratio']:.2f}", "speed": f"{line['speed']:.2f}x"}
                    for line in own
                ]
            )


def fleet(folder):
    job, by_hand = (
        DRIVES if folder.name == "drives" else ENGINES,
        recorded(DATA / "fleets" / "peers.jsonl")[folder.name],
    )
    cutting = f"unit := '{job['unit']}', time := 'day', lookback := INTERVAL {job['lookback']} DAY"
    labelled = f"'readings', {cutting}, every := INTERVAL {job['every']} DAY, events := 'events'"
    with fpduck.connect() as con:
        for path in folder.glob("*.parquet"):
            con.read_parquet(str(path)).create(path.stem)
        roles = {"bag": [job["unit"], "as_of"], "time": "day", "factors": [job["factor"]]}
        con.execute(f"""
            CREATE VIEW windows AS FROM fp_windows({labelled}, horizon := INTERVAL {HORIZON} DAY);
            CREATE VIEW past AS FROM windows WHERE as_of + INTERVAL {HORIZON} DAY <= DATE '{job["cut"]}';
            CREATE VIEW later AS FROM windows WHERE as_of > DATE '{job["cut"]}' AND event IS NOT NULL""")
        fpduck.fit(con, "risk", "past", label="event", **roles)
        found = fpduck.predict(con, "risk", "later", positive=True, keep="event").df()
        precision = average_precision_score(found["event"], found["positive_probability"])
        line = {
            "fleet": folder.name,
            "later windows": f"{len(found):,}",
            "average precision": f"{precision:.3f} / {by_hand['average_precision']:.3f}",
            "failures withheld": f"{found.query('event')['prediction'].isna().mean():.1%}",
        }
        if "rmse_days_left" in by_hand:
            con.execute(f"""
                CREATE VIEW life AS FROM fp_windows({labelled},
                    horizon := INTERVAL {CAP} DAY, outcome := 'time_left');
                CREATE VIEW now AS FROM fp_windows('running', {cutting}, as_of := 'last')""")
            fpduck.fit(con, "life", "life", target="time_left", **roles)
            [(rmse, coverage)] = con.sql(f"""
                SELECT sqrt(avg((prediction - truth) ** 2)), avg((truth BETWEEN low AND high)::INT)
                FROM fp_predict('life', 'now')
                JOIN (SELECT engine, least(days_left, {CAP}) AS truth FROM running_truth)
                USING (engine)""").fetchall()
            line |= {
                "RMSE of days left": f"{rmse:.2f} / {by_hand['rmse_days_left']:.2f}",
                "coverage": f"{coverage:.2f}",
            }
    return line


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("groups", nargs="*", default=["series", "instances", "fleets"])
    parser.add_argument("--only", nargs="+")
    given = parser.parse_args()
    with fpduck.connect() as con:  # so that no set is timed while kernels load
        con.execute("CREATE TABLE t AS SELECT *, row_number() OVER () AS step FROM fp_simulate(bags := 120)")
        fpduck.fit(con, "m", "t", bag="bag", label="label", time="step")
    for group in given.groups:
        folders = [path for path in sorted((DATA / group).iterdir()) if path.is_dir()]
        folders = [path for path in folders if not given.only or path.name in given.only]
        for table in [markdown(list(map(fleet, folders)))] if group == "fleets" else sets_tables(folders):
            print(table, end="\n\n", flush=True)


if __name__ == "__main__":
    main()
