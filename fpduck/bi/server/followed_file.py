"""Serves a database file without ever locking it.

DuckDB lets no process write a file that another has open, even read-only. So queries run on a private
copy, made anew when the file has changed. A query sees every commit made before it came, or is refused.
"""

import logging
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

import duckdb

from fpduck.bi.server import copying
from fpduck.bi.server.database import SEALED, Database, Loan
from fpduck.bi.server.wire import Refusal, State
from fpduck.core.errors import PREFIX, StorageError

log = logging.getLogger("fpduck.serve")
Stamp = dict[Path, tuple[int, ...]]

TICK_SECONDS = 0.05  # longer than a tick of the clock that dates files
WAIT_SECONDS = 10


class _Damaged(StorageError):
    pass


class FollowedFile:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path).absolute()
        self._lock = threading.Lock()
        self._stamp: Stamp = {}
        self._copied_at = 0.0
        first = self._copy_if_changed(time.monotonic()) if self._path.is_file() else None
        if not first:
            raise StorageError(f"there is no database at '{path}'. Give the path of a DuckDB file.")
        self._current = first
        self.name, self.schema, self.zone = first.name, first.schema, first.zone

    def borrow(self) -> Loan:
        came_at = time.monotonic()
        with self._lock:
            try:
                if self._copied_at <= came_at and (newer := self._copy_if_changed(came_at)):
                    self._current, older = newer, self._current
                    older.close()
            except _Damaged as error:
                log.warning("%s Its last good state is being served.", error)
            except StorageError as error:
                raise Refusal(State.PAST_LIMIT, str(error).removeprefix(PREFIX)) from None
            return self._current.borrow()

    def close(self) -> None:
        with self._lock:
            self._copied_at = float("inf")
            self._current.close()

    def _copy_if_changed(self, came_at: float) -> Database | None:
        give_up_at = came_at + WAIT_SECONDS
        while (stamp := self._read_stamp()) != self._stamp:
            time.sleep(TICK_SECONDS)  # from here on, any write changes the stamp
            started = time.monotonic()
            try:
                database = self._copy(next(iter(stamp)), give_up_at - started)
            except _Damaged:
                if self._read_stamp() == stamp:
                    self._stamp = stamp
                    raise
                if time.monotonic() > give_up_at:
                    raise self._busy() from None
                continue  # it was caught half written
            self._stamp, self._copied_at = stamp, started
            return database
        return None

    def _copy(self, path: Path, seconds: float) -> Database:
        folder = Path(tempfile.mkdtemp(prefix="fpduck-serve-"))
        remove = partial(shutil.rmtree, folder, ignore_errors=True)
        try:
            command = [sys.executable, "-IS", copying.__file__, str(path), str(folder), str(seconds)]
            ended = subprocess.run(command, capture_output=True)
            if ended.returncode == copying.BUSY:
                raise self._busy()
            if ended.returncode:
                cause = ended.stderr.decode(errors="replace").strip().rpartition("\n")[2]
                raise StorageError(f"cannot copy '{self._path}' ({cause}). Check its permissions and TMPDIR.")
            return Database(self._opened(folder / path.name), on_close=remove)
        except BaseException:
            remove()
            raise

    def _busy(self) -> StorageError:
        return StorageError(
            f"'{self._path.name}' changes faster than it can be copied. Try again when the load has ended, "
            "or serve from the process that writes it, with fpduck.serve(con)."
        )

    def _opened(self, copy: Path) -> duckdb.DuckDBPyConnection:
        try:
            return duckdb.connect(f"duckdb:{copy}", read_only=True).execute(SEALED)
        except duckdb.Error as error:
            cause = str(error).splitlines()[0].replace(str(copy), str(self._path))
            raise _Damaged(f"cannot open the database. {cause}") from None

    def _read_stamp(self) -> Stamp:
        path = self._path.resolve()
        stamp: Stamp = {}
        for file in [path, *copying.logs_of(path)]:
            try:
                state = file.stat()
                # On Windows ctime is when the file was made. Elsewhere it shows a write that set mtime back.
                stamp[file] = (state.st_ino, state.st_size, state.st_mtime_ns, state.st_ctime_ns)
            except OSError:
                if file == path:  # it is being replaced
                    return self._stamp
                stamp[file] = (0, 0, time.monotonic_ns())  # a checkpoint has just removed this log
        return stamp
