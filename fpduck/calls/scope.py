"""What training covered, whatever the method: a bag outside it gets a status that says so."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fpduck.cells.data import Data, Vocabulary
from fpduck.core.arrays import Array, table, to_numpy
from fpduck.core.codes import rank
from fpduck.methods.protocol import Method, Tables

SAMPLED_CELLS = 20_000  # they measure a share of variance to about 0.005
EXPLAINED = 0.1  # of a feature's variance between cells: a factor that explains less does not set its scale
ROUTINE = 0.01  # of the rows: where new levels are commoner in held-out bags, they are no sign of a fault


@dataclass(frozen=True)
class Scope:
    seen: tuple[Array, ...]  # per factor, the codes that had rows
    decisive: Array  # (factors,) bool: readings cannot be placed without one of these
    in_every_bag: Array  # (d,) bool: the feature was measured
    in_every_cell: Array
    had_blank_bags: bool  # with no feature measured at all

    @staticmethod
    def of(training: Data, method: Method) -> "Scope":
        measured, seen = training.measured(), tuple(np.flatnonzero(np.bincount(c)) for c in training.codes.T)
        in_every_cell = np.asarray(measured.all(axis=0))
        by_bag = np.ones((1, 1)) if in_every_cell.all() else training.per_bag(measured)
        decisive = _decisive(training) if _passes_over_new_levels(method) else np.zeros(len(seen), bool)
        return Scope(
            seen, decisive, in_every_cell | by_bag.all(axis=0), in_every_cell, not by_bag.any(axis=1).all()
        )

    def to_tables(self, words: Vocabulary) -> dict[str, pa.Table]:
        return {
            "scope_factors": table({"factor": words.factors, "decisive": self.decisive}),
            "scope_features": table({"feature": words.features, "in_every_cell": self.in_every_cell}),
            "scope_bags": table({"had_blank_bags": [self.had_blank_bags]}),
        }

    @staticmethod
    def from_tables(tables: Tables, words: Vocabulary, method: Method) -> "Scope":
        """Format 1 lacks the scope's own tables."""

        def stored(name: str, column: str, default: Array) -> Array:
            return to_numpy(tables[name][column]).astype(bool) if name in tables else default

        in_every_bag = to_numpy(tables["data_features"]["bags_lacking"]) == 0
        return Scope(
            tuple(np.arange(len(levels)) for levels in words.levels),
            stored("scope_factors", "decisive", np.full(len(words.factors), _passes_over_new_levels(method))),
            in_every_bag,
            stored("scope_features", "in_every_cell", np.zeros_like(in_every_bag)),
            bool(stored("scope_bags", "had_blank_bags", ~in_every_bag.any(keepdims=True))[0]),
        )

    def new_levels(self, data: Data) -> tuple[Array, Array]:
        """(b,) whether most of a bag's rows have a new level; and whether in every decisive factor."""
        new = np.zeros(data.codes.shape[::-1], bool)
        for at, (seen, codes) in enumerate(zip(self.seen, data.codes.T)):
            if len(seen) <= max(seen[-1], codes.max()):  # else it has every code up to the highest
                new[at] = np.isin(codes, seen, invert=True, kind="table")
        if not new.any():
            return np.zeros(data.bags, bool), np.zeros(data.bags, bool)
        sizes, unplaced = data.cell_sizes(), new[self.decisive].all(axis=0) & self.decisive.any()
        half = data.per_bag(sizes) / 2
        return data.per_bag(sizes * new.any(axis=0)) > half, data.per_bag(sizes * unplaced) > half

    def gaps(self, data: Data, measured: Array) -> tuple[Array, Array]:
        """(b,) whether a bag has a gap of a kind that training never had; and whether that is all it has."""
        incomplete, absent = np.zeros(data.bags, bool), measured == 0
        if not absent.any():
            return incomplete, incomplete
        incomplete[data.bag[absent[:, self.in_every_cell].any(axis=1)]] = True
        for j in np.flatnonzero(self.in_every_bag & ~self.in_every_cell):
            incomplete |= data.per_bag(measured[:, j]) == 0
        return incomplete, (data.per_bag(measured.sum(axis=1)) == 0) & (not self.had_blank_bags)


def cell_means(data: Data, cells: Array) -> Array:
    """(cells, d) NaN where a cell never measured the feature."""
    if data.moments is not None:
        return data.moments.mean[cells]
    assert data.rows is not None
    place = np.full(len(data.bag), -1)
    place[cells] = np.arange(len(cells))
    rows = data.rows.take(np.flatnonzero(place[data.rows.cell] >= 0))
    cell, sums = place[rows.cell], np.zeros((2, len(cells), rows.x.shape[1]))
    for j, values in enumerate(rows.x.T):
        sums[0, :, j] = np.bincount(cell, np.nan_to_num(values) * rows.weight, len(cells))
        sums[1, :, j] = np.bincount(cell, ~np.isnan(values) * rows.weight, len(cells))
    with np.errstate(invalid="ignore"):
        return sums[0] / sums[1]


def rank_shares(values: Array) -> Array:
    """The share of the values that lie below each. NaN comes last."""
    fraction, exponent = np.frexp(values)
    values = np.ldexp(
        fraction.round(12), exponent
    )  # so that equal means tie, however their sums were rounded
    return np.searchsorted(np.sort(values), values) / len(values)


def _passes_over_new_levels(method: Method) -> bool:
    """The other methods have a rule of their own for them."""
    return not {"robust", "backs_off"} & method.can


def _decisive(data: Data) -> Array:
    """(factors,) bool: it moves some feature, or there is none, and held-out bags seldom bring new levels."""
    decisive = np.zeros(data.codes.shape[1], bool)
    if not len(decisive):
        return decisive
    cells = np.arange(0, len(data.bag), 1 + len(data.bag) // SAMPLED_CELLS)
    ranked = [rank_shares(means) for means in cell_means(data, cells).T]  # ranks, since one may be wild
    sizes, group = data.cell_sizes(), np.unique(data.cv_group, return_inverse=True)[1][data.bag]
    for at, codes in enumerate(data.codes.T):
        groups_with = np.bincount(codes[rank([codes, group], len(codes))[1]])
        moves = not ranked or any(_explained(codes[cells], values) > EXPLAINED for values in ranked)
        decisive[at] = moves and sizes[groups_with[codes] == 1].sum() < ROUTINE * sizes.sum()
    return decisive


def _explained(level: Array, values: Array) -> float:
    """The adjusted R² of the levels' means."""
    counts = np.bincount(level)
    if (freedom := len(level) - np.count_nonzero(counts)) == 0 or np.ptp(values) == 0:
        return 0.0
    residuals = values - (np.bincount(level, values) / np.maximum(counts, 1))[level]
    return float(1 - residuals @ residuals / freedom / values.var(ddof=1))
