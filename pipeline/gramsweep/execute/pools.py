"""Tiles on a Dask cluster: where they lie, the tasks that visit them, and making good the loss of a worker."""

import asyncio
import math
import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from typing import Any

import cloudpickle
import dask
import numpy as np
from dask.task_spec import Task
from distributed import Client, Future, KilledWorker

from ..clusters import connect
from ..clusters.connect import Connection
from ..matrix.davidson import Product
from ..matrix.tiled import OwnPool, Pool
from ..matrix.tiles import MatrixName, Tiler, build_shard, padded_tile
from ..quantities.problem import Problem
from ..schedule.fit import Schedule
from ..schedule.jobs import Job
from ..schedule.tiling import Tiled
from .budget import within_budget
from .messages import Context

_MOST_LOSSES = 5  # times that workers may die under one unit before its cells fail
_PATIENCE = 2.0  # seconds between looks for lost workers


def send(client: Client, context: Context) -> Future:
    """Put a run's context on the cluster. It is unpickled by a task, so a worker that cannot do that lives."""
    return client.submit(pickle.loads, cloudpickle.dumps(context), pure=False)


def _limited(context: Context, job: Job, function: Callable[..., Any], *arguments: Any) -> Any:
    with within_budget(context, [job]):
        return function(*arguments)


class ClusterPool:
    """A cluster's workers, as a `Pool` for one unit's tiles. `context` is the run's, or refers to it on the cluster.

    Each shard's tasks are pinned to one worker, or an idle one would steal them and copy tiles that it has no room for.
    """

    def __init__(self, connection: Connection, context: Any, unit: Tiled) -> None:
        self.client, self.rows, self.tile_size = connection.client, unit.m, unit.tile_size
        self._connection, self._limited = connection, (_limited, context, unit.job)
        self._losses = 0
        self._making: tuple[Any, ...] = ()  # the call that makes a tiler
        self._tilers: dict[str, Future] = {}  # by worker
        self._name, self._stored = MatrixName(""), dict[int, Future]()  # the one matrix whose shards are stored
        threads, panels = self.client.nthreads(), math.ceil(unit.m / unit.tile_size)
        turns = sorted((turn, worker) for worker, count in threads.items() for turn in range(count))
        self._homes = [worker for _, worker in turns[:panels]]  # of each shard
        # The largest panels go first, each to the worker and then the shard that has least.
        areas = {i: (i + 1) * min(unit.tile_size, unit.m - i * unit.tile_size) for i in range(panels)}
        self._shards: list[list[int]] = [[] for _ in self._homes]
        by_worker, by_shard = dict.fromkeys(threads, 0), [0] * len(self._homes)
        for i in sorted(areas, key=lambda i: -areas[i]):
            s = min(range(len(by_shard)), key=lambda s: (by_shard[s] > 0, by_worker[self._homes[s]], by_shard[s]))
            self._shards[s].append(i)
            by_worker[self._homes[s]] += areas[i]
            by_shard[s] += areas[i]

    def serve(self, make_tiler: Callable[..., Tiler], *arguments: Any) -> None:
        self._making, self._tilers, self._stored = (make_tiler, *arguments), {}, {}

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self._gather(self.client.submit(function, *arguments, pure=False))

    def on_one(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self._each(lambda s: self._submit(s, function, self._tiler(s), *arguments), 1)[0]

    def over_panels(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        return self._each(lambda s: self._submit(s, function, self._tiler(s), self._shards[s], *arguments))

    def over_shards(self, name: MatrixName, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        return self._each(lambda s: self._submit(s, function, self._tiler(s), self._shard(s, name), *arguments))

    def _submit(self, s: int, *call: Any) -> Future:
        return self.client.submit(*self._limited, *call, pure=False, workers=[self._homes[s]])

    def _tiler(self, s: int) -> Future:
        if self._homes[s] not in self._tilers:
            self._tilers[self._homes[s]] = self._submit(s, *self._making)
        return self._tilers[self._homes[s]]

    def _shard(self, s: int, name: MatrixName) -> Future:
        if name != self._name:
            self._name, self._stored = name, {}
        if s not in self._stored:
            self._stored[s] = self._submit(s, build_shard, self._tiler(s), self._shards[s], name)
        return self._stored[s]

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
            self._tilers.pop(self._homes[s], None)
            self._stored.pop(s, None)
            self._homes[s] = min(workers, key=self._homes.count)
        return moved

    def _each(self, start: Callable[[int], Future], count: int | None = None) -> list[Any]:
        """The results of a task for each shard, or for the first `count`."""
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

    def _gather(self, future: Future) -> Any:
        """For a task that is not pinned. Dask remakes what a lost worker held, but not what was running on it."""
        while True:
            try:
                return future.result()
            except KilledWorker:
                self._losses += 1
                if self._losses > _MOST_LOSSES:
                    raise
                self.client.retry([future])

    def cholesky_solver(self, name: MatrixName, padding: float) -> Product | None:
        """By Dask's tiled Cholesky factor, which spills to disk if need be."""
        import dask.array as da  # slow to import, and seldom needed

        self._stored, self._tilers = {}, {}
        tiler = self.client.submit(*self._limited, *self._making, pure=False)  # not pinned, as these tasks are not
        size, count, key = self.tile_size, math.ceil(self.rows / self.tile_size), f"tiles-{tiler.key}-{name.kernel}"
        tiles = {
            (key, i, j): Task((key, i, j), padded_tile, tiler, name, i, j, padding) for i, j in np.ndindex(count, count)
        }
        L = self.client.persist(
            da.linalg.cholesky(da.Array(tiles, key, ((size,) * count,) * 2, dtype=float), lower=True)
        )
        try:
            self._gather(self.client.compute(L[-1, -1]))
        except np.linalg.LinAlgError:
            return None

        def solve(V: np.ndarray) -> np.ndarray:
            B = da.from_array(np.pad(V.T, ((0, size * count - V.shape[1]), (0, 0))), (size, -1), name=False)
            solved = da.linalg.solve_triangular(L.T, da.linalg.solve_triangular(L, B, lower=True))
            return self._gather(self.client.compute(solved))[: V.shape[1]].T

        return solve


@contextmanager
def pool_for(problem: Problem, schedule: Schedule, in_process: bool) -> Iterator[tuple[Pool, Any]]:
    """A pool on this machine for a schedule's first tiled unit, and the context to give its tasks."""
    unit, context = schedule.tiled[0], Context(problem, schedule.budget)
    if in_process:
        yield OwnPool(unit.m, unit.tile_size), context
        return
    with connect.local(schedule) as connection, dask.config.set(connect.LARGE_GRAPHS):
        sent = send(connection.client, context)
        yield ClusterPool(connection, sent, unit), sent


async def _gathered(client: Client, futures: list[Future]) -> list[Any]:
    """On the client's event loop, since a task pinned to a lost worker would be waited for without end."""
    return await client.gather(futures, asynchronous=True)
