import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fpduck

pytest.importorskip("dbt.adapters.duckdb")
EXAMPLE = Path(__file__).parents[1] / "examples" / "dbt_project"


def build(project, *flags):
    offline = {"DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false", "DBT_VERSION_CHECK": "false"}
    command = [sys.executable, "-c", "from dbt.cli.main import cli; cli()", "build", "--profiles-dir", "."]
    done = subprocess.run(
        [*command, *flags], cwd=project, env=os.environ | offline, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_example_project_fits_in_a_hook_and_stores_verdicts(tmp_path):
    project = shutil.copytree(
        EXAMPLE, tmp_path / "project", ignore=shutil.ignore_patterns("*.duckdb", "target")
    )
    build(project, "--empty")
    build(project)
    with fpduck.connect(project / "plants.duckdb", read_only=True) as con:
        [(plants, version, accuracy)] = con.sql("""
            SELECT count(*), min(model_version), avg((prediction IS NOT DISTINCT FROM label)::INTEGER)
            FROM verdicts JOIN (
                SELECT DISTINCT bag AS plant, label FROM fp_simulate(bags := 40, seed := 1, first_bag := 201)
            ) USING (plant)""").fetchall()
        assert (plants, version) == (40, 2)
        assert accuracy > 0.6
        assert con.sql("SELECT sum(plants) FROM plants_by_segment").fetchall() == [(40,)]
