"""Which units are active on which inputs, packed into bits."""

from functools import cache, partial
from typing import NamedTuple

import numpy as np
from numba import float32, float64, int64, uint64

from ..constants import EPS
from .compiled import CompiledFunction, helper, kernel, reads, writes
from .cores import side_by_side, threads_for
from .simd import BLAS_FROM, DOT_ROWS, LINE_BITS, LINE_WORDS, SINGLE_LANES, aligned, dot_lines, signs_of

PAGE = 4096  # units whose lines, for one strip of inputs, stay in the second-level cache
_SINGLE_ROUNDING = 2.0**-24
_ALL = np.uint64(2**64 - 1)


@helper
def _settle(X: np.ndarray, w: np.ndarray, length: float, products: np.ndarray, doubt: float) -> tuple[np.uint64, int]:
    """A unit's bits for up to 64 inputs, with the products in doubt redone in float64; and how many are kinks."""
    d, active, kinks = len(w), np.uint64(0), 0
    for i in range(len(X)):
        is_active = products[i] > 0
        if abs(products[i]) <= doubt:
            exact, kink = 0.0, d * EPS * length
            for c in range(d):
                exact += X[i, c] * w[c]
            kinks += abs(exact) <= kink
            is_active = exact > kink
        active |= np.uint64(is_active) << np.uint64(i)
    return active, kinks


@kernel(reads(float32, 2), int64, reads(float32, 3), int64, writes(float32, 1))
def _multiply(W32: np.ndarray, top: int, lines: np.ndarray, width: int, products: np.ndarray) -> None:
    """The products of DOT_ROWS units with `width` inputs. On its own, this loop keeps to the registers."""
    d = W32.shape[1]
    for i in range(0, width, SINGLE_LANES):
        dot_lines(products, i, W32, top * d, lines, i * d, d, width)


@kernel(reads(uint64, 4), writes(uint64, 2), int64, int64, int64)
def _transpose(by_unit: np.ndarray, by_input: np.ndarray, left: int, start: int, stop: int) -> None:
    """Copy these units' bits for the strip of inputs from `left` to `by_input`, in squares of 64 by 64."""
    squares, width = np.empty((64, LINE_WORDS), np.uint64), min(LINE_BITS, len(by_input) - 1 - left)
    for top in range(start, stop, 64):
        lines = by_unit[top // PAGE, left // LINE_BITS, top % PAGE :]
        for k in range(64):
            for word in range(LINE_WORDS):
                squares[k, word] = lines[k, word] if top + k < stop else np.uint64(0)
        half, mask = np.uint64(32), np.uint64(0xFFFFFFFF)
        while half:  # swap the two quarters off the diagonal, and then those of each quarter
            for k in range(np.uint64(64)):
                if not k & half:
                    for word in range(LINE_WORDS):
                        change = ((squares[k, word] >> half) ^ squares[k + half, word]) & mask
                        squares[k, word] ^= change << half
                        squares[k + half, word] ^= change
            half >>= np.uint64(1)
            mask ^= mask << half
        for i in range(width):
            by_input[left + i, top // 64] = squares[i % 64, i // 64]


@cache
def _packer(by_blas: bool) -> CompiledFunction:
    """Each way to the products is a kernel of its own, so that a run compiles only the one that it takes."""

    @kernel(
        reads(float64, 2),
        reads(float32, 2),
        reads(float64, 2),
        reads(float64, 1),
        writes(uint64, 4),
        writes(uint64, 2),
        int64,
        int64,
        reorder=True,
    )
    def pack(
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
        height = 256 if by_blas else DOT_ROWS
        run = max(LINE_BITS, min(PAGE, (1 << 16) // d // LINE_BITS * LINE_BITS))  # units that stay in the cache
        W32, products = np.zeros((min(run, n) + DOT_ROWS, d), np.float32), np.empty(height * LINE_BITS, np.float32)
        lines = np.empty((0 if by_blas else LINE_BITS // SINGLE_LANES, d, SINGLE_LANES), np.float32)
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
                for i in range(0 if by_blas else width):
                    for c in range(d):
                        lines[i // SINGLE_LANES, c, i % SINGLE_LANES] = inputs[i, c]
                for top in range(start, stop, height):
                    count = min(height, stop - top)
                    if by_blas:
                        units = W32[top - start : top - start + count]
                        np.dot(units, inputs.T, products[: count * width].reshape(count, width))
                    else:
                        _multiply(W32, top - start, lines, width, products)
                    for k in range(top, top + count):
                        line = by_unit[k // PAGE, left // LINE_BITS, k % PAGE]
                        for word in range(width // 64):
                            at, first = (k - top) * width + 64 * word, left + 64 * word
                            active, unsure = signs_of(products, at, doubt)
                            if unsure:
                                active, found = _settle(X[first : first + 64], W[k], lengths[k], products[at:], doubt)
                                kinks += found
                            line[word] = active & (_ALL >> np.uint64(max(first + 64 - m, 0)))
                _transpose(by_unit, by_input, left, start, stop)
        return kinks

    return pack


def single_precision(X: np.ndarray) -> np.ndarray:
    """X in float32, with its last row repeated to fill the last word of bits. Zero rows would be in doubt."""
    padded = np.empty((-(-len(X) // 64) * 64, X.shape[1]), np.float32)
    padded[: len(X)], padded[len(X) :] = X, X[-1:]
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
    pack = partial(_packer(X.shape[1] >= BLAS_FROM), X, X32, W, lengths, by_unit, by_input, threads)
    return Signs(by_unit, by_input, sum(side_by_side(pack, range(threads), threads)))
