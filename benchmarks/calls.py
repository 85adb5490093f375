"""Every call, method and interface on a small table and a large one, as multiples of the floor.

python benchmarks/calls.py [calls | methods | interfaces ...]
"""

import subprocess
import sys
import tempfile
from contextlib import chdir
from dataclasses import replace

import workload
from timing import heading, line, peak_memory, seconds, times

import fpduck
from fpduck.methods import METHODS

LARGE = replace(workload.PLANTS, rows=1_000_000, bags=1_000)
SMALL = replace(workload.PLANTS, rows=10_000, bags=100)
TIMED_APART = ("forest", "pareto")  # take minutes on the large table: see companions.py
ROLES = LARGE.roles
NAMED = ", ".join(f"{role} := {value!r}" for role, value in ROLES.items())
FACTORS, FEATURES = ROLES["factors"], ROLES["features"]


def statements():
    yield "fp_fit", f"CALL fp_fit('m', 't', {NAMED})"
    yield "fp_fit, columns inferred", "CALL fp_fit('m', 't', bag := 'bag', label := 'label')"
    for call in ("predict", "scores", "explain", "anomalies", "evaluate", "confusion", "class_metrics"):
        yield f"fp_{call}", f"FROM fp_{call}('m', 't')"
    yield "fp_cross_validate", f"FROM fp_cross_validate('t', {NAMED})"
    yield "fp_compare, evidence and lda", f"FROM fp_compare('t', {NAMED}, methods := ['evidence', 'lda'])"
    yield "fp_fingerprints", "FROM fp_fingerprints('m')"
    yield "fp_effects", "FROM fp_effects('m')"
    yield "fp_drift", "FROM fp_drift('m', 'more')"
    yield "fp_explain, one bag", "FROM fp_explain('m', 't') WHERE bag = 2"
    yield "fp_cells", f"FROM fp_cells('t', 'bag', {FACTORS}, {FEATURES})"
    yield "fp_features", f"FROM fp_features('t', 'bag', features := {FEATURES})"
    yield "fp_details", "FROM fp_details('m', 'weights')"
    yield "fp_models", "FROM fp_models()"
    yield "fp_history", "FROM fp_history('m')"
    yield "fp_export", "CALL fp_export('m', 'm.fpduck')"
    yield "fp_import", "CALL fp_import('copy', 'm.fpduck')"
    yield "fp_restore", "CALL fp_restore('copy', 1)"
    yield "fp_import, fp_drop", "CALL fp_import('brief', 'm.fpduck'); CALL fp_drop('brief')"
    yield "fp_restore, fp_update with 10% more", "CALL fp_restore('copy', 1); CALL fp_update('copy', 'more')"
    yield "fp_views", f"CALL fp_views('v', 't', {NAMED})"
    yield "fp_project", f"FROM fp_project('t', {FACTORS})"
    yield "fp_partition", f"FROM fp_partition('t', {FACTORS})"
    yield "fp_composition", f"FROM fp_composition('t', 'bag', {FACTORS})"
    yield "fp_union", "FROM fp_union('t', 'more')"
    yield "fp_join", "FROM fp_join('t', tag := {'site': 'north'})"
    yield "fp_manova", f"FROM fp_manova('t', 'label', {FEATURES})"
    yield "fp_normality", f"FROM fp_normality('t', ['q0'], {FEATURES})"
    yield "fp_association", f"FROM fp_association('t', 'label', {FACTORS})"
    yield "fp_pareto", f"FROM fp_pareto('t', {FACTORS})"
    yield "fp_archetypoids", f"FROM fp_archetypoids('t', 3, bag := 'bag', features := {FEATURES})"
    yield "fp_simulate, as many rows", "FROM fp_simulate(bags := getvariable('rows') // 47, features := 10)"


def calls(con):
    for name, sql in statements():
        sql = f"CREATE OR REPLACE TEMP TABLE result AS {sql}" if sql.startswith("FROM") else sql
        yield name, lambda sql=sql: con.execute(sql).fetchall()


def methods(con):
    for name in [name for name in METHODS if name not in TIMED_APART]:
        yield f"{name}: fit", lambda n=name: fpduck.fit(con, n, "t", **ROLES, method=n)
        yield f"{name}: predict", lambda n=name: fpduck.predict(con, n, "t")


def interfaces(con):
    frame, arrow = con.table("t").df(), con.table("t").to_arrow_table()
    con.execute("COPY t TO 't.parquet'; COPY t TO 't.csv'")
    sources = {"a table": "t", "pandas": frame, "Arrow": arrow, "Parquet": "t.parquet", "CSV": "t.csv"}
    for name, source in sources.items():
        yield f"fpduck.fit on {name}", lambda source=source: fpduck.fit(con, "m", source, **ROLES)
        yield f"fpduck.predict on {name}", lambda source=source: fpduck.predict(con, "m", source)
    bags = [bag for _, bag in frame.groupby("bag")]
    x, y = [bag[FACTORS + FEATURES] for bag in bags], [bag["label"].iloc[0] for bag in bags]
    estimator = fpduck.FingerprintClassifier()
    yield "estimator: fit", lambda: estimator.fit(x, y)
    yield "estimator: predict", lambda: estimator.predict_proba(x)
    for file in ("t.parquet", "t.csv"):
        command = [sys.executable, "-m", "fpduck", "classify", file, file, "--bag", "bag", "--label", "label"]
        yield (
            f"fpduck classify {file}, a new process",
            lambda c=command: subprocess.run(c, capture_output=True, check=True),
        )


def measure(suite, shape):
    with fpduck.connect() as con, tempfile.TemporaryDirectory() as folder, chdir(folder):
        workload.create(con, "t", shape)
        con.execute(f"SET VARIABLE rows = {shape.rows}")
        con.execute("CREATE TABLE more AS SELECT * REPLACE (-1 - bag AS bag) FROM t WHERE bag // 4 % 10 = 0")
        floor = seconds(lambda: con.execute(workload.floor_query("t", ROLES)).fetchall())
        results = {"the floor": (f"{floor * 1000:.0f} ms", "")}
        for name, work in suite(con):
            with peak_memory() as peak:
                results[name] = (times(seconds(work, 1) / floor), f"{peak[0]:.0f}")
        return results


if __name__ == "__main__":
    for suite in (calls, methods, interfaces):
        if suite.__name__ in (sys.argv[1:] or [suite.__name__]):
            small, large = measure(suite, SMALL), measure(suite, LARGE)
            heading(suite.__name__, "10,000 rows", "1,000,000 rows", "peak MB added")
            for name in small:
                line(name, small[name][0], *large[name])
