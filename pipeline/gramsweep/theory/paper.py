"""The paper's statements as printed, with every unspecified constant set to 1.

None of these promises anything; `bounds` has the ones that do. Probabilities are the printed
ones, clipped at 0.
"""

import math
from typing import NamedTuple


class RhoTerms(NamedTuple):
    """The terms of equation 55, in printed order. Their sum is ρ(W)."""

    l2: float
    cross: float
    linf: float
    diagonal: float


def rho_terms(l2: float, linf: float, m: int, d: int, delta: float) -> RhoTerms:
    """Equation 55, from the L2 discrepancy (not squared) and the L∞ discrepancy."""
    scale = m * math.log(d) / math.sqrt(d)
    rate = -4 * math.log(delta) / m
    return RhoTerms(
        l2=scale * l2,
        cross=scale * math.sqrt(linf * l2) * rate**0.25,
        linf=scale * linf * math.sqrt(rate / 3),
        diagonal=linf,
    )


def _spectrum_failure(gamma_m: float, m: int) -> float:
    return m * math.exp(-m * gamma_m / 8)


def lemma5(gamma_m: float, rho: float, m: int, n: int) -> float:
    """The claimed lower bound on s_m(D)², which is n·λ_min(G_n)."""
    return n * (lemma6(gamma_m, m) - rho)


def lemma5_probability(gamma_m: float, m: int, d: int, delta: float) -> float:
    """The probability printed with Lemma 5."""
    coherence_failure = 2 * m**2 * math.exp(-4 * math.log(d) ** 2)
    return max(0.0, 1 - _spectrum_failure(gamma_m, m) - coherence_failure - delta)


def lemma6(gamma_m: float, m: int) -> float:
    """The claimed lower bound on λ_min(G)."""
    return m * gamma_m / 2


def lemma6_probability(gamma_m: float, m: int) -> float:
    """The probability printed with Lemma 6. For ReLU it is 0 unless m = 1."""
    return max(0.0, 1 - _spectrum_failure(gamma_m, m))


def lemma7(rho: float) -> float:
    """The claimed upper bound on ‖G_n − G‖₂, which is ρ(W) itself."""
    return rho


def lemma7_probability(m: int, d: int, delta: float) -> float:
    """The probability printed with Lemma 7."""
    return max(0.0, 1 - 2 * m**2 * math.exp(-(math.log(d) ** 2)) - delta)


def lemma12(n: int, d: int, delta: float) -> float:
    """The claimed upper bound on the *square* of L2(W), for uniform weights."""
    rate = -math.log(delta) / n
    return math.sqrt(rate * math.log(d) / d) + rate


def lemma12_probability(delta: float) -> float:
    """The probability printed with Lemma 12."""
    return 1 - delta
