"""Distributions compared trial by trial, which puts them on the same inputs."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.artist import Artist

from .lettering import LETTER, keep_plain
from .panels import MOST_COLOURS, Panels, levels, spaced, thinned
from .registry import Exhibit, figure
from .results import BARS, Results
from .style import ink, thin_line, unjoined
from .tidy import over_trials

_COMPARED = "lambda_min", "singular_min", "deviation", "l2_discrepancy"
_MOST_DISTRIBUTIONS = 12
_MOST_VARIABLES = 3


def _compared(results: Results) -> list[str]:
    names = [name for name in _COMPARED if results.along(name, "distribution")]
    return [name for name in names if name != "singular_min" or "lambda_min" not in names][:_MOST_VARIABLES]


def _ratios(values: xr.DataArray, baseline: str) -> pd.DataFrame:
    base, others = values.sel(distribution=baseline, drop=True), values.drop_sel(distribution=baseline)
    ratios = others / base.where(base > 0)
    numbers = over_trials(ratios)
    above = over_trials((ratios > 1).sum("trial").where(ratios.notnull().any("trial")).expand_dims(trial=1))
    return numbers.assign(trials_above=above["median"].astype(int))


@figure("Distributions compared in pairs", when=_compared, rank=15)
def pairs(results: Results) -> Exhibit | None:
    variables = _compared(results)
    known = results.labels("distribution", variables[0])
    baseline = "uniform" if "uniform" in known else known[0]
    arrays = {name: results[name] for name in variables}
    if "target" in results.axes and not any(results.along(name, "target") for name in variables):
        arrays = {name: array.max("target") for name, array in arrays.items()}  # only trained weights depend on it
    numbers = pd.concat(_ratios(arrays[name], baseline).assign(variable=name, baseline=baseline) for name in variables)
    if numbers.empty:
        return None
    numbers.insert(0, "variable", numbers.pop("variable"))
    every = levels(numbers, "distribution")
    shown = spaced(every, _MOST_DISTRIBUTIONS)
    grid, varying = results.grid, results.grid.varying(numbers)
    colour = next((axis for axis in map(grid.dimension, ("n", "d", "m", "degree")) if axis in varying), None)
    drawn = numbers[numbers["distribution"].isin(shown)].assign(
        variable=lambda rows: rows["variable"].map(results.long_name)
    )
    names = [grid.label("distribution", name) for name in shown]
    marks = min(drawn[colour].nunique(), MOST_COLOURS) if colour else 1
    extra = LETTER * max(map(len, names)) - 2, 0.55 * len(shown) * (marks + 2) - 16
    panels = Panels(grid, drawn, ["distribution"], colour, by=["variable"], extra=extra)
    offsets = dict(zip(panels.looks, np.linspace(-0.4, 0.4, len(panels.looks) + 2)[1:-1], strict=True))
    for ax, rows in panels:
        ax.axvline(1, color=ink(), **thin_line())
        if rows["low"].min() > 0 and max(rows["high"].max(), 1) > 4 * min(rows["low"].min(), 1):
            ax.set_xscale("log")
        else:
            ax.update_datalim([(0.99, 0), (1.01, 0)], updatey=False)  # rounding errors are not worth a close look
            ax.locator_params("x", nbins=4)
            ax.ticklabel_format(axis="x", useOffset=False)
        for value, look, part in panels.coloured(rows):
            places = part["distribution"].map(shown.index).astype(float) + offsets[value]
            ax.hlines(places, part["low"], part["high"], color=look["color"])
            mark: Artist = ax.plot(part["median"], places, **unjoined(look))[0]
            if colour:
                panels.key(panels.colour_name(value), mark)
        ax.set_yticks(range(len(shown)), names)
        keep_plain(ax.get_yticklabels())
        ax.set_ylim(len(shown) - 0.5, -0.5)
        ax.grid(False, axis="y")
    caption = (
        f"Each trial's value is divided by that of {baseline} on the same inputs; trials in which that is zero are"
        f" left out. {BARS}"
    )
    caption += panels.note + thinned({"distribution": len(shown)}, {"distribution": len(every)})
    xlabel = f"ratio to {grid.label('distribution', baseline)}"
    return Exhibit(numbers, caption, panels.finish(xlabel, "distribution"))
