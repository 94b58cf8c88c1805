"""Eigenvalues of the leading blocks of a symmetric matrix, each by the cheapest route that is exact enough."""

import math
from collections.abc import Callable

import numpy as np

from .backend import Array, Backend, load
from .lanczos import Tolerance, extreme
from .lazy import lazy
from .rows import EPS, OVERFLOW, margin

_DUAL_BELOW = 0.8  # the ratio of rank to rows
_OF_LARGEST = 2e-13  # an iterative eigenvalue's residual, as a fraction of the largest eigenvalue
_OF_ITSELF = 1e-7  # and of itself; the error is about the square of this


class Semidefinite:
    """A positive semidefinite matrix that is built only if needed, with a known ceiling on its rank.

    On the CPU, only its lower triangle is read. An eigenvalue at or below m·eps·λ_max is 0 on every route.
    `dual(m)` is a matrix of at most `rank` rows, with the same non-zero eigenvalues as the leading block of m.
    """

    def __init__(
        self,
        backend: Backend,
        build: Callable[[], Array],
        rank: float = math.inf,
        dual: Callable[[int], Array] | None = None,
    ) -> None:
        self.backend, self._build, self._rank, self._dual = backend, build, rank, dual
        self._spectra: dict[int, np.ndarray] = {}
        self._smallest: dict[int, float] = {}
        self._largest: dict[int, float] = {}
        self._certified: dict[int, float] = {}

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
            values[values <= m * EPS * values[0]] = 0
            values[int(min(m, self._rank)) :] = 0
            self._spectra[m] = values
        return self._spectra[m]

    def largest(self, m: int) -> float:
        if m not in self._largest:
            value = None
            if m > self.backend.DENSE_BELOW and m not in self._spectra:
                value = extreme(self.backend.multiplier(self.matrix, m), m, Tolerance(_OF_LARGEST), False)
            self._largest[m] = float(self.eigenvalues(m)[0]) if value is None else value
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

    def _invert(self, m: int) -> float | None:
        factor, valid = self.factor
        low, high = self.size(m)
        if not math.isfinite(high):
            raise FloatingPointError(OVERFLOW)
        if m > valid:  # Cholesky breaks down only within rounding of a singular matrix
            return 0.0
        inverse = extreme(self.backend.solver(factor, m), m, Tolerance(_OF_ITSELF, 0.0, _OF_LARGEST * low), False)
        if inverse is None:
            return None
        value = 1 / inverse
        return 0.0 if value <= m * EPS * high and value <= m * EPS * self.largest(m) else value

    @lazy
    def _sizes(self) -> np.ndarray:
        xp, row = self.backend.xp, self.matrix[:, 0]
        return self.backend.to_host(xp.cumsum(xp.stack([row * (row / (row[0] + 1e-300)), self.matrix.diagonal()]), 1))

    def size(self, m: int) -> tuple[float, float]:
        """Cheap bounds below and above λ_max: (A²)₀₀/A₀₀, and the trace."""
        return self._sizes.item(0, m - 1), self._sizes.item(1, m - 1)


def _all_eigenvalues(backend: Backend, A: Array, m: int) -> np.ndarray:
    values = backend.eigenvalues(A, m)
    if not np.isfinite(values).all():
        raise FloatingPointError(OVERFLOW)
    return values


def norm(backend: Backend, A: Array, m: int, scale: float) -> float:
    """‖A[:m, :m]‖₂ for symmetric A, which is a difference of matrices whose norm is at least `scale`."""
    value = None
    if m > backend.DENSE_BELOW:
        value = extreme(backend.multiplier(A, m), m, Tolerance(_OF_LARGEST, float(scale)), True)
    return float(abs(_all_eigenvalues(backend, A, m)).max()) if value is None else value


def whitened(A: Semidefinite, B: Semidefinite) -> Semidefinite:
    """B^−½·A·B^−½ up to rotation, over the leading rows on which B is definite."""
    from .lapack import whiten

    def build() -> np.ndarray:
        factor, valid = B.on_cpu.factor
        return whiten(A.on_cpu.matrix, factor, valid)

    return Semidefinite(load("cpu"), build)
