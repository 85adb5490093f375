"""The range in which a forest's verdict means something: a tree has an answer for any value."""

from dataclasses import dataclass

import numpy as np

from fpduck.cells.data import Data, Rows
from fpduck.core.arrays import Array, table, to_numpy
from fpduck.methods.fences import Fences, GroupMedians
from fpduck.methods.protocol import Tables


@dataclass(frozen=True)
class Limits:
    overall: Fences
    within_groups: tuple[GroupMedians, Fences] | None

    @staticmethod
    def of(data: Data, rows: Rows, used: Array) -> "Limits":
        """From these training rows, for the features in the (d,) mask."""
        bag = data.bag[rows.cell]
        bags = len(np.unique(bag))
        overall = Fences.of(rows.x, rows.weight, bags).only(used)
        medians = GroupMedians.of(data.codes[rows.cell], rows.x, bag, rows.weight)
        if len(medians.codes) < 2 or not used.any():
            return Limits(overall, None)
        residuals = medians.residuals(data.codes, rows.cell, rows.x)
        return Limits(overall, (medians, Fences.of(residuals, rows.weight, bags).only(used)))

    def flags(self, data: Data, rows: Rows) -> tuple[Array, Array]:
        """(b,) unusual and withheld, as in `Fences.flags`."""
        owners = data.bag[rows.cell], rows.weight, data.bags
        unusual, withheld = self.overall.flags(rows.x, *owners)
        if self.within_groups is None:
            return unusual, withheld
        medians, fences = self.within_groups
        within = fences.flags(medians.residuals(data.codes, rows.cell, rows.x), *owners)
        return unusual | within[0], withheld | within[1]

    def to_tables(self, features: tuple[str, ...]) -> Tables:
        if self.within_groups is None:
            return self.overall.to_tables(features)
        medians, fences = self.within_groups
        return {
            **self.overall.to_tables(features),
            **fences.to_tables(features, "residual_fences"),
            "group_medians": table({"codes": medians.codes, "median": medians.median}),
        }

    @staticmethod
    def from_tables(tables: Tables) -> "Limits":
        if "group_medians" not in tables:
            return Limits(Fences.from_tables(tables), None)
        medians = GroupMedians(*(to_numpy(tables["group_medians"][name]) for name in ("codes", "median")))
        return Limits(Fences.from_tables(tables), (medians, Fences.from_tables(tables, "residual_fences")))
