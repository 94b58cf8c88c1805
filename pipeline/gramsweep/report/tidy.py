"""From a store or a dataset to tidy tables, which have a row for each point."""

import os

import numpy as np
import pandas as pd
import xarray as xr

from ..progress import say
from ..store.reader import Store
from ..sweep import corrections

Source = str | os.PathLike[str] | xr.Dataset
STATISTICS = {"median": 0.5, "low": 0.1, "high": 0.9}


def opened(source: Source) -> xr.Dataset:
    """A dataset as it is, or a store's, with a word of warning if its values are in doubt."""
    if isinstance(source, xr.Dataset):
        return source
    store = Store.open(source)
    dataset, findings = store.dataset(), corrections.review(store)
    if store.ledger.owing().any():
        advice = "some values are outdated, lost or in doubt. Run its sweep again before you rely on these figures."
        for line in [*findings, f"{store.location.name}: {advice}"]:
            say(line)
    return dataset


def long_name(values: xr.DataArray) -> str:
    return str(values.attrs.get("long_name") or values.name).replace("G_n", "Gₙ")


def percentiles(draws: np.ndarray) -> dict[str, np.ndarray]:
    """For each row of draws, how many are not NaN (`trials`), and their `median`, `low` and `high` (10% and 90%)."""
    ordered = np.sort(draws, axis=-1)  # NaN goes last. NumPy's nanquantile would loop over the rows.
    counts = (~np.isnan(ordered)).sum(axis=-1)
    found = {"trials": counts}
    for name, share in STATISTICS.items():
        place = share * np.maximum(counts - 1, 0)
        below, above = (ordered[np.arange(len(counts)), side(place).astype(int)] for side in (np.floor, np.ceil))
        with np.errstate(invalid="ignore"):  # between infinities
            between = np.where(np.isinf(below), below, below + place % 1 * (above - below))
        found[name] = np.where(below == above, below, between)
    return found


def _labels(values: xr.DataArray, at: tuple[np.ndarray, ...]) -> dict[str, np.ndarray]:
    """At some positions in an array's first dimensions: their labels, and those of the axes derived from them."""
    places = dict(zip(values.dims, at, strict=False))
    derived = [name for name, axis in values.coords.items() if name not in values.dims and axis.dims]
    axes = [values[name] for name in (*places, *derived) if {*values[name].dims} <= {*places}]
    return {str(axis.name): axis.values[tuple(places[dim] for dim in axis.dims)] for axis in axes}


def over_trials(values: xr.DataArray) -> pd.DataFrame:
    """One row for each point that has a value: its labels, and its `percentiles` over trials."""
    values = values.transpose(..., "trial").compute()
    at = np.nonzero(~np.isnan(values.values).all(axis=-1))
    return pd.DataFrame(_labels(values, at) | percentiles(values.values[at]))


def each_value(values: xr.DataArray) -> pd.DataFrame:
    """One row for each entry that is not NaN: its labels, and its `value`."""
    values = values.compute()
    at = np.nonzero(~np.isnan(values.values))
    return pd.DataFrame(_labels(values, at) | {"value": values.values[at]})
