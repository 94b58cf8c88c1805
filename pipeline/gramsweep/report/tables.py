"""The tables that any store can fill."""

import numpy as np
import pandas as pd
import xarray as xr

from .claims import claims
from .registry import Exhibit, figure
from .results import Results
from .summary import headline
from .tidy import over_trials

_MOST_ROWS = 200


@figure("How tight the bounds are", when=lambda r: claims(r.dataset), rank=60)
def bounds(results: Results) -> Exhibit | None:
    dataset, rows = results.dataset, []
    for claim in claims(dataset):
        bound, measured = dataset[claim.name].values, claim.measured(dataset).values
        applies = ~np.isnan(bound) & ~np.isnan(measured)
        if applies.any():
            vacuous = claim.vacuous(dataset).values
            telling = applies & ~vacuous & (measured > 0)
            rows.append(
                {
                    "bound": claim.name,
                    "claim": claim.words,
                    "probability": claim.probability,
                    "cells": applies.sum(),
                    "held": claim.holds(dataset).values[applies].sum(),
                    "vacuous": vacuous[applies].sum(),
                    "median ratio": np.median(bound[telling] / measured[telling]) if telling.any() else np.nan,
                }
            )
    numbers = pd.DataFrame(rows)
    caption = (
        "For each bound: the cells in which it applies, those in which it held, and those in which it is vacuous"
        " (a lower bound of zero or less). The ratio is of the bound to its measurement, where neither is zero"
        " or vacuous; 1 is tight. The paper's statements set unknown constants to 1 and promise no probability."
    )
    if not rows:
        return None
    in_full = numbers["probability"].map("{:.9g}".format, na_action="ignore")  # or 1 − 10⁻⁶ would be shown as 1
    return Exhibit(numbers, caption, table=numbers.assign(probability=in_full))


def _ranges(results: Results, numbers: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """For each variable, the least, the middle and the greatest of its medians, and where the two ends lie."""
    axes = results.grid.varying(numbers)

    def place(row: int) -> str:
        return ", ".join(results.grid.label(axis, numbers.at[row, axis]) for axis in axes)

    return pd.DataFrame(
        {
            "variable": name,
            "points": values.count(),
            "least": values.min(),
            "median": values.median(),
            "greatest": values.max(),
            "least at": place(values.idxmin()),
            "greatest at": place(values.idxmax()),
        }
        for name, values in numbers[names].items()
    )


def _at_each_ridge(results: Results) -> dict[str, dict[str, xr.DataArray]]:
    """For each variable along the ridge, a column for each ridge at which it has values."""
    if not (part := results.by_ridge):
        return {}
    return {
        name: {
            f"{name} ({part.grid.label('ridge', ridge)})": part[name].sel(ridge=ridge, drop=True)
            for ridge in part.labels("ridge", name)
        }
        for name in part.scalars
    }


@figure("Medians over trials", when=lambda r: r.scalars or _at_each_ridge(r), rank=90)
def medians(results: Results) -> Exhibit:
    axes = [*results.grid.labels, *results.grid.derived]
    variables = {name: {name: results[name]} for name in results.scalars} | _at_each_ridge(results)
    arrays = {column: array for columns in variables.values() for column, array in columns.items()}
    columns = {column: over_trials(array).set_index(axes)["median"] for column, array in arrays.items()}
    numbers = pd.concat(columns, axis=1).reset_index()
    caption = "The CSV has every scalar variable at every point of the grid."
    caption += " Those along the ridge have a column for each." * bool(results.by_ridge)
    if len(numbers) > _MOST_ROWS:
        summary = f"{len(numbers):,} points are too many to list, so this is the range of each variable's medians."
        return Exhibit(numbers, f"{summary} {caption}", table=_ranges(results, numbers, list(arrays)))
    chosen = dict.fromkeys([*headline(list(variables)), *results.own])
    shown = [*results.grid.differing(numbers), *(column for name in chosen for column in variables[name])]
    return Exhibit(numbers, caption, table=numbers[shown])
