"""The learners that `fp_compare` runs beside the methods. They store nothing."""

from importlib import import_module
from typing import NamedTuple

from fpduck.methods.out_of_fold import Learner


class Baseline(NamedTuple):
    module: str  # which has a function of the baseline's name
    roles: tuple[str, ...] = ("label",)  # what it can predict
    is_usual: bool = False  # users build it today, so it runs by default
    needs_time: bool = False


_BOTH = ("label", "target")
BASELINES = {
    "extra_trees": Baseline("on_bags", _BOTH, is_usual=True),
    "lightgbm": Baseline("on_bags", _BOTH, is_usual=True),
    "logistic": Baseline("on_bags", is_usual=True),
    "ridge": Baseline("on_bags", ("target",), is_usual=True),
    "forest_rows": Baseline("on_rows", _BOTH, is_usual=True),
    "lightgbm_rows": Baseline("on_rows", _BOTH, is_usual=True),
    "extra_trees_trends": Baseline("on_bags", _BOTH, is_usual=True, needs_time=True),
    "lightgbm_trends": Baseline("on_bags", _BOTH, is_usual=True, needs_time=True),
    **dict.fromkeys(["random_forest", "lda", "qda", "mixtcomp", "mlp"], Baseline("on_rows")),
    **dict.fromkeys(["svm", "mi_svm"], Baseline("kernels")),
    **dict.fromkeys(["knn", "fuzzy_knn"], Baseline("neighbours")),
}


def usual_baselines(role: str, *, timed: bool) -> tuple[str, ...]:
    """For a 'label' or a 'target'."""
    fitting = (name for name, own in BASELINES.items() if own.is_usual and role in own.roles)
    return tuple(name for name in fitting if timed or not BASELINES[name].needs_time)


PEERS = usual_baselines("label", timed=False)


def baseline_named(name: str) -> Learner:
    """It needs `Data` with canonical rows, and training bags whose outcomes differ."""
    return getattr(import_module(f"{__name__}.{BASELINES[name].module}"), name)
