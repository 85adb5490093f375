"""Times fp_archetypoids against the PyPI package `archetypes`, and on 100,000 rows.

    python benchmarks/archetypoids.py [--shared FOLDER] [--peer PYTHON]

PYTHON is an interpreter that has `archetypes`. Times are CPU seconds, after a first call has compiled.
"""

import argparse
import json
import os
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np

import fpduck
from fpduck.core.arrays import table

PEER = """
import json, sys, time
import numpy as np
from archetypes import ADA
points = np.array(json.load(sys.stdin))
for seed in range(3):
    start = time.process_time()
    model = ADA(3, random_state=seed).fit(points)
    print(json.dumps([time.process_time() - start, model.rss_]))
"""


def timed(con, source, k, **arguments):
    start = time.process_time()
    rss = fpduck.archetypoids(con, source, k, key="row", **arguments).select("rss").fetchall()[0][0]
    return time.process_time() - start, rss


def cockpit(con, path, peer):
    con.read_csv(str(path)).create("pilots")
    con.sql("CREATE VIEW first_200 AS FROM pilots WHERE row <= 200")
    trim = {"trim": 0.95}
    timed(con, "first_200", 3, options=trim)
    ours = [timed(con, "first_200", 3, options={**trim, "seed": seed}) for seed in range(3)]
    show("193 pilots, fpduck", ours)
    show("2,420 pilots, fpduck", [timed(con, "pilots", 3)])
    x = np.array(con.sql("SELECT * EXCLUDE (row) FROM first_200 ORDER BY row").fetchall())
    kept = fpduck.archetypoids(con, "first_200", 3, key="row", options=trim, output="weights").fetchall()
    points = ((x - x.mean(axis=0)) / x.std(axis=0, ddof=1))[sorted({line[0] - 1 for line in kept})]
    done = subprocess.run(
        [peer, "-c", PEER], input=json.dumps(points.tolist()), capture_output=True, text=True
    )
    if done.returncode:
        print(
            f"archetypes is skipped (pip install archetypes, or use --peer): {done.stderr.splitlines()[-1]}"
        )
        return
    theirs = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("[")]
    show("193 pilots, archetypes.ADA", theirs)
    print(f"fpduck is {np.median(theirs, axis=0)[0] / np.median(ours, axis=0)[0]:.0f} times as fast")


def large(con, rows):
    random = np.random.default_rng(0)
    x = random.dirichlet(np.ones(4), rows) @ random.normal(size=(4, 6)) + random.normal(0, 0.1, (rows, 6))
    source = table({"row": np.arange(rows), **{f"x{at}": column for at, column in enumerate(x.T)}})
    timed(con, source.slice(0, 100), 4)
    show(f"{rows:,} rows, 6 features, k = 4", [timed(con, source, 4)])
    tracemalloc.start()
    timed(con, source, 4)
    peak = tracemalloc.get_traced_memory()[1]
    print(
        f"its arrays peak at {peak / 2**20:.0f} MiB; an n x n matrix would be {8 * rows**2 / 2**30:.0f} GiB"
    )


def show(name, runs):
    seconds, rss = (
        ", ".join(form.format(run[at]) for run in runs) for at, form in enumerate(["{:.3f}", "{:.2f}"])
    )
    print(f"{name:34} seconds {seconds}; rss {rss}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shared", default=os.environ.get("FPDUCK_SHARED", "."))
    parser.add_argument("--peer", default=sys.executable)
    parser.add_argument("--rows", type=int, default=100_000)
    arguments = parser.parse_args()
    with fpduck.connect() as con:
        if (path := Path(arguments.shared, "data", "tables", "cockpit.csv")).exists():
            cockpit(con, path, arguments.peer)
        else:
            print(f"the cockpit data is skipped: there is no {path}")
        large(con, arguments.rows)


if __name__ == "__main__":
    main()
