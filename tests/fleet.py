"""Generated units whose truth is known, for the default rule's properties."""

import numpy as np
import pandas as pd

import fpduck

SENSORS = ["press", "temp", "vib"]
ROLES = {"bag": "unit", "factors": ["mode"], "features": SENSORS}


def units(count=400, seed=0, share=0.3, hotter=0.0, rows=24):
    """Failing units run `hotter`. The mode moves every sensor by two of its rows' standard deviations."""
    random = np.random.default_rng(seed)
    failing = random.random(count) < share
    sizes = rows(failing, random) if callable(rows) else np.full(count, rows)
    unit = np.repeat(np.arange(count), sizes)
    mode = random.integers(0, 3, len(unit))
    x = random.normal(size=(len(unit), 3)) + 0.3 * random.normal(size=(count, 3))[unit] + 2 * mode[:, None]
    table = pd.DataFrame(x + np.array([22, 20, 5]), columns=SENSORS)
    return table.assign(
        unit=unit,
        failing=failing[unit],
        mode=np.array(["low", "mid", "high"])[mode],
        temp=table["temp"] + hotter * failing[unit],
        day=np.arange(len(unit)) - (np.cumsum(sizes) - sizes)[unit],
    )


def fit(con, table, **arguments):
    outcome = {} if "target" in arguments else {"label": "failing"}
    return fpduck.fit(con, "m", table, **ROLES | outcome | arguments).df().iloc[0]


def risk(con, table):
    return fpduck.predict(con, "m", table, positive=True, keep=["failing"]).df()


def sure_and_wrong(con, table):
    found = risk(con, table)
    wrong = np.where(
        found["failing"], found["positive_probability"] < 0.1, found["positive_probability"] > 0.9
    )
    return np.mean(wrong & (found["status"] == "ok"))
