"""The log-odds of a prediction over its runner-up, shared out among cells, features and the whole bag."""

import numpy as np

from fpduck.cells.data import Vocabulary
from fpduck.core.arrays import Array, take
from fpduck.methods.evidence import profile as kinds
from fpduck.methods.evidence.cells import Units
from fpduck.methods.evidence.fingerprints import triangle, unpacked
from fpduck.methods.evidence.grades import KNOTS
from fpduck.methods.evidence.kernels import GAP, LOCATION, SHAPE, SHIFT, SPREAD, TAIL
from fpduck.methods.evidence.ladder import Ladder
from fpduck.methods.evidence.look import Look
from fpduck.methods.evidence.mix import Mix
from fpduck.methods.evidence.whole import Whole
from fpduck.methods.protocol import Reasons

Lines = list[list[Array]]
REASONS = (
    *("low", "high", "narrow spread", "wide spread", "not measured", "mix"),
    *("spread", "lowest", "highest", "measured share", "correlation", "size", "base rate"),
)
LOW, HIGH, NARROW, WIDE, NOT_MEASURED, MIX, BAG_SPREAD, LOWEST, HIGHEST, MEASURED, CORRELATION, SIZE, BASE = (
    range(13)
)
OF_MEANS = kinds.MEAN, kinds.RESIDUAL, kinds.LEVEL_MEAN, kinds.CONTRAST
# The reason for each kind of the profile's columns. The first kind of a reason gives its value.
OF_WHOLE = {
    kinds.SD: BAG_SPREAD,
    kinds.RESIDUAL_SD: BAG_SPREAD,
    kinds.CELL_SD: BAG_SPREAD,
    kinds.LOWEST: LOWEST,
    kinds.HIGHEST: HIGHEST,
    kinds.MEASURED: MEASURED,
    kinds.SIZE: SIZE,
    kinds.CORRELATION: CORRELATION,
    kinds.SHARE: MIX,
    kinds.CONCENTRATION: MIX,
} | dict.fromkeys(OF_MEANS, NOT_MEASURED)


class Explanation:
    """The reasons of one run of bags. Names are numbered features first, and then factors."""

    def __init__(
        self, look: Look, ladder: Ladder, units: Units, first: Array, second: Array, place: Array, bag: int
    ) -> None:
        self.look, self.ladder, self.units, self.first, self.second = look, ladder, units, first, second
        self.place, self.first_bag = place, bag
        self.of_mean, self.of_spread = np.zeros((2, *look.centre.shape))
        self.lines: Lines = []

    def add_cells(self, mix: Mix, weight: Array) -> None:
        """`weight` is (bags, CELL_TERMS)."""
        look, cells = self.look, self.look.cells
        each, weight = np.arange(len(look.owner)), (weight / np.sqrt(look.size)[:, None])[look.owner]
        wanted = weight[:, :6].any(axis=0).reshape(3, 2)
        sums, of_mix = look.prints.sums(look.batch, each, wanted), np.zeros(len(each))
        mixed = np.einsum("ct,tck->ck", weight[:, 6:], mix.evidence(cells, each, each))
        for sign, chosen in (1, self.first[look.owner]), (-1, self.second[look.owner]):
            of_mix += sign * mixed[each, chosen]
            for term, here in np.argwhere(wanted):
                parts = _by_feature(look, term, here, chosen, sums[:, here, each, chosen])
                support = self.of_spread if term == SHAPE else self.of_mean
                support += sign * weight[:, [2 * term + here]] * parts
        self._add(look.owner, each, MIX, -1, of_mix, cells.n / look.per_bag(cells.n)[look.owner], np.nan)

    def add_profile(self, whole: Whole, profiles: Array, support: Array) -> None:
        d = self.of_mean.shape[1]
        kind, feature, other = whole.profile.columns(self.ladder, d)
        self._hand_to_cells(support, np.isin(kind, OF_MEANS), other)
        reason = np.array([OF_WHOLE[k] for k in kind.tolist()])
        factor = np.where(kind == kinds.CONCENTRATION, other, -1)
        factor[kind == kinds.SHARE] = self.ladder.factor_of_level()[other[kind == kinds.SHARE]]
        name = np.where(factor >= 0, d + factor, feature)
        key = reason * (d + len(self.ladder.factor) + 1) + name + 1
        # A correlation belongs to both its features.
        paired = np.flatnonzero(kind == kinds.CORRELATION)
        support[:, paired] /= 2
        column = np.append(np.arange(len(key)), paired)
        key = np.append(key, key[paired] + other[paired] - feature[paired])
        name = np.append(name, other[paired])
        order = np.argsort(key, kind="stable")
        starts = np.flatnonzero(np.diff(key[order], prepend=-1))
        lead, name = column[order[starts]], name[order[starts]]

        typical = profiles[0] * np.nan
        typical[whole.grades.column] = whole.grades.knots[:, KNOTS // 2]
        unit, origin = np.append(self.units.unit, 1)[feature], np.append(self.units.origin, 0)[feature]
        scale = np.select(
            [np.isin(reason, (BAG_SPREAD, LOWEST, HIGHEST)), np.isin(reason, (MEASURED, SIZE))],
            [unit, 1],
            np.nan,
        )
        origin = origin * np.isin(reason, (LOWEST, HIGHEST))
        value, typical = ((values * scale + origin)[..., lead] for values in (profiles, typical))
        support = np.add.reduceat(support[:, column[order]], starts, axis=1)
        cell = np.full(support.shape, -1)
        for which, values in (LOWEST, -self.look.cells.moments.low), (HIGHEST, self.look.cells.moments.high):
            cell[:, reason[lead] == which] = self._holder(values)
        self._add(np.arange(len(support))[:, None], cell, reason[lead], name, support, value, typical)

    def _holder(self, values: Array) -> Array:
        """(bags, d) the cell with the bag's largest value, or -1."""
        look = self.look
        holds = values == np.fmax.reduceat(values, look.starts)[look.owner]
        return np.maximum.reduceat(np.where(holds, np.arange(len(values))[:, None], -1), look.starts)

    def _hand_to_cells(self, support: Array, of_means: Array, level: Array) -> None:
        """A mean's support goes to the cells behind it, by how far each lies off, if there are any."""
        look, cells = self.look, self.look.cells
        claim = look.trusted() * (np.fmin(np.square(cells.raw_mean - look.centre), 1e100) + 1e-12)
        for which in np.unique(level[of_means]):
            claims = claim if which < 0 else claim * (cells.level == which).any(axis=0)[:, None]
            total = look.per_bag(claims)
            for columns in np.flatnonzero(of_means & (level == which)).reshape(-1, claim.shape[1]):
                self.of_mean += claims * (support[:, columns] / np.maximum(total, 1e-300))[look.owner]
                support[:, columns] *= total == 0

    def close(self, logits: Array) -> Lines:
        """What is left, the odds of a bag that is typical in every way, is the base rate."""
        look, cells, unit, origin = self.look, self.look.cells, self.units.unit, self.units.origin
        bag, cell, name = look.owner[:, None], np.arange(len(look.owner))[:, None], np.arange(len(unit))
        measured, usual_sd = cells.moments.measured, look.prints.within_sd[look.batch.regime] * unit
        reason = np.where(measured > 0, np.where(cells.raw_mean > look.centre, HIGH, LOW), NOT_MEASURED)
        self._add(bag, cell, reason, name, self.of_mean, cells.moments.mean, look.centre * unit + origin)
        sd = cells.raw_sd * unit * np.sqrt(measured / np.where(measured > 1, measured - 1, np.nan))
        reason = np.where(measured > 1, np.where(sd > usual_sd, WIDE, NARROW), NOT_MEASURED)
        self._add(bag, cell, reason, name, self.of_spread, sd, usual_sd)
        bags = np.arange(len(logits))
        rest = logits[bags, self.first] - logits[bags, self.second]
        for line in self.lines:
            rest -= np.bincount(line[0] - self.first_bag, line[4], len(bags))
        self._add(bags, -1, BASE, -1, rest, np.nan, np.nan)
        return self.lines

    def _add(self, *columns: Array | float) -> None:
        """Bag, cell, reason, name, support, value and typical value. Lines with no support are left out."""
        bag, cell, reason, name, support, *own = np.broadcast_arrays(*columns)
        kept = (np.abs(support) > 1e-12) | (reason == BASE)
        cell = np.where(cell[kept] < 0, -1, self.place[cell[kept]])
        self.lines.append(
            [bag[kept] + self.first_bag, cell, *(a[kept] for a in (reason, name, support, *own))]
        )


def joined(runs: list[Lines], vocabulary: Vocabulary) -> Reasons:
    lines = [line for run in runs for line in run]
    bag, cell, reason, name, support, value, typical = map(np.concatenate, zip(*lines))
    names = take([*vocabulary.features, *vocabulary.factors, ""], name)
    return Reasons(bag, cell, take(REASONS, reason), names, support, {"value": value, "typical": typical})


def _by_feature(look: Look, term: int, here: int, chosen: Array, sums: Array) -> Array:
    """(c, d) one term for each cell's chosen class. What no one feature accounts for is shared evenly."""
    prints, batch = look.prints, look.batch
    d, weight = batch.residual.shape[1], batch.weight[:, None]
    offset = prints.offset[batch.regime, here, chosen]
    if term == SHIFT:
        return weight * prints.linear[batch.regime, 1, here, chosen] * (batch.residual - offset / 2)
    i, j = triangle(d)
    precision = prints.quadratic[batch.regime, int(term == SHAPE), here, chosen]
    if term == LOCATION:
        gap, count, distance = batch.residual - offset, np.ones(len(chosen)), sums[GAP]
        products = weight * gap[:, i] * gap[:, j]
    else:
        count, distance, both = batch.dof, sums[SPREAD], batch.gain[:, i] * batch.gain[:, j]
        lacking = batch.dof[:, None] * (1 - np.minimum(batch.filled[:, i], batch.filled[:, j]))
        products = np.where(both > 0, batch.scatter * both, 0) + lacking * prints.within[batch.regime]
    squares = unpacked(precision * products * np.where(i == j, 1, 0.5), d).sum(axis=2)
    rate = (TAIL + count * d) * np.log1p(distance / TAIL) / np.maximum(distance, 1e-12)
    parts = (count[:, None] * np.log(precision[:, i == j]) - rate[:, None] * squares) / 2
    return parts + (sums[term] - parts.sum(axis=1))[:, None] / max(d, 1)
