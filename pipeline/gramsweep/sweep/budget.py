"""Sharing a worker's cores and memory among the tasks that run on its threads."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from distributed import get_worker

from ..numerics.backend import load
from ..numerics.cores import set_blas_threads
from .messages import Context
from .work import Job

_changed = threading.Condition()
_running: list[tuple[float, float]] = []
_limits_before: list[dict[str, int]] = []


@contextmanager
def share(context: Context, jobs: list[Job]) -> Iterator[None]:
    """Wait until there is memory for these jobs, take the worker's device, and hold BLAS to its share of the cores.

    BLAS's thread count belongs to the process, so the first task in sets it and the last out restores it.
    """
    if context.identity:  # a worker may be given a task before the driver has seen it join
        from . import crew

        crew.insist(f"worker {get_worker().address}", crew.IDENTITY, context.identity)
    budget, backend = context.budget, load(context.problem.device)
    need = max(job.work.memory for job in jobs), max(job.work.card_memory for job in jobs)
    with _changed:
        room = budget.memory, budget.card_memory
        _changed.wait_for(lambda: not _running or (np.sum([*_running, need], axis=0) <= room).all())
        if not _running:
            _limits_before.append(set_blas_threads(budget.threads))
        _running.append(need)
    try:
        with backend.using(int(get_worker().name) if budget.card_by_name else 0):
            yield
    finally:
        with _changed:
            _running.remove(need)
            if not _running:
                set_blas_threads(_limits_before.pop())
            _changed.notify_all()
