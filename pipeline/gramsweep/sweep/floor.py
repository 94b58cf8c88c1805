"""Tiles on a Dask cluster: where they lie, the tasks that visit them, and making good the loss of a worker."""

import asyncio
import math
from collections import ChainMap
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from functools import reduce
from typing import Any

import numpy as np
from distributed import Client, Future, KilledWorker
from scipy.sparse import csr_array

from ..numerics import iterative, preconditioner, triangle
from . import tile_tasks
from .cluster import Connection
from .messages import Kept
from .tile_tasks import Kind
from .tiling import Tiled
from .work import Todo

_MOST_LOSSES = 5  # times that workers may die under one unit before its cells fail
_PATIENCE = 2.0  # seconds between looks for lost workers


class Floor:
    """The workers' side of one unit. It holds one cell's benches and one matrix's shards at a time.

    Each shard's tasks are pinned to one worker, or an idle one would steal them and copy tiles that it has no room for.
    """

    def __init__(self, connection: Connection, context: Any, unit: Tiled) -> None:
        self.client, self.unit, self._connection, self._context = connection.client, unit, connection, context
        self._losses = 0
        self._cell: tuple[Todo, Kept] | None = None
        self._benches: dict[str, Future] = {}
        self._kind, self._held = Kind(""), dict[int, Future]()
        threads, panels = self.client.nthreads(), math.ceil(unit.m / unit.size)
        turns = sorted((turn, worker) for worker, count in threads.items() for turn in range(count))
        self._homes = [worker for _, worker in turns[:panels]]  # of each shard
        # The largest panels go first, each to the worker and then the shard that has least.
        areas = {i: (i + 1) * min(unit.size, unit.m - i * unit.size) for i in range(panels)}
        self._shards: list[list[int]] = [[] for _ in self._homes]
        by_worker, by_shard = dict.fromkeys(threads, 0), [0] * len(self._homes)
        for i in sorted(areas, key=lambda i: -areas[i]):
            s = min(range(len(by_shard)), key=lambda s: (by_shard[s] > 0, by_worker[self._homes[s]], by_shard[s]))
            self._shards[s].append(i)
            by_worker[self._homes[s]] += areas[i]
            by_shard[s] += areas[i]

    def serve(self, todo: Todo, kept: Kept) -> None:
        """Turn to a cell. Each worker draws the inputs and weights for itself."""
        self._cell, self._benches, self._held = (todo, kept), {}, {}

    def _submit(self, s: int, function: Callable[..., Any], *arguments: Any) -> Future:
        arguments = (self._context, self.unit.job, function, *arguments)
        return self.client.submit(tile_tasks.limited, *arguments, pure=False, workers=[self._homes[s]])

    def _bench(self, s: int) -> Future:
        assert self._cell is not None
        if self._homes[s] not in self._benches:
            self._benches[self._homes[s]] = self._submit(s, tile_tasks.Bench, self._context, self.unit, *self._cell)
        return self._benches[self._homes[s]]

    def _shard(self, s: int, kind: Kind) -> Future:
        if kind != self._kind:
            self._kind, self._held = kind, {}
        if s not in self._held:
            self._held[s] = self._submit(s, tile_tasks.build, self._bench(s), self._shards[s], kind)
        return self._held[s]

    def _rehouse(self) -> list[int]:
        """Give the shards of lost workers new homes, and say which they are."""
        lost = set(self._homes) - self.client.nthreads().keys()
        moved = [s for s, home in enumerate(self._homes) if home in lost]
        if not moved:
            return []
        self._losses += 1
        if self._losses > _MOST_LOSSES:
            raise RuntimeError("its workers kept dying, perhaps out of memory or of time")
        self._connection.await_workers(len(set(self._homes)))
        workers = self.client.nthreads()
        for s in moved:
            self._benches.pop(self._homes[s], None), self._held.pop(s, None)
            self._homes[s] = min(workers, key=self._homes.count)
        return moved

    def _each(self, start: Callable[[int], Future], count: int | None = None) -> list[Any]:
        """The results of a task for each shard, or for the first few."""
        running = [start(s) for s in range(count or len(self._shards))]
        while True:
            loop = self.client.loop.asyncio_loop  # type: ignore[union-attr]
            results = asyncio.run_coroutine_threadsafe(_gathered(self.client, running), loop)
            try:
                while True:
                    done = wait([results], _PATIENCE).done
                    if done and not results.exception():
                        return results.result()
                    if moved := self._rehouse():
                        break
                    if done:
                        return results.result()  # which raises a task's own error
            finally:
                results.cancel()
            running = [start(s) if s in moved else future for s, future in enumerate(running)]

    def gather(self, futures: list[Future]) -> list[Any]:
        """For tasks that are not pinned. Dask remakes what a lost worker held, but not what was running on it."""
        while True:
            try:
                return self.client.gather(futures)
            except KilledWorker:
                self._losses += 1
                if self._losses > _MOST_LOSSES:
                    raise
                self.client.retry(futures)

    def over_panels(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """`function(bench, panels, *arguments)` for every shard."""
        return self._each(lambda s: self._submit(s, function, self._bench(s), self._shards[s], *arguments))

    def _over_tiles(self, kind: Kind, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """`function(shard, *arguments)` for every shard of a matrix."""
        return self._each(lambda s: self._submit(s, function, self._shard(s, kind), *arguments))

    def product(self, kind: Kind, V: np.ndarray) -> np.ndarray:
        return reduce(np.add, self._over_tiles(kind, tile_tasks.multiply, V))

    def rough_product(self, kind: Kind, V: np.ndarray) -> np.ndarray:
        return reduce(np.add, self._over_tiles(kind, tile_tasks.multiply_roughly, V))

    def exact_product(self, kind: Kind, V: np.ndarray) -> np.ndarray:
        return reduce(np.add, self.over_panels(tile_tasks.multiply_exactly, kind, V))

    def rounding(self, kind: Kind) -> float:
        return max(self._over_tiles(kind, tile_tasks.rounding))

    def first_rows(self, kind: Kind) -> Iterator[np.ndarray]:
        """The lots of rows that the preconditioner may use."""
        step = preconditioner.COLUMNS
        for start in range(0, min(preconditioner.MOST_COLUMNS, self.unit.size, self.unit.m // 16) - step + 1, step):
            parts = ChainMap(*self._over_tiles(kind, tile_tasks.first_columns, start, start + step))
            yield np.concatenate([parts[top] for top in sorted(parts)]).T

    def inverse_factor(self, kind: Kind) -> csr_array:
        parts = self._each(lambda s: self._submit(s, tile_tasks.inverse_factor, self._bench(s), self._shard(s, kind)))
        panels = ChainMap(*parts)
        columns, values = (np.concatenate([panels[i][k] for i in sorted(panels)]) for k in (0, 1))
        index = np.int32 if values.size < 2**31 else np.int64
        starts = np.arange(len(values) + 1, dtype=index) * values.shape[1]
        return csr_array((values.ravel(), np.maximum(columns, 0).ravel().astype(index), starts), (len(values),) * 2)

    def cosine_ceiling(self) -> float:
        return self._each(lambda s: self._submit(s, tile_tasks.cosine_ceiling, self._bench(s)), 1)[0]

    def describe(self, kind: Kind) -> triangle.Triangle:
        """Statistics of the whole matrix, given for every leading block, as only the whole is asked about."""
        merged = triangle.merged(np.transpose(self.over_panels(tile_tasks.describe, kind)))
        return triangle.Triangle(*np.broadcast_to(merged[:, None], (4, self.unit.m)))

    def cholesky_solver(self, kind: Kind, padding: float) -> iterative.Product | None:
        """Solves by Dask's tiled Cholesky factor, which spills to disk if need be. None if there is no factor."""
        import dask.array as da
        from dask.task_spec import Task

        assert self._cell is not None
        self._held, self._benches = {}, {}
        making = self._context, self.unit.job, tile_tasks.Bench, self._context, self.unit, *self._cell
        bench = self.client.submit(tile_tasks.limited, *making, pure=False)  # not pinned, as this graph's tasks are not
        size, count, name = self.unit.size, math.ceil(self.unit.m / self.unit.size), f"tiles-{bench.key}-{kind.name}"
        tasks = {
            (name, i, j): Task((name, i, j), tile_tasks.square, bench, kind, i, j, padding)
            for i, j in np.ndindex(count, count)
        }
        A = da.Array(tasks, name, ((size,) * count,) * 2, dtype=float)
        L = self.client.persist(da.linalg.cholesky(A, lower=True))
        try:
            self.gather([self.client.compute(L[-1, -1])])
        except np.linalg.LinAlgError:
            return None

        def solve(V: np.ndarray) -> np.ndarray:
            B = da.from_array(np.pad(V.T, ((0, size * count - V.shape[1]), (0, 0))), (size, -1), name=False)
            solved = da.linalg.solve_triangular(L.T, da.linalg.solve_triangular(L, B, lower=True))
            return self.gather([self.client.compute(solved)])[0][: V.shape[1]].T

        return solve


async def _gathered(client: Client, futures: list[Future]) -> list[Any]:
    """On the client's event loop, since a task pinned to a lost worker would be waited for without end."""
    return await client.gather(futures, asynchronous=True)
