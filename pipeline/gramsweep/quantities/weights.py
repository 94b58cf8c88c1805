"""How evenly the weights are spread (appendix D)."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import TYPE_CHECKING

from ..numerics import discrepancy, linf
from ..numerics.scales import as_float, powers
from .registry import OF_WEIGHTS, quantity

if TYPE_CHECKING:
    from .cell import Cell


@quantity("L2 discrepancy", axes=OF_WEIGHTS, steps=("pairs", "pair_lengths"))
def l2_discrepancy(cell: Cell) -> float:
    """L2(W), not squared: the root mean square of the kernel's error over uniform pairs of inputs (51, 102)."""
    return discrepancy.l2(cell.network.pair_total(by_length=True), cell.network.lengths, cell.d, cell.degree)


@quantity("regulariser R", axes=OF_WEIGHTS, steps=("pairs", "pair_directions"))
def regularizer(cell: Cell) -> float:
    """R(W), the mean of k(w_i, w_j)² over i ≠ j, taken on the directions of the weights as training takes it.
    NaN for one unit."""
    return float(cell.network.pair_total(by_length=False) / math.comb(cell.n, 2)) if cell.n > 1 else math.nan


@quantity("weight norm C_W", axes=OF_WEIGHTS)
def weight_norm(cell: Cell) -> float:
    """C_W, the sum of ‖w‖^degree over the units."""
    terms, largest = powers(cell.network.lengths, cell.degree)
    return as_float("weight_norm", Fraction(terms.sum()) * largest)


@quantity("L∞ discrepancy, lower end", axes=OF_WEIGHTS, steps=("linf",))
def linf_discrepancy_lower(cell: Cell) -> float:
    """The largest absolute discrepancy found on any slice (50). Exact at d=2; elsewhere a search's best."""
    return linf.linf_lower(cell.network.directions, cell.family.source.rng("linf"))


def linf_upper(cell: Cell, delta: float) -> tuple[float, float]:
    """An upper end for L∞, and the probability that it holds: 1, or else 1 − delta."""
    axes = cell.problem.axes["linf_discrepancy_upper"]
    certain = cell.shared("linf", axes, lambda: linf.linf_upper(cell.network.directions) if cell.d < 4 else 1.0)
    if cell.law.iid_uniform and cell.d > 3 and (likely := linf.linf_upper_iid(cell.n, cell.d, delta)) < certain:
        return likely, 1 - delta
    return certain, 1.0


@quantity(
    "L∞ discrepancy, upper end",
    axes=OF_WEIGHTS,
    steps=("linf_net",),
    brings=("linf_discrepancy_upper_probability",),
)
def linf_discrepancy_upper(cell: Cell) -> float:
    """A proved upper end for L∞(W): exact at d=2, certified by a net at d=3, and above that a bound for
    independent uniform weights, or else 1."""
    return linf_upper(cell, cell.problem.delta)[0]


@quantity("probability of the L∞ upper end", axes=OF_WEIGHTS, steps=("linf_net",))
def linf_discrepancy_upper_probability(cell: Cell) -> float:
    """The probability with which linf_discrepancy_upper holds: 1 or 1 − delta."""
    return linf_upper(cell, cell.problem.delta)[1]
