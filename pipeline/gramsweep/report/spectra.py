"""Whole spectra: of the Gram matrices, and of the kernel on the sphere."""

import math
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..theory import mercer
from .curves import band, curves
from .panels import MOST_PANELS, MOST_SHADES, Panels, spaced, thin, thinned, varying
from .registry import Exhibit, figure
from .results import BAND, GRID, Results, has_papers_spectrum, over_trials, paper
from .style import AXIS_LABELS, COLOURS, label, looks

_MOST_POINTS = 2000  # of a band, along a logarithmic axis


def steps(d: int, m: int, degree: int) -> pd.DataFrame:
    """The Mercer eigenvalues that cover the first m, descending: each `order`, its `gamma`, and where it `ends`."""
    orders = np.arange(m + degree + 2)  # at least every other order has a non-zero eigenvalue, twice or more
    logs = mercer.log_gamma(d, orders, degree)
    orders = np.argsort(-logs, kind="stable")
    ends = np.exp(np.minimum(mercer.log_multiplicity(d, orders), math.log(1e15))).round().cumsum()
    count = np.searchsorted(ends, m) + 1
    return pd.DataFrame({"order": orders, "gamma": np.exp(logs[orders]), "ends": ends})[:count]


def _few(results: Results, names: list[str]) -> tuple[list[xr.DataArray], str]:
    """As many spectra as can be shown, chosen before they are read."""
    labels = {axis: results.labels(axis, names[0]) for axis in GRID if axis in results[names[0]].dims}
    counts = {axis: len(values) for axis, values in labels.items()}
    kept = thin({axis: count for axis, count in counts.items() if axis != "n"}, MOST_PANELS) | {"n": MOST_SHADES}
    chosen = {axis: spaced(values, kept[axis]) for axis, values in labels.items()}
    arrays = [
        results[name].sel({axis: chosen[axis] for axis in chosen if axis in results[name].dims}) for name in names
    ]
    return arrays, thinned({axis: len(values) for axis, values in chosen.items()}, counts)


def _sparse(rows: pd.DataFrame) -> pd.DataFrame:
    """Enough of a long spectrum to draw it: its head, its tail, and a geometric sample between."""
    if len(rows) <= _MOST_POINTS:
        return rows
    places = np.geomspace(1, len(rows), _MOST_POINTS).round().astype(int) - 1
    return rows.iloc[np.union1d(places, np.arange(len(rows) - 50, len(rows)))]


@figure("The Gram spectrum", when=lambda r: r.among("eigenvalues", "eigenvalues_limit"), rank=20)
def spectrum(results: Results) -> Exhibit:
    names = results.among("eigenvalues", "eigenvalues_limit")
    arrays, note = _few(results, names)
    parts = [over_trials(array).assign(variable=name) for name, array in zip(names, arrays, strict=True)]
    panels = Panels(pd.concat(parts), ["n"])
    widths = looks(sorted(parts[0]["n"].unique().tolist())) if "n" in parts[0] else {}
    published = results.experiment("figure2", names[0])
    stairs = []
    for ax, rows in panels:
        ax.set(xscale="log", yscale="log" if (rows["median"] > 0).any() else "linear")
        for n, look in widths.items():
            if len(part := rows[rows["n"] == n]):
                panels.key(f"Gₙ, {label('n', n)}", band(ax, _sparse(part), "eigen_index", **look))
        if len(part := rows[rows["variable"] == "eigenvalues_limit"]):
            panels.key("G", band(ax, _sparse(part), "eigen_index", color="black", linewidth=1, marker="."))
        here = {axis: int(rows[axis].iloc[0]) for axis in ("degree", "d", "m")}
        if results.inputs == "sphere" and has_papers_spectrum(rows):
            table, index = steps(**here), np.arange(1, here["m"] + 1)
            heights = here["m"] * table["gamma"].to_numpy()[np.searchsorted(table["ends"], index)]
            stairs.append(pd.DataFrame(here | {"variable": "m_gamma", "eigen_index": index, "median": heights}))
            look = {"color": COLOURS[1], "linewidth": 1.2, "linestyle": "--", "drawstyle": "steps-mid"}
            panels.key("Mercer staircase m·γ", ax.plot(index, heights, **look)[0])
        if published and has_papers_spectrum(rows) and all(value in published[axis] for axis, value in here.items()):
            for end in paper()["figure2"]["step_ends"]:
                panels.key("published ends of steps", ax.axvline(end, color=COLOURS[0], linestyle=":", linewidth=1.2))
    numbers = pd.concat(parts + stairs).drop_duplicates().convert_dtypes()
    numbers = numbers[
        [c for c in ("variable", *GRID, "eigen_index", "trials", "median", "low", "high") if c in numbers]
    ]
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
                look: dict[str, Any] = {"color": COLOURS[1], "linestyle": "--", "linewidth": 1.5}
                panels.key("published", ax.stairs(published["gamma_m"], edges, baseline=None, **look))
    caption = "The kernel's eigenvalues on the uniform sphere, counted with multiplicity."
    return Exhibit(numbers, caption + panels.note, panels.finish(AXIS_LABELS["m"], "Mercer eigenvalue γₘ"))


@figure("Mercer eigenvalues by harmonic order", when=lambda r: r.has("gamma"), rank=22)
def gamma(results: Results) -> Exhibit:
    numbers = results["gamma"].reset_coords(drop=True).to_dataframe().dropna().reset_index()
    colour = next((axis for axis in ("degree", "depth", "activation", "kernel") if axis in varying(numbers)), None)
    panels = Panels(numbers, [], colour)
    for ax, rows in panels:
        ax.set_yscale("log")
        ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        for value, look, part in panels.coloured(rows[rows["gamma"] > 0]):
            line = ax.plot(part["order"], part["gamma"], **look, markersize=3, linewidth=0.8)[0]
            if colour:
                panels.key(label(colour, value), line)
    caption = "Orders of eigenvalue zero are left out: in the paper's model (equation 32), degree + 2, degree + 4, …"
    return Exhibit(numbers, caption + panels.note, panels.finish("harmonic order", "Mercer eigenvalue γ"))
