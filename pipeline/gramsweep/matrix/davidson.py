"""The smallest eigenvalue of a semidefinite matrix that is known only through products.

A product takes and returns vectors as the rows of an array. The matrix's entries must be of order 1.
"""

import math
from collections.abc import Callable

import numpy as np
import scipy

from ..devices import cpu
from ..devices.constants import EPS
from .interface import TILE_PRECISION, Estimate

Product = Callable[[np.ndarray], np.ndarray]
_BASIS = 800  # vectors that Davidson's method holds, each with its product
_GROWN = 2  # Ritz vectors improved at each step; the second measures the gap that the error estimate needs
_WATCHED = 3
_MOST_STEPS = 1200
_MOST_CORRECTIONS = 4


def rounding_norm(step: float, m: int) -> float:
    """That of independent, unbiased errors of up to `step` in a symmetric matrix, but for a chance below 10⁻⁷."""
    return step * (1.5 * math.sqrt(m) + 6)


def _random(count: int, m: int) -> np.ndarray:
    return np.random.default_rng(m).standard_normal((count, m))


def _by_columns(function: Callable[[slice], np.ndarray], basis: np.ndarray) -> list[np.ndarray]:
    """Share a pass over a basis among threads. BLAS's own would go on spinning, on cores that local workers need."""
    threads = cpu.cores.threads_for(3e-10 * basis.nbytes)
    edges = np.linspace(0, basis.shape[1], threads + 1).astype(int).tolist()
    with cpu.cores.libraries().limit(limits=1):
        return cpu.cores.side_by_side(function, map(slice, edges, edges[1:]), threads)


def overlaps(V: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """V·basisᵀ, for a few rows V."""
    return np.sum(_by_columns(lambda part: V[:, part].astype(basis.dtype) @ basis[:, part].T, basis), axis=0)


def combined(factors: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """factors·basis, for a few rows of factors."""
    return np.hstack(_by_columns(lambda part: factors @ basis[:, part], basis))


def _judge(values: np.ndarray, residuals: np.ndarray) -> Estimate:
    """The lowest Ritz value. Its error is its residual or, given a gap above it, the square of that over the gap."""
    sizes = np.linalg.norm(residuals, axis=1)
    gaps = values[1:] - sizes[1:] - values[:-1]
    errors = np.cumsum(sizes**2)[:-1][gaps > 0] / gaps[gaps > 0]
    return Estimate(float(values[0]), float(errors.min(initial=sizes[0])))


class _Subspace:
    """Orthonormal rows V, their products AV, and the lower triangle of V·A·Vᵀ."""

    def __init__(self, m: int, room: int) -> None:
        self._V, self._AV, self._H, self.size = np.empty((room, m)), np.empty((room, m)), np.zeros((room, room)), 0

    def add(self, fresh: np.ndarray, product: Product) -> None:
        if self.size + len(fresh) > len(self._V):
            values, V, AV = self.lowest(len(self._V) // 3)
            self.size = size = len(values)
            self._V[:size], self._AV[:size], self._H[:size, :size] = V, AV, np.diag(values)
        old, new = self._V[: self.size], slice(self.size, self.size + len(fresh))
        for _ in range(2):
            fresh = fresh - combined(overlaps(fresh, old), old)
            with cpu.cores.libraries().limit(limits=1):
                fresh = np.linalg.qr(fresh.T)[0].T
        self._V[new], self._AV[new], self.size = fresh, product(fresh), new.stop
        self._H[new, : self.size] = overlaps(self._AV[new], self._V[: self.size])

    def shift(self, term: Product) -> None:
        """Follow a change of the matrix by `term`."""
        V, AV = self._V[: self.size], self._AV[: self.size]
        AV += term(V)
        self._H[: self.size, : self.size] = AV @ V.T

    def lowest(self, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The lowest Ritz values, their vectors, and those vectors' products."""
        size = self.size
        with cpu.cores.libraries().limit(limits=1):
            values, turn = scipy.linalg.eigh(self._H[:size, :size], subset_by_index=[0, min(count, size) - 1])
        return values, combined(turn.T, self._V[:size]), combined(turn.T, self._AV[:size])


class Davidson:
    """Finds the smallest eigenvalue of a semidefinite matrix whose largest is known.

    `product` may use tiles whose entries were rounded at random, by up to `step`. `exact` makes them afresh in float64,
    at far greater cost.
    """

    def __init__(self, m: int, largest: float, product: Product, step: float, exact: Product) -> None:
        self._m, self._product, self._step, self._exact = m, product, step, exact
        self.floor = m * EPS * largest
        # Float64 tiles may stand in for a dense matrix that would have fitted, so they keep its tolerance too.
        self._ceiling = math.inf if step else 5e-13 * largest
        self._terms: list[Product] = []

    def _aim(self, value: float) -> float:
        return max(min(TILE_PRECISION / 2 * value, self._ceiling), self.floor / 1000)

    def _rounding(self, values: np.ndarray, residuals: np.ndarray) -> float:
        """How far the tiles' rounding may have moved the lowest Ritz value, but for a chance below 10⁻⁷.

        Given a gap, only its part along one eigenvector acts at first order, and Hoeffding's inequality holds that
        within six of its deviations of step/√2.
        """
        norm = rounding_norm(self._step, self._m)
        gap = values[1] - np.linalg.norm(residuals[1]) - values[0] - 2 * norm
        return min(norm, 4.3 * self._step + norm**2 / gap) if gap > 0 else norm

    def _corrected(self, V: np.ndarray) -> np.ndarray:
        return sum((term(V) for term in self._terms), self._product(V))

    def iterate(self, rough_inverse: Product) -> Estimate | None:
        """Davidson's method. None if it stalls.

        SciPy's LOBPCG is this method with all but the last step forgotten. It stalls where the smallest
        eigenvalues crowd together, which they do from about d = 10, and restarted Lanczos suffers as much.
        """
        space, residuals = _Subspace(self._m, min(_BASIS, self._m - 1)), _random(_GROWN, self._m)
        corrected, moved = None, 0.0
        for _ in range(_MOST_STEPS):
            space.add(rough_inverse(residuals[:_GROWN]), self._corrected)
            values, V, AV = space.lowest(_WATCHED)
            (value, error), aim = _judge(values, residuals := AV - values[:, None] * V), self._aim(values[0])
            if corrected is None:
                rounding = self._rounding(values, residuals)
            else:  # what is left of it acts only outside the corrected span, and so at second order
                rounding = moved * float(np.sum((V[0] - (corrected @ V[0]) @ corrected) ** 2))
            # A Ritz value lies above the eigenvalue, so one under the floor settles the matter.
            if error + rounding <= aim or value + rounding <= self.floor:
                return Estimate(value, error + rounding)
            if error > aim / 4 and value > self.floor:
                continue
            if len(self._terms) == _MOST_CORRECTIONS:
                break
            # Take the rounding of the tiles into the matrix, on these vectors, and go on.
            corrected, defect = V, self._exact(V) - AV
            moved = max(moved, 10 * float(np.linalg.norm(defect)))  # generously, the norm of that rounding
            self._terms.append(_symmetric_term(V, defect))
            space.shift(self._terms[-1])
            residuals += defect
        return None


def _symmetric_term(V: np.ndarray, defect: np.ndarray) -> Product:
    """The symmetric matrix of lowest rank that takes the orthonormal rows V to `defect`."""
    outside = defect - (defect @ V.T) @ V
    return lambda Z: combined(overlaps(Z, V), outside) + combined(overlaps(Z, defect), V)
