"""Eigenvalues of the leading blocks of a symmetric matrix, each by the cheapest route that is exact enough."""

import math
from collections.abc import Callable

import numpy as np

from .backend import Array, Backend, load
from .lanczos import Tolerance, extreme
from .lazy import lazy
from .rows import EPS, margin
from .scales import SMALLEST, check_finite, check_size, divided, unit_of

_DUAL_BELOW = 0.8  # the ratio of rank to rows
_OF_LARGEST = 2e-13  # an iterative eigenvalue's residual, as a fraction of the largest eigenvalue
_OF_ITSELF = 1e-7  # and of itself; the error is about the square of this


class Semidefinite:
    """A positive semidefinite matrix that is built only if needed, with a known ceiling on its rank.

    On the CPU, only its lower triangle is read. An eigenvalue at or below m·eps·λ_max is 0 on every route.
    `dual(m)` is a matrix of at most `rank` rows, with the same non-zero eigenvalues as the leading block of m.
    `is_zero(m)` says whether that block is truly zero, when it may only have underflowed.
    """

    def __init__(
        self,
        backend: Backend,
        build: Callable[[], Array],
        rank: float = math.inf,
        dual: Callable[[int], Array] | None = None,
        is_zero: Callable[[int], bool] = lambda m: True,
    ) -> None:
        self.backend, self._build, self._rank, self._dual, self._is_zero = backend, build, rank, dual, is_zero
        self._spectra: dict[int, np.ndarray] = {}
        self._smallest: dict[int, float] = {}
        self._largest: dict[int, float] = {}
        self._certified: dict[int, float] = {}
        self._ceilings: dict[int, float] = {}

    @lazy
    def matrix(self) -> Array:
        return self._build()

    @lazy
    def factor(self) -> tuple[Array, int]:
        """One Cholesky factor serves every leading block."""
        return self.backend.cholesky(self.matrix, int(min(len(self.matrix), self._rank)))

    @lazy
    def _copied(self) -> "Semidefinite":
        backend, matrix = self.backend, self.matrix
        return Semidefinite(load("cpu"), lambda: backend.to_host(matrix), self._rank)

    @property
    def on_cpu(self) -> "Semidefinite":
        return self if self.backend.xp is np else self._copied

    def eigenvalues(self, m: int) -> np.ndarray:
        """The whole spectrum, descending."""
        if m not in self._spectra:
            A = self._dual(m) if self._dual and self._rank < _DUAL_BELOW * m else self.matrix
            values, size = np.zeros(m), min(m, len(A))
            values[:size] = _all_eigenvalues(self.backend, A, size)[::-1]
            self._check(values[0], m)
            values[values <= m * EPS * values[0]] = 0
            values[int(min(m, self._rank)) :] = 0
            self._spectra[m] = values
        return self._spectra[m]

    def largest(self, m: int) -> float:
        if m not in self._largest:
            value = None
            if m > self.backend.DENSE_BELOW and m not in self._spectra:
                unit = unit_of(self.size(m)[1])
                operator = divided(self.backend.multiplier(self.matrix, m), unit)
                value = extreme(operator, m, Tolerance(_OF_LARGEST), False)
            self._largest[m] = float(self.eigenvalues(m)[0]) if value is None else value * unit
        return self._largest[m]

    def smallest(self, m: int) -> float:
        if m > self._rank:
            return 0.0
        if m not in self._smallest:
            value = None
            if m > self.backend.DENSE_BELOW and m not in self._spectra:
                value = self._invert(m)
            self._smallest[m] = float(self.eigenvalues(m)[-1]) if value is None else value
        return self._smallest[m]

    def smallest_error(self, m: int) -> float:
        """What `smallest` may be off by: the residual at which Lanczos stops, and rounding."""
        if m > self._rank:
            return 0.0
        value, top = self.smallest(m), self.largest(m)
        return min(_OF_ITSELF * value, _OF_LARGEST * top) + math.sqrt(m) * EPS * top if value else m * EPS * top

    def certified(self, m: int) -> float | None:
        """`smallest`, once it is proved that no eigenvalue lies further below it than `margin`.

        An iteration can settle on the wrong eigenvalue, so a shifted Cholesky factorisation has to exist.
        """
        if m not in self._certified:
            value = self.smallest(m)
            if value and m not in self._spectra:
                shifted = self.matrix[:m, :m].copy()
                shifted.ravel()[:: m + 1] -= value - margin(m) * self.size(m)[1] / 2
                if self.backend.cholesky(shifted, m)[1] < m:
                    value = float(self.eigenvalues(m)[-1])
            self._certified[m] = value
        return self._certified[m]

    def ceiling(self, m: int) -> float:
        """A value just above `largest` that no eigenvalue passes, by a factorisation as for `certified`."""
        if m not in self._ceilings:
            value = self.largest(m)
            signs = () if m in self._spectra else (1,)
            self._ceilings[m] = _ceiling(self.backend, self.matrix, m, value, value, signs)
        return self._ceilings[m]

    def _check(self, size: float, m: int) -> None:
        if size or not self._is_zero(m):
            check_size("the Gram matrix", size)

    def _invert(self, m: int) -> float | None:
        low, high = self.size(m)
        (factor, valid), unit = self.factor, unit_of(high)
        if m > valid:  # Cholesky breaks down only within rounding of a singular matrix
            return 0.0
        operator = divided(self.backend.solver(factor, m), 1 / unit)
        inverse = extreme(operator, m, Tolerance(_OF_ITSELF, 0.0, _OF_LARGEST * (low / unit)), False)
        if inverse is None:
            return None
        value = unit / inverse
        return 0.0 if value <= m * EPS * high and value <= m * EPS * self.largest(m) else value

    @lazy
    def _sizes(self) -> np.ndarray:
        xp, row = self.backend.xp, self.matrix[:, 0]
        return self.backend.to_host(xp.cumsum(xp.stack([row * (row / (row[0] + SMALLEST)), self.matrix.diagonal()]), 1))

    def size(self, m: int) -> tuple[float, float]:
        """Cheap bounds below and above λ_max: (A²)₀₀/A₀₀, and the trace."""
        low, high = self._sizes.item(0, m - 1), self._sizes.item(1, m - 1)
        self._check(high, m)
        return low, high


def _all_eigenvalues(backend: Backend, A: Array, m: int) -> np.ndarray:
    values = backend.eigenvalues(A, m)
    check_finite("the Gram matrix", abs(values).max())
    return values


def _ceiling(backend: Backend, A: Array, m: int, value: float, scale: float, signs: tuple[int, ...]) -> float:
    """Raise `value` until it is proved to lie above the eigenvalues of A[:m, :m] times each sign."""
    room = margin(m) * max(value, scale)
    for sign in signs:
        shifted = A[:m, :m] * -sign
        shifted.ravel()[:: m + 1] += value + room
        if backend.cholesky(shifted, m)[1] < m:
            value = max(value, float((sign * _all_eigenvalues(backend, A, m)).max()))
    # A factorisation is exact for a matrix within (m + 1)·eps/2 times its trace, which is under 2m times the shift.
    return (value + room) * (1 + m * (m + 1) * EPS)


def norm(backend: Backend, A: Array, m: int, scale: float) -> float:
    """‖A[:m, :m]‖₂ for symmetric A, which is a difference of matrices whose norm is at least `scale`."""
    value, unit = None, unit_of(scale)
    if m > backend.DENSE_BELOW:
        operator = divided(backend.multiplier(A, m), unit)
        value = extreme(operator, m, Tolerance(_OF_LARGEST, float(scale / unit)), True)
    return float(abs(_all_eigenvalues(backend, A, m)).max()) if value is None else value * unit


def norm_ceiling(backend: Backend, A: Array, m: int, scale: float, value: float) -> float:
    """A value that ‖A[:m, :m]‖₂ is proved not to pass, given the `value` that `norm` found."""
    return _ceiling(backend, A, m, value, scale, (1, -1))


def cosine_ceiling(X: np.ndarray) -> float:
    """A value just above ‖XXᵀ‖₂ that it is proved not to pass, from the smaller of XXᵀ and XᵀX."""
    cpu, rows = load("cpu"), X if len(X) < X.shape[1] else X.T
    square = np.zeros((len(rows), len(rows)))
    for left in range(0, rows.shape[1], 2048):  # each part is copied
        cpu.add_outer(square, rows[:, left : left + 2048])
    return Semidefinite(cpu, lambda: square).ceiling(len(square))


def whitened(A: Semidefinite, B: Semidefinite) -> Semidefinite:
    """B^−½·A·B^−½ up to rotation, over the leading rows on which B is definite."""
    from .lapack import whiten

    def build() -> np.ndarray:
        factor, valid = B.on_cpu.factor
        return whiten(A.on_cpu.matrix, factor, valid)

    return Semidefinite(load("cpu"), build)
