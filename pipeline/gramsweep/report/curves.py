"""Medians with their bands, against one axis of the grid."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from .panels import Panels, varying
from .results import GRID
from .style import label

_MOST_MARKERS = 25
_ZERO: dict[str, Any] = {"marker": "v", "linestyle": "", "markerfacecolor": "white", "clip_on": False, "zorder": 4}


def band(ax: Axes, rows: pd.DataFrame, x: str, **look: Any) -> Line2D:
    """Draw one curve of `over_trials` rows. Points that a logarithmic axis cannot show are left out."""
    rows = rows.sort_values(x)
    shown = (rows["median"] > 0) | (ax.get_yscale() != "log")
    if len(rows) > _MOST_MARKERS and shown.sum() > 1:
        look["marker"] = None
    if (rows["trials"] > 1).any():
        low, high = rows["low"].where(shown), rows["high"].where(shown)
        if shown.sum() > 1:
            ax.fill_between(rows[x], low, high, color=look["color"], alpha=0.16, linewidth=0)
        else:
            ax.vlines(rows[x], low, high, color=look["color"], alpha=0.3, linewidth=4)
    return ax.plot(rows[x], rows["median"].where(shown), **look)[0]


def with_slopes(numbers: pd.DataFrame, x: str) -> pd.DataFrame:
    """Add each curve's least-squares line through log median against log x, as `slope` and `fit`."""
    curve = [numbers[column] for column in ("variable", *GRID) if column in numbers and column != x]
    v = np.log(numbers["median"].where(numbers["median"] > 0))
    u = np.log(numbers[x].astype(float)).where(v.notna())

    def mean(values: pd.Series) -> pd.Series:
        return values.groupby(curve).transform("mean")

    u -= mean(u)
    slope = mean(u * (v - mean(v))) / mean(u * u)
    return numbers.assign(slope=slope, fit=np.exp(mean(v) + slope * u))


def _colour(numbers: pd.DataFrame, x: str) -> str | None:
    if numbers["variable"].nunique() > 1:
        return "variable"
    axes = varying(numbers, x)
    if "distribution" in axes:
        return "distribution"
    crowded = np.prod([numbers[axis].nunique() for axis in axes]) > 3
    return max(reversed(axes), key=lambda axis: numbers[axis].nunique()) if crowded else None


def curves(
    numbers: pd.DataFrame, x: str, names: Mapping[str, str], *, limit: str | None = None, log: bool = True
) -> Panels:
    """Draw `Results.spread` rows against x. The caller may add to the panels, and finishes them.

    Several variables are told apart by colour; one alone leaves colour to an axis of the grid. `names` gives
    their words in the legend. The variable `limit` is dashed. If the rows have slopes, each panel lists its own.
    """
    measured = numbers[numbers["variable"] != limit]
    if log and (measured["median"] > 0).any():
        # A bound that is nowhere positive says nothing, and gets no colour.
        telling = measured.groupby("variable")["median"].transform("max") > 0
        measured = measured[telling | (measured["variable"] == measured["variable"].iloc[0])]
    first = measured["variable"].iloc[0]
    panels = Panels(measured, [x], _colour(measured, x))
    limits = numbers[numbers["variable"] == limit]
    others = [axis for axis in GRID if axis in numbers and axis != x]
    points = np.unique(measured[x])
    span = np.log(points[-1] / points[0]) or 1.0
    margin = np.exp(0.05 * span)

    for ax, rows in panels:
        dashed = limits.merge(rows[others].drop_duplicates())
        is_log = log and bool((rows["median"] > 0).any() or (dashed["median"] > 0).any())
        ax.set(xscale="log", xlim=(points[0] / margin, points[-1] * margin), yscale="log" if is_log else "linear")
        own: dict[str, Artist] = {}
        stacked: Counter[int] = Counter()  # marks for a median of zero, at each x
        for value, look, part in panels.coloured(rows):
            variable = part["variable"].iloc[0]
            text = names[variable] if panels.colour in (None, "variable") else label(str(panels.colour), value)
            line = band(ax, part, x, **look, zorder=3 if variable == first else 2)
            if "slope" in part and variable == first:
                fitted = part.dropna(subset="fit").sort_values(x)
                ax.plot(fitted[x], fitted["fit"], ":", color=look["color"], linewidth=1)
                own[text + (f": slope {fitted['slope'].iloc[0]:.2f}".replace("-", "−") if len(fitted) else "")] = line
            else:
                panels.key(text, line)
            if is_log and variable == first and len(zeros := part[part["median"] <= 0]):
                heights = [0.03 * stacked[at] for at in zeros[x]]
                stacked.update(zeros[x])
                ax.plot(zeros[x], heights, color=look["color"], transform=ax.get_xaxis_transform(), **_ZERO)
                panels.key("median is 0", Line2D([], [], color="black", **_ZERO), last=True)
        if own:
            panels.own_legend(ax, own)
        if limit and len(dashed):
            _draw_limit(panels, ax, dashed, x, len(list(panels.coloured(rows))))
            panels.key(names[limit], Line2D([], [], color="black", linestyle="--", linewidth=1), last=True)
        ax.autoscale_view()
        if stacked:  # make room for the marks below the curves
            (bottom, top), share = ax.get_ylim(), 0.03 * max(stacked.values())
            ax.set_ylim(bottom * (bottom / top) ** (share / (1 - share)), top)
        if len(points) < 6 and (np.diff(np.log(points)) > span / 6).all():
            ax.set_xticks(points)
    return panels


def _draw_limit(panels: Panels, ax: Axes, rows: pd.DataFrame, x: str, colours: int) -> None:
    """One black line if every colour has the same limit, and else one in each colour."""
    all_have_one = panels.colour in (None, "variable") or len(list(panels.coloured(rows))) == colours
    shared = all_have_one and (rows.groupby(x)["median"].nunique() == 1).all()
    for _, look, part in [(None, {"color": "black"}, rows.drop_duplicates(x))] if shared else panels.coloured(rows):
        band(ax, part.assign(trials=1), x, color=look["color"], linestyle="--", linewidth=1)
