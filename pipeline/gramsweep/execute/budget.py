"""Sharing a worker's cores and memory among the tasks that run on its threads."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
lazy from distributed import get_worker

from ..clusters.workers import IDENTITY, insist
from ..devices import cpu, load_backend
from ..schedule.fit import Budget
from ..schedule.jobs import Job
from .messages import Context

_changed = threading.Condition()
_running: list[tuple[float, float]] = []
_limits_before: list[dict[str, int]] = []


@contextmanager
def sharing(budget: Budget, jobs: list[Job]) -> Iterator[None]:
    """Wait until there is memory for these jobs, and hold BLAS to its share of the cores.

    BLAS's thread count belongs to the process, so the first task in sets it and the last out restores it.
    """
    need = max(job.family.memory for job in jobs), max(job.family.card_memory for job in jobs)
    with _changed:
        room = budget.memory, budget.card_memory
        _changed.wait_for(lambda: not _running or (np.sum([*_running, need], axis=0) <= room).all())
        if budget.threads and not _limits_before:
            _limits_before.append(cpu.cores.set_blas_threads(budget.threads))
        _running.append(need)
    try:
        yield
    finally:
        with _changed:
            _running.remove(need)
            if _limits_before and not _running:
                cpu.cores.set_blas_threads(_limits_before.pop())
            _changed.notify_all()


@contextmanager
def within_budget(context: Context, jobs: list[Job]) -> Iterator[None]:
    """The same for a task, which also takes its worker's device."""
    if context.identity:  # a worker may be given a task before the driver has seen it join
        insist(f"worker {get_worker().address}", IDENTITY, context.identity)
    backend = load_backend(context.problem.device)
    with sharing(context.budget, jobs), backend.using(int(get_worker().name) if context.card_by_name else 0):
        yield
