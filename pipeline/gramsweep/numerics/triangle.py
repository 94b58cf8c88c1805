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


def describe(backend: Backend, m: int, block: Callable[[tuple[slice, slice]], Array]) -> Triangle:
    """Describe an m×m matrix, of which `block` gives any part."""
    xp, height, parts = backend.xp, max(16, backend.SCRATCH // 32 // m), []
    for top in range(0, m, height):
        bottom = min(top + height, m)
        rows = abs(block((slice(top, bottom), slice(bottom))))
        diagonal = rows.diagonal(top).copy()
        rows[:, top:] = xp.tril(rows[:, top:], -1)
        largest = rows.max(1)
        rows *= rows
        parts.append(xp.stack([largest, rows.sum(1), (rows * rows).sum(1), diagonal]))
    largest, squares, fourths, diagonal = backend.to_host(xp.concatenate(parts, 1))
    running_max = np.maximum.accumulate
    return Triangle(running_max(largest), squares.cumsum(), fourths.cumsum(), running_max(diagonal))
