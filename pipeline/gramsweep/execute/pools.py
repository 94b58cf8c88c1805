"""Tiles on a Dask cluster, as the driver runs them: where they lie, and making good the loss of a worker."""

import asyncio
import math
import pickle
import queue
import time
import uuid
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NoReturn

import dask
import numpy as np
from dask.task_spec import Task
from distributed import Client, Future, KilledWorker
lazy import dask.array as da

from ..clusters import connect
from ..clusters.connect import Connection
from ..matrix.interface import Product
from ..matrix.team import OwnPool, Pool
from ..matrix.tiles import MatrixName, Note, Tiler, padded_tile
from ..quantities.problem import Problem
from ..schedule.fit import Schedule
from ..schedule.jobs import Job
from ..schedule.tiling import Tiled
from .budget import within_budget
from .members import PROGRESS, Member, Seat, Share, Unreachable, lead
from .messages import Context
from .pickling import pickled

_MOST_LOSSES = 5  # times that workers may die under one unit before its cells fail
_PATIENCE = 1.0  # seconds between looks for lost workers
_NOTICE = 5.0  # and in which the scheduler should notice one that another could not reach


def send(client: Client, context: Context) -> Future:
    """Put a run's context on the cluster. It is unpickled by a task, so a worker that cannot do that lives."""
    return client.submit(pickle.loads, pickled(context), pure=False)


def _limited(context: Context, job: Job, function: Callable[..., Any], *arguments: Any) -> Any:
    with within_budget(context, [job]):
        return function(*arguments)


class _Lost(Exception):
    """The team must be formed afresh."""


class ClusterPool:
    """A cluster's workers, as a `Pool` for one unit's tiles. `context` is the run's, or refers to it on the cluster.

    Each thread of each worker has a share of the panels. Leaving the `with` block frees the tiles.
    """

    def __init__(self, connection: Connection, context: Any, unit: Tiled, note: Note | None = None) -> None:
        self.client, self.rows, self.tile_size = connection.client, unit.m, unit.tile_size
        self._connection, self._context, self._unit, self._note = connection, context, unit, note
        self._name, self._losses, self._events = uuid.uuid4().hex, 0, queue.SimpleQueue[Any]()
        self._making: tuple[Any, ...] = ()  # the call that makes a tiler
        self._members: dict[str, Future] = {}  # by worker
        self._seats: list[Seat] = []  # none, until they are all ready
        threads, panels = self.client.nthreads(), math.ceil(unit.m / unit.tile_size)
        turns = sorted((turn, worker) for worker, count in threads.items() for turn in range(count))
        self._homes = [worker for _, worker in turns[:panels]]  # of each share
        # The largest panels go first, each to the worker and then the share that has least.
        areas = {i: (i + 1) * min(unit.tile_size, unit.m - i * unit.tile_size) for i in range(panels)}
        self._panels: list[list[int]] = [[] for _ in self._homes]
        by_worker, by_share = dict.fromkeys(threads, 0), [0] * len(self._homes)
        for i in sorted(areas, key=lambda i: -areas[i]):
            s = min(range(len(by_share)), key=lambda s: (by_share[s] > 0, by_worker[self._homes[s]], by_share[s]))
            self._panels[s].append(i)
            by_worker[self._homes[s]] += areas[i]
            by_share[s] += areas[i]

    def __enter__(self) -> ClusterPool:
        self.client.subscribe_topic(PROGRESS, self._events.put)
        return self

    def __exit__(self, *error: object) -> None:
        self._disband()
        self.client.unsubscribe_topic(PROGRESS)

    def _disband(self) -> None:
        for member in self._members.values():
            member.release()
        self._members, self._seats = {}, []

    def serve(self, make_tiler: Callable[..., Tiler], *arguments: Any) -> None:
        self._disband()
        self._making = make_tiler, *arguments

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self._gather(self.client.submit(function, *arguments, pure=False))

    def lead(self, function: Callable[..., Any], *arguments: Any) -> Any:
        while True:
            with suppress(_Lost):
                seats = self._seats = self._seats or self._form()
                work = partial(lead, seats, self._losses, function, *arguments)
                task = self.client.submit(work, key=f"tiles-{uuid.uuid4().hex}", workers=[seats[0].address])
                try:
                    return self._await(_result(task))
                finally:
                    task.release()

    def _form(self) -> list[Seat]:
        """Start an actor on each worker that lacks one, and give the shares the columns of the bases in turn."""
        seats, edges, given = [], np.linspace(0, self.rows, len(self._homes) + 1).astype(int).tolist(), 0
        for home in dict.fromkeys(self._homes):
            if home not in self._members:
                arguments = self._context, self._unit, self._name, *self._making
                self._members[home] = self.client.submit(Member, *arguments, actor=True, pure=False, workers=[home])
            numbers = [s for s, other in enumerate(self._homes) if other == home]
            shares = [Share(s, self._panels[s], (edges[k], edges[k + 1])) for k, s in enumerate(numbers, given)]
            seats.append(Seat(home, str(self._members[home].key), shares))
            given += len(shares)
        self._await(_ready(list(self._members.values())))
        return seats

    def _lost(self, patience: float = 0) -> set[str]:
        """The homes that the scheduler no longer knows. It is given so many seconds to miss one."""
        until = time.monotonic() + patience
        while not (lost := set(self._homes) - self.client.nthreads().keys()) and time.monotonic() < until:
            time.sleep(0.1)
        return lost

    def _await(self, waiting: Coroutine[Any, Any, Any]) -> Any:
        """It runs on the client's event loop, since a task pinned to a lost worker would be waited for without end."""
        result = asyncio.run_coroutine_threadsafe(waiting, self.client.loop.asyncio_loop)  # type: ignore[union-attr]
        try:
            while not wait([result], _PATIENCE).done:
                self._pass_on_progress()
                if lost := self._lost():
                    self._rehouse(lost)
            self._pass_on_progress()
            if error := result.exception():
                is_cut_off = isinstance(error, Unreachable)
                if (lost := self._lost(_NOTICE if is_cut_off else 0)) or is_cut_off:
                    self._rehouse(lost, "" if lost else str(error))
            return result.result()  # which raises a task's own error
        finally:
            result.cancel()

    def _pass_on_progress(self) -> None:
        while not self._events.empty():
            _, (pool, passes, products) = self._events.get()
            if self._note and pool == self._name:
                self._note(passes, products)

    def _rehouse(self, lost: set[str], cause: str = "") -> NoReturn:
        """Give the shares of lost workers new homes, and raise `_Lost`."""
        self._losses, self._seats = self._losses + 1, []
        if self._losses > _MOST_LOSSES:
            raise RuntimeError(cause or "its workers kept dying, perhaps out of memory or of time")
        self._connection.await_workers(len(set(self._homes)))
        workers = self.client.nthreads()
        for home, member in list(self._members.items()):
            # Another may have gone during the wait, and one may have come back at its old address.
            if home in lost or home not in workers or member.status == "error":
                del self._members[home]
        for s, home in enumerate(self._homes):
            if home not in workers:
                self._homes[s] = min(workers, key=self._homes.count)
        raise _Lost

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

    def cholesky_solver(self, name: MatrixName, padding: float, shift: float = 0.0) -> Product | None:
        """By Dask's tiled Cholesky factor, which spills to disk if need be."""
        self._disband()
        tiler = self.client.submit(_limited, self._context, self._unit.job, *self._making, pure=False)
        size, count, key = self.tile_size, math.ceil(self.rows / self.tile_size), f"tiles-{tiler.key}-{name.kernel}"
        tiles = {
            (key, i, j): Task((key, i, j), padded_tile, tiler, name, i, j, padding, shift)
            for i, j in np.ndindex(count, count)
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
        with ClusterPool(connection, sent, unit) as pool:
            yield pool, sent


async def _result(future: Future) -> Any:
    return await future


async def _ready(actors: list[Future]) -> None:
    """Wait without fetching them: the driver need not be able to reach a worker."""
    for actor in actors:
        if error := await actor.exception(asynchronous=True):
            raise error
