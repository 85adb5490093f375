"""What was wrong with the data, and what was done about it."""

from collections.abc import Iterator

import numpy as np
from scipy.stats import rankdata

from fpduck.cells.data import Data
from fpduck.cells.merge import merge
from fpduck.core.arrays import Array
from fpduck.plot.style import percent
from fpduck.reporting.wording import bag_name, counted, listed, quoted, sentence
from fpduck.schema.reading import Reading
from fpduck.stats.spread import correlation, covariances, wild

SMALL_CLASS = 10  # bags: a share of fewer is uncertain by 30 points
RANKED_CELLS = 2000  # enough to tell a rank correlation of 0.99
Fault = tuple[str, str]  # a heading, and a sentence or two


def faults(reading: Reading) -> list[Fault]:
    data, found = reading.data, [("On reading", sentence(note)) for note in reading.notes]
    return [*found, *_of_features(data), *_of_factors(data), *_of_bags(data)]


def originals(data: Data) -> Array:
    """(d,) for each feature, the first that it repeats, in any units; or else itself."""
    cells = data.moments
    assert cells is not None
    if not data.vocabulary.features:
        return np.zeros(0, np.int64)
    whole = correlation(covariances(merge(cells, np.zeros(len(cells), np.int64), 1))[0])
    # One wild row makes any two features correlate, but it does not put the cells in one order.
    means = cells.mean[:: len(cells) // RANKED_CELLS + 1]
    ranks = rankdata(means, axis=0, nan_policy="omit")
    places = np.nan_to_num(ranks - (np.sum(~np.isnan(means), axis=0) + 1) / 2)
    same = (np.abs(np.abs(whole) - 1) < 1e-5) & (np.abs(correlation(places.T @ places)) > 0.99)
    return (same | np.eye(len(same), dtype=bool)).argmax(axis=1)


def _of_features(data: Data) -> Iterator[Fault]:
    cells, names = data.moments, np.array(data.vocabulary.features, object)
    assert cells is not None
    share = 1 - cells.measured.sum(axis=0) / cells.n.sum()
    if missing := data.missing_values():
        worst = [at for at in np.argsort(-share, kind="stable") if share[at] > 0]
        where = listed([f"“{names[at]}” ({percent(share[at])} of rows)" for at in worst], 4)
        yield "Missing values", f"{counted(missing, 'value')} in {where}. Their rows were kept."
    if (empty := share == 1).any():
        yield "Empty features", f"No row has a value for {quoted(list(names[empty]))}."
    if (flat := np.fmin.reduce(cells.low) == np.fmax.reduce(cells.high)).any():
        yield "Constant features", f"Every row has the same value for {quoted(list(names[flat]))}."
    original = originals(data)
    if copies := [quoted(list(names[original == at]), 3) for at in np.flatnonzero(np.bincount(original) > 1)]:
        yield (
            "Repeated features",
            f"These seem to be copies, in the same or other units: {'; '.join(copies[:8])}.",
        )
    far, examples = wild(cells.low, cells.high), []
    for at in np.flatnonzero(far.any(axis=0)):
        extremes = np.stack([cells.low[:, at], cells.high[:, at]])
        gaps = np.where(far[:, at], np.abs(extremes - np.nanmedian(extremes)), -1)
        side, cell = np.unravel_index(gaps.argmax(), gaps.shape)
        bag = bag_name(data.key[data.bag[cell]].as_py())
        examples.append(f"“{names[at]}” reaches {extremes[side, cell]:,.10g} in {bag}")
    if examples:
        bags = counted(len(np.unique(data.bag[far.any(axis=1)])), "bag")
        advice = "They may be real, or glitches, or codes for “no reading”."
        yield (
            "Wild values",
            f"Readings far outside the usual range in {bags}: {listed(examples, 3)}. {advice}",
        )


def _of_factors(data: Data) -> Iterator[Fault]:
    words, sizes, blank, single = data.vocabulary, data.cell_sizes(), [], []
    for name, levels, codes in zip(words.factors, words.levels, data.codes.T):
        if None in levels:
            blank.append(f"“{name}” ({counted(sizes[codes == levels.index(None)].sum(), 'row')})")
        if len(levels) == 1:
            single.append(name)
    if blank:
        yield "Empty levels", f"No level is given in {listed(blank, 4)}. That counts as a level of its own."
    if single:
        yield "Constant factors", f"Every row has the same level of {quoted(single)}."


def _of_bags(data: Data) -> Iterator[Fault]:
    sizes = np.bincount(data.label[data.label >= 0])
    if small := [name for name, size in zip(data.vocabulary.classes, sizes) if size < SMALL_CLASS]:
        yield (
            "Small classes",
            f"Fewer than {SMALL_CLASS} bags in {quoted(small)}, so those figures are rough.",
        )
    if 0 < (lone := int(np.sum(data.per_bag(data.cell_sizes()) == 1))) < data.bags:
        yield "Bags of one row", f"{counted(lone, 'bag')} with one row only, which shows no spread."
