"""Numba refuses to load a cached kernel if it has nowhere to write, as in a container with no home folder.

It looks as each kernel is defined, so the package imports this first.
"""

import os
import sys
import tempfile
from pathlib import Path


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


def _private_folder() -> str:
    """The same in every run, unless another user could write to it: a cache holds code."""
    folder = Path(tempfile.gettempdir(), f"fpduck-kernels-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if found.st_uid == os.getuid() and not found.st_mode & 0o077:
        return str(folder)
    return tempfile.mkdtemp(prefix="fpduck-kernels-")


if os.name == "posix" and not os.environ.get("NUMBA_CACHE_DIR"):
    _usual = "~/Library/Caches" if sys.platform == "darwin" else os.environ.get("XDG_CACHE_HOME", "~/.cache")
    _places = [Path(__file__).parent / "__pycache__", Path(os.path.expanduser(_usual), "numba")]
    if not any(map(_is_writable, _places)):
        os.environ["NUMBA_CACHE_DIR"] = _private_folder()
        if "numba" in sys.modules:
            sys.modules["numba"].config.reload_config()
