"""One curve of medians, with its band and its power law."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from .style import faint

_MOST_MARKERS = 25


def can_show(ax: Axes, values: pd.Series) -> pd.Series:
    """Which of these heights have a place on a panel's scale."""
    return np.isfinite(values) & ((values > 0) | (ax.get_yscale() != "log"))


def is_curve(rows: pd.DataFrame, x: str, dimensions: Sequence[str]) -> bool:
    """Whether a line may join these rows: they lie along one numeric dimension, and x keeps its direction there."""
    if (rows.groupby(x)["median"].nunique() > 1).any():  # rounding may repeat a cell, but not with another value
        return False
    for dimension in dimensions:
        if rows[dimension].is_unique and rows[dimension].dtype.kind in "iuf":
            places = rows.sort_values(dimension)[x].dropna()
            if places.is_monotonic_increasing or places.is_monotonic_decreasing:
                return True
    return len(rows) == 1


def band(ax: Axes, rows: pd.DataFrame, x: str, joined: bool = True, **look: Any) -> Line2D:
    """Draw `over_trials` rows as a line in a band, or else as marks on bars. A point that cannot be shown is a gap."""
    rows = rows.sort_values(x)
    shown = can_show(ax, rows["median"])
    linked = shown & (shown.shift(1, fill_value=False) | shown.shift(-1, fill_value=False)) & joined
    alone = shown & ~linked
    if not joined:
        look["linestyle"] = ""
    elif len(rows) > _MOST_MARKERS:
        look |= {"markevery": alone.tolist()} if alone.any() else {"marker": ""}
    if (rows["trials"] > 1).any():
        # An infinite percentile ends at the median, as it cannot be drawn.
        low, high = (rows[end].where(np.isfinite(rows[end]), rows["median"]) for end in ("low", "high"))
        if linked.any():
            tint = faint(ax, look["color"], 0.18)
            ax.fill_between(rows[x], low.where(linked), high.where(linked), linewidth=0, **tint)
        if alone.any():
            tint = faint(ax, look["color"], 0.35)
            ax.vlines(rows[x][alone], low[alone], high[alone], linewidth=2.5 * rcParams["lines.linewidth"], **tint)
    return ax.plot(rows[x], rows["median"].where(shown), **look)[0]


def power_laws(numbers: pd.DataFrame, x: str, curve: Sequence[str]) -> pd.DataFrame:
    """Add each curve's least-squares line through log median against log x, as `slope` and `fit`.

    The columns `curve` tell the curves apart. Points that have no logarithm are left out, and get no `fit`.
    """
    usable = (numbers["median"] > 0) & (numbers["median"] < np.inf) & (numbers[x] > 0)
    u, v = (np.log(numbers[column].astype(float).where(usable)) for column in (x, "median"))

    def over_curve(values: pd.Series, statistic: str = "mean") -> pd.Series:
        return values.groupby([numbers[column] for column in curve]).transform(statistic)

    spans = over_curve(u, "max") - over_curve(u, "min") > 1e-9  # less is one x, and its rounding
    u = (u - over_curve(u)).where(spans)
    slope = over_curve(u * (v - over_curve(v))) / over_curve(u * u)
    return numbers.assign(slope=slope, fit=np.exp(over_curve(v) + slope * u))
