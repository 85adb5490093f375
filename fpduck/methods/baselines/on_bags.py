"""What users build today: a tabular learner on per-bag summaries."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV

from fpduck.cells.data import Data
from fpduck.core.arrays import Array
from fpduck.learners.metrics import log_loss
from fpduck.methods.baselines.inputs import (
    fitted_probabilities,
    fitted_values,
    inner_splits,
    numbers,
    ranked,
    standardised,
)
from fpduck.methods.baselines.summaries import summaries
from fpduck.methods.out_of_fold import FoldResult

STRENGTHS = (0.01, 0.1, 1.0, 10.0)  # logistic regression's C
PENALTIES = np.logspace(-1, 5, 13)  # the ridge's, chosen by leave-one-out
WINSOR = 5.0  # standard deviations; a linear model is otherwise at the mercy of one wild bag


def extra_trees(train: Data, test: Data, *, trends: bool = False) -> FoldResult:
    model = ExtraTreesClassifier(300, random_state=0)
    if train.target is not None:
        model = ExtraTreesRegressor(200, max_features=0.3, random_state=0)
    return _fit_and_score(model, train, *standardised(*summaries(train, test, trends=trends)))


def lightgbm(train: Data, test: Data, *, trends: bool = False) -> FoldResult:
    model = boosted_trees(
        train,
        n_estimators=200,
        learning_rate=0.05,
        num_leaves=15,
        min_child_samples=int(np.clip(train.bags // 10, 1, 20)),
        colsample_bytree=0.5,
        max_bin=63,
    )
    return _fit_and_score(model, train, *standardised(*summaries(train, test, trends=trends), fill=False))


extra_trees_trends = partial(extra_trees, trends=True)
lightgbm_trends = partial(lightgbm, trends=True)


def ridge(train: Data, test: Data) -> FoldResult:
    return _fit_and_score(RidgeCV(PENALTIES), train, *_winsorised(train, test))


def logistic(train: Data, test: Data) -> FoldResult:
    """The ridge is loosened for as long as the log loss over inner folds falls."""
    x, new = _winsorised(train, test)
    splits = inner_splits(train, np.arange(train.bags))
    best, lowest = LogisticRegression(), np.inf
    for strength in STRENGTHS if splits else ():
        model, loss = LogisticRegression(C=strength, max_iter=200), 0.0
        for inside, held in splits:
            probability = fitted_probabilities(model, x[inside], train.label[inside], x[held], train)
            loss += log_loss(train.label[held], probability, floor=1e-3)
        if loss >= lowest:
            break
        best, lowest = model, loss
    return _fit_and_score(best, train, x, new)


def boosted_trees(train: Data, **settings: Any) -> Any:
    from lightgbm import LGBMClassifier, LGBMRegressor

    kind = LGBMClassifier if train.target is None else LGBMRegressor
    return kind(random_state=0, n_jobs=1, deterministic=True, force_col_wise=True, verbose=-1, **settings)


def _winsorised(train: Data, test: Data) -> tuple[Array, Array]:
    x, new = standardised(*summaries(train, test))
    return x.clip(-WINSOR, WINSOR), new.clip(-WINSOR, WINSOR)


def _fit_and_score(model: Any, train: Data, x: Array, new: Array) -> FoldResult:
    if train.target is not None:
        return FoldResult(numbers(fitted_values(model, x, train.target, new)))
    probability = fitted_probabilities(model, x, train.label, new, train)
    return FoldResult(ranked(probability, probability))
