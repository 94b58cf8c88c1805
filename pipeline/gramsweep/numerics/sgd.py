"""Minibatch SGD with momentum, on the mean loss plus a multiple of R(W)."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
from numba import float32, float64, int64

from . import sparse
from .compiled import kernel, reads, writes
from .network import Model, Pass
from .penalty import Penalty

if TYPE_CHECKING:
    from .training import Recipe

_BLOWN_UP = 1e6  # times the loss at the start


class Diverged(ArithmeticError):
    """The loss grew without limit."""


def _gather(X: np.ndarray, Y: np.ndarray, picks: np.ndarray, inputs: np.ndarray, targets: np.ndarray) -> None:
    for i, pick in enumerate(picks):
        for j in range(X.shape[1]):
            inputs[i, j] = X[pick, j]
        for j in range(Y.shape[1]):
            targets[i, j] = Y[pick, j]


def _move(W: np.ndarray, velocity: np.ndarray, rate: float, momentum: float) -> None:
    """Move W, and damp the velocity ready for the next gradient."""
    real = W.dtype.type
    step, damping, zero, tiny = real(rate), real(momentum), real(0), real(1e-30)
    for i in range(len(W)):
        W[i] -= step * velocity[i]
        # An idle entry would decay into subnormal numbers and stay there, which many CPUs are slow at.
        velocity[i] = zero if abs(velocity[i]) < tiny else damping * velocity[i]


def _compiled(real: Any) -> tuple[Any, Any]:
    gather = kernel(reads(real, 2), reads(real, 2), reads(int64, 1), writes(real, 2), writes(real, 2))(_gather)
    return gather, kernel(writes(real, 1), writes(real, 1), float64, float64)(_move)


_KERNELS = {"float32": _compiled(float32), "float64": _compiled(float64)}


class Descent:
    """Steps of velocity ← momentum·velocity + gradient, W ← W − rate·velocity, in the precision of X."""

    def __init__(self, model: Model, recipe: "Recipe", W: np.ndarray, X: np.ndarray, Y: np.ndarray) -> None:
        W_T, self.batch = np.array(W.T, X.dtype, order="C"), min(recipe.batch, len(X))
        self._X, self._Y = X, np.ascontiguousarray(Y, X.dtype)
        self.W, velocity = W_T.T, np.zeros_like(W_T)
        skip_zeros = sparse.pays(X, len(W), self.batch)
        self._pass = Pass(model, W_T, velocity, np.zeros(len(W)), self.batch, 1 / self.batch, skip_zeros)
        self._penalty = Penalty(W_T, velocity, model.degree, recipe.penalty) if recipe.penalty else None
        self._gather, self._move = _KERNELS[X.dtype.name]
        self._motion = W_T.ravel(), velocity.ravel(), recipe.rate, recipe.momentum

    def loss(self, picks: np.ndarray) -> float:
        """The mean loss of a batch of rows, without the penalty."""
        self._gather(self._X, self._Y, picks, self._pass.X, self._pass.Y)
        return self._pass.forward() / self.batch

    def step(self, picks: np.ndarray) -> float:
        """Take a step on a batch of rows, and return its loss before the step."""
        loss = self.loss(picks)
        self._pass.backward()
        if self._penalty:
            self._penalty()
        self._move(*self._motion)
        return loss


def batches(rng: np.random.Generator, m: int, batch: int) -> Iterator[np.ndarray]:
    """Endless batches of rows, from a fresh permutation each epoch. Rows that do not fill a batch sit it out."""
    while True:
        yield from rng.permutation(m)[: m - m % batch].reshape(-1, batch)


def descend(
    model: Model, recipe: "Recipe", W: np.ndarray, X: np.ndarray, Y: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Train from W, and return the weights in float64."""
    descent = Descent(model, recipe, W, X, Y)
    first = np.arange(descent.batch)
    start = descent.loss(first) + Y.shape[1] * float(np.abs(Y).max()) ** 2
    if not math.isfinite(start):
        raise Diverged(f"the loss overflows before the first step, at init = {recipe.init:g}. Lower init.")
    limit, taken = _BLOWN_UP * start, 0
    for picks in islice(batches(rng, len(X), descent.batch), recipe.steps):
        if not descent.step(picks) <= limit:
            break
        taken += 1
    if taken < recipe.steps or not descent.loss(first) <= limit or not np.isfinite(descent.W).all():
        raise Diverged(f"training diverged after {taken:,} steps at rate = {recipe.rate:g}. Lower the rate.")
    return descent.W.astype(float, order="C")
