"""What runs on the workers."""

import pickle
import time
from itertools import groupby
from typing import Any

import numpy as np
from distributed import get_worker

from ..quantities.cell import Cell, Network
from ..quantities.strand import Family, Strand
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
    counts: np.ndarray | None = None,
    pairs: np.ndarray | None = None,
) -> Results:
    """Compute these jobs' cells. `counts` and `pairs` are sums made elsewhere, for a job with one n."""
    results, fresh, reported = Results(), Results(), time.monotonic()
    with share(context, jobs):
        for job in jobs:
            family = _family(context, job, kept)
            for course in job.work.courses:
                strand = _strand(family, course)
                if counts is not None or pairs is not None:
                    strand.resume(strand.n, None if counts is None else _unpack(strand, counts), pairs)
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
    try:
        with np.errstate(over="raise"):
            if todo.keeps_weights:
                _ = cell.network.W
            values = [cell[name] for name in todo.names]
    except Exception as error:
        results.failures[position] = f"{type(error).__name__}: {error}"
    else:
        for name, value in zip(todo.names, values, strict=True):
            results.add(name, position, value)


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


def count(context: Context, job: Job, kept: Kept, start: int, stop: int) -> np.ndarray:
    """Co-activations over a stretch of weights: for each distribution, a packed lower triangle."""
    with share(context, [job]):
        strand = _strand(_family(context, job, kept), job.work.courses[0])
        lower = np.tri(strand.m, dtype=bool)
        return np.stack([strand.family.backend.to_host(total)[lower] for total in strand.count(start, stop, [])])


def _unpack(strand: Strand, counts: np.ndarray) -> list[Any]:
    lower, totals = np.tri(strand.m, dtype=bool), []
    for packed in counts:
        total = np.zeros(lower.shape)
        total[lower] = packed[: strand.m * (strand.m + 1) // 2]
        totals.append(strand.family.backend.xp.asarray(total))
    return totals


def pair(context: Context, job: Job, kept: Kept, start: int, stop: int) -> np.ndarray:
    """What a stretch of weights adds to each distribution's sum over pairs."""
    with share(context, [job]):
        strand = _strand(_family(context, job, kept), job.work.courses[0])
        return np.array([strand.pair(name, start, stop) for name in strand.distributions])
