"""Cutting a tidy table into as many panels and colours as can be read."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import offset_copy

from .results import GRID
from .style import COLOURS, label, log_ticks, looks

MOST_PANELS = 9
MOST_SHADES = 5
_PANEL = 3.7, 2.9  # inches


def spaced(values: Sequence[Any], most: int) -> list[Any]:
    """At most so many values, evenly spaced and with both ends; the last, if there is room for only one."""
    return [values[i] for i in np.unique(np.linspace(len(values) - 1, 0, most).round().astype(int))]


def levels(numbers: pd.DataFrame, axis: str) -> list[Any]:
    """A column's distinct values: numbers sorted, and names as they come."""
    values = numbers[axis].unique().tolist()
    return values if isinstance(values[0], str) else sorted(values)


def varying(numbers: pd.DataFrame, *besides: str | None) -> list[str]:
    return [axis for axis in GRID if axis in numbers and axis not in besides and numbers[axis].nunique() > 1]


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


def _in_lines(names: Sequence[str], letters: int) -> str:
    """A list, broken only between its names into lines of about so many letters."""
    lines: list[str] = []
    for name in names:
        if lines and len(lines[-1]) + len(name) + 2 <= letters:
            lines[-1] += f", {name}"
        else:
            lines.append(name)
    return "\n".join(lines)


class Panels:
    """A figure with a panel for each combination of the grid's labels that `numbers` has rows for.

    `within` names the axes that the caller lays out inside a panel, and `colour` a column drawn in colours.
    `by` adds columns to split by. On a large grid, evenly spaced labels stand for the rest, and `note` says so.
    Iterate to get each panel's axes and rows, and then call `finish`.
    """

    def __init__(
        self, numbers: pd.DataFrame, within: Sequence[str], colour: str | None = None, by: Sequence[str] = ()
    ) -> None:
        self._split = [*varying(numbers, *within, colour), *by]
        self._fixed = [
            label(axis, numbers[axis].iloc[0])
            for axis in GRID
            if axis in numbers and axis not in within and numbers[axis].nunique() == 1
        ]
        counts = {axis: numbers[axis].nunique() for axis in [*self._split, *filter(None, [colour])]}
        kept = thin(
            {axis: counts[axis] for axis in self._split if axis not in by},
            MOST_PANELS // math.prod(counts[axis] for axis in by),
        )
        if colour:
            kept[colour] = len(COLOURS) if isinstance(numbers[colour].iloc[0], str) else MOST_SHADES
        for axis, most in kept.items():
            numbers = numbers[numbers[axis].isin(spaced(levels(numbers, axis), most))]
        self.note = thinned({axis: numbers[axis].nunique() for axis in counts}, counts)
        self.colour, self.looks = colour, looks(levels(numbers, colour) if colour else [None])

        order = {axis: {value: i for i, value in enumerate(levels(numbers, axis))} for axis in self._split}
        groups = list(numbers.groupby(self._split)) if self._split else [((), numbers)]
        self._groups = sorted(groups, key=lambda g: [order[a][v] for a, v in zip(self._split, g[0], strict=True)])
        count = len(groups)
        self._columns = 2 if count == 4 else min(count, 3)
        if by and count % counts[by[-1]] == 0 and 1 < counts[by[-1]] <= 3:  # a column for each
            self._columns = counts[by[-1]]
        self._rows, zoom = -(-count // self._columns), 1.4 if count == 1 else 1
        size = _PANEL[0] * self._columns * zoom + 0.4, _PANEL[1] * self._rows * zoom + 0.3
        self.figure = Figure(figsize=size, layout="constrained")
        self.axes = [self.figure.add_subplot(self._rows, self._columns, i + 1) for i in range(count)]
        self._keys: dict[str, Artist] = {}
        self._last_keys: dict[str, Artist] = {}

    def __iter__(self) -> Iterator[tuple[Axes, pd.DataFrame]]:
        for ax, (values, rows) in zip(self.axes, self._groups, strict=True):
            names = [label(axis, value) for axis, value in zip(self._split, values, strict=True)]
            ax.set_title(_in_lines(names, 40))
            yield ax, rows

    def coloured(self, rows: pd.DataFrame) -> Iterator[tuple[Any, dict[str, Any], pd.DataFrame]]:
        """Each value of the colour's column in a panel, with its look and its rows."""
        for value, look in self.looks.items():
            part = rows[rows[self.colour] == value] if self.colour else rows
            if len(part):
                yield value, look, part

    def key(self, text: str, artist: Artist, last: bool = False) -> None:
        """Add a line to the legend that the panels share; `last` puts it after those that name colours."""
        (self._last_keys if last else self._keys).setdefault(text, artist)

    def own_legend(self, ax: Axes, keys: dict[str, Artist]) -> None:
        """Put a legend under one panel."""
        below = offset_copy(ax.transAxes, self.figure, y=-30, units="points")
        ax.legend(keys.values(), keys, loc="upper center", bbox_to_anchor=(0.5, 0), bbox_transform=below, fontsize=8)

    def resize(self, wider: float, taller: float) -> None:
        """Add so many inches to each panel."""
        self.figure.set_size_inches(
            self.figure.get_size_inches() + np.array([wider * self._columns, taller * self._rows])
        )

    def finish(self, xlabel: str, ylabel: str) -> Figure:
        """Label the axes, and add the legend and the settings that all panels share."""
        for ax in self.axes:
            ax.set(xlabel=ax.get_xlabel() or xlabel, ylabel=ax.get_ylabel() or ylabel)
            for axis in ax.xaxis, ax.yaxis:
                if axis.get_scale() == "log":
                    log_ticks(axis)
        own = [len(legend.texts) for ax in self.axes if (legend := ax.get_legend())]
        self.resize(0, 0.18 * max(own, default=0))
        width, height = self.figure.get_size_inches()
        self._keys |= self._last_keys
        if self._keys:
            columns = max(1, min(len(self._keys), int(width / (0.7 + 0.07 * max(map(len, self._keys))))))
            self.figure.legend(self._keys.values(), self._keys, loc="outside lower center", ncols=columns)
            height += 0.2 * -(-len(self._keys) // columns)
        self.figure.set_size_inches(width, height)
        self.figure.suptitle(_in_lines(self._fixed, int(14 * width)), fontsize=9, color="#555555")
        return self.figure
