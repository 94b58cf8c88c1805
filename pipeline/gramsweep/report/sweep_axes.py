"""What a figure must know about the columns that say where a row of a table lies in its sweep."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from ..grid import AXES
from .lettering import worded


class Derived(NamedTuple):
    """An axis that is no dimension, since it follows from some."""

    dimensions: tuple[str, ...]
    expression: str | None


@dataclass(frozen=True, eq=False)
class SweepAxes:
    """The axes of a whole dataset, other than the trial. Colours follow from it, so all its figures agree on them."""

    labels: dict[str, list[Any]]  # of each dimension, even if it has only one
    derived: dict[str, Derived] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)  # what to call a column, if not by its own name
    _words: dict[str, dict[Any, str]] = field(default_factory=dict)

    def __deepcopy__(self, memo: object) -> SweepAxes:
        return self  # pandas copies a table's `attrs` at every step

    @property
    def parameters(self) -> list[str]:
        """The dimensions that the user made up, such as `ratio`."""
        return [name for name in self.labels if name not in AXES]

    def dimensions(self, axis: str) -> tuple[str, ...]:
        """Those along which an axis changes."""
        return self.derived[axis].dimensions if axis in self.derived else (axis,)

    def moved_by(self, dimension: str) -> list[str]:
        """The built-in axes that change along a dimension."""
        return [axis for axis in AXES if dimension in self.dimensions(axis)]

    def dimension(self, axis: str) -> str:
        """The dimension that a curve against this axis runs along: the one that changes the fewest other axes."""
        return min(self.dimensions(axis), key=lambda name: (len(self.moved_by(name)), -len(self.labels.get(name, ()))))

    def columns(self, numbers: pd.DataFrame) -> list[str]:
        """The axes that a table has."""
        return [axis for axis in (*self.labels, *self.derived) if axis in numbers]

    def varying(self, numbers: pd.DataFrame, *besides: str | None) -> list[str]:
        """The dimensions that have several labels in a table, less those that the axes `besides` run along."""
        taken = {self.dimension(axis) for axis in besides if axis}
        return [name for name in self.labels if name in numbers and name not in taken and numbers[name].nunique() > 1]

    def differing(self, numbers: pd.DataFrame) -> list[str]:
        """The axes, derived ones too, that tell a table's rows apart."""
        return [axis for axis in self.columns(numbers) if numbers[axis].nunique() > 1]

    def label(self, axis: str, value: Any) -> str:
        """A label in words."""
        name = self.names.get(axis, axis)
        if axis in self.labels and axis not in self._words:
            self._words[axis] = worded(name, self.labels[axis])
        return self._words.get(axis, {}).get(value) or worded(name, [value])[value]

    def shared(self, numbers: pd.DataFrame, besides: Sequence[str]) -> list[str]:
        """In words, what all of a table's rows have in common."""
        words = []
        for axis in self.columns(numbers):
            if numbers[axis].nunique() == 1 and axis not in besides:
                # Inputs and targets may both be called "file".
                words.append("target = " * (axis == "target") + self.label(axis, numbers[axis].iloc[0]))
            elif axis in self.derived and self.derived[axis].expression:
                words.append(f"{axis} = {self.derived[axis].expression}")
        return words
