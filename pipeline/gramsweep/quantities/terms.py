"""Appendix C's terms, measured, to show which step from equation 42 to 55 is loose.

E_ij is the mean of σ′(w·x_i)σ′(w·x_j) over the weights, less its value in G (equation 39).
"""

from __future__ import annotations

import math
from fractions import Fraction
from typing import TYPE_CHECKING

import numpy as np

from ..numerics.scales import as_float
from .registry import OF_INPUTS, quantity
from .spectra import GRAM

if TYPE_CHECKING:
    from .cell import Cell

_ERRORS = (*GRAM, "errors")


@quantity("coherence of the inputs", axes=OF_INPUTS, steps=("cosines", "coherence"))
def coherence(cell: Cell) -> float:
    """The largest |⟨x_i, x_j⟩| over i ≠ j. NaN for one input."""
    return min(cell.family.cosine_entries.largest[cell.m - 1], 1.0) if cell.m > 1 else math.nan


def _rescaled(cell: Cell, name: str, value: float, power: int) -> float:
    """Take a statistic of this power of the kernel's errors out of their unit."""
    return as_float(name, Fraction(value) * Fraction(cell.network.error_unit) ** power)


def _mean(cell: Cell, sums: np.ndarray) -> float:
    """Over the cell's pairs of inputs."""
    return sums[cell.m - 1] / math.comb(cell.m, 2)


@quantity("U-statistic", steps=_ERRORS)
def u_statistic(cell: Cell) -> float:
    """U of equation 45: the mean of E_ij² over i ≠ j, where E_ij is the kernel's error (39). NaN for one input."""
    if cell.m == 1:
        return math.nan
    return _rescaled(cell, "u_statistic", _mean(cell, cell.network.kernel_errors.squares), 2)


@quantity("largest kernel error B", steps=_ERRORS)
def kernel_error_max(cell: Cell) -> float:
    """B of equation 47: the largest |E_ij|, the diagonal included."""
    errors = cell.network.kernel_errors
    return _rescaled(cell, "kernel_error_max", max(errors.largest[cell.m - 1], errors.diagonal[cell.m - 1]), 1)


@quantity("kernel error variance Σ²", steps=_ERRORS)
def kernel_error_variance(cell: Cell) -> float:
    """Σ² of equation 46: the variance of E_ij² over i ≠ j. NaN for one input."""
    if cell.m == 1:
        return math.nan
    errors = cell.network.kernel_errors
    variance = max(_mean(cell, errors.fourths) - _mean(cell, errors.squares) ** 2, 0.0)
    return _rescaled(cell, "kernel_error_variance", variance, 4)
