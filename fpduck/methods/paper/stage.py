"""One stage of the rule: the classes' fingerprints for a set of factors, and the comparison with bags."""

from dataclasses import dataclass, fields

import numpy as np
import pyarrow as pa

from fpduck.core.arrays import Array, table, to_numpy
from fpduck.core.codes import rank
from fpduck.learners.ranking import class_order, ranks
from fpduck.methods.paper import geometry
from fpduck.methods.paper.groups import Groups, matches

# With one row more than features, all rows are equally far from their mean, and s is rounding error.
# This floor, relative to m, keeps alpha as extreme as the rule makes it, but the same from run to run.
LEAST_SPREAD = 1e-6


@dataclass(frozen=True)
class Fingerprints:
    """One entry for each acceptable group of each class."""

    label: Array  # (g,)
    codes: Array  # (g, factors)
    rows: Array  # (g,)
    mean: Array  # (g, d)
    whitener: Array  # (g, d, d)
    axes: Array  # (g, n_pcs, d)
    m: Array  # (g,) mean of the group's own Mahalanobis distances
    s: Array  # (g,) and their standard deviation

    @staticmethod
    def of(groups: Groups, n_pcs: int) -> "Fingerprints":
        moments, each = groups.moments, np.arange(len(groups.owner))
        whitener, _ = geometry.whiteners(geometry.covariances(moments))
        m, square = groups.distances(each, each, moments.mean, whitener).T
        s = np.sqrt(np.maximum(square - m**2, (LEAST_SPREAD * m) ** 2))
        return Fingerprints(
            groups.owner, groups.codes, moments.n, moments.mean, whitener, groups.axes(n_pcs), m, s
        )

    def stored(self) -> pa.Table:
        columns = {field.name: getattr(self, field.name) for field in fields(self)}
        for name in ("whitener", "axes"):
            g, rows, d = columns[name].shape
            columns[name] = columns[name].reshape(g, rows * d)
        return table(columns)

    @staticmethod
    def restored(stored: pa.Table, factors: int, d: int, n_pcs: int) -> "Fingerprints":
        shapes = {"codes": (factors,), "mean": (d,), "whitener": (d, d), "axes": (n_pcs, d)}
        columns = {}
        for field in fields(Fingerprints):
            values = np.array(
                to_numpy(stored[field.name]), int if field.name in ("label", "codes") else float
            )
            columns[field.name] = values.reshape(len(stored), *shapes.get(field.name, ()))
        return Fingerprints(**columns)


@dataclass(frozen=True)
class Comparison:
    """One entry for each bag and matching class."""

    bag: Array
    label: Array
    groups: Array
    alpha: Array
    beta: Array


def compare(cells: Groups, fingerprints: Fingerprints) -> Comparison:
    """Of bags' acceptable cells."""
    codes = np.concatenate([cells.codes, fingerprints.codes])
    mine, theirs = np.split(rank(list(codes.T), len(codes))[0], [len(cells.codes)])
    known = np.isin(mine, theirs)
    cells = cells.take(known)
    cell, group = matches(mine[known], theirs)
    distance = cells.distances(cell, group, fingerprints.mean, fingerprints.whitener)[:, 0]
    alpha = (distance - fingerprints.m[group]) / fingerprints.s[group]
    beta = geometry.cosines(cells.axes(fingerprints.axes.shape[1])[cell], fingerprints.axes[group]).mean(
        axis=1
    )

    bag, label = cells.owner[cell], fingerprints.label[group]
    entry, one = rank([bag, label], len(bag))
    count = np.bincount(entry)
    return Comparison(
        bag[one], label[one], count, np.bincount(entry, alpha) / count, np.bincount(entry, beta) / count
    )


def decide(alpha: Array, beta: Array, tau: float) -> Array:
    """(b, classes) each matching class's rank, and 0 for the others, whose alpha is NaN."""
    order = class_order(-alpha)  # NaN goes last, and ties to the first class
    if alpha.shape[1] > 1:
        a, b = order[:, :2].T.copy()
        bag = np.arange(len(alpha))
        clear = alpha[bag, a] < (1 - tau) * alpha[bag, b]
        aligned = (beta[bag, b] > beta[bag, a]) | ((beta[bag, b] == beta[bag, a]) & (b < a))
        swap = ~clear & aligned
        order[swap, 0], order[swap, 1] = b[swap], a[swap]
    return np.where(np.isnan(alpha), 0, ranks(order))
