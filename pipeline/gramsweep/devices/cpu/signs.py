"""Which units are active on which inputs, packed into bits."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numba import float32, float64, int64, uint32, uint64

from ..constants import EPS
from .compiled import kernel, reads, writes
from .cores import side_by_side, threads_for
from .simd import LINE_BITS, LINE_WORDS, aligned, bits_above, lowest_bit

PAGE = 4096  # units whose lines, for one strip of inputs, stay in the second-level cache
_SINGLE_ROUNDING = 2.0**-24


@kernel(
    reads(float64, 2),
    reads(float32, 2),
    reads(float64, 2),
    reads(float64, 1),
    writes(uint64, 4),
    writes(uint32, 2),
    int64,
    int64,
    reorder=True,
)
def _pack(
    X: np.ndarray,
    X32: np.ndarray,
    W: np.ndarray,
    lengths: np.ndarray,
    by_unit: np.ndarray,
    by_input: np.ndarray,
    parts: int,
    part: int,
) -> int:
    (m, d), n = X.shape, len(W)
    doubt = np.float32(1.05 * (d + 3) * _SINGLE_ROUNDING)  # the most a float32 product of unit rows is off
    height = 64 if d < 48 else 256
    run = max(LINE_BITS, min(PAGE, (1 << 16) // d // LINE_BITS * LINE_BITS))  # units that stay in the cache
    W32, buffer = np.empty((min(run, n), d), np.float32), np.empty(height * LINE_BITS, np.float32)
    column = np.empty(LINE_BITS, np.uint32)
    kinks = 0
    for start in range(part * run, n, parts * run):
        stop = min(start + run, n)
        for k in range(start, stop):
            source, target, factor = W[k], W32[k - start], 1 / lengths[k]
            for c in range(d):
                target[c] = source[c] * factor
        for left in range(0, m, LINE_BITS):
            inputs = X32[left : left + LINE_BITS]
            width = len(inputs)
            for top in range(start, stop, height):
                units = W32[top - start : min(top + height, stop) - start]
                products = buffer[: len(units) * width].reshape(len(units), width)
                np.dot(units, inputs.T, products)
                lines = by_unit[top // PAGE, left // LINE_BITS, top % PAGE :]
                for k in range(len(units)):
                    for word in range(width // 64):
                        active = bits_above(products, k * width + 64 * word, doubt)
                        unsure = bits_above(products, k * width + 64 * word, -doubt) ^ active
                        real = m - left - 64 * word
                        if real < 64:
                            unsure &= (np.uint64(1) << np.uint64(real)) - np.uint64(1)
                        while unsure:
                            bit = lowest_bit(unsure)
                            unsure &= unsure - np.uint64(1)
                            exact, kink = 0.0, d * EPS * lengths[top + k]
                            for c in range(d):
                                exact += X[left + 64 * word + bit, c] * W[top + k, c]
                            kinks += abs(exact) <= kink
                            products[k, 64 * word + bit] = exact > kink
                            active |= np.uint64(exact > kink) << np.uint64(bit)
                        lines[k, word] = active
                for first in range(0, len(units), 32):
                    column[:] = 0
                    for k in range(first, min(first + 32, len(units))):
                        flag, row = np.uint32(1 << (k - first)), products[k]
                        for i in range(width):
                            column[i] |= flag if row[i] > 0 else np.uint32(0)
                    for i in range(min(width, m - left)):
                        by_input[left + i, (top + first) // 32] = column[i]
    return kinks


def single_precision(X: np.ndarray) -> np.ndarray:
    """X in float32, with zero rows added to fill the last word of bits."""
    padded = np.zeros((-(-len(X) // 64) * 64, X.shape[1]), np.float32)
    padded[: len(X)] = X
    return padded


class Signs(NamedTuple):
    """Where w·x > 0, in bits."""

    by_unit: np.ndarray  # (page of units, strip of inputs, unit, word). The last unit of each page is all zeros
    by_input: np.ndarray  # (input, word): the same bits, transposed. The last input is all zeros
    kinks: int  # how many products were zero to rounding. They are marked inactive


def pack_signs(X: np.ndarray, X32: np.ndarray, W: np.ndarray, lengths: np.ndarray) -> Signs:
    """The signs for unit inputs. Products are float32, redone in float64 where in doubt."""
    m, n = len(X), len(W)
    by_unit = aligned(-(-n // PAGE), -(-m // LINE_BITS), min(n, PAGE) + 1, LINE_WORDS, dtype=np.uint64)
    by_input = np.zeros((m + 1, -(-n // 64)), np.uint64)
    threads = threads_for(m * n * (4e-10 + 2e-11 * X.shape[1]))
    pack = partial(_pack, X, X32, W, lengths, by_unit, by_input.view(np.uint32), threads)
    return Signs(by_unit, by_input, sum(side_by_side(pack, range(threads), threads)))
