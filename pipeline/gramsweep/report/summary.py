"""Tables for the terminal."""

import itertools
import warnings
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from rich import box
from rich.table import Table
from rich.text import Text

from ..grid import AXES, DECLARED

_MOST_ROWS = 40
_MOST_COLUMNS = 4
_FIRST = ("lambda_min", "lambda_min_limit", "deviation", "l2_discrepancy")


def headline(scalars: Sequence[str]) -> list[str]:
    """The few variables that a terminal has room for."""
    return sorted(scalars, key=lambda name: (*_FIRST, name).index(name))[:_MOST_COLUMNS]


def medians(axes: Mapping[str, Sequence[Any]], values: Mapping[str, np.ndarray]) -> Table:
    """Each variable's median over trials, which are the last axis."""
    *outer, _ = axes
    varying = [axis for axis in outer if len(axes[axis]) > 1]
    fixed = [f"{axis}={axes[axis][0]}" for axis in outer if axis not in varying]
    trials = len(axes["trial"])
    title = ", ".join(fixed + ([f"median of {trials} trials"] if trials > 1 else []))
    table = Table(title=Text(title), title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False, min_width=len(title))
    for name in [*varying, *values]:
        table.add_column(
            name, justify="left" if name in DECLARED and DECLARED[name].kind is str else "right", overflow="fold"
        )
    shape = [len(axes[axis]) for axis in outer]
    for at in itertools.islice(np.ndindex(*shape), _MOST_ROWS):
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # all NaN
            middle = [np.nanmedian(array[at]) for array in values.values()]
        labels = [Text(str(axes[axis][i])) for axis, i in zip(outer, at, strict=True) if axis in varying]
        table.add_row(*labels, *("–" if np.isnan(x) else f"{x:.4g}" for x in middle))
    if (rows := int(np.prod(shape))) > _MOST_ROWS:
        table.caption = f"the first {_MOST_ROWS} of {rows:,} rows"
    return table


def reasons(axes: Collection[str], failures: Mapping[tuple[Any, ...], str]) -> list[str]:
    """One paragraph for each reason for which cells failed. A cell is shown by these axes."""
    grouped = defaultdict(list)
    for cell, reason in failures.items():
        grouped[reason].append(
            ", ".join(f"{axis}={label}" for axis, label in zip(AXES, cell, strict=True) if axis in axes)
        )
    paragraphs = []
    for reason, cells in grouped.items():
        more = [f"and {len(cells) - 5:,} more"] if len(cells) > 5 else []
        paragraphs.append("\n  ".join([f"{len(cells):,} failed: {reason}", *cells[:5], *more]))
    return paragraphs
