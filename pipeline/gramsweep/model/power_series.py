"""G between unit inputs as a power series in their cosine. No coefficient is negative, so small ones keep their digits.

Series are arrays of their first coefficients. They are multiplied directly: an FFT would drown the small ones.
"""

import math
from functools import lru_cache

import numpy as np

from .activation import Activation, Elementwise, Rectifier
from .expectations import Pairs, alike_pairs
from .model import Model
from .quadrature import expand, rule
from .table import table_of

_VANISHED = 1e-140  # a coefficient below this share of 1 is dropped, before its products become slow subnormals
_NOISE = 1e-15  # of a function's norm, in a coefficient found by quadrature
_MOST_HERMITE_TERMS = 4096


def _product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Of two series of one length. Trailing zeros cost nothing."""
    full = np.convolve(a[: np.flatnonzero(a).max(initial=0) + 1], b[: np.flatnonzero(b).max(initial=0) + 1])
    out = np.zeros(len(a))
    out[: len(full)] = full[: len(a)]
    return out


def _integral(start: float, slope: np.ndarray, inner: np.ndarray) -> np.ndarray:
    """The series of f(inner), from its value at 0 and the series of f′(inner)."""
    powers = np.arange(1, len(inner))
    return np.r_[start, _product(slope[:-1], inner[1:] * powers) / powers]


def _through_rectifier(rectifier: Rectifier, cosine: np.ndarray, pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
    """The series of E σσ and E σ′σ′, each over its value at no angle. `pairs` has the angle where the series start."""
    degree, leak, _ = rectifier
    squares = _product(cosine, cosine)
    # The later terms of cos² add up to sin² at the start. If rounding made that any less, the recurrence would explode.
    sine = math.sqrt(max((pairs.apart * pairs.together).item(), squares[1:].sum(), _VANISHED))
    # 1/sin θ is (1 − cos²)^−½, which has a recurrence of positive terms.
    squares, powers = squares / sine**2, np.arange(len(cosine))
    backwards, weighted, inverse = squares[::-1].copy(), (powers * squares)[::-1].copy(), np.ones(len(cosine))
    for k in range(1, len(cosine)):
        inverse[k] = inverse[:k] @ backwards[-k - 1 : -1] - inverse[:k] @ weighted[-k - 1 : -1] / (2 * k)
    arcsine = _integral(math.atan2(cosine[0], sine), inverse / sine, cosine)

    bend = (1 - leak) ** 2 / (1 + leak**2)
    values = bend * arcsine / math.pi
    values[0] += (1 + leak) ** 2 / (1 + leak**2) / 2
    start = bend * sine / math.pi + cosine[0] * values[0]
    for n in range(1, degree + 1):  # by Price's theorem, each degree's is the integral of the last's
        slopes, values = values, _integral(start, values * n * n / (2 * n - 1), cosine)
        start = cosine[0] * values[0] + n * n / (4 * n * n - 1) * sine**2 * slopes[0]
    return values, slopes


def _hermite_squares(function: Elementwise, root: float) -> np.ndarray:
    """The squares of a function's Hermite coefficients, each rounded down by what a finer quadrature changes of it."""
    terms = 64
    while True:
        z, weights = rule(2 * terms, None)
        values = function(root * z[:, None])
        fine = expand(values, terms, 2 * terms, None)[:, 0]
        noise = _NOISE * math.sqrt(weights @ values[:, 0] ** 2)
        if abs(fine[-terms // 8 :]).max() <= noise or terms == _MOST_HERMITE_TERMS:
            break
        terms *= 2
    coarse = expand(function(root * rule(terms, None)[0][:, None]), terms, terms, None)[:, 0]
    sizes = abs(fine) - abs(fine - coarse)
    return np.where(sizes > noise, sizes**2, 0)


def _composed(outer: list[np.ndarray], inner: np.ndarray) -> list[np.ndarray]:
    """The series of each polynomial of `inner`."""
    found, power = [np.zeros(len(inner)) for _ in outer], np.r_[1.0, np.zeros(len(inner) - 1)]
    for k in range(max(np.flatnonzero(terms).max(initial=0) for terms in outer) + 1):
        for total, terms in zip(found, outer, strict=True):
            if k < len(terms):
                total += terms[k] * power
        power = _product(power, inner)
        power[power < _VANISHED] = 0
    return found


@lru_cache(maxsize=64)
def power_series(model: Model, activation: Activation, sphere: int | None, terms: int) -> np.ndarray:
    """The first coefficients. With weights on a `sphere`, the activation must be a rectifier."""
    pairs, at_zero = alike_pairs(np.ones(1), np.ones(1)), np.zeros((1, 1))  # orthogonal inputs
    total, cosine, before = np.zeros(terms), np.eye(1, terms, 1)[0], 0.0
    for layer in table_of(model, activation, sphere).recursion.layers:
        root, weighted, biased, factor = layer.shares[:, 0]
        if layer.activated:
            if activation.rectifier:
                cosine, slopes = _through_rectifier(activation.rectifier, cosine, pairs)
            else:
                squares = [_hermite_squares(function, before) for function in (activation.value, activation.slope)]
                values, slopes = _composed(squares, cosine)
                cosine = values / (layer.activated.norms.item() ** 2 or 1)
            total = _product(total, factor**2 * slopes)
        cosine = np.where(cosine > _VANISHED, weighted**2 * cosine, 0)
        cosine[0] += biased**2
        total, before = total + layer.counts * root**2 * cosine, root
        layer.apply(pairs, at_zero)
    return total
