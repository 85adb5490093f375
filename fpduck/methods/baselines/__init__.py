"""The classifiers that `fp_compare` runs beside the methods. They store nothing."""

from importlib import import_module
from importlib.util import find_spec

from fpduck.core.errors import missing_extra
from fpduck.methods.out_of_fold import Learner

# Each name is a function of its module.
BASELINES = {
    "extra_trees": "on_bags",
    "lightgbm": "on_bags",
    "logistic": "on_bags",
    "forest_rows": "on_rows",
    "lightgbm_rows": "on_rows",
    "random_forest": "on_rows",
    "lda": "on_rows",
    "qda": "on_rows",
    "mixtcomp": "on_rows",
    "mlp": "on_rows",
    "svm": "kernels",
    "mi_svm": "kernels",
    "knn": "neighbours",
    "fuzzy_knn": "neighbours",
}
PEERS = ("extra_trees", "lightgbm", "logistic", "forest_rows", "lightgbm_rows")  # what users build today


def is_installed(name: str) -> bool:
    return not name.startswith("lightgbm") or find_spec("lightgbm") is not None


def baseline_named(name: str) -> Learner:
    """It needs `Data` with canonical rows, and two classes or more among the training bags."""
    if not is_installed(name):
        raise missing_extra(f"'{name}'", "compare")
    return getattr(import_module(f"{__name__}.{BASELINES[name]}"), name)
