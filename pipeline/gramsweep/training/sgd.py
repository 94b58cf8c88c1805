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


class Run:
    """Training from W, which can be read after any number of steps and then go on."""

    def __init__(
        self, model: Model, recipe: Recipe, W: np.ndarray, X: np.ndarray, Y: np.ndarray, rng: np.random.Generator
    ) -> None:
        self._descent, self._rate = Descent(model, recipe, W, X, Y), recipe.rate
        self._batches, self._first = batches(rng, len(X), self._descent.batch), np.arange(self._descent.batch)
        start = self._descent.loss(self._first) + Y.shape[1] * float(np.abs(Y).max()) ** 2
        if not math.isfinite(start):
            raise Diverged(f"the loss overflows before the first step, at init = {recipe.init:g}. Lower init.")
        self._limit, self.taken = _BLOWN_UP * start, 0

    def weights_after(self, steps: int) -> np.ndarray:
        """In float64. `steps` counts from the start, and may not be fewer than those `taken`."""
        descent = self._descent
        for picks in islice(self._batches, steps - self.taken):
            if not descent.step(picks) <= self._limit:
                break
            self.taken += 1
        if self.taken < steps or not descent.loss(self._first) <= self._limit or not np.isfinite(descent.W).all():
            raise Diverged(f"training diverged after {self.taken:,} steps at rate = {self._rate:g}. Lower the rate.")
        return descent.W.astype(float, order="C")
