"""Keeping work at a scale of order 1, and refusing what float64 cannot hold.

A Gram matrix scales as ‖w‖^(2·degree−2). Its entries can be far from 1 and still be ordinary floats, while their
squares overflow or vanish. So whatever squares them first divides them by a unit of about their size.
"""

import math
import sys
from collections.abc import Callable
from fractions import Fraction

import numpy as np

SMALLEST, LARGEST = sys.float_info.min, sys.float_info.max
_ORDINARY = 2.0**100  # sizes within this factor of 1 are left as they are


class OutOfRange(FloatingPointError):
    """One value is beyond float64, although the matrices and weights behind it are not."""


def _beyond(what: str, size: float | Fraction) -> str:
    if -1 < size < 1:
        return f"{what} underflowed float64; scale the weights up or lower the degree"
    return f"{what} overflowed float64; scale the weights down or lower the degree"


def check_size(what: str, size: float | Fraction) -> None:
    """Refuse a matrix whose size, which should be positive, is not a normal float."""
    if not SMALLEST <= size <= LARGEST:
        raise FloatingPointError(_beyond(what, size))


def check_finite(what: str, value: float) -> None:
    if not math.isfinite(value):
        raise FloatingPointError(_beyond(what, value))


def as_float(what: str, value: Fraction) -> float:
    """Round a value that was kept as a fraction, whose range has no limit."""
    if value and not SMALLEST <= abs(value) <= LARGEST:
        raise OutOfRange(_beyond(what, value))
    return float(value)


def unit_of(size: float) -> float:
    """What to divide by to bring this size near 1: a power of four, so that dividing by it or its root is exact."""
    if size == 0 or 1 / _ORDINARY < size < _ORDINARY:
        return 1.0
    return 4.0 ** ((math.frexp(size)[1] - 1) // 2)


def divided(operator: Callable[[np.ndarray], np.ndarray], unit: float) -> Callable[[np.ndarray], np.ndarray]:
    """A linear operator over `unit`. Half of the division comes first, so that no step leaves the range of floats."""
    root = math.sqrt(unit)
    return operator if unit == 1 else lambda v: operator(v / root) / root


def powers(lengths: np.ndarray, power: int) -> tuple[np.ndarray, Fraction]:
    """`lengths**power` as numbers of at most 1, and the factor that they leave out. A zero length gives 0."""
    if not power or not lengths.any():
        return (lengths > 0).astype(float), Fraction(1)
    longest = float(lengths.max())
    check_finite("a weight's length", longest)
    return (lengths / longest) ** power, Fraction(longest) ** power
