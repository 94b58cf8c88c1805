"""How evenly the weights are spread (appendix D)."""

import math
from fractions import Fraction

import numpy as np

from ..laws.law import Law
from ..laws.streams import Source
from ..rows import polar
from ..scales import as_float, powers
from ..theory import discrepancy, linf
from .family import Network
from .registry import ingredient, quantity


@quantity("L2 discrepancy", assumes={"papers_model"})
def l2_discrepancy(pair_total: Fraction, lengths: np.ndarray, d: int, degree: int) -> float:
    """L2(W), not squared: the root mean square of the kernel's error over uniform pairs of inputs (51, 102)."""
    return discrepancy.l2(pair_total, lengths, d, degree)


@quantity("regulariser R", assumes={"papers_model"})
def regularizer(direction_pair_total: Fraction, n: int) -> float:
    """R(W), the mean of k(w_i, w_j)² over i ≠ j, taken on the directions of the weights as training takes it.
    NaN for one unit."""
    return float(direction_pair_total / math.comb(n, 2)) if n > 1 else math.nan


@ingredient()
def unit_count(n: int) -> float:
    return float(n)


@quantity("weight norm C_W", assumes={"free_lengths"}, otherwise="unit_count", requires={"papers_model"})
def weight_norm(lengths: np.ndarray, degree: int) -> float:
    """C_W, the sum of ‖w‖^degree over the units."""
    terms, largest = powers(lengths, degree)
    return as_float("weight_norm", Fraction(terms.sum()) * largest)


@quantity("L∞ discrepancy, lower end", assumes={"papers_model"})
def linf_discrepancy_lower(directions: np.ndarray, source: Source) -> float:
    """The largest absolute discrepancy found on any slice (50). Exact at d=2; elsewhere a search's best."""
    return linf.linf_lower(directions, source.rng("linf"))


@ingredient(axes=("inputs", "d", "n", "distribution", "trial"), requires={"papers_model"})
def linf_certain(network: Network, d: int) -> float:
    """An upper end for L∞ that always holds. Above d=3 it is 1, for which no weight need be drawn."""
    if d > 3:
        return 1.0
    return linf.linf_upper(network.W if network.law.unit_rows else polar(network.W)[0])


def linf_upper_end(certain: float, law: Law, n: int, d: int, delta: float) -> tuple[float, float]:
    """The better upper end for L∞, and the probability that it holds: 1, or else 1 − delta."""
    if "iid_uniform" in law.facts and d > 3 and (likely := linf.linf_upper_iid(n, d, delta)) < certain:
        return likely, 1 - delta
    return certain, 1.0


@quantity("L∞ discrepancy, upper end", brings=("linf_discrepancy_upper_probability",))
def linf_discrepancy_upper(linf_certain: float, law: Law, n: int, d: int, delta: float) -> float:
    """A proved upper end for L∞(W): exact at d=2, certified by a net at d=3, and above that a bound for
    independent uniform weights, or else 1."""
    return linf_upper_end(linf_certain, law, n, d, delta)[0]


@quantity("probability of the L∞ upper end")
def linf_discrepancy_upper_probability(linf_certain: float, law: Law, n: int, d: int, delta: float) -> float:
    """The probability with which linf_discrepancy_upper holds: 1 or 1 − delta."""
    return linf_upper_end(linf_certain, law, n, d, delta)[1]
