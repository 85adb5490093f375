"""How good the held-out predictions are, on all the judged bags or on one period's."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection as Connection

from fpduck import api
from fpduck.calls.notes import FEWEST_BAGS, WORSE_FORWARD, Z_95, bag_weights
from fpduck.core.arrays import Array
from fpduck.learners import metrics
from fpduck.methods.evidence.forward import SHARE_LOST, SKILL_LOST
from fpduck.reporting.validation import Line, Validation
from fpduck.stats.spread import wilson

GOOD_SKILL = 0.5  # the model halves the loss
INSPECTED = (0.01, 0.05, 0.1, 0.2, 0.5)  # shares of the bags that a team might look at
FEWEST_INSPECTED = 5  # bags
LEAST_LIFT = 1.5  # times what chance finds: a ranking is of use if it clearly finds more
MISS_COSTS = (5, 20, 100)  # in false alarms, where the user names none
# Thresholds that can be typed as they are shown: two significant digits, and no alarms.
THRESHOLDS = np.array([*(n / 10**k for k in range(6, 1, -1) for n in range(10, 100)), np.inf])


@dataclass(frozen=True)
class Skill:
    """1 less the model's loss over that of these bags' base rates, commonest class or mean."""

    value: float  # NaN if all these bags have one outcome
    error: float  # its standard error

    @staticmethod
    def of(validation: Validation, bags: Array) -> "Skill":
        data, found = validation.data, validation.found
        if data.target is not None:
            assert found.value is not None
            bags = bags[found.prediction[bags] >= 0]
        truth = (data.label if data.target is None else data.target)[bags]
        if not len(bags) or not np.ptp(truth):
            return Skill(np.nan, np.nan)
        if found.value is not None:
            loss, baseline = (found.value[bags] - truth) ** 2, (truth.mean() - truth) ** 2
        else:
            weight = bag_weights(truth, validation.task.is_balanced)
            rates = np.bincount(truth, weight) / weight.sum()
            if found.probability is None:
                loss, baseline = (
                    weight * (found.prediction[bags] != truth),
                    weight * (truth != rates.argmax()),
                )
            else:
                # A class that a fold lacked costs as one bag in n.
                stated = metrics.probability_of(truth, found.probability[bags]).clip(1 / (len(bags) + 1))
                loss, baseline = -weight * np.log(stated), -weight * np.log(rates[truth])
        ratio = loss.sum() / baseline.sum()
        # Related bags are right or wrong together, so they count as fewer (a cluster-robust error).
        residual, group = loss - ratio * baseline, np.unique(data.cv_group[bags], return_inverse=True)[1]
        variance = max((np.bincount(group, residual) ** 2).sum(), residual @ residual)
        return Skill(float(1 - ratio), float(np.sqrt(variance) / baseline.sum()))

    def answer(self, bags: int) -> str:
        if bags < FEWEST_BAGS or np.isnan(self.value):
            return "few"
        return "no" if self.value <= Z_95 * self.error else "yes" if self.value >= GOOD_SKILL else "partly"


def worse_forward(validation: Validation, skill: Skill) -> float | None:
    """The skill on later bags, if it is clearly below that on random folds: the backtest's, or the fit's."""
    task, fit = validation.task, validation.whole
    if task.is_backtest and not task.is_balanced and "cv_skill" in fit.figures:
        random = fit.figures["cv_skill"]
        if random > 0 and random - skill.value > max(SKILL_LOST + SHARE_LOST * random, 2 * skill.error):
            return skill.value
    return fit.figures["forward_skill"] if any(note.startswith(WORSE_FORWARD) for note in fit.notes) else None


def figures(validation: Validation, bags: Array) -> Line:
    """As fp_evaluate names them. A number's are of the bags that have a prediction."""
    data, found = validation.data, validation.found.take(bags)
    given = found.prediction >= 0
    common = {"bags": len(bags), "withheld": int(np.sum(~given)), "skill": Skill.of(validation, bags)}
    if data.target is None:
        label = data.label[bags]
        return common | metrics.summary(label, found.prediction, None) | {"classes": len(np.unique(label))}
    if not given.any():
        return common | dict.fromkeys(
            ["rmse", "mae", "baseline_rmse", "baseline_mae", "coverage", "width"], np.nan
        )
    target, found = data.target[bags][given], found.take(given)
    assert found.value is not None and found.low is not None and found.high is not None
    return common | {
        **metrics.regression_summary(target, found.value),
        "coverage": np.mean((found.low <= target) & (target <= found.high)),
        "baseline_mae": np.abs(target - target.mean()).mean(),
        "width": np.median(found.high - found.low),
    }


class Ranking:
    """Bags in order of their probability of the positive class: the rows of fp_thresholds."""

    def __init__(self, con: Connection, validation: Validation, bags: Array) -> None:
        positive, probability = validation.task.positive, validation.found.probability
        assert positive is not None and probability is not None
        actual, stated = validation.data.label[bags] == positive, probability[bags, positive]
        self.bags, self.positives, self.expected = len(bags), int(actual.sum()), float(stated.sum())
        self.threshold, self.alarms, self.caught = np.array([[np.inf, 0], [0, len(bags)], [0, 0]])
        if self.positives:
            verdicts = pa.table({"label": actual, "positive_probability": stated})
            rows = api.thresholds(con, verdicts, True).order("threshold DESC").fetchnumpy()
            self.threshold, self.alarms, self.caught = (
                np.asarray(rows[name]) for name in ("threshold", "alarms", "caught")
            )

    def top(self, share: float) -> Line:
        """Bags that tie at the cut count as if they were drawn by lot."""
        bags = int(np.ceil(round(share * self.bags, 9)))
        caught = round(np.interp(bags, self.alarms, self.caught))
        recall = caught / self.positives if self.positives else np.nan
        found = {"caught": caught, "recall": recall, "precision": caught / bags}
        is_clear = bool(self.positives) and wilson(recall, self.positives)[0] > LEAST_LIFT * share
        return {"share": share, "bags": bags, "is_clear": is_clear, **found}

    def shares(self) -> list[float]:
        """Those worth a line. The first has room for at least half of the positive bags."""
        least = max(self.positives / 2, FEWEST_INSPECTED)
        return [share for share in INSPECTED if share * self.bags >= least] or [INSPECTED[-1]]

    def costs(self, miss_cost: float) -> Array:
        """At each of THRESHOLDS, as a share of the cost of raising no alarm."""
        alarms, caught = self._at(THRESHOLDS)
        return (miss_cost * (self.positives - caught) + alarms - caught) / (miss_cost * self.positives)

    def cheapest(self, miss_cost: float) -> Line:
        costs = self.costs(miss_cost)
        best = len(costs) - 1 - costs[::-1].argmin()
        alarms, caught = self._at(THRESHOLDS[best])
        found = {"threshold": THRESHOLDS[best], "alarms": alarms, "caught": caught, "saving": 1 - costs[best]}
        return {"miss_cost": miss_cost, **found}

    def _at(self, threshold: Array) -> tuple[Array, Array]:
        row = np.searchsorted(-self.threshold, -threshold, side="right") - 1
        return self.alarms[row], self.caught[row]
