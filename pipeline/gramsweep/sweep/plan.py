"""What a sweep still has to compute, given what its store holds."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..grid import AXES, EIGEN_INDEX, Grid, along, anywhere
from ..laws.law import Size
from ..model.model import Model
from ..quantities import QUANTITIES
from ..quantities.facts import MODEL_AXES
from ..quantities.problem import Problem
from ..quantities.registry import axes_of, recipe, steps_of
from ..store.layout import FAILED, Layout
from ..store.reader import Store
from .corrections import without_weights
from .models import meaningful
from .recall import recalled
from .study import Study, joined_layout, situations_of


class CellPlan(NamedTuple):
    """A cell of a family, and the quantities that it lacks."""

    model: Model
    distribution: str
    n: int
    m: int
    names: tuple[str, ...]
    facts: frozenset[str]
    offset: int = 0  # its flat position in the grid, less the family's
    keeps_weights: bool = False  # the store keeps its W,
    makes_weights: bool = False  # and does not have it yet

    @property
    def steps(self) -> frozenset[str]:
        return steps_of(self.names, self.facts)

    def size(self, d: int) -> Size:
        return Size(d, self.m, self.n, self.model)


class Missing(NamedTuple):
    """Families of one d that lack the same values."""

    d: int
    cells: list[CellPlan]
    bases: dict[int, int]  # by trial, each family's flat position in the grid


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
        return sum(len(cells) * len(bases) for _, cells, bases in self.missing)

    @property
    def largest_extra_m(self) -> int:
        """Among the cells that are reached only because they are owed; 0 if there are none."""
        used = anywhere(self.reach & ~self.wanted, ["m"]).ravel()
        return int(np.max(self.layout.axes["m"], where=used, initial=0))

    @property
    def disk(self) -> float:
        """Bytes of values once the sweep is done. They compress little."""
        axes, total = self.study.layout.grid.labels, 0.0
        lengths: dict[str | None, Any] = {
            name: len(found.values) for name, found in self.layout.coordinates().items() if found.dims
        }
        lengths |= {EIGEN_INDEX.name: np.mean(axes["m"]), None: 1}  # the NaN past m takes no room
        for variable in self.layout.variables.values():
            total += 8 * lengths[variable.along] * np.prod([float(len(axes[axis])) for axis in variable.axes])
        for law in self.study.problem.laws.values():
            if law.axes:
                repeats = np.prod([len(axes[axis]) for axis in ("trial", *law.axes) if axis != "n"])
                total += 8.0 * repeats * sum(axes["d"]) * sum(axes["n"])
        return total


def _available(layout: Layout, old: Store | None, name: str, axes: Sequence[str]) -> np.ndarray:
    """Where a quantity is in the store, or can be copied from a cell that agrees on these axes."""
    if old is None or name not in old.layout.variables:
        return np.zeros((), bool)
    axes = [axis for axis in axes if axis in layout.variables[name].axes]
    return old.layout.grid.mask_in(layout.grid, anywhere(old.ledger.held(name) & meaningful(old.layout), axes), axes)


def make_plan(study: Study, old: Store | None, extra_below: float = math.inf) -> Plan:
    """Plan the sweep's cells, each with every quantity that the store will hold.

    Add the values that the store owes in other cells, where their weights can be had and m is below `extra_below`.
    A failed cell is retried only if the sweep asks for it.
    """
    layout = joined_layout(study.layout, old)
    grid, wanted = layout.grid, study.layout.grid.mask_in(layout.grid)
    reach, owed = wanted, {}
    if old and old.ledger.owed:
        before = old.layout.grid
        study, reachable = recalled(study, old, (before["m"] < extra_below) & (old.status() != FAILED))
        owed = {name: before.mask_in(grid, cells & reachable) for name, cells in old.ledger.owed.items()}
        reach = wanted | before.mask_in(grid, reachable)

    # Each cell gets the number of the set of quantities that it lacks; 0 is the empty set.
    lacks: np.ndarray = np.zeros(grid.shape, np.int32)
    sets: list[tuple[str, ...]] = [()]
    has_meaning, has_widths = meaningful(layout), "n" in study.layout.axes
    situations = situations_of(study.problem, layout, reach)
    for name in (name for name in QUANTITIES if name in layout.variables):
        axes = axes_of(name, situations)
        asked = (wanted & (has_widths or "n" not in axes)) | owed.get(name, False)
        codes = 2 * lacks + (asked & has_meaning & ~_available(layout, old, name, axes))
        used = np.bincount(codes.ravel()) > 0
        used[0] = True
        sets = [(*sets[code // 2], name) if code % 2 else sets[code // 2] for code in np.flatnonzero(used).tolist()]
        lacks = (np.cumsum(used, dtype=np.int32) - 1)[codes]

    keeps = along("distribution", [bool(layout.distributions[name]["axes"]) for name in grid.labels["distribution"]])
    with_weights = has_meaning & (reach if has_widths else reach & ~wanted)
    makes = without_weights(old, layout, with_weights) if old else with_weights & keeps
    missing = list(_by_family(study.problem, grid, 2 * lacks + makes, sets))
    return Plan(study, layout, wanted, reach, missing, situations)


def _by_family(problem: Problem, grid: Grid, codes: np.ndarray, sets: list[tuple[str, ...]]) -> Iterator[Missing]:
    """A cell's code is twice the number of the set that it lacks, and 1 more if it lacks its weights."""
    inner = [axis for axis in AXES if axis not in ("d", "trial")]
    strides = {axis: grid.stride(axis) for axis in AXES}
    codes = np.ascontiguousarray(np.moveaxis(codes, [AXES.index("d"), AXES.index("trial")], [0, 1]))

    def cell(at: list[int], code: int) -> CellPlan:
        labels = {axis: grid.labels[axis][i] for axis, i in zip(inner, at, strict=True)}
        model, names, makes = Model(*map(labels.pop, MODEL_AXES)), sets[code // 2], bool(code % 2)
        facts, is_whole = problem.facts(labels["distribution"], model), bool(problem.laws[labels["distribution"]].axes)
        return CellPlan(
            model,
            **labels,
            names=names,
            facts=facts,
            offset=sum(strides[axis] * i for axis, i in zip(inner, at, strict=True)),
            keeps_weights=is_whole and (makes or any("n" in recipe(name, facts).axes for name in names)),
            makes_weights=makes,
        )

    for i, d in enumerate(grid.labels["d"]):
        alike: dict[bytes, Missing] = {}
        for trial in np.flatnonzero(codes[i].reshape(len(codes[i]), -1).any(axis=1)).tolist():
            pattern = codes[i, trial]
            if (key := pattern.tobytes()) not in alike:
                alike[key] = Missing(
                    d, list(map(cell, np.argwhere(pattern).tolist(), pattern[pattern > 0].tolist())), {}
                )
            alike[key].bases[trial] = i * strides["d"] + trial * strides["trial"]
        yield from alike.values()
