"""Matrices whose tiles lie with a pool of workers, as the driver sees them."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ..devices import cpu
from ..devices.constants import EPS
from ..model.inputs import Inputs
from ..model.kernels import Kernel
from ..scales import check_size
from . import solves, tiles
from .davidson import rounding_norm
from .entries import EntryStats, centering, merged_stats
from .floor import Floor
from .interface import (
    TILE_PRECISION,
    TILE_RESIDUAL,
    Estimate,
    NoSolution,
    Product,
    Solution,
    System,
    margin,
    not_semidefinite,
)
from .team import Pool, Team
from .tiles import MatrixName

_RESIDUAL = 1e-9  # of a norm, as a fraction of it
_MOST_STEPS = 1500  # of Lanczos, each of which keeps a vector
_CERTIFIED = 0.993  # of the smallest eigenvalue. The rest of 1% is left for the bounds' allowances


def _norm(rows: int, product: Product, both_ends: bool) -> float:
    tolerance = cpu.lanczos.Tolerance(_RESIDUAL)
    value = cpu.lanczos.extreme(lambda v: product(v[None])[0], rows, tolerance, both_ends, _MOST_STEPS)
    if value is None:
        raise np.linalg.LinAlgError(f"a norm did not converge in {_MOST_STEPS} steps")
    return value


class _Solvers:
    """What is found of one kernel's matrix. They see it with a mean diagonal of about ½, as the preconditioner does."""

    def __init__(self, pool: Pool, name: str, kernel: Kernel) -> None:
        self.pool, self.kernel_name, self.kernel = pool, name, kernel
        self._frobenius_norms: dict[bool, float] = {}

    def total(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self.pool.lead(Team.total, function, *arguments)

    def _lead(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self.pool.lead(function, self.name, *arguments)

    @cached_property
    def trace(self) -> float:
        trace = self.total(tiles.part_of_trace, self.kernel_name)
        if trace or not all(self.pool.lead(Team.gather, tiles.part_is_zero, self.kernel_name)):
            check_size("the Gram matrix", trace)
        return trace

    @cached_property
    def name(self) -> MatrixName:
        size = self.trace / self.pool.rows if self.kernel.size is None else self.kernel.size
        return MatrixName(self.kernel_name, 2 * size or 1.0)

    def product(self, V: np.ndarray) -> np.ndarray:
        return self._lead(solves.product, V)

    def exact_product(self, V: np.ndarray) -> np.ndarray:
        return self._lead(solves.exact_product, V)

    @cached_property
    def _rounding(self) -> float:
        """The norm of the stored tiles' errors does not pass this."""
        return rounding_norm(self._lead(solves.step), self.pool.rows)

    @cached_property
    def norm(self) -> float:
        return _norm(self.pool.rows, self.product, self.kernel.diagonal is None)

    @cached_property
    def stats(self) -> EntryStats:
        parts = self.pool.lead(Team.gather, tiles.part_of_stats, self.name)
        return EntryStats._make([*merged_stats(np.transpose(parts)), self.name.unit])

    def frobenius_norm(self, centered: bool) -> float:
        if centered not in self._frobenius_norms:
            ones = np.ones((1, self.pool.rows))
            shifts = centering(self.exact_product(ones)[0]) if centered else 0 * ones[0]
            self._frobenius_norms[centered] = math.sqrt(self.total(tiles.part_of_squares, self.name, shifts))
        return self._frobenius_norms[centered]

    @cached_property
    def _plainly_below(self) -> float | None:
        """If a few inputs show the matrix to be singular, a limit on its least eigenvalue."""
        m = self.pool.rows
        # A smooth kernel in few dimensions is singular on its first inputs already, and then needs no tiles.
        least, greatest = self._lead(solves.extremes_of_block, np.arange(min(self.pool.tile_size, m)))
        if least <= m * EPS * greatest:
            return m * EPS * greatest
        least = self._lead(solves.least_of_suspects)
        if least <= m * EPS * self.trace / self.name.unit and least <= m * EPS * self.norm:
            return m * EPS * self.norm
        return None

    def solve(self, B: np.ndarray, ridge: float) -> tuple[np.ndarray, np.ndarray] | None:
        """X with X·(A + ridge·I) ≈ B, and its residual; None if the matrix is plainly singular."""
        m, wanted = self.pool.rows, len(B)
        if not ridge:
            if m > self.kernel.max_rank or self._plainly_below is not None:
                return None
            # B may lie in the range of a singular matrix, and this does not.
            B = np.r_[B, np.random.default_rng(m).standard_normal((1, m))]
        X, R = self._lead(solves.solve, B, ridge)
        return X[:wanted], R[:wanted]

    @cached_property
    def smallest(self) -> Estimate:
        if self._plainly_below is not None:
            return Estimate(0.0, self._plainly_below)
        m, largest = self.pool.rows, self.norm
        found = self._lead(solves.smallest, largest)
        if self.kernel.in_doubt and found and found.value + found.error < -margin(m) * self.trace / self.name.unit:
            raise not_semidefinite(self.kernel.in_doubt)
        if found is None and (solve := self.pool.cholesky_solver(self.name, largest)):
            value = 1 / _norm(m, solve, False)
            found = Estimate(value, _RESIDUAL * value)
        if found is None or found.value <= m * EPS * largest:
            return Estimate(0.0, m * EPS * largest)
        return Estimate(found.value, found.error + math.sqrt(m) * EPS * largest)

    def certified_smallest(self, probes: np.ndarray) -> float:
        """The stored tiles have no eigenvalue below the true least, less their rounding. Most of that is certified."""
        claim, allowance = _CERTIFIED * self.smallest.value, margin(self.pool.rows) * self.trace / self.name.unit
        if claim <= allowance or claim <= allowance + 2 * self._rounding:  # the first needs no tiles
            return 0.0
        if self._lead(solves.is_above, claim - self._rounding, probes):
            return claim - 2 * self._rounding
        if self.pool.cholesky_solver(self.name, self.norm, -claim):
            return claim
        raise NoSolution("the eigenvalue that was found on tiles is not the smallest, so it cannot be certified")

    def certified_norm(self, probes: np.ndarray) -> float:
        ceiling = self.norm * (1 + TILE_PRECISION / 2) + margin(self.pool.rows)
        for sign in (1,) if self.kernel.diagonal else (1, -1):
            if not self._lead(solves.is_within, sign, ceiling, probes):
                raise NoSolution("the norm that was found on tiles could not be certified")
        return ceiling + self._rounding


class TiledMatrix:
    """`scale` times the matrix of one of a pool's kernels. `Matrix` describes its methods."""

    def __init__(self, solvers: _Solvers, scale: float = 1.0) -> None:
        self._solvers, self._scale = solvers, scale

    @staticmethod
    def of(pool: Pool, name: str, kernel: Kernel) -> TiledMatrix:
        return TiledMatrix(_Solvers(pool, name, kernel))

    def leading(self, m: int) -> TiledMatrix:
        assert m == self._solvers.pool.rows, "each m has tiles of its own"
        return self

    def times(self, factor: float) -> TiledMatrix:
        return TiledMatrix(self._solvers, self._scale * factor)

    @property
    def _unit(self) -> float:
        return self._scale * self._solvers.name.unit

    @property
    def _lacks_rank(self) -> bool:
        return self._solvers.pool.rows > self._solvers.kernel.max_rank

    def trace(self) -> float:
        return self._scale * self._solvers.trace

    def norm(self) -> float:
        return self._unit * self._solvers.norm

    def smallest(self) -> float:
        return 0.0 if self._lacks_rank else self._unit * self._solvers.smallest.value

    def is_above(self, floor: Floor) -> bool:
        return self.smallest() >= floor.value

    def smallest_error(self) -> float:
        return 0.0 if self._lacks_rank else self._unit * self._solvers.smallest.error

    def _probes(self, random: np.random.Generator) -> np.ndarray:
        return random.standard_normal((2, self._solvers.pool.rows))

    def certified_smallest(self, random: np.random.Generator) -> float:
        return 0.0 if self._lacks_rank else self._unit * self._solvers.certified_smallest(self._probes(random))

    def certified_norm(self, random: np.random.Generator) -> float:
        return self._unit * self._solvers.certified_norm(self._probes(random))

    def entry_stats(self) -> EntryStats:
        return self._solvers.stats._replace(unit=self._unit)

    def map_rows(self, function: Callable[[np.ndarray, int], np.ndarray]) -> list[np.ndarray]:
        return self._solvers.total(tiles.map_rows, self._solvers.kernel_name, function)

    def multiply(self, V: np.ndarray, exactly: bool = False) -> np.ndarray:
        return self._unit * (self._solvers.exact_product if exactly else self._solvers.product)(V)

    def frobenius_norm(self, centered: bool = False) -> float:
        return self._unit * self._solvers.frobenius_norm(centered)

    def solve(self, systems: list[System]) -> list[Solution]:
        (ridge,), B = {system.ridge for system in systems}, np.concatenate([system.Y.T for system in systems])
        if not self.trace():
            return [Solution(np.zeros(Y.shape)) for Y, *_ in systems]
        try:
            found = self._solvers.solve(B, ridge / self._unit)
        except NoSolution:
            raise NoSolution(
                f"at ridge = {ridge:g}, conjugate gradients did not reach a residual of {TILE_RESIDUAL:g} on tiles."
                " The matrix is singular, or nearly: give a larger ridge"
            ) from None
        if found is None:
            return [Solution() for _ in systems]
        edges = np.cumsum([system.Y.shape[1] for system in systems])[:-1]
        X, R = (np.split(array.T, edges, axis=1) for array in found)
        # With the residual's term, the error is of the order of its square.
        return [
            Solution(x / self._unit, float(np.vdot(x, Y + r)) / self._unit)
            for (Y, *_), x, r in zip(systems, X, R, strict=True)
        ]

    def predict(self, rows: Inputs, coefficients: np.ndarray) -> np.ndarray:
        solvers, X = self._solvers, rows.as_given(slice(None))
        return self._scale * solvers.total(tiles.part_of_predictions, solvers.kernel_name, X, coefficients)
