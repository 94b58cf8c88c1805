"""Statistics of a symmetric matrix's entries."""

from typing import NamedTuple

import numpy as np

from ..devices import Array, Backend


class EntryStats(NamedTuple):
    """All are in multiples of `unit`, which keeps the powers within the range of floats."""

    largest: float  # max |A_ij| over i > j, or 0
    squares: float  # Σ A_ij² over i > j
    fourths: float  # Σ A_ij⁴ over i > j
    diagonal: float  # max |A_ii|
    unit: float


def row_stats(backend: Backend, block: Array, diagonal: int | None) -> Array:
    """Those four figures for each row of a block, whose first row meets the diagonal at that column, if at all."""
    xp, rows = backend.xp, abs(block)
    on_diagonal = xp.zeros(len(rows))
    if diagonal is not None:
        on_diagonal = rows.diagonal(diagonal).copy()
        rows[:, diagonal:] = xp.tril(rows[:, diagonal:], -1)
    largest = rows.max(1)
    rows *= rows
    return xp.stack([largest, rows.sum(1), (rows * rows).sum(1), on_diagonal])


def merged_stats(figures: np.ndarray) -> list[float]:
    """The four figures of several rows, or of several parts of a matrix, taken together."""
    largest, squares, fourths, diagonal = figures
    return [float(largest.max()), float(squares.sum()), float(fourths.sum()), float(diagonal.max())]


def numbered_diagonal(rows: np.ndarray, first: int) -> np.ndarray:
    """Each of some whole rows' number, beside its entry on the diagonal."""
    return np.c_[first + np.arange(len(rows)), rows.diagonal(first)]


def least_of_pairs(rows: np.ndarray, first: int, diagonal: np.ndarray) -> np.ndarray:
    """The least eigenvalue of any 2×2 principal submatrix of which one of these rows is the later."""
    least = np.inf
    for i, row in enumerate(rows, first):
        means, halves = (diagonal[:i] + diagonal[i]) / 2, (diagonal[:i] - diagonal[i]) / 2
        least = (means - np.hypot(halves, row[:i])).min(initial=least)
    return np.array(min(least, diagonal.max()))


def centering(row_sums: np.ndarray) -> np.ndarray:
    """s, such that A_ij − s_i − s_j has rows and columns that sum to 0."""
    means = row_sums / len(row_sums)
    return means - means.mean() / 2


def squares(block: np.ndarray, top: int, left: int, shifts: np.ndarray) -> float:
    """A block's part of Σ(A_ij − s_i − s_j)². It is changed, and what it has above the diagonal is not read."""
    block -= shifts[top : top + len(block), None]
    block -= shifts[left : left + block.shape[1]]
    corner = block[:, top - left :]
    corner[:] = np.tril(corner)
    return float(2 * np.vdot(block, block) - np.vdot(corner.diagonal(), corner.diagonal()))
