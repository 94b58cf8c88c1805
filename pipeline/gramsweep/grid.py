"""The axes of a sweep, and the dimensions along which vectors lie."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .lazy import lazy

NO_WIDTH = 0  # the label of n in a grid without widths. It stands for every width


class Axis(NamedTuple):
    long_name: str
    description: str
    finishes: int  # cells finish along the axis of lowest rank first, so that is where a store cuts its chunks
    kind: type = int  # of its labels. Numbers are kept sorted
    optional: bool = False  # while it has one label it is a scalar coordinate, and no dimension
    default: Any = None  # the label of every cell, in a sweep or store that lacks the axis. None if it is never lacking


DECLARED = {
    "depth": Axis("depth", "The number of hidden layers.", 2, int, True, 1),
    "activation": Axis("activation", "The hidden units' function.", 2, str, True, "relu"),
    "kernel": Axis("kernel", "Whose gradients count: the first layer's, the last's, or all.", 2, str, True, "first"),
    "scale": Axis("scale", "The factor on the first layer's weights.", 2, float, True, 1.0),
    "gain": Axis("gain", "The factor on later layers' weights, times √n.", 2, float, True, 1.0),
    "bias": Axis("bias", "The factor on the biases.", 2, float, True, 0.0),
    "degree": Axis("activation degree", "ReLU is raised to this power.", 2, int, True),
    "d": Axis("input dimension", "The dimension of inputs and weights.", 1),
    "m": Axis("number of inputs", "The Gram matrix is m×m.", 5),
    "n": Axis("width", "The number of units in a hidden layer.", 4, default=NO_WIDTH),
    "distribution": Axis("weight distribution", "The law of the first layer's weights.", 3, str),
    "trial": Axis("trial", "An independent draw of inputs and weights.", 0),
}
AXES = tuple(DECLARED)
DEFAULTS = {name: axis.default for name, axis in DECLARED.items() if axis.default is not None}
FIRST_AXES = "degree", "d", "m", "n", "distribution", "trial"  # those of a store of format 1
_TYPES = {int: np.int64, float: np.float64, str: object}


class Dimension(NamedTuple):
    """What a vector lies along. Its labels count from `first` to `last`."""

    name: str
    long_name: str
    description: str
    first: int
    last: int | str  # a number; or an axis, for its largest label; or a setting


EIGEN_INDEX = Dimension("eigen_index", "eigenvalue index", "The rank of an eigenvalue, from 1 for the largest.", 1, "m")
ORDER = Dimension("order", "harmonic order", "The order of the spherical harmonics.", 0, "max_order")
STANDARD_DIMENSIONS = EIGEN_INDEX, ORDER  # a store records any other
STANDARD_COORDINATES = {*AXES, EIGEN_INDEX.name, ORDER.name, "limit_kernel", "inputs"}


class Coordinate(NamedTuple):
    dims: list[str]
    values: np.ndarray
    long_name: str
    description: str


def in_order(axes: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(axes), key=AXES.index))


def anywhere(mask: np.ndarray, axes: Sequence[str]) -> np.ndarray:
    """Reduce a mask over the grid to these axes, leaving the others with length 1."""
    return np.asarray(mask.any(tuple(i for i, axis in enumerate(AXES) if axis not in axes), keepdims=True))


def along(axis: str, values: ArrayLike) -> np.ndarray:
    """A value for each label of one axis, shaped to broadcast over the grid."""
    return np.reshape(np.asarray(values), [-1 if name == axis else 1 for name in AXES])


def cell_key(labels: Sequence[Any]) -> list[Any]:
    """How a store's records name a cell. Later axes are named, and left out at their defaults, so no key changes."""
    cell = dict(zip(AXES, labels, strict=True))
    later = {axis: label for axis, label in cell.items() if axis not in FIRST_AXES and label != DEFAULTS[axis]}
    return [cell[axis] for axis in FIRST_AXES] + ([later] if later else [])


def cell_of_key(key: Sequence[Any]) -> tuple[Any, ...]:
    cell = DEFAULTS | dict(zip(FIRST_AXES, key, strict=False)) | (key[-1] if len(key) > len(FIRST_AXES) else {})
    return tuple(cell[axis] for axis in AXES)


@dataclass(frozen=True)
class Grid:
    """Labels for the axes that a sweep or store has. An array over the grid has all of AXES, in that order."""

    named: dict[str, list[Any]]

    @lazy
    def labels(self) -> dict[str, list[Any]]:
        """Those of every axis."""
        return {axis: self.named[axis] if axis in self.named else [DEFAULTS[axis]] for axis in AXES}

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(self.labels[axis]) for axis in AXES)

    def __getitem__(self, axis: str) -> np.ndarray:
        """An axis's labels, shaped to broadcast over the grid."""
        return along(axis, self.labels[axis])

    def stride(self, axis: str) -> int:
        """How far a step along this axis moves a cell's flat position."""
        return math.prod(self.shape[AXES.index(axis) + 1 :])

    def cell(self, index: Sequence[Any]) -> dict[str, Any]:
        """The labels at a position."""
        return {axis: self.labels[axis][i] for axis, i in zip(AXES, index, strict=True)}

    def joined(self, other: "Grid") -> "Grid":
        """The smallest grid that holds both. Names keep their order."""
        joined = {}
        for axis in in_order([*self.named, *other.named]):
            sides = [grid.labels[axis] for grid in (self, other) if axis != "n" or axis in grid.named]
            labels = list(dict.fromkeys(label for side in sides for label in side))
            joined[axis] = labels if DECLARED[axis].kind is str else sorted(labels)
        return Grid(joined)

    def positions_in(self, larger: "Grid", axis: str) -> np.ndarray:
        if axis == "n" and axis not in self.named:
            return np.arange(len(larger.labels[axis]))
        place = {label: i for i, label in enumerate(larger.labels[axis])}
        return np.array([place[label] for label in self.labels[axis]])

    def mask_in(self, larger: "Grid", mask: ArrayLike = True, axes: Sequence[str] = AXES) -> np.ndarray:
        """Move a mask over this grid into a larger one. It has length 1 along all but these axes."""
        moved = np.zeros([len(larger.labels[axis]) if axis in axes else 1 for axis in AXES], bool)
        moved[np.ix_(*(self.positions_in(larger, axis) if axis in axes else [0] for axis in AXES))] = mask
        return moved

    def coordinates(
        self, dimensions: Iterable[Dimension], settings: dict[str, Any], distributions: dict[str, dict[str, Any]]
    ) -> dict[str, Coordinate]:
        """A dataset's: of the axes, of these dimensions, and those that follow from its settings and laws."""
        found = {}
        for name in in_order(self.named):
            axis = DECLARED[name]
            values = np.array(self.labels[name], _TYPES[axis.kind])
            found[name] = Coordinate([name], values, axis.long_name, axis.description)
        limits = {axis: max(self.labels[axis]) for axis in AXES} | settings
        for name, long_name, description, first, last in dimensions:
            labels = np.arange(first, (limits[last] if isinstance(last, str) else last) + 1)
            found[name] = Coordinate([name], labels, long_name, description)
        roles = np.array([distributions[name]["limit_kernel"] for name in self.labels["distribution"]], object)
        meaning = "'own' if G_n tends to G, 'reference' if it need not."
        found["limit_kernel"] = Coordinate(["distribution"], roles, "role of G", meaning)
        found["inputs"] = Coordinate(
            [], np.array(settings["inputs"], object), "inputs", "The law of the inputs, or 'file'."
        )
        return found
