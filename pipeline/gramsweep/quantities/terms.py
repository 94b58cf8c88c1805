"""Appendix C's terms, measured, to show which step from equation 42 to 55 is loose."""

import math
from fractions import Fraction

from ..matrix.entries import EntryStats
from ..matrix.interface import Matrix
from ..scales import as_float
from .registry import ingredient, quantity


@ingredient()
def error_stats(kernel_errors: Matrix) -> EntryStats:
    return kernel_errors.entry_stats()


def _out_of_unit(name: str, value: float, stats: EntryStats, power: int) -> float:
    return as_float(name, Fraction(value) * Fraction(stats.unit) ** power)


@quantity("coherence of the inputs")
def coherence(cosines: Matrix, m: int) -> float:
    """The largest absolute cosine between two inputs. NaN for one input."""
    stats = cosines.entry_stats()
    return min(stats.largest * stats.unit, 1.0) if m > 1 else math.nan


@quantity("U-statistic")
def u_statistic(error_stats: EntryStats, m: int) -> float:
    """U of equation 45: the mean of E_ij² over i ≠ j, where E_ij is the kernel's error (39). NaN for one input."""
    return _out_of_unit("u_statistic", error_stats.squares / math.comb(m, 2), error_stats, 2) if m > 1 else math.nan


@quantity("largest kernel error B")
def kernel_error_max(error_stats: EntryStats) -> float:
    """B of equation 47: the largest |E_ij|, the diagonal included."""
    return _out_of_unit("kernel_error_max", max(error_stats.largest, error_stats.diagonal), error_stats, 1)


@quantity("kernel error variance Σ²")
def kernel_error_variance(error_stats: EntryStats, m: int) -> float:
    """Σ² of equation 46: the variance of E_ij² over i ≠ j. NaN for one input."""
    if m == 1:
        return math.nan
    pairs = math.comb(m, 2)
    variance = max(error_stats.fourths / pairs - (error_stats.squares / pairs) ** 2, 0.0)
    return _out_of_unit("kernel_error_variance", variance, error_stats, 4)
