"""Cells whose matrices are tiles. Their quantities are evaluated here, and the pool's workers serve the matrices."""

from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any

from ..laws.kept import Kept
from ..matrix.interface import TILE_PRECISION
from ..matrix.tiled import Pool
from ..matrix.tiles import Tiler
from ..model.activation import Units
from ..quantities.family import Family, Network
from ..quantities.problem import Problem
from ..schedule.jobs import checkpoint_keys, inputs_keys, weights_keys
from ..schedule.tiling import Tiled, keeps_panels
from ..sweep.plan import CellPlan
from .messages import Context, Results
from .recorder import Recorder
from .tasks import evaluate_cell, make_weights


def make_tiler(context: Context, unit: Tiled, cell: CellPlan, kept: Kept) -> Tiler:
    """One worker's means of making a cell's tiles. It draws the inputs and weights for itself."""
    family = Family(context.problem, cell.inputs, unit.job.family.d, unit.job.trial, cell.m, kept)
    network = Network.alone(family, cell.model, cell.distribution, cell.n, cell.parameters)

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
        return Network.alone(family, cell.model, cell.distribution, cell.n, cell.parameters), made


def run_tiled(
    unit: Tiled, pool: Pool, context: Any, recorder: Recorder, check: Callable[[], None] = lambda: None
) -> None:
    """Compute a unit's cells, saving each as it ends. `check` raises if a failure was not the cell's fault."""
    recorder.writer.flush()
    networks = TiledNetworks(recorder.problem, unit, pool, context, recorder.kept(unit.jobs))
    for cell in unit.job.family.cells:
        results, position = Results(), unit.job.position(cell)
        try:
            network, results.weights = networks.network(cell)
        except Exception as error:
            results.fail(position, error)
        else:
            evaluate_cell(network, cell, position, results)
        check()
        recorder.record(results, TILE_PRECISION)
        recorder.writer.flush()
        recorder.advance(unit.seconds / len(unit.job.family.cells))
