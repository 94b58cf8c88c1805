"""The density of the eigenvalues, from the probes' quadrature rules."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ..devices.constants import EPS
from .panels import Panels
from .registry import Exhibit, figure
from .results import Results
from .spectra import width_axis
from .style import Look, faint, ink, thin_line
from .tidy import each_value

_POINTS = 300
_BUMPS = 40  # the smoothing's standard deviation is a panel's range over this
_LEAST_WIDTH = 0.02  # in decades


class Rules(NamedTuple):
    """One cell's, as (trial, probe, node)."""

    logs: np.ndarray  # of the nodes, to base 10. NaN for those that are zero or padding
    weights: np.ndarray


def _variables(results: Results) -> dict[str, str]:
    """The variables of nodes, each with that of its weights."""
    pairs = {name: name.replace("nodes", "weights") for name in results.twins("density_nodes")}
    found = results.twins("density_weights")
    return {nodes: weights for nodes, weights in pairs.items() if weights in found and "node" in results[nodes].dims}


def _is_whole(weights: xr.DataArray) -> xr.DataArray:
    """Where a trial has its rules: it is not pending, and no selection cut them short."""
    is_whole = abs(weights.sum("node") - 1) < 1e-6
    return is_whole.all("probe") if "probe" in is_whole.dims else is_whole


def _rules(nodes: xr.DataArray, weights: xr.DataArray, cell: pd.Series) -> Rules:
    at = {dim: cell[dim] for dim in nodes.dims if dim in cell}
    nodes, weights = (array.sel(at).compute() for array in (nodes, weights))
    x, w = (a.isel(trial=_is_whole(weights).values).transpose("trial", ..., "node").values for a in (nodes, weights))
    x, w = (a.reshape(len(a), -1, a.shape[-1]) for a in (x, w))
    is_positive = (x > cell["m"] * EPS * x.max(axis=-1, keepdims=True)) & (w > 0)
    return Rules(np.log10(np.where(is_positive, x, np.nan)), w)


def _smoothed(rules: Rules, places: np.ndarray, width: float) -> pd.DataFrame:
    """The share of the eigenvalues per decade, as a mean over probes and trials, and the probes' error in it."""
    bumps = (np.exp(-0.5 * ((place - rules.logs) / width) ** 2) for place in places)
    each = np.array([np.nansum(rules.weights * bump, axis=-1) for bump in bumps]) / (width * np.sqrt(2 * np.pi))
    trials, probes = each.shape[1:]
    error = np.sqrt(each.var(axis=2, ddof=1).mean(axis=1) / (trials * probes)) if probes > 1 else np.nan
    zeros = rules.weights[np.isnan(rules.logs)].sum() / (trials * probes)
    columns = {"eigenvalue": 10**places, "trials": trials, "density": each.mean(axis=(1, 2)), "standard_error": error}
    return pd.DataFrame(columns | {"share_at_zero": zeros})


def _curves(panels: Panels, rows: pd.DataFrame) -> Iterator[tuple[str, Look, pd.Series]]:
    """A panel's: the words, look and cell of each G_n, and then of G."""
    for value, look, part in panels.coloured(rows[rows["variable"] == "density_nodes"]):
        yield f"Gₙ, {panels.colour_name(value)}" if panels.colour else "Gₙ", look | {"marker": ""}, part.iloc[0]
    if len(limits := rows[rows["variable"] == "density_nodes_limit"]):
        yield "G", thin_line(color=ink()), limits.iloc[0]


def _draw(ax: Axes, curve: pd.DataFrame, look: Look) -> Line2D:
    x, y, error = curve["eigenvalue"], curve["density"], curve["standard_error"]
    ax.fill_between(x, y - error, y + error, linewidth=0, **faint(ax, look["color"], 0.18))
    return ax.plot(x, y, **look)[0]


@figure("The spectral density", when=_variables, rank=23)
def density(results: Results) -> Exhibit | None:
    variables = _variables(results)
    arrays = results.reduced(*variables, *variables.values(), keep="m")
    arrays = dict(zip(arrays, xr.broadcast(*arrays.values()), strict=True))  # G's may lack n
    filled = {nodes: _is_whole(arrays[weights]).any("trial") for nodes, weights in variables.items()}
    cells = pd.concat(each_value(has.where(has)).assign(variable=name) for name, has in filled.items())
    if cells.empty:
        return None
    widths = width_axis(results, cells["variable"].iloc[0])
    panels, parts = Panels(results.grid, cells, [widths] if widths else [], widths), []
    for ax, rows in panels:
        curves = list(_curves(panels, rows))
        rules = [_rules(arrays[c["variable"]], arrays[variables[c["variable"]]], c) for _, _, c in curves]
        logs = np.concatenate([found.logs[~np.isnan(found.logs)] for found in rules])
        low, high = (logs.min(), logs.max()) if len(logs) else (0, 0)
        width = max((high - low) / _BUMPS, _LEAST_WIDTH)
        places, top = np.linspace(low - 3 * width, high + 3 * width, _POINTS), 1.0
        for (words, look, cell), found in zip(curves, rules, strict=True):
            curve = _smoothed(found, places, width)
            panels.key(words, _draw(ax, curve, look), last=words == "G")
            top = max(top, curve["density"].max())
            parts.append(curve.assign(**cell.drop("value")))
        lone = 1 / (rows["m"].max() * width * np.sqrt(2 * np.pi))  # the height that one eigenvalue gives
        ax.set(xscale="log", ylim=(lone / 10, 2 * top))
        ax.set_yscale("log")
    numbers = pd.concat(parts, ignore_index=True)
    first = ["variable", *results.grid.columns(numbers)]
    caption = (
        "By Lanczos quadrature, with each node smoothed over a fortieth of its panel's range. Lines are means over"
        " probes and trials, and bands are one standard error of the probes. A rule's nodes lie far apart among the"
        " smallest eigenvalues, so ripples there need not be the spectrum's. The leftmost bump does not give λ_min:"
        " it may stand for smaller eigenvalues, or for zeros."
    )
    caption += " Nodes at zero are not drawn; the CSV gives their weight." * bool(numbers["share_at_zero"].any())
    drawn = panels.finish("eigenvalue", "share of the eigenvalues per decade")
    return Exhibit(numbers[[*first, *numbers.columns.drop(first)]], caption + panels.note, drawn)
