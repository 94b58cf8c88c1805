"""The variables that `analyze` gives and a store does not."""

import math
from functools import partial
from typing import Any

import numpy as np

from ..laws.streams import Source
from ..model.activation import Activation
from ..rows import polar
from ..theory import bounds, culprits
from .registry import ingredient, quantity

_of_analysis = partial(quantity, role="analysis")
_PAIRS = 10


@_of_analysis("rank of G")
def gram_rank_limit(eigenvalues_limit: np.ndarray) -> int:
    """How many eigenvalues of G exceed m·eps·lambda_max_limit."""
    return int(np.count_nonzero(eigenvalues_limit))


@ingredient(assumes={"unit_inputs"}, otherwise="neighbours_at_length")
def neighbours(X: np.ndarray, source: Source) -> culprits.Neighbours:
    return culprits.neighbours(X, _PAIRS, source.inputs.precision)


@ingredient()
def neighbours_at_length(X: np.ndarray) -> culprits.Neighbours:
    """Rows that are used as given repeat each other only if they are equal."""
    _, firsts, kinds = np.unique(X, axis=0, return_index=True, return_inverse=True)
    later = np.flatnonzero(firsts[kinds] != np.arange(len(X)))
    return culprits.neighbours(polar(X)[0], _PAIRS)._replace(copies=np.c_[firsts[kinds[later]], later])


@_of_analysis("closest pairs of inputs", dims=("pair", "member"))
def closest_pairs(neighbours: culprits.Neighbours) -> np.ndarray:
    """The row numbers, from 0, of the ten pairs of inputs at the smallest angles, closest first."""
    return neighbours.pairs


@_of_analysis("angles of the closest pairs", dims=("pair",))
def closest_pair_angles(neighbours: culprits.Neighbours) -> np.ndarray:
    """Their angles, in radians."""
    return neighbours.angles


@_of_analysis("duplicate inputs")
def duplicates(neighbours: culprits.Neighbours) -> int:
    """How many rows of X point the same way as an earlier row, to rounding; or, for your own network, are
    equal to one. Any makes the matrix singular, to that rounding."""
    return len(neighbours.copies)


@_of_analysis("rows of duplicate inputs", dims=("duplicate", "member"))
def duplicate_rows(neighbours: culprits.Neighbours) -> np.ndarray:
    """For each duplicate, the row that it repeats and its own."""
    return neighbours.copies


def _active_at_kink(sigma: Activation) -> bool:
    return sigma.rectifier is not None and sigma.rectifier.active_at_kink


@_of_analysis("dead units")
def dead_units(lengths: np.ndarray) -> int:
    """How many rows of W are zero."""
    return int(np.count_nonzero(lengths == 0))


@_of_analysis("inactive units")
def inactive_units(inactive_unit_rows: np.ndarray) -> int:
    """How many units are active on no input, dead ones included."""
    return len(inactive_unit_rows)


@_of_analysis("rows of inactive units", dims=("inactive_unit",), requires={"papers_model"})
def inactive_unit_rows(directions: np.ndarray, X: np.ndarray, sigma: Activation) -> np.ndarray:
    """Their row numbers in W."""
    return culprits.inactive(directions, X, _active_at_kink(sigma))


@_of_analysis("inactive inputs")
def inactive_inputs(inactive_input_rows: np.ndarray) -> int:
    """How many inputs activate no unit. Any makes G_n singular."""
    return len(inactive_input_rows)


@_of_analysis("rows of inactive inputs", dims=("inactive_input",), requires={"papers_model"})
def inactive_input_rows(X: np.ndarray, directions: np.ndarray, sigma: Activation) -> np.ndarray:
    """Their row numbers in X."""
    return culprits.inactive(X, directions, _active_at_kink(sigma))


@_of_analysis("L2 discrepancy of random weights", requires={"papers_model"})
def l2_discrepancy_random(n: int, d: int, degree: int) -> float:
    """The root mean square of L2 over draws of n uniform unit weights."""
    return bounds.l2_bound(n, d, degree, 1.0)  # at delta = 1 the bound has lost its tail term


# `width_search` spans many cells, so `analyze` makes it and gives it to the cell.


@_of_analysis("measured width of each trial", dims=("trial",))
def width_trials(width_search: Any) -> np.ndarray:
    """For each draw of weights, a width at which lambda_min reaches half of its limit while the width
    one step (19%) below does not. NaN if G is singular, or if width_searched is too narrow."""
    return width_search.crossings


@_of_analysis("measured width")
def width_measured(width_trials: np.ndarray) -> float:
    """The median of width_trials, the upper if there are two, with NaN counted as the widest."""
    return np.sort(width_trials)[len(width_trials) // 2] if len(width_trials) else math.nan


@_of_analysis("widest network searched")
def width_searched(width_search: Any) -> float:
    """Where the search for width_trials stops. NaN if none ran."""
    return width_search.widest
