"""A sweep's dataset as a report's figures see it: every axis that is not derived from others is a dimension."""

import json
import tomllib
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .. import expressions
from ..bundled import REFERENCE
from ..errors import InputError
from ..grid import AXES, DEFAULTS, FIRST_AXES, RIDGE
from ..model.model import Model
from ..quantities import QUANTITIES
from ..quantities.facts import USUAL_FACTS
from ..quantities.registry import recipe
from .sweep_axes import Derived, SweepAxes
from .tidy import STATISTICS, Source, long_name, opened, over_trials

BAND = "Lines are medians over trials, and bands run from the 10th to the 90th percentile."
BARS = "Marks are medians over trials, and bars run from the 10th to the 90th percentile."
# The columns that figures add to their tables. A parameter that has one of these names is given another.
_TAKEN = {*STATISTICS, "variable", "trials", "value", "slope", "fit", "baseline", "change", "sd", "published"}
_TAKEN |= {"mean", "eigenvalue", "density", "standard_error", "share_at_zero"}
_OF_TRAINING = "table1", "table3", "figure3"  # the paper's experiments whose values depend on the targets


@cache
def paper() -> dict[str, Any]:
    """The published numbers, by experiment."""
    return tomllib.loads((REFERENCE / "paper.toml").read_text(encoding="utf-8"))


def has_papers_spectrum(rows: pd.DataFrame) -> bool:
    """Whether G, in the first of some rows, has the paper's Mercer spectrum."""
    row = rows.iloc[0].to_dict()
    return Model.of(row).is_papers and (row["degree"] == 1 or row.get("distribution") != "gaussian")


def _column(name: str) -> str:
    return f"{name} (parameter)" if name in _TAKEN else name


def _is_own(variable: xr.DataArray) -> bool:
    return variable.attrs.get("defined_by") == "user"


def _axes_of(dataset: xr.Dataset) -> list[str]:
    """The user's parameters, derived or not, and then the built-in axes."""
    made_up = [
        str(name)
        for name, coordinate in dataset.coords.items()
        if name not in AXES and (coordinate.attrs.get("role") == "parameter" or "expression" in coordinate.attrs)
    ]
    return made_up + [axis for axis in AXES if axis in dataset.coords]


def _along_known_dimensions(dataset: xr.Dataset) -> xr.Dataset:
    """Refuse a dataset with several values for one cell, as from `xr.concat`: a figure would join them in one line."""
    axes = _axes_of(dataset)
    known = {*axes, *(dim.name for q in QUANTITIES.values() for dim in q.dimensions)}
    drawn = [v for name, v in dataset.data_vars.items() if name in {*QUANTITIES, "status"} or _is_own(v)]
    used = {dim for variable in drawn for dim in variable.dims}
    for dim in sorted(used - known, key=str):
        if dataset.sizes[dim] > 1:
            raise InputError(
                f"the dataset has {dataset.sizes[dim]} values along {dim!r}, which figures do not know."
                f" Draw one at a time, with .isel({{{dim!r}: 0}})."
            )
    for axis in axes:
        if axis != "trial" and axis in dataset.indexes and not dataset.indexes[axis].is_unique:
            raise InputError(f"the dataset repeats a value of {axis!r}. Keep one, with .drop_duplicates({axis!r}).")
    return dataset.squeeze(list(used - known))


def _with_its_ridge(dataset: xr.Dataset) -> xr.Dataset:
    """Make a selected ridge a dimension again, of the variables that lay along it."""
    if RIDGE.name not in dataset.coords or dataset[RIDGE.name].dims or RIDGE.name in _axes_of(dataset):
        return dataset
    names = [name for name, q in QUANTITIES.items() if q.along == RIDGE and name in dataset.data_vars]
    restored = {name: dataset[name].expand_dims(RIDGE.name, -1) for name in names if not _is_own(dataset[name])}
    return dataset.drop_vars(RIDGE.name).assign(restored)


def _with_a_dimension_for_each_axis(dataset: xr.Dataset) -> xr.Dataset:
    """Only the derived axes that have several values remain other coordinates."""
    dataset = dataset.rename({axis: _column(axis) for axis in _axes_of(dataset) if axis in _TAKEN})
    axes = _axes_of(dataset)
    dataset = dataset.drop_vars([name for name in dataset.coords if name not in axes and name not in dataset.dims])
    others = {axis: dataset[axis].variable.squeeze().compute() for axis in axes if axis not in dataset.dims}
    dataset = dataset.assign_coords(others).expand_dims([axis for axis, values in others.items() if not values.dims])
    for axis in others:  # some versions of xarray drop them on the way
        dataset[axis].attrs.update(others[axis].attrs)
    return dataset.transpose(*(axis for axis in axes if axis in dataset.dims), ...)


class Results:
    """A store, or any selection from its dataset. Figures pass over values that are not there yet."""

    def __init__(self, source: Source) -> None:
        self.source = opened(source)
        if lacking := [axis for axis in AXES if axis not in (*self.source.coords, *DEFAULTS, "inputs")]:
            raise InputError(
                f"the dataset has no {lacking[0]!r} coordinate. Give a sweep's dataset, or a .sel(...) of it."
            )
        self.dataset = dataset = _with_a_dimension_for_each_axis(_along_known_dimensions(_with_its_ridge(self.source)))
        self.axes = tuple(axis for axis in _axes_of(dataset) if axis in dataset.dims)  # the trial is the last
        derived = {axis: dataset[axis] for axis in _axes_of(dataset) if axis not in self.axes}
        self.grid = SweepAxes(
            {axis: dataset[axis].values.tolist() for axis in self.axes[:-1]},
            {axis: Derived(tuple(map(str, c.dims)), c.attrs.get("expression")) for axis, c in derived.items()},
        )
        self._filled: dict[str, bool] = {}

    def __getitem__(self, name: str) -> xr.DataArray:
        return self.dataset[name]

    def record(self, name: str) -> dict[str, Any]:
        """One of the attributes that hold JSON."""
        return json.loads(self.dataset.attrs.get(name, "{}"))

    def evaluate(self, text: str) -> xr.DataArray:
        """An expression in the axes."""
        return xr.DataArray(expressions.evaluate(text, {name: self[_column(name)] for name in expressions.names(text)}))

    @property
    def scalars(self) -> list[str]:
        """The variables with one number per cell, of which some cell has a value."""
        variables = self.dataset.data_vars.items()
        return [str(name) for name, v in variables if v.dims == self.axes and name != "status" and self.has(str(name))]

    @property
    def own(self) -> list[str]:
        """The scalars that the user defined. One may have a built-in's name, and not its meaning."""
        return [name for name in self.scalars if _is_own(self[name])]

    @property
    def files(self) -> list[str]:
        """The labels of the inputs that are rows of a file or an array."""
        named = self.record("files")
        return [name for name in self.grid.labels.get("inputs", []) if name == "file" or f"datasets.{name}" in named]

    @property
    def networks(self) -> list[str]:
        """The distributions that are users' own networks."""
        records = self.record("distributions")
        return [name for name in self["distribution"].values.tolist() if "network" in records.get(name, {})]

    def of_drawn_networks(self) -> Results | None:
        return self.where(~self["distribution"].isin(self.networks)) if self.networks else self

    @cached_property
    def by_ridge(self) -> Results | None:
        """The variables that lie along the ridge, with that as one more parameter, so that they are scalars."""
        names = [name for name, variable in self.dataset.data_vars.items() if RIDGE.name in variable.dims]
        if not names or RIDGE.name in self.axes:  # an early store may have a parameter of that name
            return None
        dataset = self.dataset[names].sortby(RIDGE.name).broadcast_like(self.dataset.coords.to_dataset()[[*self.axes]])
        part = Results(dataset.assign_coords({RIDGE.name: dataset[RIDGE.name].assign_attrs(role="parameter")}))
        part.grid = SweepAxes(part.grid.labels | self.grid.labels, part.grid.derived)
        return part

    def has(self, *names: str) -> bool:
        """Whether each of these variables has a value somewhere."""
        for name in set(names) - self._filled.keys():
            self._filled[name] = name in self.dataset.data_vars and bool(self[name].notnull().any())
        return all(self._filled[name] for name in names)

    def among(self, *names: str) -> list[str]:
        return [name for name in names if self.has(name)]

    def twins(self, name: str) -> list[str]:
        """Those of a built-in variable and its twin for G that have values. The user's own may have their names."""
        return [found for found in self.among(name, f"{name}_limit") if not _is_own(self[found])]

    def labels(self, axis: str, name: str) -> list[Any]:
        """The labels of an axis at which a variable has a value."""
        if not self.has(name) or axis not in self[name].coords:
            return []
        filled = self[name].notnull().any([dim for dim in self[name].dims if dim not in self[axis].dims])
        return pd.unique(self[axis].values[filled.transpose(*self[axis].dims).values]).tolist()

    def along(self, name: str, *axes: str) -> str | None:
        """The first of these axes at several labels of which a variable has values, and on which it may depend."""

        def changes(axis: str) -> bool:
            several = all(len(self.labels(key, name)) > 1 for key in {axis, self.grid.dimension(axis)})
            return several and not any(self._ignores([name], dim) for dim in self.grid.dimensions(axis))

        return next(filter(changes, axes), None)

    def dimension(self, name: str, *axes: str) -> str | None:
        """As `along`, but a derived axis gives way to the dimension that sets it, as n does to `ratio`."""
        return self.along(name, *map(self.grid.dimension, axes))

    def long_name(self, name: str) -> str:
        return long_name(self[name])

    def _ignores(self, names: list[str], dimension: str) -> bool:
        """Whether these variables are all the same at every label of a dimension."""
        built_in = [name for name in names if name in QUANTITIES and not _is_own(self[name])]
        declared = {axis for name in built_in for axis in recipe(name, USUAL_FACTS).axes}
        # In the paper's model, most distributions share one G.
        if "n" not in declared and self.dataset.sizes["distribution"] > 1 and "kernel" not in self.dataset.coords:
            declared.discard("distribution")
        if declared & {*self.grid.moved_by(dimension)}:
            return False
        arrays = [self[name] for name in names]
        if not all(dimension in array.dims for array in arrays):
            return False
        is_declared = built_in == names and dimension in AXES
        if not is_declared and not any((array.count(dimension) > 1).any() for array in arrays):
            return False  # no two values show it
        # Trained or unscaled weights can make a variable depend on more axes than it declares.
        return all(array.min(dimension).equals(array.max(dimension)) for array in arrays)

    def reduced(self, *names: str, keep: str | None = None) -> dict[str, xr.DataArray]:
        """Some variables, without the axes that none depends on. The axis `keep` stays in any case."""
        kept = self.grid.dimensions(keep) if keep else ()
        shared = [axis for axis in self.grid.labels if all(axis in self[name].dims for name in names)]
        ignored = [axis for axis in shared if axis not in kept and self._ignores([*names], axis)]
        return {name: self[name].max(ignored) if ignored else self[name] for name in names}

    def spread(self, *names: str, keep: str | None = None) -> pd.DataFrame:
        """The `table` of some variables, once they are `reduced`."""
        return self.table(self.reduced(*names, keep=keep))

    def table(self, arrays: dict[str, xr.DataArray]) -> pd.DataFrame:
        """`over_trials` for each array, named in the column `variable`.

        The table's `attrs` hold the `grid`, from which `curves` takes its colours.
        """
        parts = [over_trials(array).assign(variable=name) for name, array in arrays.items()]
        numbers = pd.concat(parts, ignore_index=True)
        numbers.insert(0, "variable", numbers.pop("variable"))
        numbers.attrs["grid"] = self.grid
        return numbers

    def where(self, wanted: xr.DataArray, *variables: str) -> Results | None:
        """Some of the cells, if they have values for these variables. Labels keep the colours that they have here."""
        if not wanted.any():
            return None
        places = {dim: np.flatnonzero(wanted.any([d for d in wanted.dims if d != dim])) for dim in wanted.dims}
        dataset, wanted = self.dataset.isel(places), wanted.isel(places)
        part = Results(dataset if wanted.all() else dataset.where(wanted))
        part.grid = SweepAxes(part.grid.labels | self.grid.labels, part.grid.derived)
        return part if part.has(*variables) else None

    def experiment(self, name: str, *variables: str) -> Results | None:
        """The cells that repeat one of the paper's experiments, if they have values for these variables."""
        settings = dict(paper()[name]["settings"])
        if not self.has(*variables) or settings.keys() - {*self.dataset.coords}:
            return None
        settings |= {
            axis: DEFAULTS[axis] for axis in DEFAULTS if axis in self.dataset.coords and axis not in FIRST_AXES
        }
        if name not in _OF_TRAINING:
            settings.pop("target", None)
        if settings.get("inputs") == "file":
            settings["inputs"] = self.files
        wanted = ~self["distribution"].isin(self.networks)
        for axis, labels in settings.items():
            wanted = wanted & self[axis].isin(labels)
        return self.where(wanted, *variables)
