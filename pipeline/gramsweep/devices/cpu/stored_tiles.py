"""Tiles as workers store them, in float64 or in 32-bit fixed point, and products with them.

A Gram matrix's large entries are all of one size, so fixed point keeps six bits more of them than float32 would.
Entries are rounded up or down at random, without bias. Their errors are then independent whatever the inputs are,
which is what lets the solver bound their effect.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numba import float64, int32, int64, uint64

from .compiled import kernel, reads, writes
from .lanczos import random_bits

_BAND = 128  # rows that stay in the cache from one pair of vectors to the next


class StoredTile(NamedTuple):
    """The tile `unit`·`entries`, and the row and column at which it starts. One on the diagonal is halved."""

    entries: np.ndarray
    top: int
    left: int
    unit: float

    @property
    def step(self) -> float:
        """The most that rounding moved an entry."""
        return self.unit if self.entries.dtype == np.int32 else 0.0

    def rough(self) -> np.ndarray:
        """The tile in float32."""
        return np.multiply(self.entries, self.unit, dtype=np.float32)


@kernel(reads(float64, 1), float64, uint64, writes(int32, 1))
def _round(values: np.ndarray, unit: float, seed: np.uint64, out: np.ndarray) -> None:
    factor = 1 / unit
    for i in range(len(values)):
        bits = random_bits(np.uint64(i) + seed)
        out[i] = np.int32(np.floor(values[i] * factor + np.int32(bits >> np.uint64(33)) * 2.0**-31))


def store(tile: np.ndarray, top: int, left: int, dtype: str) -> StoredTile:
    """The same tile always rounds the same way, so one that is made again is the one that was lost."""
    share = 0.5 if top == left else 1.0
    if dtype == "float64":
        return StoredTile(tile, top, left, share)
    unit, entries = max(tile.max(), -tile.min(), 1e-280) / (2**31 - 2), np.empty(tile.shape, np.int32)
    _round(tile.ravel(), unit, hash((top, left)) % 2**64, entries.ravel())
    return StoredTile(entries, top, left, share * unit)


def _multiply(tile: np.ndarray, top: int, left: int, unit: float, V: np.ndarray, out: np.ndarray) -> None:
    """Add a tile's part of V·A, and its mirror image's, to `out`. Sums are float64 whatever the tile is.

    V has an even number of rows. Two of them meet four of the tile's at a time, which is nearly as fast as memory.
    """
    height, width = tile.shape
    last, quarter = height - 1, (height + 3) // 4
    for k in range(0, len(V), 2):
        u, v = V[k][left : left + width], V[k + 1][left : left + width]
        x, y, own, sums = np.zeros(width), np.zeros(width), np.zeros((2, height + 3)), np.zeros((2, height + 3))
        own[:, :height] = V[k : k + 2, top : top + height]
        for i in range(quarter):
            # A row from each quarter makes four unbroken streams. Rows past the end repeat the last, times zero.
            rows = i, i + quarter, i + 2 * quarter, i + 3 * quarter
            a, b, c, d = tile[i], tile[min(rows[1], last)], tile[min(rows[2], last)], tile[min(rows[3], last)]
            ua, ub, uc, ud = own[0, i], own[0, rows[1]], own[0, rows[2]], own[0, rows[3]]
            va, vb, vc, vd = own[1, i], own[1, rows[1]], own[1, rows[2]], own[1, rows[3]]
            xa = xb = xc = xd = ya = yb = yc = yd = 0.0
            for j in range(width):
                p, q, r, s, uj, vj = a[j], b[j], c[j], d[j], u[j], v[j]
                xa, xb, xc, xd = xa + p * uj, xb + q * uj, xc + r * uj, xd + s * uj
                ya, yb, yc, yd = ya + p * vj, yb + q * vj, yc + r * vj, yd + s * vj
                x[j] += p * ua + q * ub + r * uc + s * ud
                y[j] += p * va + q * vb + r * vc + s * vd
            sums[0, i], sums[0, rows[1]], sums[0, rows[2]], sums[0, rows[3]] = xa, xb, xc, xd
            sums[1, i], sums[1, rows[1]], sums[1, rows[2]], sums[1, rows[3]] = ya, yb, yc, yd
        out[k : k + 2, top : top + height] += unit * sums[:, :height]
        out[k, left : left + width] += unit * x
        out[k + 1, left : left + width] += unit * y


_ARGUMENTS = int64, int64, float64, reads(float64, 2), writes(float64, 2)
_MULTIPLY = {np.dtype(str(t)): kernel(reads(t, 2), *_ARGUMENTS, reorder=True)(_multiply) for t in (int32, float64)}


def multiply(tiles: Iterable[StoredTile], V: np.ndarray) -> np.ndarray:
    """These tiles' part of V·A, for vectors as rows."""
    even = np.ascontiguousarray(np.pad(V, ((0, len(V) % 2), (0, 0))))
    out = np.zeros(even.shape)
    for entries, top, left, unit in tiles:
        height = _BAND if len(even) > 2 else len(entries)
        for first in range(0, len(entries), height):
            _MULTIPLY[entries.dtype](entries[first : first + height], top + first, left, unit, even, out)
    return out[: len(V)]


def multiply_roughly(tiles: Iterable[StoredTile], V: np.ndarray) -> np.ndarray:
    """As `multiply`, by float32 matrix products: several times as fast for each of many vectors."""
    out = np.zeros(V.shape, np.float32)
    for tile in tiles:
        block = tile.rough()
        rows, columns = slice(tile.top, tile.top + len(block)), slice(tile.left, tile.left + block.shape[1])
        out[:, columns] += V[:, rows] @ block
        out[:, rows] += V[:, columns] @ block.T
    return out
