"""The stated limits."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from fpduck.core.errors import LimitError

MAX_COLUMNS = 1_000
MAX_CLASSES = 10_000
MAX_INFERRED_LEVELS = 10_000  # text with more values is a name or a note, unless it is listed as a factor
LARGEST_VALUE = 1e75  # beyond it a value counts as infinite, so that its powers stay finite


@cache
def _machine_memory() -> int:
    import psutil

    return min([psutil.virtual_memory().total, *cgroup_caps()])


def cgroup_caps(root: Path = Path("/")) -> list[int]:
    """The memory limits of this process's control group and of those above it, in cgroup v2 and v1."""
    groups = {Path()}  # a container sees its own group at the top
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or "memory" in controllers.split(","):
                own = Path(group.lstrip("/"))
                groups |= {own, *own.parents}
    caps, mount = [], root / "sys/fs/cgroup"
    for above in groups:
        for file in (mount / above / "memory.max", mount / "memory" / above / "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):  # absent, or 'max'
                caps.append(int(file.read_text()))
    return caps


def process_caps() -> list[int]:
    """The limits in bytes that `ulimit -v` and `ulimit -d` have set."""
    if os.name != "posix":
        return []
    import resource

    caps = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return [cap for cap in caps if cap != resource.RLIM_INFINITY]


def memory() -> int:
    """Bytes that this process may use: the machine's, its container's, or its own limit."""
    return min([_machine_memory(), *process_caps()])


def require_memory(size: float, what: str, remedy: str) -> None:
    """Refuses statistics above a quarter of the memory: fitting and storing them takes copies."""
    if size > 2**26 and size > (limit := memory() / 4):
        raise LimitError(
            f"{what} would take {size / 2**30:.1f} GiB, and the limit is a quarter of the memory, "
            f"{limit / 2**30:.1f} GiB. {remedy}"
        )
