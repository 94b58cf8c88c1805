"""What every kind of matrix offers, and how exactly."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from ..devices.constants import EPS
from ..errors import InputError
from .entries import EntryStats

TILE_PRECISION = 1e-6  # the relative error that an eigenvalue found on tiles may have


def margin(m: int) -> float:
    """More than rounding and the dense solvers can move an eigenvalue of m rows, as a fraction of the trace."""
    return 1e-12 + 8 * m * EPS


def not_semidefinite(kernel: str) -> InputError:
    return InputError(f"the kernel {kernel!r} is not positive semidefinite: its matrix has a negative eigenvalue.")


class Estimate(NamedTuple):
    value: float
    error: float  # the most that it is thought to be off by


class Matrix(Protocol):
    """A symmetric matrix, as quantities see it. It is made on first use, and remembers what was found of it.

    `DenseMatrix` can do more. schedule/costs.py says which quantities tiles can give.
    """

    def leading(self, m: int) -> "Matrix":
        """The block of its first m rows and columns, which shares its entries and its factor."""

    def times(self, factor: float) -> "Matrix":
        """The same matrix, scaled."""

    def trace(self) -> float: ...

    def norm(self) -> float:
        """The largest absolute value of an eigenvalue."""

    def smallest(self) -> float:
        """The smallest eigenvalue of a semidefinite matrix, or 0 if that is at most m·eps·`norm()`."""

    def smallest_error(self) -> float:
        """The solver's estimate of the absolute error of `smallest()`."""

    def entry_stats(self) -> EntryStats: ...

    def map_rows(self, function: Callable[[np.ndarray, int], np.ndarray]) -> list[np.ndarray]:
        """`function(rows, first_row)` for blocks of whole rows that cover the matrix, before any scaling."""
