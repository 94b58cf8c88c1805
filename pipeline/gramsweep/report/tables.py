"""The tables that any store can fill."""

import numpy as np
import pandas as pd

from .claims import claims
from .panels import spaced, varying
from .registry import Exhibit, figure
from .results import Results, over_trials
from .summary import headline

_MOST_ROWS = 24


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


@figure("Medians over trials", when=lambda r: r.scalars, rank=90)
def medians(results: Results) -> Exhibit:
    columns = {
        name: over_trials(results[name]).set_index(list(results.axes[:-1]))["median"] for name in results.scalars
    }
    numbers = pd.concat(columns, axis=1).reset_index()
    table = numbers.iloc[spaced(range(len(numbers)), _MOST_ROWS)][varying(numbers) + headline(list(columns))]
    thinned = f"{len(table)} evenly spaced rows of {len(numbers):,}. " * (len(table) < len(numbers))
    return Exhibit(numbers, f"{thinned}The CSV has every scalar variable at every point of the grid.", table=table)
