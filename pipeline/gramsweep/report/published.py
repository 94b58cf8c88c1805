"""The paper's numbers beside ours, for any store that repeats one of its experiments."""

from typing import Any

import numpy as np
import pandas as pd

from ..grid import AXES
from .lettering import AXIS_LABELS
from .panels import Panels
from .registry import Exhibit, figure
from .results import Results, paper
from .spectra import steps
from .style import Look, nth_look, unjoined
from .tidy import each_value

PUBLISHED: dict[str, Any] = {"marker": "*", "markersize": 11, "markeredgecolor": "black", "linestyle": "", "zorder": 3}


def _draws(part: Results, name: str) -> pd.DataFrame:
    """Each cell's value, once. For weights that are not trained, parameters and targets only repeat a cell."""
    rows = each_value(part[name])
    cell = [axis for axis in AXES if axis in rows and axis != "target"]
    return rows[[*cell, "value"]].drop_duplicates(cell)


def _ours(draws: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    statistics = {"our median": "median", "our lowest": "min", "our highest": "max", "trials": "size"}
    return draws.groupby(by, sort=False)["value"].agg(**statistics).reset_index()


def _spread_out(centre: float, count: int, width: float) -> np.ndarray:
    return centre + np.linspace(-width, width, count + 2)[1:-1]


@figure("The paper's Table 2", when=lambda r: r.experiment("table2", "lambda_min"), rank=0)
def table2(results: Results) -> Exhibit:
    published, part = paper()["table2"], results.experiment("table2", "lambda_min")
    assert part is not None
    draws = _draws(part, "lambda_min")
    numbers = _ours(draws, ["d", "distribution"])
    theirs = [published[row.distribution][published["d"].index(row.d)] for row in numbers.itertuples()]
    numbers.insert(2, "published", theirs)
    panels = Panels(part.grid, draws, ["d", "distribution"], "distribution")
    for ax, rows in panels:
        for side, (name, look, group) in enumerate(panels.coloured(rows)):
            shift = 0.36 * (side - (len(panels.looks) - 1) / 2)
            for d, values in group.groupby("d")["value"]:
                places = _spread_out(d + shift, len(values), 0.12)
                dots = unjoined(look, markersize=3, alpha=0.6)
                panels.key(f"{name}, our trials", ax.plot(places, values, **dots)[0])
            own = numbers[numbers["distribution"] == name]
            panels.key(
                "published", ax.plot(own["d"] + shift, own["published"], color="white", **PUBLISHED)[0], last=True
            )
        ax.set(yscale="log", xticks=rows["d"].unique())
    caption = "The paper gives one draw per entry, so it is to be set against the range of our trials."
    return Exhibit(numbers, caption, panels.finish(AXIS_LABELS["d"], results.long_name("lambda_min")), numbers)


@figure(
    "The paper's Figure 1",
    when=lambda r: r.experiment("figure1", "gamma") or r.experiment("figure1", "gamma_m"),
    rank=0,
)
def figure1(results: Results) -> Exhibit:
    published = paper()["figure1"]
    numbers = steps(**published["settings"], m=10**4).astype({"ends": int})
    numbers = numbers.rename(columns={"order": "harmonic order", "gamma": "ours", "ends": "last m"})
    numbers = numbers[["harmonic order", "last m", "ours"]].assign(published=published["gamma_m"])
    numbers["ours / published"] = numbers["ours"] / numbers["published"]
    caption = (
        "The heights of the three steps of γₘ at d = 1500; the published ones are read off a plot. They fit"
        " equation 32 without its ratio of areas, which is 15.44."
    )
    return Exhibit(numbers, caption, table=numbers)


@figure("The paper's Figure 2", when=lambda r: r.experiment("figure2", "eigenvalues_limit"), rank=0)
def figure2(results: Results) -> Exhibit:
    published = paper()["figure2"]
    settings, ends = published["settings"], published["step_ends"]
    numbers = pd.DataFrame({"step": range(1, len(ends) + 1), "published": ends})
    for degree in settings["degree"]:
        numbers[f"ours, degree {degree}"] = steps(settings["d"], settings["m"], degree)["ends"][: len(ends)].astype(int)
    caption = (
        "The index at which each step of the staircase ends; the published ones are read off a plot. That plot has"
        " a step of harmonic order 3, which ReLU (degree 1) lacks and degree 2 has."
    )
    return Exhibit(numbers, caption, table=numbers)


@figure("The paper's Figure 4", when=lambda r: r.experiment("figure4", "singular_min", "l2_discrepancy"), rank=0)
def figure4(results: Results) -> Exhibit:
    published, part = paper()["figure4"], results.experiment("figure4", "singular_min", "l2_discrepancy")
    assert part is not None
    keys = {"L2²": ("l2_discrepancy", "l2_squared"), "sₘ(D)²": ("singular_min", "singular_min_squared")}
    draws = pd.concat(_draws(part, name).assign(quantity=words) for words, (name, _) in keys.items())
    draws["value"] **= 2
    numbers = _ours(draws, ["quantity", "distribution"])
    ranges = [np.atleast_1d(published[keys[row.quantity][1]][row.distribution]) for row in numbers.itertuples()]
    numbers.insert(2, "published lowest", [values[0] for values in ranges])
    numbers.insert(3, "published highest", [values[-1] for values in ranges])
    panels = Panels(part.grid, draws, ["distribution"], by=["quantity"])
    for ax, rows in panels:
        own = numbers[numbers["quantity"] == rows["quantity"].iloc[0]]
        for place, (name, low, high) in enumerate(
            own[["distribution", "published lowest", "published highest"]].values
        ):
            values = rows["value"][rows["distribution"] == name]
            places = _spread_out(place - 0.1, len(values), 0.12)
            panels.key("our trials", ax.plot(places, values, **unjoined(nth_look(0), alpha=0.7))[0])
            look: Look = dict(nth_look(1), marker="_", markersize=14, markeredgewidth=1.5)
            panels.key("published range", ax.plot([place + 0.15] * 2, [low, high], **look)[0])
        ax.set_xticks(range(len(own)), own["distribution"])
        ax.set(xlim=(-0.5, len(own) - 0.5), ylabel=rows["quantity"].iloc[0])
        panels.title(ax, [])
    caption = "Before (uniform) and after (diverse) minimising R. The published values are read off a plot."
    return Exhibit(numbers, caption, panels.finish("distribution", ""), numbers)
