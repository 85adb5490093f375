"""What the ensemble does with factors: each bag's level, the levels kept, and the checks on them."""

import numpy as np
import pyarrow as pa
from scipy.special import ndtr, stdtr

from fpduck.cells.data import Data
from fpduck.core.arrays import Array, table, take
from fpduck.core.codes import rank
from fpduck.core.errors import LimitError
from fpduck.stats.counts import cramers_v, pareto_kept, theils_u

SIGNIFICANCE = 0.01
MAX_ENCODED_LEVELS = 2_000


def bag_levels(data: Data, known: list[int]) -> Array:
    """(b, factors) the level of most of each bag's rows. `known` counts levels, and stands for a new one."""
    levels, sizes = np.empty((data.bags, len(known)), np.int64), data.cell_sizes()
    for f, codes in enumerate(np.minimum(data.codes, known).astype(np.int64).T):
        pair, example = rank([data.bag, codes], len(codes))
        best_first = example[np.lexsort((-np.bincount(pair, sizes), data.bag[example]))]
        levels[:, f] = codes[best_first[np.searchsorted(data.bag[best_first], np.arange(data.bags))]]
    return levels


def kept_levels(levels: Array, known: list[int], coverage: float) -> list[Array]:
    """Per factor, a mask by code, with a last place for new levels."""
    return [pareto_kept(np.bincount(own, minlength=n + 1), coverage) for own, n in zip(levels.T, known)]


def memberships(levels: Array, kept: list[Array]) -> Array:
    """(b, factors) whether the bag has one of the factor's kept levels."""
    return np.array([mask[own] for own, mask in zip(levels.T, kept)], bool).reshape(levels.shape[::-1]).T


def encoding(levels: Array, kept: list[Array], kind: str, coverage: float) -> Array:
    """(levels of all factors, width) what each level adds to the second input of the paper's baselines."""
    every = np.concatenate([np.zeros(0, bool), *kept])
    if kind == "selection" or not kept:
        return np.zeros((len(every), 0))
    if len(every) > MAX_ENCODED_LEVELS + len(kept):
        raise LimitError(
            f"factors_as '{kind}' takes at most {MAX_ENCODED_LEVELS:,} levels. Use 'selection' instead."
        )
    factor = np.repeat(np.arange(len(kept)), [len(mask) for mask in kept])
    if kind == "kept":
        return np.hstack([np.eye(len(every))[:, every], np.eye(len(kept))[factor] * ~every[:, None]])
    one_hot = encoded(levels, kept, np.eye(len(every), dtype=np.float32))
    if kind == "one_hot":
        return np.eye(len(every))[:, one_hot.any(axis=0)]
    variances, axes = np.linalg.eigh(np.cov(one_hot.T, bias=True))
    axes = axes[:, pareto_kept(variances.clip(0), coverage)]
    return axes - one_hot.mean(axis=0) @ axes / len(kept)


def encoded(levels: Array, kept: list[Array], vectors: Array) -> Array:
    starts = np.cumsum([0, *map(len, kept)])[:-1]
    return vectors[levels + starts].sum(axis=1).astype(np.float32)


def selection_table(data: Data, levels: Array, kept: list[Array]) -> pa.Table:
    """A row per level, in the order of the codes."""
    words = data.vocabulary
    known = [len(names) for names in words.levels]
    counts = [np.bincount(own, minlength=n) for own, n in zip(levels.T, known)]
    return table(
        {
            "factor": take(words.factors, np.repeat(np.arange(len(known)), known)),
            "level": [level for names in words.levels for level in names],
            "bags": np.concatenate([np.zeros(0, np.int64), *counts]),
            "kept": np.concatenate([np.zeros(0, bool), *(mask[:-1] for mask in kept)]),
        }
    )


def association_table(data: Data, levels: Array) -> pa.Table:
    classes = len(data.vocabulary.classes)
    tables = [
        np.bincount(own * classes + data.label, minlength=(own.max() + 1) * classes).reshape(-1, classes)
        for own in levels.T
    ]
    return table(
        {
            "factor": data.vocabulary.factors,
            "cramers_v": np.array([cramers_v(counts) for counts in tables]),
            "theils_u": np.array([theils_u(counts) for counts in tables]),
        }
    )


def coherence_table(data: Data, members: Array) -> pa.Table:
    """Whether each selection keeps each feature's mean. The tests are on bags' means, since a bag's rows
    are not independent: Z with the spread of all bags, Student's t with the selection's own.
    """
    rows, words = data.rows, data.vocabulary
    assert rows is not None
    lines, bag = [], data.bag[rows.cell]
    for j, (column, measured) in enumerate(zip(rows.x.T, data.per_bag(data.measured()).T)):
        has = measured > 0
        if not has.any():
            continue
        low = np.nanmin(column)  # so that a constant's means are exactly equal
        means = np.bincount(bag, np.nan_to_num(column - low) * rows.weight, data.bags)[has] / measured[has]
        for f, chosen in enumerate(means[mask] for mask in members[has].T):
            if (n := len(chosen)) > 1:
                shift = (chosen.mean() - means.mean()) * np.sqrt(n)
                with np.errstate(divide="ignore"):
                    z, t = (shift / part.std(ddof=1) if shift else 0.0 for part in (means, chosen))
                lines.append((f, j, n, low + means.mean(), low + chosen.mean(), z, t))
    factor, feature, bags, overall, selected, z, t = np.array(sorted(lines), float).reshape(-1, 7).T
    z_p, t_p = 2 * ndtr(-np.abs(z)), 2 * stdtr(bags - 1, -np.abs(t))
    return table(
        {
            "factor": take(words.factors, factor.astype(int)),
            "feature": take(words.features, feature.astype(int)),
            "bags": bags.astype(np.int64),
            "overall_mean": overall,
            "selection_mean": selected,
            "z": z,
            "z_p_value": z_p,
            "t": t,
            "t_p_value": t_p,
            "coherent": np.minimum(z_p, t_p) >= SIGNIFICANCE,
        }
    )
