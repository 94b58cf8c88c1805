"""Expectations over a pair of pre-activations, for an activation whose series is too slow: one with a kink at 0.

In the plane of the two inputs, each pre-activation is a radius times a sine. The circle is cut into the four arcs on
which neither changes sign, and each arc and the radius take Gauss–Legendre nodes.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from .activation import Activation
from .quadrature import Rule, legendre, sphere_density

_COUNTS = 32, 64, 128, 256, 512  # of nodes on an arc
_RADIUS = 10.0  # standard deviations
_AGREEMENT = 1e-13
_ENTRIES = 1 << 16  # that the activation is given at once
_TRIAL_ANGLES = np.array([0, 0.003, 0.1, 1, 2, 3.1])


def _radii(count: int, sphere: int | None) -> Rule:
    """For the length of a weight's part in the plane."""
    nodes, weights = legendre(count)
    if sphere == 2:
        return np.ones(1), np.ones(1)
    if sphere is None:
        radii = _RADIUS * nodes
        weights = weights * radii * np.exp(-(radii**2) / 2)
    else:
        latitudes = nodes * min(math.pi / 2, _RADIUS / math.sqrt(sphere))
        radii = np.sin(latitudes)
        weights = weights * radii * sphere_density(latitudes, sphere - 1)
    return radii, weights / weights.sum()


def _integrals(
    activation: Activation,
    count: int,
    sphere: int | None,
    x_roots: np.ndarray,
    y_roots: np.ndarray,
    apart: np.ndarray,
    together: np.ndarray,
    x_factors: np.ndarray,
    y_factors: np.ndarray,
) -> np.ndarray:
    """For each pair: ½·E (x_factor·σ(u) − y_factor·σ(v))², E σ′(u)σ′(v), and E σ(u)².

    The first is 1 − cos for the right factors. Taken so, it keeps its digits at small angles.
    """
    (nodes, arc_weights), (radii, radial_weights) = legendre(count), _radii(3 * count // 2, sphere)
    weights, found = np.outer(arc_weights, radial_weights).ravel(), np.zeros((3, len(apart)))
    angles = 2 * np.arctan2(np.sqrt(apart), np.sqrt(together))
    step = max(1, _ENTRIES // len(weights))
    for part in (slice(start, start + step) for start in range(0, len(apart), step)):
        for arcs, agreement in (angles[part], -1), (math.pi - angles[part], 1):  # of the two signs, on these arcs
            sines = np.sin(np.outer(arcs, nodes))[:, :, None] * radii
            for sign in 1, -1:
                u = sign * x_roots[part, None] * sines.reshape(len(arcs), -1)
                v = sign * agreement * y_roots[part, None] * sines[:, ::-1].reshape(len(arcs), -1)
                values = activation.value(u)
                gaps = x_factors[part, None] * values - y_factors[part, None] * activation.value(v)
                terms = gaps**2 / 2, activation.slope(u) * activation.slope(v), values**2
                found[:, part] += [term @ weights * arcs / (2 * math.pi) for term in terms]
    return found


def _fades(activation: Activation, root: float) -> bool:
    """Whether the Gaussian's tail outweighs the activation's growth, within the radius."""
    z = np.linspace(-_RADIUS, _RADIUS, 201)
    terms = [function(root * z) ** 2 * np.exp(-(z**2) / 2) for function in (activation.value, activation.slope)]
    return all(term[[0, -1]].max() <= _AGREEMENT * term.max() for term in terms)


def converged(activation: Activation, roots: np.ndarray, sphere: int | None) -> Callable[..., np.ndarray]:
    """`_integrals`, with so many nodes that twice as many change nothing, at some angles and the extreme roots."""
    extremes = np.unique([roots.min(), roots.max()])
    x, y, angles = (values.ravel() for values in np.meshgrid(extremes, extremes, _TRIAL_ANGLES))
    trial = x, y, 2 * np.sin(angles / 2) ** 2, 2 * np.cos(angles / 2) ** 2, np.ones(len(x)), np.ones(len(x))
    previous = None
    for count in _COUNTS if sphere or _fades(activation, roots.max()) else ():
        found = _integrals(activation, count, sphere, *trial)
        sizes = abs(found).max(axis=1)[[2, 1, 2], None]
        if previous is not None and (abs(found - previous) <= _AGREEMENT * sizes).all():
            return partial(_integrals, activation, count // 2, sphere)
        previous = found
    variance = roots.max() ** 2 / (sphere or 1)
    raise FloatingPointError(
        f"the integrals of the activation {activation.name!r} do not converge for pre-activations of variance"
        f" {variance:.3g}. It must be smooth, but for a kink at 0, and grow slowly. If it is, lower scale or gain"
    )
