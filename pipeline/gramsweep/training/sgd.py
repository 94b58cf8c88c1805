"""Minibatch SGD with momentum, on the mean loss plus a multiple of R(W)."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..devices import cpu
from .network import Model, Pass

_BLOWN_UP = 1e6  # times the loss at the start


class Recipe(NamedTuple):
    penalty: float
    loss: str
    steps: int
    batch: int
    rate: float
    momentum: float
    init: float  # the length of the first weights, which are `uniform`'s


class Diverged(ArithmeticError):
    """The loss grew without limit."""


class Descent:
    """Steps of velocity ← momentum·velocity + gradient, W ← W − rate·velocity, in the precision of X."""

    def __init__(self, model: Model, recipe: Recipe, W: np.ndarray, X: np.ndarray, Y: np.ndarray) -> None:
        W_T, self.batch = np.array(W.T, X.dtype, order="C"), min(recipe.batch, len(X))
        self._X, self._Y = X, np.ascontiguousarray(Y, X.dtype)
        self.W, velocity = W_T.T, np.zeros_like(W_T)
        self._pass = Pass(model, W_T, velocity, np.zeros(len(W)), self.batch, 1 / self.batch)
        self._penalty = cpu.penalty.Penalty(W_T, velocity, model.degree, recipe.penalty) if recipe.penalty else None
        self._gather, self._move = cpu.steps.GATHER_AND_MOVE[X.dtype.name]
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
    model: Model, recipe: Recipe, W: np.ndarray, X: np.ndarray, Y: np.ndarray, rng: np.random.Generator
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
