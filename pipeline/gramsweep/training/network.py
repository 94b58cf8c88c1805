"""The network f(x) = V·σ(Wx): passes through it, and how well it fits."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..devices import cpu
from ..devices.constants import EPS
from ..laws.targets import mistakes
from ..rows import polar


class Model(NamedTuple):
    """Everything about a network that training leaves alone."""

    V: np.ndarray  # (outputs, n), of ±1
    degree: int
    logistic: bool  # the loss is log(1 + exp(−yf)) rather than (f − y)²/2, summed over the outputs
    subgradient: float


class Pass:
    """A pass through the network for the examples put in `X` and `Y`, at whatever the (d, n) array `W_T` then holds.

    `forward()` returns their summed loss, and fills `F` and `slopes`, which is ∂loss/∂F. After it, `backward()` adds
    `weight` times that sum's gradient to `gradient_T`. A product with unit k is a kink if it is within `kinks[k]`.
    """

    def __init__(
        self,
        model: Model,
        W_T: np.ndarray,
        gradient_T: np.ndarray,
        kinks: np.ndarray,
        rows: int,
        weight: float = 1.0,
    ) -> None:
        (d, n), real = W_T.shape, W_T.dtype
        self.X, Z = np.empty((rows, d), real), np.empty((rows, n), real)
        self.Y, self.F, self.slopes = np.empty((3, rows, len(model.V)), real)
        V = np.ascontiguousarray(model.V, real)
        self._given = Z, self.Y, V, kinks.astype(real), *model[1:], weight, self.F, self.slopes
        self._kernel = cpu.backpropagation.BACKPROPAGATE[real.name]
        self._multiply = cpu.lapack.product(self.X, W_T, Z)
        self.backward = cpu.lapack.product(self.X, Z, gradient_T, "TN", add=True)

    def forward(self) -> float:
        self._multiply()
        return self._kernel(*self._given)


class Fit(NamedTuple):
    loss: float  # the mean over the examples
    error: float  # the fraction with the wrong sign, of those that have one; with several outputs, the wrong largest
    residual_norm: float  # of ∂loss/∂F over the number of examples
    gradient: np.ndarray | None  # of the mean loss


def measure(model: Model, W: np.ndarray, blocks: Iterable[tuple[np.ndarray, np.ndarray]], gradient: bool) -> Fit:
    """How well W fits blocks (X, Y) of unit inputs, in float64, with G_n's rules for kinks and dead units."""
    W_T, lengths, total = np.ascontiguousarray(W.T, float), polar(W)[1], np.zeros(W.T.shape)
    model = model._replace(V=model.V * (lengths > 0))
    count, sums, through = 0, np.zeros(4), None
    for X, Y in blocks:
        if through is None or len(through.X) != len(X):
            through = Pass(model, W_T, total, len(W_T) * EPS * lengths, len(X))
        through.X[:], through.Y[:] = X, Y
        loss, F = through.forward(), through.F
        wrong = mistakes(F, Y)
        sums += loss, int(wrong.sum()), len(wrong), np.vdot(through.slopes, through.slopes)
        count += len(X)
        if gradient:
            through.backward()
    losses, errors, judged, squares = sums.tolist()
    error = errors / judged if judged else math.nan
    return Fit(losses / count, error, math.sqrt(squares) / count, total.T / count if gradient else None)
