"""Statistics of the entries below the diagonal, for every leading block at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .backend import Array, Backend


class Triangle(NamedTuple):
    """Entry m − 1 of each array describes the leading m×m block."""

    largest: np.ndarray  # max |A_ij| over i > j, or 0
    squares: np.ndarray  # Σ A_ij² over i > j
    fourths: np.ndarray  # Σ A_ij⁴ over i > j
    diagonal: np.ndarray  # max |A_ii|


def by_row(backend: Backend, block: Array, diagonal: int | None) -> Array:
    """A Triangle's four figures for each row of a block. Its first row meets the diagonal at that column, if at all."""
    xp, rows = backend.xp, abs(block)
    on_diagonal = xp.zeros(len(rows))
    if diagonal is not None:
        on_diagonal = rows.diagonal(diagonal).copy()
        rows[:, diagonal:] = xp.tril(rows[:, diagonal:], -1)
    largest = rows.max(1)
    rows *= rows
    return xp.stack([largest, rows.sum(1), (rows * rows).sum(1), on_diagonal])


def running(figures: np.ndarray) -> Triangle:
    """Accumulate the figures of successive parts."""
    largest, squares, fourths, diagonal = figures
    return Triangle(np.maximum.accumulate(largest), squares.cumsum(), fourths.cumsum(), np.maximum.accumulate(diagonal))


def merged(figures: np.ndarray) -> np.ndarray:
    """The four figures of all the parts together."""
    return np.array(running(figures))[:, -1]


def describe(backend: Backend, m: int, block: Callable[[tuple[slice, slice]], Array]) -> Triangle:
    """Describe an m×m matrix, of which `block` gives any part."""
    height, parts = max(16, backend.SCRATCH // 32 // m), []
    for top in range(0, m, height):
        bottom = min(top + height, m)
        parts.append(by_row(backend, block((slice(top, bottom), slice(bottom))), top))
    return running(backend.to_host(backend.xp.concatenate(parts, 1)))
