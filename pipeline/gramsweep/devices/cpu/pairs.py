"""The sum of k² over pairs of weights, on the CPU. Cosines are made a few rows at a time, and never leave the cache."""

import math

import numpy as np
from numba import float64, int64

from ..constants import NEAR_PARALLEL_TERM
from . import single_pairs
from .compiled import helper, kernel, reads
from .cores import side_by_side, threads_for
from .limit import fill_kernel, relu, sharpen
from .simd import DOT_ROWS, LINE_WORDS, dot_lines, with_lines

_WIDTH = 256


@helper
def _relu_squares(cosines: np.ndarray, weights: np.ndarray) -> float:
    """Σ weights·k² in one pass, or NaN if a cosine is nearly ±1."""
    total, near = 0.0, 0
    for j in range(len(cosines)):
        total += weights[j] * relu(cosines[j]) ** 2
        near += abs(cosines[j]) > NEAR_PARALLEL_TERM
    return math.nan if near else total


@kernel(reads(float64, 2), reads(float64, 3), reads(float64, 1), int64, int64, int64, reorder=True)
def _rows(U: np.ndarray, lines: np.ndarray, weight: np.ndarray, degree: int, start: int, stop: int) -> float:
    """The sum over start ≤ i < stop. U and `lines` are as `with_lines` gives them."""
    d, by_blas = U.shape[1], not len(lines)
    tile, width = np.empty((stop - start if by_blas else DOT_ROWS) * _WIDTH), _WIDTH
    values, scratch, totals = np.empty(_WIDTH), np.empty(_WIDTH), np.zeros(stop - start)
    for left in range(0, stop, _WIDTH):
        V, weights, first = U[left : min(left + _WIDTH, stop)], weight[left:], max(start, left)
        if by_blas:
            width = len(V)
            np.dot(U[first:stop], V.T, tile[: (stop - first) * width].reshape(stop - first, width))
        for top in range(first, stop, DOT_ROWS):
            if not by_blas:
                for j in range(0, min(_WIDTH, top + DOT_ROWS - left), LINE_WORDS):
                    dot_lines(tile, j, U, top * d, lines, (left + j) * d, d, _WIDTH)
            for i in range(top, min(top + DOT_ROWS, stop)):
                at = (i - first if by_blas else i - top) * width
                cosines = tile[at : at + min(_WIDTH, i - left)]
                total = _relu_squares(cosines, weights) if degree == 1 else math.nan
                if math.isnan(total):
                    fill_kernel(cosines, d, degree, values, scratch)
                    if degree == 1:
                        sharpen(cosines, U[i], V, NEAR_PARALLEL_TERM, values)
                    total = 0.0
                    for j in range(len(cosines)):
                        total += weights[j] * values[j] * values[j]
                totals[i - start] += weight[i] * total
    return totals.sum()


def pair_sum(U: np.ndarray, weight: np.ndarray, degree: int, start: int) -> float:
    """Σ weight[i]·weight[j]·k(U[i], U[j])² over i ≥ start and j < i, for unit or zero rows."""
    n, d = U.shape
    height = DOT_ROWS * min(max(n // 100, 12), 128)
    threads = threads_for((n * n - start * start) * (7e-10 + 2e-11 * d))
    strips = [(top, min(top + height, n)) for top in reversed(range(start, n, height))]
    if strips and degree == 1 and not math.isnan(total := single_pairs.pair_sum(U, weight, strips, threads)):
        return total
    U, lines = with_lines(U)
    return math.fsum(side_by_side(lambda strip: _rows(U, lines, weight, degree, *strip), strips, threads))
