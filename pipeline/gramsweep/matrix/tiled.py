"""Matrices whose tiles lie with a pool of workers. The solvers run here, and only vectors reach them."""

import math
from collections import ChainMap
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any, Protocol

import numpy as np

from ..devices import cpu
from ..devices.constants import EPS
from ..lazy import lazy
from ..model.inputs import Inputs
from ..model.kernels import Kernel
from ..scales import check_size
from . import preconditioner, tiles
from .conjugate import conjugate_gradients
from .davidson import Davidson, Product, rounding_norm
from .entries import EntryStats, centering, merged_stats
from .interface import TILE_RESIDUAL, Estimate, NoSolution, Solution, System, margin, not_semidefinite
from .tiles import MatrixName, Shard, Tiler

_RESIDUAL = 1e-9  # of a norm, as a fraction of it
_MOST_STEPS = 1500  # of Lanczos, each of which keeps a vector; and of conjugate gradients
_MOST_REFINEMENTS = 4


class Pool(Protocol):
    """Workers that each have a `Tiler` of the same kernels, and some shards of its panels."""

    rows: int
    tile_size: int

    def serve(self, make_tiler: Callable[..., Tiler], *arguments: Any) -> None:
        """Turn to other kernels. Each worker makes its own tiler."""

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a function on any one worker."""

    def on_one(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """`function(tiler, *arguments)` on one worker."""

    def over_panels(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """`function(tiler, panels, *arguments)` for every shard."""

    def over_shards(self, name: MatrixName, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """`function(tiler, shard, *arguments)` for every shard of a matrix. Only one matrix is stored at a time."""

    def cholesky_solver(self, name: MatrixName, padding: float) -> Product | None:
        """Solves with a matrix by its Cholesky factor, for vectors as rows. None if there is no factor."""


class OwnPool:
    """A pool whose one worker is this thread."""

    def __init__(self, rows: int, tile_size: int) -> None:
        self.rows, self.tile_size, self._panels = rows, tile_size, list(range(math.ceil(rows / tile_size)))

    def serve(self, make_tiler: Callable[..., Tiler], *arguments: Any) -> None:
        self._tiler, self._shards = make_tiler(*arguments), dict[MatrixName, Shard]()

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(*arguments)

    def on_one(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(self._tiler, *arguments)

    def over_panels(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        return [function(self._tiler, self._panels, *arguments)]

    def over_shards(self, name: MatrixName, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        if name not in self._shards:
            self._shards = {name: tiles.build_shard(self._tiler, self._panels, name)}
        return [function(self._tiler, self._shards[name], *arguments)]

    def cholesky_solver(self, name: MatrixName, padding: float) -> Product | None:
        A = np.block(
            [[tiles.padded_tile(self._tiler, name, i, j, padding) for j in self._panels] for i in self._panels]
        )
        factor, valid = cpu.lapack.cholesky(A, self.rows)
        return None if valid < self.rows else lambda V: np.array([cpu.dense.solve(factor, v) for v in V])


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

    @lazy
    def trace(self) -> float:
        trace = sum(self.pool.over_panels(tiles.part_of_trace, self.kernel_name))
        if trace or not all(self.pool.over_panels(tiles.part_is_zero, self.kernel_name)):
            check_size("the Gram matrix", trace)
        return trace

    @lazy
    def name(self) -> MatrixName:
        size = self.trace / self.pool.rows if self.kernel.size is None else self.kernel.size
        return MatrixName(self.kernel_name, 2 * size or 1.0)

    def product(self, V: np.ndarray, ridge: float = 0.0) -> np.ndarray:
        return reduce(np.add, self.pool.over_shards(self.name, tiles.multiply, V)) + ridge * V

    def exact_product(self, V: np.ndarray) -> np.ndarray:
        return reduce(np.add, self.pool.over_panels(tiles.multiply_exactly, self.name, V))

    @lazy
    def step(self) -> float:
        """The most that rounding moved an entry of the tiles."""
        return max(self.pool.over_shards(self.name, tiles.rounding))

    @lazy
    def norm(self) -> float:
        return _norm(self.pool.rows, self.product, self.kernel.diagonal is None)

    @lazy
    def stats(self) -> EntryStats:
        parts = self.pool.over_panels(tiles.part_of_stats, self.name)
        return EntryStats._make([*merged_stats(np.transpose(parts)), self.name.unit])

    def frobenius_norm(self, centered: bool) -> float:
        if centered not in self._frobenius_norms:
            ones = np.ones((1, self.pool.rows))
            shifts = centering(self.exact_product(ones)[0]) if centered else 0 * ones[0]
            squares = self.pool.over_panels(tiles.part_of_squares, self.name, shifts)
            self._frobenius_norms[centered] = math.sqrt(sum(squares))
        return self._frobenius_norms[centered]

    def _first_rows(self, ridge: float) -> Iterator[np.ndarray]:
        """The lots of rows that the preconditioner may use."""
        step, most = preconditioner.COLUMNS, min(preconditioner.MOST_COLUMNS, self.pool.tile_size, self.pool.rows // 16)
        for start in range(0, most - step + 1, step):
            parts = ChainMap(*self.pool.over_shards(self.name, tiles.first_columns, start, start + step))
            lot = np.concatenate([parts[top] for top in sorted(parts)]).T
            lot[np.arange(step), start + np.arange(step)] += ridge
            yield lot

    def _inverse_factor(self, ridge: float) -> Any:
        panels = ChainMap(*self.pool.over_shards(self.name, tiles.inverse_factor, self.name.unit, ridge))
        columns, values = (np.concatenate([panels[i][k] for i in sorted(panels)]) for k in (0, 1))
        return preconditioner.sparse_factor(columns, values)

    def _rough_inverse(self, factor: Any, ridge: float) -> Product:
        def rough_product(V: np.ndarray) -> np.ndarray:
            return reduce(np.add, self.pool.over_shards(self.name, tiles.multiply_roughly, V)) + ridge * V

        return preconditioner.balanced(factor, self._first_rows(ridge), rough_product)

    @lazy
    def _unshifted(self) -> Product | float:
        """The matrix's rough inverse; or, if a few inputs show it to be singular, a limit on its least eigenvalue."""
        pool, m = self.pool, self.pool.rows
        # A smooth kernel in few dimensions is singular on its first inputs already, and then needs no tiles.
        least, greatest = pool.on_one(tiles.extremes_of_block, self.name, np.arange(min(pool.tile_size, m)))
        if least <= m * EPS * greatest:
            return m * EPS * greatest
        factor = self._inverse_factor(0.0)
        least, _ = pool.on_one(tiles.extremes_of_block, self.name, preconditioner.likeliest_to_cancel(factor))
        if least <= m * EPS * self.trace / self.name.unit and least <= m * EPS * self.norm:
            return m * EPS * self.norm
        return self._rough_inverse(factor, 0.0)

    def solve(self, B: np.ndarray, ridge: float) -> tuple[np.ndarray, np.ndarray] | None:
        """X with X·(A + ridge·I) ≈ B, and its residual; None if the matrix is plainly singular."""
        m, wanted = self.pool.rows, len(B)
        if not ridge and (m > self.kernel.max_rank or not callable(self._unshifted)):
            return None
        rough_inverse: Any = self._rough_inverse(self._inverse_factor(ridge), ridge) if ridge else self._unshifted
        if not ridge:  # B may lie in the range of a singular matrix, and this does not
            B = np.r_[B, np.random.default_rng(m).standard_normal((1, m))]
        X, R, aims = np.zeros(B.shape), B, TILE_RESIDUAL * np.linalg.norm(B, axis=1)
        for _ in range(_MOST_REFINEMENTS):
            change = conjugate_gradients(partial(self.product, ridge=ridge), rough_inverse, R, 0.7 * aims, _MOST_STEPS)
            if change is None:
                break
            X += change
            R, doubt = B - self.product(X, ridge), rounding_norm(self.step, m) * np.linalg.norm(X, axis=1)
            if self.step and (np.linalg.norm(R, axis=1) + doubt > aims).any():
                R = B - self.exact_product(X) - ridge * X
            if (np.linalg.norm(R, axis=1) <= aims).all():
                return X[:wanted], R[:wanted]
        raise NoSolution

    @lazy
    def smallest(self) -> Estimate:
        pool, m = self.pool, self.pool.rows
        if not callable(self._unshifted):
            return Estimate(0.0, self._unshifted)
        largest = self.norm
        solver = Davidson(m, largest, self.product, self.step, self.exact_product)
        found = solver.iterate(self._unshifted)
        if self.kernel.in_doubt and found and found.value + found.error < -margin(m) * self.trace / self.name.unit:
            raise not_semidefinite(self.kernel.in_doubt)
        if found is None and (solve := pool.cholesky_solver(self.name, largest)):
            value = 1 / _norm(m, solve, False)
            found = Estimate(value, _RESIDUAL * value)
        if found is None or found.value <= solver.floor:
            return Estimate(0.0, solver.floor)
        return Estimate(found.value, found.error + math.sqrt(m) * EPS * largest)


class TiledMatrix:
    """`scale` times the matrix of one of a pool's kernels. `Matrix` describes its methods."""

    def __init__(self, solvers: _Solvers, scale: float = 1.0) -> None:
        self._solvers, self._scale = solvers, scale

    @staticmethod
    def of(pool: Pool, name: str, kernel: Kernel) -> "TiledMatrix":
        return TiledMatrix(_Solvers(pool, name, kernel))

    def leading(self, m: int) -> "TiledMatrix":
        assert m == self._solvers.pool.rows, "each m has tiles of its own"
        return self

    def times(self, factor: float) -> "TiledMatrix":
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

    def smallest_error(self) -> float:
        return 0.0 if self._lacks_rank else self._unit * self._solvers.smallest.error

    def entry_stats(self) -> EntryStats:
        return self._solvers.stats._replace(unit=self._unit)

    def map_rows(self, function: Callable[[np.ndarray, int], np.ndarray]) -> list[np.ndarray]:
        shards = self._solvers.pool.over_panels(tiles.map_rows, self._solvers.kernel_name, function)
        return [result for results in shards for result in results]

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
        parts = solvers.pool.over_panels(tiles.part_of_predictions, solvers.kernel_name, X, coefficients)
        return self._scale * reduce(np.add, parts)
