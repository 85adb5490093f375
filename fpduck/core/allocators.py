"""Under `ulimit`, unused address space counts, and Arrow and glibc each reserve up to a gigabyte of it.

Arrow reads its setting as it loads, so the package imports this first.
"""

import ctypes
import os
from contextlib import suppress

from fpduck.core.limits import process_caps

M_ARENA_MAX = -8

if process_caps():
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    with suppress(AttributeError):  # another C library
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 2)


def release_freed_memory() -> None:
    """Gives back to the system what glibc keeps for reuse, which would count towards the next peak."""
    with suppress(AttributeError, TypeError):  # another C library
        ctypes.CDLL(None).malloc_trim(0)
