"""A sweep's dataset as figures see it: every axis a dimension, and trials summarised into tidy tables."""

import os
import tomllib
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..bundled import REFERENCE
from ..errors import InputError
from ..grid import AXES, DEFAULTS, FIRST_AXES
from ..model.model import Model
from ..progress import say
from ..quantities import QUANTITIES
from ..quantities.facts import USUAL_FACTS
from ..quantities.registry import recipe
from ..store.reader import Store
from ..sweep import corrections

Source = str | os.PathLike[str] | xr.Dataset
GRID = AXES[:-1]  # every axis but the trial
BAND = "Lines are medians over trials, and bands run from the 10th to the 90th percentile."


@cache
def paper() -> dict[str, Any]:
    """The published numbers, by experiment."""
    return tomllib.loads((REFERENCE / "paper.toml").read_text(encoding="utf-8"))


def over_trials(values: xr.DataArray) -> pd.DataFrame:
    """One row for each point that has a value: its labels, `trials`, `median`, `low` and `high` (10% and 90%)."""
    values = values.reset_coords(drop=True).transpose(..., "trial")
    ordered = np.sort(values.values, axis=-1)  # NaN goes last. NumPy's nanquantile would loop over the points.
    counts = (~np.isnan(ordered)).sum(axis=-1)
    at = np.nonzero(counts)
    ordered, counts = ordered[at], counts[at]
    columns = {dim: values[dim].values[places] for dim, places in zip(values.dims, at, strict=False)}
    columns["trials"] = counts
    for name, share in ("median", 0.5), ("low", 0.1), ("high", 0.9):
        place = share * (counts - 1)
        below, above = (ordered[np.arange(len(counts)), side(place).astype(int)] for side in (np.floor, np.ceil))
        with np.errstate(invalid="ignore"):  # between infinities
            columns[name] = np.where(below == above, below, below + place % 1 * (above - below))
    return pd.DataFrame(columns)


def has_papers_spectrum(rows: pd.DataFrame) -> bool:
    """Whether G, in the first of some rows, has the paper's Mercer spectrum."""
    row = rows.iloc[0].to_dict()
    return Model.of(row).is_papers and (row["degree"] == 1 or row.get("distribution") != "gaussian")


def _opened(path: str | os.PathLike[str]) -> xr.Dataset:
    store = Store.open(path)
    dataset, findings = store.dataset(), corrections.review(store)
    if store.ledger.owing().any():
        advice = "some values are outdated, lost or in doubt. Run its sweep again before you rely on these figures."
        for line in [*findings, f"{store.location.name}: {advice}"]:
            say(line)
    return dataset


def _along_known_dimensions(dataset: xr.Dataset) -> xr.Dataset:
    """Refuse a dataset with several values for one cell, as from `xr.concat`: a figure would join them in one line."""
    known = {*AXES, *(q.along.name for q in QUANTITIES.values() if q.along)}
    used = {dim for name in dataset.data_vars if name in {*QUANTITIES, "status"} for dim in dataset[name].dims}
    for dim in sorted(used - known, key=str):
        if dataset.sizes[dim] > 1:
            raise InputError(
                f"the dataset has {dataset.sizes[dim]} values along {dim!r}, which figures do not know."
                f" Draw one at a time, with .isel({{{dim!r}: 0}})."
            )
    for axis in GRID:
        if axis in dataset.indexes and not dataset.indexes[axis].is_unique:
            raise InputError(f"the dataset repeats a value of {axis!r}. Keep one, with .drop_duplicates({axis!r}).")
    return dataset.squeeze(list(used - known))


class Results:
    """A store, or any selection from its dataset. Figures pass over values that are not there yet."""

    def __init__(self, source: Source) -> None:
        dataset = source if isinstance(source, xr.Dataset) else _opened(source)
        if lacking := [axis for axis in AXES if axis not in dataset.coords and axis not in DEFAULTS]:
            raise InputError(
                f"the dataset has no {lacking[0]!r} coordinate. Give a sweep's dataset, or a .sel(...) of it."
            )
        dataset = _along_known_dimensions(dataset)
        self.axes = tuple(axis for axis in AXES if axis in dataset.coords)
        self.dataset = dataset.expand_dims([a for a in self.axes if a not in dataset.dims]).transpose(*self.axes, ...)
        self.inputs = str(dataset["inputs"].values) if "inputs" in dataset.coords else "unknown"
        self._filled: dict[str, bool] = {}

    def __getitem__(self, name: str) -> xr.DataArray:
        return self.dataset[name]

    @property
    def scalars(self) -> list[str]:
        """The variables with one number per cell, of which some cell has a value."""
        variables = self.dataset.data_vars.items()
        return [str(name) for name, v in variables if v.dims == self.axes and name != "status" and self.has(str(name))]

    def has(self, *names: str) -> bool:
        """Whether each of these variables has a value somewhere."""
        for name in set(names) - self._filled.keys():
            self._filled[name] = name in self.dataset and bool(self[name].notnull().any())
        return all(self._filled[name] for name in names)

    def among(self, *names: str) -> list[str]:
        return [name for name in names if self.has(name)]

    def labels(self, axis: str, name: str) -> list[Any]:
        """The labels along an axis at which a variable has a value."""
        if not self.has(name) or axis not in self.axes:
            return []
        filled = self[name].notnull().any([dim for dim in self[name].dims if dim != axis])
        return self[axis].values[filled.values].tolist()

    def along(self, name: str, *axes: str) -> str | None:
        """The first of these axes along which a variable has several values."""
        return next((axis for axis in axes if len(self.labels(axis, name)) > 1), None)

    def long_name(self, name: str) -> str:
        return self[name].attrs.get("long_name", name).replace("G_n", "Gₙ")

    def spread(self, *names: str) -> pd.DataFrame:
        """`over_trials` for each variable, named in the column `variable`, without the axes that none depends on."""
        arrays = [self[name] for name in names]
        declared = {axis for name in names for axis in (recipe(name, USUAL_FACTS).axes if name in QUANTITIES else AXES)}
        # In the paper's model, most distributions share one G.
        if "n" not in declared and self.dataset.sizes["distribution"] > 1 and "kernel" not in self.axes:
            declared.discard("distribution")
        for axis in set(self.axes[:-1]) - declared:
            # Trained or unscaled weights can make a variable depend on more axes than it declares.
            if all(axis in array.dims and array.min(axis).equals(array.max(axis)) for array in arrays):
                arrays = [array.max(axis) for array in arrays]
        parts = [over_trials(array).assign(variable=name) for name, array in zip(names, arrays, strict=True)]
        numbers = pd.concat(parts, ignore_index=True)
        numbers.insert(0, "variable", numbers.pop("variable"))
        return numbers

    def experiment(self, name: str, *variables: str) -> "Results | None":
        """The cells that repeat one of the paper's experiments, if they have values for these variables."""
        wanted = dict(paper()[name]["settings"])
        if wanted.pop("inputs", self.inputs) != self.inputs or not self.has(*variables) or wanted.keys() - {*self.axes}:
            return None
        wanted |= {axis: DEFAULTS[axis] for axis in self.axes if axis not in FIRST_AXES}
        places = {axis: np.flatnonzero(np.isin(self[axis].values, labels)) for axis, labels in wanted.items()}
        part = Results(self.dataset.isel(places))
        return part if all(map(len, places.values())) and part.has(*variables) else None
