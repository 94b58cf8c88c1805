"""ReLU's sum of k² over pairs from float32 cosines, for many well-spread weights in high dimensions.

There nearly every cosine c is small, so k is close to a line, ℓ = ¼ + slope·c. The sum of ℓ² follows in float64 from
Σw and WᵀW. Only k² − ℓ² is summed over pairs, and it changes so slowly with c that rounding barely moves it.
The sum is given up, to be done in float64, if its estimated error is too large.
"""

import math

import numpy as np
from numba import float32, float64, int64

from .compiled import helper, kernel, reads
from .cores import side_by_side
from .lapack import add_outer
from .limit import arcsine_over, relu_of_vectors
from .simd import DOT_ROWS, SINGLE_LANES, dot_lines, with_lines

ERROR = 5e-16  # the standard error allowed in the mean of k² over all pairs
_WIDTH = 256
_LARGE = 0.4937  # such cosines are redone from their vectors. No round number, on which many could lie and be split
_MOST_LARGE = 0.002  # their share of the pairs
_MOST_UNEVEN = 4.0  # times the unevenness of uniform draws


def _variance(sixth_power: float, d: int) -> float:
    """That of one pair's term, from the mean of c⁶. Each of d partial sums is rounded, and (k² − ℓ²)′ is near c²/8π."""
    return 2.3e-19 * d * sixth_power


def _allowed(n: int) -> float:
    """The variance of each of n²/2 terms. Any more rows, and any earlier stretch, then keep within ERROR too."""
    return (ERROR * n) ** 2 / 2


@helper
def _small_terms(products: np.ndarray, scale: float, scales: np.ndarray, slope: float) -> tuple[float, float, int]:
    """The sums of k² − ℓ² and of c⁶ over small cosines, and how many large ones there are."""
    total, sixth_powers, large = 0.0, 0.0, 0
    for j in range(len(products)):
        cosine = products[j] * scale * scales[j]
        is_large = abs(cosine) > _LARGE
        cosine, large = 0.0 if is_large else cosine, large + is_large
        z = cosine * cosine
        ratio = arcsine_over(z)
        total += (ratio - slope) * (0.5 * cosine + z * (ratio + slope))
        sixth_powers += z * z * z
    return total, sixth_powers, large


@kernel(
    reads(float64, 2),
    reads(float32, 2),
    reads(float32, 3),
    reads(float64, 1),
    float64,
    float64,
    int64,
    int64,
    reorder=True,
)
def _remainder(
    U: np.ndarray,
    U32: np.ndarray,
    lines: np.ndarray,
    scales: np.ndarray,
    slope: float,
    most: float,
    start: int,
    stop: int,
) -> float:
    """Σ k² − ℓ² over start ≤ i < stop and j < i, or NaN if the mean of c⁶ passes `most`."""
    d, by_blas = U.shape[1], not len(lines)
    tile, width = np.empty((stop - start if by_blas else DOT_ROWS) * _WIDTH, np.float32), _WIDTH
    totals, sixth_powers, large = np.zeros(stop - start), 0.0, 0
    for left in range(0, stop, _WIDTH):
        first = max(start, left)
        if by_blas:
            width = min(_WIDTH, stop - left)
            np.dot(U32[first:stop], U32[left : left + width].T, tile[: (stop - first) * width].reshape(-1, width))
        for top in range(first, stop, DOT_ROWS):
            if not by_blas:
                for j in range(0, min(_WIDTH, top + DOT_ROWS - left), SINGLE_LANES):
                    dot_lines(tile, j, U32, top * d, lines, (left + j) * d, d, _WIDTH)
            for i in range(top, min(top + DOT_ROWS, stop)):
                at = (i - first if by_blas else i - top) * width
                products = tile[at : at + min(_WIDTH, i - left)]
                total, powers, found = _small_terms(products, scales[i], scales[left:], slope)
                for j in range(len(products) if found else 0):
                    if abs(products[j] * scales[i] * scales[left + j]) > _LARGE:
                        cosine = (U[i] * U[left + j]).sum()
                        total += relu_of_vectors(U[i], U[left + j]) ** 2 - (0.25 + slope * cosine) ** 2
                totals[i - start] += total
                sixth_powers, large = sixth_powers + powers, large + found
        pairs = (stop - start) * (left + _WIDTH)
        if sixth_powers > most * pairs or large > _MOST_LARGE * pairs + 2 * (stop - start):
            return math.nan
    return totals.sum()


class _Moments:
    """Of the unit rows added so far."""

    def __init__(self, d: int) -> None:
        self.count, self._first, self._second = 0, np.zeros(d), np.zeros((d, d))

    def add(self, U: np.ndarray) -> None:
        if len(U):
            self.count += int(U.any(axis=1).sum())
            self._first += U.sum(axis=0)
            add_outer(self._second, U.T)

    def power_sums(self) -> tuple[float, float]:
        """Σc and Σc² over all ordered pairs, each row with itself too."""
        squares = np.square(self._second)
        return np.square(self._first).sum(), 2 * squares.sum() - squares.trace()

    def line_sum(self, slope: float) -> float:
        """Σℓ² over pairs."""
        first, second = self.power_sums()
        return (self.count**2 / 16 + slope / 2 * first + slope**2 * second - self.count * (0.25 + slope) ** 2) / 2

    def is_even(self) -> bool:
        """If rows lean one way, the rounding of one moves all its terms alike, and the errors do not cancel."""
        first, second = self.power_sums()
        return max(first, second - self.count**2 / len(self._first)) <= _MOST_UNEVEN * self.count


def pair_sum(U: np.ndarray, weight: np.ndarray, strips: list[tuple[int, int]], threads: int) -> float:
    """The sum over these strips of rows, which run back from the last; or NaN if float64 is needed, or faster."""
    (n, d), start = U.shape, strips[-1][0]
    most = _allowed(n) / _variance(1, d)
    if n - start < 8 * d or most < 15 / d**3 or (weight != U.any(axis=1)).any():  # uniform rows' c⁶ is 15/d³
        return math.nan
    slope = (1 + 7 / (6 * d)) / (2 * math.pi)  # which makes the error least for uniform rows
    moments = _Moments(d)
    moments.add(U[:start])
    before = moments.line_sum(slope)
    moments.add(U[start:])
    if not moments.is_even():
        return math.nan
    # Random lengths make the roundings independent, even where rows repeat or their entries take few values.
    U32 = np.multiply(U, 1 + np.random.default_rng(n).random((n, 1)), out=np.empty((n, d), np.float32))
    scales = weight / np.sqrt(np.einsum("ij,ij->i", U32, U32, dtype=float) + (1 - weight))
    U32, lines = with_lines(U32)
    remainders = side_by_side(lambda strip: _remainder(U, U32, lines, scales, slope, most, *strip), strips, threads)
    return math.fsum([moments.line_sum(slope), -before, *remainders])
