"""Slow, plain versions of any model's kernels, from docs/models.md. They share no code with gramsweep."""

import math

import numpy as np
from scipy import special

ACTIVATIONS = {
    "relu": (lambda u: u * (u > 0), lambda u: 1.0 * (u > 0)),
    "leaky_relu": (lambda u: np.where(u > 0, u, 0.01 * u), lambda u: np.where(u > 0, 1, 0.01)),
    "leaky_relu(0.2)": (lambda u: np.where(u > 0, u, 0.2 * u), lambda u: np.where(u > 0, 1, 0.2)),
    "abs": (np.abs, np.sign),
    "erf": (special.erf, lambda u: 2 * np.exp(-(u**2)) / math.sqrt(math.pi)),
    "tanh": (np.tanh, lambda u: 1 - np.tanh(u) ** 2),
    "gelu": (
        lambda u: u * (1 + special.erf(u / 2**0.5)) / 2,
        lambda u: (1 + special.erf(u / 2**0.5)) / 2 + u * np.exp(-(u**2) / 2) / math.sqrt(2 * math.pi),
    ),
    "softplus": (lambda u: np.logaddexp(0, u), lambda u: (1 + np.tanh(u / 2)) / 2),
    "silu": (
        lambda u: u * (1 + np.tanh(u / 2)) / 2,
        lambda u: (1 + np.tanh(u / 2)) / 2 + u * (1 - np.tanh(u / 2) ** 2) / 4,
    ),
    "sigmoid": (lambda u: (1 + np.tanh(u / 2)) / 2, lambda u: (1 - np.tanh(u / 2) ** 2) / 4),
    "sin": (np.sin, np.cos),
}


def mish(u):
    return u * np.tanh(np.logaddexp(0, u))


def mish_slope(u):
    return np.tanh(np.logaddexp(0, u)) + u * (1 - np.tanh(np.logaddexp(0, u)) ** 2) * special.expit(u)


def elu(u):
    """With a jump in its slope at 0."""
    return np.where(u > 0, u, 1.5 * np.expm1(u))


def elu_slope(u):
    return np.where(u > 0, 1, 1.5 * np.exp(u))


def laplace(X, Y):
    """A kernel whose diagonal varies."""
    return np.exp(-np.linalg.norm(X[:, None] - Y, axis=2)) * np.outer(2 + X[:, 0], 2 + Y[:, 0])


OWN = {"mish": (mish, mish_slope), "elu": (elu, elu_slope)}
TABLES = {
    "activations": {
        name: {"function": f"slow_models:{name}", "derivative": f"slow_models:{name}_slope"} for name in OWN
    },
    "kernels": {"laplace": {"function": "slow_models:laplace"}},
}


def functions(activation, degree=1):
    if degree > 1:
        return lambda u: (u * (u > 0)) ** degree, lambda u: degree * (u * (u > 0)) ** (degree - 1)
    return (ACTIVATIONS | OWN)[activation]


def gram(X, layers, activation="relu", kernel="ntk", scale=1.0, gain=1.0, bias=0.0, degree=1, depth=None):
    """The Gram matrix of the whole Jacobian, which is made one input at a time."""
    value, slope = functions(activation, degree)
    factors = [scale] + [gain / math.sqrt(len(layers[0][0]))] * (len(layers) - 1)
    rows = []
    for x in X:
        taken, made = [x], []
        for (W, b), factor in zip(layers, factors, strict=True):
            made.append(factor * W @ taken[-1] + bias * b)
            taken.append(value(made[-1]))
        gradient, parts = np.ones(1), []
        for i in reversed(range(len(layers))):
            parts.insert(0, np.r_[factors[i] * np.outer(gradient, taken[i]).ravel(), bias * gradient])
            gradient = factors[i] * gradient @ layers[i][0] * slope(made[i - 1]) if i else None
        rows.append(np.concatenate({"first": parts[:1], "last": parts[-1:], "ntk": parts}[kernel]))
    return np.array(rows) @ np.array(rows).T


def _rule(edges, count=24):
    nodes, weights = np.polynomial.legendre.leggauss(count)
    halves, middles = np.diff(edges)[..., None] / 2, (edges[..., 1:] + edges[..., :-1])[..., None] / 2
    return (middles + halves * nodes).reshape(*edges.shape[:-1], -1), (halves * weights).reshape(*edges.shape[:-1], -1)


def _mean(function, q1, q2, c):
    """E f(u)f(v), as an integral over v given u inside one over u. Each is cut at the kink."""
    edges = np.array([-10, -6, -3, -1.5, -0.5, -0.1, 0, 0.1, 0.5, 1.5, 3, 6, 10])
    z, weights = _rule(edges)
    centres, rest = c / math.sqrt(q1) * z, math.sqrt(max(q2 - c * c / q1, 0))
    if rest < 1e-7:
        inner = function(centres)
    else:
        cuts = np.sort(np.c_[np.tile(edges, (len(z), 1)), np.clip(-centres / rest, -10, 10)], axis=1)
        y, inner_weights = _rule(cuts)
        inner = (inner_weights * np.exp(-(y**2) / 2) * function(centres[:, None] + rest * y)).sum(1) / math.sqrt(
            2 * math.pi
        )
    return weights @ (np.exp(-(z**2) / 2) * function(math.sqrt(q1) * z) * inner) / math.sqrt(2 * math.pi)


def limit(X, activation="relu", kernel="ntk", scale=1.0, gain=1.0, bias=0.0, degree=1, depth=1):
    """For Gaussian weights."""
    C = scale**2 * X @ X.T + bias**2
    first, ntk = C, C
    for _ in range(depth):
        pairs = [(C[i, i], C[j, j], C[i, j]) for i, j in np.ndindex(C.shape)]
        V, slopes = (np.reshape([_mean(f, *pair) for pair in pairs], C.shape) for f in functions(activation, degree))
        C = gain**2 * V + bias**2
        first, ntk = gain**2 * slopes * first, gain**2 * slopes * ntk + C
    return {"first": first, "last": C, "ntk": ntk}[kernel]
