"""The paper's statements as printed, with unknown constants set to 1. They promise nothing.

Each is NaN outside the hypotheses that its authors state.
"""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING

from ..numerics import paper
from .registry import quantity

if TYPE_CHECKING:
    from ..numerics.distributions import Law
    from .cell import Cell

_DISCREPANCIES = ("l2_discrepancy", "linf_discrepancy_lower")
_TERMS = ("rho_l2", "rho_cross", "rho_linf", "rho_diagonal")
_of_sphere_inputs = partial(quantity, applies=lambda law, inputs: inputs == "sphere")
_of_uniform_weights = partial(quantity, applies=lambda law, inputs: law.iid_uniform)


def rescales_limit(law: Law, degree: int) -> bool:
    """Whether the weights' lengths make G a multiple of the kernel that Lemma 6 is about."""
    return degree > 1 and not law.unit_rows


def _terms(cell: Cell) -> paper.RhoTerms:
    return paper.rho_terms(cell["l2_discrepancy"], cell["linf_discrepancy_lower"], cell.m, cell.d, cell.problem.delta)


@quantity("ρ(W)", uses=_DISCREPANCIES, brings=_TERMS, relu_only=True)
def rho(cell: Cell) -> float:
    """Equation 55, at the lower end of the L∞ bracket: the reading kindest to the paper."""
    return sum(_terms(cell))


@quantity("L2 term of ρ", uses=_DISCREPANCIES, relu_only=True)
def rho_l2(cell: Cell) -> float:
    """The first term of rho: (log d/√d)·m·L2."""
    return _terms(cell).l2


@quantity("cross term of ρ", uses=_DISCREPANCIES, relu_only=True)
def rho_cross(cell: Cell) -> float:
    """The second term of rho: (log d/√d)·m·√(L∞·L2)·(4·log(1/delta)/m)^¼."""
    return _terms(cell).cross


@quantity("L∞ term of ρ", uses=_DISCREPANCIES, relu_only=True)
def rho_linf(cell: Cell) -> float:
    """The third term of rho: (log d/√d)·m·L∞·√(4·log(1/delta)/(3m))."""
    return _terms(cell).linf


@quantity("diagonal term of ρ", uses=_DISCREPANCIES, relu_only=True)
def rho_diagonal(cell: Cell) -> float:
    """The last term of rho: L∞."""
    return _terms(cell).diagonal


@_of_sphere_inputs(
    "Lemma 5 as printed",
    uses=("rho",),
    brings=("paper_lemma5_probability", "singular_min"),
    group="bounds",
    relu_only=True,
)
def paper_lemma5(cell: Cell) -> float:
    """n·(m·gamma_m/2 − rho), claimed to lie below singular_min squared, for sphere inputs."""
    return paper.lemma5(cell["gamma_m"], cell["rho"], cell.m, cell.n)


@_of_sphere_inputs("Lemma 5's printed probability", relu_only=True)
def paper_lemma5_probability(cell: Cell) -> float:
    """The probability printed with Lemma 5, clipped at 0."""
    return paper.lemma5_probability(cell["gamma_m"], cell.m, cell.d, cell.problem.delta)


@_of_sphere_inputs(
    "Lemma 6 as printed",
    axes=("degree", "d", "m", "distribution"),
    brings=("paper_lemma6_probability", "lambda_min_limit"),
    group="bounds",
)
def paper_lemma6(cell: Cell) -> float:
    """m·gamma_m/2, claimed to lie below lambda_min_limit, for sphere inputs and, above degree 1, unit weights."""
    return math.nan if rescales_limit(cell.law, cell.degree) else paper.lemma6(cell["gamma_m"], cell.m)


@_of_sphere_inputs("Lemma 6's printed probability", axes=("degree", "d", "m", "distribution"))
def paper_lemma6_probability(cell: Cell) -> float:
    """The probability printed with Lemma 6, clipped at 0."""
    return math.nan if rescales_limit(cell.law, cell.degree) else paper.lemma6_probability(cell["gamma_m"], cell.m)


@_of_sphere_inputs(
    "Lemma 7 as printed",
    uses=("rho",),
    brings=("paper_lemma7_probability", "deviation"),
    group="bounds",
    relu_only=True,
)
def paper_lemma7(cell: Cell) -> float:
    """rho, claimed to lie above deviation, for sphere inputs."""
    return paper.lemma7(cell["rho"])


@_of_sphere_inputs("Lemma 7's printed probability", axes=("degree", "d", "m"), relu_only=True)
def paper_lemma7_probability(cell: Cell) -> float:
    """The probability printed with Lemma 7, clipped at 0."""
    return paper.lemma7_probability(cell.m, cell.d, cell.problem.delta)


@_of_uniform_weights(
    "Lemma 12 as printed",
    axes=("degree", "d", "n", "distribution"),
    brings=("paper_lemma12_probability", "l2_discrepancy"),
    group="bounds",
    relu_only=True,
)
def paper_lemma12(cell: Cell) -> float:
    """√(log d·log(1/delta)/(nd)) + log(1/delta)/n, claimed to lie above l2_discrepancy squared, for independent
    uniform weights."""
    return paper.lemma12(cell.n, cell.d, cell.problem.delta)


@_of_uniform_weights("Lemma 12's printed probability", axes=("degree", "distribution"), relu_only=True)
def paper_lemma12_probability(cell: Cell) -> float:
    """The probability printed with Lemma 12: 1 − delta."""
    return paper.lemma12_probability(cell.problem.delta)
