"""How good predictions are. Classes are codes from 0; a prediction of -1 is no verdict, and is wrong."""

import numpy as np

from fpduck.core.arrays import Array

TINY = float(np.finfo(float).eps)  # the least probability that log loss believes, as in scikit-learn


def summary(label: Array, prediction: Array, probability: Array | None) -> dict[str, float]:
    """NaN for what is undefined. A label past the probabilities' columns is a class that the model lacks."""
    table = per_class(label, prediction, int(max(label.max(), prediction.max())) + 1)
    return {
        "accuracy": float(np.mean(label == prediction)),
        "balanced_accuracy": float(np.nanmean(table["recall"])),
        "macro_f1": float(np.nanmean(table["f1"])),
        "log_loss": np.nan if probability is None else log_loss(label, probability),
        "auc": np.nan if probability is None else auc(label, probability),
        "unclassified": int(np.sum(prediction < 0)),
        "majority_accuracy": float(table["bags"].max() / len(label)),
    }


def per_class(label: Array, prediction: Array, classes: int) -> dict[str, Array]:
    """Each class against the rest. A share of no bags is NaN."""
    actual = np.bincount(label, minlength=classes)
    called = np.bincount(prediction[prediction >= 0], minlength=classes)
    hits = np.bincount(label[label == prediction], minlength=classes)
    rejections = len(label) - actual - called + hits
    with np.errstate(invalid="ignore"):
        return {
            "bags": actual,
            "precision": hits / called,
            "recall": hits / actual,
            "specificity": rejections / (len(label) - actual),
            "npv": rejections / (len(label) - called),
            "f1": 2 * hits / (actual + called),
        }


def probability_of(classes: Array, probability: Array) -> Array:
    """(b,) each bag's probability for the class named for it; 0 where there is no such column."""
    known = (classes >= 0) & (classes < probability.shape[1])
    return np.where(known, probability[np.arange(len(classes)), classes * known], 0.0)


def log_loss(label: Array, probability: Array, floor: float = TINY) -> float:
    return float(-np.log(probability_of(label, probability).clip(floor, 1 - TINY)).mean())


def log_loss_skill(label: Array, probability: Array) -> float:
    """1 less the log loss over that of the base rates. A class that a fold lacked costs as 1 bag in n."""
    base_rate = np.bincount(label)[label] / len(label)
    if base_rate[0] == 1:
        return np.nan
    return 1 - log_loss(label, probability, floor=1 / (len(label) + 1)) / float(-np.log(base_rate).mean())


def average_precision(actual: Array, score: Array) -> float:
    """The mean precision of alarms at or above each actual case's score. `actual` is a mask."""
    own = np.sort(score[actual])
    if not len(own):
        return np.nan
    alarms = len(score) - np.searchsorted(np.sort(score), own)
    return float(np.mean((len(own) - np.searchsorted(own, own)) / alarms))


def average_precisions(label: Array, probability: Array, classes: Array) -> Array:
    """Of each of these classes against the rest."""
    scores = (probability_of(np.full(len(label), k), probability) for k in classes)
    return np.array([average_precision(label == k, score) for k, score in zip(classes, scores)])


def mean_average_precision(label: Array, probability: Array, positive: int | None = None) -> float:
    """That of `positive`, or else of the rarer of two classes (the later, on a tie), or the mean of more."""
    present, sizes = np.unique(label, return_counts=True)
    if len(present) < 2:
        return np.nan
    if positive is not None:
        present = np.array([positive])
    elif len(present) == 2:
        present = present[[int(sizes[1] <= sizes[0])]]
    return float(average_precisions(label, probability, present).mean())


def regression_summary(target: Array, value: Array) -> dict[str, float]:
    """The baseline answers these targets' own mean."""
    rmse, baseline = float(np.sqrt(np.mean(np.square(value - target)))), float(target.std())
    return {
        "rmse": rmse,
        "mae": float(np.abs(value - target).mean()),
        "r2": 1 - (rmse / baseline) ** 2 if np.ptp(target) else np.nan,
        "baseline_rmse": baseline,
    }


def auc(label: Array, probability: Array) -> float:
    """Each class that has bags against the rest, averaged (Mann and Whitney's U, with ties counted half)."""
    present = np.unique(label)
    if len(present) < 2:
        return np.nan
    if probability.shape[1] == 2 and present[-1] == 1:
        present = present[1:]  # the two areas are equal, but for ties that rounding makes near 1
    areas = []
    for k in present:
        score = probability_of(np.full(len(label), k), probability)
        others, own = np.sort(score[label != k]), score[label == k]
        beaten = np.searchsorted(others, own, side="left") + np.searchsorted(others, own, side="right")
        areas.append(beaten.mean() / (2 * len(others)))
    return float(np.mean(areas))


def calibration_error(right: Array, confidence: Array, bins: int = 10) -> float:
    """The gap between confidence and share right, averaged over equal bins of confidence by their bags."""
    bin_ = np.minimum(confidence * bins, bins - 1).astype(int)
    return float(np.abs(np.bincount(bin_, right - confidence)).sum() / len(right))
