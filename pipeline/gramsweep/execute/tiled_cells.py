"""Cells whose matrices are tiles. Their quantities are evaluated here, and the pool's workers serve the matrices."""

from collections.abc import Callable, Iterable
from functools import cache, partial
from itertools import groupby
from typing import Any

from ..grid import RIDGE
from ..laws.kept import Kept
from ..matrix.interface import TILE_PRECISION
from ..matrix.team import Pool
from ..matrix.tiles import Tiler
from ..model.activation import Units
from ..quantities import QUANTITIES
from ..quantities.cell import turn_of
from ..quantities.facts import on_tiles
from ..quantities.family import Family, Network
from ..quantities.problem import Problem
from ..schedule.costs import product_seconds
from ..schedule.jobs import checkpoint_keys, inputs_keys, weights_keys
from ..schedule.tiling import Tiled, keeps_panels
from ..sweep.plan import CellPlan
from .messages import Context, Results
from .recorder import Recorder
from .tasks import announce, evaluate_cell, make_weights


def make_tiler(context: Context, unit: Tiled, cell: CellPlan, kept: Kept) -> Tiler:
    """One worker's means of making a cell's tiles. It draws the inputs and weights for itself."""
    family = Family(context.problem, cell.inputs, unit.job.family.d, unit.job.trial, cell.m, kept)
    network = Network.alone(family, cell.model, cell.distribution, cell.n, cell.parameters, cell.target)

    def draw_units() -> Iterable[Units]:
        return network.series.units(cell.distribution, cell.n)

    units = cache(lambda: list(draw_units())) if keeps_panels(cell) else draw_units
    kernel, recipe = partial(network.kernel, units=units), (make_tiler, (context, unit, cell, kept))
    return Tiler(family.first_inputs(cell.m), unit.tile_size, unit.dtype, kernel, keeps_panels(cell), recipe)


class TiledNetworks:
    """Gives a unit's networks, one after another. `context` is the run's, or refers to it on the cluster."""

    def __init__(self, problem: Problem, unit: Tiled, pool: Pool, context: Any, kept: Kept) -> None:
        self._problem, self._unit, self._pool, self._context = problem, unit, pool, context
        self._family = Family(problem, unit.job.family.inputs, unit.job.family.d, unit.job.trial, unit.m, kept, pool)
        announce(self._family, unit.job.family.cells)

    def network(self, cell: CellPlan) -> tuple[Network, Kept]:
        """A cell's network, which the pool serves until the next call; and any weights that were made for it."""
        job, family = self._unit.job.only(self._problem, [cell._replace(names=())]), self._family
        keys, made = weights_keys(self._problem, [job]), {}
        needed = keys | inputs_keys(self._problem, [job]) | checkpoint_keys(self._problem, [job])
        given = {key: family.kept[key] for key in needed & family.kept.keys()}
        if keys - given.keys():  # on a worker, as it may mean training or a user's code
            given = made = self._pool.call(make_weights, self._context, job, given)
            family.kept |= made
        self._pool.serve(make_tiler, self._context, self._unit, cell, given)
        return Network.alone(family, cell.model, cell.distribution, cell.n, cell.parameters, cell.target), made


class TiledProgress:
    """Turns a unit's passes and products into the planner's seconds, as they are made."""

    def __init__(self, unit: Tiled, advance: Callable[[float], None]) -> None:
        self._unit, self._advance, self._share, self._shown = unit, advance, 0.0, 0.0

    def note(self, passes: float, products: float) -> None:
        unit = self._unit
        self._share += (passes * unit.pass_seconds + products * product_seconds(unit.m)) / unit.seconds
        # Nobody knows how many steps a solve will take, so the last fifth lasts as long as it must.
        self._show(self._share if self._share < 0.8 else 1 - 0.04 / (self._share - 0.6))

    def finish(self) -> None:
        self._show(1.0)

    def _show(self, share: float) -> None:
        self._advance((share - self._shown) * self._unit.seconds)
        self._shown = share


def _parts(cells: list[CellPlan]) -> list[CellPlan]:
    """One network's cells, a variable and a ridge at a time."""
    parts = []
    for cell in cells:
        for name in cell.names:
            each = [(ridge,) for ridge in cell.ridges] if QUANTITIES[name].along == RIDGE else [cell.ridges]
            parts += [cell._replace(names=(name,), ridges=ridges) for ridges in each]
    return sorted(parts, key=lambda part: turn_of(part.names[0], on_tiles(part.facts)))


def run_tiled(
    unit: Tiled, pool: Pool, context: Any, recorder: Recorder, check: Callable[[], None] = lambda: None
) -> None:
    """Compute a unit's cells, saving each value as it comes. `check` raises if a failure was not the cell's fault."""

    def save(results: Results) -> None:
        check()
        recorder.record(results, TILE_PRECISION)
        recorder.writer.flush()

    recorder.writer.flush()
    networks = TiledNetworks(recorder.problem, unit, pool, context, recorder.kept(unit.jobs))
    for series in unit.job.family.series:
        for _, group in groupby(series.cells, lambda cell: (cell.n, cell.distribution)):
            cells, results = list(group), Results()
            try:
                network, results.weights = networks.network(cells[0])
            except Exception as error:
                for cell in cells:
                    results.fail(unit.job.position(cell), error)
                save(results)
                continue
            for part in _parts(cells):
                evaluate_cell(network, part, unit.job.position(part), results)
                results.weights |= network.family.take_made()
                save(results)
                results = Results()
