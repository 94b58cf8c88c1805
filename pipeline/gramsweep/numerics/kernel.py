"""The infinite-width kernel k(x, y) = E σ′(w·x)σ′(w·y), compiled for the CPU (equation 97, corrected)."""

import math

import numpy as np
from numba import boolean, float64, int64

from .compiled import helper, kernel, reads, writes
from .moments import ARCCOS, NEAR_PARALLEL_ENTRY, NEAR_PARALLEL_TERM

_TILE = 256


@helper
def _relu(cosine: float) -> float:
    """(π − θ)/(2π), free of branches and library calls so that loops over it vectorise."""
    x = min(abs(cosine), 1.0)
    square, c = x * x, ARCCOS
    # Estrin's scheme: Horner's is one long chain of dependent operations.
    series = (c[16] + x * c[17]) + square * (c[18] + x * c[19])
    for i in range(12, -1, -4):
        series = series * (square * square) + ((c[i] + x * c[i + 1]) + square * (c[i + 2] + x * c[i + 3]))
    turn = math.sqrt(1.0 - x) * series
    return 0.5 - turn if cosine >= 0 else turn


@helper
def _relu_of_vectors(x: np.ndarray, y: np.ndarray) -> float:
    apart = together = 0.0
    for i in range(len(x)):
        apart += (x[i] - y[i]) ** 2
        together += (x[i] + y[i]) ** 2
    return math.atan2(math.sqrt(together), math.sqrt(apart)) / math.pi


@helper
def fill_kernel(cosines: np.ndarray, d: int, degree: int, out: np.ndarray, previous: np.ndarray) -> None:
    """Write k at each cosine to `out`, by J[n+1] = (2n+1)·cos·J[n] + n²·sin²·J[n−1]."""
    size = len(cosines)
    for j in range(size):
        out[j] = _relu(cosines[j])
    if degree == 1:
        return
    scale = degree**2
    for j in range(size):
        cosine = cosines[j]
        sine = math.sqrt(max((1 - cosine) * (1 + cosine), 0.0))
        previous[j] = scale * out[j]
        out[j] = (sine * (0.5 / math.pi) + cosine * out[j]) * (scale / d)
    for n in range(1, degree - 1):
        first, second = (2 * n + 1) / (d + 2 * n), n * n / ((d + 2 * n) * (d + 2 * n - 2))
        for j in range(size):
            cosine, current = cosines[j], out[j]
            out[j] = first * cosine * current + second * (1 - cosine) * (1 + cosine) * previous[j]
            previous[j] = current


@helper
def _sharpen(cosines: np.ndarray, x: np.ndarray, Y: np.ndarray, near: float, out: np.ndarray) -> None:
    """Redo ReLU's k(x, Y[j]) from the vectors where they are nearly parallel."""
    found = 0
    for j in range(len(cosines)):
        found += abs(cosines[j]) > near
    if found:
        for j in range(len(cosines)):
            if abs(cosines[j]) > near:
                out[j] = _relu_of_vectors(x, Y[j])


@kernel(reads(float64, 2), int64, int64, writes(float64, 2), reorder=True)
def _values(cosines: np.ndarray, d: int, degree: int, out: np.ndarray) -> None:
    scratch = np.empty(cosines.shape[1])
    for i in range(len(cosines)):
        fill_kernel(cosines[i], d, degree, out[i], scratch)


def kernel_values(cosines: np.ndarray, d: int, degree: int) -> np.ndarray:
    """k at each entry of a C-contiguous matrix of cosines. For ReLU, it is good to 1e-8 near ±1."""
    out = np.empty(cosines.shape)
    _values(cosines, d, degree, out)
    return out


@kernel(reads(float64, 2), reads(float64, 2), reads(float64, 2), int64, boolean, writes(float64, 2), reorder=True)
def _matrix(X: np.ndarray, Y: np.ndarray, K: np.ndarray, degree: int, lower: bool, out: np.ndarray) -> None:
    scratch = np.empty(len(Y))
    for i in range(len(X)):
        cosines = K[i, : i + 1 if lower else len(Y)]
        fill_kernel(cosines, X.shape[1], degree, out[i], scratch)
        if degree == 1:
            _sharpen(cosines, X[i], Y, NEAR_PARALLEL_ENTRY, out[i])


def kernel_matrix(X: np.ndarray, K: np.ndarray, degree: int, Y: np.ndarray | None = None) -> np.ndarray:
    """k between the unit rows of X and Y, whose cosines are K. Without Y, X's own, in a lower triangle."""
    out = np.zeros(K.shape)
    _matrix(X, X if Y is None else Y, K, degree, Y is None, out)
    return out


@kernel(reads(float64, 2), reads(float64, 1), int64, int64, int64, reorder=True)
def _pair_rows(U: np.ndarray, weight: np.ndarray, degree: int, start: int, stop: int) -> float:
    products = np.empty((stop - start) * _TILE)
    values, scratch = np.empty(_TILE), np.empty(_TILE)
    totals = np.zeros(stop - start)
    for left in range(0, stop, _TILE):
        V = U[left : min(left + _TILE, stop)]
        tile = products[: (stop - start) * len(V)].reshape(stop - start, len(V))
        np.dot(U[start:stop], V.T, tile)
        for i in range(max(start, left + 1), stop):
            cosines = tile[i - start, : min(len(V), i - left)]
            fill_kernel(cosines, U.shape[1], degree, values, scratch)
            if degree == 1:
                _sharpen(cosines, U[i], V, NEAR_PARALLEL_TERM, values)
            weights, total = weight[left:], 0.0
            for j in range(len(cosines)):
                total += weights[j] * values[j] * values[j]
            totals[i - start] += weight[i] * total
    return totals.sum()


def pair_sum(U: np.ndarray, weight: np.ndarray, degree: int, start: int) -> float:
    """Σ weight[i]·weight[j]·k(U[i], U[j])² over i ≥ start and j < i, for unit or zero rows."""
    height = 64 if U.shape[1] < 32 else _TILE
    return math.fsum(
        _pair_rows(U, weight, degree, top, min(top + height, len(U))) for top in range(start, len(U), height)
    )
