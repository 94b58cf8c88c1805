"""The network f(x) = V·σ(Wx): its loss, and the loss's gradient in W. One code serves float32 and float64."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numba import boolean, float32, float64, int64

from .compiled import kernel, reads, writes
from .products import product
from .rows import EPS, polar
from .sparse import SparseBatch


class Model(NamedTuple):
    """Everything about a network that training leaves alone."""

    V: np.ndarray  # (outputs, n), of ±1
    degree: int
    logistic: bool  # the loss is log(1 + exp(−yf)) rather than (f − y)²/2, summed over the outputs
    subgradient: float


def _backpropagate(
    Z: np.ndarray,
    Y: np.ndarray,
    V: np.ndarray,
    kinks: np.ndarray,
    degree: int,
    logistic: bool,
    subgradient: float,
    weight: float,
    F: np.ndarray,
    slopes: np.ndarray,
) -> float:
    """From Z = XWᵀ, write the outputs F and ∂loss/∂F, replace Z by weight·∂loss/∂Z, and return the summed loss."""
    real, n = Z.dtype.type, Z.shape[1]
    zero, one, at_kink = real(0), real(1), real(subgradient)
    sigma, gate = np.empty(n, Z.dtype), np.empty(n, Z.dtype)
    total = 0.0
    for i in range(len(Z)):
        for k in range(n):
            z = Z[i, k]
            sigma[k] = zero if z <= kinks[k] else z  # in this order, NaN reaches the loss
            gate[k] = one if z > kinks[k] else (at_kink if z >= -kinks[k] else zero)
        for power in range(2, degree + 1):
            for k in range(n):
                gate[k] = real(power) * sigma[k]
                sigma[k] *= Z[i, k]
        for c in range(len(V)):
            f = zero
            for k in range(n):
                f += V[c, k] * sigma[k]
            F[i, c], y = f, float(Y[i, c])
            if logistic:
                small = math.exp(-abs(y * f))
                total += max(-y * f, 0.0) + math.log1p(small)
                slopes[i, c] = -y * (small if y * f > 0 else 1.0) / (1 + small)
            else:
                total += (f - y) ** 2 / 2
                slopes[i, c] = f - y
        for c in range(len(V)):
            slope = real(weight * slopes[i, c])
            for k in range(n):
                Z[i, k] = (Z[i, k] if c else zero) + slope * V[c, k] * gate[k]
    return total


def _compiled(real: Any) -> Any:
    given = writes(real, 2), reads(real, 2), reads(real, 2), reads(real, 1), int64, boolean, float64, float64
    return kernel(*given, writes(real, 2), writes(real, 2), reorder=True)(_backpropagate)


_KERNELS = {"float32": _compiled(float32), "float64": _compiled(float64)}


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
        sparse: bool = False,
    ) -> None:
        (d, n), real = W_T.shape, W_T.dtype
        self.X, Z = np.empty((rows, d), real), np.empty((rows, n), real)
        self.Y, self.F, self.slopes = np.empty((3, rows, len(model.V)), real)
        V = np.ascontiguousarray(model.V, real)
        self._given = Z, self.Y, V, kinks.astype(real), *model[1:], weight, self.F, self.slopes
        self._kernel = _KERNELS[real.name]
        self._multiply, self.backward = product(self.X, W_T, Z), product(self.X, Z, gradient_T, "TN", add=True)
        if sparse:
            batch = SparseBatch(self.X, W_T, Z, gradient_T)
            self._multiply, self.backward = batch.forward, batch.backward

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
        wrong = ((F > 0) != (Y > 0))[Y != 0] if Y.shape[1] == 1 else F.argmax(axis=1) != Y.argmax(axis=1)
        sums += loss, int(wrong.sum()), len(wrong), np.vdot(through.slopes, through.slopes)
        count += len(X)
        if gradient:
            through.backward()
    losses, errors, judged, squares = sums.tolist()
    error = errors / judged if judged else math.nan
    return Fit(losses / count, error, math.sqrt(squares) / count, total.T / count if gradient else None)
