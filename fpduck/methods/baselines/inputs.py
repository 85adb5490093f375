"""From bags to the matrices that scikit-learn takes, and from its verdicts on rows back to bags."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fpduck.cells.data import Data, Rows
from fpduck.core.arrays import Array
from fpduck.core.limits import require_memory
from fpduck.learners.folds import stratified_group_folds
from fpduck.learners.ranking import best_two, class_order
from fpduck.methods.protocol import Scores

LEVELS = 100  # per factor, the commonest get a column each
VOTERS = 500  # rows of a bag that vote: they measure its shares to two points
FEWEST = 50  # rows that a sample keeps of a rare class
REACH = 1e6  # standard deviations; beyond it, float32 and squared distances would overflow


@dataclass(frozen=True)
class Sample:
    """Rows spelt out: one of multiplicity three is here three times."""

    bag: Array
    label: Array
    codes: Array
    x: Array
    notes: tuple[str, ...]


def rows_of(data: Data) -> Rows:
    assert data.rows is not None
    return data.rows


def training_rows(data: Data, limit: int) -> Sample:
    """About `limit` rows at most, in the classes' proportions."""
    rows = rows_of(data)
    label = data.label[data.bag[rows.cell]].clip(0)  # one stratum, for a target
    sizes = np.bincount(label, rows.weight)
    quota = np.maximum(np.round(sizes * limit / sizes.sum()), FEWEST)
    return _draw(data, label, quota, f"trained on a sample of about {limit:,} rows")


def voting_rows(data: Data, limit: int = VOTERS) -> Sample:
    bag = data.bag[rows_of(data).cell]
    return _draw(data, bag, np.full(data.bags, limit), f"a sample of {limit} rows votes for a larger bag")


def _draw(data: Data, stratum: Array, quota: Array, note: str) -> Sample:
    """Cuts each stratum into `quota` equal stretches, and takes a random row of each."""
    rows = rows_of(data)
    sizes = np.bincount(stratum, rows.weight)
    quota = np.minimum(quota, sizes).astype(np.int64)
    owner = np.repeat(np.arange(len(sizes)), quota)
    step = np.arange(len(owner)) - (np.cumsum(quota) - quota)[owner]
    start, end = (np.floor(at * sizes[owner] / quota[owner]) for at in (step, step + 1))
    within = start + np.floor(np.random.default_rng(0).random(len(owner)) * (end - start))
    order = np.argsort(stratum, kind="stable")
    position = (np.cumsum(sizes) - sizes)[owner] + within
    chosen = order[np.searchsorted(np.cumsum(rows.weight[order]), position, side="right")]
    cell = rows.cell[chosen]
    notes = (note,) if len(chosen) < sizes.sum() else ()
    return Sample(data.bag[cell], data.label[data.bag[cell]], data.codes[cell], rows.x[chosen], notes)


def inner_splits(train: Data, bag: Array) -> list[tuple[Array, Array]]:
    """Positions in `bag` to fit on and to judge on, for choosing a setting. Too few bags give none."""
    fold, label = stratified_group_folds(train.label, train.cv_group, 3)[bag], train.label[bag]
    splits = [(np.flatnonzero(fold != f), np.flatnonzero(fold == f)) for f in np.unique(fold)]
    return [(inside, held) for inside, held in splits if len(np.unique(label[inside])) > 1]


def commonest(codes: Array, weight: Array | None, count: int) -> Array:
    sizes = np.bincount(codes, weight)
    return np.argsort(-sizes, kind="stable")[: min(count, int(np.count_nonzero(sizes)))]


def standardised(train: Array, test: Array, *, fill: bool = True) -> tuple[Array, Array]:
    """Both in the training part's standard units. With `fill`, a gap takes the training median."""
    seen = np.where(np.isnan(train).all(axis=0), 0.0, train)
    middle, spread = np.nanmedian(seen, axis=0), np.nanstd(seen, axis=0)
    # Rounding leaves a constant column a tiny spread, which would be blown up into noise.
    spread = np.where(spread > 1e-12 * np.abs(middle), spread, np.inf)
    first, second = (np.clip((x - middle) / spread, -REACH, REACH) for x in (train, test))
    return (np.nan_to_num(first), np.nan_to_num(second)) if fill else (first, second)


def require_room(rows: int, columns: int) -> None:
    what = f"a baseline's table of {rows:,} rows and {columns:,} columns"
    require_memory(8 * rows * columns, what, "Compare on a sample of the bags, or on fewer columns.")


def matrices(train: Sample, test: Sample, *, fill: bool = True) -> tuple[Array, Array]:
    """Standardised features, then one-hot factors."""
    kept = [commonest(codes, None, LEVELS) for codes in train.codes.T]
    require_room(len(train.x) + len(test.x), train.x.shape[1] + sum(map(len, kept)))
    first, second = (
        np.hstack([x, *(codes[:, None] == levels for codes, levels in zip(sample.codes.T, kept))])
        for sample, x in zip((train, test), standardised(train.x, test.x, fill=fill))
    )
    return first, second


def fitted_probabilities(model: Any, x: Array, label: Array, new: Array, data: Data) -> Array:
    """For every class of the vocabulary: 0 for one that this fold did not train on."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # iterations are bounded on purpose
        warnings.filterwarnings("ignore", "The number of unique classes")
        model.fit(x, label)
    probability = np.zeros((len(new), len(data.vocabulary.classes)))
    probability[:, model.classes_] = model.predict_proba(new)
    return probability


def fitted_values(model: Any, x: Array, target: Array, new: Array) -> Array:
    """Fitted in standard units, since LightGBM holds its targets in single precision."""
    mean, sd = target.mean(), target.std() or 1.0
    return mean + sd * model.fit(x, (target - mean) / sd).predict(new)


def numbers(value: Array) -> Scores:
    return Scores(np.zeros(len(value), np.int64), np.full(len(value), -1), value=value)


def ranked(merit: Array, probability: Array | None) -> Scores:
    return Scores(*best_two(class_order(merit)), probability)


def vote(voters: Sample, merit: Array, *, probabilities: bool = True) -> Scores:
    """A bag takes its rows' majority. Their mean merit, in 0 to 1, breaks ties and is the probability."""
    starts = np.flatnonzero(np.diff(voters.bag, prepend=-1))
    choice = merit.argmax(axis=1)[:, None] == np.arange(merit.shape[1])
    votes = np.add.reduceat(choice, starts, dtype=float)
    mean = np.add.reduceat(merit, starts) / votes.sum(axis=1, keepdims=True)
    return ranked(votes + mean / 2, mean if probabilities else None)
