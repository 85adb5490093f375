"""The table of calls. Each is declared once, as its Python twin; `declare.py` says how."""

from fpduck.api.algebra import composition, join, partition, project, union, views, windows
from fpduck.api.declare import Names, Options, Source
from fpduck.api.exploring import (
    archetypoids,
    association,
    manova,
    normality,
    pareto,
    simulate,
    simulate_fleet,
)
from fpduck.api.fitting import drop, export, fit, history, import_, models, promote, restore, update
from fpduck.api.judging import (
    backtest,
    class_metrics,
    compare,
    confusion,
    cross_validate,
    evaluate,
    thresholds,
)
from fpduck.api.monitoring import drift
from fpduck.api.predicting import anomalies, details, effects, explain, fingerprints, predict, scores
from fpduck.api.summarising import cells, features
from fpduck.engine.invoke import read, reading
