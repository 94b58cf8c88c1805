"""The tasks of the graphs, which run on the workers."""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import groupby
from typing import Any

import numpy as np

from ..devices import Array
from ..grid import RIDGE
from ..laws.kept import Kept
from ..quantities import QUANTITIES, own
from ..quantities.cell import Cell
from ..quantities.family import Family, Network, PairKey, Series
from ..schedule.jobs import Job, SeriesPlan
from ..sweep.plan import CellPlan
from .budget import within_budget
from .messages import Context, Results

_REPORT_EVERY = 1.0  # seconds; a long task sets finished cells aside for the driver this often
_reports: dict[object, tuple[str, deque[Results]]] = {}  # of each running task, with its run


def _family(context: Context, job: Job, kept: Kept) -> Family:
    plan, problem = job.family, context.problem
    own.register(problem.variables)
    step = None if problem.inputs[plan.inputs].axes else "cosines"  # a sampler's X is known by its m
    return Family(problem, plan.inputs, plan.d, job.trial, max(s.largest(plan.d, step).m for s in plan.series), kept)


def announce(family: Family, cells: Iterable[CellPlan]) -> None:
    for cell in cells:
        family.announce(cell.distribution, cell.size(family.d), cell.facts, cell.steps, cell.ridges)


def _series(family: Family, plan: SeriesPlan) -> Series:
    size = plan.largest(family.d)
    m = plan.largest(family.d, "counts").m or size.m
    return Series(family, plan.model, plan.distributions, m, size.n, size.parameters, size.target)


def _cells(
    family: Family, job: Job, counts: dict[str, np.ndarray], pairs: dict[PairKey, Fraction]
) -> Iterator[tuple[Network, CellPlan]]:
    announce(family, job.family.cells)
    for plan in job.family.series:
        series = _series(family, plan)
        series.resume(_unpack(series, counts) if counts else {}, pairs)
        for (n, distribution), group in groupby(plan.cells, lambda cell: (cell.n, cell.distribution)):
            cells = list(group)
            network = Network(series, distribution, n, min(cells[0].m, series.m))
            for cell in cells:
                yield network, cell


def evaluate(
    context: Context,
    jobs: list[Job],
    kept: Kept,
    counts: dict[str, np.ndarray] | None = None,
    pairs: dict[PairKey, Fraction] | None = None,
) -> Results:
    """Compute these jobs' cells. `counts` and `pairs` are sums made elsewhere, for a job with one n."""
    results, fresh, reported = Results(), Results(), time.monotonic()
    task, reports = object(), deque[Results]()
    _reports[task] = context.run, reports
    report = context.report or reports.append
    try:
        with within_budget(context, jobs):
            for job in jobs:
                family = _family(context, job, kept)
                for network, cell in _cells(family, job, counts or {}, pairs or {}):
                    evaluate_cell(network, cell, job.position(cell), fresh)
                    fresh.weights |= family.take_made()
                    if time.monotonic() > reported + _REPORT_EVERY:
                        results.absorb(fresh)  # a report may never be taken, so the result repeats it
                        report(fresh)
                        fresh, reported = Results(), time.monotonic()
    finally:
        del _reports[task]
    results.absorb(fresh)
    return results


def take_reports(run: str) -> list[Results]:
    """The cells that this worker's tasks of a run have finished since it was last asked."""
    taken = []
    for owner, reports in list(_reports.values()):
        while owner == run and reports:
            taken.append(reports.popleft())
    return taken


def evaluate_cell(network: Network, cell: CellPlan, position: int, results: Results) -> None:
    """A value beyond float64, a stalled solve or a user's variable that raises fails its cell. The rest are kept."""
    try:
        if cell.keeps_weights:
            _ = network.W
        computed = Cell.of(network, cell.m, parameters=cell.parameters, target=cell.target, ridges=cell.ridges)
        values, fault = computed.values(cell.names)
        computed.check_storable(values)
    except Exception as error:
        results.fail(position, error)
    else:
        for name, value in values.items():
            if QUANTITIES[name].along == RIDGE:
                value = dict(zip(cell.ridges, np.broadcast_to(value, len(cell.ridges)).tolist(), strict=True))
            results.add(own.shown_name(name), position, value)
        if fault:
            results.fail(position, fault)


# The rest serve a job of one series, whose work is split.


def make_weights(context: Context, job: Job, kept: Kept) -> Kept:
    """Add its whole W to what is kept, for several tasks to share."""
    with within_budget(context, [job]):
        series = _series(_family(context, job, kept), job.family.series[0])
        series.rows(series.distributions[0], 0, 0)
        return series.family.kept


def with_weights(results: Results, weights: Kept) -> Results:
    """Send weights that `make_weights` made to the store, along with their cells."""
    return Results(results.values, results.failures, results.weights | weights)


def count(context: Context, job: Job, kept: Kept, start: int, stop: int) -> dict[str, np.ndarray]:
    """Co-activations over a stretch of weights: for each distribution, a packed lower triangle."""
    with within_budget(context, [job]):
        series = _series(_family(context, job, kept), job.family.series[0])
        lower, to_host = np.tri(series.m, dtype=bool), series.backend.to_host
        return {name: to_host(total)[lower] for name, total in series.count(start, stop).items()}


def _unpack(series: Series, counts: dict[str, np.ndarray]) -> dict[str, Array]:
    """The series' own totals. The sums may cover more distributions, and a larger m."""
    lower, totals = np.tri(series.m, dtype=bool), {}
    for name in series.distributions:
        total = np.zeros(lower.shape)
        total[lower] = counts[name][: series.m * (series.m + 1) // 2]
        totals[name] = series.backend.xp.asarray(total)
    return totals


def pair(context: Context, job: Job, kept: Kept, start: int, stop: int) -> dict[PairKey, Fraction]:
    """What a stretch of weights adds to each sum over pairs that the job's cells need."""
    with within_budget(context, [job]):
        series = _series(_family(context, job, kept), job.family.series[0])
        keys = {
            series.pair_key(cell.distribution, by_length)
            for cell in job.family.cells
            for by_length, step in [(True, "pair_total"), (False, "direction_pair_total")]
            if step in cell.steps
        }
        return {key: series.pair(key, start, stop) for key in keys}


def add(first: dict[Any, Any], second: dict[Any, Any]) -> dict[Any, Any]:
    """Add the results of two `count` tasks, or of two `pair` tasks."""
    with np.errstate(over="ignore"):  # the cell's own task refuses it, and names the cause
        return {key: first[key] + second[key] for key in first}
