"""A lower bound on λ_min(G) that needs no eigenvalue of G. It replaces the paper's Lemma 6.

The kernel is a power series Σ c_j ξ^(j+1) with c_j ≥ 0, and every entrywise power of the cosine
matrix is semidefinite, so Gershgorin's theorem can be applied to each power separately.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..devices.constants import EPS
from . import antipodes
from .powers import MapRows, papers_weights, row_sums

_MARGIN = 1e-9  # relative; covers the rounding of the series' coefficients


class PowerSums(NamedTuple):
    """All that the bound needs of the inputs."""

    largest: NDArray[np.float64]  # for each group of powers, a bound on any absolute row sum off the diagonal
    opposite: antipodes.Antipodes | None


def hadamard_bound(K: NDArray[np.float64], d: int, degree: int) -> float:
    """Bound λ_min(G) from below, for the uniform-weights kernel on unit inputs.

    Parameters
    ----------
    K
        The (m, m) cosines between inputs, each within (d + 2)·eps of the truth. Any view will do:
        it is only read, a few rows at a time.

    Returns
    -------
    float
        0 if two inputs are parallel to within that error, or too many pairs are antiparallel.

    Examples
    --------
    >>> round(hadamard_bound(np.eye(3), 3, 1), 4)
    0.5
    """
    sums = power_sums(lambda function: [function(K, 0)], lambda rows: K[rows], len(K), d)
    return from_power_sums(sums, papers_weights(d, degree))


def power_sums(map_rows: MapRows, rows_of: antipodes.RowsOf, m: int, d: int) -> PowerSums:
    """One pass over the cosines, and a second if some inputs are nearly opposite."""
    sums = row_sums(map_rows, d, np.arange(m))
    return PowerSums(sums.single, antipodes.find(map_rows, rows_of, sums, d))


def from_power_sums(sums: PowerSums, weights: NDArray[np.float64]) -> float:
    """The bound on the exact λ_min(G), for a series whose coefficients have these sums in each group."""
    by_rows = float(weights.sum(axis=0) @ np.maximum(0, 1 - sums.largest))
    by_blocks = antipodes.lower_bound(sums.opposite, weights) if sums.opposite else 0.0
    return (1 - _MARGIN) * max(by_rows, by_blocks)


def norm_bound(sums: PowerSums, weights: NDArray[np.float64], m: int, diagonal: float) -> float:
    """Above λ_max(G): Gershgorin's theorem for the powers in `weights`, and the trace of whatever they leave of G."""
    largest = sums.largest
    if sums.opposite:
        largest = np.minimum(largest, np.maximum(sums.opposite.sums.single, sums.opposite.sums.paired + 1))
    return m * diagonal - (1 - _MARGIN) * float(weights.sum(axis=0) @ np.maximum(0, m - 1 - largest))


def below_measurement(bound: float, norm: float, m: int) -> float:
    """Lower a bound on the exact λ_min(G) to one on the measured, given a bound on λ_max(G)."""
    bound -= (1e-12 + 4 * math.sqrt(m) * EPS) * norm  # G's entries and the solver's tolerance; and its rounding
    return bound if bound > m * EPS * norm else 0.0  # a smaller eigenvalue may be stored as 0
