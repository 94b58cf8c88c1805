"""Fitting jobs to their workers: how many, how the work is cut for them, and whether it fits at all."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from ..errors import TooLarge
from ..quantities.problem import Problem
from ..store.reader import Store
from ..sweep.plan import Plan, make_plan
from ..sweep.study import Study
from .jobs import DRIVER_BYTES, PROCESS_BYTES, Job, jobs_of
from .split import Packed, Placement, Split, cut
from .tiling import Room, Tiled, separate

Unit = Packed | Split | Tiled
_USABLE = 0.93  # Dask kills a worker at 95% of its limit
_CARD_USABLE = 0.9
_CARD_PROCESS_BYTES = 1.2e9  # CUDA's libraries, on the host


class Capacity(NamedTuple):
    """The workers to be had. Memory is that of the smallest."""

    workers: int
    slots: int  # tasks that run at once, over all workers
    memory: float | None  # of each; None if they share `machine_memory`
    card_memory: float = 0.0
    cores: int | None = 0  # for the slots to share out. Each gets one at least; with None, BLAS is left as it is
    machine_memory: float = math.inf
    may_be_fewer: bool = False  # with more cores and memory each
    more_memory: str = ""  # how the user can give each more
    placement: Placement = "auto"
    is_here: bool = False  # the one worker is the process that starts the run


@dataclass(frozen=True)
class Budget:
    """What a worker's running tasks may take."""

    memory: float  # bytes, together
    card_memory: float
    threads: int | None  # of BLAS, each


@dataclass(frozen=True)
class Schedule:
    """Jobs fitted to their workers."""

    units: list[Packed | Split]
    tiled: list[Tiled]  # each takes all the workers, after the other units
    workers: int
    slots: int
    memory_limit: float  # of each worker
    peak: float  # the most that a worker should need for one task
    card_peak: float
    budget: Budget
    is_here: bool = False

    @property
    def seconds(self) -> float:
        return sum(unit.seconds for unit in self.units) + sum(unit.seconds for unit in self.tiled)


def _refusal(unit: Unit, needed: float, place: str, have: float, remedy: str) -> TooLarge:
    cells = [cell for job in unit.jobs for cell in job.family.cells]
    return TooLarge(
        f"m={max(c.m for c in cells):,} with n={max(c.n for c in cells):,} needs {needed / 1e9:,.2f} GB on one"
        f" {place}, and each has {have / 1e9:,.2f} GB. Lower them, ask for fewer quantities, or {remedy}."
    )


def _card_memory(unit: Unit) -> float:
    return max(job.family.card_memory for job in unit.jobs)


def fit(problem: Problem, jobs: list[Job], capacity: Capacity) -> Schedule:
    """Choose the workers and cut the work for them, or refuse a cell that they could not hold."""
    gpu, workers, slots = problem.device == "gpu", capacity.workers, capacity.slots
    # Files' data is held more than once while it arrives.
    resident = PROCESS_BYTES + 3 * problem.carried + (_CARD_PROCESS_BYTES if gpu else 0)
    resident += DRIVER_BYTES if capacity.is_here else 0
    share = capacity.memory or capacity.machine_memory / workers
    most = capacity.machine_memory if capacity.may_be_fewer and not capacity.memory else share
    remedy = f"give each worker more memory{capacity.more_memory}"
    tiled, jobs = separate(
        problem, jobs, Room(workers, slots, share, _USABLE * most, resident, remedy, capacity.placement)
    )
    units = cut(problem, jobs, workers if gpu else slots, capacity.placement)
    every: list[Unit] = [*units, *tiled]
    largest, on_card = max(every, key=lambda unit: unit.memory), max(every, key=_card_memory)
    peak, card_peak = resident + largest.memory, _card_memory(on_card)

    if capacity.may_be_fewer:
        fitting = capacity.machine_memory // max(capacity.memory or 0, peak / _USABLE)
        workers = int(max(1, min(workers, fitting, sum(unit.width for unit in every))))
        slots = workers * capacity.slots // capacity.workers
    limit = capacity.memory or capacity.machine_memory / workers
    if card_peak > _CARD_USABLE * capacity.card_memory:
        raise _refusal(on_card, card_peak / _CARD_USABLE, "GPU", capacity.card_memory, "use device 'cpu'")
    if peak > _USABLE * limit:
        raise _refusal(largest, peak / _USABLE, "worker", limit, remedy)
    threads = None if capacity.cores is None else max(1, capacity.cores // slots)
    budget = Budget(_USABLE * limit - resident, _CARD_USABLE * capacity.card_memory, threads)
    return Schedule(units, tiled, workers, slots, limit, peak, card_peak, budget, capacity.is_here)


def plan_and_fit(
    study: Study, old: Store | None, capacity: Callable[[Problem, list[Job]], Capacity]
) -> tuple[Plan, Schedule | None]:
    """Plan a run and fit it. Owed cells outside the sweep's own grid are left pending if they do not fit."""

    def schedule(plan: Plan) -> Schedule:
        problem, jobs = plan.study.problem, jobs_of(plan)
        return fit(problem, jobs, capacity(problem, jobs))

    plan = make_plan(study, old)
    while plan.missing:
        try:
            return plan, schedule(plan)
        except TooLarge:
            if not plan.largest_extra_m:
                raise
            if (own := make_plan(study, old, extra_below=0)).missing:
                schedule(own)  # which may be what is too large
            plan = make_plan(study, old, extra_below=plan.largest_extra_m)
    return plan, None
