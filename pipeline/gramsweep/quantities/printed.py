"""The paper's statements as printed, with unknown constants set to 1. They promise nothing.

Each is NaN outside the hypotheses that its authors state. Probabilities are clipped at 0.
"""

import math
from typing import NamedTuple

from .registry import ingredient, quantity

_LEMMAS_5_AND_7 = {"relu", "sphere_inputs"}
_LEMMA_6 = {"sphere_inputs", "unit_scale"}
_LEMMA_12 = {"relu", "iid_uniform"}


class RhoTerms(NamedTuple):
    """The terms of equation 55, in printed order. Their sum is ρ(W)."""

    l2: float
    cross: float
    linf: float
    diagonal: float


def _spectrum_failure(gamma_m: float, m: int) -> float:
    return m * math.exp(-m * gamma_m / 8)


@ingredient()
def rho_terms(l2_discrepancy: float, linf_discrepancy_lower: float, m: int, d: int, delta: float) -> RhoTerms:
    l2, linf = l2_discrepancy, linf_discrepancy_lower
    scale = m * math.log(d) / math.sqrt(d)
    rate = -4 * math.log(delta) / m
    return RhoTerms(
        l2=scale * l2,
        cross=scale * math.sqrt(linf * l2) * rate**0.25,
        linf=scale * linf * math.sqrt(rate / 3),
        diagonal=linf,
    )


@quantity("ρ(W)", assumes={"relu"}, brings=("rho_l2", "rho_cross", "rho_linf", "rho_diagonal"))
def rho(rho_terms: RhoTerms) -> float:
    """Equation 55, at the lower end of the L∞ bracket: the reading kindest to the paper."""
    return sum(rho_terms)


@quantity("L2 term of ρ", assumes={"relu"})
def rho_l2(rho_terms: RhoTerms) -> float:
    """The first term of rho: (log d/√d)·m·L2."""
    return rho_terms.l2


@quantity("cross term of ρ", assumes={"relu"})
def rho_cross(rho_terms: RhoTerms) -> float:
    """The second term of rho: (log d/√d)·m·√(L∞·L2)·(4·log(1/delta)/m)^¼."""
    return rho_terms.cross


@quantity("L∞ term of ρ", assumes={"relu"})
def rho_linf(rho_terms: RhoTerms) -> float:
    """The third term of rho: (log d/√d)·m·L∞·√(4·log(1/delta)/(3m))."""
    return rho_terms.linf


@quantity("diagonal term of ρ", assumes={"relu"})
def rho_diagonal(rho_terms: RhoTerms) -> float:
    """The last term of rho: L∞."""
    return rho_terms.diagonal


@quantity(
    "Lemma 5 as printed", assumes=_LEMMAS_5_AND_7, group="bounds", brings=("paper_lemma5_probability", "singular_min")
)
def paper_lemma5(gamma_m: float, rho: float, m: int, n: int) -> float:
    """n·(m·gamma_m/2 − rho), claimed to lie below singular_min squared, for sphere inputs."""
    return n * (paper_lemma6(gamma_m, m) - rho)


@quantity("Lemma 5's printed probability", assumes=_LEMMAS_5_AND_7)
def paper_lemma5_probability(gamma_m: float, m: int, d: int, delta: float) -> float:
    """The probability printed with Lemma 5, clipped at 0."""
    coherence_failure = 2 * m**2 * math.exp(-4 * math.log(d) ** 2)
    return max(0.0, 1 - _spectrum_failure(gamma_m, m) - coherence_failure - delta)


@quantity(
    "Lemma 6 as printed", assumes=_LEMMA_6, group="bounds", brings=("paper_lemma6_probability", "lambda_min_limit")
)
def paper_lemma6(gamma_m: float, m: int) -> float:
    """m·gamma_m/2, claimed to lie below lambda_min_limit, for sphere inputs and, above degree 1, unit weights."""
    return m * gamma_m / 2


@quantity("Lemma 6's printed probability", assumes=_LEMMA_6)
def paper_lemma6_probability(gamma_m: float, m: int) -> float:
    """The probability printed with Lemma 6, clipped at 0."""
    return max(0.0, 1 - _spectrum_failure(gamma_m, m))


@quantity(
    "Lemma 7 as printed", assumes=_LEMMAS_5_AND_7, group="bounds", brings=("paper_lemma7_probability", "deviation")
)
def paper_lemma7(rho: float) -> float:
    """rho, claimed to lie above deviation, for sphere inputs."""
    return rho


@quantity("Lemma 7's printed probability", assumes=_LEMMAS_5_AND_7)
def paper_lemma7_probability(m: int, d: int, delta: float) -> float:
    """The probability printed with Lemma 7, clipped at 0."""
    return max(0.0, 1 - 2 * m**2 * math.exp(-(math.log(d) ** 2)) - delta)


@quantity(
    "Lemma 12 as printed", assumes=_LEMMA_12, group="bounds", brings=("paper_lemma12_probability", "l2_discrepancy")
)
def paper_lemma12(n: int, d: int, delta: float) -> float:
    """√(log d·log(1/delta)/(nd)) + log(1/delta)/n, claimed to lie above l2_discrepancy squared, for independent
    uniform weights."""
    rate = -math.log(delta) / n
    return math.sqrt(rate * math.log(d) / d) + rate


@quantity("Lemma 12's printed probability", assumes=_LEMMA_12)
def paper_lemma12_probability(delta: float) -> float:
    """The probability printed with Lemma 12: 1 − delta."""
    return 1 - delta
