"""Integrals over one unit's pre-activation, and the expansions of a function that they give.

The pre-activation is a root times z. With `sphere` None, z is standard normal. Otherwise it is a coordinate of a
uniform unit vector in that many dimensions.
"""

import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import scipy

from ..devices import cpu

_WINDOW = 14.0  # standard deviations; a polynomial of norm 1 times the density is below 1e-21 beyond them
_AT_ONCE = 256  # polynomials
Rule = tuple[np.ndarray, np.ndarray]  # nodes and weights


@lru_cache(maxsize=16)
def legendre(count: int) -> Rule:
    """Gauss–Legendre on [0, 1]."""
    nodes = scipy.special.roots_legendre(count)[0]
    # SciPy's weights are good only to about count·eps, so they are made again from the polynomials' squares.
    previous, current, squares = np.zeros(count), np.ones(count), np.zeros(count)
    for k in range(count):
        squares += (2 * k + 1) * current**2
        previous, current = current, ((2 * k + 1) * nodes * current - k * previous) / (k + 1)
    return (nodes + 1) / 2, 1 / squares


def panels(edges: np.ndarray) -> Rule:
    """32 Gauss–Legendre nodes between each two edges."""
    nodes, weights = legendre(32)
    widths = np.diff(edges)[:, None]
    return (edges[:-1, None] + widths * nodes).ravel(), (widths * weights).ravel()


def sphere_density(latitudes: np.ndarray, d: int) -> np.ndarray:
    """cos^(d − 2), without the error that a high power would make of the cosine's rounding."""
    return np.exp((d - 2) * np.log1p(-np.minimum(2 * np.sin(latitudes / 2) ** 2, 1 - 2**-53)))


@lru_cache(maxsize=64)
def rule(terms: int, sphere: int | None, halvings: int = 0) -> Rule:
    """For z's law and products of polynomials below this degree. A kink at 0 does it no harm.

    The panels beside 0 are halved so many times, for a function with fine detail there.
    """
    if sphere is None:
        reach, count = _WINDOW, math.sqrt(terms) / 2
    else:
        reach = min(math.pi / 2, _WINDOW / math.sqrt(sphere))
        count = reach * math.sqrt(terms * (terms + sphere)) / 16
    edges = np.linspace(0, reach, max(math.ceil(count), 5) + 1)
    half, weights = panels(np.r_[0, edges[1] * 2.0 ** np.arange(-halvings, 0), edges[1:]])
    weights = weights * (np.exp(-(half**2) / 2) if sphere is None else sphere_density(half, sphere))
    half = half if sphere is None else np.sin(half)
    return np.r_[-half[::-1], half], np.r_[weights[::-1], weights] / (2 * weights.sum())


def _links(terms: int, sphere: int | None) -> np.ndarray:
    """b, where z·p[k] = b[k+1]·p[k+1] + b[k]·p[k−1] for the orthonormal polynomials of z's law."""
    k = np.arange(terms + 1.0)
    if sphere is None:
        return np.sqrt(k)
    k = k[2:]
    return np.sqrt(np.r_[0, 1 / sphere, k * (k + sphere - 3) / ((2 * k + sphere - 2) * (2 * k + sphere - 4))])


def _polynomials(terms: int, resolution: int, sphere: int | None) -> Iterator[np.ndarray]:
    """Each orthonormal polynomial times the weights, at the positive nodes of a rule; a few rows at a time."""
    (z, current), links = (np.split(part, 2)[1] for part in rule(resolution, sphere)), _links(terms, sphere)
    previous = np.zeros(len(z))
    for first in range(0, terms, _AT_ONCE):
        rows = np.empty((min(_AT_ONCE, terms - first), len(z)))
        for k, row in enumerate(rows, first):
            row[:] = current
            previous, current = row, (z * row - links[k] * previous) / links[k + 1]
        yield rows


@lru_cache(maxsize=8)
def _kept_polynomials(terms: int, resolution: int, sphere: int | None) -> list[np.ndarray]:
    return list(_polynomials(terms, resolution, sphere))


def expand(values: np.ndarray, terms: int, resolution: int, sphere: int | None) -> np.ndarray:
    """The coefficients, (terms, functions), of functions with these values, (nodes, functions), at a rule's nodes."""
    blocks = (_kept_polynomials if terms <= 1024 else _polynomials)(terms, resolution, sphere)
    below, above = np.split(np.ascontiguousarray(values), 2)
    parts = above + below[::-1], above - below[::-1]  # an even polynomial sees only the first, and an odd the second
    found = np.zeros((terms, values.shape[1]))
    present = [odd for odd in (0, 1) if parts[odd].any()]
    for first, block in zip(range(0, terms, _AT_ONCE), blocks, strict=True):
        for odd in present:
            cpu.lapack.product(block[odd::2], parts[odd], found[first + odd : first + _AT_ONCE : 2])()
    return found


def legendre_polynomials(cosines: np.ndarray, d: int) -> Iterator[np.ndarray]:
    """The zonal harmonics of orders 0, 1, 2, … in d dimensions, scaled to be 1 at the pole."""
    previous, current, order = np.ones(cosines.shape), cosines, 1
    yield previous
    while True:
        yield current
        following = ((2 * order + d - 2) * cosines * current - order * previous) / (order + d - 2)
        previous, current, order = current, following, order + 1
