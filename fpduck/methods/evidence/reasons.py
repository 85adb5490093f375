"""A verdict's log-odds, or a predicted number, shared out among cells, features and the whole bag."""

import numpy as np

from fpduck.cells.data import Vocabulary
from fpduck.core.arrays import Array, take
from fpduck.features.pooled import POOLED
from fpduck.features.profile import SIZES, Column
from fpduck.features.sequences import Sequences
from fpduck.features.trends import TRENDS
from fpduck.methods.evidence.fingerprints import triangle, unpacked
from fpduck.methods.evidence.kernels import GAP, LOCATION, SHAPE, SHIFT, SPREAD, TAIL
from fpduck.methods.evidence.residuals import Residuals
from fpduck.methods.evidence.rule import Block
from fpduck.methods.evidence.units import column_scale
from fpduck.methods.protocol import Reasons

Lines = list[list[Array]]
# The reason under which a summary is shown, where that is not its own name.
SHOWN_AS = {
    **dict.fromkeys(["mean", "contrast"], "not measured"),  # what is left once cells have had their part
    **dict.fromkeys(["sd", "sd_between_cells"], "spread"),
    **dict.fromkeys(["share", "concentration"], "mix"),
    **dict.fromkeys(["slope", "change", "recent_change"], "rises"),
    **dict.fromkeys(["last", "trend_end", "recent_mean"], "latest"),
    **dict.fromkeys(SIZES, "size"),
    "min": "lowest",
    "max": "highest",
}
OWN_REASONS = (
    "low",
    "high",
    "narrow spread",
    "wide spread",
    "falls",
    "shape over time",
    "base rate",
    "baseline",
    "limit",
)


def _reason(summary: str) -> str:
    return SHOWN_AS.get(summary, summary.replace("_", " "))


_SUMMARIES = [
    *SHOWN_AS,
    *(s.name for s in POOLED),
    *(s.name for s in TRENDS),
    "correlation",
    "time_span",
    "wait",
]
REASONS = {name: code for code, name in enumerate(dict.fromkeys([*OWN_REASONS, *map(_reason, _SUMMARIES)]))}


def explained(block: Block, pair: tuple[Array, Array] | None) -> Lines:
    """For each bag's first class over its second; or, with no pair, for its number."""
    rule, count = block.rule, len(block.rows)
    if pair is None:
        assert rule.target is not None
        bands = rule.target.band_mean * rule.target.unit
        contrast, sides = (
            np.full((count, 1), rule.target.unit),
            [(w, np.full(count, k)) for k, w in enumerate(bands)],
        )
    else:
        first, second = (classes[:, None] == np.arange(len(rule.classes)) for classes in pair)
        contrast, sides = 1.0 * first - second, [(1, pair[0]), (-1, pair[1])]
    found = Explanation(block)
    found.add_cells(sides)
    if rule.ensemble:
        supports = rule.ensemble.support(block.inputs, contrast)
        typical = (block.ensemble_scores * contrast).sum(axis=1) - np.hstack(supports).sum(axis=1)
        found.add_whole(*(support * block.trust for support in supports))
        # Where the cells' terms take over, so does their baseline. That is the doing of a gap, or of size.
        handed_over = (1 - block.trust[:, 0]) * ((contrast * block.fallback_intercept).sum(axis=1) - typical)
        cause = np.where(block.lost > 0, REASONS["not measured"], REASONS["size"])
        found.add(np.arange(count), -1, cause, -1, handed_over, np.nan, np.nan)
    if rule.target is None:
        return found.close((block.scores * contrast).sum(axis=1), "base rate")
    value = block.scores[:, 0]
    held_back = (rule.target.bounded(value) - value) * rule.target.unit
    found.add(np.arange(count), -1, REASONS["limit"], -1, held_back, np.nan, np.nan)
    return found.close(rule.target.in_users_units(value), "baseline")


class Explanation:
    """The reasons of one block of bags. Names are numbered features first, and then factors."""

    def __init__(self, block: Block) -> None:
        self.block, self.residuals, self.cells = block, block.residuals, block.bags.raw
        self.of_mean, self.of_spread = np.zeros((2, *block.bags.centre.shape))
        self.lines: Lines = []

    def add_cells(self, sides: list[tuple[float, Array]]) -> None:
        """Each side is a weight, and the class of each bag whose evidence gets it."""
        residuals, cells, owner = self.residuals, self.cells, self.cells.bag
        weight = (self.block.cell_weights / np.sqrt(residuals.cell_counts)[:, None])[owner]
        each, wanted = np.arange(len(owner)), weight[:, :6].any(axis=0).reshape(3, 2)
        sums, of_mix = residuals.model.prints.sums(residuals.batch, each, wanted), np.zeros(len(each))
        mixed = np.einsum("ct,tck->ck", weight[:, 6:], residuals.model.mix.evidence(cells, each, each))
        for sign, chosen in sides:
            of_mix += sign * mixed[each, chosen[owner]]
            for term, here in np.argwhere(wanted):
                parts = _by_feature(residuals, term, here, chosen[owner], sums[:, here, each, chosen[owner]])
                support = self.of_spread if term == SHAPE else self.of_mean
                support += sign * weight[:, [2 * term + here]] * parts
        self.add(owner, each, REASONS["mix"], -1, of_mix, cells.n / self.block.rows[owner], np.nan)

    def add_whole(self, support: Array, of_shapes: Array) -> None:
        """`support` is (bags, the profile's columns), and `of_shapes` (bags, d)."""
        block, encoder, d = self.block, self.block.inputs.encoder, self.of_mean.shape[1]
        columns, bags = encoder.profile.columns, np.arange(len(support))[:, None]
        self.add(bags, -1, REASONS["shape over time"], np.arange(d), of_shapes, np.nan, np.nan)
        self._hand_to_cells(support, columns)
        groups: dict[tuple[str, int], list[int]] = {}
        factor = block.rule.hierarchy.factor_of_level()
        for at, column in enumerate(columns):
            names = [column.feature]
            if column.summary == "correlation":  # it belongs to both its features
                names.append(column.other)
                support[:, at] /= 2
            elif (which := factor[column.level] if column.summary == "share" else column.other) >= 0:
                names = [d + which]
            for name in names:
                groups.setdefault((_reason(column.summary), name), []).append(at)
        lead = [min(group, key=lambda at: _remoteness(columns[at])) for group in groups.values()]
        reason, name = np.array([(REASONS[reason], name) for reason, name in groups]).T
        support = np.column_stack([support[:, group].sum(axis=1) for group in groups.values()])

        # The values are the bag's own, with no cap on them.
        uncapped = block.bags._replace(cells=self.cells)
        values = encoder.profile.of(
            uncapped, Sequences.of(block.data, uncapped, None) if encoder.profile.timed else None
        )
        origin, unit = column_scale(block.rule, [columns[at] for at in lead])
        unit[np.isin(reason, [REASONS[none] for none in ("mix", "correlation", "not measured")])] = np.nan
        value, typical = (
            values[lead].T * unit + origin,
            np.tile(encoder.typical[lead] * unit + origin, (len(bags), 1)),
        )
        for at, column in enumerate(columns[place] for place in lead):
            if (
                column.timed
                and column.dimension == "reading"
                and (twin := column._replace(adjusted=True)) in columns
            ):
                own = columns.index(twin)  # so that the typical value is of the conditions at that time
                typical[:, at] = value[:, at] - (values[own] - encoder.typical[own]) * unit[at]
        reason = np.where((reason == REASONS["rises"]) & (values[lead].T < 0), REASONS["falls"], reason)
        cell = np.full(support.shape, -1)
        for which, extreme in ("lowest", -self.cells.low), ("highest", self.cells.high):
            cell[:, reason[0] == REASONS[which]] = self._holder(extreme)
        self.add(bags, cell, reason, name, support, value, typical)

    def _holder(self, values: Array) -> Array:
        """(bags, d) the cell with the bag's largest value, or -1."""
        starts = self.residuals.starts
        holds = values == np.fmax.reduceat(values, starts)[self.cells.bag]
        return np.maximum.reduceat(np.where(holds, np.arange(len(values))[:, None], -1), starts)

    def _hand_to_cells(self, support: Array, columns: list[Column]) -> None:
        """A mean's support goes to the cells behind it, by how far each lies off, if there are any."""
        cells, residual = self.cells, self.block.bags.cells.mean - self.block.bags.centre
        claim = cells.measured * (np.fmin(np.square(residual), 1e100) + 1e-12)
        of_means = np.array([column.summary in ("mean", "contrast") for column in columns])
        level = np.array([column.level for column in columns])
        for which in np.unique(level[of_means]):
            claims = claim if which < 0 else claim * (cells.level == which).any(axis=0)[:, None]
            total = self.residuals.per_bag(claims)
            for block in np.flatnonzero(of_means & (level == which)).reshape(-1, claim.shape[1]):
                self.of_mean += claims * (support[:, block] / np.maximum(total, 1e-300))[cells.bag]
                support[:, block] *= total == 0

    def close(self, total: Array, rest_is: str) -> Lines:
        """What is left of the `total` is the score of a bag that is typical in every way."""
        cells, centre, measured = self.cells, self.block.bags.centre, self.cells.measured
        bag, cell, name = cells.bag[:, None], np.arange(len(centre))[:, None], np.arange(centre.shape[1])
        absent, usual_sd = (
            REASONS["not measured"],
            self.residuals.model.prints.within_sd[self.residuals.batch.regime],
        )
        reason = np.where(
            measured > 0, np.where(cells.mean > centre, REASONS["high"], REASONS["low"]), absent
        )
        self.add(
            bag,
            cell,
            reason,
            name,
            self.of_mean,
            *(a * cells.unit + cells.origin for a in (cells.mean, centre)),
        )
        sd = cells.sd * np.sqrt(measured / np.where(measured > 1, measured - 1, np.nan))
        reason = np.where(
            measured > 1, np.where(sd > usual_sd, REASONS["wide spread"], REASONS["narrow spread"]), absent
        )
        self.add(bag, cell, reason, name, self.of_spread, sd * cells.unit, usual_sd * cells.unit)
        rest = total - sum(
            np.bincount(line[0] - self.block.first_bag, line[4], len(total)) for line in self.lines
        )
        self.add(np.arange(len(total)), -1, REASONS[rest_is], -1, rest, np.nan, np.nan, always=True)
        return self.lines

    def add(self, *columns: Array | float, always: bool = False) -> None:
        """Bag, cell, reason, name, support, value and typical value. Lines with no support are left out."""
        bag, cell, reason, name, support, *own = np.broadcast_arrays(*columns)
        target = self.block.rule.target
        kept = (np.abs(support) > 1e-12 * (target.unit if target else 1)) | always
        cell = np.where(cell[kept] < 0, -1, self.cells.place[cell[kept]])
        self.lines.append(
            [bag[kept] + self.block.first_bag, cell, *(a[kept] for a in (reason, name, support, *own))]
        )


def _remoteness(column: Column) -> tuple[bool, ...]:
    """Of the columns under one reason, the least remote gives its value: a change over time like for like."""
    like_for_like = column.timed and column.dimension != "reading"
    return column.level >= 0, column.summary == "change", column.adjusted != like_for_like


def joined(blocks: list[Lines], vocabulary: Vocabulary) -> Reasons:
    lines = [line for block in blocks for line in block]
    bag, cell, reason, name, support, value, typical = map(np.concatenate, zip(*lines))
    names = take([*vocabulary.features, *vocabulary.factors, ""], name)
    return Reasons(
        bag, cell, take(list(REASONS), reason), names, support, {"value": value, "typical": typical}
    )


def _by_feature(residuals: Residuals, term: int, here: int, chosen: Array, sums: Array) -> Array:
    """(c, d) one term for each cell's chosen class. What no one feature accounts for is shared evenly."""
    prints, batch = residuals.model.prints, residuals.batch
    d, weight = batch.residual.shape[1], batch.weight[:, None]
    offset = prints.offset[batch.regime, here, chosen]
    if term == SHIFT:
        return weight * prints.expanded[0][batch.regime, 1, here, chosen] * (batch.residual - offset / 2)
    i, j = triangle(d)
    precision = prints.quadratic[batch.regime, int(term == SHAPE), here, chosen]
    if term == LOCATION:
        gap, count, distance = batch.residual - offset, np.ones(len(chosen)), sums[GAP]
        products = weight * gap[:, i] * gap[:, j]
    else:
        count, distance, both = batch.dof, sums[SPREAD], batch.gain[:, i] * batch.gain[:, j]
        lacking = batch.dof[:, None] * (1 - np.minimum(batch.filled[:, i], batch.filled[:, j]))
        products = (
            np.where(both > 0, batch.scatter[batch.place] * both, 0) + lacking * prints.within[batch.regime]
        )
    squares = unpacked(precision * products * np.where(i == j, 1, 0.5), d).sum(axis=2)
    rate = (TAIL + count * d) * np.log1p(distance / TAIL) / np.maximum(distance, 1e-12)
    diagonal = precision[:, i == j]
    known = diagonal > 0  # else it was left out, as an unfamiliar gap
    parts = (count[:, None] * np.log(np.where(known, diagonal, 1)) - rate[:, None] * squares) / 2
    return parts + known * ((sums[term] - parts.sum(axis=1)) / np.maximum(known.sum(axis=1), 1))[:, None]
