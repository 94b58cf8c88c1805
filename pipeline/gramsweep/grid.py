"""The axes of a sweep, and the dimensions along which vectors lie."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Axis(NamedTuple):
    long_name: str
    description: str
    finishes: int  # cells finish along the axis of lowest rank first, so that is where a store cuts its chunks
    numeric: bool = True  # its labels are kept sorted
    optional: bool = False  # while it has one label it is a scalar coordinate, and no dimension. Such axes come first


DECLARED = {
    "degree": Axis("activation degree", "The activation is max(u, 0)^degree.", 2, optional=True),
    "d": Axis("input dimension", "The dimension of inputs and weights.", 1),
    "m": Axis("number of inputs", "The Gram matrix is m×m.", 5),
    "n": Axis("width", "The number of hidden units.", 4),
    "distribution": Axis("weight distribution", "The law of the weights.", 3, numeric=False),
    "trial": Axis("trial", "An independent draw of inputs and weights.", 0),
}
AXES = tuple(DECLARED)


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


@dataclass(frozen=True)
class Grid:
    """Labels for each axis. An array over the grid has its dimensions in the order of AXES."""

    labels: dict[str, list[Any]]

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
        labels = {axis: list(dict.fromkeys(self.labels[axis] + other.labels[axis])) for axis in AXES}
        return Grid({axis: sorted(values) if DECLARED[axis].numeric else values for axis, values in labels.items()})

    def positions_in(self, larger: "Grid", axis: str) -> np.ndarray:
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
        for name, axis in DECLARED.items():
            values = np.array(self.labels[name], np.int64 if axis.numeric else object)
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
