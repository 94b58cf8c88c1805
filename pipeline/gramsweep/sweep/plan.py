"""What a sweep still has to compute, given what its store holds."""

import math
from dataclasses import dataclass

import numpy as np

from ..quantities import QUANTITIES
from ..quantities.registry import idle_under
from ..store.layout import AXES, FAILED, Layout, anywhere, positions, regridded
from ..store.reader import Store
from .corrections import without_weights
from .recall import recalled
from .study import Study, joined_layout
from .work import Job, Todo, Work, arrange


@dataclass(frozen=True)
class Plan:
    study: Study
    layout: Layout  # of the store, once extended
    wanted: np.ndarray  # the sweep's cells, as a mask over that layout
    reach: np.ndarray  # those, and the others whose owed values this run computes
    cells: int  # how many of them lack something that must be computed
    jobs: list[Job]  # the costliest first

    @property
    def largest_extra_m(self) -> int:
        """Among the cells that are reached only because they are owed; 0 if there are none."""
        used = anywhere(self.reach & ~self.wanted, ["m"]).ravel()
        return int(np.max(self.layout.axes["m"], where=used, initial=0))

    @property
    def disk(self) -> float:
        """Bytes of values once the sweep is done. They compress little."""
        axes, total = self.study.layout.axes, 0.0
        lengths = {"eigen_index": np.mean(axes["m"]), "order": self.study.problem.max_order + 1, None: 1}
        for variable in self.layout.variables.values():
            total += 8 * lengths[variable.along] * np.prod([float(len(axes[axis])) for axis in variable.axes])
        for law in self.study.problem.laws.values():
            if law.axes:
                repeats = np.prod([len(axes[axis]) for axis in ("trial", *law.axes) if axis != "n"])
                total += 8.0 * repeats * sum(axes["d"]) * sum(axes["n"])
        return total


def _available(study: Study, layout: Layout, old: Store | None, name: str) -> np.ndarray:
    """Where a quantity is in the store, or can be copied from a cell that shares its value."""
    if old is None or name not in old.layout.variables:
        return np.zeros((), bool)
    axes = [axis for axis in study.problem.axes[name] if axis in layout.variables[name].axes]
    return regridded(anywhere(old.ledger.held(name), axes), old.layout, layout, axes)


def make_plan(study: Study, old: Store | None, extra_below: float = math.inf) -> Plan:
    """Plan the sweep's cells, each with every quantity that the store will hold.

    Add the values that the store owes in other cells, where their weights can be had and m is below `extra_below`.
    A failed cell is retried only if the sweep asks for it.
    """
    layout = joined_layout(study.layout, old)
    wanted = np.zeros(layout.shape, bool)
    wanted[np.ix_(*(positions(study.layout, layout, axis) for axis in AXES))] = True
    reach, owed = wanted, {}
    if old and old.ledger.owed:
        small = np.array(old.layout.axes["m"]).reshape([-1 if axis == "m" else 1 for axis in AXES]) < extra_below
        study, reachable = recalled(study, old, small & (old.status() != FAILED))
        owed = {name: regridded(cells & reachable, old.layout, layout) for name, cells in old.ledger.owed.items()}
        reach = wanted | regridded(reachable, old.layout, layout)

    # Each cell gets the number of the set of quantities that it lacks; 0 is the empty set.
    lacks: np.ndarray = np.zeros(layout.shape, np.int32)
    sets: list[tuple[str, ...]] = [()]
    for name in (name for name in QUANTITIES if name in layout.variables):
        codes = 2 * lacks + ((wanted | owed.get(name, False)) & ~_available(study, layout, old, name))
        used = np.bincount(codes.ravel()) > 0
        used[0] = True
        sets = [sets[code // 2] + (name,) * (code % 2) for code in np.flatnonzero(used).tolist()]
        lacks = (np.cumsum(used, dtype=np.int32) - 1)[codes]

    axes, jobs = layout.axes, []
    strides = {axis: math.prod(layout.shape[i + 1 :]) for i, axis in enumerate(AXES)}
    laws = study.problem.laws
    idle = {name: idle_under(law, study.problem.input_kind) for name, law in laws.items()}
    keeping = np.array([name in laws and bool(laws[name].axes) for name in axes["distribution"]])
    to_make = without_weights(old, layout, reach) if old else reach & keeping[:, None]
    by_family = np.ascontiguousarray((2 * lacks + to_make).transpose(1, 5, 0, 4, 3, 2))
    inner = ("degree", "distribution", "n", "m")
    for i, d in enumerate(axes["d"]):
        works: dict[bytes, Work] = {}
        for trial in np.flatnonzero(by_family[i].any((1, 2, 3, 4))).tolist():
            pattern = by_family[i, trial]
            if (key := pattern.tobytes()) not in works:
                cells = []
                for at in np.argwhere(pattern).tolist():
                    degree, distribution, n, m = (axes[axis][j] for axis, j in zip(inner, at, strict=True))
                    offset = sum(strides[axis] * j for axis, j in zip(inner, at, strict=True))
                    keeps, (lacked, make) = bool(laws[distribution].axes), divmod(int(pattern[tuple(at)]), 2)
                    todo = Todo(degree, distribution, n, m, sets[lacked], offset, keeps, idle[distribution], not make)
                    cells.append(todo)
                works[key] = arrange(study.problem, d, cells)
            jobs.append(Job(works[key], trial, i * strides["d"] + trial))
    jobs.sort(key=lambda job: -job.work.seconds)
    return Plan(study, layout, wanted, reach, int(np.count_nonzero(by_family)), jobs)
