"""A small table of plants that every method can learn, and ways to compare verdicts."""

import numpy as np
import pandas as pd
import pytest

import fpduck
from fpduck.methods import METHODS, method_named

ROLES = {"bag": "plant", "label": "segment", "factors": ["machine", "shift"], "features": ["speed", "waste"]}
# Less work for the slow methods. A method that is not here runs with its defaults.
QUICK = {
    "forest": {"trees": 30, "tries": 2, "folds": 2, "outer_folds": 2},
    "pareto": {"epochs": 12, "folds": 2, "learning_rate": 0.02},
}


def plants(bags=36, rows=24, seed=0, first=0, classes="ABC"):
    """The machine moves the readings far more than the segment does."""
    random = np.random.default_rng(seed)
    plant = np.repeat(np.arange(first, first + bags), rows)
    segment = plant % len(classes)
    machine = random.integers(0, 2, len(plant))
    return pd.DataFrame(
        {
            "plant": [f"P{number:03}" for number in plant],
            "segment": np.array(list(classes))[segment],
            "machine": np.array(["press", "lathe"])[machine],
            "shift": np.array(["day", "night"])[random.integers(0, 2, len(plant))],
            "speed": 100 + 40 * machine + 2.0 * segment + random.normal(size=len(plant)),
            "waste": 20 - 15 * machine - 1.5 * (segment == 1) + random.normal(size=len(plant)),
            "hour": np.tile(np.arange(rows), bags),
        }
    )


def methods(*abilities):
    """Runs a test for each registered method that says it can do all of these."""
    able = [name for name in METHODS if set(abilities) <= method_named(name).can]
    return pytest.mark.parametrize("method", able)


def options_for(method, **more):
    return {**QUICK.get(method, {}), **more}


def roles_for(method):
    return {**ROLES, "time": "hour"} if method_named(method).needs == "sequences" else ROLES


def fit(con, source, method="evidence", model="m", options=None, **roles):
    """What fp_fit returned, as a dict."""
    options = options_for(method, **(options or {}))
    return rows_of(
        fpduck.fit(con, model, source, method=method, options=options, **roles_for(method) | roles)
    )[0]


def rows_of(relation):
    return [dict(zip(relation.columns, row)) for row in relation.fetchall()]


def predict(con, source, model="m", **arguments):
    return rows_of(fpduck.predict(con, model, source, **arguments))


def column(rows, name):
    return [row[name] for row in rows]


def assert_same_verdicts(one, other, tolerance=1e-6):
    assert len(one) > 0
    assert column(one, "prediction") == column(other, "prediction")
    assert column(one, "probability") == pytest.approx(column(other, "probability"), abs=tolerance)


def refused(call, *words):
    """Asserts a refusal of one line with these words, and returns it."""
    with pytest.raises(fpduck.Error) as caught:
        call()
    message = str(caught.value)
    assert message.startswith("fpduck: ") and "\n" not in message and "internal fault" not in message
    for word in words:
        assert word in message
    return message
