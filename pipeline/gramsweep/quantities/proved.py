"""Bounds that are theorems. Each is NaN where its assumptions fail; docs/theory.md has the proofs."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING

from ..numerics import bounds
from ..numerics.moments import kernel_peak
from ..numerics.rows import margin
from .registry import OF_LIMIT, OF_WEIGHTS, quantity
from .spectra import GRAM, LIMIT
from .weights import linf_upper

if TYPE_CHECKING:
    from .cell import Cell

_below = partial(quantity, group="bounds", side="lower")
_above = partial(quantity, group="bounds", side="upper")
_NORM = ("cosines", "cosine_norm")
_PROVED = ("limit_certified",)


def _allowance(cell: Cell, with_gram: bool) -> float:
    """More than rounding and the solvers' tolerance can move an eigenvalue of G, and of G_n if asked."""
    trace = cell.network.scale * cell.m * kernel_peak(cell.d, cell.degree)
    return margin(cell.m) * (trace + (cell.network.trace(cell.m) if with_gram else 0))


def _proved_limit(cell: Cell) -> float:
    """G's smallest eigenvalue where a factorisation certifies it. On tiles none does, so the Hadamard bound."""
    certified = cell.network.G_unit.certified(cell.m)
    return cell["bound_hadamard"] if certified is None else cell.network.scale * certified


def _proved_deviation(cell: Cell) -> float:
    """‖G_n − G‖₂ where factorisations certify it. On tiles none do, so the Frobenius bound."""
    certified = cell.network.deviation_ceiling(cell.m, lambda: cell["deviation"])
    return cell["bound_frobenius"] if certified is None else certified


def proved_lambda_min(cell: Cell) -> float:
    """A value that G_n's smallest eigenvalue is certain to reach. It takes the step "certified"."""
    certified = cell.network.G_n.certified(cell.m)
    return cell["bound_weyl"] if certified is None else certified and certified - _allowance(cell, True)


@_below("Weyl bound", target="lambda_min", uses=("lambda_min_limit", "deviation"), steps=(*_PROVED, "norm_certified"))
def bound_weyl(cell: Cell) -> float:
    """lambda_min_limit − deviation (equation 37), both certified. It says nothing when negative."""
    return _proved_limit(cell) - _proved_deviation(cell) - _allowance(cell, True)


@_below("whitened bound", target="lambda_min", uses=("lambda_min_limit",), steps=(*GRAM, *_PROVED, "whitened"))
def bound_whitened(cell: Cell) -> float:
    """lambda_min_limit times the smallest eigenvalue of G^−½·G_n·G^−½. NaN if G is singular."""
    network = cell.network
    if cell["lambda_min_limit"] == 0 or network.G_unit.on_cpu.factor[1] < cell.m:
        return math.nan
    if cell.n * cell.d < cell.m:
        return 0.0
    ratio = (network.whitened.certified(cell.m) or 0.0) / network.scale
    return max(ratio * _proved_limit(cell) - max(ratio, 1) * _allowance(cell, True), 0.0)


@_below(
    "matrix Chernoff bound", target="lambda_min", certain=False, uses=("lambda_min_limit",), steps=(*_NORM, *_PROVED)
)
def bound_chernoff(cell: Cell) -> float:
    """The matrix Chernoff inequality, for independent draws of uniform or matching weights. It says nothing
    when negative."""
    if not cell.law.iid:
        return math.nan
    measured = _proved_limit(cell), cell.family.cosine_ceiling(cell.m)
    delta, uniform = cell.problem.delta, cell.law.iid_uniform
    return bounds.chernoff_bound(*measured, cell.m, cell.n, cell.degree, delta, uniform=uniform)


@quantity("sufficient width", axes=OF_LIMIT, group="bounds", uses=("lambda_min_limit",), steps=(*_NORM, *_PROVED))
def width_sufficient(cell: Cell) -> float:
    """An n that gives lambda_min ≥ lambda_min_limit/2 with probability 1 − delta, for independent draws of
    uniform or matching weights. NaN if G is singular."""
    if not cell.law.iid or not _proved_limit(cell) > 0:
        return math.nan
    measured = _proved_limit(cell), cell.family.cosine_ceiling(cell.m)
    return bounds.width_sufficient(*measured, cell.m, cell.degree, cell.problem.delta, uniform=cell.law.iid_uniform)


@_below("Hadamard bound", target="lambda_min_limit", axes=OF_LIMIT, scaled=True, steps=("cosines", "hadamard"))
def bound_hadamard(cell: Cell) -> float:
    """Gershgorin's theorem on each entrywise power of XXᵀ in the kernel's series; it replaces Lemma 6.
    NaN for the matching kernel."""
    if cell.law.kernel != "uniform":
        return math.nan
    unscaled = cell.shared("hadamard", ("degree", "m"), lambda: cell.family.hadamard(cell.degree, cell.m))
    return max(cell.network.scale * unscaled - _allowance(cell, False), 0.0)


@_above(
    "closest-pair bound",
    target="lambda_min_limit",
    axes=OF_LIMIT,
    scaled=True,
    steps=(*LIMIT, "limit_entries"),
)
def bound_closest_pair(cell: Cell) -> float:
    """G's diagonal less its largest |entry| off the diagonal. NaN for one input."""
    if cell.m == 1:
        return math.nan
    entries = cell.family.limit_entries(cell.law.kernel, cell.degree)
    gap = entries.diagonal[cell.m - 1] - entries.largest[cell.m - 1]
    return cell.network.scale * gap * (1 + cell.network.precision) + _allowance(cell, False)


@_above("Frobenius bound", target="deviation", steps=(*GRAM, *LIMIT, "difference", "entries"))
def bound_frobenius(cell: Cell) -> float:
    """√(1 − 1/m) times the Frobenius norm of G_n − G off the diagonal, plus its largest |diagonal entry| (42)."""
    entries, last = cell.network.difference_entries, cell.m - 1
    bound = math.sqrt(2 * entries.squares[last] * last / cell.m) + entries.diagonal[last]
    return bound * cell.network.error_unit * (1 + cell.network.precision) + _allowance(cell, True)


@_above(
    "matrix Bernstein bound",
    target="deviation",
    certain=False,
    uses=("lambda_max_limit",),
    steps=(*_NORM, "limit_largest_certified"),
)
def bound_bernstein(cell: Cell) -> float:
    """The matrix Bernstein inequality, for independent draws of uniform or matching weights."""
    if not cell.law.iid:
        return math.nan
    measured = cell.family.limit_ceiling(cell.law.kernel, cell.degree, cell.m), cell.family.cosine_ceiling(cell.m)
    return bounds.bernstein_bound(*measured, cell.m, cell.n, cell.degree, cell.problem.delta)


@_above(
    "discrepancy bound",
    target="deviation",
    certain=False,
    relu_only=True,
    uses=("l2_discrepancy", "linf_discrepancy_upper"),
)
def bound_discrepancy(cell: Cell) -> float:
    """Equation 55 with explicit constants and the upper end of the L∞ bracket, for sphere inputs and weights
    that are independent of them."""
    if cell.problem.input_kind != "sphere" or not cell.law.independent:
        return math.nan
    delta = cell.problem.delta
    return bounds.discrepancy_bound(cell["l2_discrepancy"], linf_upper(cell, delta / 3)[0], cell.m, cell.d, delta)


@_above("L2 bound", target="l2_discrepancy", axes=OF_WEIGHTS, certain=False)
def bound_l2(cell: Cell) -> float:
    """McDiarmid's inequality about the exact mean of L2², for independent uniform weights; it replaces Lemma 12."""
    return bounds.l2_bound(cell.n, cell.d, cell.degree, cell.problem.delta) if cell.law.iid_uniform else math.nan
