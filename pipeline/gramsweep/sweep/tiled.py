"""Cells whose matrices stay spread over the workers. The driver runs the solvers, and only vectors reach it."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..numerics import hadamard, iterative, preconditioner, triangle
from ..numerics.lazy import lazy
from ..numerics.moments import kernel_peak
from ..numerics.rows import EPS, TILE_PRECISION
from ..numerics.scales import check_size
from ..quantities.cell import Cell, Network
from ..quantities.problem import Problem
from ..quantities.strand import Family, Strand
from . import graph, tile_tasks
from .cluster import Connection
from .floor import Floor
from .messages import Kept, Results
from .tasks import evaluate_cell, make_weights
from .tile_tasks import Kind
from .tiling import Tiled
from .work import Todo, arrange


class TiledMatrix:
    """Answers as `Semidefinite` does, for the one m of its unit.

    Its solvers see it scaled to a mean diagonal of about ½, as the preconditioner expects.
    """

    def __init__(self, floor: Floor, name: str, diagonal: Callable[[], float], rank: float = math.inf) -> None:
        self._floor, self._name, self._diagonal, self._rank, self._m = floor, name, diagonal, rank, floor.unit.m

    @lazy
    def _kind(self) -> Kind:
        return Kind(self._name, 2 * self._diagonal() or 1.0)

    @lazy
    def _largest(self) -> float:
        return iterative.norm(self._m, partial(self._floor.product, self._kind))

    @lazy
    def _smallest(self) -> iterative.Estimate:
        floor, m = self._floor, self._m
        if m > self._rank:
            return iterative.Estimate(0.0, 0.0)
        kind = self._kind
        product, exact = partial(floor.product, kind), partial(floor.exact_product, kind)
        solver = iterative.Smallest(m, self._largest, product, floor.rounding(kind), exact)
        factor, many = floor.inverse_factor(kind), partial(floor.rough_product, kind)
        estimate = solver.zero(factor) or solver.iterate(preconditioner.balanced(factor, floor.first_rows(kind), many))
        if estimate is None and (solve := floor.cholesky_solver(kind, self._largest)):
            estimate = solver.invert(solve)
        if estimate is None or estimate.value <= solver.floor:
            return iterative.Estimate(0.0, solver.floor * kind.unit)
        error = estimate.error + math.sqrt(m) * EPS * self._largest
        return iterative.Estimate(estimate.value * kind.unit, error * kind.unit)

    def largest(self, m: int) -> float:
        return self._largest * self._kind.unit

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

    def limit(self, kernel: str, degree: int) -> Any:
        diagonal = partial(kernel_peak, self.d, degree)
        return self.once(("limit", kernel, degree), lambda: TiledMatrix(self.floor, "limit", diagonal))

    def limit_ceiling(self, kernel: str, degree: int, m: int) -> float:
        """G is the entrywise product of two semidefinite matrices, so Schur's inequality bounds it."""
        return kernel_peak(self.d, degree) * self.cosine_ceiling(m)

    def limit_entries(self, kernel: str, degree: int) -> triangle.Triangle:
        return self.once(("limit entries", kernel, degree), lambda: self.floor.describe(Kind("limit")))

    @lazy
    def cosine_entries(self) -> triangle.Triangle:
        return self.floor.describe(Kind("cosines"))

    def cosine_ceiling(self, m: int) -> float:
        return self.once(("‖K‖",), self.floor.cosine_ceiling)

    def hadamard(self, degree: int, m: int) -> float:
        sums = self.once(("powers",), lambda: self.floor.over_panels(tile_tasks.power_sums))
        return hadamard.from_power_sums(np.max(sums, axis=0), m, self.d, degree)


class TiledNetwork(Network):
    family: TiledFamily
    precision = TILE_PRECISION

    @lazy
    def G_n(self) -> Any:
        return TiledMatrix(self.family.floor, "gram", self._mean_diagonal, rank=self.n * self.family.d)

    @lazy
    def _trace(self) -> float:
        trace = sum(self.family.floor.over_panels(tile_tasks.trace))
        if trace or not self.is_zero(self.m):
            check_size("the Gram matrix", trace)
        return trace

    def _mean_diagonal(self) -> float:
        """Of G_n. For ReLU it is near enough G's, which saves a pass."""
        return self._trace / self.m if self.strand.degree > 1 else 0.5

    def trace(self, m: int) -> float:
        return self._trace if self.strand.degree > 1 else m

    def _error_kind(self, name: str) -> Kind:
        self.trace(self.m)  # which refuses a G_n that float64 cannot hold
        return Kind(name, self.error_unit)

    def deviation(self, m: int) -> float:
        kind = self._error_kind("difference")
        return iterative.norm(m, partial(self.family.floor.product, kind)) * kind.unit

    def deviation_ceiling(self, m: int, deviation: Callable[[], float]) -> float | None:
        return None

    @lazy
    def difference_entries(self) -> triangle.Triangle:
        return self.family.floor.describe(self._error_kind("difference"))

    @lazy
    def kernel_errors(self) -> triangle.Triangle:
        return self.family.floor.describe(self._error_kind("errors"))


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
                results.fail(job.base + todo.offset, error)
                return results
            self._kept |= results.weights
            self._family.keep(results.weights)
        floor.serve(todo, {key: self._kept[key] for key in keys})
        strand = Strand(self._family, todo.degree, (todo.distribution,), todo.m, todo.n)
        cell = Cell(TiledNetwork(strand, todo.distribution, todo.n, todo.m), todo.m)
        evaluate_cell(cell, todo, job.base + todo.offset, results)
        return results
