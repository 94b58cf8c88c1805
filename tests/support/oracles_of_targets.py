"""The oracles of the variables that take targets, ridges or probes. Importing this adds them to `ORACLES`."""

import math

import numpy as np
from scipy import optimize, special

import slow
from oracles import ORACLES, ORDERS, Between, _gamma, _multiplicity, oracle

POWERS, RIDGES = [0.01, 0.05, 0.02], [0.0, 0.01]


def targets(c, X):
    """Orders 0, 1 and 2 written out, with the moments of a coordinate on the sphere."""
    u, d = X @ c.pole, c.d
    quadratic = (u**2 - 1 / d) / math.sqrt(3 / (d * (d + 2)) - 1 / d**2)
    return np.sqrt(POWERS) @ [np.ones(len(X)), u * math.sqrt(d), quadratic]


def _alignment(G, y):
    return y @ G @ y / (np.linalg.norm(G) * (y @ y))


def _fits(G, block, y):
    return np.array([block @ np.linalg.solve(G + ridge * np.eye(len(y)), y) for ridge in RIDGES])


def _left_out(G, y):
    others = [np.delete(np.arange(len(y)), i) for i in range(len(y))]
    return np.array([_fits(G[np.ix_(rest, rest)], G[i, rest], y[rest]) - y[i] for i, rest in enumerate(others)])


def _rules(G, probes):
    """With as many nodes as rows, a probe's rule is the spectrum and the probe's squared components."""
    values, vectors = np.linalg.eigh(G)
    padding = [(0, 0), (0, 64 - len(G))]
    nodes = np.pad(np.tile(values[::-1], (len(probes), 1)), padding, "edge")
    return nodes, np.pad((probes @ vectors[:, ::-1]) ** 2 / len(G), padding)


def _of_matrix(G, block, y, y_test, probes):
    center = np.eye(len(y)) - 1 / len(y)
    shifted = [G + ridge * np.eye(len(y)) for ridge in RIDGES]
    return {
        "label_complexity": lambda: y @ np.linalg.inv(G) @ y,
        "alignment": lambda: _alignment(G, y),
        "alignment_centered": lambda: _alignment(center @ G @ center, center @ y),
        "ridge_test_mse": lambda: np.mean((_fits(G, block, y) - y_test) ** 2, axis=1),
        "ridge_test_error": lambda: np.mean(_fits(G, block, y) * y_test < 0, axis=1),
        "ridge_loo_mse": lambda: np.mean(_left_out(G, y) ** 2, axis=0),
        "effective_dimension": lambda: [np.trace(np.linalg.solve(A, G)) for A in shifted],
        "log_determinant": lambda: np.linalg.slogdet(shifted)[1],
        "label_projections": lambda: (y @ np.linalg.svd(G)[0]) ** 2,
        "density_nodes": lambda: _rules(G, probes)[0],
        "density_weights": lambda: _rules(G, probes)[1],
    }


def _value(name, c):
    rows = np.r_[c.X, c.X_test]
    if name.endswith("_limit"):
        G, block = c.G, c.scale * (c.X_test @ c.X.T) * slow.kernel(c.X_test, c.X, c.t)
    else:
        G, block = c.G_n, slow.gram(rows, c.W, c.t)[c.m :, : c.m]
    return _of_matrix(G, block, targets(c, c.X), targets(c, c.X_test), c.probes)[name.removesuffix("_limit")]()


for _name in _of_matrix(np.eye(1), None, np.ones(1), None, None):
    for _each in _name, f"{_name}_limit":
        ORACLES[_each] = lambda c, name=_each: _value(name, c)


@oracle(lambda c: c.t == 1 and c.uniform and abs(targets(c, c.X)).max() <= 1)
def paper_arora(c):
    return 2 * math.sqrt(c["label_complexity_limit"] * np.trace(c.G)) / c.m


def _circle(t, orders):
    """The kernel's Fourier coefficients, by the trapezoid rule."""
    angles = np.linspace(0, 2 * np.pi, 1 << 16, endpoint=False)
    values = np.cos(angles) * slow.kernel(np.eye(2)[:1], np.c_[np.cos(angles), np.sin(angles)], t)[0]
    return np.maximum(np.fft.rfft(values).real[:orders] / len(angles), 0)


@oracle()
def predicted_test_mse(c):
    """The orders beyond these are nearly unlearnt, and lumping them moves the result by under 10⁻⁴."""
    gamma = _circle(c.t, 400) if c.d == 2 else np.array([_gamma(c.d, c.t, order) for order in range(ORDERS + 1)])
    gamma, counts = c.scale * gamma, np.array([_multiplicity(c.d, order) for order in range(len(gamma))])
    found = []
    for ridge in RIDGES:
        flat = ridge + c.scale * c.peak - counts @ gamma
        kappa = optimize.bisect(lambda k, flat=flat: counts @ (gamma / (gamma + k)) + flat / k - c.m, 1e-9, 9)
        learnt = special.expit(np.log(gamma + 1e-300) - math.log(kappa))
        found.append((1 - learnt[:3]) ** 2 @ POWERS / (1 - counts @ learnt**2 / c.m))
    return Between(np.array(found) * (1 - 1e-4), np.array(found) * (1 + 1e-4))
