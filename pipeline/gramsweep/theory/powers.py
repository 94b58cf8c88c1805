"""The entrywise powers of the cosine matrix, in groups: their weights in a kernel's series, and their row sums.

Low dimensions need powers in the millions. Rather than raise the matrix to each, one pass sorts
every row's cosines into bins, rounding up, and a matrix product then gives all the row sums.
"""

import math
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..devices.constants import EPS
from ..model.moments import log_moment

_BLOCK_ENTRIES = 2**16

# A cosine c is binned by the leading bits of the float (1 − c)/c, 32 bins to an octave, which
# resolves both ends of [0, 1].
_SHIFT = 52 - 5
_SMALLEST_ODDS, _LARGEST_ODDS = 2.0**-54, 2.0**24
_FIRST_BIN, _LAST_BIN = (np.array([_SMALLEST_ODDS, _LARGEST_ODDS]).view(np.int64) >> _SHIFT).tolist()

# Terms of the series are grouped, six groups to an octave, each using the row sums of its first
# and lowest power. The last group is the infinite tail.
_FIRST_TERMS = np.unique(np.floor(2.0 ** (np.arange(-1, 6 * 58) / 6)))
LOWEST_POWERS = _FIRST_TERMS + 1
HIGHEST_POWERS = np.append(_FIRST_TERMS[1:], np.inf)

MapRows = Callable[[Callable[[np.ndarray, int], np.ndarray]], list[np.ndarray]]  # as `Matrix.map_rows`


@cache
def _power_table() -> NDArray[np.float64]:
    """The largest cosine of each bin (rows) to the lowest power of each group (columns)."""
    odds = (np.arange(_FIRST_BIN, _LAST_BIN + 1, dtype=np.int64) << _SHIFT).view(np.float64)
    exponents = np.outer(-np.log1p(odds), LOWEST_POWERS)
    return np.exp(np.maximum(exponents, -100))  # the floor keeps slow subnormals out of the product


def grouped(coefficients: NDArray[np.float64]) -> NDArray[np.float64]:
    """The sum of the first coefficients c_j in each group: a row for the odd powers, then one for the even."""
    groups = np.searchsorted(_FIRST_TERMS, np.arange(len(coefficients)), side="right") - 1
    return np.array([np.bincount(groups[j::2], coefficients[j::2], len(_FIRST_TERMS)) for j in (0, 1)], float)


@lru_cache(maxsize=256)
def papers_weights(d: int, degree: int) -> NDArray[np.float64]:
    """A lower bound on `grouped` of all the coefficients, for the paper's kernel."""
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
    weights = grouped(coefficients)
    weights[last % 2] -= np.diff(beyond, append=0.0)
    return weights


def cosine_error(d: int) -> float:
    """More than rounding moves the cosine between two unit rows."""
    return (d + 3) * EPS


class RowSums(NamedTuple):
    """What one pass finds, leaving out the diagonal and the cosine between partners."""

    single: NDArray[np.float64]  # for each group, a bound on the absolute sum of any row that has no partner
    paired: NDArray[np.float64]  # and of any that has one. Either is infinite if a cosine may be ±1
    nearest: NDArray[np.int64]  # for each row, the column of its largest |cosine|
    cosines: NDArray[np.float64]  # and that cosine


def row_sums(map_rows: MapRows, d: int, partners: NDArray[np.int64]) -> RowSums:
    """`partners` has an index for each input: its own, if it has no partner."""
    parts, split = map_rows(partial(_scan, d=d, partners=partners)), 2 * len(_FIRST_TERMS)
    sums = np.max([part[:split] for part in parts], axis=0).reshape(2, -1)
    rows = np.concatenate([part[split:] for part in parts]).reshape(-1, 3)
    _, nearest, cosines = rows[np.argsort(rows[:, 0])].T
    # Adding is off by at most m·eps of a sum, and the table by (4·log m + 4)·eps of it, or of 1.
    single, paired = sums + 4 * (len(partners) + 4) * EPS * np.maximum(sums, 1)
    return RowSums(single, paired, nearest.astype(np.int64), cosines)


def _scan(K: NDArray[np.float64], first_row: int, d: int, partners: NDArray[np.int64]) -> NDArray[np.float64]:
    """`RowSums` of some consecutive whole rows, as one vector: the sums, then each row's index, nearest and cosine."""
    largest, neighbours = np.zeros((2, len(_FIRST_TERMS))), np.empty((len(K), 3))
    height = max(1, _BLOCK_ENTRIES // max(K.shape[1], 1024))
    for top in range(0, len(K), height):
        cosines = np.abs(K[top : top + height])
        rows = np.arange(len(cosines))
        own = first_row + top + rows
        cosines[rows, own] = cosines[rows, partners[own]] = 0
        nearest = cosines.argmax(axis=1)
        sizes = cosines[rows, nearest]
        neighbours[top : top + height].T[:] = own, nearest, np.copysign(sizes, K[top + rows, nearest])
        if not sizes.max() + cosine_error(d) < 1:
            largest[:] = np.inf
        if largest[0, 0] < np.inf:
            is_paired = partners[own] != own
            cosines += cosine_error(d)
            sums = _binned_sums(cosines, left_out=1 + is_paired)
            for kind, among in enumerate([~is_paired, is_paired]):
                np.maximum(largest[kind], sums[among].max(axis=0, initial=0), out=largest[kind])
    return np.append(largest, neighbours)


def _binned_sums(cosines: NDArray[np.float64], left_out: NDArray[np.int64]) -> NDArray[np.float64]:
    """Each row's sum for each group, for cosines in (0, 1). In each row, `left_out` of them stand for no entry."""
    odds = np.subtract(1, cosines)
    odds /= cosines
    bins = np.minimum(odds, _LARGEST_ODDS, out=odds).view(np.int64)
    bins >>= _SHIFT
    first = int(bins.min())
    width = _LAST_BIN + 1 - first
    bins += (np.arange(len(bins)) * width - first)[:, None]
    counts = np.bincount(bins.ravel(), minlength=len(bins) * width).reshape(-1, width)
    counts[:, -1] -= left_out
    return counts.astype(np.float64) @ _power_table()[first - _FIRST_BIN :]
