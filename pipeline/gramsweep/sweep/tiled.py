"""Cells whose matrices stay spread over the workers. The driver runs the solvers, and only vectors reach it."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..numerics import hadamard, iterative, preconditioner, triangle
from ..numerics.lazy import lazy
from ..numerics.moments import kernel_peak
from ..numerics.rows import EPS
from ..quantities.cell import Cell, Network
from ..quantities.problem import Problem
from ..quantities.strand import Family, Strand
from . import graph, tile_tasks
from .cluster import Connection
from .floor import Floor
from .messages import Kept, Results
from .tasks import evaluate_cell, make_weights
from .tiling import Tiled
from .work import Todo, arrange


class TiledMatrix:
    """Answers as `Semidefinite` does, for the one m of its unit. The matrix is about `scale` times G."""

    def __init__(self, floor: Floor, kind: str, rank: float = math.inf, scale: float = 1.0) -> None:
        self._floor, self._kind, self._rank, self._scale = floor, kind, rank, scale
        self._m, self._product = floor.unit.m, partial(floor.product, kind)

    @lazy
    def _largest(self) -> float:
        return iterative.norm(self._m, self._product)

    @lazy
    def _smallest(self) -> iterative.Estimate:
        floor, m = self._floor, self._m
        if m > self._rank:
            return iterative.Estimate(0.0, 0.0)
        exact = partial(floor.exact_product, self._kind)
        solver = iterative.Smallest(m, self._largest, self._product, floor.rounding(self._kind), exact)
        factor, many = floor.inverse_factor(self._kind), partial(floor.rough_product, self._kind, self._scale)
        lots = floor.first_rows(self._kind, self._scale)
        estimate = solver.zero(factor) or solver.iterate(preconditioner.balanced(factor, lots, many))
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
        return self._once(("‖K‖",), self.floor.cosine_norm)

    def hadamard(self, degree: int, m: int) -> float:
        sums = self._once(("powers",), lambda: self.floor.over_panels(tile_tasks.power_sums))
        return hadamard.from_power_sums(np.max(sums, axis=0), m, self.d, degree)


class TiledNetwork(Network):
    family: TiledFamily
    precision = iterative.PRECISION

    @lazy
    def G_n(self) -> Any:
        return TiledMatrix(self.family.floor, "gram", rank=self.n * self.family.d, scale=self.scale or 1.0)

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

    def __init__(self, connection: Connection, problem: Problem, context: Any, unit: Tiled, kept: Kept) -> None:
        self._problem, self._context, self._kept = problem, context, dict(kept)
        self._floor = Floor(connection, context, unit)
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
        evaluate_cell(cell, todo, job.base + todo.offset, results)
        return results
