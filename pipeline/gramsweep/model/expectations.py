"""What an activation does to a pair of inputs in an infinitely wide layer: E σ(u)σ(v) and E σ′(u)σ′(v).

u and v are the two inputs' pre-activations, as in quadrature.py. There are four ways to these expectations, and
`expectations` takes the first that serves.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ..devices import cpu
from ..devices.constants import EPS
from . import polar_quadrature
from .activation import Activation, Elementwise, Rectifier
from .interpolation import interpolated
from .moments import log_moment
from .quadrature import expand, legendre, legendre_polynomials, rule

_MOST_TERMS = 8192  # tanh needs about 150 for each unit of variance
_NEGLIGIBLE = 1e-16  # of a mean square, in the terms that a series leaves out
_UNEXPLAINED = 1e-13  # and in what all its terms miss, which is known only to the rounding of a long sum


class Pairs(NamedTuple):
    """A tile of pairs of inputs, and the angles between their pre-activations. Each layer changes those in place."""

    rows: np.ndarray  # which inputs
    columns: slice
    apart: np.ndarray  # 1 − cos
    together: np.ndarray  # 1 + cos


def alike_pairs(apart: np.ndarray, together: np.ndarray) -> Pairs:
    """Pairs of inputs that both have the first length."""
    return Pairs(np.zeros(apart.size, int), slice(0, 1), apart.reshape(-1, 1).copy(), together.reshape(-1, 1).copy())


Products = Callable[[Pairs], tuple[np.ndarray, np.ndarray]]  # E σσ and E σ′σ′


class Expectations(NamedTuple):
    """Those of one layer, for inputs whose pre-activations have certain roots."""

    norms: np.ndarray  # √(E σ²) for each input
    slope_norms: np.ndarray  # √(E σ′²)
    # Turns the angles into those between the activations. It returns E σ′σ′, over the product of two `slope_units`.
    activate: Callable[[Pairs], np.ndarray]
    slope_units: np.ndarray | float = 1.0


def expectations(activation: Activation, roots: np.ndarray, sphere: int | None) -> Expectations:
    if activation.rectifier:
        return _of_rectifier(activation.rectifier, roots, sphere)
    if activation.closed_form and sphere is None:
        return _in_closed_form(getattr(cpu.infinite, activation.closed_form), roots)
    return _by_series(activation, roots, sphere) or _by_polar_quadrature(activation, roots, sphere)


def _of_rectifier(rectifier: Rectifier, roots: np.ndarray, sphere: int | None) -> Expectations:
    degree, leak, _ = rectifier

    def norm(power: int) -> float:
        """Of z^power above 0, with the leak below."""
        gaussian = math.prod(range(1, 2 * power, 2)) * (1 + leak**2) / 2
        return math.sqrt(gaussian) * (math.exp(-log_moment(sphere, power + 1) / 2) if sphere else 1)

    def activate(pairs: Pairs) -> np.ndarray:
        if degree == 1:
            return cpu.infinite.two_slopes(leak, pairs.apart, pairs.together)
        return cpu.infinite.rectified_power(degree, pairs.apart, pairs.together)

    slope_norms = degree * norm(degree - 1) * roots ** (degree - 1)
    return Expectations(norm(degree) * roots**degree, slope_norms, activate, slope_norms)


def _small_angles(products: Products, pairs: Pairs, root: float, square: float) -> list[tuple[np.ndarray, ...]]:
    """The new angles that would lose their digits to cancellation, between inputs of one root: which, where and what.

    By Price's theorem, E σσ changes by root² times the integral of E σ′σ′ over the cosine. A chaotic network would
    magnify any rounding of that change.
    """
    nodes, weights = legendre(4)

    def change(gaps: np.ndarray, from_opposite: bool) -> tuple[np.ndarray, np.ndarray]:
        close = gaps < 0.02 / (1 + root * root)
        between = np.outer(gaps[close], nodes)
        slopes = products(alike_pairs(2 - between, between) if from_opposite else alike_pairs(between, 2 - between))[1]
        return close, abs(slopes.reshape(between.shape) @ weights) * gaps[close] * (root * root / square)

    found: list[tuple[np.ndarray, ...]] = [(pairs.apart, *change(pairs.apart, False))]
    # An odd activation keeps opposite inputs opposite, and an even one makes them alike.
    opposite = products(alike_pairs(np.array([2.0]), np.zeros(1)))[0].item() / square
    if abs(opposite) > 1 - 16 * EPS:
        found.append((pairs.together if opposite < 0 else pairs.apart, *change(pairs.together, True)))
    return found


def _from_products(
    products: Products,
    roots: np.ndarray,
    squares: np.ndarray,
    slope_squares: np.ndarray,
    gaussian: bool = True,
) -> Expectations:
    """Given E σσ and E σ′σ′ for any pairs, and for each input with itself."""
    norms = np.sqrt(squares)
    sizes = np.stack([roots, np.divide(1, norms, out=np.zeros(len(norms)), where=norms > 0)])

    def activate(pairs: Pairs) -> np.ndarray:
        values, slopes = products(pairs)
        one_root = gaussian and len(roots) == 1 and squares.item() > 0
        small = _small_angles(products, pairs, roots.item(), squares.item()) if one_root else []
        x, y = sizes.take(pairs.rows, axis=1), sizes[:, pairs.columns].copy()
        cpu.infinite.turn(values, x, y, pairs.apart, pairs.together)
        for angles, close, exact in small:
            angles[close] = exact
        return slopes

    return Expectations(norms, np.sqrt(slope_squares), activate)


def _in_closed_form(form: Callable[..., tuple[np.ndarray, np.ndarray]], roots: np.ndarray) -> Expectations:
    def products(pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
        return form(roots[pairs.rows], roots[None, pairs.columns], pairs.apart, pairs.together)

    no_angle = np.zeros((len(roots), 1))
    squares, slope_squares = form(roots, roots[:, None], no_angle, no_angle + 2)
    return _from_products(products, roots, squares[:, 0], slope_squares[:, 0])


def _complete_series(function: Elementwise, roots: np.ndarray, terms: int, sphere: int | None) -> np.ndarray | None:
    """A function's coefficients at each root, as (terms, roots); None if so many leave too much out."""
    z, weights = rule(terms, sphere)
    values = function(np.outer(z, roots))
    coefficients, squares = expand(values, terms, terms, sphere), weights @ values**2
    if len(roots) == 1 and roots[0] > 4:  # the nodes may then step over all that a function does near 0
        z, weights = rule(terms, sphere, math.ceil(math.log2(roots[0])))
        squares = weights @ function(np.outer(z, roots)) ** 2
    energies = coefficients**2
    has_ended = energies[-terms // 8 :].sum(axis=0) <= _NEGLIGIBLE * squares
    is_all = abs(squares - energies.sum(axis=0)) <= _UNEXPLAINED * squares
    return coefficients if (has_ended & is_all).all() else None


def _series(function: Elementwise, roots: np.ndarray, sphere: int | None) -> np.ndarray | None:
    """The same, with as many terms as it takes. The largest root is tried first, as it nearly always needs most."""
    terms, largest = 32, roots.max(keepdims=True)
    while terms <= _MOST_TERMS:
        found = _complete_series(function, largest, terms, sphere)
        if found is not None and len(roots) > 1:
            found = interpolated(partial(_complete_series, function, terms=terms, sphere=sphere), roots)
        if found is not None:
            return found
        terms *= 2
    return None


def _shortened(terms: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Without the last terms, if they are negligible at every root; the rest in fours."""
    tails = np.cumsum(terms[::-1] ** 2, axis=0)
    needed = np.count_nonzero((tails > _NEGLIGIBLE * squares).any(axis=1))
    return np.ascontiguousarray(terms[: -(-needed // 4) * 4])


def _hermite_sum(halves: list[np.ndarray], pairs: Pairs) -> np.ndarray:
    """Σ η_j(x)·η_j(y)·cos^j, from the even and the odd terms. Most activations have next to none of one kind."""
    total = np.zeros(pairs.apart.shape)
    for odd, terms in enumerate(halves):
        cpu.infinite.add_series(terms, pairs.rows, pairs.columns.start, bool(odd), pairs.apart, pairs.together, total)
    return total


def _sphere_sum(d: int, halves: list[np.ndarray], pairs: Pairs) -> np.ndarray:
    """The same, with zonal harmonics for the powers."""
    total, harmonics = np.zeros(pairs.apart.shape), legendre_polynomials((pairs.together - pairs.apart) / 2, d)
    for order, harmonic in zip(range(2 * max(map(len, halves))), harmonics, strict=False):
        if order // 2 < len(halves[order % 2]):
            term = halves[order % 2][order // 2]
            total += np.outer(term[pairs.rows], term[pairs.columns]) * harmonic
    return total


def _by_series(activation: Activation, roots: np.ndarray, sphere: int | None) -> Expectations | None:
    series = []
    for function in activation.slope, activation.value:  # the slope's is the likelier not to converge
        if (terms := _series(function, roots, sphere)) is None:
            return None
        series.append([_shortened(terms[odd::2], (terms**2).sum(axis=0)) for odd in (0, 1)])
    (slopes, values), summed = series, partial(_sphere_sum, sphere) if sphere else _hermite_sum
    squares, slope_squares = ((np.concatenate(halves) ** 2).sum(axis=0) for halves in (values, slopes))

    def products(pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
        return summed(values, pairs), summed(slopes, pairs)

    return _from_products(products, roots, squares, slope_squares, gaussian=sphere is None)


def _by_polar_quadrature(activation: Activation, roots: np.ndarray, sphere: int | None) -> Expectations:
    integrals = polar_quadrature.converged(activation, roots, sphere)
    no_angle = np.zeros(len(roots))
    _, slope_squares, squares = integrals(roots, roots, no_angle, no_angle + 2, no_angle + 1, no_angle + 1)
    norms = np.sqrt(squares)
    inverses = np.divide(1, norms, out=np.zeros(len(norms)), where=norms > 0)

    def activate(pairs: Pairs) -> np.ndarray:
        x, y = (at.ravel() for at in np.meshgrid(pairs.rows, np.arange(len(roots))[pairs.columns], indexing="ij"))
        apart, together = pairs.apart.ravel(), pairs.together.ravel()
        apart[:], slopes, _ = integrals(roots[x], roots[y], apart, together, inverses[x], inverses[y])
        together[:] = np.maximum(2 - apart, 0)
        return slopes.reshape(pairs.apart.shape)

    return Expectations(norms, np.sqrt(slope_squares), activate)
