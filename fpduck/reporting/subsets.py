"""Smaller views of the cells, which bound the report's work."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fpduck.cells.data import Data
from fpduck.cells.merge import merge
from fpduck.cells.moments import Gaps
from fpduck.core.arrays import Array
from fpduck.core.codes import rank, scramble

FEWEST_BAGS = 400
FEWEST_OF_A_CLASS = 10


def some_bags(data: Data, bags: int, cells: int, seed: int) -> Data:
    """About that many bags, or as many as hold that many cells, drawn by key. No class is lost."""
    share = min(bags / data.bags, max(cells / len(data.bag), FEWEST_BAGS / data.bags))
    if share >= 1:
        return data
    order, sizes = np.lexsort((scramble(data.cv_group, seed), data.label)), np.bincount(data.label)
    place = np.empty(data.bags, np.int64)
    place[order] = np.arange(data.bags) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return data.take(place < np.maximum(share * sizes, FEWEST_OF_A_CLASS)[data.label])


def with_factors(data: Data, kept: Sequence[int]) -> Data:
    """As if the source had only these factors, given by their ascending positions."""
    words, kept = data.vocabulary, list(kept)
    if len(kept) == len(words.factors):
        return data
    assert data.moments is not None
    cell, example = rank([data.bag, *data.codes.T[kept]], len(data.bag))
    words = replace(
        words,
        factors=tuple(words.factors[at] for at in kept),
        levels=tuple(words.levels[at] for at in kept),
        factor_order=tuple(kept.index(at) for at in words.factor_order if at in kept),
    )
    codes, moments = (
        np.ascontiguousarray(data.codes[example][:, kept]),
        merge(data.moments, cell, len(example)),
    )
    return replace(data, vocabulary=words, bag=data.bag[example], codes=codes, moments=moments)


def with_features(data: Data, kept: Array) -> Data:
    """As if the source had only these features, given by their ascending positions."""
    cells, words = data.moments, data.vocabulary
    assert cells is not None
    pairs = np.isin(np.triu_indices(len(words.features)), kept).all(axis=0)
    gaps = Gaps(
        cells.gaps.cell, *(table[:, kept][:, :, kept] for table in (cells.gaps.pairs, cells.gaps.sums))
    )
    columns = {name: getattr(cells, name)[:, kept] for name in ("measured", "mean", "low", "high")}
    words = replace(words, features=tuple(words.features[at] for at in kept))
    return replace(
        data, vocabulary=words, moments=replace(cells, **columns, scatter=cells.scatter[:, pairs], gaps=gaps)
    )
