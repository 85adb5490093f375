"""What a fit tells its user about how far to trust it."""

from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np

from fpduck.cells.data import Data
from fpduck.core.arrays import Array
from fpduck.core.codes import rank, scramble
from fpduck.core.options import Options

FEWEST_BAGS = 10
LEAK_BAGS = 2000
LEAK_MARGIN = 0.03
NO_GAIN = ("no better", "not clearly better")  # how such a note starts


@dataclass(frozen=True)
class HeldOutAccuracy:
    """A model against always answering one class. If `balanced`, every class counts equally."""

    accuracy: float
    baseline: float
    bags: float  # as many equally weighted bags would measure it as well
    balanced: bool

    @staticmethod
    def of(label: Array, held_out: Array, balanced: bool) -> "HeldOutAccuracy":
        """`held_out` is as in `Fit`."""
        weight, tried = bag_weights(label, balanced), held_out != -2
        accuracy = np.average((held_out == label)[tried], weights=bag_weights(label[tried], balanced))
        baseline = np.bincount(label, weight).max() / weight.sum()
        return HeldOutAccuracy(
            float(accuracy), float(baseline), weight.sum() ** 2 / (weight @ weight), balanced
        )


def is_balanced(options: Options) -> bool:
    return options.get("class_weight") == "balanced"


def bag_weights(label: Array, balanced: bool) -> Array:
    return 1 / np.bincount(label)[label] if balanced else np.ones(len(label))


def cautions(data: Data, standing: HeldOutAccuracy | None, inferred: frozenset[str]) -> list[str]:
    notes = []
    sizes = np.bincount(
        data.label[rank([data.label, np.unique(data.cv_group, return_inverse=True)[1]], data.bags)[1]]
    )
    if data.bags < FEWEST_BAGS:
        notes.append(f"too little to validate on: only {data.bags} bags")
    elif (sizes == 1).any():
        lonely = data.vocabulary.classes[int(np.argmax(sizes == 1))]
        notes.append(f"too little to validate on: the class '{lonely}' has no second, unrelated bag")
    if "features" in inferred and data.bags >= FEWEST_BAGS and (ids := _ids(data)):
        named = ", ".join(f'"{name}"' for name in ids[:5])
        notes.append(f"possible id among the features: {named} (list it in ignore, unless it is measured)")
    if standing is None:
        return notes
    accuracy, majority = standing.accuracy, standing.baseline
    figures = f"{'balanced accuracy ' * standing.balanced}{accuracy:.3f} against {majority:.3f}"
    if accuracy <= majority:
        notes.append(f"no better than the majority class ({figures})")
    elif accuracy <= majority + 1.645 * np.sqrt(
        majority * (1 - majority) / standing.bags
    ):  # one-sided, at 5%
        notes.append(
            f"not clearly better than the majority class: on {data.bags:,} bags, {figures} may be luck"
        )
    elif inferred and data.bags >= FEWEST_BAGS:
        enough = max(accuracy - LEAK_MARGIN, (accuracy + majority) / 2)
        single, only = _single_columns(data, inferred, standing.balanced), _only_column(data)
        alone = {name: share for name, share in single.items() if share >= enough and name != only}
        if alone:
            named = ", ".join(
                f'"{name}" ({alone[name]:.3f})' for name in sorted(alone, key=lambda n: -alone[n])[:5]
            )
            notes.append(f"possible leak: one column alone does about as well as the model: {named}")
    return notes


def _extremes(data: Data) -> tuple[Array, Array, Array]:
    """Each cell's or row's lowest and highest values, and its bag."""
    if data.moments is not None:
        return data.moments.low, data.moments.high, data.bag
    assert data.rows is not None
    return data.rows.x, data.rows.x, data.bag[data.rows.cell]


def _only_column(data: Data) -> str | None:
    """The one feature that varies, or with none, the one factor. Of course it does as well as the model."""
    lows, highs, _ = _extremes(data)
    features = list(compress(data.vocabulary.features, np.fmin.reduce(lows) < np.fmax.reduce(highs)))
    varying = features or list(compress(data.vocabulary.factors, np.ptp(data.codes, axis=0)))
    return varying[0] if len(varying) == 1 else None


def _ids(data: Data) -> list[str]:
    """Features of whole numbers that count the rows, or of which each bag has a stretch to itself."""
    lows, highs, bag = _extremes(data)
    found = []
    for at in np.flatnonzero((lows[:64] % 1 == 0).all(axis=0)):
        low, high = np.full(data.bags, np.inf), np.full(data.bags, -np.inf)
        np.fmin.at(low, bag, lows[:, at])
        np.fmax.at(high, bag, highs[:, at])
        order = np.argsort(low)
        apart = (low[order][1:] > high[order][:-1]).all() and np.isfinite(low).all()
        if apart or (low.min() in (0, 1) and high.max() - low.min() + 1 == data.cell_sizes().sum()):
            found.append(data.vocabulary.features[at])
    return found


def _single_columns(data: Data, inferred: frozenset[str], balanced: bool) -> dict[str, float]:
    """The accuracy of each inferred column by itself."""
    if data.bags > LEAK_BAGS:
        draw = scramble(data.cv_group)
        data = data.take(draw <= np.partition(draw, LEAK_BAGS)[LEAK_BAGS])
    words, sizes, accuracy = data.vocabulary, data.cell_sizes(), {}
    mean = partial(np.average, weights=bag_weights(data.label, balanced))
    for name, codes in zip(words.factors, data.codes.T) if "factors" in inferred else ():
        pair, example = rank([data.bag, codes], len(codes))
        commonest = np.empty(data.bags, np.int64)
        rising = example[np.argsort(np.bincount(pair, sizes), kind="stable")]
        commonest[data.bag[rising]] = codes[rising]
        accuracy[name] = mean(_vote_of_the_others(commonest, data.label))
    for name, means in zip(words.features, _bag_means(data).T) if "features" in inferred else ():
        order = np.searchsorted(np.sort(means), means) / data.bags
        bins = np.where(np.isnan(means), 0, 1 + order * np.sqrt(data.bags) * 2).astype(np.int64)
        accuracy[name] = max(
            mean(_vote_of_the_others(bins, data.label)), mean(_nearest_class(order, data.label))
        )
    return accuracy


def _bag_means(data: Data) -> Array:
    measured = data.measured()
    if data.moments is not None:
        sums = np.nan_to_num(data.moments.mean) * measured
    else:
        assert data.rows is not None
        sums = np.zeros(measured.shape)
        for at, values in enumerate(data.rows.x.T):
            sums[:, at] = np.bincount(data.rows.cell, np.nan_to_num(values) * data.rows.weight, len(sums))
    with np.errstate(invalid="ignore"):
        means = data.per_bag(sums) / data.per_bag(measured)
    fraction, exponent = np.frexp(means)
    return np.ldexp(fraction.round(12), exponent)  # so that equal means tie, however their sums were rounded


def _vote_of_the_others(value: Array, label: Array) -> Array:
    """(b,) whether a bag's class is the commonest among the other bags with the same value."""
    pair, example = rank([value, label], len(label))
    votes, cast_at = np.bincount(pair), value[example]
    most, runner_up = np.zeros((2, value.max() + 1))
    np.maximum.at(most, cast_at, votes)
    leads = (votes == most[cast_at]) & (np.bincount(cast_at, votes == most[cast_at])[cast_at] == 1)
    np.maximum.at(runner_up, cast_at[~leads], votes[~leads])
    margin = votes - 1 - runner_up[cast_at]
    return (leads * (votes > 1) * (1 + np.sign(margin)) / 2)[pair]  # a tie counts half


def _nearest_class(order: Array, label: Array) -> Array:
    """(b,) whether a bag is in its own class's stretch, with the classes lined up by their mean rank."""
    sizes = np.bincount(label)
    lined_up = np.argsort(np.bincount(label, order) / np.maximum(sizes, 1), kind="stable")
    stretch = np.searchsorted(np.cumsum(sizes[lined_up]), np.rint(order * len(label)), side="right")
    return lined_up[stretch] == label
