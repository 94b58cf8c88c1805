"""The sum of k² over pairs of weights, on the CPU. Cosines are made a few rows at a time, and never leave the cache."""

import math

import numpy as np
from numba import float64, int64

from .compiled import helper, kernel, reads
from .kernel import fill_kernel, relu, sharpen
from .moments import NEAR_PARALLEL_TERM
from .simd import DOT_ROWS, LINE_WORDS, dot_lines

_HEIGHT, _WIDTH = 96 * DOT_ROWS, 256
_BLAS_FROM = 200  # the dimension from which BLAS's cost for each product is outweighed by its speed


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
    """The sum over start ≤ i < stop. U has rows to spare, and `lines` holds it as `dot_lines` takes columns."""
    d = U.shape[1]
    tile = np.empty((stop - start + DOT_ROWS if d >= _BLAS_FROM else DOT_ROWS, _WIDTH))
    values, scratch, totals = np.empty(_WIDTH), np.empty(_WIDTH), np.zeros(stop - start)
    for left in range(0, stop, _WIDTH):
        V, weights = U[left : left + _WIDTH], weight[left:]
        if d >= _BLAS_FROM:
            np.dot(U[start : stop + DOT_ROWS], V.T, tile)
        for top in range(start + max(left - start, 0) // DOT_ROWS * DOT_ROWS, stop, DOT_ROWS):
            skipped = start if d >= _BLAS_FROM else top
            if d < _BLAS_FROM:
                for j in range(0, min(_WIDTH, top + DOT_ROWS - left), LINE_WORDS):
                    dot_lines(tile, j, U, top * d, lines, (left + j) * d, d, _WIDTH)
            for i in range(max(top, left + 1), min(top + DOT_ROWS, stop)):
                cosines = tile[i - skipped, : min(_WIDTH, i - left)]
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
    padded = np.zeros((-(-(n + DOT_ROWS) // _WIDTH) * _WIDTH, d))
    padded[:n] = U
    lines = padded[: len(padded) * (d < _BLAS_FROM)].reshape(-1, LINE_WORDS, d).transpose(0, 2, 1).copy()
    return math.fsum(
        _rows(padded, lines, weight, degree, top, min(top + _HEIGHT, n)) for top in range(start, n, _HEIGHT)
    )
