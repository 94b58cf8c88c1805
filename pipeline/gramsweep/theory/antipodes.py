"""The Hadamard bound with pairs of opposite inputs, exact or near, taken as 2×2 blocks. docs/theory.md has the proof.

Even powers of the cosines see only a pair's sum, and odd powers only its difference. Gershgorin's theorem by rows
gives nothing for either, but together they hold the pair apart.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..devices.constants import EPS
from .powers import HIGHEST_POWERS, LOWEST_POWERS, MapRows, RowSums, cosine_error, row_sums

RowsOf = Callable[[NDArray[np.int64]], NDArray[np.float64]]  # the cosines' rows at some indices

_STANDING_OUT = 4  # in 1 − |cosine|. Pairs that are hardly closer than the rest would not repay a second pass
_MOST_PROJECTED = 64  # pairs. With more, the low powers are dropped, as their eigenproblem is no longer small
_LOW_POWERS = 4  # each of these is a group of its own
_RIDGE = 1e-6  # keeps dependent pairs from magnifying rounding
_SHARE = 1e-3  # of the low powers, given up so that their rounding counts only by its square
_MOST_STARTS = 48  # each costs a small eigenproblem


class Antipodes(NamedTuple):
    """All that the bound needs of the inputs. It is the same for every kernel."""

    sums: RowSums  # without the cosine within each pair
    least: NDArray[np.float64]  # each pair's |cosine| lies between these. Many pairs share one range
    most: NDArray[np.float64]
    # With F = factors[:, k − 1], the k-th power is at least FFᵀ. The rows are the pairs' sums, their differences, and
    # an orthonormal basis of what the factors reach of the other inputs. There are no columns for many pairs.
    factors: NDArray[np.float64]
    squared_error: float  # of any one factor, in norm
    has_singles: bool


def opposite_pairs(sums: RowSums, d: int) -> NDArray[np.int64]:
    """Two rows of indices: the most pairs that are opposite, and much closer up to sign than any input left over."""
    own = np.arange(len(sums.nearest))
    gaps = np.maximum(1 - abs(sums.cosines), cosine_error(d))
    is_opposite = (sums.nearest[sums.nearest] == own) & (sums.cosines < 0)
    firsts = np.flatnonzero(is_opposite & (own < sums.nearest))
    firsts = firsts[np.argsort(gaps[firsts], kind="stable")]
    following = np.minimum(np.append(gaps[firsts], 1)[1:], gaps[~is_opposite].min(initial=1))
    count = np.flatnonzero(_STANDING_OUT * gaps[firsts] <= following).max(initial=-1) + 1
    return np.array([firsts[:count], sums.nearest[firsts[:count]]])


def find(map_rows: MapRows, rows_of: RowsOf, sums: RowSums, d: int) -> Antipodes | None:
    """Make a second pass, if the `sums` of the first show any such pairs."""
    pairs, m = opposite_pairs(sums, d), len(sums.nearest)
    if not (count := pairs.shape[1]):
        return None
    partners = np.arange(m)
    partners[pairs] = pairs[::-1]
    sizes = -sums.cosines[pairs[0]]
    least, most = np.minimum(sizes, 1) - cosine_error(d), np.minimum(sizes + cosine_error(d), 1)
    if count <= _MOST_PROJECTED:
        factors, squared_error = _low_powers(rows_of(pairs[0]), rows_of(pairs[1]), pairs, d)
    else:
        least, most = least.min(keepdims=True), most.max(keepdims=True)
        factors, squared_error = np.empty((2, _LOW_POWERS, 0)), 0.0
    return Antipodes(row_sums(map_rows, d, partners), least, most, factors, squared_error, m > pairs.size)


def _low_powers(
    first: NDArray[np.float64], second: NDArray[np.float64], pairs: NDArray[np.int64], d: int
) -> tuple[NDArray[np.float64], float]:
    """Nyström factors of the low powers, from the pairs' rows of cosines; and their squared error."""
    (count, m), half = first.shape, math.sqrt(0.5)
    error = 2 * _LOW_POWERS * (cosine_error(d) + (count + 1) * EPS)  # of an entry of `seen`, the solving included
    columns = []
    for k in range(1, _LOW_POWERS + 1):
        seen = half * (first**k + (-1) ** k * second**k)
        among = half * (seen[:, pairs[0]] + (-1) ** k * seen[:, pairs[1]])
        values, vectors = np.linalg.eigh(among + (_RIDGE + 4 * count * error) * np.eye(count))
        columns.append(seen.T @ (vectors / np.sqrt(values)))
    F = np.hstack(columns)
    one, other = F[pairs]
    rest = np.linalg.qr(np.delete(F, pairs.ravel(), axis=0), mode="r")
    factors = np.concatenate([half * (one + other), half * (one - other), rest]).reshape(-1, _LOW_POWERS, count)
    # A factor's rows have length at most 1, and QR moves each column by less than 4·rows·columns·eps of itself.
    return factors, 2 * m * (count * error**2 / _RIDGE + (4 * F.size * EPS) ** 2)


def lower_bound(found: Antipodes, weights: NDArray[np.float64]) -> float:
    """Below λ_min of the series with these weights. The higher powers go by blocks, from whichever start is best."""
    single, paired = found.sums[:2]
    usable = np.flatnonzero((single < 1) & (paired < 2))
    if not len(usable) or not (unit := float(weights.sum())):
        return 0.0
    odd, even = weights / unit
    # A power gives 1 + |cosine|^k to the combination of a pair that it sees, and 1 − |cosine|^k to the other.
    seen = 1 + np.exp(np.outer(np.log(found.least), HIGHEST_POWERS)) - paired
    unseen = 1 - np.exp(np.outer(np.log(found.most), LOWEST_POWERS)) - paired
    of_pairs = np.concatenate([even * seen + odd * unseen, odd * seen + even * unseen])

    best = 0.0
    # Once the pairs' row sums are down to their rounding, a later start has nothing to gain.
    starts = usable[: np.count_nonzero(paired[usable] > 2 * paired[-1]) + 1]
    for start in starts[:: -math.ceil(len(starts) / _MOST_STARTS)][::-1]:
        of_singles = float((odd + even)[start:] @ (1 - single[start:])) if found.has_singles else math.inf
        if of_singles <= best:  # and it only falls from here
            break
        diagonal = np.full(len(found.factors), of_singles)
        diagonal[: len(of_pairs)] = of_pairs[:, start:].sum(axis=1)
        low = (odd + even)[: min(start, _LOW_POWERS)]
        F = (found.factors[:, : len(low)] * np.sqrt(low)[:, None]).reshape(len(diagonal), -1)
        values = np.linalg.eigvalsh(np.diag(diagonal) + (1 - _SHARE) * F @ F.T)
        rounding = EPS * (8 * len(values) * abs(values).max() + 2 * len(single)) + found.squared_error / _SHARE
        best = max(best, min(values[0], of_singles) - rounding)
    return unit * float(best)
