"""Each feature as one would write it with NumPy and SciPy, and the least time that its arithmetic could take."""

from functools import cache, cached_property

import numba
import numpy as np
from scipy import linalg, special, stats
from scipy.sparse.linalg import eigsh
from threadpoolctl import threadpool_limits

import baseline
from gramsweep.devices.cpu.simd import bit_count
from measure import call, product_rate

unit = baseline.unit


def coactivations(X, W, degree=1):
    total = np.zeros((len(X), len(X)), np.float32 if degree == 1 else float)
    for start in range(0, len(W), 4096):
        products = X @ W[start : start + 4096].T
        S = (products > 0).astype(np.float32) if degree == 1 else degree * np.maximum(products, 0) ** (degree - 1)
        total += S @ S.T
    return total


def gram(X, W, degree=1):
    return (X @ X.T) * coactivations(X, W, degree) / len(W)


def kernel(cos, d, degree=1):
    if degree == 1:
        return baseline.kernel(cos)
    rest, sin = np.pi - np.arccos(np.clip(cos, -1, 1)), np.sqrt(np.maximum(1 - cos * cos, 0))
    J = sin + rest * cos if degree == 2 else (3 * sin * cos + rest * (1 + 2 * cos * cos)) / (d + 2)
    return degree**2 * J / (2 * np.pi * d)


def gram_limit(X, degree=1):
    K = X @ X.T
    return K * kernel(K, X.shape[1], degree)


def smallest(A, B=None):
    return linalg.eigvalsh(A, B, subset_by_index=[0, 0])[0]


def norm(A):
    return abs(eigsh(A, 1, tol=1e-8, return_eigenvectors=False)[0])


class Cell:
    """The costly part of each quantity, as a method of the quantity's name. Bounds add a formula to theirs."""

    def __init__(self, X, W, degree):
        self.X, self.W, self.degree = X, W, degree

    K = cached_property(lambda self: self.X @ self.X.T)
    mean = cached_property(lambda self: coactivations(self.X, self.W, self.degree) / np.float64(len(self.W)))
    k = cached_property(lambda self: kernel(self.K, self.X.shape[1], self.degree))
    G_n = cached_property(lambda self: self.K * self.mean)
    G = cached_property(lambda self: self.K * self.k)

    def eigenvalues(self):
        return np.linalg.eigvalsh(self.G_n)[::-1]

    def eigenvalues_limit(self):
        return np.linalg.eigvalsh(self.G)[::-1]

    def lambda_min(self):
        return smallest(self.G_n)

    def lambda_min_limit(self):
        return smallest(self.G)

    def lambda_max(self):
        return norm(self.G_n)

    def lambda_max_limit(self):
        return norm(self.G)

    def deviation(self):
        return norm(self.G_n - self.G)

    def l2_discrepancy(self):
        return baseline.l2_discrepancy(self.W)

    def coherence(self):
        return np.abs(np.tril(self.K, -1)).max()

    def u_statistic(self):
        return np.sum(np.tril(self.mean - self.k, -1) ** 2) / special.comb(len(self.X), 2)

    def bound_weyl(self):
        return self.lambda_min_limit() - self.deviation()

    def bound_whitened(self):
        return self.lambda_min_limit() * smallest(self.G_n, self.G)

    def bound_closest_pair(self):
        return self.G.diagonal().max() - np.abs(np.tril(self.G, -1)).max()

    def bound_frobenius(self):
        E = self.G_n - self.G
        return np.sqrt(2 - 2 / len(E)) * np.linalg.norm(np.tril(E, -1)) + np.abs(E.diagonal()).max()

    def bound_chernoff(self):
        self.lambda_min_limit(), norm(self.K)

    def bound_bernstein(self):
        self.lambda_max_limit(), norm(self.K)

    def everything(self):
        """The costly parts of "all" that have a twin here."""
        self.eigenvalues(), self.eigenvalues_limit(), self.deviation(), smallest(self.G_n, self.G), norm(self.K)
        self.l2_discrepancy(), self.coherence(), self.u_statistic(), self.bound_closest_pair(), self.bound_frobenius()


def weights(law, rng, n, d):
    """The built-in laws that are draws, for orthant inputs."""
    if law == "gaussian":
        return rng.standard_normal((n, d))
    if law == "superposition":
        x, w = np.abs(unit(rng.standard_normal((n, d)))), rng.standard_normal((n, d))
        return unit(w - np.sum(w * x, axis=1, keepdims=True) * x)
    if law == "orthogonal":
        Q, R = np.linalg.qr(rng.standard_normal((-(-n // d), d, d)))
        return (Q * np.sign(np.diagonal(R, axis1=1, axis2=2))[:, None]).transpose(0, 2, 1).reshape(-1, d)[:n]
    if law == "antipodal":
        half = unit(rng.standard_normal((-(-n // 2), d)))
        return np.concatenate([half, -half])[:n]
    if law == "sobol":
        return unit(special.ndtri(stats.qmc.Sobol(d, rng=rng).random_base2(int(np.ceil(np.log2(n))))[:n] + 2.0**-31))
    return baseline.weights(rng, law, n, d)


@numba.njit
def _count_shared(words):
    total = 0
    for a in words:
        for b in words:
            for j in range(len(a)):
                total += bit_count(a[j] & b[j])
    return total


@cache
def rates():
    """On one core: float64 operations a second in a matrix product, and 64-bit ANDs and popcounts a second."""
    words = np.random.default_rng(0).integers(2**63, size=(64, 512)).astype(np.uint64)
    _count_shared(words)
    with threadpool_limits(1):
        return product_rate(2000), len(words) * words.size / call(lambda: _count_shared(words)).seconds


_ARCCOS = 40  # operations, for full precision
_PRODUCTS = 20  # of a Lanczos iteration


def floor(steps, d, m, n, degree=1):
    """Seconds on one core for the textbook operations of these steps. Signs need only float32, at twice the rate."""
    iteration, spectrum = _PRODUCTS * 2 * m * m, 4 * m**3 / 3
    operations = {
        "cosines": m * m * d,
        "counts": m * n * d if degree == 1 else 2 * m * n * d + m * m * n,
        "G_unit": _ARCCOS * m * m / 2,
        "pairs": (2 * d + _ARCCOS) * n * n / 2,
        "whitened_lambda_min": 5 * m**3 / 3,
        **dict.fromkeys(["eigenvalues", "eigenvalues_limit"], spectrum),
        **dict.fromkeys(["lambda_max", "lambda_max_limit", "deviation"], iteration),
        **dict.fromkeys(["lambda_min", "lambda_min_limit"], m**3 / 3 + iteration),
        **dict.fromkeys(["certified_lambda_min", "certified_lambda_min_limit", "certified_lambda_max_limit"], m**3 / 3),
        "certified_deviation": 2 * m**3 / 3,
    }
    products, popcounts = rates()
    counting = ("counts" in steps and degree == 1) * m * m / 2 * n / 64 / popcounts
    return sum(operations.get(step, 0) for step in steps) / products + counting
