"""Cutting a tidy table into as many panels and colours as can be read."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .sheet import Sheet
from .style import Look, looks
from .sweep_axes import SweepAxes

MOST_PANELS = 9
MOST_COLOURS = 7


def spaced(values: Sequence[Any], most: int) -> list[Any]:
    """At most so many values, evenly spaced and with both ends; the last, if there is room for only one."""
    return [values[i] for i in np.unique(np.linspace(len(values) - 1, 0, most).round().astype(int))]


def levels(numbers: pd.DataFrame, axis: str) -> list[Any]:
    """A column's distinct values: numbers sorted, and names as they come."""
    values = numbers[axis].unique().tolist()
    return values if isinstance(values[0], str) else sorted(values)


def thin(counts: dict[str, int], most: int) -> dict[str, int]:
    """How many labels of each axis to keep, so that they make at most so many combinations."""
    counts = dict(counts)
    while math.prod(counts.values()) > most:
        longest = max(counts, key=counts.__getitem__)
        counts[longest] = min(counts[longest] - 1, most)
    return counts


def thinned(shown: dict[str, int], counts: dict[str, int]) -> str:
    """A sentence for a caption, if some axis has more labels than are shown."""
    parts = [f"{shown[axis]} of {count:,} values of {axis}" for axis, count in counts.items() if shown[axis] < count]
    return f" Shown: {', '.join(parts)}." if parts else ""


def _few(
    numbers: pd.DataFrame, split: Sequence[str], colour: str | None, by: Sequence[str]
) -> tuple[pd.DataFrame, str]:
    """The rows of as many labels as there are panels and colours for, and a sentence that says so."""
    counts = {axis: numbers[axis].nunique() for axis in [*split, *filter(None, [colour])]}
    room = MOST_PANELS // math.prod(counts[axis] for axis in by)
    kept = thin({axis: counts[axis] for axis in split if axis not in by}, room)
    for axis, most in (kept | ({colour: MOST_COLOURS} if colour else {})).items():
        numbers = numbers[numbers[axis].isin(spaced(levels(numbers, axis), most))]
    return numbers, thinned({axis: numbers[axis].nunique() for axis in counts}, counts)


class Panels(Sheet):
    """A figure with a panel for each combination of the grid's labels that `numbers` has rows for.

    `within` names the axes that the caller lays out inside a panel, and `colour` a column drawn in colours.
    `by` adds columns to split by. On a large grid, evenly spaced labels stand for the rest, and `note` says so;
    but a `compact` figure is the user's own choice, and shows them all. `layout` is for `Sheet`.
    Iterate to get each panel's axes and rows, and then call `finish`.
    """

    def __init__(
        self,
        grid: SweepAxes,
        numbers: pd.DataFrame,
        within: Sequence[str],
        colour: str | None = None,
        by: Sequence[str] = (),
        **layout: Any,
    ) -> None:
        compact = layout.get("compact", False)
        self.grid, self.within, self.colour = grid, [grid.dimension(axis) for axis in within], colour
        self._split = [*grid.varying(numbers, *within, colour, *by), *by]
        self._heading = [] if compact else grid.shared(numbers, [*within, *by])
        numbers, self.note = (numbers, "") if compact else _few(numbers, self._split, colour, by)
        self.numbers = numbers

        # Looks go by a label's place among all of the sweep's, so that it has the same one in every figure.
        shown = levels(numbers, colour) if colour else [None]
        every = looks(grid.labels.get(colour or "", shown), first=_curves_in(layout.get("ax")))
        self.looks: dict[Any, Look] = {value: every[value] for value in shown}

        order = {axis: {value: i for i, value in enumerate(levels(numbers, axis))} for axis in self._split}
        groups = list(numbers.groupby(self._split)) if self._split else [((), numbers)]
        groups.sort(key=lambda group: [order[a][v] for a, v in zip(self._split, group[0], strict=True)])
        self._parts = [rows for _, rows in groups]
        last = len(order[by[-1]]) if by and not compact else 0
        super().__init__(len(groups), last if 1 < last <= 3 and len(groups) % last == 0 else None, **layout)
        for panel, rows in self:
            following = [axis for axis in grid.differing(numbers) if axis in grid.derived and rows[axis].nunique() == 1]
            self.title(panel, [grid.label(axis, rows[axis].iloc[0]) for axis in [*self._split, *following]])

    def __iter__(self) -> Iterator[tuple[Axes, pd.DataFrame]]:
        return zip(self.axes, self._parts, strict=True)

    def coloured(self, rows: pd.DataFrame) -> Iterator[tuple[Any, Look, pd.DataFrame]]:
        """Each value of the colour's column in a panel, with its look and its rows."""
        for value, look in self.looks.items():
            part = rows[rows[self.colour] == value] if self.colour else rows
            if len(part):
                yield value, look, part

    def colour_name(self, value: Any) -> str:
        """A value of the colour's column, in words."""
        return self.grid.label(str(self.colour), value)

    def finish(self, xlabel: str, ylabel: str, heading: Sequence[str] = ()) -> Figure:
        """Label the axes, and add the legend and the settings that all panels share."""
        return super().finish(xlabel, ylabel, heading or self._heading)


def _curves_in(ax: Axes | None) -> int:
    """How many colours the user's own axes have used up."""
    return len({str(line.get_color()) for line in ax.lines}) if ax else 0
