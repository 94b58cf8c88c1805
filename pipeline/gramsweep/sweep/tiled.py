"""Cells whose matrices stay spread over the workers. The driver runs the solvers, and only vectors reach it."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from distributed import Client, Future, KilledWorker
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

from ..numerics import hadamard, iterative, triangle
from ..numerics.lazy import lazy
from ..numerics.moments import kernel_peak
from ..numerics.rows import EPS
from ..quantities.cell import Cell, Network
from ..quantities.problem import Problem
from ..quantities.strand import Family, Strand
from . import graph, tile_tasks
from .messages import Kept, Results
from .tasks import evaluate_cell, make_weights
from .tiling import Tiled
from .work import Todo, arrange

_MOST_LOSSES = 5  # workers that may die under one unit before its cells fail
_SHARD_BYTES = 2e9  # what one lost or spilled piece of data should hold at most


class Floor:
    """The workers' side of one unit. It holds one cell's benches and one matrix's shards at a time."""

    def __init__(self, client: Client, context: Any, unit: Tiled) -> None:
        self.client, self.unit, self._context = client, unit, context
        self._losses = 0
        self._todo: Todo | None = None
        self._benches: list[Future] = []
        self._held: tuple[Any, list[Future]] = (None, [])
        threads = client.nthreads()
        self._workers = sorted(threads)
        panels = math.ceil(unit.m / unit.size)
        slots = sum(threads.values())
        count = min(panels, slots * math.ceil(np.dtype(unit.dtype).itemsize * unit.m**2 / 2 / slots / _SHARD_BYTES))
        # Panel i has i + 1 tiles. The longest go first, each to the worker and then the shard that has least.
        shards: list[list[int]] = [[] for _ in range(count)]
        for i in reversed(range(panels)):
            loads = np.array([sum(shard) + len(shard) for shard in shards])
            by_worker = np.bincount(np.arange(count) % len(threads), loads)
            shards[min(range(count), key=lambda s: (by_worker[s % len(threads)], loads[s]))].append(i)
        self.shards = shards

    def submit(self, shard: int, function: Callable[..., Any], *arguments: Any) -> Future:
        """Run a task on the shard's worker, or anywhere once that is gone."""
        worker = self._workers[shard % len(self._workers)]
        arguments = (self._context, self.unit.job, function, *arguments)
        return self.client.submit(
            tile_tasks.limited, *arguments, pure=False, workers=[worker], allow_other_workers=True
        )

    def gather(self, futures: list[Future]) -> list[Any]:
        """Dask remakes whatever a lost worker held. What was running on it has to be asked for again."""
        while True:
            try:
                return self.client.gather(futures)
            except KilledWorker:
                self._losses += 1
                if self._losses > _MOST_LOSSES:
                    raise
                self.client.retry(futures)

    def serve(self, todo: Todo, kept: Kept) -> None:
        """Turn to a cell. Each worker draws the inputs and weights for itself."""
        self._held, self._todo = (None, []), todo
        workers = range(min(len(self._workers), len(self.shards)))
        self._benches = [self.submit(i, tile_tasks.Bench, self._context, self.unit, todo, kept) for i in workers]

    def bench(self, shard: int) -> Future:
        return self._benches[shard % len(self._benches)]

    def start(self, function: Callable[..., Any], *arguments: Any) -> list[Future]:
        """Start `function(bench, panels, *arguments)` for every shard."""
        return [self.submit(s, function, self.bench(s), panels, *arguments) for s, panels in enumerate(self.shards)]

    def held(self, kind: str) -> list[Future]:
        if self._held[0] != kind:
            self.drop()
            self._held = (kind, self.start(tile_tasks.build, kind))
        return self._held[1]

    def drop(self) -> None:
        self._held = (None, [])

    def product(self, kind: str, V: np.ndarray) -> np.ndarray:
        # Unpinned, so that each follows its shard wherever that now is.
        V = np.ascontiguousarray(V)
        futures = [self.client.submit(tile_tasks.multiply, shard, V, pure=False) for shard in self.held(kind)]
        return np.sum(self.gather(futures), axis=0)

    def exact_product(self, kind: str, V: np.ndarray) -> np.ndarray:
        return np.sum(self.gather(self.start(tile_tasks.multiply_exactly, kind, np.ascontiguousarray(V))), axis=0)

    def inverse_factor(self, kind: str) -> csr_array:
        futures = [
            self.submit(s, tile_tasks.inverse_factor, self.bench(s), shard) for s, shard in enumerate(self.held(kind))
        ]
        panels = sorted(item for part in self.gather(futures) for item in part.items())
        columns, values = (np.concatenate([panel[k] for _, panel in panels]) for k in (0, 1))
        starts = np.arange(len(values) + 1) * values.shape[1]
        return csr_array((values.ravel(), np.maximum(columns, 0).ravel(), starts), (len(values),) * 2)

    def describe(self, kind: str) -> triangle.Triangle:
        """Statistics of the whole matrix, given for every leading block, as only the whole is asked about."""
        merged = triangle.merged(np.transpose(self.gather(self.start(tile_tasks.describe, kind))))
        return triangle.Triangle(*np.broadcast_to(merged[:, None], (4, self.unit.m)))

    def cholesky_solver(self, kind: str, padding: float) -> iterative.Product | None:
        """Solves by Dask's tiled Cholesky factor, which spills to disk if need be. None if there is no factor."""
        import dask.array as da
        from dask.task_spec import Task

        self.drop()
        size, count, name = self.unit.size, math.ceil(self.unit.m / self.unit.size), f"tiles-{self.bench(0).key}-{kind}"
        tasks = {
            (name, i, j): Task((name, i, j), tile_tasks.square, self.bench(i), kind, i, j, padding)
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


class TiledMatrix:
    """Answers as `Semidefinite` does, for the one m of its unit."""

    def __init__(self, floor: Floor, kind: str, rank: float = math.inf) -> None:
        self._floor, self._kind, self._rank = floor, kind, rank
        self._m, self._product = floor.unit.m, partial(floor.product, kind)

    @lazy
    def _largest(self) -> float:
        return iterative.norm(self._m, self._product)

    @lazy
    def _smallest(self) -> iterative.Estimate:
        floor, m = self._floor, self._m
        if m > self._rank:
            return iterative.Estimate(0.0, 0.0)
        exact = None if floor.unit.dtype == "float64" else partial(floor.exact_product, self._kind)
        solver = iterative.Smallest(m, self._largest, self._product, exact)
        estimate = solver.iterate(floor.inverse_factor(self._kind))
        if estimate is None and (solve := floor.cholesky_solver(self._kind, self._largest)):
            estimate = solver.invert(solve)
        if estimate is None or estimate.value <= solver.floor:
            return iterative.Estimate(0.0, solver.floor)
        return estimate._replace(error=estimate.error + math.sqrt(m) * EPS * self._largest)

    def largest(self, m: int) -> float:
        return self._largest

    def smallest(self, m: int) -> float:
        return self._smallest.value

    def smallest_error(self, m: int) -> float:
        return self._smallest.error

    def certified(self, m: int) -> float | None:
        """A certificate would cost the m³/3 operations that tiles are there to avoid."""
        return None


class TiledFamily(Family):
    def __init__(self, floor: Floor, problem: Problem, kept: Kept) -> None:
        super().__init__(problem, floor.unit.job.work.d, floor.unit.job.trial, floor.unit.m, kept)
        self.floor = floor

    def _once(self, key: tuple[Any, ...], make: Callable[[], Any]) -> Any:
        if key not in self.known:
            self.known[key] = make()
        return self.known[key]

    def limit(self, kernel: str, degree: int) -> Any:
        return self._once(("limit", kernel, degree), lambda: TiledMatrix(self.floor, "limit"))

    def limit_entries(self, kernel: str, degree: int) -> triangle.Triangle:
        return self._once(("limit entries", kernel, degree), lambda: self.floor.describe("limit"))

    @lazy
    def cosine_entries(self) -> triangle.Triangle:
        return self.floor.describe("cosines")

    def cosine_norm(self, m: int) -> float:
        floor = self.floor
        return self._once(("‖K‖",), lambda: floor.gather([floor.submit(0, tile_tasks.cosine_norm, floor.bench(0))])[0])

    def hadamard(self, degree: int, m: int) -> float:
        sums = self._once(("powers",), lambda: self.floor.gather(self.floor.start(tile_tasks.power_sums)))
        return hadamard.from_power_sums(np.max(sums, axis=0), m, self.d, degree)


class TiledNetwork(Network):
    family: TiledFamily
    precision = iterative.PRECISION

    @lazy
    def G_n(self) -> Any:
        return TiledMatrix(self.family.floor, "gram", rank=self.n * self.family.d)

    def trace(self, m: int) -> float:
        """No diagonal entry of G_n is further from G's than the norm of their difference."""
        return m * (self.scale * kernel_peak(self.family.d, self.strand.degree) + self._deviation)

    @lazy
    def _deviation(self) -> float:
        return iterative.norm(self.m, partial(self.family.floor.product, "difference"))

    def deviation(self, m: int) -> float:
        return self._deviation

    @lazy
    def difference_entries(self) -> triangle.Triangle:
        return self.family.floor.describe("difference")

    @lazy
    def kernel_errors(self) -> triangle.Triangle:
        return self.family.floor.describe("errors")


class Runner:
    """Computes a unit's cells, one after another. `context` refers to the run's Context on the cluster."""

    def __init__(self, client: Client, problem: Problem, context: Any, unit: Tiled, kept: Kept) -> None:
        client.wait_for_workers(1)
        self._problem, self._context, self._kept = problem, context, dict(kept)
        self._floor = Floor(client, context, unit)
        self._family = TiledFamily(self._floor, problem, kept)

    def evaluate(self, todo: Todo) -> Results:
        floor, job, results = self._floor, self._floor.unit.job, Results()
        making = job._replace(work=arrange(self._problem, job.work.d, [todo._replace(names=())]))
        keys = graph.whole_weights(self._problem, [making])
        if keys - self._kept.keys():  # on a worker, as it may mean training or a user's code
            try:
                (results.weights,) = floor.gather(
                    [floor.client.submit(make_weights, self._context, making, pure=False)]
                )
            except Exception as error:
                results.failures[job.base + todo.offset] = f"{type(error).__name__}: {error}"
                return results
            self._kept |= results.weights
            self._family.keep(results.weights)
        floor.serve(todo, {key: self._kept[key] for key in keys})
        strand = Strand(self._family, todo.degree, (todo.distribution,), todo.m, todo.n)
        cell = Cell(TiledNetwork(strand, todo.distribution, todo.n, todo.m), todo.m)
        with threadpool_limits(1):  # local workers need the cores
            evaluate_cell(cell, todo, job.base + todo.offset, results)
        return results
