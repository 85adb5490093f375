"""What is made from the calls' declarations: macros, twins, help and the reference."""

import inspect
import subprocess
import sys
from dataclasses import asdict
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

import fpduck
from fpduck.api import reference
from fpduck.calls import CALLS, versions
from fpduck.stats.population import Simulation


def test_the_reference_is_current():
    stored = (Path(__file__).parent.parent / "docs" / "reference.md").read_text(encoding="utf-8")
    assert stored == reference.page(), "run: python -m fpduck.api.reference > docs/reference.md"


def test_each_example_gives_the_declared_columns(con, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    con.execute(reference.INTRODUCTION.split("```")[1].removeprefix("sql"))
    for call in (call for calls in reference.in_order().values() for call in calls):
        result = con.sql(call.example).to_arrow_table()
        assert len(result), call.name
        tables = (
            "SELECT DISTINCT column_name FROM duckdb_columns() WHERE schema_name = 'main' AND NOT internal"
        )
        own = {name for (name,) in con.execute(tables).fetchall()} if "(" in "".join(call.columns) else set()
        undeclared = set(result.column_names) - set(call.columns) - own
        assert not undeclared or {"(more)", "(added)", "(readings)"} & set(call.columns), (
            call.name,
            undeclared,
        )


def test_each_macro_has_the_declared_arguments_and_help(con):
    listed = "SELECT function_name, parameters, comment FROM duckdb_functions() WHERE function_name ^@ 'fp_'"
    macros = con.sql(listed).fetchall()
    assert [name for name, _, comment in macros if not comment] == []
    for call in CALLS.values():
        overloads = [
            (parameters, comment) for name, parameters, comment in macros if name == f"fp_{call.name}"
        ]
        assert {name for parameters, _ in overloads for name in parameters} == set(call.arguments)
        twin = getattr(fpduck, call.python_name)
        assert list(inspect.signature(twin).parameters) == ["con", *call.arguments]
        for text in (call.summary, *(argument.help for argument in call.arguments.values())):
            assert text in overloads[0][1] and text in twin.__doc__


def test_the_simulators_defaults_are_the_declared_ones():
    assert {name: given.default for name, given in CALLS["simulate"].arguments.items()} == asdict(
        Simulation()
    )


def test_the_package_shows_its_calls_and_no_internals():
    import fpduck.cells.data
    import fpduck.features.summary

    shown = set(dir(fpduck))
    assert {"fit", "import_", "union", "report", "plot", "connect", "Error"} <= shown
    assert not {"api", "calls", "core", "engine", "store", "sys", "CALLS"} & shown
    assert all(inspect.isfunction(getattr(fpduck, call.python_name)) for call in CALLS.values())


def test_connecting_imports_no_large_library():
    script = """import sys, fpduck; fpduck.connect()
print(sorted({"numba", "scipy", "pandas", "sklearn", "sqlglot"} & set(sys.modules)))"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"


@pytest.mark.parametrize(
    "sql, python, expected",
    [
        ("INTERVAL 30 DAY", np.timedelta64(30, "D").astype("m8[ns]"), timedelta(30)),
        ("-INTERVAL '1 hour 5 microseconds'", -pd.Timedelta(3600000005, "us"), -timedelta(0, 3600, 5)),
        ("DATE '2021-06-01'", date(2021, 6, 1), date(2021, 6, 1)),
        ("TIMESTAMP '2021-06-01 10:00'", pd.Timestamp("2021-06-01 10:00"), datetime(2021, 6, 1, 10)),
        ("TIMESTAMPTZ '2021-06-01 10:00+02'", *[datetime(2021, 6, 1, 8, tzinfo=UTC)] * 2),
        ("'30 days'", "30 days", "30 days"),
    ],
)
def test_intervals_and_dates_reach_a_planner(con, monkeypatch, sql, python, expected):
    seen = []
    monkeypatch.setattr(
        versions, "history", lambda request: seen.append(request.value("model")) or "SELECT 1"
    )
    con.execute("SET TimeZone = 'Asia/Tokyo'")
    con.execute(f"FROM fp_history({sql})").fetchall()
    fpduck.history(con, python)
    assert len(seen) >= 2 and all(value == expected and type(value) is type(expected) for value in seen)


@pytest.mark.parametrize(
    "slip, message",
    [
        ("CALL fp_fit('m', 't', bag = 'x', label = 'y')", "Name arguments with :="),
        ("FROM fp_predict('m', 't', keep = 'x')", "as in keep := "),
        ("CALL fp_report('t', bag := 'x', label := 'y')", "Run fpduck report in a shell"),
        ("CALL fp_publish('out.duckdb')", "Run fpduck publish in a shell"),
        ("FROM fp_predict('m', 't', kep := 'x')", "fp_predict.model, .?source.?, keep := NULL"),
    ],
)
def test_common_slips_are_named(con, slip, message):
    with pytest.raises(duckdb.Error, match=message):
        con.execute(slip).fetchall()


def test_a_twin_names_the_argument_that_was_meant(con):
    with pytest.raises(TypeError, match=r"no argument 'lable'. Did you mean 'label'"):
        fpduck.fit(con, "m", "t", bag="x", lable="y")
