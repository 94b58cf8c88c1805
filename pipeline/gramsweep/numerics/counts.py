"""Exact counts of the units active on both of two inputs, on the CPU.

Two nearby inputs differ on few units. So a row of counts is kept as its difference from the row of
the nearest earlier input, its parent: each unit that turns on adds its line of input bits, and each
that turns off takes it away. Rows are made whole once, at the end. An input with no near parent
starts from nothing, and still visits only the half of the units that are active on it.
"""

import numpy as np
from numba import float64, int32, int64, uint64

from .compiled import helper, kernel, reads, writes
from .signs import PAGE, aligned_words, pack_signs, single_precision
from .simd import LINE_BITS, LINE_WORDS, PLANES, ROUND, add_counters, add_lines, bit_count, lowest_bit

_MOST_UNITS = (2 ** (PLANES - 1) - 1) // PAGE * PAGE  # what the signed bit-sliced counters can hold
_COUNTER_WORDS = PLANES * LINE_WORDS


@kernel(reads(float64, 2), int64)
def _parents(K: np.ndarray, m: int) -> np.ndarray:
    parents = np.full(m, -1)
    for i in range(m):
        nearest = 0.0
        for j in range(i):
            if K[i, j] > nearest:
                nearest, parents[i] = K[i, j], j
    return parents


@helper
def _list_bits(wanted: np.ndarray, unwanted: np.ndarray, picks: np.ndarray, end: int, blank: int) -> int:
    """Append the line offsets of the bits in `wanted` and not in `unwanted`, padded to whole rounds."""
    for w in range(len(wanted)):
        word = wanted[w] & ~unwanted[w]
        at, end = np.uint64(end), end + bit_count(word)
        # Eight at a time, whether there or not: surplus entries are overwritten, and branches are dear.
        while True:
            for step in range(8):
                picks[at + np.uint64(step)] = (64 * w + lowest_bit(word)) * LINE_WORDS
                word &= word - np.uint64(1)
            if not word:
                break
            at += np.uint64(8)
    picks[end : end + ROUND] = blank
    return -(-end // ROUND) * ROUND


@kernel(reads(uint64, 4), reads(uint64, 2), reads(int64, 1), writes(uint64, 3), writes(int32, 2))
def _add_differences(
    by_unit: np.ndarray,
    by_input: np.ndarray,
    parents: np.ndarray,
    planes: np.ndarray,
    differences: np.ndarray,
) -> None:
    m, height, units = len(by_input), planes.shape[1], by_unit.shape[2] - 1
    picks = np.empty(height * (units + 2 * ROUND) + ROUND, np.uint16)
    edges = np.zeros(2 * height + 1, np.int64)
    nothing = np.zeros(PAGE // 64, np.uint64)
    for top in range(0, m, LINE_BITS):
        rows, strips = min(LINE_BITS, m - top), top // LINE_BITS + 1
        for page in range(len(by_unit)):
            words = slice(page * PAGE // 64, (page + 1) * PAGE // 64)
            for r in range(rows):
                own, parent = by_input[top + r][words], parents[top + r]
                inherited = by_input[parent][words] if parent >= 0 else nothing
                edges[2 * r + 1] = _list_bits(own, inherited, picks, edges[2 * r], units * LINE_WORDS)
                lost = inherited[: len(own)]
                edges[2 * r + 2] = _list_bits(lost, own, picks, edges[2 * r + 1], units * LINE_WORDS)
            for strip in range(strips):
                table = by_unit[page, strip]
                for r in range(rows):
                    counters = planes[strip, r]
                    # Subtracting is adding between two inversions: ~(~a + b) = a − b.
                    for side in range(2 * r, 2 * r + 2):
                        for first in range(edges[side], edges[side + 1], ROUND):
                            add_lines(counters, 0, table, 0, picks, first)
                        for w in range(_COUNTER_WORDS):
                            counters[w] = ~counters[w]
        for strip in range(strips):
            for r in range(rows):
                counters, row = planes[strip, r], differences[top + r]
                for w in range(min(LINE_WORDS, (top + r) // 64 + 1 - strip * LINE_WORDS)):
                    add_counters(row, strip * LINE_BITS + 64 * w, counters, w)
                counters[:] = 0


@kernel(writes(int32, 2), reads(int64, 1))
def _inherit(counts: np.ndarray, parents: np.ndarray) -> None:
    """Turn the lower triangle from differences into counts."""
    for i in range(len(counts)):
        parent = parents[i]
        if parent >= 0:
            row, above = counts[i], counts[parent]
            for j in range(parent + 1):
                row[j] += above[j]
            for j in range(parent + 1, i + 1):
                row[j] += counts[j, parent]


@kernel(reads(int32, 2), writes(float64, 2))
def _add_lower(counts: np.ndarray, total: np.ndarray) -> None:
    for i in range(len(counts)):
        source, target = counts[i], total[i]
        for j in range(i + 1):
            target[j] += source[j]


class Inputs:
    """What counting needs to know of the unit rows X, whose cosines lead K, whatever the weights."""

    def __init__(self, X: np.ndarray, K: np.ndarray) -> None:
        self.X, self.X32, self.parents = X, single_precision(X), _parents(K, len(X))


class Counter:
    """Counts co-activations over fewer than 2³¹ units, given in any number of parts."""

    batch = _MOST_UNITS

    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        m = len(inputs.X)
        self._counts = np.zeros((m, len(inputs.X32)), np.int32)
        self._planes = aligned_words(-(-m // LINE_BITS), min(m, LINE_BITS), _COUNTER_WORDS)

    def add(self, U: np.ndarray, unless_kinked: bool) -> bool:
        """Count at most `batch` unit rows, kinks as inactive. Say whether they were counted."""
        by_unit, by_input, kinks = pack_signs(self._inputs.X, self._inputs.X32, U)
        if kinks and unless_kinked:
            return False
        _add_differences(by_unit, by_input, self._inputs.parents, self._planes, self._counts)
        return True

    def finish(self, totals: list[np.ndarray]) -> None:
        """Add the counts to the lower triangle of each of `totals`. The counter is then spent."""
        _inherit(self._counts, self._inputs.parents)
        for total in totals:
            _add_lower(self._counts, total)
