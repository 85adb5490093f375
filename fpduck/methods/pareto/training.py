"""Trains one network: cross-entropy and Adam, stopped when bags that it does not train on stop improving."""

import os
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from threading import Event
from typing import Any

import numpy as np

from fpduck.core import progress
from fpduck.core.arrays import Array
from fpduck.core.errors import missing_extra
from fpduck.core.options import Options
from fpduck.methods.pareto.network import Inputs, Weights, initial, logits
from fpduck.methods.pareto.smote import balanced

try:
    import jax
    import optax
except ImportError as error:
    raise missing_extra("the method 'pareto'", "pareto") from error

BATCH, SMALL_BATCH = 512, 64  # a small table gets the second, or an epoch would be a step or two
EPOCH_EXAMPLES = 32_768  # at most: an epoch on a larger table is a new sample of it
VALIDATION_SHARE, FEWEST_VALIDATED, MOST_VALIDATED = 0.15, 5, 1_024  # of each class
PATIENCE = 8  # epochs without a better validation loss, which is noisy, before stopping
ADAM = optax.scale_by_adam()


@dataclass(frozen=True)
class Trained:
    weights: Weights
    bags: int
    epochs: int


# The matrices are too small to share out. Whole networks train side by side instead.
@partial(jax.jit, compiler_options={"xla_cpu_multi_thread_eigen": False})
def _step(
    weights: Weights, moments: Any, inputs: Inputs, label: Array, rate: float
) -> tuple[Weights, Any, Any]:
    """One step of Adam, and each example's loss before it. With rate 0 it only measures."""

    def loss(weights: Weights) -> Any:
        scores = logits(weights, inputs, jax.numpy, jax.lax.scan)
        losses = optax.softmax_cross_entropy_with_integer_labels(scores, label)
        return losses.mean(), losses

    gradient, losses = jax.grad(loss, has_aux=True)(weights)
    direction, moments = ADAM.update(gradient, moments)
    return jax.tree.map(lambda weight, move: weight - rate * move, weights, direction), moments, losses


def train_all(
    inputs: Inputs, label: Array, classes: int, jobs: list[Array], options: Options
) -> list[Trained]:
    """A network for each set of bags, given by their positions."""
    abandoned = Event()
    with (
        progress.counting("Pareto networks", options["epochs"] * len(jobs), "epoch") as bar,
        ThreadPoolExecutor(os.cpu_count()) as workers,
    ):

        def advance(epochs: int) -> None:
            if abandoned.is_set():
                raise CancelledError
            bar.update(epochs)

        try:
            return list(
                workers.map(lambda bags: _train(inputs, label, classes, bags, options, advance), jobs)
            )
        finally:
            abandoned.set()


def _train(
    inputs: Inputs,
    label: Array,
    classes: int,
    bags: Array,
    options: Options,
    advance: Callable[[int], object],
) -> Trained:
    random = np.random.default_rng(options["seed"])
    batch = BATCH if len(label) >= 2 * BATCH else SMALL_BATCH
    validation = _validation_bags(label, bags, random)
    examples = balanced(inputs, label, np.setdiff1d(bags, validation), random)
    weights = initial(inputs, np.bincount(label[bags], minlength=classes) > 0, random)
    zeros = {layer: np.zeros_like(values) for layer, values in weights.items()}
    moments = optax.ScaleByAdamState(np.zeros((), np.int32), zeros, zeros)
    importance = (
        1 / np.bincount(label[validation])[label[validation]]
    )  # each class counts alike, as in training

    best, best_loss, best_epoch, epoch = weights, np.inf, 0, 0
    while epoch < options["epochs"] and epoch - best_epoch < PATIENCE:
        for at in _batches(random.permutation(len(examples.start))[:EPOCH_EXAMPLES], batch):
            chosen = examples.inputs(inputs, at), label[examples.start[at]]
            weights, moments, _ = _step(weights, moments, *chosen, options["learning_rate"])
        losses = [
            _step(weights, moments, inputs.take(at), label[at], 0.0)[2] for at in _batches(validation, batch)
        ]
        loss = float(np.ravel(losses)[: len(validation)] @ importance) if len(validation) else -np.inf
        epoch += 1
        if loss <= best_loss:
            best, best_loss, best_epoch = weights, loss, epoch
        advance(1)
    advance(options["epochs"] - epoch)
    return Trained({layer: np.asarray(values) for layer, values in best.items()}, len(bags), best_epoch)


def _batches(order: Array, size: int) -> Array:
    """The last is filled up from the start, since each new shape is compiled anew."""
    return np.resize(order, (-(-len(order) // size), size))


def _validation_bags(label: Array, bags: Array, random: np.random.Generator) -> Array:
    """The bags that decide when to stop: none, unless two classes can spare enough."""
    parts = [random.permutation(bags[label[bags] == k]) for k in np.unique(label[bags])]
    parts = [part[: min(int(VALIDATION_SHARE * len(part)), MOST_VALIDATED)] for part in parts]
    return np.concatenate(parts) if sum(len(part) >= FEWEST_VALIDATED for part in parts) > 1 else bags[:0]
