"""Exact counts of the units active on both of two inputs, on the CPU.

Two nearby inputs differ on few units. So a row of counts is kept as its difference from the row of
the nearest earlier input, its parent: each unit that turns on adds its line of input bits, and each
that turns off takes it away. Rows are made whole once, at the end. An input with no near parent
starts from nothing, and still visits only the half of the units that are active on it.

With few inputs or few units, listing the differences costs more than it saves, and each pair's bits are counted.
"""

import math
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from numba import boolean, float64, int32, int64, uint64

from ..constants import flipping
from .compiled import helper, kernel, reads, writes
from .cores import side_by_side, threads_for
from .signs import PAGE, Signs, pack_signs, single_precision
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


@kernel(reads(uint64, 4), reads(uint64, 2), reads(int64, 1), writes(int32, 2), boolean, int64)
def _add_strip(
    by_unit: np.ndarray, by_input: np.ndarray, parents: np.ndarray, differences: np.ndarray, lower: bool, top: int
) -> None:
    m, words, blank = len(parents), by_input.shape[1], by_unit.shape[2] - 1
    rows, strips = min(LINE_BITS, m - top), top // LINE_BITS + 1 if lower else by_unit.shape[1]
    picks, edges = np.empty(rows * (blank + 2 * _FEW) + 128, np.uint16), np.zeros(2 * rows + 1, np.int64)
    planes = np.zeros(strips * rows * _COUNTER_WORDS + LINE_WORDS, np.uint64)
    planes, bits = planes[(64 - planes.ctypes.data % 64) // 8 :], by_input.ravel()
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
                at = (strip * rows + r) * _COUNTER_WORDS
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
                add_counters(differences, at + 64 * w, planes, (strip * rows + r) * _COUNTER_WORDS + w)


def _add_differences(
    by_unit: np.ndarray, by_input: np.ndarray, parents: np.ndarray, differences: np.ndarray, lower: bool
) -> None:
    tops = range(0, len(parents), LINE_BITS)
    threads = min(len(tops), threads_for(3e-11 * differences.size * by_input.shape[1]))
    side_by_side(partial(_add_strip, by_unit, by_input, parents, differences, lower), reversed(tops), threads)


@kernel(reads(uint64, 2), writes(float64, 2))
def _add_pairs(by_input: np.ndarray, total: np.ndarray) -> None:
    """Count each pair's common bits into a lower triangle. Words go four at a time, and inputs side by side."""
    m, words = len(total), by_input.shape[1]
    columns, counts = np.zeros((words + 3, m), np.uint64), np.empty(m, np.int64)
    for i in range(m):
        for w in range(words):
            columns[w, i] = by_input[i, w]
    for i in range(m):
        counts[: i + 1] = 0
        for w in range(0, words, 4):
            a, b, c, d = columns[w], columns[w + 1], columns[w + 2], columns[w + 3]
            p, q, r, s = a[i], b[i], c[i], d[i]
            if w + 1 == words:
                for j in range(i + 1):
                    counts[j] += bit_count(a[j] & p)
                break
            for j in range(i + 1):
                counts[j] += bit_count(a[j] & p) + bit_count(b[j] & q) + bit_count(c[j] & r) + bit_count(d[j] & s)
        target = total[i]
        for j in range(i + 1):
            target[j] += np.int32(counts[j])


@kernel(writes(int32, 2), reads(int64, 1), boolean)
def _inherit(counts: np.ndarray, parents: np.ndarray, lower: bool) -> None:
    """Turn differences into counts. In a lower triangle, the rest of a parent's row is found in its column."""
    for i in range(len(counts)):
        parent = parents[i]
        if parent >= 0:
            row, above = counts[i], counts[parent]
            for j in range(parent + 1 if lower else len(row)):
                row[j] += above[j]
            for j in range(parent + 1, i + 1 if lower else 0):
                row[j] += counts[j, parent]


@kernel(reads(int32, 2), writes(float64, 2), boolean)
def _add_counts(counts: np.ndarray, total: np.ndarray, lower: bool) -> None:
    for i in range(len(counts)):
        source, target = counts[i], total[i]
        for j in range(i + 1 if lower else len(target)):
            target[j] += source[j]


class Panel:
    """What counting needs to know of the unit rows X, whatever the weights.

    `cosines()` gives a matrix that leads with theirs. With `keep_signs`, the panel remembers its signs for each batch
    of units, and so must always be given the same ones.
    """

    def __init__(self, X: np.ndarray, cosines: Callable[[], np.ndarray], keep_signs: bool = False) -> None:
        self.X, self.X32, self._cosines = X, single_precision(X), cosines
        self._kept: dict[int, Signs] | None = {} if keep_signs else None

    @cached_property
    def parents(self) -> np.ndarray:
        return _parents(self._cosines(), len(self.X))

    def signs(self, batch: int, W: np.ndarray, lengths: np.ndarray) -> Signs:
        if self._kept is None:
            return pack_signs(self.X, self.X32, W, lengths)
        if batch not in self._kept:
            self._kept[batch] = pack_signs(self.X, self.X32, W, lengths)
        return self._kept[batch]


class Counter:
    """Adds co-activations over fewer than 2³¹ units, given in batches, to each of `totals`.

    They are those between two panels' inputs. For a panel with itself, only lower triangles are filled.
    """

    batch = _MOST_UNITS

    def __init__(self, rows: Panel, columns: Panel, totals: list[np.ndarray]) -> None:
        self._rows, self._columns, self._totals, self._lower = rows, columns, totals, rows is columns
        self._differences: np.ndarray | None = None
        self._batches = 0
        self._last: tuple[Signs, ...] = ()

    def active(self) -> list[np.ndarray]:
        """How many units of the last batch are active on each input, of the rows and of the columns."""
        return [np.bitwise_count(signs.by_input[:-1]).sum(axis=1) for signs in self._last]

    def add(self, W: np.ndarray, lengths: np.ndarray, unless_kinked: bool) -> bool:
        """Count at most `batch` units, kinks as inactive. Say whether they were counted."""
        self._batches, self._last = self._batches + 1, ()
        rows = self._rows.signs(self._batches, W, lengths)
        columns = rows if self._lower else self._columns.signs(self._batches, W, lengths)
        self._last = rows, columns
        if unless_kinked and rows.kinks + columns.kinks:
            return False
        m, d = self._rows.X.shape
        if self._lower and self._differences is None and pairwise_is_faster(m, d, len(W) * len(self._totals)):
            for total in self._totals:
                _add_pairs(rows.by_input, total)
            return True
        if self._differences is None:
            self._differences = np.zeros((m, len(self._columns.X32)), np.int32)
        _add_differences(columns.by_unit, rows.by_input, self._rows.parents, self._differences, self._lower)
        return True

    def finish(self) -> None:
        """Only now are the totals complete. The counter is then spent."""
        if self._differences is not None:
            _inherit(self._differences, self._rows.parents, self._lower)
            for total in self._totals:
                _add_counts(self._differences, total, self._lower)


def pairwise_is_faster(m: int, d: int, n: int) -> bool:
    """Both sides are nanoseconds for each input."""
    return n * m * 2.2e-3 < n * flipping(d) * (2 + m * 2e-3) + 2 * m
