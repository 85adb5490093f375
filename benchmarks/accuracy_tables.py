"""The accuracy benchmark's figures, as Markdown."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fpduck.core.arrays import Array
from fpduck.learners import metrics

CUSHION = 0.005  # added to both errors of a ratio, so that a set with almost none cannot decide the mean
FLOOR = 1e-3  # the least probability in log loss: a forest's zero votes would otherwise decide it
BEHIND = 1.15
SURE = 0.9


@dataclass(frozen=True)
class Run:
    """One classifier on the tested bags of one split."""

    label: Array
    prediction: Array
    probability: Array
    seconds: float

    @property
    def right(self) -> Array:
        return self.label == self.prediction

    @property
    def confidence(self) -> Array:
        return metrics.probability_of(self.prediction, self.probability)


def figures(runs: list[Run]) -> dict[str, float]:
    """Means over the splits."""
    each = [
        metrics.summary(run.label, run.prediction, None)
        | {
            "log_loss": metrics.log_loss(run.label, run.probability, FLOOR),
            "calibration": metrics.calibration_error(run.right, run.confidence),
            "seconds": float(run.seconds),
        }
        for run in runs
    ]
    return {name: float(np.mean([one[name] for one in each])) for name in each[0]}


@dataclass
class Result:
    group: str
    name: str
    bags: int
    runs: list[Run]
    peer_runs: dict[str, list[Run]]

    @cached_property
    def rule(self) -> dict[str, float]:
        return figures(self.runs)

    @cached_property
    def peers(self) -> dict[str, dict[str, float]]:
        return {peer: figures(runs) for peer, runs in self.peer_runs.items()}

    @property
    def best(self) -> str:
        return max(self.peers, key=lambda peer: self.peers[peer]["accuracy"])

    def ratio(self, peer: str) -> float:
        return (1 - self.rule["accuracy"] + CUSHION) / (1 - self.peers[peer]["accuracy"] + CUSHION)

    def highest(self, figure: str) -> float:
        return max(peer[figure] for peer in self.peers.values())

    def lowest(self, figure: str) -> float:
        return min(peer[figure] for peer in self.peers.values())


def tables(results: list[Result]) -> str:
    results = [result for result in results if result.peers]
    groups: dict[str, list[Result]] = {}
    for result in results:
        groups.setdefault(result.group.replace("_", " "), []).append(result)
    sections = {
        "Summary": [_summary(name, group) for name, group in groups.items()],
        "Accuracy": [_accuracy(result) for result in results],
        "Probabilities, rare classes and time": [_others(result) for result in results],
    }
    return "\n\n".join(f"### {title}\n\n{markdown(rows)}" for title, rows in sections.items())


def _summary(name: str, group: list[Result]) -> dict[str, str]:
    ratios = np.array([result.ratio(result.best) for result in group])
    everywhere = set.intersection(*(set(result.peers) for result in group))
    single = {peer: geometric([result.ratio(peer) for result in group]) for peer in sorted(everywhere)}
    closest = max(single, key=single.__getitem__, default=None)
    sure = np.concatenate([run.right[run.confidence >= SURE] for result in group for run in result.runs])
    return {
        "group": name,
        "sets": str(len(group)),
        "error ratio": f"{geometric(ratios):.2f}",
        f"sets above {BEHIND}": str(np.sum(ratios > BEHIND)),
        "ratio to the best single peer": f"{single[closest]:.2f} (`{closest}`)" if closest else "",
        "lowest log loss on": str(sum(r.rule["log_loss"] < r.lowest("log_loss") for r in group)),
        f"right when {SURE} sure": f"{sure.mean():.1%} of {len(sure):,}" if len(sure) else "never so sure",
    }


def _accuracy(result: Result) -> dict[str, str]:
    accuracies = {"evidence": result.rule} | result.peers
    shown = {name: f"{figure['accuracy']:.3f}" for name, figure in accuracies.items()}
    return {
        "set": result.name,
        "group": result.group.replace("_", " "),
        "bags": f"{result.bags:,}",
        "majority": f"{result.rule['majority_accuracy']:.3f}",
        **{
            f"`{name}`": f"**{text}**" if text == max(shown.values()) else text
            for name, text in shown.items()
        },
        "error ratio": f"{result.ratio(result.best):.2f}",
    }


def _others(result: Result) -> dict[str, str]:
    rule = result.rule
    return {
        "set": result.name,
        "log loss": f"{rule['log_loss']:.3f} / {result.lowest('log_loss'):.3f}",
        "calibration error": f"{rule['calibration']:.3f} / {result.lowest('calibration'):.3f}",
        "balanced accuracy": f"{rule['balanced_accuracy']:.3f} / {result.highest('balanced_accuracy'):.3f}",
        "seconds": f"{rule['seconds']:.2f} / {result.peers[result.best]['seconds']:.2f}",
    }


def geometric(ratios: Array | list[float]) -> float:
    return float(np.exp(np.mean(np.log(ratios))))


def markdown(rows: list[dict[str, str]]) -> str:
    columns = list(max(rows, key=len, default={}))
    lines = [columns, ["---"] * len(columns), *([row.get(column, "") for column in columns] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
