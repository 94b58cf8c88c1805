"""Deciding which cells go onto tiles: those whose matrices fit no worker, and those that tiles do faster."""

import json
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..errors import TooLarge
from ..numerics.distributions import Size
from ..quantities.problem import Problem
from ..quantities.registry import steps_of
from ..quantities.steps import STEPS, counting_seconds
from .split import transit_bytes
from .work import Job, Todo, Work, arrange

FEWEST_ROWS = 500  # below this, tiles save nothing
FASTER_FROM = 15_000  # rows from which tiles are weighed against a dense matrix that fits
_LARGEST_TILE = 2048
_TYPES = ("float64", "int32")  # the first in which the tiles fit
# Dask starts to spill at 60% of a worker's limit in data, and at 70% in all.
_IN_DATA, _IN_ALL = 0.58, 0.69


class Room(NamedTuple):
    """The workers, as tiling sees them."""

    workers: int
    slots: int
    limit: float  # bytes of each worker
    dense: float  # the most that one task could have, were the workers fewer where we choose how many
    resident: float  # of which this much is taken
    remedy: str  # how the user can give each more


@dataclass(frozen=True)
class Tiled:
    """A family's cells at one m, with the quantities that need matrices."""

    job: Job
    size: int  # rows of a tile
    dtype: str  # in which tiles are held
    memory: float  # at the peak on each worker, beyond what is resident
    seconds: float
    room: Room  # that it was sized for

    @property
    def jobs(self) -> list[Job]:
        return [self.job]

    @property
    def width(self) -> int:
        return self.room.slots

    @property
    def m(self) -> int:
        return self.job.work.cells[0].m

    def keeps_signs(self, n: int) -> bool:
        return _keeps_signs(self.m, n)


def _keeps_signs(m: int, n: int) -> bool:
    """Two bits for each input and unit are worth holding while they are small beside the tiles."""
    return m * n / 4 <= max(m * m / 8, 3e7)


def needs_matrices(cell: Todo, name: str) -> bool:
    return "cosines" in steps_of([name], cell.idle)


def _part(cell: Todo, with_matrices: bool) -> Todo:
    return cell._replace(names=tuple(name for name in cell.names if needs_matrices(cell, name) == with_matrices))


def needs_whole_matrix(name: str) -> bool:
    return any(STEPS[step].whole_matrix for step in steps_of([name]))


def weaker_on_tiles(cell: Todo) -> bool:
    return any("certified" in step for step in cell.steps)


def _dense_bytes(work: Work) -> float:
    return work.memory + max(transit_bytes(course, work.d) for course in work.courses)


def _seconds(d: int, cells: list[Todo]) -> float:
    """A pass over the tiles for each step, and a few hundred products for each eigenvalue."""
    once = {}
    for cell in cells:
        size = Size(d, cell.m, cell.n, cell.degree)
        for name in cell.steps:
            if passes := STEPS[name].tile_passes:
                of_weights = "n" in STEPS[name].axes
                making = cell.m**2 * (4e-9 + 3e-11 * d) + of_weights * 2 * counting_seconds("cpu", size)
                solving = STEPS[name].tile_products * (0.04 + 4e-6 * cell.m + 1.3e-10 * cell.m**2)
                solving += name.endswith("smallest") * cell.m * (3e-4 + 3e-7 * d)  # the preconditioner
                once[name, cell.degree, of_weights and (cell.n, cell.distribution)] = passes * making + solving
    return 1 + sum(once.values())


def _tiled(problem: Problem, job: Job, cells: list[Todo], room: Room) -> Tiled:
    d, m = job.work.d, cells[0].m
    size = min(_LARGEST_TILE, max(128, m // (4 * room.slots) // 64 * 64))
    n = max((cell.n for cell in cells if "counts" in cell.steps), default=0)
    signs = max((m * cell.n / 4 for cell in cells if "counts" in cell.steps and _keeps_signs(m, cell.n)), default=0)
    whole = 4 * n * d * any(not problem.laws[cell.distribution].unit_rows for cell in cells)
    per_task = 8 * (5 * size**2 + 4 * min(n * d, max(1 << 20, 4096 * d)) + whole) + 2000 * m + 20e6
    per_task += 24 * min(m, d) ** 2 * any("cosine_norm" in cell.steps for cell in cells)
    working = (8 + 4 * bool(n)) * m * d + signs + 8 * bool(signs) * n * d + per_task * room.slots / room.workers
    entries = m * (m + size) / 2 / room.workers + size * m / 8  # shards are not quite equal
    spare = min(_IN_DATA * room.limit, _IN_ALL * room.limit - room.resident - working)
    for dtype in _TYPES:
        if (held := entries * np.dtype(dtype).itemsize) <= spare:
            tiled = job._replace(work=replace(arrange(problem, d, cells), memory=per_task))
            return Tiled(tiled, size, dtype, working + held, _seconds(d, cells), room)
    needed = max(held / _IN_DATA, (held + working + room.resident) / _IN_ALL)
    raise TooLarge(
        f"m={m:,} needs {needed / 1e9:,.2f} GB on each of {room.workers} workers, even with its matrices spread"
        f" over them, and each has {room.limit / 1e9:,.2f} GB. Lower m, or give the workers more memory in all."
    )


def resized(problem: Problem, unit: Tiled, workers: int, slots: int) -> Tiled:
    """The same cells, for another number of workers of the same size."""
    return _tiled(problem, unit.job, unit.job.work.cells, unit.room._replace(workers=workers, slots=slots))


def _refuse_whole(cells: list[Todo], needed: float, room: Room) -> None:
    """Refuse what only a whole matrix can give."""
    names = dict.fromkeys(name for cell in cells for name in cell.names)
    whole = [name for name in names if needs_whole_matrix(name)]
    if whole:
        rest = [name for name in names if name not in whole] or ["lambda_min", "lambda_max"]
        raise TooLarge(
            f"at m={cells[0].m:,}, {', '.join(whole)} would need {(needed + room.resident) / 1e9:,.2f} GB on one"
            f" worker, and each can use {room.dense / 1e9:,.2f} GB. Lower m, {room.remedy}, or use a store"
            f" without them, whose matrices can be spread over the workers: quantities = {json.dumps(rest)}"
        )


def _divide(problem: Problem, job: Job, room: Room) -> tuple[list[Tiled], Work | None]:
    """Take a family's largest matrices onto tiles, one m after another, until the rest are better off dense."""
    d, tiled = job.work.d, list[Tiled]()
    if max(cell.m for cell in job.work.cells) < FEWEST_ROWS:
        return [], job.work
    dense = [part for cell in job.work.cells if (part := _part(cell, True)).names]
    while (m := max((cell.m for cell in dense), default=0)) >= FEWEST_ROWS:
        large = [cell for cell in dense if cell.m == m]
        needed = _dense_bytes(arrange(problem, d, dense))
        if needed + room.resident > room.dense:
            _refuse_whole(large, needed, room)
            tiled.append(_tiled(problem, job, large, room))
        elif faster := _faster(problem, job, large, room):
            tiled.append(faster)
        else:
            break
        dense = [cell for cell in dense if cell.m < m]
    if not tiled:
        return [], job.work
    rest = []
    for cell in job.work.cells:
        left = cell if cell.m < tiled[-1].m else _part(cell, False)
        if left.names or left == cell:  # a cell may lack only its weights
            rest.append(left)
    return tiled, arrange(problem, d, rest) if rest else None


def _faster(problem: Problem, job: Job, cells: list[Todo], room: Room) -> Tiled | None:
    """Tiles for cells that would fit one worker, if they give the same values sooner."""
    steps = frozenset().union(*(cell.steps for cell in cells))
    if cells[0].m < FASTER_FROM or any(STEPS[step].whole_matrix for step in steps) or any(map(weaker_on_tiles, cells)):
        return None
    try:
        tiled = _tiled(problem, job, cells, room)
    except TooLarge:
        return None
    return tiled if tiled.dtype == "float64" and tiled.seconds < tiled.job.work.seconds else None


def separate(problem: Problem, jobs: list[Job], room: Room) -> tuple[list[Tiled], list[Job]]:
    """The units that go onto tiles, and the jobs that are left."""
    if problem.device != "cpu":
        return [], jobs
    divided: dict[int, tuple[list[Tiled], Work | None]] = {}
    tiled, left = [], []
    for job in jobs:
        if id(job.work) not in divided:
            divided[id(job.work)] = _divide(problem, job, room)
        units, rest = divided[id(job.work)]
        tiled += [replace(unit, job=job._replace(work=unit.job.work)) for unit in units]
        if rest:
            left.append(job._replace(work=rest))
    return tiled, left
