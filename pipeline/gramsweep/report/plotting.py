"""Any variable against any other, as the user chooses."""

import warnings
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure

from .. import expressions
from ..errors import InputError, unknown
from ..store.layout import DONE
from .bands import power_laws
from .curves import draw_curves
from .lettering import AXIS_LABELS, keep_plain
from .panels import Panels, levels, spaced
from .sweep_axes import SweepAxes
from .ticks import suits_log
from .tidy import Source, long_name, opened, percentiles

_MOST_KEYS = 12  # numbers in a legend. More get a colour bar
_MOST_PANELS = 36


def plot(
    ds: Source | xr.DataArray,
    y: str,
    x: str | None = None,
    hue: str | None = None,
    col: str | None = None,
    fit: bool = False,
    ax: Axes | None = None,
) -> Figure:
    """Draw y against x: medians over trials, in bands from the 10th to the 90th percentile.

    Parameters
    ----------
    ds
        A store's path, its dataset, or a selection from that.
    y, x
        Each a variable, a coordinate, or an expression in them such as "n * d / m". x may be left out if y varies
        along only one dimension besides those of `hue`, `col` and the trial.
    hue, col
        Coordinates, with a colour or a panel for each value. Any other dimension must be selected away first.
    fit
        Add a power law to each curve, and give its slope.
    ax
        Matplotlib axes to draw on. Without them the figure is new, and pyplot does not hold on to it.

    Examples
    --------
    >>> import gramsweep
    >>> ds = gramsweep.run({"grid": {"d": [3, 6], "m": 8, "n": [20, 80], "trials": 3}}, store=False)
    >>> figure = plot(ds, "lambda_min / lambda_min_limit", x="n * d / m", hue="d")
    >>> [text.get_text() for text in figure.legends[0].texts]
    ['d = 3', 'd = 6']
    """
    dataset = opened(ds.to_dataset(name=ds.name or y) if isinstance(ds, xr.DataArray) else ds)
    if ax is not None and not isinstance(ax, Axes):
        raise InputError(f"ax must be one matplotlib Axes, not a {type(ax).__name__}. Pick one, as in ax=axes[0].")
    if ax is not None and col is not None:
        raise InputError(f"col={col!r} needs a panel for each value, and ax is one panel. Leave out col or ax.")
    heights = _values(dataset, "y", y)
    if not _is_numeric(heights):
        raise InputError(f"y={y!r} holds names, not numbers. Give it as x, hue or col.")
    keys = {role: _coordinate(dataset, role, name) for role, name in (("hue", hue), ("col", col)) if name is not None}
    x = _obvious_x(y, heights, list(keys.values())) if x is None else x
    keys["x"] = _values(dataset, "x", x)
    if fit and not _is_numeric(keys["x"]):
        raise InputError(f"a power law needs numbers, and x={x!r} holds names. Leave out fit.")
    _refuse_loose_dimensions(y, heights, keys)

    _warn_of_void_trials(y, heights, dataset)
    numbers, dimensions = _points(heights, keys)
    numbers = _placeable(numbers, x, ax)
    if not numbers["trials"].any():
        raise InputError(f"{y!r} has no value here: its cells are pending, failed or meaningless. Select others.")
    if col is not None and (count := numbers["col"].nunique()) > _MOST_PANELS:
        raise InputError(f"col={col!r} would make {count:,} panels. Select at most {_MOST_PANELS} values, or use hue.")
    xlabel, ylabel = _words(dataset, x), _words(dataset, y)
    numbers["variable"] = ylabel
    if fit:
        numbers = power_laws(numbers, "x", [column for column in ("variable", "hue", "col") if column in numbers])

    labelled = [role for role in keys if role != "x" or not _is_numeric(keys["x"])]
    names = {"x": x, "hue": str(hue), "col": str(col)} | dimensions
    grid = SweepAxes({role: levels(numbers, role) for role in labelled}, names=names)
    within = ["x"] if "x" in labelled else list(dimensions)
    panels = Panels(grid, numbers, within, hue and "hue", ["col"] if col else [], compact=True, ax=ax)
    has_bar = len(panels.looks) > _MOST_KEYS and not fit and _is_numeric(keys["hue"])
    legend = {} if has_bar else _legend(panels, ylabel if ax is not None and ax.has_data() else "")
    draw_curves(panels, "x", legend, log=suits_log(numbers["median"], 1 if fit else 10))
    for panel, rows in panels:
        if not rows["trials"].any():
            panel.text(0.5, 0.5, "no values", transform=panel.transAxes, ha="center", va="center")
    if has_bar:
        _colour_bar(panels, _words(dataset, str(hue)))
    return panels.finish(xlabel, ylabel)


def _is_numeric(values: xr.DataArray) -> bool:
    return values.dtype.kind in "biuf"


def _words(dataset: xr.Dataset, text: str) -> str:
    is_axis = text in AXIS_LABELS or text not in dataset.variables or dataset[text].attrs.get("role") == "parameter"
    return AXIS_LABELS[text] if is_axis or "expression" in dataset[text].attrs else long_name(dataset[text])


def _known(dataset: xr.Dataset) -> list[str]:
    return [str(name) for name in dict.fromkeys([*dataset.variables, *dataset.dims])]


def _values(dataset: xr.Dataset, role: str, text: str) -> xr.DataArray:
    """A variable, a coordinate, or an expression in them."""
    if not isinstance(text, str):
        raise InputError(f'{role} must be one name or expression, such as "lambda_min", not a {type(text).__name__}.')
    if text in _known(dataset):
        return dataset[text]
    for name in expressions.names(text):
        if name not in _known(dataset):
            raise InputError(f"in {role}={text!r}: {unknown('variable or coordinate', name, _known(dataset))}")
        if not _is_numeric(dataset[name]):
            raise InputError(f"in {role}={text!r}: {name} holds names, not numbers. Give it alone, as x, hue or col.")
    return xr.DataArray(expressions.evaluate(text, {name: dataset[name] for name in expressions.names(text)}))


def _coordinate(dataset: xr.Dataset, role: str, name: str) -> xr.DataArray:
    known = [name for name in _known(dataset) if name not in dataset.data_vars]
    if not isinstance(name, str) or name in dataset.data_vars:
        raise InputError(f"{role} must name one coordinate, and {name!r} is none. Choose from: {', '.join(known)}.")
    if name not in known:
        raise InputError(f"in {role}={name!r}: {unknown('coordinate', name, known)}")
    return dataset[name]


def _loose(heights: xr.DataArray, keys: Sequence[xr.DataArray]) -> list[str]:
    """The dimensions along which y has several values that these do not tell apart."""
    taken = {"trial", *(dim for key in keys for dim in key.dims)}
    return [str(dim) for dim, size in heights.sizes.items() if size > 1 and dim not in taken]


def _selection(heights: xr.DataArray, dimensions: Sequence[str]) -> str:
    return f"ds.sel({', '.join(f'{dim}={heights[dim].values.tolist()[0]!r}' for dim in dimensions)})"


def _obvious_x(y: str, heights: xr.DataArray, keys: Sequence[xr.DataArray]) -> str:
    loose = _loose(heights, keys)
    if not loose:
        raise InputError(f'{y!r} has no dimension left to be drawn along. Name x, as in x="n".')
    if len(loose) > 1:
        raise InputError(
            f"{y!r} varies along {' and '.join(map(repr, loose))}. Name one as x, and give each other one as hue or"
            f" col, or select one value of it, as in {_selection(heights, loose[:1])}."
        )
    return loose[0]


def _refuse_loose_dimensions(y: str, heights: xr.DataArray, keys: dict[str, xr.DataArray]) -> None:
    if loose := _loose(heights, list(keys.values())):
        counts = " and ".join(f"{heights.sizes[dim]:,} values along {dim!r}" for dim in loose)
        free = " or ".join(f"{role}={loose[0]!r}" for role in ("hue", "col") if role not in keys)
        raise InputError(
            f"{y!r} has {counts}, on which none of x, hue and col depends."
            f" Select one, as in {_selection(heights, loose)}{f', or give {free}' if free else ''}."
        )


def _warn_of_void_trials(y: str, heights: xr.DataArray, dataset: xr.Dataset) -> None:
    """A median of only some trials may mislead, as that of a condition number does where the others are singular."""
    if "trial" in heights.dims and "status" in dataset and {*heights.dims} == {*dataset["status"].dims}:
        is_void = heights.isnull() & (dataset["status"] == DONE)
        if count := int((is_void.any("trial") & heights.notnull().any("trial")).sum()):
            warnings.warn(f"{y!r} is NaN in some trials at {count:,} points, which show the others.", stacklevel=3)


def _points(heights: xr.DataArray, keys: dict[str, xr.DataArray]) -> tuple[pd.DataFrame, dict[str, str]]:
    """A row for each point, empty ones too: its x, hue and col, and y's percentiles. Also its dimensions' columns."""
    arrays = [heights, *keys.values()]
    sizes = {dim: size for array in arrays for dim, size in array.sizes.items()}
    if 0 in sizes.values():
        raise InputError(f"the selection is empty along {min(sizes, key=sizes.__getitem__)!r}. Select some values.")
    # Trials are summarised, unless the user asks to see them apart.
    trials = 1 if any(key.name == "trial" for key in keys.values()) else sizes.pop("trial", 1)

    def table(array: xr.DataArray) -> np.ndarray:
        """With a row for each point, and a column for each trial."""
        shape: dict[Hashable, int] = sizes | ({} if "trial" in sizes else {"trial": trials})
        return array.variable.set_dims(shape).values.reshape(-1, trials)

    draws = table(heights).astype(float)
    columns: dict[str, Any] = percentiles(draws)
    for role, key in keys.items():
        if role == "x" and _is_numeric(key) and "trial" in key.dims:  # its median, over the trials that y has
            paired = np.isnan(draws) & (columns["trials"] > 0)[:, None]
            columns[role] = percentiles(np.where(paired, np.nan, table(key)))["median"]
        elif _is_numeric(key):
            columns[role] = table(key)[:, 0].astype(float if role == "x" else key.dtype)
        else:
            columns[role] = [str(name) for name in table(key)[:, 0]]
    dimensions = {f"along {dim}": str(dim) for dim in sizes}
    for column, dim in dimensions.items():
        columns[column] = table(next(array[dim] for array in arrays if dim in array.dims))[:, 0]
    return pd.DataFrame(columns), dimensions


def _placeable(numbers: pd.DataFrame, x: str, ax: Axes | None) -> pd.DataFrame:
    """The rows whose x has a place on the axis. If others have a y, the user is told."""
    if numbers["x"].dtype.kind != "f":
        return numbers
    is_log = ax is not None and ax.get_xscale() == "log"
    placed = np.isfinite(numbers["x"]) & ((numbers["x"] > 0) | (not is_log))
    if lost := int((numbers["trials"][~placed] > 0).sum()):
        fault = "NaN, infinite or too small for a logarithmic axis" if is_log else "NaN or infinite"
        if not numbers["trials"][placed].any():
            raise InputError(f"x={x!r} is {fault} wherever y has a value. Choose another x.")
        warnings.warn(f"x={x!r} is {fault} at {lost:,} of the points, so they are not drawn.", stacklevel=3)
    # A label keeps its colour or its panel even if none of its points has a place.
    groups = [numbers[role] for role in ("hue", "col") if role in numbers]
    bare = ~placed.groupby(groups).transform("any") if groups and placed.any() else placed & False
    numbers.loc[bare, ["trials", "median", "x"]] = 0, np.nan, numbers["x"][placed].min()
    return numbers[placed | bare].copy()


def _legend(panels: Panels, added: str) -> dict[Any, str]:
    """Each colour's words. They start with the name of y if that is `added` to other curves."""
    words = {}
    for value, _, rows in panels.coloured(panels.numbers):
        names = added, panels.colour_name(value) if panels.colour else ""
        words[value] = ", ".join(filter(None, names)) + ("" if rows["trials"].any() else ": no values")
    return words


def _colour_bar(panels: Panels, words: str) -> None:
    values = list(panels.looks)
    colours = ListedColormap([look["color"] for look in panels.looks.values()])
    shades = ScalarMappable(Normalize(-0.5, len(values) - 0.5), colours)
    bar = panels.axes[0].figure.colorbar(shades, ax=panels.axes, label=words)  # type: ignore[union-attr]
    places = spaced(range(len(values)), 5)
    bar.set_ticks(places, labels=[f"{values[place]:,.6g}" for place in places])
    keep_plain([bar.ax.yaxis.label])
