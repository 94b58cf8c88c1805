"""Exact counts of the units active on both of two inputs, on the CPU.

Two nearby inputs differ on few units. So a row of counts is kept as its difference from the row of
the nearest earlier input, its parent: each unit that turns on adds its line of input bits, and each
that turns off takes it away. Rows are made whole once, at the end. An input with no near parent
starts from nothing, and still visits only the half of the units that are active on it.
"""

import math

import numpy as np
from numba import boolean, float64, int32, int64, uint64

from .compiled import helper, kernel, reads, writes
from .signs import PAGE, aligned_words, pack_signs, single_precision
from .simd import LINE_BITS, LINE_WORDS, PLANES, add_counters, bit_count, line_adder, lowest_bit

_MOST_UNITS = (2 ** (PLANES - 1) - 1) // PAGE * PAGE  # what the signed bit-sliced counters can hold
_COUNTER_WORDS = PLANES * LINE_WORDS
_MANY, _FEW = 64, 16  # lines taken in at once; lists are padded with a blank line to a multiple of the second
_add_many, _add_few, _take_many, _take_few = (
    line_adder(count, subtract) for subtract in (False, True) for count in (_MANY, _FEW)
)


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
def _list_bits(bits: np.ndarray, wanted: int, unwanted: int, stop: int, picks: np.ndarray, end: int) -> int:
    """Append the line offsets of the bits set from the word `bits[wanted]` on, and not from `bits[unwanted]`."""
    found = 0
    for w in range(stop):
        found += bit_count(bits[np.uint64(wanted + w)] & ~bits[np.uint64(unwanted + w)])
    # Branches are dear, so write more entries than nearly any word has. The surplus is overwritten.
    mean = found / stop
    fours = int(mean + 1.5 * math.sqrt(mean)) // 4 + 1
    for w in range(stop):
        word = bits[np.uint64(wanted + w)] & ~bits[np.uint64(unwanted + w)]
        at, end, left = np.uint64(end), end + bit_count(word), fours
        while left > 0 or word:
            for step in range(4):
                picks[at + np.uint64(step)] = (64 * w + lowest_bit(word)) * LINE_WORDS
                word &= word - np.uint64(1)
            at += np.uint64(4)
            left -= 1
    return end


@kernel(reads(uint64, 4), reads(uint64, 2), reads(int64, 1), writes(uint64, 3), writes(int32, 2), boolean)
def _add_differences(
    by_unit: np.ndarray,
    by_input: np.ndarray,
    parents: np.ndarray,
    planes: np.ndarray,
    differences: np.ndarray,
    lower: bool,
) -> None:
    m, height, words, blank = len(parents), planes.shape[1], by_input.shape[1], by_unit.shape[2] - 1
    picks = np.empty(height * (blank + 2 * _FEW) + 128, np.uint16)
    edges = np.zeros(2 * height + 1, np.int64)
    bits = by_input.ravel()
    for top in range(0, m, LINE_BITS):
        rows, strips = min(LINE_BITS, m - top), top // LINE_BITS + 1 if lower else by_unit.shape[1]
        for page in range(len(by_unit)):
            start = page * PAGE // 64
            stop = min(PAGE // 64, words - start)
            for r in range(rows):
                parent = parents[top + r] if parents[top + r] >= 0 else m
                own, inherited = (top + r) * words + start, parent * words + start
                for side in range(2 * r, 2 * r + 2):
                    end = _list_bits(bits, own, inherited, stop, picks, edges[side])
                    for at in range(end, end + _FEW):
                        picks[at] = blank * LINE_WORDS
                    edges[side + 1] = -(-end // _FEW) * _FEW
                    own, inherited = inherited, own
            for strip in range(strips):
                table = (page * by_unit.shape[1] + strip) * (blank + 1) * LINE_WORDS
                for r in range(rows):
                    at = (strip * height + r) * _COUNTER_WORDS
                    first, middle, last = edges[2 * r], edges[2 * r + 1], edges[2 * r + 2]
                    for pick in range(first, middle - _MANY + 1, _MANY):
                        _add_many(planes, at, by_unit, table, picks, pick)
                    for pick in range(middle - (middle - first) % _MANY, middle, _FEW):
                        _add_few(planes, at, by_unit, table, picks, pick)
                    for pick in range(middle, last - _MANY + 1, _MANY):
                        _take_many(planes, at, by_unit, table, picks, pick)
                    for pick in range(last - (last - middle) % _MANY, last, _FEW):
                        _take_few(planes, at, by_unit, table, picks, pick)
        for strip in range(strips):
            for r in range(rows):
                at = (top + r) * differences.shape[1] + strip * LINE_BITS
                wanted = (top + r) // 64 + 1 if lower else differences.shape[1] // 64
                for w in range(min(LINE_WORDS, wanted - strip * LINE_WORDS)):
                    add_counters(differences, at + 64 * w, planes, (strip * height + r) * _COUNTER_WORDS + w)
                for w in range(_COUNTER_WORDS):
                    planes[strip, r, w] = 0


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
        _add_differences(by_unit, by_input, self._inputs.parents, self._planes, self._counts, True)
        return True

    def finish(self, totals: list[np.ndarray]) -> None:
        """Add the counts to the lower triangle of each of `totals`. The counter is then spent."""
        _inherit(self._counts, self._inputs.parents)
        for total in totals:
            _add_lower(self._counts, total)


class CrossCounter:
    """Counts between two blocks of inputs, from signs that were packed for each."""

    def __init__(self, rows: Inputs, columns: Inputs) -> None:
        self._parents, self._width = rows.parents, len(columns.X)
        self._counts = np.zeros((len(rows.X), len(columns.X32)), np.int32)
        self._planes = aligned_words(-(-self._width // LINE_BITS), min(len(rows.X), LINE_BITS), _COUNTER_WORDS)

    def add(self, rows_by_input: np.ndarray, columns_by_unit: np.ndarray) -> None:
        _add_differences(columns_by_unit, rows_by_input, self._parents, self._planes, self._counts, False)

    def finish(self) -> np.ndarray:
        for row, parent in zip(self._counts, self._parents.tolist(), strict=True):
            if parent >= 0:
                row += self._counts[parent]
        return self._counts[:, : self._width]
