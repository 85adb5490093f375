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
    "verbose": -1,
}


def settings_for(rows: int) -> dict[str, Any]:
    """A large sample is mostly of overlapping windows, whose likeness small leaves would learn by heart."""
    leaf = int(np.clip(rows / 500, 8, 50))
    return SETTINGS | {"min_data_in_leaf": leaf, "lambda_l2": 0.6 * leaf}


def fit_boosting(x: Array, outcome: Outcome, rounds: Sequence[int], columns: Array) -> list[Trees]:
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
    text = lightgbm.train(settings_for(len(outcome)) | objective, table, max(rounds)).model_to_string()
    # What a tree's value adds to each score: its own class's, or for two classes half to each side.
    loading = np.array([[-0.5, 0.5]]) if outcome.width == 2 else np.eye(outcome.width)
    described = text.split("end of trees")[0].split("\nTree=")[1:]
    trees = [_tree(lines, columns, loading[at % len(loading)]) for at, lines in enumerate(described)]
    models = [Trees.joined(trees[: count * len(loading)]) for count in rounds]
    return [Trees(model.root, model.split, model.value * np.float32(len(model.root))) for model in models]


def _tree(lines: str, columns: Array, loading: Array) -> Trees:
    """From LightGBM's text, in which a child is an inner node's number, or else -1 less a leaf's."""
    field = {name: values.split() for name, values in re.findall(r"^(\w+)=(.*)$", lines, re.M)}
    children = np.array([field["left_child"], field["right_child"]], np.int64).T.ravel()
    node = np.append(0 if len(children) else -1, children)  # the children of inner node i stand at 2i + 1
    inner, split = node >= 0, np.zeros((len(node), 3), np.int32)
    column, cut = columns[np.array(field["split_feature"], np.int64)], np.array(field["threshold"], float)
    split[inner] = np.column_stack([column, np.floor(cut), 2 * np.arange(len(cut)) + 1])[node[inner]]
    value = np.array(field["internal_value"] + field["leaf_value"][::-1], float)[node]
    return Trees(np.zeros(1, np.int64), split, np.outer(value, loading).astype(np.float32))
