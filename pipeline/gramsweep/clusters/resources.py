"""What the user asked to run on, and what that can do."""

import math
from dataclasses import dataclass
from typing import Any

lazy from dask.system import CPU_COUNT
lazy from dask.utils import parse_bytes
lazy from distributed.system import MEMORY_LIMIT

from ..devices import card_memories
from ..errors import InputError
from ..memory import memory_limit
from ..quantities.problem import Problem
from ..schedule.fit import Capacity
from ..schedule.jobs import Job
from ..schedule.split import Placement
from .jobfile import JobFile
from .workers import Workers

_THREADS_PER_CARD = 4  # while one task draws weights on the host, another keeps the card at work
_BRIEF = 0.03  # estimated seconds of a cell that is too small to share among threads
_HERE_UP_TO = 2.0  # estimated seconds of work; starting workers takes most of that


def _bytes(limit: str | float) -> float:
    try:
        size = parse_bytes(limit)
    except ValueError, TypeError, OverflowError:
        size = 0
    if size < 1e6:
        raise InputError(f"memory limit {limit!r} is not a size with a unit, such as 4GB.")
    return size


@dataclass(frozen=True)
class Resources:
    workers: int | None = None
    memory_limit: str | float | None = None
    client: Any = None  # a `distributed.Client`, or a scheduler's address
    cluster: JobFile | None = None
    in_process: bool | None = None  # whether to do without workers; by default, if the work is small
    placement: Placement = "auto"

    def __post_init__(self) -> None:
        if self.client is not None and self.cluster:
            raise InputError("give either a cluster file or an existing scheduler, not both.")
        if not self.local and (self.workers, self.memory_limit) != (None, None):
            raise InputError("workers and memory_limit size a local cluster; leave them out when giving another.")
        if self.workers is not None and (not isinstance(self.workers, int) or self.workers < 1):
            raise InputError(f"workers must be a whole number from 1 up, not {self.workers!r}.")

    @property
    def local(self) -> bool:
        return self.client is None and self.cluster is None

    def runs_here(self, problem: Problem, jobs: list[Job]) -> bool:
        """Whether to run in this process. By default a sampler of weights never does: it may take long, or crash."""
        if self.in_process is not None:
            return self.in_process
        if not self.local or (self.workers, self.memory_limit) != (None, None):
            return False
        has_sampler = any("sampler" in law.record for law in problem.laws.values())
        return not has_sampler and sum(job.family.seconds for job in jobs) <= _HERE_UP_TO

    def capacity(self, problem: Problem, jobs: list[Job], workers: Workers | None = None) -> Capacity:
        """`workers` are those of a cluster that is already running."""
        gpu = problem.device == "gpu"
        slots_each = _THREADS_PER_CARD if gpu else 1
        if file := self.cluster:  # the size of its GPUs is known only once a job has started
            each = file.workers_per_job(gpu)
            count, card = file.jobs * each, workers.card_memory if workers else math.inf
            found = Capacity(count, count * slots_each, _bytes(file.memory) / each, card, file.jobs * file.cores)
            return found._replace(more_memory=" (raise `memory` or lower `processes`)", placement=self.placement)
        if workers:
            described = workers.present.values()
            slots = sum(worker["nthreads"] for worker in described)
            memory = min(worker["memory_limit"] or memory_limit() for worker in described)
            return Capacity(len(described), slots, memory, workers.card_memory, placement=self.placement)

        cards = card_memories() if gpu else []
        if self.runs_here(problem, jobs):
            # NumPy and SciPy each have a BLAS. Between small calls, one's idle threads spin against the other's.
            is_brief = all(job.family.seconds < _BRIEF * len(job.family.cells) for job in jobs)
            card, cores = cards[0] if gpu else 0, 1 if is_brief else None
            return Capacity(1, 1, memory_limit(), card, cores, placement=self.placement, is_here=True)
        machine = min(memory_limit(), MEMORY_LIMIT)  # Dask gives no worker more than its own reading
        count = self.workers or len(cards) or CPU_COUNT
        if gpu and count > len(cards):
            raise InputError(f"each worker takes one GPU, and there are {len(cards)}, not {count}. Lower --workers.")
        return Capacity(
            count,
            count * slots_each,
            None if self.memory_limit is None else min(_bytes(self.memory_limit), machine),
            min(cards[:count], default=0),
            cores=0 if self.workers else CPU_COUNT,
            machine_memory=machine,
            may_be_fewer=not self.workers,
            more_memory=" (--memory-limit, or fewer --workers)",
            placement=self.placement,
        )
