"""Two sets of bags as one, and whether two bags have the same rows."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fpduck.cells.data import Data, Rows, Vocabulary
from fpduck.cells.hashing import hash_rows
from fpduck.cells.keys import positions
from fpduck.cells.merge import appended, merge
from fpduck.cells.series import united_series
from fpduck.core.arrays import Array, take, to_numpy
from fpduck.core.codes import rank, scramble


def digests(data: Data) -> Array:
    """(b,) a hash of each bag's rows, whatever their order."""
    assert data.rows is not None
    return _digests(data, data.rows)


def _digests(data: Data, rows: Rows) -> Array:
    hashes = scramble(hash_rows(rows.x) + scramble(hash_rows(data.codes))[rows.cell])
    if rows.time is not None:
        hashes = scramble(hashes + hash_rows(rows.time))
    total = np.zeros(data.bags, np.uint64)
    np.add.at(total, data.bag[rows.cell], hashes * rows.weight.astype(np.uint64))
    return total


def same_rows(a: Data, b: Data) -> Array:
    """(b,) for two versions of the same bags, in the same codes. Cells may differ by rounding."""
    if a.moments is None or b.moments is None:
        return digests(a) == digests(b)
    alike = np.bincount(a.bag, minlength=a.bags) == np.bincount(b.bag, minlength=b.bags)
    at_a, at_b = np.flatnonzero(alike[a.bag]), np.flatnonzero(alike[b.bag])
    one, other = a.moments.take(at_a), b.moments.take(at_b)
    equal = (a.codes[at_a] == b.codes[at_b]).all(axis=1) & (one.n == other.n)
    for name in ("measured", "low", "high"):
        equal &= np.isclose(getattr(one, name), getattr(other, name), 0, 0, equal_nan=True).all(axis=1)
    spread = np.sqrt(one.squares)
    i, j = np.triu_indices(spread.shape[1])
    equal &= np.isclose(one.mean, other.mean, 1e-15, 1e-11 * spread, equal_nan=True).all(axis=1)
    # The rounding of a part's mean enters the scatter of a merged cell.
    slack = 1e-10 * spread + 1e-14 * np.abs(np.nan_to_num(one.mean)) * np.sqrt(one.n)[:, None]
    allowed = slack[:, i] * spread[:, j] + slack[:, j] * spread[:, i]
    equal &= (np.abs(one.scatter - other.scatter) <= allowed).all(axis=1)
    if a.series is not None and b.series is not None:
        in_a, in_b = (Rows(s.cell, s.x, s.weight, s.time) for s in (a.series, b.series))
        alike &= _digests(a, in_a) == _digests(b, in_b)
        alike &= np.isclose(a.series.end, b.series.end, 0, 0, equal_nan=True)
    return alike & (np.bincount(a.bag[at_a], ~equal, a.bags) == 0)


def unite(old: Data, new: Data) -> Data:
    """In the vocabulary of `new`, which goes on from that of `old`. Bags with one key become one.

    The moments of `old` are used up.
    """
    keys = pa.concat_arrays([old.key, new.key])
    distinct = keys.unique()
    key = take(distinct, to_numpy(pc.sort_indices(distinct)).astype(np.int64))
    place = positions(keys, key)
    latest = np.empty(len(key), np.int64)
    latest[place] = np.arange(len(place))

    def per_bag(name: str) -> Array:
        return np.concatenate([getattr(old, name), getattr(new, name)])[latest]

    bag, codes = place[np.concatenate([old.bag, new.bag + old.bags])], np.concatenate([old.codes, new.codes])
    data = Data(new.vocabulary, key, per_bag("label"), per_bag("cv_group"), bag, codes)
    if old.target is not None:
        data = replace(data, target=per_bag("target"))
    if old.rows is not None and new.rows is not None:
        data = replace(
            data, rows=Rows.joined([old.rows, replace(new.rows, cell=new.rows.cell + len(old.bag))])
        )
    data, cell = _regrouped(data)
    if old.moments is not None and new.moments is not None:
        order = np.argsort(cell, kind="stable")
        moments = appended(old.moments, new.moments, order)
        data = replace(data, moments=merge(moments, cell[order], len(data.bag)))
    if old.series is None or new.series is None:
        return data
    parts = [(old.series, len(old.bag)), (new.series, len(new.bag))]
    return replace(data, series=united_series(data, parts, place, cell))


def respelt(data: Data, known: pa.Array) -> Data:
    """With each key that stands for a known one in that one's spelling."""
    place = positions(data.key, known)
    key = pc.coalesce(take(known, place), data.key)
    return (
        data if key.equals(data.key) else unite(data.take(np.zeros(data.bags, bool)), replace(data, key=key))
    )


def renumbered(data: Data, levels: list[list[int]], classes: list[int]) -> Data:
    """With only these old codes, in this order."""

    def new_codes(old: list[int], size: int) -> Array:
        codes = np.full(size + 1, -1, np.int32)  # the extra place keeps -1 at -1
        codes[old] = np.arange(len(old))
        return codes

    words, codes = data.vocabulary, data.codes.copy()
    for at, old in enumerate(levels):
        codes[:, at] = new_codes(old, len(words.levels[at]))[codes[:, at]]
    vocabulary: Vocabulary = replace(
        words,
        levels=tuple(tuple(names[code] for code in old) for names, old in zip(words.levels, levels)),
        classes=tuple(words.classes[code] for code in classes),
    )
    label = new_codes(classes, len(words.classes))[data.label].astype(np.int64)
    return _regrouped(replace(data, vocabulary=vocabulary, label=label, codes=codes))[0]


def _regrouped(data: Data) -> tuple[Data, Array]:
    """Cells sorted again, and merged where they have the same bag and levels; and each one's new index."""
    cell, example = rank([data.bag, *data.codes.T], len(data.bag))
    if np.array_equal(cell, np.arange(len(cell))):
        return data, cell
    return replace(
        data,
        bag=data.bag[example],
        codes=data.codes[example],
        moments=None if data.moments is None else merge(data.moments, cell, len(example)),
        rows=None if data.rows is None else replace(data.rows, cell=cell[data.rows.cell]),
        series=None if data.series is None else replace(data.series, cell=cell[data.series.cell]),
    ), cell
