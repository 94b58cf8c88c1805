"""Carrying out an analysis: whole or on tiles, and a stage at a time."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

import numpy as np
import xarray as xr

from ..clusters.resources import Resources
from ..devices import cpu, load_backend
from ..errors import InputError, TooLarge
from ..execute.tiled_cells import TiledNetworks
from ..grid import RIDGE
from ..laws.kept import Kept
from ..laws.law import Size
from ..matrix.floor import Floor
from ..matrix.interface import NoSolution
from ..quantities import QUANTITIES
from ..quantities.cell import Cell
from ..quantities.family import Family, Network, Series
from ..quantities.problem import Problem
from ..quantities.registry import steps_of
from ..report.findings import Stage
from ..schedule.costs import needs_matrices, needs_whole_matrix
from ..schedule.fit import Schedule, fit
from ..schedule.jobs import Job, plan_family
from ..schedule.tiling import FASTER_FROM
from ..sweep.plan import CellPlan
from ..sweep.spec import Analysis
from . import width
lazy from ..execute.pools import pool_for

GIVEN = "given"  # the name of the user's inputs, and of their weights among the laws
_MUCH_SLOWER = 4.0  # than tiles, at which whole spectra are not worth the wait
_MOST_MEMORY = 0.6  # of the machine's, that whole matrices take unless asked to


class Watcher(Protocol):
    """Is told how an analysis is going."""

    def expect(self, seconds: float) -> None: ...

    def show(self, stage: Stage, found: xr.Dataset) -> None:
        """`found` has the variables of this stage and of those before it."""


def fresh(trial: int) -> str:
    """The name of the weights that a sweep draws in this trial."""
    return f"trial {trial}"


class Work(NamedTuple):
    problem: Problem
    law: str  # the one that is analysed
    size: Size
    kept: Kept  # with a user's network, if it is one
    settings: Analysis
    labels: dict[str, Any]  # the dataset's coordinates
    attributes: dict[str, Any]
    has_draws: bool = False  # the problem has a `fresh` law for each trial


@contextmanager
def _networks(work: Work, schedule: Schedule, resources: Resources) -> Iterator[Callable[..., Network]]:
    """A function of a law's name, n and the widest n that may follow, which gives that network on the inputs."""
    problem, _, size, kept, *_ = work
    if not schedule.tiled:
        family = Family(problem, GIVEN, size.d, 0, size.m, kept)
        series = lru_cache(maxsize=1)(lambda law, widest: Series(family, size.model, (law,), size.m, widest))
        with load_backend(problem.device_of(size.model)).using(0):
            yield lambda law, n, widest: Network(series(law, widest), law, n, size.m)
        return

    unit = schedule.tiled[0]
    with pool_for(problem, schedule, bool(resources.in_process)) as (pool, context):
        networks = TiledNetworks(problem, unit, pool, context, kept)
        cell = unit.job.family.cells[0]
        yield lambda law, n, widest: networks.network(cell._replace(distribution=law, n=n))[0]


def _fit(work: Work, names: list[str], resources: Resources) -> Schedule:
    problem, law, size, *_ = work
    facts, wanted = problem.facts(GIVEN, law, size.model), ("lambda_min", *names)  # the first for the measured width
    cell = CellPlan(GIVEN, size.model, law, size.n, size.m, wanted, facts, ridges=tuple(work.settings.ridge))
    jobs = [Job(plan_family(problem, size.d, [cell]), 0)]
    return fit(problem, jobs, resources.capacity(problem, jobs))


def _route(work: Work, names: list[str], everything: bool, resources: Resources) -> tuple[Schedule, list[str]]:
    """A schedule, and the variables that it can give. Tiles lack those that need a whole matrix."""
    facts = work.problem.facts(GIVEN, work.law, work.size.model)
    fewer = [name for name in names if not needs_whole_matrix(name, facts)]
    try:
        whole = _fit(work, names, resources)
    except TooLarge:
        try:
            return _fit(work, fewer, resources), fewer
        except TooLarge as error:
            raise InputError(f"{error} Or analyse fewer rows of X, as the command does with --rows.") from None
    if everything or whole.tiled or work.size.m < FASTER_FROM:
        return whole, names
    with suppress(TooLarge):
        tiles = _fit(work, fewer, replace(resources, placement="tiles"))
        is_cramped = whole.peak > _MOST_MEMORY * whole.workers * whole.memory_limit
        if tiles.tiled and (is_cramped or whole.seconds > _MUCH_SLOWER * tiles.seconds):
            return tiles, fewer
    return whole, names


def _stage_of(name: str, facts: frozenset[str]) -> Stage:
    if name.startswith("width_"):
        return Stage.WIDTHS
    is_of_rows = QUANTITIES[name].role == "analysis" and not needs_matrices(name, facts)
    return Stage.ROWS if is_of_rows else Stage.MATRICES


def _stages(
    work: Work, network: Callable[..., Network], names: list[str], trials: int
) -> Iterator[tuple[Stage, dict[str, Any]]]:
    """The values of each stage. The widths are of fresh weights, whatever W is."""
    size, ridges, own = work.size, tuple(work.settings.ridge), network(work.law, work.size.n, work.size.n)
    names_of = {stage: [name for name in names if _stage_of(name, own.facts) == stage] for stage in Stage}
    own.family.announce(work.law, size, own.facts, steps_of(tuple(names), own.facts), ridges)
    cell = Cell.of(own, size.m, ridges=ridges)
    for stage in Stage.ROWS, Stage.MATRICES:
        values, fault = cell.values(names_of[stage])
        if isinstance(fault, NoSolution):
            warnings.warn(f"some variables are left out: {fault}.", stacklevel=5)
        yield stage, values
    del own, cell  # and with them their matrices

    values = {}
    if names_of[Stage.WIDTHS]:
        goal = Cell.of(network(fresh(0), 1, 1), size.m)["lambda_min_limit"] / 2
        floor_of = lru_cache(maxsize=1)(lambda trial: Floor(goal))  # a trial's networks share units, so are alike

        def reaches(trial: int, n: int, widest: int) -> bool:
            floor = floor_of(trial)
            return network(fresh(trial), n, widest).matrix("G_n").is_above(floor)

        search = width.search(reaches, size, goal, trials)
        values = Cell.of(network(fresh(0), 1, 1), size.m, width_search=search).values(names_of[Stage.WIDTHS])[0]
    yield Stage.WIDTHS, values


def _variable(name: str, value: Any, delta: float) -> xr.Variable:
    quantity = QUANTITIES[name]
    dims = tuple(dimension.name for dimension in quantity.dimensions) or quantity.dims
    if quantity.role == "stored":
        value = np.asarray(value, float)
    return xr.Variable(dims if np.ndim(value) else (), value, quantity.attributes(delta))


def _dataset(work: Work, values: dict[str, Any], omitted: list[str]) -> xr.Dataset:
    settings = work.settings
    variables = {name: _variable(name, values[name], settings.delta) for name in QUANTITIES if name in values}
    attributes = settings.model_dump(include={"seed", "delta", "subgradient"}) | {"omitted": " ".join(omitted)}
    coordinates = work.labels | {"eigen_index": np.arange(1, work.size.m + 1)}
    found = xr.Dataset(variables, coordinates, attributes | work.attributes)
    return found.assign_coords(ridge=list(settings.ridge)) if RIDGE.name in found.dims else found


def carry_out(
    work: Work, names: list[str], slow: list[str], everything: bool, resources: Resources, watcher: Watcher | None
) -> xr.Dataset:
    """Compute these variables, less those that are `slow` and any that do not fit."""
    wanted, size, trials = [name for name in names if name not in slow], work.size, work.settings.trials
    schedule, possible = _route(work, wanted, everything, resources)
    if not work.has_draws or (possible != wanted and not everything):
        trials = 0
    if watcher:
        cores = schedule.slots if schedule.tiled else cpu.cores.blas_threads()
        watcher.expect((schedule.seconds + width.seconds(size, trials)) / cores)
    values: dict[str, Any] = {}

    def so_far() -> xr.Dataset:
        omitted = [name for name in names if name not in values]
        return _dataset(work, values, omitted + ["width_measured"] * (trials < work.settings.trials))

    with _networks(work, schedule, resources) as network:
        try:
            for stage, found in _stages(work, network, possible, trials):
                values |= found
                if watcher:
                    watcher.show(stage, so_far())
        except (FloatingPointError, OverflowError) as error:
            subject = f"W cannot be used at degree {size.degree}: " if size.model.is_papers else ""
            raise InputError(f"{subject}{error}.") from None
    return so_far()
