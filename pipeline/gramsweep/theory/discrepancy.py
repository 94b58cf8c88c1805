"""The L2 discrepancy and the regulariser R (Theorem 8), from sums over pairs of weights.

A unit counts in the kernel with the mass ‖w‖^(2·degree−2), and a dead one not at all. Products of two masses can be
beyond float64 when L2 is not, so the sums are kept as fractions.
"""

import math
from fractions import Fraction

import numpy as np

from ..devices import Backend
from ..model.moments import kernel_peak
from ..scales import as_float, powers
from .mercer import mean_square_kernel


def pair_sum(backend: Backend, U: np.ndarray, lengths: np.ndarray, degree: int, start: int = 0) -> Fraction:
    """Σ k(w_i, w_j)² over i ≥ start and j < i, given `polar(W)`. Consecutive stretches of rows add up to the whole."""
    masses, heaviest = powers(lengths, 2 * degree - 2)
    return Fraction(backend.pair_sum(backend.xp.asarray(U), backend.xp.asarray(masses), degree, start)) * heaviest**2


def l2(pairs: Fraction, lengths: np.ndarray, d: int, degree: int) -> float:
    """L2(W), not squared, from `pair_sum` and the lengths of the rows."""
    masses, heaviest = powers(lengths, 2 * degree - 2)
    diagonal = Fraction(kernel_peak(d, degree) ** 2 * (masses @ masses)) * heaviest**2
    mean_mass = Fraction(masses.mean()) * heaviest
    square = (2 * pairs + diagonal) / len(lengths) ** 2 - (2 * mean_mass - 1) * Fraction(mean_square_kernel(d, degree))
    unit = max(heaviest, Fraction(1))
    return as_float("l2_discrepancy", Fraction(math.sqrt(max(float(square / unit**2), 0.0))) * unit)
