"""The network: LSTM (32), dense (32), dense (128), output. One definition serves JAX and plain numpy."""

from collections.abc import Mapping
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy.special import softmax

from fpduck.core.arrays import Array, table, to_numpy

STATE, NARROW, WIDE = 32, 32, 128
ABSENT = -40.0  # the output bias of a class with no bag: too low for any gradient to move it
SCORED_AT_ONCE = 4_096

Weights = Mapping[str, Any]  # per layer, (inputs + 1, outputs): the last row is the bias


class Inputs(NamedTuple):
    readings: Array  # (b, length, channels)
    descriptors: Array  # (b, width) the second input; of width 0 except in the paper's baselines

    def take(self, at: Any) -> "Inputs":
        return Inputs(self.readings[at], self.descriptors[at])


def initial(inputs: Inputs, present: Array, random: np.random.Generator) -> Weights:
    """Glorot's uniform weights. `present` marks the classes that have bags."""
    width = inputs.descriptors.shape[1]
    shapes = {
        "lstm": (STATE + inputs.readings.shape[2], 4 * STATE),
        "narrow": (STATE, NARROW),
        "wide": (NARROW * (2 if width else 1), WIDE),
        "output": (WIDE, len(present)),
    } | ({"descriptors": (width, NARROW)} if width else {})
    weights = {}
    for layer, (rows, columns) in shapes.items():
        drawn = random.uniform(-1, 1, (rows, columns)) * np.sqrt(6 / (rows + columns))
        weights[layer] = np.vstack([drawn, np.zeros(columns)]).astype(np.float32)
    weights["lstm"][-1, STATE : 2 * STATE] = 1  # the forget gate starts open
    weights["output"][:, ~present] = 0
    weights["output"][-1, ~present] = ABSENT
    return weights


def _loop(step: Any, state: Any, readings: Any) -> tuple[Any, None]:
    for reading in readings:
        state, _ = step(state, reading)
    return state, None


def logits(weights: Weights, inputs: Inputs, xp: ModuleType = np, scan: Any = _loop) -> Any:
    ones = xp.ones((len(inputs.readings), 1), inputs.readings.dtype)

    def dense(layer: str, *parts: Any) -> Any:
        # Added apart, a bias has a sum for its gradient, which XLA rounds differently on more cores.
        return xp.hstack([*parts, ones]) @ weights[layer]

    def step(state: Any, reading: Any) -> Any:
        output, memory = state
        enter, forget, leave, new = xp.split(dense("lstm", output, reading), 4, axis=1)
        enter, forget, leave = (0.5 + 0.5 * xp.tanh(0.5 * gate) for gate in (enter, forget, leave))
        memory = forget * memory + enter * xp.tanh(new)
        return (leave * xp.tanh(memory), memory), None

    blank = xp.zeros((len(ones), STATE), ones.dtype)
    (output, _), _ = scan(step, (blank, blank), inputs.readings.swapaxes(0, 1))
    branches = [xp.maximum(dense("narrow", output), 0)]
    if "descriptors" in weights:
        branches.append(xp.maximum(dense("descriptors", inputs.descriptors), 0))
    return dense("output", xp.maximum(dense("wide", *branches), 0))


def probabilities(weights: Weights, inputs: Inputs) -> Array:
    """In double precision, so that a bag's figures do not depend on the bags scored with it."""
    weights = {layer: np.asarray(values, float) for layer, values in weights.items()}
    starts = range(0, len(inputs.readings), SCORED_AT_ONCE)
    parts = [logits(weights, inputs.take(slice(start, start + SCORED_AT_ONCE))) for start in starts]
    return softmax(np.concatenate(parts), axis=1)


def to_table(networks: list[Weights]) -> pa.Table:
    """A row per weight."""
    layers = [(number, *layer) for number, weights in enumerate(networks) for layer in weights.items()]
    sizes = [values.size for *_, values in layers]
    places = np.hstack([np.indices(values.shape).reshape(2, -1) for *_, values in layers]).astype(np.int32)
    return table(
        {
            "network": np.repeat([number for number, *_ in layers], sizes),
            "layer": np.repeat([name for _, name, _ in layers], sizes),
            "input": places[0],
            "output": places[1],
            "weight": np.concatenate([values.ravel() for *_, values in layers]),
        }
    )


def from_table(stored: pa.Table) -> list[Weights]:
    number, row, column, weight = (
        to_numpy(stored[name]) for name in ("network", "input", "output", "weight")
    )
    networks: list[dict[str, Array]] = [{} for _ in range(number[-1] + 1)]
    starts = np.flatnonzero((row == 0) & (column == 0)).tolist()
    for start, stop in zip(starts, [*starts[1:], len(weight)]):
        networks[number[start]][stored["layer"][start].as_py()] = weight[start:stop].reshape(
            row[stop - 1] + 1, -1
        )
    return list(networks)
