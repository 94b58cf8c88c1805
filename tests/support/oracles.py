"""A slow, plain version of every stored variable. They share no code with gramsweep, beyond its random streams.

Each takes a `Case`, and returns the value or, where gramsweep promises no more, a `Between`.
"""

import itertools
import math
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import integrate, linalg, special

import slow

ORACLES = {}
DELTA, ORDERS, TEACHER = 0.05, 12, 3


class Between(NamedTuple):
    low: float
    high: float


@dataclass
class Case:
    """Sphere inputs, and weights that are either uniform or trained on a teacher."""

    X: np.ndarray
    W: np.ndarray
    t: int
    teacher: np.ndarray | None
    X_test: np.ndarray
    pole: np.ndarray  # of the targets' harmonics
    probes: np.ndarray

    def __post_init__(self):
        (self.m, self.d), self.n, self.uniform = self.X.shape, len(self.W), self.teacher is None
        self.lengths = np.linalg.norm(self.W, axis=1)
        self.scale = np.mean(self.lengths ** (2 * self.t - 2))
        self.G_n, self.G = slow.gram(self.X, self.W, self.t), self.scale * slow.limit(self.X, self.t)
        S = slow.slopes(self.X, self.W, self.t)
        self.E = S @ S.T / self.n - self.scale * slow.kernel(self.X, degree=self.t)
        self.off, self.K_norm = ~np.eye(self.m, dtype=bool), np.linalg.norm(self.X, 2) ** 2
        self.peak = slow.kernel(self.X[:1], degree=self.t).item()

    def __getitem__(self, name):
        return ORACLES[name](self)

    def outputs(self, X):
        """The network's and the teacher's."""
        return (np.maximum(X @ W.T, 0) ** self.t @ np.resize([1, -1], len(W)) for W in (self.W, self.teacher))


def oracle(when=lambda c: True):
    def register(function):
        ORACLES[function.__name__] = lambda c: function(c) if when(c) else math.nan
        return function

    return register


def _on_sphere(function, d):
    """The mean of a function of the angle between two uniform points."""
    weight = integrate.quad(lambda a: math.sin(a) ** (d - 2), 0, math.pi)[0]
    return (
        integrate.quad(lambda a: function(a) * math.sin(a) ** (d - 2), 0, math.pi, epsabs=1e-13, limit=200)[0] / weight
    )


def _k(angle, d, t):
    return slow.kernel(np.eye(d)[:1], np.pad([[math.cos(angle), math.sin(angle)]], [(0, 0), (0, d - 2)]), t).item()


@cache
def _mean_square(d, t):
    return _on_sphere(lambda a: _k(a, d, t) ** 2, d)


@cache
def _gamma(d, t, order):
    def legendre(a):
        if d == 2:
            return math.cos(order * a)
        return special.eval_gegenbauer(order, d / 2 - 1, math.cos(a)) / special.eval_gegenbauer(order, d / 2 - 1, 1)

    value = _on_sphere(lambda a: math.cos(a) * _k(a, d, t) * legendre(a), d)
    return value if value > 1e-14 else 0.0


def _multiplicity(d, order):
    return math.comb(order + d - 1, order) - (math.comb(order + d - 3, order - 2) if order > 1 else 0)


ORACLES |= {
    "eigenvalues": lambda c: slow.spectrum(c.G_n),
    "eigenvalues_limit": lambda c: slow.spectrum(c.G / c.scale),
    "gram_rank": lambda c: np.linalg.matrix_rank(c.G_n),
    "lambda_min": lambda c: slow.spectrum(c.G_n)[-1],
    "lambda_max": lambda c: slow.spectrum(c.G_n)[0],
    "lambda_min_limit": lambda c: slow.spectrum(c.G)[-1],
    "lambda_max_limit": lambda c: slow.spectrum(c.G)[0],
    "lambda_min_error": lambda c: Between(2e-16 * c["lambda_max"], 1e-12 * c["lambda_max"]),
    "lambda_min_limit_error": lambda c: Between(2e-16 * c["lambda_max_limit"], 1e-12 * c["lambda_max_limit"]),
    "condition_number": lambda c: c["lambda_max"] / (c["lambda_min"] or math.nan),
    "condition_number_limit": lambda c: c["lambda_max_limit"] / (c["lambda_min_limit"] or math.nan),
    "trace": lambda c: np.trace(c.G_n),
    "trace_limit": lambda c: np.trace(c.G),
    "effective_rank": lambda c: c["trace"] / (c["lambda_max"] or math.nan),
    "effective_rank_limit": lambda c: c["trace_limit"] / (c["lambda_max_limit"] or math.nan),
    "limit_scale": lambda c: c.scale,
    "deviation": lambda c: np.linalg.norm(c.G_n - c.G, 2),
    "gamma": lambda c: [_gamma(c.d, c.t, order) for order in range(ORDERS + 1)],
    "log_gamma": lambda c: [math.log(value) if value else -math.inf for value in c["gamma"]],
    "log_multiplicity": lambda c: [math.log(_multiplicity(c.d, order)) for order in range(ORDERS + 1)],
    "weight_norm": lambda c: np.sum(c.lengths**c.t),
    "regularizer": lambda c: np.mean(slow.kernel(slow.unit(c.W), degree=c.t)[~np.eye(c.n, dtype=bool)] ** 2),
    "coherence": lambda c: abs(c.X @ c.X.T)[c.off].max(),
    "u_statistic": lambda c: np.mean(c.E[c.off] ** 2),
    "kernel_error_max": lambda c: abs(c.E).max(),
    "kernel_error_variance": lambda c: np.var(c.E[c.off] ** 2),
    "bound_certified": lambda c: c["lambda_min"],
    "bound_certified_limit": lambda c: c["lambda_min_limit"],
    "bound_weyl": lambda c: c["lambda_min_limit"] - c["deviation"],
    "bound_whitened": lambda c: max(linalg.eigvalsh(c.G_n, c.G)[0], 0) * c["lambda_min_limit"],
    "bound_closest_pair": lambda c: c.G[0, 0] - abs(c.G[c.off]).max(),
}
relu, uniform, trained = (lambda c: c.t == 1), (lambda c: c.uniform), (lambda c: not c.uniform)


@oracle()
def singular_min(c):
    D = (slow.slopes(c.X, c.W, c.t)[:, :, None] * c.X[:, None]).reshape(c.m, -1)
    return np.linalg.svd(D, compute_uv=False)[-1] if c["lambda_min"] else 0.0


@oracle()
def gamma_m(c):
    orders = range(ORDERS)
    values = [_gamma(c.d, c.t, order) for order in orders]
    return np.sort(np.repeat(values, [_multiplicity(c.d, order) for order in orders]))[-c.m]


@oracle()
def l2_discrepancy(c):
    masses = c.lengths ** (2 * c.t - 2)
    pairs = masses @ slow.kernel(slow.unit(c.W), degree=c.t) ** 2 @ masses / c.n**2
    return math.sqrt(pairs - (2 * c.scale - 1) * _mean_square(c.d, c.t))


def _arcs(c):
    """L∞ at d = 2, over the closed and the open arc between every two weights."""
    turns = np.sort(np.arctan2(*c.W.T) / (2 * np.pi))
    pairs = itertools.product(range(c.n), repeat=2)
    arcs = [((j - i) % c.n, (turns[j] - turns[i]) % 1) for i, j in pairs]
    return max(max((steps + 1) / c.n - length, length - (steps - 1) / c.n) for steps, length in arcs)


def _linf_iid(c, delta):
    ways = (2 * sum(math.comb(c.n - 1, i) for i in range(c.d))) ** 2
    return 2 * math.sqrt(2 * math.log(2 * ways) / c.n) + math.sqrt(math.log(1 / delta) / (2 * c.n))


@oracle()
def linf_discrepancy_lower(c):
    """Above d = 2 it is a search's best, which must beat half-spaces at random and stay below the upper end."""
    if c.d == 2:
        return _arcs(c)
    halves = (c.W @ np.random.default_rng(0).standard_normal((c.d, 100)) >= 0).mean(axis=0)
    return Between(abs(halves - 0.5).max(), c["linf_discrepancy_upper"])


@oracle()
def linf_discrepancy_upper(c, delta=DELTA):
    return _arcs(c) if c.d == 2 else min(_linf_iid(c, delta), 1) if c.uniform else 1


@oracle()
def linf_discrepancy_upper_probability(c):
    return 1 - DELTA if c.d > 2 and c["linf_discrepancy_upper"] < 1 else 1


def _of_linf(name, function):
    """Register a function of the lower end of L∞ that only rises or only falls with it."""

    def compute(c):
        linf = c["linf_discrepancy_lower"]
        return Between(*sorted(function(c, end) for end in linf)) if isinstance(linf, Between) else function(c, linf)

    ORACLES[name] = lambda c: compute(c) if relu(c) else math.nan


def _rho_terms(c, linf):
    front, l2, rate = math.log(c.d) / math.sqrt(c.d) * c.m, c["l2_discrepancy"], 4 * math.log(1 / DELTA) / c.m
    return front * l2, front * math.sqrt(linf * l2) * rate**0.25, front * linf * math.sqrt(rate / 3), linf


ORACLES["rho_l2"] = lambda c: _rho_terms(c, 0)[0] if relu(c) else math.nan
_of_linf("rho_cross", lambda c, linf: _rho_terms(c, linf)[1])
_of_linf("rho_linf", lambda c, linf: _rho_terms(c, linf)[2])
_of_linf("rho_diagonal", lambda c, linf: linf)
_of_linf("rho", lambda c, linf: sum(_rho_terms(c, linf)))
_of_linf("paper_lemma7", lambda c, linf: sum(_rho_terms(c, linf)))
_of_linf("paper_lemma5", lambda c, linf: c.n * c.m * c["gamma_m"] / 2 - c.n * sum(_rho_terms(c, linf)))


@oracle(relu)
def paper_lemma5_probability(c):
    return max(0, 1 - c.m * math.exp(-c.m * c["gamma_m"] / 8) - 2 * c.m**2 * math.exp(-4 * math.log(c.d) ** 2) - DELTA)


@oracle(lambda c: relu(c) or uniform(c))
def paper_lemma6(c):
    return c.m * c["gamma_m"] / 2


@oracle(lambda c: relu(c) or uniform(c))
def paper_lemma6_probability(c):
    return max(0, 1 - c.m * math.exp(-c.m * c["gamma_m"] / 8))


@oracle(relu)
def paper_lemma7_probability(c):
    return max(0, 1 - 2 * c.m**2 * math.exp(-(math.log(c.d) ** 2)) - DELTA)


@oracle(lambda c: relu(c) and uniform(c))
def paper_lemma12(c):
    return math.sqrt(math.log(c.d) / (c.n * c.d) * math.log(1 / DELTA)) + math.log(1 / DELTA) / c.n


@oracle(lambda c: relu(c) and uniform(c))
def paper_lemma12_probability(c):
    return 1 - DELTA


def _chernoff_range(c):
    ratio = c.K_norm / c["lambda_min_limit"]
    return min(ratio, (1 + math.sqrt(ratio) / 2) ** 2) if relu(c) else c.t**2 * ratio


@oracle(uniform)
def bound_chernoff(c):
    return c["lambda_min_limit"] * (1 - math.sqrt(2 * _chernoff_range(c) * math.log(c.m / DELTA) / c.n))


@oracle(uniform)
def width_sufficient(c):
    return math.ceil(8 * _chernoff_range(c) * math.log(c.m / DELTA))


@oracle(uniform)
def bound_bernstein(c):
    rate = c.t**2 * c.K_norm * math.log(2 * c.m / DELTA) / c.n
    return math.sqrt(2 * rate * c["lambda_max_limit"]) + 2 * rate / 3


@oracle()
def bound_hadamard(c):
    """The series, in blocks of terms with the row sums of their last power. Rounding to bins costs under a fifth."""
    edges = np.unique(np.r_[0, np.geomspace(1, 1e14, 3000).astype(int)])
    j = np.arange(200_000)
    with np.errstate(over="ignore"):
        logs = 2 * special.gammaln(c.t + 1) + (j - c.t - 1) * math.log(2) - special.gammaln(j + 1)
        terms = np.exp(logs - 2 * special.gammaln((c.t + 1 - j) / 2)) / math.prod(range(c.d, c.d + 2 * c.t - 2, 2))
    tails = c.peak - np.r_[0, terms.cumsum()][np.minimum(edges, len(j))]
    tails *= np.minimum(len(j) / np.maximum(edges, 1), 1) ** (c.t - 0.5)  # the terms end in a power law
    cosines = abs(c.X @ c.X.T) * c.off
    gaps = np.array([max(0, 1 - (cosines ** float(power)).sum(axis=1).max()) for power in edges[1:]])
    series = c.scale * (gaps @ -np.diff(tails) + tails[-1])
    closest = (c.X @ c.X.T).flat[cosines.argmax()]
    most = math.inf if closest < -0.74 else 1.001 * series  # opposite inputs may be taken as a block, which gives more
    return Between(0.8 * series - 1e-10, min(most, c["lambda_min_limit"]))


@oracle()
def bound_frobenius(c):
    difference = c.G_n - c.G
    return math.sqrt(1 - 1 / c.m) * np.linalg.norm(difference[c.off]) + abs(difference.diagonal()).max()


@oracle(lambda c: relu(c) and uniform(c))
def bound_discrepancy(c):
    B, l2, rate = linf_discrepancy_upper(c, DELTA / 3), c["l2_discrepancy"], math.log(3 / DELTA) / (c.m // 2)
    reach = min(1, math.sqrt(2 * math.log(3 * c.m * (c.m - 1) / DELTA) / c.d))
    return reach * math.sqrt(c.m * (c.m - 1) * (l2**2 + B * l2 * math.sqrt(2 * rate) + 2 * B**2 * rate / 3)) + B


@oracle(uniform)
def bound_l2(c):
    return math.sqrt((c.peak**2 - _mean_square(c.d, c.t)) / c.n) + c.peak * math.sqrt(math.log(1 / DELTA) / c.n)


def _loss(f, y):
    return np.mean((f - y) ** 2) / 2


def _error(f, y):
    return np.mean([(a > 0) != (b > 0) for a, b in zip(f, y, strict=True) if b])


for _name, _function in {
    "train_loss": lambda c: _loss(*c.outputs(c.X)),
    "test_loss": lambda c: _loss(*c.outputs(c.X_test)),
    "train_error": lambda c: _error(*c.outputs(c.X)),
    "test_error": lambda c: _error(*c.outputs(c.X_test)),
    "residual_norm": lambda c: np.linalg.norm(np.subtract(*c.outputs(c.X))) / c.m,
}.items():
    ORACLES[_name] = lambda c, function=_function: function(c) if trained(c) else math.nan


@oracle(trained)
def gradient_norm(c):
    residuals = np.subtract(*c.outputs(c.X)) / c.m
    return np.linalg.norm(slow.slopes(c.X, c.W, c.t).T @ (residuals[:, None] * c.X))


@oracle(lambda c: trained(c) and c["lambda_min"] > 0)
def bound_train_loss(c):
    return c.m * c["gradient_norm"] ** 2 / (2 * c.n * c["lambda_min"])


@oracle(trained)
def bound_test_loss(c):
    Y, j = math.ceil(TEACHER / 2), next(j for j in itertools.count() if 2**j >= c["weight_norm"])
    C, share = 2**j, DELTA / 2 / ((j + 1) * (j + 2))
    risk = c["train_loss"] + 3 * c.t * (Y + C) * C / math.sqrt(c.m)
    risk += (Y + C) ** 2 / 2 * math.sqrt(math.log(1 / share) / (2 * c.m))
    return risk + (Y + c["weight_norm"]) ** 2 / 2 * math.sqrt(math.log(2 / DELTA) / (2 * len(c.X_test)))


@oracle(lambda c: relu(c) and trained(c))
def paper_lemma14(c):
    Y, C = math.ceil(TEACHER / 2), c["weight_norm"]
    tail = (Y**2 + C**2) * math.sqrt(math.log(1 / DELTA) / (2 * c.m))
    return c["train_loss"] + 2 * (Y + C) * C / math.sqrt(c.m) + tail


@oracle(lambda c: relu(c) and trained(c))
def paper_lemma14_probability(c):
    return 1 - DELTA
