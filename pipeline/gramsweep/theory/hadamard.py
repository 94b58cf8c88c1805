"""A lower bound on λ_min(G) that needs no eigenvalue solver. It replaces the paper's Lemma 6.

The kernel is a power series Σ c_j ξ^(j+1) with c_j ≥ 0, and every entrywise power of the cosine
matrix is semidefinite, so Gershgorin's theorem can be applied to each power separately.

Low dimensions need powers in the millions. Rather than raise the matrix to each, one pass sorts
every row's cosines into bins, rounding up, and a matrix product then gives all the row sums.
"""

import math
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray

from ..model.moments import log_moment

_EPS = 2.0**-52
_MARGIN = 1e-9  # relative; covers the rounding of the series' coefficients
_BLOCK_ENTRIES = 2**16

# A cosine c is binned by the leading bits of the float (1 − c)/c, 32 bins to an octave, which
# resolves both ends of [0, 1].
_SHIFT = 52 - 5
_SMALLEST_ODDS, _LARGEST_ODDS = 2.0**-54, 2.0**24
_FIRST_BIN, _LAST_BIN = (np.array([_SMALLEST_ODDS, _LARGEST_ODDS]).view(np.int64) >> _SHIFT).tolist()

# Terms of the series are grouped, six groups to an octave, each using the row sums of its first
# and lowest power. The last group is the infinite tail.
_FIRST_TERMS = np.unique(np.floor(2.0 ** (np.arange(-1, 6 * 58) / 6)))


@cache
def _power_table() -> NDArray[np.float64]:
    """The largest cosine of each bin (rows) to the lowest power of each group (columns)."""
    odds = (np.arange(_FIRST_BIN, _LAST_BIN + 1, dtype=np.int64) << _SHIFT).view(np.float64)
    exponents = np.outer(-np.log1p(odds), _FIRST_TERMS + 1)
    return np.exp(np.maximum(exponents, -100))  # the floor keeps slow subnormals out of the product


def grouped(coefficients: NDArray[np.float64]) -> NDArray[np.float64]:
    """The sum of the first coefficients c_j in each group."""
    groups = np.searchsorted(_FIRST_TERMS, np.arange(len(coefficients)), side="right") - 1
    return np.bincount(groups, coefficients, minlength=len(_FIRST_TERMS)).astype(float)


@lru_cache(maxsize=256)
def papers_weights(d: int, degree: int) -> NDArray[np.float64]:
    """A lower bound on the sum of all the coefficients in each group, for the paper's kernel."""
    t = degree
    last = 4096 + 65 * t  # of the parity of t, whose coefficients never vanish
    coefficients = np.empty(last)
    for parity in (0, 1):
        j = np.arange(parity, last, 2, dtype=np.float64)
        log_first = 2 * (math.lgamma(t + 1) - math.lgamma((t + 1 - parity) / 2))
        log_first += (parity - t - 1) * math.log(2) - log_moment(d, t)
        ratios = (j + 1 - t) ** 2 / ((j + 1) * (j + 2))
        series = np.cumprod(np.append(math.exp(log_first), ratios))
        coefficients[parity::2] = series[:-1]
        if parity == last % 2:
            at_last = series[-1]

    # From `last` on, c_j·(j − t)^(t + 1/2) increases along the surviving parity, so the terms lie
    # above a power law, and their sums above its integral.
    starts = np.maximum(_FIRST_TERMS, last)
    starts += (starts - last) % 2
    beyond = at_last * (last - t) / (2 * t - 1) * ((last - t) / (starts - t)) ** (t - 0.5)
    return grouped(coefficients) - np.diff(beyond, append=0.0)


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
        Positive, unless two inputs are parallel or antiparallel to within that error.

    Examples
    --------
    >>> round(hadamard_bound(np.eye(3), 3, 1), 4)
    0.5
    """
    return from_power_sums(power_sums(K, 0, d), len(K), papers_weights(d, degree))


def power_sums(K: NDArray[np.float64], first_row: int, d: int) -> NDArray[np.float64]:
    """Each entrywise power's largest off-diagonal row sum, over some consecutive whole rows of the cosines."""
    m = K.shape[1]
    table = _power_table()
    row_sums = np.zeros(len(_FIRST_TERMS))
    height = max(1, _BLOCK_ENTRIES // max(m, 1024))
    for top in range(0, len(K), height):
        cosines = np.abs(K[top : top + height])
        rows = np.arange(len(cosines))
        cosines[rows, first_row + top + rows] = 0
        cosines += (d + 3) * _EPS
        odds = np.subtract(1, cosines)
        odds /= cosines
        if not odds.min() > 0:
            return np.full(len(row_sums), np.inf)
        bins = np.minimum(odds, _LARGEST_ODDS, out=odds).view(np.int64)
        bins >>= _SHIFT
        first = int(bins.min())
        width = _LAST_BIN + 1 - first
        bins += (rows * width - first)[:, None]
        counts = np.bincount(bins.ravel(), minlength=len(rows) * width).reshape(-1, width)
        counts[:, -1] -= 1  # the diagonal
        sums = counts.astype(np.float64) @ table[first - _FIRST_BIN :]
        np.maximum(row_sums, sums.max(axis=0), out=row_sums)
    return row_sums


def from_power_sums(row_sums: NDArray[np.float64], m: int, weights: NDArray[np.float64]) -> float:
    """The bound, from the largest of `power_sums` over all the rows, and the coefficients in each group."""
    # A row sum below 1 is off by at most m·eps from adding, and (4·log m + 4)·eps from the table.
    gershgorin = np.maximum(0, 1 - row_sums - 4 * (m + 4) * _EPS)
    return (1 - _MARGIN) * float(weights @ gershgorin)
