"""What every kind of matrix offers, and how exactly."""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from ..devices.constants import EPS
from ..errors import InputError
from ..model.inputs import Inputs
from .entries import EntryStats
from .floor import Floor

Product = Callable[[np.ndarray], np.ndarray]  # with a matrix; it takes and returns vectors as rows
TILE_PRECISION = 1e-6  # the relative error that an eigenvalue found on tiles may have
TILE_RESIDUAL = 1e-6  # and the relative residual of each column that is solved for there
TILE_DOUBT = 1e-6  # more than the probability that any of the certificates behind one bound is wrong there


def margin(m: int) -> float:
    """More than rounding and the dense solvers can move an eigenvalue of m rows, as a fraction of the trace."""
    return 1e-12 + 8 * m * EPS


def not_semidefinite(kernel: str) -> InputError:
    return InputError(f"the kernel {kernel!r} is not positive semidefinite: its matrix has a negative eigenvalue.")


class Estimate(NamedTuple):
    value: float
    error: float  # the most that it is thought to be off by


class NoSolution(ArithmeticError):
    """An iteration did not converge. Its cell fails, and keeps its other values."""


class System(NamedTuple):
    """(A + ridge·I)·α = Y, for the leading block A that fits Y. Y may have no columns."""

    Y: np.ndarray
    ridge: float
    least_norm: bool = False  # if the matrix is singular, α is wanted all the same
    inverse: bool = False  # what needs the inverse's diagonal is wanted
    projections: bool = False


class Solution(NamedTuple):
    """What was not wanted may be None or NaN. A + ridge·I is singular if λ_min + ridge ≤ m·eps·λ_max."""

    coefficients: np.ndarray | None = None  # α
    quadratic: float = math.nan  # Σ Y∘α. This and the next two do not exist for a singular matrix
    log_determinant: float = math.nan
    inverse_diagonal: np.ndarray | None = None
    effective_dimension: float = math.nan
    projections: np.ndarray | None = None  # Y's squared components on the eigenvectors, from the largest


class Matrix(Protocol):
    """A symmetric matrix, as quantities see it. It is made on first use, and remembers what was found of it.

    `DenseMatrix` can do more. schedule/costs.py says which quantities tiles can give.
    """

    def leading(self, m: int) -> Matrix:
        """The block of its first m rows and columns, which shares its entries and its factor."""

    def times(self, factor: float) -> Matrix:
        """The same matrix, scaled."""

    def trace(self) -> float: ...

    def norm(self) -> float:
        """The largest absolute value of an eigenvalue."""

    def smallest(self) -> float:
        """The smallest eigenvalue of a semidefinite matrix, or 0 if that is at most m·eps·`norm()`."""

    def is_above(self, floor: Floor) -> bool:
        """Whether `smallest()` reaches the floor. This may be much cheaper to tell."""

    def smallest_error(self) -> float:
        """The solver's estimate of the absolute error of `smallest()`."""

    def certified_smallest(self, random: np.random.Generator) -> float:
        """A value that no eigenvalue lies below by more than `margin` of the trace. It is close to `smallest()`.

        On tiles the proof draws from `random`, and holds but for a chance of `TILE_DOUBT`.
        """

    def certified_norm(self, random: np.random.Generator) -> float:
        """A value just above `norm()` that the true norm is proved, likewise, not to pass."""

    def entry_stats(self) -> EntryStats: ...

    def multiply(self, V: np.ndarray, exactly: bool = False) -> np.ndarray:
        """V·A, for vectors as rows. Tiles may have been rounded, unless it is asked for `exactly`."""

    def frobenius_norm(self, centered: bool = False) -> float:
        """That of a semidefinite matrix; or of it once the means of its rows and columns are taken out."""

    def solve(self, systems: list[System]) -> list[Solution]:
        """They share what work they can. Tiles take one ridge at a time, and give only α and its `quadratic`."""

    def predict(self, rows: Inputs, coefficients: np.ndarray) -> np.ndarray:
        """Its kernel between other inputs and its own, times `coefficients`, which has a row for each of its own."""

    def map_rows(self, function: Callable[[np.ndarray, int], np.ndarray]) -> list[np.ndarray]:
        """`function(rows, first_row)` for blocks of whole rows that cover the matrix, before any scaling."""
