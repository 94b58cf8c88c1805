"""What runs on the workers."""

import pickle
import time
from fractions import Fraction
from itertools import groupby
from typing import Any

import numpy as np
from distributed import get_worker

from ..quantities.cell import Cell, Network
from ..quantities.strand import Family, PairKey, Strand
from .budget import share
from .messages import Context, Kept, Results
from .work import Course, Job, Todo

_REPORT_EVERY = 2.5  # seconds; a long task hands over finished cells this often


def _strand(family: Family, course: Course) -> Strand:
    size = course.largest(family.d)
    return Strand(family, course.degree, course.distributions, course.largest(family.d, "counts").m or size.m, size.n)


def _family(context: Context, job: Job, kept: Kept) -> Family:
    m = max(course.largest(job.work.d, "cosines").m for course in job.work.courses)
    return Family(context.problem, job.work.d, job.trial, m, kept)


def evaluate(
    context: Context,
    jobs: list[Job],
    kept: Kept,
    counts: dict[str, np.ndarray] | None = None,
    pairs: dict[PairKey, Fraction] | None = None,
) -> Results:
    """Compute these jobs' cells. `counts` and `pairs` are sums made elsewhere, for a job with one n."""
    results, fresh, reported = Results(), Results(), time.monotonic()
    with share(context, jobs):
        for job in jobs:
            family = _family(context, job, kept)
            for course in job.work.courses:
                strand = _strand(family, course)
                strand.resume(strand.n, _unpack(strand, counts) if counts else {}, pairs or {})
                for (n, distribution), group in groupby(course.cells, lambda cell: (cell.n, cell.distribution)):
                    cells = list(group)
                    network = Network(strand, distribution, n, min(cells[0].m, strand.m))
                    for todo in cells:
                        evaluate_cell(Cell(network, todo.m), todo, job.base + todo.offset, fresh)
                        fresh.weights |= family.take_made()
                        if time.monotonic() > reported + _REPORT_EVERY:
                            get_worker().log_event(context.topic, pickle.dumps(fresh))
                            results.absorb(fresh)
                            fresh, reported = Results(), time.monotonic()
    results.absorb(fresh)  # reports may be lost or overtaken, so the result repeats them
    return results


def evaluate_cell(cell: Cell, todo: Todo, position: int, results: Results) -> None:
    """A value beyond float64 fails its cell too, but the cell's other values are kept."""
    try:
        if todo.keeps_weights:
            _ = cell.network.W
        values, beyond = cell.values(todo.names)
    except Exception as error:
        results.fail(position, error)
    else:
        for name, value in values.items():
            results.add(name, position, value)
        if beyond:
            results.fail(position, beyond)


def make_weights(context: Context, job: Job) -> Kept:
    """Make the whole W of a job with one course, for several tasks to share."""
    with share(context, [job]):
        strand = _strand(_family(context, job, {}), job.work.courses[0])
        strand.rows(strand.distributions[0], 0, 0)
        return strand.family.take_made()


def identity(context: Context) -> Context:
    return context


def with_weights(results: Results, weights: Kept) -> Results:
    """Send weights that `make_weights` made to the store, along with their cells."""
    return Results(results.values, results.failures, weights)


def count(context: Context, job: Job, kept: Kept, start: int, stop: int) -> dict[str, np.ndarray]:
    """Co-activations over a stretch of weights: for each distribution, a packed lower triangle."""
    with share(context, [job]):
        strand = _strand(_family(context, job, kept), job.work.courses[0])
        lower, totals = np.tri(strand.m, dtype=bool), strand.count(start, stop, [])
        packed = (strand.family.backend.to_host(total)[lower] for total in totals)
        return dict(zip(strand.distributions, packed, strict=True))


def _unpack(strand: Strand, counts: dict[str, np.ndarray]) -> dict[str, Any]:
    """The strand's own totals. The sums may cover more distributions, and a larger m."""
    lower, totals = np.tri(strand.m, dtype=bool), {}
    for name in strand.distributions:
        total = np.zeros(lower.shape)
        total[lower] = counts[name][: strand.m * (strand.m + 1) // 2]
        totals[name] = strand.family.backend.xp.asarray(total)
    return totals


def pair(context: Context, job: Job, kept: Kept, start: int, stop: int) -> dict[PairKey, Fraction]:
    """What a stretch of weights adds to each sum over pairs that the job's cells need."""
    with share(context, [job]):
        strand = _strand(_family(context, job, kept), job.work.courses[0])
        keys = {
            strand.pair_key(cell.distribution, by_length)
            for cell in job.work.cells
            for by_length, step in [(True, "pair_lengths"), (False, "pair_directions")]
            if step in cell.steps
        }
        return {key: strand.pair(key, start, stop) for key in keys}


def add(first: dict[Any, Any], second: dict[Any, Any]) -> dict[Any, Any]:
    """Add the results of two `count` tasks, or of two `pair` tasks."""
    with np.errstate(over="ignore"):  # the cell's own task refuses it, and names the cause
        return {key: first[key] + second[key] for key in first}
