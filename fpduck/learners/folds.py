"""Folds for cross-validation. They follow from the groups' hashes, never from the rows' positions."""

import numpy as np

from fpduck.core.arrays import Array
from fpduck.core.codes import scramble


def stratified_group_folds(label: Array, cv_group: Array, folds: int, seed: int = 0) -> Array:
    """(n,) a fold per row, stratified by label, with each group whole. Few groups leave some folds empty."""
    groups, group = np.unique(scramble(cv_group, seed), return_inverse=True)
    # A group of several classes goes with its rarest, which is the one that a fold could run out of.
    label = label + 1
    rarity = np.argsort(np.argsort(np.bincount(label), kind="stable"))
    stratum = np.full(len(groups), len(rarity))
    np.minimum.at(stratum, group, rarity[label])
    fold = np.empty(len(groups), np.int64)
    fold[np.argsort(stratum, kind="stable")] = np.arange(len(groups)) % folds
    return fold[group]


def later_periods(moment: Array, periods: int) -> tuple[Array, Array]:
    """The later half of the rows, cut into periods of about equal size: (n,) each row's, and their starts.

    Earlier rows, and those with no moment, get -1. Ties stay together, which can leave fewer periods.
    """
    known = np.sort(moment[np.isfinite(moment)])
    if not len(later := known[known > known[0]]):
        return np.full(len(moment), -1), later
    cuts = np.linspace(len(known) / 2, len(known), min(periods, len(known)), endpoint=False).astype(int)
    starts = np.unique(np.maximum(known[cuts], later[0]))
    return np.where(np.isfinite(moment), np.searchsorted(starts, moment, side="right") - 1, -1), starts
