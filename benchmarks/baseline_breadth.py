"""The cells of breadth.py in plain NumPy and SciPy, with a process for each core.

python baseline_breadth.py CASE M TRIALS    prints the seconds that the cells took, without the imports
"""

import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
from scipy import linalg, special
from scipy.sparse.linalg import eigsh
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

from baseline import gram, kernel, unit

D, DEPTH, GAIN, BIAS, WIDE, DEEP, TESTS, RIDGES = 17, 3, 1.4, 0.1, 4001, 401, 2003, [1e-4, 1e-2, 1]


def mish(u):
    return u * np.tanh(np.logaddexp(0, u))


def mish_slope(u):
    t = np.tanh(np.logaddexp(0, u))
    return t + u * (1 - t * t) * special.expit(u)


def laplace(X1, X2):
    return np.exp(-cdist(X1, X2))


def skewed(rng, m, d):
    return rng.standard_normal((m, d)) / np.arange(1, d + 1) ** 0.5


def gap(eigenvalues):
    return eigenvalues[0] - eigenvalues[1]


def gelu(z):
    below = special.ndtr(z)
    return z * below, below + z * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)


def tanh(z):
    values = np.tanh(z)
    return values, 1 - values * values


def relu(z):
    return np.maximum(z, 0), z > 0


def softplus(z):
    return np.logaddexp(0, z), special.expit(z)


def own(z):
    return mish(z), mish_slope(z)


def smallest(A):
    return linalg.eigvalsh(A, subset_by_index=[0, 0])[0]


def relu_moments(S):
    """E σσ and E σ′σ′ for pre-activations of covariance S."""
    sizes = np.sqrt(np.outer(S.diagonal(), S.diagonal()))
    cosines = np.clip(S / sizes, -1, 1)
    k = kernel(cosines)
    return sizes * (np.sqrt(1 - cosines**2) / (2 * np.pi) + cosines * k), k


def erf_moments(S):
    sizes = np.outer(1 + 2 * S.diagonal(), 1 + 2 * S.diagonal())
    return 2 / np.pi * np.arcsin(2 * S / np.sqrt(sizes)), 4 / np.pi / np.sqrt(sizes - 4 * S * S)


def hermite_moments(sigma, S, terms=40):
    """By Mehler's series, of far fewer digits than gramsweep keeps."""
    nodes, weights = special.roots_hermitenorm(2 * terms)
    orders, sizes = np.arange(terms)[:, None], np.sqrt(S.diagonal())
    basis = special.eval_hermitenorm(orders, nodes) * weights / np.sqrt(2 * np.pi * special.factorial(orders))
    cosines, found = S / np.outer(sizes, sizes), []
    if np.ptp(sizes) < 1e-12:  # so that each term is a number
        sizes = sizes[:1]
    for values in sigma(np.outer(nodes, sizes)):
        total = np.zeros(S.shape)
        for row in (basis @ values)[::-1]:
            total *= cosines
            total += np.outer(row, row)
        found.append(total)
    return found


def deep_limit(moments, X):
    S = ntk = X @ X.T + BIAS**2
    for _ in range(DEPTH):
        values, slopes = moments(S)
        S = GAIN**2 * values + BIAS**2
        ntk = S + GAIN**2 * slopes * ntk
    return ntk


def finite(sigma, depth, n, X, rng):
    weights = [rng.standard_normal((n, D)), *(GAIN / np.sqrt(n) * rng.standard_normal((depth - 1, n, n)))]
    taken, slopes = [X], []
    for W in weights:
        values, slope = sigma(taken[-1] @ W.T + BIAS * rng.standard_normal(n))
        taken.append(values), slopes.append(slope)
    ntk, back = GAIN**2 / n * (taken[-1] @ taken[-1].T) + BIAS**2, GAIN / np.sqrt(n) * np.resize([1, -1], n)
    for layer in reversed(range(depth)):
        back = back * slopes[layer]
        ntk += (back @ back.T) * ((GAIN**2 / n if layer else 1) * (taken[layer] @ taken[layer].T) + BIAS**2)
        back = back @ weights[layer] if layer else None
    return ntk


def papers(X, rng):
    return gram(X, rng.standard_normal((WIDE, D)))


def limit(X, Y):
    return (cosines := X @ Y.T) * kernel(cosines)


def targets(X):
    return X[:, 0] + X[:, 0] ** 2


def test_errors(X, rng, is_finite):
    tests, y = unit(rng.standard_normal((TESTS, D))), targets(X)
    if is_finite:
        W = rng.standard_normal((WIDE, D))
        own, other = ((rows @ W.T > 0).astype(np.float32) for rows in (X, tests))
        G, between = (X @ X.T) * (own @ own.T) / WIDE, (tests @ X.T) * (other @ own.T) / WIDE
    else:
        G, between = limit(X, X), limit(tests, X)
    fits = [linalg.cho_solve(linalg.cho_factor(G + ridge * np.eye(len(X))), y) for ridge in RIDGES]
    return [np.mean((between @ fit - targets(tests)) ** 2) for fit in fits]


def left_out(X, rng):
    G, found = limit(X, X), []
    for ridge in RIDGES:
        inverse = linalg.lapack.dtrtri(linalg.cholesky(G + ridge * np.eye(len(X))))[0]
        found.append(np.mean((inverse @ (targets(X) @ inverse) / np.square(inverse).sum(axis=1)) ** 2))
    return found


def of_spectrum(X, rng):
    values = np.linalg.eigvalsh(limit(X, X))
    return [((values / (values + ridge)).sum(), np.log(values + ridge).sum()) for ridge in RIDGES]


def projections(X, rng):
    return (targets(X) @ np.linalg.eigh(limit(X, X))[1]) ** 2


def complexity(X, rng):
    return targets(X) @ linalg.cho_solve(linalg.cho_factor(limit(X, X)), targets(X))


def alignments(X, rng):
    G, y = limit(X, X), targets(X)
    centered = G - G.mean(axis=0) - G.mean(axis=1)[:, None] + G.mean()
    return [v @ A @ v / np.linalg.norm(A) / (v @ v) for A, v in [(G, y), (centered, y - y.mean())]]


def density(X, rng, probes=16, steps=64):
    """Without reorthogonalising, as most scripts do."""
    G, V = limit(X, X), rng.choice([-1, 1], (len(X), probes)) / np.sqrt(len(X))
    before, beta, alphas, betas = 0, 0, [], []
    for _ in range(steps):
        W = G @ V - beta * before
        alphas.append((W * V).sum(axis=0))
        W -= alphas[-1] * V
        betas.append(beta := np.linalg.norm(W, axis=0))
        before, V = V, W / beta
    return [linalg.eigh_tridiagonal(a, b[:-1]) for a, b in zip(np.transpose(alphas), np.transpose(betas), strict=True)]


def certified(X, rng):
    G = papers(X, rng)
    return linalg.cholesky(G - 0.99 * smallest(G) * np.eye(len(X)))[0, 0]


def condition(X, rng):
    G = papers(X, rng)
    values = np.linalg.eigvalsh(G)
    return values[-1] / values[0], G.trace()


def deviation(X, rng):
    return eigsh(finite(relu, DEPTH, DEEP, X, rng) - deep_limit(relu_moments, X), 1, tol=1e-8)[0]


def unequal(X, rng):
    return rng.standard_normal(X.shape) / np.sqrt(D)


CELLS = {
    "G, relu": lambda X, rng: smallest(deep_limit(relu_moments, X)),
    "G, relu, unequal lengths": lambda X, rng: smallest(deep_limit(relu_moments, unequal(X, rng))),
    "G, erf": lambda X, rng: smallest(deep_limit(erf_moments, X)),
    "G, tanh, unequal lengths": lambda X, rng: smallest(deep_limit(partial(hermite_moments, tanh), unequal(X, rng))),
    "G, own activation": lambda X, rng: smallest(deep_limit(partial(hermite_moments, own), X)),
    "G, own kernel": lambda X, rng: smallest(laplace(X, X)),
    "G_n, relu, depth 1": lambda X, rng: smallest(finite(relu, 1, WIDE, X, rng)),
    "G_n, gelu, depth 1": lambda X, rng: smallest(finite(gelu, 1, WIDE, X, rng)),
    "G_n, relu": lambda X, rng: smallest(finite(relu, DEPTH, DEEP, X, rng)),
    "G_n, tanh": lambda X, rng: smallest(finite(tanh, DEPTH, DEEP, X, rng)),
    "G_n, own activation": lambda X, rng: smallest(finite(own, DEPTH, DEEP, X, rng)),
    "deviation, relu": deviation,
    "own network": lambda X, rng: smallest(finite(relu, DEPTH, DEEP, X, rng)),
    "gaussian inputs": lambda X, rng: smallest(papers(unequal(X, rng), rng)),
    "sampled inputs": lambda X, rng: smallest(papers(unit(skewed(rng, *X.shape)), rng)),
    "own variable": lambda X, rng: gap(np.linalg.eigvalsh(papers(X, rng))[::-1]),
    "condition number": condition,
    "certified bound": certified,
    "test error, G": partial(test_errors, is_finite=False),
    "test error, G_n": partial(test_errors, is_finite=True),
    "leave-one-out error": left_out,
    "effective dimension": of_spectrum,
    "label projections": projections,
    "label complexity": complexity,
    "alignments": alignments,
    "density": density,
}


def cell(case, m, trial):
    rng = np.random.default_rng(trial)
    return CELLS[case](unit(rng.standard_normal((m, D))), rng)


if __name__ == "__main__":
    case, m, trials = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    started = time.perf_counter()
    with threadpool_limits(1), ProcessPoolExecutor(mp_context=get_context("fork")) as pool:
        list(pool.map(partial(cell, case, m), range(trials)))
    print(time.perf_counter() - started)
