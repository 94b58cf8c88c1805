"""Bounds that are theorems. Each is NaN where its assumptions fail; docs/theory.md has the proofs."""

import math
from functools import partial

import numpy as np

from ..laws.law import Law
from ..matrix.interface import Matrix
from ..theory import bounds, hadamard
from .registry import bound, ingredient, quantity
from .weights import linf_upper_end

_OF_IID_UNITS = {"rectified_power", "iid", "unit_rows"}


@bound("Weyl bound", "lambda_min", "lower", assumes=())
def bound_weyl(certified_lambda_min_limit: float, certified_deviation: float, allowance: float) -> float:
    """lambda_min_limit − deviation (equation 37), both certified. It says nothing when negative."""
    return certified_lambda_min_limit - certified_deviation - allowance


@bound("whitened bound", "lambda_min", "lower", assumes=())
def bound_whitened(whitened_lambda_min: float, certified_lambda_min_limit: float, allowance: float) -> float:
    """lambda_min_limit times the smallest eigenvalue of G^−½·G_n·G^−½. NaN if G is singular."""
    if math.isnan(whitened_lambda_min):
        return math.nan
    return max(whitened_lambda_min * certified_lambda_min_limit - max(whitened_lambda_min, 1) * allowance, 0.0)


@bound("matrix Chernoff bound", "lambda_min", "lower", certain=False, assumes=_OF_IID_UNITS)
def bound_chernoff(
    certified_lambda_min_limit: float, cosine_norm: float, law: Law, m: int, n: int, degree: int, delta: float
) -> float:
    """The matrix Chernoff inequality, for independent draws of uniform or matching weights. It says nothing
    when negative."""
    is_uniform = "iid_uniform" in law.facts
    return bounds.chernoff_bound(certified_lambda_min_limit, cosine_norm, m, n, degree, delta, uniform=is_uniform)


@quantity("sufficient width", group="bounds", assumes=_OF_IID_UNITS)
def width_sufficient(
    certified_lambda_min_limit: float, cosine_norm: float, law: Law, m: int, degree: int, delta: float
) -> float:
    """An n that gives lambda_min ≥ lambda_min_limit/2 with probability 1 − delta, for independent draws of
    uniform or matching weights. NaN if G is singular."""
    if not certified_lambda_min_limit > 0:
        return math.nan
    is_uniform = "iid_uniform" in law.facts
    return bounds.width_sufficient(certified_lambda_min_limit, cosine_norm, m, degree, delta, uniform=is_uniform)


@ingredient()
def cosine_power_sums(cosines: Matrix, d: int) -> np.ndarray:
    """For each entrywise power of XXᵀ, its largest sum along a row, off the diagonal."""
    return np.max(cosines.map_rows(partial(hadamard.power_sums, d=d)), axis=0)


@bound("Hadamard bound", "lambda_min_limit", "lower", assumes={"rectified_power", "uniform_limit"})
def bound_hadamard(
    cosine_power_sums: np.ndarray, scale: float, limit_allowance: float, m: int, d: int, degree: int
) -> float:
    """Gershgorin's theorem on each entrywise power of XXᵀ in the kernel's series; it replaces Lemma 6.
    NaN for the matching kernel."""
    return max(scale * hadamard.from_power_sums(cosine_power_sums, m, d, degree) - limit_allowance, 0.0)


@bound("closest-pair bound", "lambda_min_limit", "upper", assumes={"rectified_power"})
def bound_closest_pair(G: Matrix, m: int, precision: float, limit_allowance: float) -> float:
    """G's diagonal less its largest |entry| off the diagonal. NaN for one input."""
    if m == 1:
        return math.nan
    stats = G.entry_stats()
    return (stats.diagonal - stats.largest) * stats.unit * (1 + precision) + limit_allowance


@bound("Frobenius bound", "deviation", "upper", assumes=())
def bound_frobenius(difference: Matrix, m: int, precision: float, allowance: float) -> float:
    """√(1 − 1/m) times the Frobenius norm of G_n − G off the diagonal, plus its largest |diagonal entry| (42)."""
    stats = difference.entry_stats()
    return (math.sqrt(2 * stats.squares * (m - 1) / m) + stats.diagonal) * stats.unit * (1 + precision) + allowance


@bound("matrix Bernstein bound", "deviation", "upper", certain=False, assumes=_OF_IID_UNITS)
def bound_bernstein(
    certified_lambda_max_limit: float, cosine_norm: float, m: int, n: int, degree: int, delta: float
) -> float:
    """The matrix Bernstein inequality, for independent draws of uniform or matching weights."""
    return bounds.bernstein_bound(certified_lambda_max_limit, cosine_norm, m, n, degree, delta)


@bound("discrepancy bound", "deviation", "upper", certain=False, assumes={"relu", "sphere_inputs", "independent"})
def bound_discrepancy(
    l2_discrepancy: float, linf_certain: float, law: Law, m: int, n: int, d: int, delta: float
) -> float:
    """Equation 55 with explicit constants and the upper end of the L∞ bracket, for sphere inputs and weights
    that are independent of them."""
    return bounds.discrepancy_bound(l2_discrepancy, linf_upper_end(linf_certain, law, n, d, delta / 3)[0], m, d, delta)


@bound("L2 bound", "l2_discrepancy", "upper", certain=False, assumes={"rectified_power", "iid_uniform"})
def bound_l2(n: int, d: int, degree: int, delta: float) -> float:
    """McDiarmid's inequality about the exact mean of L2², for independent uniform weights; it replaces Lemma 12."""
    return bounds.l2_bound(n, d, degree, delta)
