"""Appendix C's terms, measured, to show which step from equation 42 to 55 is loose.

E_ij is the mean of σ′(w·x_i)σ′(w·x_j) over the weights, less its value in G (equation 39).
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from .registry import OF_INPUTS, quantity
from .spectra import GRAM

if TYPE_CHECKING:
    from .cell import Cell

_ERRORS = (*GRAM, "errors")


@quantity("coherence of the inputs", axes=OF_INPUTS, steps=("cosines", "coherence"))
def coherence(cell: Cell) -> float:
    """The largest |⟨x_i, x_j⟩| over i ≠ j. NaN for one input."""
    return min(cell.family.cosine_entries.largest[cell.m - 1], 1.0) if cell.m > 1 else math.nan


@quantity("U-statistic", steps=_ERRORS)
def u_statistic(cell: Cell) -> float:
    """U of equation 45: the mean of E_ij² over i ≠ j, where E_ij is the kernel's error (39). NaN for one input."""
    return cell.network.kernel_errors.squares[cell.m - 1] / math.comb(cell.m, 2) if cell.m > 1 else math.nan


@quantity("largest kernel error B", steps=_ERRORS)
def kernel_error_max(cell: Cell) -> float:
    """B of equation 47: the largest |E_ij|, the diagonal included."""
    errors = cell.network.kernel_errors
    return max(errors.largest[cell.m - 1], errors.diagonal[cell.m - 1])


@quantity("kernel error variance Σ²", steps=_ERRORS)
def kernel_error_variance(cell: Cell) -> float:
    """Σ² of equation 46: the variance of E_ij² over i ≠ j. NaN for one input."""
    if cell.m == 1:
        return math.nan
    return max(cell.network.kernel_errors.fourths[cell.m - 1] / math.comb(cell.m, 2) - cell["u_statistic"] ** 2, 0.0)
