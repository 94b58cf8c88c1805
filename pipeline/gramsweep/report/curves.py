"""Medians with their bands, against one axis: the drawing that `plot` and the report share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from .bands import band, can_show, is_curve, power_laws
from .panels import Panels, levels
from .style import Look, ink, thin_line
from .sweep_axes import SweepAxes
from .ticks import plain_ticks, set_xscale

_ROW = 0.035  # of a panel's height, for one curve's marks at its foot


def with_slopes(numbers: pd.DataFrame, x: str) -> pd.DataFrame:
    """Add a power law in x to each curve of `Results.spread` rows, as `slope` and `fit`."""
    return power_laws(numbers, x, ["variable", *numbers.attrs["grid"].varying(numbers, x)])


def _colour(grid: SweepAxes, numbers: pd.DataFrame, x: str) -> str | None:
    if numbers["variable"].nunique() > 1:
        return "variable"
    axes = grid.varying(numbers, x)
    if compared := [axis for axis in ("distribution", "inputs", "target") if axis in axes]:
        return compared[0]
    crowded = np.prod([numbers[axis].nunique() for axis in axes]) > 3
    return max(reversed(axes), key=lambda axis: numbers[axis].nunique()) if crowded else None


def curves(
    numbers: pd.DataFrame,
    x: str,
    names: Mapping[str, str],
    *,
    limit: str | None = None,
    log: bool = True,
    colour: str | None = None,
) -> Panels:
    """Draw `Results.spread` rows against x. The caller may add to the panels, and finishes them.

    Several variables are told apart by colour; one alone leaves colour to an axis of the grid. `names` gives
    their words in the legend. The variable `limit` is dashed. If the rows have slopes, each panel lists its own.
    """
    grid, measured = numbers.attrs["grid"], numbers[numbers["variable"] != limit]
    if log and (measured["median"] > 0).any():
        # A bound that is nowhere positive says nothing, and gets no colour.
        telling = measured.groupby("variable")["median"].transform("max") > 0
        measured = measured[telling | (measured["variable"] == measured["variable"].iloc[0])]
    panels = Panels(grid, measured, [x], colour or _colour(grid, measured, x))
    if panels.colour:
        legend = {
            value: names[value] if panels.colour == "variable" else panels.colour_name(value) for value in panels.looks
        }
    else:  # a lone curve with a slope goes by that
        legend = {} if "slope" in numbers else {None: names[measured["variable"].iloc[0]]}
    limits = numbers[numbers["variable"] == limit].assign(variable=names[limit]) if limit else None
    draw_curves(panels, x, legend, log, limits)
    return panels


def draw_curves(
    panels: Panels, x: str, legend: Mapping[Any, str], log: bool, limits: pd.DataFrame | None = None
) -> None:
    """Fill panels with a curve for each colour, which `legend` may name.

    The first variable is the measured one. The rows `limits` are dashed, and their `variable` is their name.
    """
    points, marked = levels(panels.numbers, x), {}
    if is_numeric := not isinstance(points[0], str):
        points = levels(panels.numbers.dropna(subset="median"), x)
    others = [axis for axis in panels.grid.labels if axis in panels.numbers and axis not in panels.within]
    has_scales = panels.axes[0].has_data()  # the user's own axes, on which something is drawn already
    for ax, rows in panels:
        dashed = rows[:0] if limits is None else limits.merge(rows[others].drop_duplicates()) if others else limits
        heights = pd.concat([panels.numbers if panels.compact else rows, dashed])["median"]
        if log and not has_scales and heights.between(0, np.inf, "neither").any():
            ax.set_yscale("log")
        if not is_numeric:
            rows, dashed = _side_by_side(panels, ax, x, points, rows, dashed)
        else:
            if not has_scales and ax.get_xscale() == "linear":
                set_xscale(ax, np.array(points), power_law="slope" in rows)
            ax.update_datalim([(points[0], 1), (points[-1], 1)], updatey=False)
        marked[ax] = _draw_panel(panels, ax, rows, x, legend, joined=is_numeric)
        if len(dashed):
            _draw_limit(panels, ax, rows, dashed, x, joined=is_numeric)
    for ax in panels.axes:
        if is_numeric:
            plain_ticks(ax.xaxis, points)
        if ax.get_yscale() == "log":
            plain_ticks(ax.yaxis)
        ax.autoscale_view()
    for ax in panels.axes[:1] if panels.compact else panels.axes:
        _make_room(ax, max(marked.values()) if panels.compact else marked[ax])


def _side_by_side(panels: Panels, ax: Axes, x: str, names: Sequence[str], *tables: pd.DataFrame) -> list[pd.DataFrame]:
    """Put places in the stead of the names in the column x, with each colour a little to one side."""
    places = dict(zip(names, panels.name_ticks(ax, [panels.grid.label(x, name) for name in names]), strict=True))
    shifts = dict(zip(panels.looks, np.linspace(-0.35, 0.35, len(panels.looks) + 2)[1:-1], strict=True))

    def placed(rows: pd.DataFrame) -> pd.Series:
        shift = rows[panels.colour].map(shifts).astype(float).fillna(0) if panels.colour else 0
        return rows[x].map(places).astype(float) + shift

    return [rows.assign(**{x: placed(rows)}) for rows in tables]


def _draw_panel(panels: Panels, ax: Axes, rows: pd.DataFrame, x: str, legend: Mapping[Any, str], joined: bool) -> float:
    """Draw one panel's curves, and return the share of its height that marks take up at its foot."""
    first, slopes, foot = panels.numbers["variable"].iloc[0], dict[str, Artist](), 0.0
    for value, look, part in panels.coloured(rows):
        variable, text = part["variable"].iloc[0], legend.get(value, "")
        is_joined = joined and is_curve(part, x, panels.within)
        line = band(ax, part, x, is_joined, **look, zorder=3 if variable == first else 2)
        if variable == first:
            if _mark_edges(panels, ax, part, x, look, foot):
                foot += min(_ROW, 0.3 / len(panels.looks))
            if "slope" in part and part["median"].notna().any():
                slope = _draw_fit(ax, part, x, look)
                if len(panels.axes) == 1:
                    text = f"{text}: {slope}" if text else slope
                else:  # spaces keep equal slopes apart
                    slopes[slope + " " * sum(key.strip() == slope for key in slopes)] = line
        line.set_label(text or (None if panels.colour else variable))
        if text:
            panels.key(text, line)
        if joined and not is_joined:
            apart = [panels.grid.names.get(name, name) for name in panels.within if part[name].nunique() > 1]
            panels.key(f"a point for each {' and '.join(apart) or 'cell'}", _sample(marker="o"), last=True)
    if slopes:
        panels.own_legend(ax, slopes)
    return foot


def _sample(**look: Any) -> Line2D:
    """For a legend's line that is about no colour in particular."""
    return Line2D([], [], **{"color": ink(), "linestyle": ""} | look)


def _draw_fit(ax: Axes, rows: pd.DataFrame, x: str, look: Look) -> str:
    """Draw a curve's power law, and word its slope."""
    fitted, count = rows.dropna(subset="fit").sort_values(x), rows["median"].count()
    if fitted.empty:
        return "no slope"
    # On a linear scale a power law bends, so it needs points between the data's.
    places, slope = np.geomspace(fitted[x].iloc[0], fitted[x].iloc[-1], 50), fitted["slope"].iloc[0]
    heights = fitted["fit"].iloc[0] * (places / places[0]) ** slope
    ax.plot(places, heights, color=look["color"], linestyle=":", **thin_line())
    return f"slope {slope:z.2f}".replace("-", "−") + f" ({len(fitted)} of {count} points)" * int(len(fitted) < count)


def _mark_edges(panels: Panels, ax: Axes, rows: pd.DataFrame, x: str, look: Look, foot: float) -> bool:
    """Mark the medians that lie off the scale with hollow triangles. Return whether any is at the foot."""
    off = rows[rows["median"].notna() & ~can_show(ax, rows["median"])]
    below, above = off[off["median"] <= 0], off[off["median"] > 0]
    low = "median is −∞" if ax.get_yscale() != "log" else "median ≤ 0" if below["median"].any() else "median is 0"
    for part, marker, height, words in (below, "v", foot, low), (above, "^", 1, "median is ∞"):
        if len(part):
            hollow: Look = {"marker": marker, "linestyle": "", "markerfacecolor": ax.get_facecolor()}
            edge: Look = {"transform": ax.get_xaxis_transform(), "clip_on": False, "zorder": 4, "in_layout": False}
            ax.plot(part[x], [height] * len(part), color=look["color"], **hollow, **edge)
            panels.key(words, _sample(**hollow), last=True)
    return len(below) > 0


def _make_room(ax: Axes, share: float) -> None:
    """Keep the curves clear of the marks at a panel's foot."""
    if share and ax.get_autoscaley_on():
        scale = ax.yaxis.get_transform()
        bottom, top = scale.transform(np.array(ax.get_ylim()))
        ax.set_ylim(
            *scale.inverted().transform(np.array([bottom - (top - bottom) * share / (1 - share), top])), auto=None
        )


def _draw_limit(panels: Panels, ax: Axes, rows: pd.DataFrame, limits: pd.DataFrame, x: str, joined: bool) -> None:
    """One black line if every colour has the same limit, and else one in each colour."""
    dashes: Look = thin_line(linestyle="--") if joined else {"marker": "_", "markersize": 9, "linestyle": ""}
    parts = list(panels.coloured(limits))
    shared = panels.colour in (None, "variable") or (
        len(parts) == len(list(panels.coloured(rows)))
        and joined
        and panels.colour not in panels.grid.dimensions(x)
        and (limits.groupby(x)["median"].nunique() == 1).all()
        and (len(parts) == 1 or limits[x].duplicated().any())  # colours with no x in common have nothing to agree on
    )
    for _, look, part in [(None, {"color": ink()}, limits.drop_duplicates([x, "median"]))] if shared else parts:
        band(ax, part.assign(trials=1), x, joined, color=look["color"], **dashes)
    panels.key(limits["variable"].iloc[0], _sample(**dashes), last=True)
