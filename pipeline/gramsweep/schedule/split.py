"""Sizing tasks: many small jobs share one, and a large job is cut so that every worker has some."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Any, Literal

from ..laws.kept import KeptKey
from ..quantities.problem import Problem
from ..quantities.registry import recipe
from ..sweep.plan import CellPlan
from .costs import counting_seconds, pairing_seconds
from .jobs import Job, SeriesPlan, checkpoint_sizes, limit_name, plan_family, run_of

_PACKED_SECONDS = 1.5  # a task costs Dask 5 ms, and its results reach the store only as it ends or reports
_PACKED_BYTES = 1e7  # of what jobs are sent, which a task holds all at once
_PART_SECONDS = 20.0  # the most that losing a worker should cost of one long sum

# Where cells run: as their size calls for, or all in one of the ways that are meant for large ones.
Placement = Literal["auto", "split", "tiles", "rounded tiles"]


@dataclass(frozen=True)
class Stretches:
    """Rows `start` to `stop` of W, in parts of equal cost. There may be millions, so they are listed only on demand."""

    start: int
    stop: int
    parts: int
    power: int  # the first n rows cost n to this power
    at_once: int  # parts in a round

    def _edge(self, i: int) -> int:
        if i in (0, self.parts):
            return self.stop if i else self.start
        low, high = self.start**self.power, self.stop**self.power
        return min(max(round((low + (high - low) * i / self.parts) ** (1 / self.power)), self.start), self.stop)

    def rounds(self) -> Iterator[list[tuple[int, int]]]:
        """The first and last row of each part, a round at a time."""
        for first in range(0, self.parts, self.at_once):
            edges = {self._edge(i) for i in range(first, min(first + self.at_once, self.parts) + 1)}
            if len(edges) > 1:
                yield list(pairwise(sorted(edges)))


Cuts = dict[int, Stretches]  # for each n, the weights since the n before


@dataclass(frozen=True)
class Packed:
    """Jobs that one task does from start to end."""

    jobs: list[Job]

    @property
    def seconds(self) -> float:
        return sum(job.family.seconds for job in self.jobs)

    @property
    def width(self) -> int:
        return 1

    @property
    def memory(self) -> float:
        return max(job.family.memory for job in self.jobs)


@dataclass(frozen=True)
class Split:
    """One series whose sums over weights are tasks of their own, feeding one task for each n."""

    whole: Job
    jobs: list[Job]  # by ascending n
    counts: Cuts = field(default_factory=dict)
    pairs: Cuts = field(default_factory=dict)

    @property
    def seconds(self) -> float:
        return self.whole.family.seconds

    @property
    def width(self) -> int:
        """How many of its tasks can run at once."""
        return max(len(self.jobs), sum(cut.parts for cut in [*self.counts.values(), *self.pairs.values()]))

    @property
    def memory(self) -> float:
        family = self.whole.family
        return family.memory + (transit_bytes(family.series[0], family.d) if self.counts else 0)


def transit_bytes(series: SeriesPlan, d: int) -> float:
    """Packed sums, of half a matrix each, wait beside a running task and are copied in transit."""
    return 4 * 4.0 * series.largest(d, "counts").m ** 2 * len(series.distributions)


def cut(problem: Problem, jobs: list[Job], slots: int, placement: Placement = "auto") -> list[Packed | Split]:
    """Cut and group jobs for a cluster that runs `slots` tasks at once."""
    share = sum(job.family.seconds for job in jobs) / slots
    split: list[Packed | Split] = []
    packs: list[list[Job]] = []
    filled, sent, left = math.inf, 0.0, share
    networks: dict[KeptKey, float] = {}
    for job in jobs:
        seconds = job.family.seconds
        if placement == "split" or seconds > 3 * _PART_SECONDS or (slots > 1 and seconds > max(1.0, share / 2)):
            split += _split(problem, job, slots, min(share / 4, _PART_SECONDS / 4), placement == "split")
        else:
            own = checkpoint_sizes(problem, job)  # a task's jobs share one copy of each
            is_large = sent + job.family.sent + sum((networks | own).values()) > _PACKED_BYTES
            # Tasks shrink towards the end, so that the workers finish together.
            if is_large or filled + seconds > min(_PACKED_SECONDS, max(left / 3, 0.1)):
                packs.append([])
                filled, sent, networks = 0.0, 0.0, {}
            packs[-1].append(job)
            filled, sent, networks = filled + seconds, sent + job.family.sent, networks | own
        left -= seconds / slots
    return split + [Packed(pack) for pack in packs]


def _split(problem: Problem, job: Job, slots: int, part_seconds: float, forced: bool) -> list[Packed | Split]:
    d = job.family.d
    part = partial(job.only, problem)

    of_weights, of_inputs = [], defaultdict[Any, list[CellPlan]](list)
    for cell in job.family.cells:
        needs_weights = tuple(name for name in cell.names if "n" in recipe(name, cell.facts).axes)
        if needs_weights or cell.keeps_weights:
            of_weights.append(cell._replace(names=needs_weights))
        if rest := tuple(name for name in cell.names if name not in needs_weights):
            of_inputs[cell.model, limit_name(problem, cell)].append(
                cell._replace(names=rest, keeps_weights=False, makes_weights=False)
            )

    runs = defaultdict(list)
    for series in plan_family(problem, d, of_weights).series if of_weights else []:
        runs[run_of(problem, d, series.cells[0]) or id(series)].append(series)
    units: list[Packed | Split] = []
    for series, *later in runs.values():
        if later:  # each stage of a run of training goes on from the one before
            units.append(Packed([part(cell for stage in (series, *later) for cell in stage.cells)]))
            continue
        by_n = defaultdict(list)
        for cell in series.cells:
            by_n[cell.n].append(cell)
        counts, pairs = (
            _cuts(problem.device, series, d, step, slots, part_seconds, forced) for step in ("counts", "pairs")
        )
        units.append(Split(part(series.cells), [part(cells) for cells in by_n.values()], counts, pairs))
    return units + [Packed([part(cells)]) for cells in of_inputs.values()]


def _cuts(device: str, series: SeriesPlan, d: int, step: str, slots: int, part_seconds: float, forced: bool) -> Cuts:
    """Cut a sum over weights into stretches of equal cost, wherever that pays for moving their results."""
    size = series.largest(d, step)
    if size.model.depth != 1:  # it is no sum
        return {}
    seconds_of, power = (counting_seconds, 1) if step == "counts" else (pairing_seconds, 2)
    cost = partial(seconds_of, device)
    moving = 0.02 + (step == "counts") * 2e-8 * size.m**2 * len(series.distributions)
    cuts, start = {}, 0
    for n in sorted({cell.n for cell in series.cells if step in cell.steps}):
        if forced:  # five parts, two to a round
            cuts[n], start = Stretches(start, n, 5, power, 2), n
        elif cost(size._replace(n=n)) > 4 * moving:
            seconds = cost(size._replace(n=n)) - cost(size._replace(n=start))
            rounds = math.ceil(seconds / (slots * _PART_SECONDS))
            parts = min(rounds * slots, int(seconds / (2 * moving)) or 1) if seconds > part_seconds else 1
            cuts[n], start = Stretches(start, n, parts, power, slots), n
    return cuts
