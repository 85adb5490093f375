"""Replacing a file in one step, so that a reader, or a crash, finds the old one or the new one."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fpduck.core.errors import StorageError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields an unused path to write to, which replaces `path` if the block ends well."""
    target = Path(path).expanduser().resolve()
    try:
        # A folder beside the target: the rename stays on one disk, and a writer's side files go with it.
        with tempfile.TemporaryDirectory(prefix=".fpduck-partial-", dir=target.parent) as folder:
            draft = Path(folder, target.name)
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            if target.is_file():
                shutil.copymode(target, draft)
            os.replace(draft, target)
    except OSError as error:
        if error.errno is None:  # not the disk's: Arrow reports a failed query so
            raise
        raise StorageError(f"cannot write '{path}': {error.strerror}. Choose another path.") from error


def same_file(one: str | os.PathLike[str], other: str | os.PathLike[str]) -> bool:
    """Whether both exist and are one file, under any link or spelling."""
    first, second = Path(one).expanduser(), Path(other).expanduser()
    return first.exists() and second.exists() and first.samefile(second)
