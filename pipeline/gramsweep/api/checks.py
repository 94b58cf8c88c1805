"""Checks of the numbers that users pass to the array functions."""

from numbers import Integral, Real

from ..errors import InputError
from ..model.model import MOST_FACTOR


def whole(name: str, value: int, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= value <= high:
        raise InputError(f"{name} must be a whole number from {low} to {high:,}, not {value!r}.")
    return int(value)


def number(name: str, value: float, may_be_zero: bool = False) -> float:
    """One of a model's factors."""
    low = 0 if may_be_zero else 1 / MOST_FACTOR
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= value <= MOST_FACTOR:
        raise InputError(f"{name} must be a number from {low:g} to {MOST_FACTOR:g}, not {value!r}.")
    return abs(float(value))  # and never −0
