"""A symmetric matrix times a few vectors. BLAS repacks a large one twice over, which takes longer than the sums."""

from functools import partial

import numpy as np
from numba import float64, int64

from .compiled import kernel, reads, writes
from .cores import side_by_side, threads_for
from .lapack import add_symmetric
from .simd import DOT_ROWS, LINE_WORDS, add_dots, aligned

TILED_FROM = 3000  # rows; a smaller matrix stays in the cache, where BLAS is as fast
_HEIGHT, _WIDTH = 8 * DOT_ROWS, 64 * DOT_ROWS  # of a tile, which stays in the second-level cache


@kernel(reads(float64, 1), int64, int64, int64, int64, reads(float64, 3), writes(float64, 3))
def _apply(tile: np.ndarray, top: int, left: int, height: int, width: int, V: np.ndarray, out: np.ndarray) -> None:
    """Add the products of a tile, and of its mirror image."""
    for group in range(len(V)):
        rows, columns = (group * V.shape[1] + top) * LINE_WORDS, (group * V.shape[1] + left) * LINE_WORDS
        for i in range(0, height, DOT_ROWS):
            add_dots(out, rows + i * LINE_WORDS, tile, i * _WIDTH, V, columns, width, (_WIDTH, 1))
        for j in range(0, width, DOT_ROWS):
            add_dots(out, columns + j * LINE_WORDS, tile, j, V, rows, height, (1, _WIDTH))


@kernel(reads(float64, 2), int64, reads(float64, 3), int64, int64, writes(float64, 3))
def _add_strips(A: np.ndarray, m: int, V: np.ndarray, parts: int, part: int, out: np.ndarray) -> None:
    tile = np.zeros(_HEIGHT * _WIDTH)
    for top in range(part * _HEIGHT, m, parts * _HEIGHT):
        height = min(_HEIGHT, m - top)
        for left in range(0, top + height, _WIDTH):
            width = min(_WIDTH, top + height - left)
            for i in range(height):
                source, target, diagonal = A[top + i, left:], tile[i * _WIDTH :], top + i - left
                for j in range(width):
                    target[j] = source[j] if j <= diagonal else 0.0
                if 0 <= diagonal < width:
                    target[diagonal] /= 2  # the mirror image brings the other half
            _apply(tile, top, left, height, width, V, out)


def multiply(A: np.ndarray, V: np.ndarray) -> np.ndarray:
    """V times the leading block of A that fits it, from its lower triangle."""
    (count, m), groups = V.shape, -(-len(V) // LINE_WORDS)
    if m < TILED_FROM or not count:
        out = np.zeros((count, m))
        add_symmetric(np.ascontiguousarray(V, float), A, out)()
        return out
    padded = np.zeros((groups * LINE_WORDS, m + DOT_ROWS))
    padded[:count, :m] = V
    lines = aligned(groups, m + DOT_ROWS, LINE_WORDS, dtype=float)
    lines[:] = padded.reshape(groups, LINE_WORDS, -1).transpose(0, 2, 1)
    threads = threads_for(m * m * groups * 4e-10)
    sums = aligned(threads, *lines.shape, dtype=float)
    add = partial(_add_strips, A, m, lines, threads)
    side_by_side(lambda part: add(part, sums[part]), range(threads), threads)
    return np.ascontiguousarray(sums.sum(axis=0).transpose(0, 2, 1).reshape(padded.shape)[:count, :m])
