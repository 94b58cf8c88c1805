"""Whole spectra: of the Gram matrices, and of the kernel on the sphere."""

import math
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..theory import mercer
from .bands import band
from .curves import curves
from .lettering import AXIS_LABELS
from .panels import MOST_PANELS, Panels, spaced, thin, thinned
from .registry import Exhibit, figure
from .results import BAND, Results, has_papers_spectrum, paper
from .style import ink, looks, nth_look, thin_line
from .tidy import each_value, over_trials

_MOST_WIDTHS = 5
_GREY = "#888888"
_MOST_POINTS = 2000  # of a band, along a logarithmic axis


def steps(d: int, m: int, degree: int) -> pd.DataFrame:
    """The Mercer eigenvalues that cover the first m, descending: each `order`, its `gamma`, and where it `ends`."""
    orders = np.arange(m + degree + 2)  # at least every other order has a non-zero eigenvalue, twice or more
    logs = mercer.log_gamma(d, orders, degree)
    orders = np.argsort(-logs, kind="stable")
    ends = np.exp(np.minimum(mercer.log_multiplicity(d, orders), math.log(1e15))).round().cumsum()
    count = np.searchsorted(ends, m) + 1
    return pd.DataFrame({"order": orders, "gamma": np.exp(logs[orders]), "ends": ends})[:count]


def width_axis(results: Results, name: str) -> str | None:
    """The dimension that changes n and no other axis, so that its spectra can share a panel with one G."""
    dimension = results.grid.dimension("n")
    has_widths = not name.endswith("_limit") and dimension in results[name].dims
    return dimension if has_widths and results.grid.moved_by(dimension) == ["n"] else None


def _few(results: Results, names: list[str], widths: str | None) -> tuple[list[xr.DataArray], str]:
    """As many spectra as can be shown, chosen before they are read. Each G goes with every G_n that nears it."""
    labels = {axis: results.labels(axis, names[0]) for axis in results.grid.labels if axis in results[names[0]].dims}
    counts = {axis: len(values) for axis, values in labels.items()}
    kept = thin({axis: count for axis, count in counts.items() if axis != widths}, MOST_PANELS)
    chosen = {axis: spaced(values, kept.get(axis, _MOST_WIDTHS)) for axis, values in labels.items()}
    first, *others = (
        results[name].sel({axis: chosen[axis] for axis in chosen if axis in results[name].dims}) for name in names
    )
    panel = first.count(widths) if widths else first
    limits = [limit.max(widths) if widths in limit.dims else limit for limit in others]
    limits = [limit.broadcast_like(panel).assign_coords(panel.coords) for limit in limits]
    return [first, *limits], thinned({axis: len(values) for axis, values in chosen.items()}, counts)


def _sparse(rows: pd.DataFrame) -> pd.DataFrame:
    """Enough of a long spectrum to draw it: its head, its tail, and a geometric sample between."""
    if len(rows) <= _MOST_POINTS:
        return rows
    places = np.geomspace(1, len(rows), _MOST_POINTS).round().astype(int) - 1
    return rows.iloc[np.union1d(places, np.arange(len(rows) - 50, len(rows)))]


@figure("The Gram spectrum", when=lambda r: r.among("eigenvalues", "eigenvalues_limit"), rank=20)
def spectrum(results: Results) -> Exhibit:
    names = results.among("eigenvalues", "eigenvalues_limit")
    grid, widths = results.grid, width_axis(results, names[0])
    arrays, note = _few(results, names, widths)
    parts = [over_trials(array).assign(variable=name) for name, array in zip(names, arrays, strict=True)]
    panels = Panels(grid, pd.concat(parts), [widths] if widths else [])
    colours = looks(grid.labels[widths] if widths else [None])
    published = results.experiment("figure2", names[0])
    stairs = []
    for ax, rows in panels:
        ax.set(xscale="log", yscale="log" if (rows["median"] > 0).any() else "linear")
        finite = rows[rows["variable"] == "eigenvalues"]
        for value, part in finite.groupby(widths) if widths else [(None, finite)] * bool(len(finite)):
            words = f"Gₙ, {grid.label(widths, value)}" if widths else "Gₙ"
            panels.key(words, band(ax, _sparse(part), "eigen_index", **colours[value]))
        if len(part := rows[rows["variable"] == "eigenvalues_limit"]):
            panels.key("G", band(ax, _sparse(part), "eigen_index", **thin_line(color=ink(), marker=".")))
        is_sphere = "inputs" in rows and rows["inputs"].iloc[0] == "sphere" and has_papers_spectrum(rows)
        is_sphere = is_sphere and rows["distribution"].iloc[0] not in results.networks
        here = {axis: int(rows[axis].iloc[0]) for axis in ("degree", "d", "m")}
        if is_sphere:
            table, index = steps(**here), np.arange(1, here["m"] + 1)
            heights = here["m"] * table["gamma"].to_numpy()[np.searchsorted(table["ends"], index)]
            staircase = {"variable": "m_gamma", "inputs": "sphere", "eigen_index": index, "median": heights}
            stairs.append(pd.DataFrame(here | staircase))
            look: dict[str, Any] = {"color": _GREY, "linestyle": "--", "marker": "", "drawstyle": "steps-mid"}
            panels.key("Mercer staircase m·γ", ax.plot(index, heights, **look)[0])
        if published and is_sphere and all(value in published[axis].values for axis, value in here.items()):
            for end in paper()["figure2"]["step_ends"]:
                panels.key("published ends of steps", ax.axvline(end, color=_GREY, linestyle=":"))
    numbers = pd.concat(parts + stairs).drop_duplicates().convert_dtypes()
    columns = "variable", *grid.columns(numbers), "eigen_index", "trials", "median", "low", "high"
    numbers = numbers[list(columns)]
    caption = f"Eigenvalues in descending order. A curve stops where they become zero. {BAND}"
    caption += " As m grows, G's spectrum for uniform weights nears the staircase." * bool(stairs)
    return Exhibit(numbers, caption + note, panels.finish("index of the eigenvalue", "eigenvalue"))


@figure("The m-th Mercer eigenvalue", when=lambda r: r.along("gamma_m", "m"), rank=21)
def gamma_m(results: Results) -> Exhibit:
    numbers = results.spread("gamma_m")
    panels = curves(numbers, "m", {"gamma_m": "computed"})
    for ax, rows in panels:
        if results.experiment("figure1", "gamma_m") and len(rows[["degree", "d"]].drop_duplicates()) == 1:
            published = paper()["figure1"]
            if rows[["degree", "d"]].iloc[0].to_dict() == published["settings"] and has_papers_spectrum(rows):
                edges = [1, *steps(**published["settings"], m=10**4)["ends"]]
                look: dict[str, Any] = {"color": nth_look(1)["color"], "linestyle": "--", "linewidth": 1.5}
                panels.key("published", ax.stairs(published["gamma_m"], edges, baseline=None, **look))
    caption = "The kernel's eigenvalues on the uniform sphere, counted with multiplicity."
    return Exhibit(numbers, caption + panels.note, panels.finish(AXIS_LABELS["m"], "Mercer eigenvalue γₘ"))


@figure("Mercer eigenvalues by harmonic order", when=lambda r: r.has("gamma"), rank=22)
def gamma(results: Results) -> Exhibit:
    numbers = each_value(results["gamma"]).rename(columns={"value": "gamma"})
    axes = map(results.grid.dimension, ("degree", "depth", "activation", "kernel"))
    colour = next((axis for axis in axes if axis in results.grid.varying(numbers)), None)
    panels = Panels(results.grid, numbers, [], colour)
    for ax, rows in panels:
        ax.set_yscale("log")
        ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        for value, look, part in panels.coloured(rows[rows["gamma"] > 0]):
            line = ax.plot(part["order"], part["gamma"], **thin_line() | look)[0]
            if colour:
                panels.key(panels.colour_name(value), line)
    caption = "Orders of eigenvalue zero are left out: in the paper's model (equation 32), degree + 2, degree + 4, …"
    return Exhibit(numbers, caption + panels.note, panels.finish("harmonic order", "Mercer eigenvalue γ"))
