"""What a sweep still has to compute, given what its store holds."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from ..grid import EIGEN_INDEX, FILE_TARGETS, Grid, along
from ..laws.kept import KeptKey
from ..laws.law import Parameters, Size
from ..model.model import Model
from ..quantities import QUANTITIES
from ..quantities.facts import USUAL_FACTS
from ..quantities.problem import Problem
from ..quantities.registry import axes_of, recipe, steps_of
from ..store.layout import FAILED, Layout
from ..store.reader import Store
from .corrections import without_weights
from .models import meaningful
from .recall import recalled
from .study import Study, joined_layout, quantity_of, situations_of


class CellPlan(NamedTuple):
    """A cell of a family, and the quantities that it lacks."""

    inputs: str
    model: Model
    distribution: str
    n: int  # for a user's own network, how many entries the gradients of one input have
    m: int
    names: tuple[str, ...]
    facts: frozenset[str]
    parameters: Parameters = ()
    offset: int = 0  # its flat position in the grid, at trial 0
    keeps_weights: bool = False  # the store keeps its W,
    makes_weights: bool = False  # and does not have it yet
    target: str = FILE_TARGETS
    ridges: tuple[float, ...] = (0.0,)  # those at which it lacks a value

    @property
    def steps(self) -> frozenset[str]:
        return steps_of(self.names, self.facts)

    def checkpoint_key(self, problem: Problem) -> KeptKey | None:
        saved = problem.laws[self.distribution].saved
        is_used = saved and self.model.is_of_checkpoint
        return KeptKey.of_checkpoint(self.distribution, saved, self.parameters) if saved and is_used else None

    def size(self, d: int) -> Size:
        return Size(d, self.m, self.n, self.model, self.parameters, self.target)


class Missing(NamedTuple):
    """Families that differ only in their trial, and lack the same values."""

    d: int
    cells: list[CellPlan]
    trials: list[int]


@dataclass(frozen=True)
class Plan:
    study: Study
    layout: Layout  # of the store, once extended
    wanted: np.ndarray  # the sweep's cells, as a mask over that layout
    reach: np.ndarray  # those, and the others whose owed values this run computes
    missing: list[Missing]
    situations: set[frozenset[str]]  # the sets of facts of the cells that it reaches

    @property
    def cells(self) -> int:
        """How many lack something that must be computed."""
        return sum(len(cells) * len(trials) for _, cells, trials in self.missing)

    @property
    def is_sampled(self) -> bool:
        """Whether any of its inputs come from a user's sampler."""
        return any(law.axes for law in self.study.problem.inputs.values())

    @property
    def largest_extra_m(self) -> int:
        """Among the cells that are reached only because they are owed; 0 if there are none."""
        extra = self.reach & ~self.wanted
        return int(np.max(np.broadcast_to(self.layout.grid["m"], extra.shape), where=extra, initial=0))

    @property
    def disk(self) -> float:
        """Bytes of values and kept arrays once the sweep is done. They compress little."""
        grid, problem = self.study.layout.grid, self.study.problem

        def entries(keys: Sequence[str], each: Any) -> float:
            return float(np.mean(each)) * math.prod(grid.reduced_shape(keys))

        lengths: dict[str, Any] = {name: found.values.size for name, found in self.layout.coordinates().items()}
        lengths[EIGEN_INDEX.name] = grid["m"]  # the NaN past m takes no room
        total = sum(
            entries(variable.axes, math.prod(lengths[dim] for dim in variable.own_dims))
            for variable in self.layout.variables.values()
        )
        for laws, rows in (problem.laws, "n"), (problem.inputs, "m"):
            total += sum(
                entries(["d", "trial", *law.axes], grid[rows] * grid["d"]) for law in laws.values() if law.axes
            )
        return 8 * total + sum(array.nbytes for array in self.study.arrays.values())


def _available(layout: Layout, old: Store | None, name: str, axes: Sequence[str], ridge: float | None) -> np.ndarray:
    """Where a quantity is in the store, at this ridge if it has one, or can be copied from a cell like it."""
    if old is None or name not in old.layout.variables:
        return np.zeros((), bool)
    before, variable = old.layout.grid, layout.variables[name]
    axes = variable.axes if variable.along else layout.grid.dimensions(axes)  # only scalars are copied
    held = old.ledger.held(name, ridge) & meaningful(old.layout)
    return before.mask_in(layout.grid, before.anywhere(held, axes), axes)


class _Lacks:
    """Gives each cell the number of the set of things that it lacks. 0 is the empty set."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.numbers: np.ndarray = np.zeros(shape, np.int32)
        self.sets: list[tuple[Any, ...]] = [()]

    def add(self, thing: str | float, cells: np.ndarray) -> None:
        codes = 2 * self.numbers + cells
        used = np.bincount(codes.ravel()) > 0
        used[0] = True
        self.sets = [self.sets[code // 2] + (thing,) * (code % 2) for code in np.flatnonzero(used).tolist()]
        self.numbers = (np.cumsum(used, dtype=np.int32) - 1)[codes]


def make_plan(study: Study, old: Store | None, extra_below: float = math.inf) -> Plan:
    """Plan the sweep's cells, each with every quantity that the store will hold.

    Add the values that the store owes in other cells, where their weights can be had and m is below `extra_below`.
    A failed cell is retried only if the sweep asks for it.
    """
    layout = joined_layout(study.beside(old), old)
    grid, wanted = layout.grid, study.layout.grid.mask_in(layout.grid)
    reach, owed = wanted, {}
    if old and (owing := [cells for name, cells in old.ledger.owed.items() if name not in layout.left_alone]):
        before = old.layout.grid
        among = reduce(np.logical_or, owing) & (before["m"] < extra_below) & (old.status() != FAILED)
        study, reachable = recalled(study, old, among)
        owed = {name: before.mask_in(grid, cells & reachable) for name, cells in old.ledger.owed.items()}
        reach = wanted | before.mask_in(grid, reachable)

    lacks, at_ridge = _Lacks(grid.shape), dict.fromkeys(layout.ridges, np.zeros((), bool))
    has_meaning, has_widths = meaningful(layout), study.layout.grid.has("n")
    situations = situations_of(study.problem, layout, reach)
    active = {quantity_of(layout, name): name for name in layout.active_variables}
    for name in (name for name in QUANTITIES if name in active):
        axes = axes_of(name, situations)
        if "n" in axes and not grid.has("n") and active[name] in layout.own_variables:
            raise InputError(f"grid.n: this key is needed for {active[name]}, which the store holds. Give widths.")
        asked = wanted & (has_widths or "n" not in axes)
        asked = asked | (owed.get(active[name], False) & (grid.has("n") or "n" not in axes))
        has_ridges, lacking = layout.variables[active[name]].has_ridges, np.zeros((), bool)
        for ridge in layout.ridges if has_ridges else [None]:
            cells = asked & has_meaning & ~_available(layout, old, active[name], axes, ridge)
            lacking = lacking | cells
            if ridge is not None:
                at_ridge[ridge] = at_ridge[ridge] | cells
        lacks.add(name, lacking)
        if not has_ridges and "ridges" in steps_of((name,), USUAL_FACTS):  # a user's variable may take any of them
            at_ridge = {ridge: cells | lacking for ridge, cells in at_ridge.items()}
    for ridge, cells in at_ridge.items():
        lacks.add(ridge, cells)

    keeps = along("distribution", [bool(layout.distributions[name]["axes"]) for name in grid.labels["distribution"]])
    with_weights = has_meaning & (reach if has_widths else reach & ~wanted)
    makes = without_weights(old, layout, with_weights) if old else with_weights & keeps
    missing = list(_by_family(study.problem, grid, 2 * lacks.numbers + makes, lacks.sets))
    return Plan(study, layout, wanted, reach, missing, situations)


def _by_family(problem: Problem, grid: Grid, codes: np.ndarray, sets: list[tuple[Any, ...]]) -> Iterator[Missing]:
    """A cell's code is twice the number of the set of names and ridges that it lacks, and 1 more for its weights."""
    all_names = [tuple(name for name in each if isinstance(name, str)) for each in sets]
    all_ridges = [tuple(ridge for ridge in each if isinstance(ridge, float)) for each in sets]
    trials = grid.shape[-1]
    points = np.asarray(codes.any(axis=-1, keepdims=True))
    offsets, labels = (np.flatnonzero(points) * trials).tolist(), grid.cells(points)
    codes = codes[points[..., 0]]  # a row for each point, and a column for each trial

    def cell(point: int, code: int) -> CellPlan:
        at, names, makes = labels[point], all_names[code // 2], bool(code % 2)
        model, law = problem.model(at["distribution"], at), problem.laws[at["distribution"]]
        facts = problem.facts(at["inputs"], at["distribution"], model, at["target"])
        return CellPlan(
            at["inputs"],
            model,
            at["distribution"],
            law.saved.entries[model.kernel] if law.saved and model.is_of_checkpoint else at["n"],
            at["m"],
            names,
            facts,
            tuple((key, at[key]) for key in grid.parameters),
            offsets[point],
            keeps_weights=bool(law.axes) and (makes or any("n" in recipe(name, facts).axes for name in names)),
            makes_weights=makes,
            target=at["target"],
            ridges=all_ridges[code // 2],
        )

    families = defaultdict(list)
    for point, at in enumerate(labels):
        has_prefixes = not problem.inputs[at["inputs"]].axes
        # A task is sent its families' checkpoints, so each has a family of its own.
        checkpoint = problem.laws[at["distribution"]].saved and cell(point, 0).checkpoint_key(problem)
        families[at["d"], at["inputs"], 0 if has_prefixes else at["m"], checkpoint].append(point)
    for (d, *_), members in families.items():
        alike: dict[bytes, Missing] = {}
        for trial, pattern in enumerate(np.ascontiguousarray(codes[members].T)):
            if (key := pattern.tobytes()) not in alike:
                cells = [cell(point, code) for point, code in zip(members, pattern.tolist(), strict=True) if code]
                alike[key] = Missing(d, cells, [])
            alike[key].trials.append(trial)
        yield from (missing for missing in alike.values() if missing.cells)
