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
from ..model.kernels import Kernel
from ..scales import check_size
from . import preconditioner, tiles
from .davidson import Davidson, Product
from .entries import EntryStats, merged_stats
from .interface import Estimate, margin, not_semidefinite
from .tiles import MatrixName, Shard, Tiler

_RESIDUAL = 1e-9  # of a norm, as a fraction of it
_MOST_STEPS = 1500  # of Lanczos, each of which keeps a vector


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

    def _sum(self, function: Callable[..., np.ndarray], V: np.ndarray) -> np.ndarray:
        return reduce(np.add, self.pool.over_shards(self.name, function, V))

    def _exact_product(self, V: np.ndarray) -> np.ndarray:
        return reduce(np.add, self.pool.over_panels(tiles.multiply_exactly, self.name, V))

    @lazy
    def norm(self) -> float:
        return _norm(self.pool.rows, partial(self._sum, tiles.multiply), self.kernel.diagonal is None)

    @lazy
    def stats(self) -> EntryStats:
        parts = self.pool.over_panels(tiles.part_of_stats, self.name)
        return EntryStats._make([*merged_stats(np.transpose(parts)), self.name.unit])

    def _first_rows(self) -> Iterator[np.ndarray]:
        """The lots of rows that the preconditioner may use."""
        step, most = preconditioner.COLUMNS, min(preconditioner.MOST_COLUMNS, self.pool.tile_size, self.pool.rows // 16)
        for start in range(0, most - step + 1, step):
            parts = ChainMap(*self.pool.over_shards(self.name, tiles.first_columns, start, start + step))
            yield np.concatenate([parts[top] for top in sorted(parts)]).T

    def _inverse_factor(self) -> Any:
        panels = ChainMap(*self.pool.over_shards(self.name, tiles.inverse_factor, self.name.unit))
        columns, values = (np.concatenate([panels[i][k] for i in sorted(panels)]) for k in (0, 1))
        return preconditioner.sparse_factor(columns, values)

    @lazy
    def smallest(self) -> Estimate:
        pool, m = self.pool, self.pool.rows
        # A smooth kernel in few dimensions is singular on its first inputs already, and then needs no tiles.
        least, greatest = pool.on_one(tiles.extremes_of_block, self.name, np.arange(min(pool.tile_size, m)))
        if least <= m * EPS * greatest:
            return Estimate(0.0, m * EPS * greatest)

        largest, step = self.norm, max(pool.over_shards(self.name, tiles.rounding))
        solver = Davidson(m, largest, partial(self._sum, tiles.multiply), step, self._exact_product)
        factor, rough_product = self._inverse_factor(), partial(self._sum, tiles.multiply_roughly)
        least, _ = pool.on_one(tiles.extremes_of_block, self.name, preconditioner.likeliest_to_cancel(factor))
        if least <= solver.floor:
            return Estimate(0.0, solver.floor)

        found = solver.iterate(preconditioner.balanced(factor, self._first_rows(), rough_product))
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
