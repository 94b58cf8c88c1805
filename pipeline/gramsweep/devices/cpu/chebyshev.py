"""Evaluating a table of a kernel against the angle, which model/table.py makes."""

import math

import numpy as np
from numba import float64

from ..constants import NEAR_PARALLEL_ENTRY
from .compiled import kernel, reads, writes
from .infinite import squared_distance

AT_ONCE = 8  # terms of the middle's series that one pass takes in
REACH = math.sqrt(1 + NEAR_PARALLEL_ENTRY) - math.sqrt(1 - NEAR_PARALLEL_ENTRY)


@kernel(reads(float64, 1), reads(float64, 2), reorder=True)
def middle(series: np.ndarray, K: np.ndarray) -> tuple[np.ndarray, int]:
    """A Chebyshev series in (√(1 + K) − √(1 − K))/REACH, and the number of cosines that lie beyond it."""
    width, values, beyond = K.shape[1], np.empty(K.shape), 0
    doubled, last, before = np.empty(width), np.empty(width), np.empty(width)
    for i in range(len(K)):
        cosines, out = K[i], values[i]
        for j in range(width):
            beyond += abs(cosines[j]) > NEAR_PARALLEL_ENTRY
            doubled[j] = (math.sqrt(abs(1 + cosines[j])) - math.sqrt(abs(1 - cosines[j]))) * (2 / REACH)
            last[j] = before[j] = 0.0
        for k in range(len(series) - AT_ONCE, -1, -AT_ONCE):
            c0, c1, c2, c3, c4, c5, c6, c7 = series[k : k + AT_ONCE]
            for j in range(width):  # Clenshaw's recurrence
                z, p, q = doubled[j], last[j], before[j]
                q = z * p + (c7 - q)
                p = z * q + (c6 - p)
                q = z * p + (c5 - q)
                p = z * q + (c4 - p)
                q = z * p + (c3 - q)
                p = z * q + (c2 - p)
                q = z * p + (c1 - q)
                last[j], before[j] = z * q + (c0 - p), q
        for j in range(width):
            out[j] = last[j] - doubled[j] / 2 * before[j]
    return values, beyond


@kernel(reads(float64, 3), reads(float64, 1), *[reads(float64, 2)] * 3, writes(float64, 2))
def ends(
    pieces: np.ndarray, poles: np.ndarray, K: np.ndarray, X: np.ndarray, Y: np.ndarray, values: np.ndarray
) -> None:
    """Fill in the values at the cosines beyond the middle, from the distances between the unit rows.

    pieces[0, k] is a Chebyshev series over the distances ‖x − y‖ from 2^(−k−3) to twice that, and pieces[1, k] the
    same for ‖x + y‖. `poles` has the two values at no distance.
    """
    shortest = 2.0 ** (-pieces.shape[1] - 2)
    for i in range(len(K)):
        for j in range(K.shape[1]):
            if abs(K[i, j]) > NEAR_PARALLEL_ENTRY:
                opposite = K[i, j] < 0
                distance = math.sqrt(squared_distance(X[i], Y[j], -1.0 if opposite else 1.0))
                mantissa, exponent = math.frexp(max(distance, shortest))
                series, z, p, q = pieces[int(opposite), -exponent - 2], 8 * mantissa - 6, 0.0, 0.0
                for k in range(len(series) - 1, -1, -1):
                    p, q = z * p + (series[k] - q), p
                values[i, j] = p - z / 2 * q if distance else poles[int(opposite)]
