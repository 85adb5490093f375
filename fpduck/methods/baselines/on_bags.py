"""What users build today: a tabular classifier on per-bag summaries."""

from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression

from fpduck.cells.data import Data
from fpduck.core.arrays import Array
from fpduck.learners.metrics import log_loss
from fpduck.methods.baselines.inputs import fitted_probabilities, inner_splits, ranked, standardised
from fpduck.methods.baselines.summaries import summaries
from fpduck.methods.out_of_fold import FoldResult

STRENGTHS = (0.01, 0.1, 1.0, 10.0)  # logistic regression's C
WINSOR = 5.0  # standard deviations; a linear model is otherwise at the mercy of one wild bag


def extra_trees(train: Data, test: Data) -> FoldResult:
    model = ExtraTreesClassifier(300, random_state=0)
    return _fit_and_score(model, train, *standardised(*summaries(train, test)))


def lightgbm(train: Data, test: Data) -> FoldResult:
    model = boosted_trees(
        n_estimators=200,
        learning_rate=0.05,
        num_leaves=15,
        min_child_samples=int(np.clip(train.bags // 10, 1, 20)),
        colsample_bytree=0.5,
        max_bin=63,
    )
    return _fit_and_score(model, train, *standardised(*summaries(train, test), fill=False))


def logistic(train: Data, test: Data) -> FoldResult:
    """The ridge is loosened for as long as the log loss over inner folds falls."""
    x, new = (np.clip(part, -WINSOR, WINSOR) for part in standardised(*summaries(train, test)))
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


def boosted_trees(**settings: Any) -> Any:
    from lightgbm import LGBMClassifier

    return LGBMClassifier(
        random_state=0, n_jobs=1, deterministic=True, force_col_wise=True, verbose=-1, **settings
    )


def _fit_and_score(model: Any, train: Data, x: Array, new: Array) -> FoldResult:
    probability = fitted_probabilities(model, x, train.label, new, train)
    return FoldResult(ranked(probability, probability))
