"""The steps of an infinitely wide network, on a tile of pairs of inputs.

The angle between a pair's pre-activations is kept twice, as `apart` = 1 − cos and `together` = 1 + cos, so that each
keeps its digits where it is small. A `root` is the standard deviation of an input's pre-activations.
"""

import math

import numpy as np
from numba import boolean, float64, int64

from ..constants import NEAR_PARALLEL_ENTRY
from .compiled import helper, kernel, reads, writes
from .limit import arcsine_of_root

_READ, _WRITTEN, _VECTOR = reads(float64, 2), writes(float64, 2), reads(float64, 1)


@helper
def _angle(apart: float, together: float) -> float:
    """θ/2π."""
    cosine, gap = (together - apart) / 2, min(apart, together)
    angle = arcsine_of_root(min(cosine * cosine, gap / 2))
    acute = 0.25 - angle if gap > 0.5 else angle + angle
    return acute if cosine >= 0 else 0.5 - acute


@helper
def _arcsine(sine: float, cosine_squared: float) -> float:
    """arcsin/2π, with all its digits near 0 and near ±1."""
    size = abs(sine)
    angle = arcsine_of_root(min(sine * sine, cosine_squared / (2 + 2 * size)))
    return math.copysign(angle if size < 0.5 else 0.25 - 2 * angle, sine)


@helper
def _sine_less_arc(apart: float, together: float, angle: float) -> float:
    """(sin θ − θ·cos θ)/2π, where `angle` is θ/2π. At small angles the two terms cancel, so it takes their series."""
    z = (2 * math.pi * angle) ** 2
    series = angle * z * (1 / 3 - z * (1 / 30 - z * (1 / 840 - z * (1 / 45360))))
    return series if z < 0.01 else math.sqrt(apart * together) / (2 * math.pi) - angle * (together - apart) / 2


@helper
def squared_distance(x: np.ndarray, y: np.ndarray, sign: float) -> float:
    """‖x − sign·y‖²."""
    total = 0.0
    for i in range(len(x)):
        total += (x[i] - sign * y[i]) ** 2
    return total


@kernel(_READ, _READ, _READ, reorder=True)
def angles(K: np.ndarray, X: np.ndarray, Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`apart` and `together` for unit rows with the cosines K; from the rows themselves if they are nearly parallel."""
    apart, together = 1 - K, 1 + K
    for i in range(len(K)):
        row, near = K[i], 0
        for j in range(len(row)):
            near += abs(row[j]) > NEAR_PARALLEL_ENTRY
        for j in range(len(row) if near else 0):
            if abs(row[j]) > NEAR_PARALLEL_ENTRY:
                gap = squared_distance(X[i], Y[j], math.copysign(1.0, row[j])) / 2
                apart[i, j], together[i, j] = (gap, 2 - gap) if row[j] > 0 else (2 - gap, gap)
    return apart, together


@kernel(_READ, _READ, boolean, _READ, _WRITTEN, _WRITTEN, _WRITTEN, reorder=True)
def connect(
    x: np.ndarray,
    y: np.ndarray,
    counts: bool,
    slopes: np.ndarray,
    apart: np.ndarray,
    together: np.ndarray,
    total: np.ndarray,
) -> None:
    """Pass through a layer of weights. The kernel so far, `total`, gains this layer's term if that `counts`.

    x and y have a column for each input: its new root, the weights' and the bias's shares of that, and the factor on
    its `slopes`.
    """
    roots, weighted, biased, factors = y[0], y[1], y[2], y[3]
    for i in range(len(total)):
        root, own_weighted, own_biased, factor = x[0, i] * counts, x[1, i], x[2, i], x[3, i]
        slope, a, t, sums = slopes[i], apart[i], together[i], total[i]
        for j in range(len(sums)):
            cosine = own_weighted * weighted[j] * (t[j] - a[j]) / 2 + own_biased * biased[j]
            sums[j] = sums[j] * (slope[j] * factor * factors[j]) + root * roots[j] * cosine
        for j in range(len(sums)):
            unlike = ((own_weighted - weighted[j]) ** 2 + (own_biased - biased[j]) ** 2) / 2
            a[j] = unlike + own_weighted * weighted[j] * a[j]
            t[j] = unlike + own_weighted * weighted[j] * t[j] + 2 * own_biased * biased[j]


# Rectifiers turn the angles in place, whatever the roots, and give E σ′σ′ over its value at no angle.


@kernel(float64, _WRITTEN, _WRITTEN)
def two_slopes(leak: float, apart: np.ndarray, together: np.ndarray) -> np.ndarray:
    """For the slope `leak` below 0, and 1 above: cos gains bend·(sin θ − θ·cos θ)/2π, and E σ′σ′ is 1 − bend·θ/2π."""
    slopes, bend = np.empty(apart.shape), 2 * (1 - leak) ** 2 / (1 + leak * leak)
    a, t, out = apart.ravel(), together.ravel(), slopes.ravel()
    for j in range(len(a)):
        flipped = leak == -1 and a[j] > t[j]  # |u| cannot tell y from −y, so these two come out nearly parallel
        near, far = (t[j], a[j]) if flipped else (a[j], t[j])
        angle = _angle(near, far)
        out[j] = bend * angle - 1 if flipped else 1 - bend * angle
        a[j] = max(near - bend * _sine_less_arc(near, far, angle), 0.0)
        t[j] = max(2 - a[j], 0.0)
    return slopes


@kernel(int64, _WRITTEN, _WRITTEN)
def rectified_power(degree: int, apart: np.ndarray, together: np.ndarray) -> np.ndarray:
    """For max(u, 0)^degree above degree 1, by J[n+1] = (2n+1)·cos·J[n] + n²·sin²·J[n−1], each over its peak."""
    slopes, values = np.empty(apart.shape), np.empty(apart.size)
    a, t, previous = apart.ravel(), together.ravel(), slopes.ravel()
    for j in range(len(a)):
        previous[j] = 2 * _angle(t[j], a[j])
        values[j] = math.sqrt(a[j] * t[j]) / math.pi + previous[j] * (t[j] - a[j]) / 2
    for n in range(1, degree):
        share = n * n / (4 * n * n - 1)
        for j in range(len(a)):
            previous[j], values[j] = values[j], values[j] * (t[j] - a[j]) / 2 + share * a[j] * t[j] * previous[j]
    for j in range(len(a)):
        a[j], t[j] = max(1 - values[j], 0.0), 1 + values[j]
    return slopes


# These give E σσ and E σ′σ′. `y_roots` has one row for all the tile's rows, or one for each.
# In their formulas p and q are the two variances, and c is the covariance.
_closed_form = kernel(_VECTOR, _READ, _READ, _READ)
Pair = tuple[np.ndarray, np.ndarray]


@_closed_form
def erf(x_roots: np.ndarray, y_roots: np.ndarray, apart: np.ndarray, together: np.ndarray) -> Pair:
    """With rest = (1 + 2p)(1 + 2q) − 4c², they are (2/π)·atan2(2c, √rest) and 4/(π√rest)."""
    values, slopes = np.empty(apart.shape), np.empty(apart.shape)
    for i in range(len(apart)):
        x, y, a, t, value, slope = x_roots[i], y_roots[i % len(y_roots)], apart[i], together[i], values[i], slopes[i]
        for j in range(len(a)):
            inverse = 1 / ((1 + 2 * x * x) * (1 + 2 * y[j] * y[j]))
            rest = 1 + 2 * x * x + 2 * y[j] * y[j] + 4 * (x * y[j]) ** 2 * a[j] * t[j]
            value[j] = 4 * _arcsine(x * y[j] * (t[j] - a[j]) * math.sqrt(inverse), rest * inverse)
            slope[j] = (4 / math.pi) / math.sqrt(rest)
    return values, slopes


@_closed_form
def gelu(x_roots: np.ndarray, y_roots: np.ndarray, apart: np.ndarray, together: np.ndarray) -> Pair:
    """With P = (1 + p)(1 + q), rest = P − c², turn = ¼ + atan2(c, √rest)/2π and weight = 1/(2π√rest), they are
    c·turn + weight·(c² + p·q·rest)/P and turn + weight·c·(1/rest + (2 + p + q)/P)."""
    values, slopes = np.empty(apart.shape), np.empty(apart.shape)
    for i in range(len(apart)):
        x, y, a, t, value, slope = x_roots[i], y_roots[i % len(y_roots)], apart[i], together[i], values[i], slopes[i]
        for j in range(len(a)):
            inverse, both = 1 / ((1 + x * x) * (1 + y[j] * y[j])), (x * y[j]) ** 2
            covariance, sums = x * y[j] * (t[j] - a[j]) / 2, x * x + y[j] * y[j]
            rest = 1 + sums + both * a[j] * t[j]
            turn = 0.25 + _arcsine(covariance * math.sqrt(inverse), rest * inverse)
            weight = (0.5 / math.pi) / math.sqrt(rest)
            value[j] = covariance * turn + weight * (covariance**2 * inverse + both * inverse * rest)
            slope[j] = turn + weight * covariance * ((2 * math.pi * weight) ** 2 + (2 + sums) * inverse)
    return values, slopes


@_closed_form
def sin(x_roots: np.ndarray, y_roots: np.ndarray, apart: np.ndarray, together: np.ndarray) -> Pair:
    """They are sinh(c) and cosh(c), times exp(−(p + q)/2), arranged so that nothing overflows."""
    values, slopes = np.empty(apart.shape), np.empty(apart.shape)
    for i in range(len(apart)):
        x, y, a, t, value, slope = x_roots[i], y_roots[i % len(y_roots)], apart[i], together[i], values[i], slopes[i]
        for j in range(len(a)):
            half = math.exp(-((x - y[j]) ** 2) / 2 - x * y[j] * min(a[j], t[j])) / 2
            odd = -math.expm1(-x * y[j] * abs(t[j] - a[j]))
            value[j], slope[j] = math.copysign(half * odd, t[j] - a[j]), half * (2 - odd)
    return values, slopes


@kernel(_READ, reads(int64, 1), int64, boolean, _READ, _READ, _WRITTEN, reorder=True)
def add_series(
    terms: np.ndarray, rows: np.ndarray, left: int, odd: bool, apart: np.ndarray, together: np.ndarray, out: np.ndarray
) -> None:
    """Add Σ terms[k, row]·terms[k, column]·cos^(2k + odd) to `out`. The terms come in fours."""
    width = out.shape[1]
    squares, sums = np.empty(width), np.empty(width)
    for i in range(len(out)):
        a, t, target = apart[i], together[i], out[i]
        largest = 1e-9
        for j in range(width):
            squares[j], sums[j] = ((t[j] - a[j]) / 2) ** 2, 0.0
        for j in range(width):
            largest = max(largest, squares[j])
        # Away from ±1 the powers soon fall below e⁻³⁹, which is under the rounding of the sum's scale.
        needed = len(terms) if largest > 0.99 else min(len(terms), 4 * math.ceil(-39 / math.log(largest) / 4))
        for k in range(needed - 4, -1, -4):
            p, q, r, s = terms[k, rows[i]], terms[k + 1, rows[i]], terms[k + 2, rows[i]], terms[k + 3, rows[i]]
            P, Q, R, S = terms[k, left:], terms[k + 1, left:], terms[k + 2, left:], terms[k + 3, left:]
            for j in range(width):
                z = squares[j]
                sums[j] = (((sums[j] * z + s * S[j]) * z + r * R[j]) * z + q * Q[j]) * z + p * P[j]
        for j in range(width):
            target[j] += sums[j] * (t[j] - a[j]) / 2 if odd else sums[j]


@kernel(_READ, _READ, _READ, _WRITTEN, _WRITTEN)
def turn(values: np.ndarray, x: np.ndarray, y: np.ndarray, apart: np.ndarray, together: np.ndarray) -> None:
    """Set the angles from E σσ. x and y have a column for each input: its root, and 1/√(E σ²)."""
    roots, inverses = y[0], y[1]
    for i in range(len(values)):
        root, inverse, value, a, t = x[0, i], x[1, i], values[i], apart[i], together[i]
        for j in range(len(a)):
            cosine = min(max(value[j] * inverse * inverses[j], -1.0), 1.0)
            # An input stays at no angle to itself, and an odd or even σ keeps it in line with its opposite. In a
            # chaotic network, any rounding here would grow without limit.
            alike = root == roots[j]
            cosine = math.copysign(1.0, cosine) if alike & (t[j] == 0) & (abs(cosine) > 1 - 1e-14) else cosine
            cosine = 1.0 if alike & (a[j] == 0) else cosine
            a[j], t[j] = 1 - cosine, 1 + cosine
