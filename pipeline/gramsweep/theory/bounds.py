"""Proved bounds, as scalar functions of measured numbers. docs/theory.md has the proofs.

Throughout, `unit_norm` is at least the norm of any one unit's Gram matrix, and `delta`, in (0, 1), is the
probability that the bound fails. These are exact-arithmetic statements: the caller allows for
rounding in the measurements, and checks the assumptions.
"""

import math

from ..model.moments import kernel_peak
from .mercer import mean_square_kernel


def _scaled_range(lambda_min_limit: float, unit_norm: float, uniform_relu: bool) -> float:
    """λR, where R bounds one unit's Gram matrix once G is whitened. Finite even at λ = 0."""
    if uniform_relu:
        return min(unit_norm, (math.sqrt(lambda_min_limit) + math.sqrt(unit_norm) / 2) ** 2)
    return unit_norm


def chernoff_bound(
    lambda_min_limit: float, unit_norm: float, m: int, n: int, delta: float, *, uniform_relu: bool = False
) -> float:
    """A lower bound on λ_min(G_n), by the matrix Chernoff inequality. Negative when vacuous.

    The units must be i.i.d., independent of X, with E G_n = G.

    Parameters
    ----------
    lambda_min_limit
        λ_min(G), or a non-negative lower bound on it.
    uniform_relu
        The model is the paper's at degree 1, with uniform directions. That shrinks R up to fourfold.
    """
    scaled = _scaled_range(lambda_min_limit, unit_norm, uniform_relu)
    return lambda_min_limit - math.sqrt(2 * scaled * lambda_min_limit * math.log(m / delta) / n)


def width_sufficient(
    lambda_min_limit: float, unit_norm: float, m: int, delta: float, *, uniform_relu: bool = False
) -> float:
    """The smallest n at which `chernoff_bound` reaches half of λ_min(G); inf if that is zero."""
    if lambda_min_limit == 0:
        return math.inf
    scaled = _scaled_range(lambda_min_limit, unit_norm, uniform_relu)
    width = 8 * scaled * math.log(m / delta) / float(lambda_min_limit)
    return float(math.ceil(width)) if math.isfinite(width) else width


def bernstein_bound(lambda_max_limit: float, unit_norm: float, m: int, n: int, delta: float) -> float:
    """An upper bound on ‖G_n − G‖₂, by the matrix Bernstein inequality.

    The units must be i.i.d., independent of X, with E G_n = G.
    """
    rate = unit_norm * math.log(2 * m / delta) / n
    return math.sqrt(2 * lambda_max_limit * rate) + 2 * rate / 3


def discrepancy_bound(l2: float, linf_upper: float, m: int, d: int, delta: float) -> float:
    """An upper bound on ‖G_n − G‖₂: equation 55 with its constants made explicit.

    For ReLU, inputs i.i.d. uniform on the sphere, and weights independent of them.

    Parameters
    ----------
    l2
        L2(W), not squared.
    linf_upper
        An upper bound on the two-sided L∞(W), never a search result. It may fail with
        probability delta/3.
    delta
        The total failure probability. The other two thirds go to the coherence of the inputs
        and to the U-statistic.
    """
    if m == 1:
        return linf_upper
    pairs = m * (m - 1)
    coherence = min(1.0, math.sqrt(2 * math.log(3 * pairs / delta) / d))
    rate = math.log(3 / delta) / (m // 2)
    u_statistic = l2**2 + linf_upper * l2 * math.sqrt(2 * rate) + 2 * linf_upper**2 * rate / 3
    return coherence * math.sqrt(pairs * u_statistic) + linf_upper


def l2_bound(n: int, d: int, degree: int, delta: float) -> float:
    """An upper bound on L2(W), not squared, for i.i.d. uniform unit weights. Replaces Lemma 12."""
    peak = kernel_peak(d, degree)
    variance = peak**2 - mean_square_kernel(d, degree)
    return (math.sqrt(variance) + peak * math.sqrt(-math.log(delta))) / math.sqrt(n)
