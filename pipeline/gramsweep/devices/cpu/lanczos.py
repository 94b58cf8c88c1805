"""The largest eigenvalue of a symmetric operator, by Lanczos with full reorthogonalisation.

ARPACK does the same job, but restarts, tests for convergence only between restarts, and costs more
per call than a whole small cell. Here the residual is checked as soon as it could be small enough.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import filterfalse
from typing import NamedTuple

import numpy as np
from numba import boolean, float64, int64, typeof

from . import dense
from .compiled import helper, kernel, reads, writes
from .simd import dot_rows, take_rows


@dataclass
class Stored:
    """A matrix on the CPU, or the inverse of one whose Cholesky factor this is. Its iteration is compiled whole."""

    matrix: np.ndarray
    inverse: bool

    def __call__(self, v: np.ndarray) -> np.ndarray:
        return (dense.solve if self.inverse else dense.multiply)(self.matrix, v)


class Tolerance(NamedTuple):
    """A value v is done once its residual is within `relative`·max(v, `scale`), and within `square`·v²."""

    relative: float
    scale: float = 0.0
    square: float = math.inf


_TOLERANCE = typeof(Tolerance(0.0))


@helper
def _top(alpha: np.ndarray, beta: np.ndarray, size: int, sign: float, guess: float) -> tuple[float, float]:
    """The top eigenvalue of `sign` times the tridiagonal matrix, and the residual of its Ritz vector."""
    ceiling = sign * alpha[0] + beta[0]
    for j in range(1, size):
        ceiling = max(ceiling, sign * alpha[j] + beta[j - 1] + beta[j])
    # Newton's method on the determinant falls steadily to the top root from anywhere above it.
    # The pivots are all positive exactly when x is above it.
    x, above = min(guess, ceiling), False
    for _ in range(100 * size):
        pivot, slope, total = x - sign * alpha[0], 1.0, 0.0
        for j in range(1, size):
            if pivot <= 0:
                break
            inverse = 1 / pivot
            total += slope * inverse
            ratio = beta[j - 1] ** 2 * inverse
            pivot, slope = x - sign * alpha[j] - ratio, 1 + ratio * slope * inverse
        if pivot <= 0:
            if above or x == ceiling:
                break
            x = ceiling
            continue
        step, above = 1 / (total + slope / pivot), True
        x -= step
        if step <= 1e-16 * abs(x):
            break
    # The eigenvector grows from its last entry upwards, which is the stable direction.
    below, entry, squares = 0.0, 1.0, 1.0
    for j in range(size - 1, 0, -1):
        below, entry = entry, ((x - sign * alpha[j]) * entry - beta[j] * below) / beta[j - 1]
        squares += entry * entry
    return x, beta[size - 1] / math.sqrt(squares)


@kernel(writes(float64, 2), writes(float64, 1), writes(float64, 1), writes(float64, 1), int64, reorder=True)
def advance(basis: np.ndarray, alpha: np.ndarray, beta: np.ndarray, w: np.ndarray, k: int) -> None:
    """Use up w = operator(basis[k]) to make basis[k + 1], and entry k of the tridiagonal matrix, from zero."""
    m = len(w)
    # The two vectors of the recurrence go first, so that the pass over all of them removes only rounding.
    fours, whole = (k + 1) // 4 * 4, m // 4 * 4
    for turn in range(-min(k + 1, 2), k + 1 - fours):  # below 0 those two; then any that fill no group of four
        index = k + 1 + turn if turn < 0 else fours + turn
        vector, overlap = basis[index], 0.0
        for j in range(m):
            overlap += vector[j] * w[j]
        for j in range(m):
            w[j] -= overlap * vector[j]
        if index == k:
            alpha[k] += overlap
    for a in range(0, fours, 4):
        b, c, d = a + 1, a + 2, a + 3
        p, q, r, s = dot_rows(basis, a * m, w, whole)
        for j in range(whole, m):
            p, q, r, s = p + basis[a, j] * w[j], q + basis[b, j] * w[j], r + basis[c, j] * w[j], s + basis[d, j] * w[j]
        take_rows(basis, a * m, w, whole, (p, q, r, s))
        for j in range(whole, m):
            w[j] -= p * basis[a, j] + q * basis[b, j] + r * basis[c, j] + s * basis[d, j]
        if d == k:
            alpha[k] += s
    squares = 0.0
    for j in range(m):
        squares += w[j] * w[j]
    beta[k] = math.sqrt(squares)
    following, scale = basis[k + 1], 1 / beta[k]
    for j in range(m):
        following[j] = w[j] * scale


@kernel(writes(float64, 2), writes(float64, 2), writes(float64, 1), int64, boolean, _TOLERANCE, reorder=True)
def _extend(
    basis: np.ndarray, state: np.ndarray, w: np.ndarray, k: int, both_ends: bool, tolerance: Tolerance
) -> float:
    """Take in w = operator(basis[k]). Return the extreme Ritz value's size if it is done, and otherwise NaN."""
    alpha, beta, guesses = state[0], state[1], state[2]
    advance(basis, alpha, beta, w, k)
    # A residual seldom falls by two digits in a step, unless the Krylov space runs out.
    if k < guesses[2] and k + 2 < len(basis) and beta[k] > 1e-3 * abs(alpha[0]):
        return math.nan
    largest = reach = -np.inf
    for end in range(1 + both_ends):
        value, residual = _top(alpha, beta, k + 1, 1.0 - 2 * end, guesses[end] if k else np.inf)
        guesses[end] = value + residual
        largest, reach = max(largest, value), max(reach, value + residual)
    allowed = tolerance.relative * max(largest, tolerance.scale)
    if tolerance.square < math.inf:
        allowed = min(allowed, tolerance.square * largest * largest)
    if reach - largest <= allowed:
        return largest
    guesses[2] = k + min(math.log10((reach - largest) / allowed) / 2, 5.0)
    return math.nan


@kernel(reads(float64, 2), boolean, writes(float64, 2), writes(float64, 2), boolean, _TOLERANCE)
def _iterate(
    A: np.ndarray, inverse: bool, basis: np.ndarray, state: np.ndarray, both_ends: bool, tolerance: Tolerance
) -> float:
    for k in range(len(basis) - 1):
        w = dense.solve(A, basis[k]) if inverse else dense.multiply(A, basis[k])
        value = _extend(basis, state, w, k, both_ends, tolerance)
        if not math.isnan(value):
            return value
    return math.nan


@helper
def random_bits(counter: np.uint64) -> np.uint64:
    """SplitMix64's output for an unsigned counter."""
    bits = counter * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    return (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)


@kernel(reads(float64, 1))
def _seeded_by(values: np.ndarray) -> np.ndarray:
    """A random unit vector that changes with every bit of `values`."""
    seed, vector, squares = np.uint64(0), np.empty(len(values)), 0.0
    for bits in values.view(np.uint64):
        seed = random_bits(seed + bits)
    for i in range(len(vector)):
        vector[i] = np.int64(random_bits(seed + np.uint64(i)))
        squares += vector[i] ** 2
    for i in range(len(vector)):  # an array expression would take longer to compile than all the rest
        vector[i] /= math.sqrt(squares)
    return vector


@lru_cache(maxsize=256)
def _probe(m: int) -> np.ndarray:
    return np.random.default_rng(m).standard_normal(m)


def start_vector(operator: Callable[[np.ndarray], np.ndarray], m: int) -> np.ndarray:
    """Where an iteration begins. It misses an eigenvector orthogonal to this, and some input would have one
    for any fixed vector, so the operator itself gives the seed."""
    return _seeded_by(operator(_probe(m)))


def extreme(
    operator: Callable[[np.ndarray], np.ndarray], m: int, tolerance: Tolerance, both_ends: bool, steps: int
) -> float | None:
    """The largest eigenvalue, or with `both_ends` the norm, of a symmetric operator on m entries.

    Its square must be an ordinary float. Returns None if so many steps do not find it.
    """
    steps = min(m, steps)
    basis, state = np.empty((steps + 1, m)), np.zeros((3, max(steps, 3)))
    basis[0] = start_vector(operator, m)
    if isinstance(operator, Stored):
        value = _iterate(operator.matrix, operator.inverse, basis, state, both_ends, tolerance)
    else:
        values = (_extend(basis, state, operator(basis[k]), k, both_ends, tolerance) for k in range(steps))
        value = next(filterfalse(math.isnan, values), math.nan)
    return None if math.isnan(value) else value
