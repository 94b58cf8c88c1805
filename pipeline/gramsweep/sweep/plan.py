"""What a sweep still has to compute, given what its store holds."""

import math
from dataclasses import dataclass
from functools import reduce

import numpy as np

from ..quantities import QUANTITIES
from ..quantities.registry import idle_under
from ..store.layout import AXES, Layout, positions
from ..store.reader import Store
from .study import Study, joined_layout
from .work import Job, Todo, Work, arrange


@dataclass(frozen=True)
class Plan:
    study: Study
    layout: Layout  # of the store, once extended
    wanted: np.ndarray  # the sweep's cells, as a mask over that layout
    cells: int  # how many of them lack something that must be computed
    jobs: list[Job]  # the costliest first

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
    if old is None or name not in old.holdings:
        return np.zeros((), bool)
    axes = study.problem.axes[name]
    held = old.holdings[name].any(tuple(i for i, axis in enumerate(AXES) if axis not in axes), keepdims=True)
    varying = [axis in axes and axis in layout.variables[name].axes for axis in AXES]
    available = np.zeros([size if v else 1 for size, v in zip(layout.shape, varying, strict=True)], bool)
    places = [positions(old.layout, layout, axis) if v else [0] for axis, v in zip(AXES, varying, strict=True)]
    available[np.ix_(*places)] = held
    return available


def _done(layout: Layout, old: Store | None) -> np.ndarray:
    """The cells that hold every quantity that the store has had so far."""
    done = np.zeros(layout.shape, bool)
    if old:
        places = np.ix_(*(positions(old.layout, layout, axis) for axis in AXES))
        done[places] = reduce(np.logical_and, old.holdings.values())
    return done


def make_plan(study: Study, old: Store | None) -> Plan:
    """Plan the sweep's cells, each with every quantity that the store will hold."""
    layout = joined_layout(study.layout, old)
    wanted = np.zeros(layout.shape, bool)
    wanted[np.ix_(*(positions(study.layout, layout, axis) for axis in AXES))] = True

    # Each cell gets the number of the set of quantities that it lacks; 0 is the empty set.
    lacks: np.ndarray = np.zeros(layout.shape, np.int32)
    sets: list[tuple[str, ...]] = [()]
    for name in (name for name in QUANTITIES if name in layout.variables):
        codes = 2 * lacks + (wanted & ~_available(study, layout, old, name))
        used = np.bincount(codes.ravel()) > 0
        used[0] = True
        sets = [sets[code // 2] + (name,) * (code % 2) for code in np.flatnonzero(used).tolist()]
        lacks = (np.cumsum(used, dtype=np.int32) - 1)[codes]

    axes, jobs = layout.axes, []
    strides = {axis: math.prod(layout.shape[i + 1 :]) for i, axis in enumerate(AXES)}
    laws = study.problem.laws
    idle = {name: idle_under(law, study.problem.input_kind) for name, law in laws.items()}
    keeping = np.array([name in laws and bool(laws[name].axes) for name in axes["distribution"]])
    was_done = (lacks > 0) & keeping[:, None] & _done(layout, old)
    by_family = np.ascontiguousarray((2 * lacks + was_done).transpose(1, 5, 0, 4, 3, 2))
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
                    keeps, (lacked, done) = bool(laws[distribution].axes), divmod(int(pattern[tuple(at)]), 2)
                    todo = Todo(degree, distribution, n, m, sets[lacked], offset, keeps, idle[distribution], bool(done))
                    cells.append(todo)
                works[key] = arrange(study.problem, d, cells)
            jobs.append(Job(works[key], trial, i * strides["d"] + trial))
    jobs.sort(key=lambda job: -job.work.seconds)
    return Plan(study, layout, wanted, int(np.count_nonzero(lacks)), jobs)
