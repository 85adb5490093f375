"""How strange a bag is beside the training bags: for anomalies, for the status, and for withholding.

Several signs each measure one way of being strange. Each is scaled by its spread among held-out training
bags, and a bag's score follows its highest two.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fpduck.core.arrays import Array
from fpduck.core.caching import cached_property
from fpduck.features.capping import nearly_highest
from fpduck.features.conditions import FLOOR
from fpduck.methods.evidence.absences import Absences
from fpduck.methods.evidence.departures import WATCHED_TRENDS, BagDepartures, Departures
from fpduck.methods.evidence.residuals import Residuals

SIGNS = ("offset", "feature", "cell", "sd", "trend", "location", "scatter")
OFFSET, FEATURE, CELL, SD, TREND, LOCATION, SCATTER = range(len(SIGNS))
MARGIN = 4.0  # a verdict is withheld this many times further out than nearly all training bags, at least
LEAST_LIMIT = 15.0  # standard deviations
LEAST_TOP = 3.0  # standard deviations: a small table's furthest cell may be nearer by chance
NARROWEST = 1 / 15  # of the median range: a bag's must be less to count as collapsed
TWO_HIGHEST = np.array([1 / 3, 2 / 3])  # their weights: a real fault seldom shows in one sign alone
UNUSUAL = 4.0  # the score from which the status says so; it is higher where the training bags are few
LEAST_TAIL = 0.25  # about what a normal distribution has; few bags can show less by chance
RECORD_BAGS = 500  # among this many, a score above nearly all is unusual, however heavy the tail
DAMPING = 3.0  # standard deviations, at which a feature stops adding to the distance over all of them
STILL = 0.02  # of the typical sd, added before its logarithm, so that a stuck sensor has one


class ClassOffsets(NamedTuple):
    """Where the classes' bags lie as wholes, and how they scatter there."""

    mean: Array  # (classes, d)
    sd: Array  # (d,)
    reach: Array  # (d,) how many of those nearly all bags lie within
    whiten: Array  # (d, d)

    @staticmethod
    def fit(offset: Array, label: Array, classes: int) -> "ClassOffsets":
        count, d = offset.shape
        size, mean = np.bincount(label, minlength=classes), np.zeros((classes, d))
        np.add.at(mean, label, offset)
        mean = np.where(size[:, None] > 0, mean / np.maximum(size, 1)[:, None], offset.mean(axis=0))
        rest = offset - mean[label]
        # One bag's worth of the total variance, for classes of a single bag.
        sd = np.sqrt(
            (np.square(rest).sum(axis=0) + offset.var(axis=0)) / (count - np.count_nonzero(size) + 1) + FLOOR
        )
        reach, z = np.maximum(nearly_highest(np.abs(rest / sd)), LEAST_TOP), _damped(rest / sd)
        values, axes = np.linalg.eigh((z.T @ z + (d + 2) * np.eye(d)) / (count + d + 2))
        return ClassOffsets(mean, sd, reach, axes / np.sqrt(values) @ axes.T)

    def distances(self, offset: Array, extra: Array, cell_covariance: Array) -> Array:
        """(bags, 2) from the nearest class: over all features, and in the furthest one.

        A bag with few rows is less sure of its offset, by `extra` times the covariance of a cell's.
        """
        noise, offset = cell_covariance / np.outer(self.sd, self.sd), offset.clip(-1e6, 1e6)
        x, mean = (offset / self.sd) @ self.whiten, (self.mean / self.sd) @ self.whiten
        z = (offset - self.mean[(np.square(mean).sum(axis=1) - 2 * x @ mean.T).argmin(axis=1)]) / self.sd
        trust = 1 / (1 + extra[:, None] * np.einsum("ij,ij->j", self.whiten, noise @ self.whiten))
        together = (np.square(_damped(z) @ self.whiten) * trust).sum(axis=1) / max(len(self.sd), 1)
        alone = np.abs(z) / np.sqrt(1 + extra[:, None] * np.diag(noise)) / self.reach
        return np.column_stack([np.sqrt(together), alone.max(axis=1, initial=0)])


class UsualRange(NamedTuple):
    """Of some columns: the median, and how far nearly all bags reach below and above it."""

    median: Array
    below: Array
    above: Array

    @staticmethod
    def fit(values: Array, least: Array | float) -> "UsualRange":
        ordered = np.sort(values.T, axis=1)
        known, each = np.count_nonzero(ordered == ordered, axis=1), np.arange(len(ordered))
        outer = np.minimum(1 + known // 100, known // 2)
        low, median, high = (ordered[each, at] for at in (outer, (known - 1) // 2, known - 1 - outer))
        least = np.maximum(least, (high - low) / 4)
        return UsualRange(median, np.maximum(median - low, least), np.maximum(high - median, least))

    def distance(self, values: Array) -> Array:
        """1 at the end of the range, and 0 where there is no value."""
        gap = values - self.median
        return np.fmax(np.maximum(gap / self.above, -gap / self.below), 0)


@dataclass(frozen=True)
class OutlierDetector:
    top: Array  # (d,) the `Departures.worst` of nearly all training bags
    far: Array  # (d, 2) the limit of `Departures.bulk`, below the centre and above it
    narrow: Array  # (d,) a smaller extent is of other units, unless it is 0
    misfit: float  # the limit of `BagDepartures.misfit`, for bags of unknown levels
    rows: float  # this and the next are the median bag's
    noise: float
    typical_sd: Array  # (d,)
    cell_covariance: Array  # (d, d)
    offsets: ClassOffsets
    log_sd: UsualRange
    trends: UsualRange  # of no columns, where training had no time
    reference: Array  # (bags, SIGNS) held out; 0 for a sign that training did not have

    @staticmethod
    def fit(
        bags: BagDepartures,
        distances: Array,
        trends: Array,
        residuals: Residuals,
        label: Array,
        fold: Array,
        fair: Array,
    ) -> "OutlierDetector":
        """From held-out bags, of which the `fair` ones set the scores' scale. `residuals` gives the model."""
        model, classes = residuals.model, residuals.model.prints.offset.shape[2]
        top = np.maximum(nearly_highest(bags.worst), LEAST_TOP)
        # A heavy tail, such as an error counter's, sets records all the time, so its limit lies far out.
        furthest = np.maximum(nearly_highest(bags.sides.reshape(len(label), -1)).reshape(-1, 2), LEAST_TOP)
        tail = furthest / np.maximum(np.quantile(bags.worst, 0.9, axis=0, method="lower"), 1e-3)[:, None]
        far = np.maximum(furthest * np.maximum(MARGIN, np.square(tail)), LEAST_LIMIT)
        typical_sd = np.nan_to_num(UsualRange.fit(bags.sd, 0.0).median)
        detector = OutlierDetector(
            top=top,
            far=np.where(
                model.effects.variance[:, None] > 2 * FLOOR, far, np.inf
            ),  # a constant has no part in a verdict
            narrow=_narrow(bags.extent),
            misfit=max(
                float(nearly_highest(bags.misfit[:, None])[0]), 1.5 * float(np.median(bags.misfit)), 1.0
            ),
            rows=float(np.median(bags.rows)),
            noise=float(np.median(bags.noise)),
            typical_sd=typical_sd + np.sqrt(FLOOR),
            cell_covariance=np.linalg.inv(model.prints.precision[0]),
            offsets=ClassOffsets.fit(tame := np.clip(bags.offset, *model.residual_range), label, classes),
            log_sd=UsualRange.fit(np.log(bags.sd + STILL * (typical_sd + np.sqrt(FLOOR))), 0.1),
            trends=_trend_range(trends),
            reference=np.zeros((0, len(SIGNS))),
        )
        # A far class's bags are held against its capped place, as new ones are.
        signs = detector.signs(bags, distances, trends)
        for number in np.unique(fold) if np.ptp(fold) else ():
            out = fold == number
            without = replace(detector, offsets=ClassOffsets.fit(tame[~out], label[~out], classes))
            signs[out, :CELL] = without._offset_signs(bags.offset[out], bags.noise[out])
        return replace(detector, reference=signs[fair])

    def signs(self, bags: BagDepartures, distances: Array | None, trends: Array | None) -> Array:
        """(bags, SIGNS), with 0 for those that are not given."""
        signs, share = np.zeros((len(bags.rows), len(SIGNS))), np.minimum(bags.rows / self.rows, 1)
        signs[:, :CELL] = self._offset_signs(bags.offset, bags.noise)
        signs[:, CELL] = (bags.worst / self.top).max(axis=1, initial=0)
        # Fewer rows give noisier summaries: these powers of their number keep the signs level.
        signs[:, SD] = self.sd_distance(bags).max(axis=1, initial=0) * share**0.7
        if trends is not None and len(self.trends.median):
            signs[:, TREND] = self.trends.distance(trends).max(axis=1) * share**1.5
        if distances is not None:
            signs[:, LOCATION:] = distances ** (np.sqrt(share)[:, None] / 2)
        return signs

    def sd_distance(self, bags: BagDepartures) -> Array:
        return self.log_sd.distance(np.log(bags.sd + STILL * self.typical_sd))

    def excess(self, signs: Array, used: Array) -> Array:
        """0 is a typical bag. At 1 a sign is as high as in one training bag in 20; at 2, in 200."""
        usual, span, tail = self._scale
        found = (signs - usual) / span
        return np.where(used & np.isfinite(span), np.where(found > 1, 1 + (found - 1) / tail, found), -np.inf)

    def score(self, signs: Array, used: Array) -> Array:
        """By the signs in the mask `used`."""
        highest = np.sort(self.excess(signs, used).clip(-10), axis=1)[:, -2:] @ TWO_HIGHEST
        return np.minimum(highest, 10) + np.log(
            np.maximum(highest - 9, 1)
        )  # so that wild values stay readable

    def p_value(self, score: Array, used: Array) -> Array:
        reference = np.sort(self.score(self.reference, used))
        return (len(reference) - np.searchsorted(reference, score - 1e-9) + 1) / (len(reference) + 1)

    def unusual_above(self, used: Array) -> float:
        scores = self.score(self.reference, used)
        limit, record = UNUSUAL + 15 / len(scores) ** 0.5, np.quantile(scores, 0.999, method="higher") + 1e-6
        return float(min(limit, record) if len(scores) >= RECORD_BAGS else limit)

    def collapsed(self, bags: BagDepartures) -> Array:
        """(bags, d) bool."""
        return (bags.extent > 1e-9 * self.narrow) & (bags.extent < self.narrow)

    def withheld(self, residuals: Residuals, found: Departures, absences: Absences) -> Array:
        """(bags,) bool: in one feature or tag, most rows are past the limit or have collapsed.

        Less is enough where most rows have a new level, since nothing then says what to expect of them.
        """
        cells, at = residuals.bags.raw, residuals.at
        withheld = np.asarray(self.collapsed(found.bags).any(axis=1))
        if found.bulk.max(initial=0) > self.far.min(initial=np.inf):
            far = found.bulk > np.where(found.of_mean < 0, *self.far.T)
            votes = np.where(far, 1, -1) * cells.measured[at]
            for own in absences.quantities(cells, at):
                withheld |= residuals.per_bag(votes * own[:, None]).max(axis=1) > 0
        if cells.level.min(initial=0) < 0:
            strange = residuals.per_bag(np.where(cells.level.min(axis=0) < 0, cells.n, -cells.n)[at]) > 0
            withheld |= strange & (found.bags.misfit > self.misfit)
        return withheld

    def _offset_signs(self, offset: Array, noise: Array) -> Array:
        return self.offsets.distances(offset, np.maximum(noise - self.noise, 0), self.cell_covariance)

    @cached_property
    def _scale(self) -> tuple[Array, Array, Array]:
        """Of each sign: the median, the span to the 95th percentile, and the spans on to the 99.5th."""
        usual, high = np.quantile(self.reference, [0.5, 0.95], axis=0)
        highest, span = np.quantile(self.reference, 0.995, axis=0, method="lower"), high - 0.95 * usual + 0.01
        absent = ~self.reference.any(axis=0) & np.isin(np.arange(len(SIGNS)), (SD, TREND))
        return usual, np.where(absent, np.inf, span), np.maximum((highest - usual) / span - 1, LEAST_TAIL)


def _trend_range(trends: Array) -> UsualRange:
    """A bag with no large step is not strange for that."""
    usual, steps = UsualRange.fit(trends, 1e-6), [s.name.startswith("largest") for s in WATCHED_TRENDS]
    return usual._replace(
        below=np.where(np.repeat(steps, trends.shape[1] // len(steps)), np.inf, usual.below)
    )


def _damped(z: Array) -> Array:
    """One far feature has a sign of its own. Together, features should tell of a pattern that is new."""
    return DAMPING * np.tanh(z / DAMPING)


def _narrow(extent: Array) -> Array:
    """As far below the narrowest bags as they are below the median one, in ratio.

    Among many features one is narrow by chance, so it is also below the narrowest of any feature. A feature
    that stands still in some bags may do anything near that.
    """
    moving = (extent > 0).mean(axis=0) > 0.95
    median = np.where(moving, np.median(extent, axis=0), 0)
    ratio = np.divide(median, extent, out=np.ones(extent.shape), where=(extent > 0) & moving)
    own, of_any = nearly_highest(ratio), nearly_highest(ratio.max(axis=1, keepdims=True, initial=1))
    return median * np.minimum(0.5 / np.maximum(own**2, 2 * of_any), NARROWEST)
