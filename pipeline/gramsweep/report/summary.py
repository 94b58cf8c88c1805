"""Tables for the terminal."""

import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from rich import box
from rich.table import Table
from rich.text import Text

from ..grid import Grid, Index, declared, in_order

_MOST_ROWS = 40
MOST_COLUMNS = 4
_FIRST = (
    *("lambda_min", "lambda_min_limit", "deviation", "l2_discrepancy"),
    *("ridge_test_mse", "ridge_test_mse_limit", "ridge_test_error", "ridge_test_error_limit"),
)


def headline(scalars: Sequence[str], own: Sequence[str] = ()) -> list[str]:
    """The few variables that a terminal has room for. Users' `own` come straight after λ_min."""
    return sorted(scalars, key=lambda name: (_FIRST[0], *own, *_FIRST, name).index(name))[:MOST_COLUMNS]


def _table(title: str, labels: Sequence[str], numbers: Sequence[str]) -> Table:
    table = Table(title=Text(title), title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False, min_width=len(title))
    for name in labels:
        table.add_column(name, justify="left" if declared(name).kind is str else "right", overflow="fold")
    for name in numbers:
        table.add_column(name, justify="right", overflow="fold")
    return table


def _number(value: float) -> str:
    return "–" if np.isnan(value) else f"{value:.4g}"


def _label(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def medians(grid: Grid, wanted: np.ndarray, values: Mapping[str, np.ndarray]) -> Table:
    """Each variable's median over the wanted trials: at every wanted point or, if those are many, its range."""
    points, trials = wanted.any(axis=-1), np.flatnonzero(grid.anywhere(wanted, ["trial"]))
    keys = [key for key in in_order([*grid.named, *grid.derived]) if key != "trial"]
    labels = {key: np.broadcast_to(grid[key][..., 0], points.shape)[points] for key in keys}
    varying = [key for key in keys if (labels[key] != labels[key][0]).any()]
    title = [f"{key}={_label(labels[key][0])}" for key in keys if key not in varying]
    title += [f"median of {len(trials)} trials"] if len(trials) > 1 else []
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # all NaN
        middles = {name: np.nanmedian(array[points][:, trials], axis=1) for name, array in values.items()}
        if (count := int(points.sum())) > _MOST_ROWS:
            table = _table(", ".join(title), [], [f"over {count:,} points", *values])
            for words, reduce in ("least", np.nanmin), ("median", np.nanmedian), ("greatest", np.nanmax):
                table.add_row(words, *(_number(reduce(column)) for column in middles.values()))
            table.caption = "`gramsweep report` gives every point"
            return table
    table = _table(", ".join(title), varying, list(values))
    for row in range(count):
        table.add_row(
            *(Text(_label(labels[key][row])) for key in varying), *(_number(x[row]) for x in middles.values())
        )
    return table


def reasons(grid: Grid, failures: Mapping[Index, str]) -> list[str]:
    """One paragraph for each reason for which cells failed."""
    grouped, keys = defaultdict(list), in_order([*grid.named, *grid.derived])
    for at, reason in failures.items():
        grouped[reason].append(at)
    paragraphs = []
    for reason, places in grouped.items():
        cells = [
            ", ".join(f"{key}={_label(np.broadcast_to(grid[key], grid.shape)[at])}" for key in keys)
            for at in places[:5]
        ]
        more = [f"and {len(places) - 5:,} more"] if len(places) > 5 else []
        paragraphs.append("\n  ".join([f"{len(places):,} failed: {reason}", *cells, *more]))
    return paragraphs
