"""Gradient boosting by LightGBM (Ke et al., 2017). Its trees are copied out, so scoring does not need it."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from fpduck.core.arrays import Array
from fpduck.learners.outcome import Outcome
from fpduck.learners.trees import Trees

SETTINGS = {
    # Small trees on a third of the columns: there are few rows, and many columns say the same.
    "num_leaves": 12,
    "extra_trees": True,  # random thresholds smooth the fit
    "feature_fraction": 0.3,
    "learning_rate": 0.1,
    "max_delta_step": 3.0,  # a pure leaf of a rare class would otherwise jump
    "max_bin": 48,
    "boost_from_average": False,
    # Folds run side by side, and one thread each gives the same trees on any machine.
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "enable_bundle": False,  # the columns are dense, so looking for savings only costs time
    "is_enable_sparse": False,
    "verbose": -1,
}


def settings_for(rows: int, seed: int = 0) -> dict[str, Any]:
    """A large sample is mostly of overlapping windows, whose likeness small leaves would learn by heart."""
    leaf = int(np.clip(rows / 500, 8, 50))
    return SETTINGS | {"min_data_in_leaf": leaf, "lambda_l2": 0.6 * leaf, "seed": seed}


def fit_boosting(
    x: Array, outcome: Outcome, rounds: Sequence[int], columns: Array, seed: int = 0
) -> list[Trees]:
    """The model after each of these numbers of rounds, on those `columns` of the (columns, rows) bytes."""
    import lightgbm

    start, objective = outcome.baseline(), {"objective": "multiclass", "num_class": outcome.width}
    if outcome.width <= 2:
        objective = {"objective": "binary" if outcome.value is None else "regression"}
        start = np.diff(start) if outcome.value is None else start
    truth = outcome.label if outcome.value is None else outcome.value
    table = lightgbm.Dataset(
        x[columns].T.astype(np.float32), truth, init_score=np.repeat(start, len(outcome))
    )
    booster = lightgbm.train(
        settings_for(len(outcome), seed) | objective,
        table,
        max(rounds),
        keep_training_booster=True,
    )
    # What a tree's value adds to each score: its own class's, or for two classes half to each side.
    loading = np.array([[-0.5, 0.5]]) if outcome.width == 2 else np.eye(outcome.width)
    root, split, value = _trees(booster.model_to_string().split("end of trees")[0], columns)
    tree, ends = np.searchsorted(root, np.arange(len(split)), "right") - 1, np.append(root, len(split))
    value = (value[:, None] * loading[tree % len(loading)]).astype(np.float32)
    counts = np.minimum(np.multiply(rounds, len(loading)), len(root)).tolist()
    return [Trees(root[:n], split[: ends[n]], value[: ends[n]] * np.float32(n)) for n in counts]


def _trees(text: str, columns: Array) -> tuple[Array, Array, Array]:
    """The roots, splits and values in LightGBM's text, as `Trees` has them.

    There a child is an inner node's number within its tree, or else -1 less a leaf's.
    """

    def field(name: str, kind: type = np.int64) -> Array:
        return np.array(" ".join(re.findall(f"\n{name}=(.*)", text)).split(), kind)

    leaves = field("num_leaves")
    first_leaf = np.cumsum(leaves) - leaves
    first_inner = first_leaf - np.arange(len(leaves))
    root, tree = first_leaf + first_inner, np.repeat(np.arange(len(leaves)), 2 * leaves - 1)
    children = np.column_stack([field("left_child"), field("right_child")]).ravel()
    node = np.insert(children, 2 * first_inner, np.where(leaves > 1, 0, -1))  # i's children stand at 2i + 1
    inner, split, value = node >= 0, np.zeros((len(node), 3), np.int32), np.empty(len(node))
    at = (first_inner[tree] + node)[inner]
    column, cut = columns[field("split_feature")[at]], np.floor(field("threshold", float)[at])
    split[inner] = np.column_stack([column, cut, (root[tree] + 2 * node + 1)[inner]])
    value[inner] = field("internal_value", float)[at]
    value[~inner] = field("leaf_value", float)[(first_leaf[tree] - 1 - node)[~inner]]
    return root, split, value
