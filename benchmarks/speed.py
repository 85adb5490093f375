"""Fit and predict as multiples of the floor, and against the same job by hand.

    python benchmarks/speed.py [shapes | varied | real | timed] [--only NAME ...] [--by-hand]

`real` reads the three largest sets under $FPDUCK_SHARED/data/bags.
"""

import argparse
import json
import os
import tempfile
from pathlib import Path

import workload
from timing import heading, line, seconds, times

import fpduck


def tables(suite, only):
    """Yields a connection that has the table t, with its name and roles."""
    if suite == "real":
        folders = Path(os.environ["FPDUCK_SHARED"], "data", "bags").iterdir()
        sizes = {path: len(fpduck.connect().read_parquet(str(path / "data.parquet"))) for path in folders}
        for folder in sorted(sizes, key=sizes.get, reverse=True)[:3]:
            task = json.loads((folder / "task.json").read_text())
            with fpduck.connect() as con:
                con.read_parquet(str(folder / "data.parquet")).create("t")
                yield con, folder.name, {role: task[role] for role in ("bag", "label", "factors", "features")}
        return
    for name, shape in (workload.SHAPES if suite == "shapes" else workload.VARIED).items():
        if not only or name in only:
            with fpduck.connect() as con, tempfile.TemporaryDirectory() as folder:
                workload.create(con, "t", shape, folder)
                yield con, name, shape.roles


def measure(con, roles, by_hand):
    floor = seconds(lambda: con.execute(workload.floor_query("t", roles)).fetchall(), 5)
    fit = seconds(lambda: fpduck.fit(con, "m", "t", **roles))
    predict = seconds(lambda: con.execute("CREATE OR REPLACE TABLE verdicts AS FROM fp_predict('m', 't')"))
    cells = [f"{floor:.3f} s", times(predict / floor), times(fit / floor)]
    if by_hand:
        from by_hand import fit_and_predict

        for full in (False, True):
            cells.append(
                times(seconds(lambda full=full: fit_and_predict(con, "t", roles, full), 1) / (fit + predict))
            )
    return cells


def timed():
    """Against DuckDB sorting the rows by bag and time. Where classes drift apart, order earns a weight."""
    heading("table", "sort", "predict", "fit", "fp_features")
    for name, drift in {"order tells nothing": 0, "order tells": 1}.items():
        with fpduck.connect() as con:
            workload.create(con, "plain", workload.TIMED)
            con.execute("CREATE TABLE dated AS SELECT *, 30 * random() AS day FROM plain; DROP TABLE plain")
            con.execute(f"""
                CREATE TABLE t AS SELECT * REPLACE (
                    if({drift}, 'class ' || hash(bag) % 4, label) AS label,
                    x0 + {drift} * 0.002 * (day - 15) * (hash(bag) % 4) AS x0)
                FROM dated""")
            roles = workload.TIMED.roles | {"time": "day"}
            jobs = [
                "SELECT max(COLUMNS(*)) FROM (FROM t ORDER BY bag, day OFFSET 1)",
                "CALL fp_fit('m', 't', " + ", ".join(f"{role} := {v!r}" for role, v in roles.items()) + ")",
                "FROM fp_predict('m', 't')",
                f"FROM fp_features('t', bag := 'bag', features := {roles['features']}, time := 'day')",
            ]
            sort, fit, *rest = (seconds(lambda c=con, sql=sql: c.execute(sql).fetchall(), 1) for sql in jobs)
            line(name, f"{sort:.2f} s", *(times(took / sort) for took in (rest[0], fit, rest[1])))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suite", nargs="?", default="shapes", choices=["shapes", "varied", "real", "timed"])
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--by-hand", action="store_true", help="LightGBM's time over fpduck's")
    arguments = parser.parse_args()
    if arguments.suite == "timed":
        raise SystemExit(timed())
    heading("table", "floor", "predict", "fit", *["by hand, lean", "by hand, full"] * arguments.by_hand)
    for con, name, roles in tables(arguments.suite, arguments.only):
        line(name, *measure(con, roles, arguments.by_hand))
