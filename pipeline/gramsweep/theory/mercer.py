"""The Mercer spectrum of the kernels on the uniform sphere (equation 32), in closed form.

Eigenvalues are kept as logarithms: at d=10⁴ and order 1000 they are near 10^-1459.
"""

import math
from bisect import bisect_left
from functools import lru_cache

import numpy as np
import scipy
from numpy.typing import ArrayLike, NDArray

_STIRLING_FROM = 32.0  # here the first term left out of either series below is under 1e-16


def _stirling_remainder(x: NDArray[np.float64]) -> NDArray[np.float64]:
    s = 1 / (x * x)
    return (1 / 12 - s * (1 / 360 - s * (1 / 1260 - s / 1680))) / x


def log_rising(start: ArrayLike, step: ArrayLike) -> NDArray[np.float64]:
    """log Γ(start + step) − log Γ(start), without the cancellation of subtracting the two."""
    a, h = np.asarray(start, dtype=np.float64), np.asarray(step, dtype=np.float64)
    stirling = (a - 0.5) * np.log1p(h / a) + h * (np.log(a + h) - 1)
    stirling = stirling + (_stirling_remainder(a + h) - _stirling_remainder(a))
    return np.where(a < _STIRLING_FROM, scipy.special.gammaln(a + h) - scipy.special.gammaln(a), stirling)


def log_kappa(d: int, orders: ArrayLike, degree: int) -> NDArray[np.float64]:
    """Log eigenvalues of k_t(x, y) = E σ′(w·x)σ′(w·y), by the Funk–Hecke formula.

    Parameters
    ----------
    d
        Dimension, at least 2.
    orders
        Non-negative integer harmonic orders, of any shape.
    degree
        The power t in σ(u) = max(u, 0)^t, at least 1.

    Returns
    -------
    ndarray
        Shaped like `orders`; −inf at the exact zeros, orders t+1, t+3, ….
    """
    order = np.asarray(orders, dtype=np.float64)
    low = np.minimum(order, degree)
    up_to_degree = -scipy.special.gammaln((degree + 1 - low) / 2) - log_rising(d / 2, (low + degree - 1) / 2)

    # Beyond the degree, reflection leaves Γ(a)Γ(b) / (π Γ(a + b + t − 1)). The larger of a and b
    # is cancelled against the denominator analytically.
    a, b = d / 2, (np.maximum(order, degree) - degree + 1) / 2
    small, large = np.minimum(a, b), np.maximum(a, b)
    beyond = scipy.special.gammaln(small) - log_rising(large, small + degree - 1) - math.log(math.pi)
    beyond = np.where((order - degree) % 2 == 1, -np.inf, beyond)

    scale = math.lgamma(degree + 1) - degree * math.log(2)
    return 2 * (scale + np.where(order <= degree, up_to_degree, beyond))


def log_gamma(d: int, orders: ArrayLike, degree: int) -> NDArray[np.float64]:
    """Log eigenvalues of g_t(x, y) = ⟨x, y⟩ k_t(x, y) (equation 32).

    The arguments are those of `log_kappa`. Orders t+2, t+4, … are exact zeros and give −inf.

    Examples
    --------
    >>> np.exp(log_gamma(2, [1, 3], 1)).round(12).tolist()
    [0.125, 0.0]
    """
    order = np.asarray(orders, dtype=np.float64)
    positive = np.maximum(order, 1)
    total = 2 * positive + d - 2
    above = log_kappa(d, order + 1, degree)
    mixed = np.logaddexp(
        np.log(positive / total) + log_kappa(d, positive - 1, degree),
        np.log((positive + d - 2) / total) + above,
    )
    return np.where(order == 0, above, mixed)


def log_multiplicity(d: int, orders: ArrayLike) -> NDArray[np.float64]:
    """log N(d, order), the number of spherical harmonics of each order.

    Examples
    --------
    >>> np.exp(log_multiplicity(3, [0, 1, 2])).round(9).tolist()
    [1.0, 3.0, 5.0]
    """
    order = np.asarray(orders, dtype=np.float64)
    positive = np.maximum(order, 1)
    small, large = np.minimum(positive, d - 2), np.maximum(positive, d - 2)
    log_binomial = log_rising(large + 1, small) - scipy.special.gammaln(small + 1)
    return np.where(order == 0, 0.0, np.log1p(positive / (positive + d - 2)) + log_binomial)


def _harmonics_up_to(d: int, order: int) -> int:
    """N(d, order) + N(d, order − 2) + …, which is the dimension of the forms of that degree."""
    return math.comb(order + d - 1, order)


def order_at_rank(d: int, rank: int, parity: int) -> int:
    """The order of the rank-th harmonic, counting from 1 among orders of one parity."""
    stop = 1
    while _harmonics_up_to(d, parity + 2 * stop) < rank:
        stop *= 2
    return parity + 2 * bisect_left(range(stop), rank, key=lambda i: _harmonics_up_to(d, parity + 2 * i))


@lru_cache(maxsize=4096)
def gamma_m(d: int, m: int, degree: int) -> float:
    """The m-th largest eigenvalue of g_t, counted with multiplicity.

    Notes
    -----
    κ_{l+2}/κ_l = ((l+1−t)/(l+t+d−1))² < 1 and γ_l is a convex combination of κ_{l−1} and κ_{l+1},
    so γ_{l+2} ≤ κ_{l+1} ≤ γ_l. The spectrum is therefore two sorted lists: orders of the degree's
    parity, which end at the degree, and the others, which never end. The m largest values are a
    head of each, and the right split is the one whose smallest value is largest.

    Examples
    --------
    >>> round(gamma_m(10, 10, 1), 12)  # order 1 has 10 harmonics, with eigenvalue 1/(4d)
    0.025
    """
    d, m, degree = int(d), int(m), int(degree)
    endless = (degree + 1) % 2
    alone = order_at_rank(d, m, endless)
    splits = [(alone, alone)]
    for order in range(degree % 2, degree + 1, 2):
        missing = m - _harmonics_up_to(d, order)
        if missing <= 0:
            splits.append((order, order))
            break
        splits.append((order, order_at_rank(d, missing, endless)))
    return math.exp(log_gamma(d, splits, degree).min(axis=1).max())


def _half_moment(d: int, power: int) -> float:
    """E max(u, 0)^power for a coordinate u of a uniform unit vector, to a few roundings."""
    a = d / 2
    if power % 2 == 0:
        moment = 0.5
    elif a < _STIRLING_FROM:
        moment = math.gamma(a) / math.gamma(a + 0.5) / (2 * math.sqrt(math.pi))
    else:
        s = 1 / (a * a)
        series = (1 / 8 - s * (1 / 192 - s * (1 / 640 - s * 17 / 14336))) / a
        moment = math.exp(series) / (2 * math.sqrt(math.pi * a))
    return moment * math.prod((p + 1) / (p + d) for p in range(power % 2, power, 2))


@lru_cache(maxsize=4096)
def mean_square_kernel(d: int, degree: int) -> float:
    """E k_t(u, v)² over independent uniform u and v: the constant in Theorem 8 and equation 102.

    Examples
    --------
    >>> round(12 * mean_square_kernel(2, 1), 12)
    1.0
    """
    if degree == 1:
        return 1 / 16 + float(scipy.special.polygamma(1, d / 2)) / (8 * math.pi**2)

    # Σ N(d, l) κ_l², whose terms fall like l^-8 or faster. They are built from their rational
    # ratios, because exponentiating logarithms would cost digits that L2² needs.
    total = 0.0
    for parity, harmonics in enumerate((1, d)):
        order = np.arange(parity, degree + 1000, 2, dtype=np.float64)
        positive = np.maximum(order, 1)
        growth = np.where(order == 0, 1.0, (positive + d - 2) / (2 * positive + d - 2))
        growth *= (2 * order + d + 2) * (order + d - 1) / ((order + 1) * (order + 2))
        decay = ((order + 1 - degree) / (order + degree + d - 1)) ** 4
        first = harmonics * (degree * _half_moment(d, degree - 1 + parity)) ** 4
        total += first * (1 + math.fsum(np.cumprod(growth * decay)))
    return total
