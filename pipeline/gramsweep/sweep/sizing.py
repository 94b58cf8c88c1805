"""Fitting a plan to its workers: how many, how the work is cut for them, and whether it fits at all."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from ..errors import InputError, TooLarge
from ..numerics import cards
from ..quantities.problem import Problem
from ..store.reader import Store
from .crew import Crew
from .jobfile import JobFile
from .messages import Budget
from .plan import Plan, make_plan
from .split import Batch, Spread, units
from .study import Study
from .tiling import Room, Tiled, separate, weaker_on_tiles
from .work import PROCESS_BYTES, Job

if TYPE_CHECKING:
    from distributed import Client

Unit = Batch | Spread | Tiled
_USABLE = 0.93  # Dask kills a worker at 95% of its limit
_CARD_USABLE = 0.9
_CARD_PROCESS_BYTES = 1.2e9  # CUDA's libraries, on the host
_THREADS_PER_CARD = 4  # while one task draws weights on the host, another keeps the card at work


@dataclass(frozen=True)
class Resources:
    """What the user asked to run on."""

    workers: int | None = None
    memory_limit: str | float | None = None
    client: "Client | str | None" = None  # or a scheduler's address
    cluster: JobFile | None = None

    def __post_init__(self) -> None:
        if self.client is not None and self.cluster:
            raise InputError("give either a cluster file or an existing scheduler, not both.")
        if not self.local and (self.workers, self.memory_limit) != (None, None):
            raise InputError("workers and memory_limit size a local cluster; leave them out when giving another.")

    @property
    def local(self) -> bool:
        return self.client is None and self.cluster is None


@dataclass(frozen=True)
class Fit:
    """A plan fitted to its workers."""

    units: list[Batch | Spread]
    tiled: list[Tiled]  # each takes all the workers, after the other units
    workers: int
    slots: int  # tasks that run at once, over all workers
    memory_limit: float  # of each worker
    peak: float  # the most that a worker should need for one task
    card_peak: float
    budget: Budget

    @property
    def seconds(self) -> float:
        return sum(unit.seconds for unit in self.units) + sum(unit.seconds for unit in self.tiled)


def _bytes(limit: str | float) -> float:
    from dask.utils import parse_bytes

    try:
        size = parse_bytes(limit)
    except (ValueError, TypeError, OverflowError):
        size = 0
    if size < 1e6:
        raise InputError(f"memory limit {limit!r} is not a size with a unit, such as 4GB.")
    return size


class Pool(NamedTuple):
    """The workers to be had. Memory is that of the smallest."""

    workers: int
    slots: int
    memory: float | None  # None if they share this machine's
    card_memory: float


def _existing_pool(crew: Crew) -> Pool:
    from distributed.system import MEMORY_LIMIT

    found = crew.workers.values()
    memory = min(worker["memory_limit"] or MEMORY_LIMIT for worker in found)
    return Pool(len(found), sum(worker["nthreads"] for worker in found), memory, crew.card_memory)


def _batch_pool(file: JobFile, gpu: bool, crew: Crew | None) -> Pool:
    """What the jobs will give. The size of their GPUs is known only once one has started."""
    each = file.workers_per_job(gpu)
    workers, card_memory = file.jobs * each, crew.card_memory if crew else math.inf
    return Pool(workers, workers * (_THREADS_PER_CARD if gpu else 1), _bytes(file.memory) / each, card_memory)


def _local_pool(resources: Resources, gpu: bool) -> Pool:
    from dask.system import CPU_COUNT
    from distributed.system import MEMORY_LIMIT

    workers = resources.workers
    memory = None if resources.memory_limit is None else min(_bytes(resources.memory_limit), MEMORY_LIMIT)
    if workers is not None and (not isinstance(workers, int) or workers < 1):
        raise InputError(f"workers must be a whole number from 1 up, not {workers!r}.")
    if not gpu:
        return Pool(workers or CPU_COUNT, workers or CPU_COUNT, memory, 0)
    sizes = cards.memories()
    if (workers := workers or len(sizes)) > len(sizes):
        raise InputError(f"each worker takes one GPU, and there are {len(sizes)}, not {workers}. Lower --workers.")
    return Pool(workers, workers * _THREADS_PER_CARD, memory, min(sizes[:workers]))


def _refuse(unit: Unit, needed: float, place: str, have: float, remedy: str) -> TooLarge:
    cells = [cell for job in unit.jobs for cell in job.work.cells]
    return TooLarge(
        f"m={max(c.m for c in cells):,} with n={max(c.n for c in cells):,} needs {needed / 1e9:,.2f} GB on one"
        f" {place}, and each has {have / 1e9:,.2f} GB. Lower them, ask for fewer quantities, or {remedy}."
    )


def _card_memory(unit: Unit) -> float:
    return max(job.work.card_memory for job in unit.jobs)


def fit(plan: Plan, resources: Resources, crew: Crew | None = None) -> Fit:
    """Choose the workers and cut the work for them, or refuse a cell that they could not hold."""
    return fit_jobs(plan.study.problem, plan.jobs, resources, crew)


def plan_to_fit(study: Study, old: Store | None, fit_plan: Callable[[Plan], Fit]) -> tuple[Plan, Fit | None]:
    """Plan a run and fit it. Owed cells outside the sweep's own grid are left pending if they do not fit."""
    plan = make_plan(study, old)
    while plan.jobs:
        try:
            fitted = fit_plan(plan)
            for unit in fitted.tiled:
                for cell in unit.job.work.cells:
                    if weaker_on_tiles(cell) and not plan.wanted.flat[unit.job.base + cell.offset]:
                        raise TooLarge("tiles would put a weaker bound in place of one that the store had")
            return plan, fitted
        except TooLarge:
            if not plan.largest_extra_m:
                raise
            if (own := make_plan(study, old, extra_below=0)).jobs:
                fit_plan(own)  # which may be what is too large
            plan = make_plan(study, old, extra_below=plan.largest_extra_m)
    return plan, None


def fit_jobs(problem: Problem, jobs: list[Job], resources: Resources, crew: Crew | None = None) -> Fit:
    from dask.system import CPU_COUNT
    from distributed.system import MEMORY_LIMIT

    gpu, local = problem.device == "gpu", resources.local
    if resources.cluster:
        pool = _batch_pool(resources.cluster, gpu, crew)
    else:
        pool = _existing_pool(crew) if crew else _local_pool(resources, gpu)
    # Files' data is held more than once while it arrives.
    resident = PROCESS_BYTES + 3 * problem.carried + gpu * _CARD_PROCESS_BYTES
    share = pool.memory or MEMORY_LIMIT / pool.workers
    most = MEMORY_LIMIT if local and (resources.workers, pool.memory) == (None, None) else share
    how = " (raise `memory` or lower `processes`)" if resources.cluster else ""
    remedy = "give each worker more memory" + (" (--memory-limit, or fewer --workers)" if local else how)
    tiled, jobs = separate(problem, jobs, Room(pool.workers, pool.slots, share, _USABLE * most, resident, remedy))
    cut = units(problem, jobs, pool.workers if gpu else pool.slots)
    every: list[Unit] = [*cut, *tiled]
    largest, on_card = max(every, key=lambda unit: unit.memory), max(every, key=_card_memory)
    peak, card_peak = resident + largest.memory, _card_memory(on_card)

    workers, slots, threads = pool.workers, pool.slots, 1
    if local and resources.workers is None:  # fewer workers, with more cores each, if that is all that can be used
        fitting = MEMORY_LIMIT // max(pool.memory or 0, peak / _USABLE)
        workers = int(max(1, min(workers, fitting, sum(unit.width for unit in every))))
        slots = workers * pool.slots // pool.workers
        threads = max(1, CPU_COUNT // slots)
    elif resources.cluster:
        threads = max(1, resources.cluster.jobs * resources.cluster.cores // slots)
    limit = pool.memory or MEMORY_LIMIT / workers
    if card_peak > _CARD_USABLE * pool.card_memory:
        raise _refuse(on_card, card_peak / _CARD_USABLE, "GPU", pool.card_memory, "use device 'cpu'")
    if peak > _USABLE * limit:
        raise _refuse(largest, peak / _USABLE, "worker", limit, remedy)
    budget = Budget(_USABLE * limit - resident, threads, _CARD_USABLE * pool.card_memory, gpu and local)
    return Fit(cut, tiled, workers, slots, limit, peak, card_peak, budget)
