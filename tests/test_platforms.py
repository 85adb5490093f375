import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fpduck
from fpduck.core.limits import cgroup_caps


@pytest.mark.parametrize(
    ("groups", "limits"),
    [
        ("0::/", {"memory.max": 5}),
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": 5, "other/memory.max": 1}),
        ("4:memory:/docker/1f", {"memory/memory.limit_in_bytes": 5}),
        (
            "3:cpu:/x\n4:memory:/job",
            {"memory/job/memory.limit_in_bytes": 5, "memory/x/memory.limit_in_bytes": 1},
        ),
    ],
)
def test_a_control_group_limits_the_memory(tmp_path, groups, limits):
    contents = {f"sys/fs/cgroup/{name}": limit for name, limit in limits.items()}
    for name, content in (contents | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert cgroup_caps(tmp_path) == [5]


@pytest.mark.parametrize("first", ["fpduck", "numba"])
def test_a_read_only_install_with_no_home_caches_its_kernels_in_private(tmp_path, first):
    package = shutil.copytree(
        Path(fpduck.__file__).parent, tmp_path / "fpduck", ignore=shutil.ignore_patterns("__pycache__")
    )
    # A file in the way stops root too, as permissions would not.
    for module in package.rglob("__init__.py"):
        module.with_name("__pycache__").touch()
    env = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    env |= {"HOME": os.devnull, "TMPDIR": str(tmp_path), "PYTHONPATH": str(tmp_path)}
    subprocess.run(
        [sys.executable, "-c", f"import {first}, fpduck.cells.hashing"], cwd=tmp_path, env=env, check=True
    )
    [cache] = tmp_path.glob("fpduck-kernels-*")
    assert any(cache.iterdir()) and cache.stat().st_mode & 0o077 == 0


def test_spark_types_convert_on_this_version_of_pyspark():
    types = pytest.importorskip("pyspark.sql.types")
    from pyspark.sql.pandas.types import to_arrow_schema

    from fpduck.spark.frames import IN_UTC

    schema = types.StructType([types.StructField("at", types.TimestampType())])
    assert to_arrow_schema(schema, **IN_UTC).field("at").type.tz == "UTC"
