"""The L2 discrepancy and the regulariser R (Theorem 8), from one sum over pairs of weights."""

import math

import numpy as np

from .backend import Backend
from .mercer import mean_square_kernel
from .moments import kernel_peak


def masses(lengths: np.ndarray, degree: int) -> np.ndarray:
    """What each unit contributes to the kernel: ‖w‖^(2·degree−2), and nothing if it is dead."""
    return np.where(lengths > 0, lengths ** (2 * degree - 2), 0.0)


def pair_sum(backend: Backend, U: np.ndarray, lengths: np.ndarray, degree: int, start: int = 0) -> float:
    """Σ k(w_i, w_j)² over i ≥ start and j < i, given `polar(W)`. Consecutive stretches of rows add up to the whole."""
    return backend.pair_sum(backend.xp.asarray(U), backend.xp.asarray(masses(lengths, degree)), degree, start)


def l2(pairs: float, lengths: np.ndarray, d: int, degree: int) -> float:
    """L2(W), not squared, from `pair_sum` and the lengths of the rows."""
    mass, n = masses(lengths, degree), len(lengths)
    mean_square = (2 * pairs + kernel_peak(d, degree) ** 2 * (mass @ mass)) / n**2
    return math.sqrt(max(mean_square - (2 * mass.mean() - 1) * mean_square_kernel(d, degree), 0.0))
