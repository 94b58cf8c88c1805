"""Bounds that are theorems. Each is NaN where its assumptions fail; docs/theory.md has the proofs."""

import math
from functools import partial

import numpy as np

from ..laws.law import Law
from ..matrix import entries
from ..matrix.interface import Matrix
from ..theory import bounds
from .registry import bound, ingredient, quantity
from .weights import linf_upper_end

_OF_IID_UNITS = {"iid", "bounded_units"}


@bound("Weyl bound", "lambda_min", "lower", assumes=())
def bound_weyl(certified_lambda_min_limit: float, certified_deviation: float, allowance: float) -> float:
    """lambda_min_limit − deviation (equation 37), both certified. It says nothing when negative."""
    return certified_lambda_min_limit - certified_deviation - allowance


@bound("whitened bound", "lambda_min", "lower", assumes=())
def bound_whitened(whitened_lambda_min: float, factored_lambda_min_limit: float, allowance: float) -> float:
    """lambda_min_limit times the smallest eigenvalue of G^−½·G_n·G^−½. NaN if G is singular."""
    if math.isnan(whitened_lambda_min):
        return math.nan
    return max(whitened_lambda_min * factored_lambda_min_limit - max(whitened_lambda_min, 1) * allowance, 0.0)


@ingredient(assumes={"relu", "iid_uniform"}, otherwise=False)
def uniform_relu() -> bool:
    return True


@bound("matrix Chernoff bound", "lambda_min", "lower", certain=False, assumes=_OF_IID_UNITS)
def bound_chernoff(
    certified_lambda_min_limit: float, unit_norm: float, uniform_relu: bool, m: int, n: int, delta: float
) -> float:
    """The matrix Chernoff inequality, at depth 1, for independent units whose terms are bounded. It says nothing
    when negative."""
    return bounds.chernoff_bound(certified_lambda_min_limit, unit_norm, m, n, delta, uniform_relu=uniform_relu)


@quantity("sufficient width", group="bounds", assumes=_OF_IID_UNITS)
def width_sufficient(
    certified_lambda_min_limit: float, unit_norm: float, uniform_relu: bool, m: int, delta: float
) -> float:
    """An n that gives lambda_min ≥ lambda_min_limit/2 with bound_chernoff's probability, where that applies.
    NaN if G is singular, or too nearly so to be certified."""
    if not certified_lambda_min_limit > 0:
        return math.nan
    return bounds.width_sufficient(certified_lambda_min_limit, unit_norm, m, delta, uniform_relu=uniform_relu)


@ingredient(assumes={"network_limit", "unit_inputs"}, otherwise="closest_unlike_pair")
def closest_pair(G: Matrix) -> float:
    """The least eigenvalue of any 2×2 principal submatrix of G, whose diagonal is constant."""
    stats = G.entry_stats()
    return (stats.diagonal - stats.largest) * stats.unit


@ingredient()
def closest_unlike_pair(G_unit: Matrix, multiple: float) -> float:
    """The same, for any diagonal."""
    diagonal = np.concatenate(G_unit.map_rows(entries.numbered_diagonal))
    diagonal = diagonal[np.argsort(diagonal[:, 0]), 1]
    return multiple * float(np.min(G_unit.map_rows(partial(entries.least_of_pairs, diagonal=diagonal))))


@bound("closest-pair bound", "lambda_min_limit", "upper", assumes=())
def bound_closest_pair(closest_pair: float, m: int, precision: float, limit_allowance: float) -> float:
    """The least eigenvalue of G on any two inputs. NaN for one input."""
    return closest_pair * (1 + precision) + limit_allowance if m > 1 else math.nan


@bound("Frobenius bound", "deviation", "upper", assumes=())
def bound_frobenius(difference: Matrix, m: int, precision: float, allowance: float) -> float:
    """√(1 − 1/m) times the Frobenius norm of G_n − G off the diagonal, plus its largest |diagonal entry| (42)."""
    stats = difference.entry_stats()
    return (math.sqrt(2 * stats.squares * (m - 1) / m) + stats.diagonal) * stats.unit * (1 + precision) + allowance


@bound("matrix Bernstein bound", "deviation", "upper", certain=False, assumes=_OF_IID_UNITS)
def bound_bernstein(certified_lambda_max_limit: float, unit_norm: float, m: int, n: int, delta: float) -> float:
    """The matrix Bernstein inequality, where bound_chernoff applies."""
    return bounds.bernstein_bound(certified_lambda_max_limit, unit_norm, m, n, delta)


@bound("discrepancy bound", "deviation", "upper", certain=False, assumes={"relu", "sphere_inputs", "independent"})
def bound_discrepancy(
    l2_discrepancy: float, linf_certain: float, law: Law, m: int, n: int, d: int, delta: float
) -> float:
    """Equation 55 with explicit constants and the upper end of the L∞ bracket, for sphere inputs and weights
    that are independent of them."""
    return bounds.discrepancy_bound(l2_discrepancy, linf_upper_end(linf_certain, law, n, d, delta / 3)[0], m, d, delta)


@bound("L2 bound", "l2_discrepancy", "upper", certain=False, assumes={"unit_scale", "iid_uniform"})
def bound_l2(n: int, d: int, degree: int, delta: float) -> float:
    """McDiarmid's inequality about the exact mean of L2², for independent uniform weights; it replaces Lemma 12."""
    return bounds.l2_bound(n, d, degree, delta)
