"""Deciding which cells go onto tiles: those whose matrices fit no worker, and those that tiles do faster."""

import json
from dataclasses import dataclass, replace
from statistics import fmean
from typing import NamedTuple

import numpy as np

from ..errors import TooLarge
from ..matrix.davidson import BASIS
from ..matrix.preconditioner import COLUMNS, MOST_COLUMNS
from ..matrix.tiles import NEIGHBOURS
from ..quantities.facts import on_tiles
from ..quantities.own import shown_name
from ..quantities.problem import Problem
from ..sweep.plan import CellPlan
from .costs import (
    checkpoint_bytes,
    costly_steps,
    deep_entries,
    deep_working_entries,
    needs_matrices,
    needs_whole_matrix,
    pass_seconds,
)
from .jobs import FamilyPlan, Job, occasion, plan_family
from .regression import regression_bytes, regression_seconds_on_tiles
from .split import Placement, transit_bytes

_FEWEST_ROWS = 500  # below this, tiles save nothing
FASTER_FROM = 15_000  # rows from which tiles are weighed against a dense matrix that fits
_LARGEST_TILE = 2048
_USABLE = 0.79  # of a worker's limit: Dask pauses it at 80%
_BASES = 16 * BASIS + 8 * MOST_COLUMNS + 24 * NEIGHBOURS  # bytes for each input, over all the workers
_LOTS = 8 * 4 * COLUMNS  # and on any one, in the whole float32 vectors by which the preconditioner is first balanced


class Room(NamedTuple):
    """The workers, as tiling sees them."""

    workers: int
    slots: int
    limit: float  # bytes of each worker
    dense: float  # the most that one task could have, were the workers fewer where we choose how many
    resident: float  # of which this much is taken
    remedy: str  # how the user can give each more
    placement: Placement


@dataclass(frozen=True)
class Tiled:
    """A family's cells at one m, with the quantities that need matrices."""

    job: Job
    tile_size: int  # in rows
    dtype: str  # in which tiles are stored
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
        return self.job.family.cells[0].m

    @property
    def pass_seconds(self) -> float:
        """To make one matrix's tiles, on average."""
        d, cells = self.job.family.d, self.job.family.cells
        return fmean(pass_seconds(cell.size(d), "counts" in cell.steps) for cell in cells)


def _panel_bytes(cell: CellPlan) -> float:
    """What a network makes of all the inputs: two bits for each unit, or a deep one's activations and gradients."""
    return 8 * (deep_entries(cell.size(0)) + cell.m * cell.n) if cell.model.depth > 1 else cell.m * cell.n / 4


def keeps_panels(cell: CellPlan) -> bool:
    """That is worth holding while it is small beside the tiles."""
    return not cell.model.is_of_checkpoint and _panel_bytes(cell) <= max(cell.m**2 / 8, 3e7)


def _part(cell: CellPlan, with_matrices: bool) -> CellPlan:
    return cell._replace(names=tuple(name for name in cell.names if needs_matrices(name, cell.facts) == with_matrices))


def _seconds(problem: Problem, d: int, cells: list[CellPlan]) -> float:
    steps = {}
    for cell in cells:
        for step in costly_steps(cell.names, on_tiles(cell.facts)):
            of_weights = ("n" in step.axes and not step.of_limit) or cell.model.is_of_checkpoint
            steps[occasion(problem, step, cell)] = step.cost.seconds_on_tiles(cell.size(d), of_weights)
    return 1 + sum(steps.values()) + regression_seconds_on_tiles(problem, d, cells)


def tiled(problem: Problem, job: Job, cells: list[CellPlan], room: Room) -> Tiled:
    """Size tiles for these cells of one m: in float64 if they fit, and else in 32 bits."""
    d, m = job.family.d, cells[0].m
    size = min(_LARGEST_TILE, max(128, m // (4 * room.slots) // 64 * 64))
    counted = [cell for cell in cells if "counts" in cell.steps]
    n = max((cell.n for cell in counted), default=0)
    weights: float = 4 * min(n * d, max(1 << 20, 4096 * d))
    if any("free_lengths" in cell.facts and "iid" not in cell.facts for cell in cells):
        weights += 4 * n * d
    if others := [cell.size(d)._replace(m=size) for cell in counted if not cell.model.is_papers]:
        weights += (
            2 * size**2 + (4 << 20) + max(2 * deep_entries(panel) + deep_working_entries(panel) for panel in others)
        )
    per_task = 8 * (5 * size**2 + weights) + 2000 * m + regression_bytes(problem, d, cells, size) + 20e6
    signs = max((_panel_bytes(cell) + 8 * cell.n * d for cell in counted if keeps_panels(cell)), default=0)
    copies = (12 if n else 8) + 8 * any(cell.model.bias for cell in counted)  # bytes for each entry of X
    copies += 8 * ("unit_inputs" not in cells[0].facts)
    signs += max(checkpoint_bytes(problem.laws[cell.distribution]) for cell in cells)
    working = copies * m * d + signs + per_task * room.slots / room.workers + max(_BASES / room.workers, _LOTS) * m
    entries = m * (m + size) / 2 / room.workers + size * m / 8  # shards are not quite equal
    spare = _USABLE * room.limit - room.resident - working
    for dtype in ("int32",) if room.placement == "rounded tiles" else ("float64", "int32"):
        stored = entries * np.dtype(dtype).itemsize
        if stored <= spare:
            job = job._replace(family=replace(plan_family(problem, d, cells), memory=per_task))
            return Tiled(job, size, dtype, working + stored, _seconds(problem, d, cells), room)
    needed = (stored + working + room.resident) / _USABLE
    raise TooLarge(
        f"m={m:,} needs {needed / 1e9:,.2f} GB on each of {room.workers} workers, even with its matrices spread"
        f" over them, and each has {room.limit / 1e9:,.2f} GB. Lower m, or give the workers more memory in all."
    )


def _refuse_whole(cells: list[CellPlan], needed: float, room: Room) -> None:
    """Refuse what only a whole matrix can give."""
    whole = {shown_name(name): None for cell in cells for name in cell.names if needs_whole_matrix(name, cell.facts)}
    if whole:
        rest = list({name: None for cell in cells for name in map(shown_name, cell.names) if name not in whole})
        raise TooLarge(
            f"at m={cells[0].m:,}, {', '.join(whole)} would need {needed / 1e9:,.2f} GB on one worker, and each can use"
            f" {room.dense / 1e9:,.2f} GB. Lower m, {room.remedy}, or use a store without them, whose matrices can be"
            f" spread over the workers: quantities = {json.dumps(rest or ['lambda_min', 'lambda_max'])}"
        )


def _faster(problem: Problem, job: Job, cells: list[CellPlan], room: Room) -> Tiled | None:
    """Tiles for cells that would fit one worker, if they give the same values sooner."""
    if cells[0].m < FASTER_FROM:
        return None
    for cell in cells:
        if any(needs_whole_matrix(name, cell.facts) for name in cell.names):
            return None
    try:
        unit = tiled(problem, job, cells, room)
    except TooLarge:
        return None
    return unit if unit.dtype == "float64" and unit.seconds < unit.job.family.seconds else None


def _divide(problem: Problem, job: Job, room: Room) -> tuple[list[Tiled], FamilyPlan | None]:
    """Take a family's largest matrices onto tiles, one m after another, until the rest are better off dense."""
    d, cells, units = job.family.d, job.family.cells, list[Tiled]()
    if any(problem.device_of(cell.model) == "gpu" for cell in cells):
        return [], job.family
    forced = room.placement in ("tiles", "rounded tiles")
    fewest = 1 if forced else _FEWEST_ROWS
    dense = [_part(cell, True) for cell in cells] if max(cell.m for cell in cells) >= fewest else []
    dense = [cell for cell in dense if cell.names]
    for m in sorted({cell.m for cell in dense if cell.m >= fewest}, reverse=True):
        at_m, family = [cell for cell in dense if cell.m == m], plan_family(problem, d, (c for c in dense if c.m <= m))
        needed = room.resident + family.memory + max(transit_bytes(series, d) for series in family.series)
        if forced or needed > room.dense:
            _refuse_whole(at_m, needed, room)
            units.append(tiled(problem, job, at_m, room))
        elif faster := _faster(problem, job, at_m, room):
            units.append(faster)
        else:
            break
    if not units:
        return [], job.family
    rest = []
    for cell in cells:
        left = cell if cell.m < units[-1].m else _part(cell, False)
        if left.names or left == cell:  # a cell may lack only its weights
            rest.append(left)
    return units, plan_family(problem, d, rest) if rest else None


def separate(problem: Problem, jobs: list[Job], room: Room) -> tuple[list[Tiled], list[Job]]:
    """The units that go onto tiles, and the jobs that are left."""
    divided: dict[int, tuple[list[Tiled], FamilyPlan | None]] = {}
    units, left = [], []
    for job in jobs:
        if id(job.family) not in divided:
            divided[id(job.family)] = _divide(problem, job, room)
        of_family, rest = divided[id(job.family)]
        units += [replace(unit, job=job._replace(family=unit.job.family)) for unit in of_family]
        if rest:
            left.append(job._replace(family=rest))
    return units, left
