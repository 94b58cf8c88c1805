"""The tables that any store can fill."""

import numpy as np
import pandas as pd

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
    return Exhibit(numbers, caption, table=numbers) if rows else None


def _ranges(results: Results, numbers: pd.DataFrame) -> pd.DataFrame:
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
        for name, values in numbers[results.scalars].items()
    )


@figure("Medians over trials", when=lambda r: r.scalars, rank=90)
def medians(results: Results) -> Exhibit:
    axes = [*results.grid.labels, *results.grid.derived]
    columns = {name: over_trials(results[name]).set_index(axes)["median"] for name in results.scalars}
    numbers = pd.concat(columns, axis=1).reset_index()
    caption = "The CSV has every scalar variable at every point of the grid."
    if len(numbers) > _MOST_ROWS:
        summary = f"{len(numbers):,} points are too many to list, so this is the range of each variable's medians."
        return Exhibit(numbers, f"{summary} {caption}", table=_ranges(results, numbers))
    shown = [*results.grid.differing(numbers), *dict.fromkeys([*headline(results.scalars), *results.own])]
    return Exhibit(numbers, caption, table=numbers[shown])
