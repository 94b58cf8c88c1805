"""The parts of a step of SGD that are not matrix products."""

from typing import Any

import numpy as np
from numba import float32, float64, int64

from .compiled import kernel, reads, writes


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


GATHER_AND_MOVE = {"float32": _compiled(float32), "float64": _compiled(float64)}
