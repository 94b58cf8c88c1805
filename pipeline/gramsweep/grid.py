"""The axes of a sweep, the paths through them, and the dimensions along which vectors lie."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from . import expressions

NO_WIDTH = 0  # the label of n in a grid without widths. It stands for every width
DERIVED = 0  # the one label of an axis that an expression gives
FILE_TARGETS = "file"  # the default label of `target`: those that came with the inputs, if any did
Index = tuple[int, ...]


class Axis(NamedTuple):
    long_name: str
    description: str
    finishes: int  # cells finish along the axis of lowest rank first, so that is where a store cuts its chunks
    kind: type = int  # of its labels. Numbers are kept sorted
    optional: bool = False  # while it has one label it is a scalar coordinate, and no dimension
    default: Any = None  # the label of every cell, in a sweep or store that lacks the axis. None if it is never lacking


DECLARED = {
    "inputs": Axis("inputs", "The law of the inputs, a dataset's name, or 'file'.", 1, str, True),
    "target": Axis("targets", "What is fitted: 'file', 'shuffled' or a table's name.", 5, str, True, FILE_TARGETS),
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
_TYPES: dict[type, type] = {int: np.int64, float: np.float64, str: object}


class Dimension(NamedTuple):
    """What a vector lies along. Its labels count from `first` to `last`, or are a setting's list."""

    name: str
    long_name: str
    description: str
    first: int
    last: int | str  # a number; or an axis, for its largest label; or a setting


EIGEN_INDEX = Dimension("eigen_index", "eigenvalue index", "The rank of an eigenvalue, from 1 for the largest.", 1, "m")
ORDER = Dimension("order", "harmonic order", "The order of the spherical harmonics.", 0, "max_order")
RIDGE = Dimension("ridge", "ridge", "What is added to the diagonal of the Gram matrix.", 0, "ridges")
PROBE = Dimension("probe", "probe", "A vector of random signs.", 0, 15)
NODE = Dimension("node", "node", "A node of a probe's quadrature rule, from the largest.", 0, 63)
STANDARD_DIMENSIONS = EIGEN_INDEX, ORDER  # a store records any other
STANDARD_COORDINATES = {*AXES, "limit_kernel", *(found.name for found in (EIGEN_INDEX, ORDER, RIDGE, PROBE, NODE))}


class Coordinate(NamedTuple):
    dims: list[str]
    values: np.ndarray
    attributes: dict[str, str]


def declared(axis: str) -> Axis:
    """Any name that is not one of AXES is a sweep's own parameter."""
    return DECLARED.get(axis) or Axis(axis, "A parameter of the sweep.", 4, float, True)


def in_order(axes: Iterable[str]) -> tuple[str, ...]:
    """Parameters come first, by name, so that an array over AXES alone broadcasts over any grid."""
    return tuple(sorted(set(axes), key=lambda axis: (AXES.index(axis) if axis in AXES else -1, axis)))


def along(axis: str, values: ArrayLike) -> np.ndarray:
    """A value for each label of one of AXES, shaped to broadcast over the grid."""
    return np.reshape(np.asarray(values), [-1 if name == axis else 1 for name in AXES])


def plain_label(value: Any) -> Any:
    """A parameter's. A whole number is an int, so that it is written in one way however it was given."""
    if isinstance(value, str):
        return value
    return int(value) if value % 1 == 0 and abs(value) < 2**53 else float(value)


@dataclass(frozen=True)
class Grid:
    """The cells of a sweep or store. An array over the grid has all of `axes`, in that order.

    An axis that is neither named nor derived has its default label. One that is derived has length 1, and its value
    changes along the dimensions that its expression reads.
    """

    named: dict[str, list[Any]]  # the labels of the dimensions
    derived: dict[str, str] = field(default_factory=dict)  # the expressions of other keys
    inputs: str = "sphere"  # the first label of that axis, whether or not it is named

    @cached_property
    def axes(self) -> tuple[str, ...]:
        return in_order([*self.named, *AXES])

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        """The keys that are the sweep's own, derived or not."""
        return in_order({*self.named, *self.derived} - {*AXES})

    @cached_property
    def labels(self) -> dict[str, list[Any]]:
        """Those of every axis."""
        lacking = DEFAULTS | {"inputs": self.inputs} | dict.fromkeys(self.derived, DERIVED)
        return {axis: self.named[axis] if axis in self.named else [lacking[axis]] for axis in self.axes}

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.labels.values()))

    def has(self, key: str) -> bool:
        return key in self.named or key in self.derived

    def dimensions(self, keys: Iterable[str]) -> tuple[str, ...]:
        """Those along which these keys change."""
        found: list[str] = []
        for key in keys:
            found += self.dimensions(expressions.names(self.derived[key])) if key in self.derived else [key]
        return in_order(self.named.keys() & found)

    def evaluate(self, text: str, whole: bool = False) -> np.ndarray:
        """An expression in the keys, as floats that broadcast over the grid."""
        values = expressions.evaluate(text, {key: self[key] for key in expressions.names(text)})
        return expressions.rounded(values) if whole else values + 0.0  # which makes −0 a plain 0

    @cached_property
    def _values(self) -> dict[str, np.ndarray]:
        return {}

    def __getitem__(self, key: str) -> np.ndarray:
        """A key's values, shaped to broadcast over the grid."""
        if key not in self._values:
            if key in self.derived:
                kind = declared(key).kind
                self._values[key] = self.evaluate(self.derived[key], kind is int).astype(_TYPES[kind])
            else:
                labels = np.array(self.labels[key], object if isinstance(self.labels[key][0], str) else None)
                self._values[key] = labels.reshape([-1 if axis == key else 1 for axis in self.axes])
        return self._values[key]

    def reduced_shape(self, keys: Iterable[str]) -> list[int]:
        """The grid's, with length 1 along all but the dimensions of these keys."""
        kept = self.dimensions(keys)
        return [len(labels) if axis in kept else 1 for axis, labels in self.labels.items()]

    def anywhere(self, mask: ArrayLike, keys: Iterable[str]) -> np.ndarray:
        """Reduce a mask over the grid to the dimensions of these keys, leaving the others with length 1."""
        kept, mask = self.dimensions(keys), np.array(mask, ndmin=len(self.axes), copy=None)
        reduced = mask.any(tuple(i for i, axis in enumerate(self.axes) if axis not in kept), keepdims=True)
        return np.broadcast_to(reduced, self.reduced_shape(kept)).copy()

    def cells(self, mask: np.ndarray) -> list[dict[str, Any]]:
        """The value of every key at each place of a mask, which may have been reduced."""
        at, keys = np.nonzero(mask), in_order([*self.axes, *self.derived])
        columns = [np.broadcast_to(self[key], self.shape)[at].tolist() for key in keys]
        for i, key in enumerate(keys):
            if key not in AXES:
                columns[i] = list(map(plain_label, columns[i]))
        return [dict(zip(keys, values, strict=True)) for values in zip(*columns, strict=True)]

    def key(self, index: Index) -> list[Any]:
        """How a store's records name a cell. Later axes are named, and left out at their defaults: no key changes."""
        cell = {axis: self.labels[axis][i] for axis, i in zip(self.axes, index, strict=True)}
        defaults = DEFAULTS | {"inputs": self.inputs}
        later = {axis: label for axis, label in cell.items() if axis not in FIRST_AXES and label != defaults.get(axis)}
        return [cell[axis] for axis in FIRST_AXES] + ([later] if later else [])

    @cached_property
    def _places(self) -> dict[str, dict[Any, int]]:
        return {axis: {label: i for i, label in enumerate(labels)} for axis, labels in self.labels.items()}

    def index(self, key: Sequence[Any]) -> Index | None:
        """Where the cell of a `key` lies. None if it is from before the grid had widths, or some parameter."""
        cell = DEFAULTS | {"inputs": self.inputs} | dict(zip(FIRST_AXES, key, strict=False))
        cell |= key[-1] if len(key) > len(FIRST_AXES) else {}
        index = tuple(places.get(cell.get(axis), -1) for axis, places in self._places.items())
        return None if -1 in index else index

    def _stands_for_all(self, axis: str) -> bool:
        """A grid that lacks n, or a parameter, is about every value of it."""
        return axis in self.derived or (axis not in self.named and (axis == "n" or axis not in AXES))

    def joined(self, other: Grid) -> Grid:
        """The smallest grid that holds both, whose expressions must agree. Names keep their order."""
        joined = {}
        for axis in in_order([*self.named, *other.named]):
            sides = [grid.labels[axis] for grid in (self, other) if not grid._stands_for_all(axis)]
            labels = list(dict.fromkeys(label for side in sides for label in side))
            joined[axis] = labels if isinstance(labels[0], str) else sorted(labels)
        return Grid(joined, other.derived | self.derived, self.inputs)

    def positions_in(self, larger: Grid, axis: str) -> np.ndarray:
        if self._stands_for_all(axis):
            return np.arange(len(larger.labels[axis]))
        return np.array([larger._places[axis][label] for label in self.labels[axis]])

    def mask_in(self, larger: Grid, mask: ArrayLike = True, keys: Iterable[str] | None = None) -> np.ndarray:
        """Move a mask over this grid into a larger one. It has length 1 along all but the dimensions of these keys."""
        kept = larger.axes if keys is None else larger.dimensions(keys)
        added = [i for i, axis in enumerate(larger.axes) if axis not in self.axes]
        moved = np.zeros(larger.reduced_shape(kept), bool)
        places = np.ix_(*(self.positions_in(larger, axis) if axis in kept else [0] for axis in larger.axes))
        moved[places] = np.expand_dims(np.array(mask, ndmin=len(self.axes), copy=None), tuple(added))
        return moved

    def _coordinate(self, key: str) -> Coordinate:
        axis, dims = declared(key), list(self.dimensions([key]))
        attributes = {"long_name": axis.long_name, "description": axis.description}
        if key in self.derived:
            attributes["expression"] = self.derived[key]
        if key not in AXES:
            attributes["role"] = "parameter"
        values = self[key].reshape([len(self.labels[dim]) for dim in dims])
        return Coordinate(dims, values.astype(_TYPES[axis.kind]) if key in AXES else values, attributes)

    def coordinates(
        self, dimensions: Iterable[Dimension], settings: dict[str, Any], distributions: dict[str, dict[str, Any]]
    ) -> dict[str, Coordinate]:
        """A dataset's: of its keys, of these dimensions, and those that follow from its laws."""
        found = {key: self._coordinate(key) for key in in_order(["inputs", *self.named, *self.derived])}
        for name, long_name, description, first, end in dimensions:
            last: Any = end if isinstance(end, int) else settings[end] if end in settings else self[end].max()
            labels = np.array(last, float) if isinstance(last, list) else np.arange(first, int(last) + 1)
            found[name] = Coordinate([name], labels, {"long_name": long_name, "description": description})
        roles = np.array([distributions[name]["limit_kernel"] for name in self.labels["distribution"]], object)
        attributes = {"long_name": "role of G", "description": "'own' if G_n tends to G, 'reference' if it need not."}
        found["limit_kernel"] = Coordinate(["distribution"], roles, attributes)
        return found
