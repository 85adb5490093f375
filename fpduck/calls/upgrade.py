"""Models of an earlier format whose method has changed since. They hold their cells, and are fitted anew."""

from contextlib import suppress
from threading import Lock
from weakref import WeakKeyDictionary

import numpy as np

from fpduck.calls.fit import fitted
from fpduck.calls.training import Choice
from fpduck.core.errors import StorageError
from fpduck.schema.reading import Reading
from fpduck.store.catalogue import Store
from fpduck.store.stored import Stored

_KEPT = ("model_version", "fitted_at", "is_current", "was_current", "notes")
_rebuilt: WeakKeyDictionary[Stored, Stored] = WeakKeyDictionary()
_rebuilding = Lock()


def rebuilt(old: Stored) -> Stored:
    """The same version, as today's method fits it to the same data."""
    unread = np.zeros(0, np.int64)
    reading = Reading(data=old.training(), roles=old.roles, notes=(), kept={}, entry=unread, cell=unread)
    choice = Choice(old.record["method"], old.method, old.options)
    record, tables = fitted(old.name, choice, reading, old.label_type)
    return Stored(record | {name: old.record[name] for name in _KEPT}, tables.__getitem__)


def upgraded(store: Store, old: Stored) -> Stored:
    """Rebuilds it once: for good, or for this process if the database cannot be written."""
    with _rebuilding:
        if old not in _rebuilt:
            _rebuilt[old] = new = rebuilt(old)
            with suppress(StorageError):
                store.replace(old.record, new.record, new.tables)
        return _rebuilt[old]
