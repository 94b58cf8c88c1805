"""The loss of the network f(x) = V·σ(Wx), and its gradient in Wx. One code serves float32 and float64."""

import math
from typing import Any

import numpy as np
from numba import boolean, float32, float64, int64

from .compiled import kernel, reads, writes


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


BACKPROPAGATE = {"float32": _compiled(float32), "float64": _compiled(float64)}
