"""The mix: what the levels and the groups that a bag has at all say of its class."""

from dataclasses import dataclass

import numpy as np

from fpduck.core.arrays import Array
from fpduck.features.conditions import add_rows
from fpduck.features.hierarchy import FactorHierarchy
from fpduck.features.scaling import StandardCells

GROUP_BUDGET = 100_000  # groups x classes; the commonest are kept
PRIOR = 5.0  # cells' worth of trust in the mix of all classes, or half a cell per level if that is more


@dataclass(frozen=True)
class Mix:
    row: Array  # (nodes + 1,) each group's row, or -1
    ratio: Array  # (levels + groups, classes) log p(level | class) / p(level)

    def evidence(self, cells: StandardCells, at: Array, owner: Array) -> Array:
        """(2, owners, classes) from the levels one by one, and from their combination."""
        group, found = self.row[cells.node[-1][at]][None], np.zeros((2, owner[-1] + 1, self.ratio.shape[1]))
        add_rows(found[0], owner, self.ratio, cells.level, at)
        add_rows(found[1], owner, self.ratio, group, np.arange(len(at)))
        return found


def mixes(
    hierarchy: FactorHierarchy, level: Array, node: Array, label: Array, classes: int, fold: Array
) -> list[Mix]:
    """One without each fold, and last one of all the cells. `label` and `fold` are the cells' too."""
    size = np.bincount(node[-1], minlength=len(hierarchy.key) + 1)
    groups = np.argsort(-size, kind="stable")[: min(int(np.count_nonzero(size)), GROUP_BUDGET // classes)]
    groups = groups[: len(groups) * (len(hierarchy.factor) > 1)]
    row = np.full(len(size), -1)
    row[groups] = hierarchy.levels + np.arange(len(groups))
    rows, folds = hierarchy.levels + len(groups), fold.max() + 1
    slot = fold * classes + label
    counts = np.zeros((rows + 1) * folds * classes)
    for codes in [*level, row[node[-1]]]:
        counts += np.bincount((codes + 1) * (folds * classes) + slot, minlength=len(counts))
    counts = counts.reshape(rows + 1, folds, classes)[1:]
    in_class = np.bincount(slot, minlength=folds * classes).reshape(folds, classes)
    factor = np.append(hierarchy.factor_of_level(), np.full(len(groups), len(hierarchy.factor)))
    prior = np.maximum(np.bincount(factor) / 2, PRIOR)[factor, None]

    def ratio(counts: Array, in_class: Array) -> Array:
        overall = counts.sum(axis=1, keepdims=True) / max(in_class.sum(), 1)
        return np.log((counts / np.maximum(overall, 1e-12) + prior) / (in_class + prior)) * (overall > 0)

    every, total = counts.sum(axis=1), in_class.sum(axis=0)
    found = [ratio(every - counts[:, f], total - in_class[f]) for f in range(folds)]
    return [Mix(row, table) for table in [*found, ratio(every, total)]]
