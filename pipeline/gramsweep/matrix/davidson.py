"""The smallest eigenvalue of a semidefinite matrix that is known only through products.

The matrix's entries must be of order 1.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy

from ..devices.constants import EPS
from .basis import Basis
from .interface import TILE_PRECISION, Estimate, Product
from .team import Team

BASIS = 800  # vectors that Davidson's method holds, each with its product
_GROWN = 2  # Ritz vectors improved at each step; the second measures the gap that the error estimate needs
_WATCHED = 3
_MOST_STEPS = 1200
_MOST_CORRECTIONS = 4


def rounding_norm(step: float, m: int) -> float:
    """That of independent, unbiased errors of up to `step` in a symmetric matrix, but for a chance below 10⁻⁷."""
    return step * (1.5 * math.sqrt(m) + 6)


def _random(count: int, m: int) -> np.ndarray:
    return np.random.default_rng(m).standard_normal((count, m))


def _judge(values: np.ndarray, residuals: np.ndarray) -> Estimate:
    """The lowest Ritz value. Its error is its residual or, given a gap above it, the square of that over the gap."""
    sizes = np.linalg.norm(residuals, axis=1)
    gaps = values[1:] - sizes[1:] - values[:-1]
    errors = np.cumsum(sizes**2)[:-1][gaps > 0] / gaps[gaps > 0]
    return Estimate(float(values[0]), float(errors.min(initial=sizes[0])))


class _Subspace:
    """Orthonormal rows V, their products AV, and the lower triangle of V·A·Vᵀ."""

    def __init__(self, team: Team, room: int) -> None:
        self.V, self.AV = Basis.empty(team, Davidson.VECTORS, room), Basis.empty(team, "products", room)
        self._H = np.zeros((room, room))

    def add(self, fresh: np.ndarray, product: Product) -> None:
        if self.V.size + len(fresh) > (room := len(self._H)):
            values, turn = self.lowest(room // 3)
            self.V.turn(turn, room)
            self.AV.turn(turn, room)
            self._H[: len(values), : len(values)] = np.diag(values)
        for _ in range(2):
            fresh = np.linalg.qr(self.V.outside(fresh).T)[0].T
        old, products = self.V.size, product(fresh)
        self.V.append(fresh)
        self.AV.append(products)
        self._H[old : self.V.size, : self.V.size] = self.V.overlaps(products)

    def shift(self, term: _Term) -> None:
        """Follow a change of the matrix by `term`."""
        self.AV.add(self.V.overlaps(term.left).T, term.right)
        self._H[: self.V.size, : self.V.size] = self.AV.gram(self.V)

    def lowest(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The lowest Ritz values, and the combinations of V that are their vectors."""
        size = self.V.size
        values, turn = scipy.linalg.eigh(self._H[:size, :size], subset_by_index=[0, min(count, size) - 1])
        return values, turn.T


class _Term(NamedTuple):
    """The matrix leftᵀ·right."""

    left: np.ndarray
    right: np.ndarray


def _symmetric_term(V: np.ndarray, defect: np.ndarray) -> _Term:
    """The symmetric matrix of lowest rank that takes the orthonormal rows V to `defect`."""
    return _Term(np.r_[V, defect], np.r_[defect - defect @ V.T @ V, V])


class Davidson:
    """Finds the smallest eigenvalue of a semidefinite matrix whose largest is known.

    `product` may use tiles whose entries were rounded at random, by up to `step`, except among the inputs
    `unrounded`. `exact` makes them afresh in float64, at far greater cost.
    """

    VECTORS = "vectors"

    def __init__(
        self, team: Team, largest: float, product: Product, step: float, exact: Product, unrounded: np.ndarray
    ) -> None:
        self._unrounded = unrounded
        self._m, self._product, self._step, self._exact = team.rows, product, step, exact
        self._space, self.floor = _Subspace(team, min(BASIS, self._m - 1)), self._m * EPS * largest
        # Float64 tiles may stand in for a dense matrix that would have fitted, so they keep its tolerance too.
        self._ceiling = math.inf if step else 5e-13 * largest
        self._terms: list[_Term] = []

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
        return sum((V @ left.T @ right for left, right in self._terms), self._product(V))

    def iterate(self, rough_inverse: Product) -> Estimate | None:
        """Davidson's method. None if it stalls.

        SciPy's LOBPCG is this method with all but the last step forgotten. It stalls where the smallest
        eigenvalues crowd together, which they do from about d = 10, and restarted Lanczos suffers as much.
        """
        space, residuals = self._space, _random(_GROWN, self._m)
        corrected, moved = None, 0.0
        for _ in range(_MOST_STEPS):
            space.add(rough_inverse(residuals[:_GROWN]), self._corrected)
            values, turn = space.lowest(_WATCHED)
            V, AV = space.V.combined(turn), space.AV.combined(turn)
            (value, error), aim = _judge(values, residuals := AV - values[:, None] * V), self._aim(values[0])
            if corrected is None:
                rounding = self._rounding(values, residuals)
            else:  # what is left of it acts only outside the corrected span, and so at second order
                rounding = moved * float(np.sum((V[0] - (corrected @ V[0]) @ corrected) ** 2))
            # A Ritz value lies above the eigenvalue, so one under the floor settles the matter.
            if error + rounding <= aim or value + rounding <= self.floor:
                return Estimate(value, error + rounding)
            # Rounding acts only through the other inputs, on which a near-duplicate's eigenvector has next to nothing.
            elsewhere = 2 * rounding_norm(self._step, self._m) * np.linalg.norm(np.delete(V[0], self._unrounded))
            if error <= aim and elsewhere <= self.floor / 2:
                return Estimate(value, error + float(elsewhere))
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

    def leave_lowest(self, count: int) -> np.ndarray:
        """Keep only the lowest Ritz vectors, as the team's basis `VECTORS`, and give their values."""
        values, turn = self._space.lowest(count)
        self._space.AV.release()
        self._space.V.turn(turn)
        return values
