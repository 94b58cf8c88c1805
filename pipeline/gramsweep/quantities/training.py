"""How well trained networks fit, and bounds on their loss. All are NaN for weights that were not trained."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ..numerics import risk
from ..numerics.distributions import Law, Size
from ..numerics.rows import polar
from .proved import proved_lambda_min
from .registry import AXES, quantity

if TYPE_CHECKING:
    from ..numerics.network import Fit
    from ..numerics.training import Training
    from .cell import Cell


def _least_squares(law: Law, inputs: str) -> bool:
    return law.training is not None and law.training.least_squares


_trained = partial(quantity, group="training", applies=lambda law, inputs: law.training is not None)
_certified = partial(quantity, group="training", applies=_least_squares)


def _training(cell: Cell) -> Training:
    assert cell.law.training is not None
    return cell.law.training


def _measure(cell: Cell, test: bool = False, gradient: bool = False) -> Fit:
    size = Size(cell.d, cell.m, cell.n, cell.degree)
    return _training(cell).fit(cell.family.source, size, cell.network.W, test, gradient)


def _fit(cell: Cell) -> Fit:
    return cell.shared("fit", AXES, lambda: _measure(cell))


def _test_fit(cell: Cell) -> Fit | None:
    if not _training(cell).examples.test_count(cell.problem.inputs, cell.m):
        return None
    return cell.shared("test fit", AXES, lambda: _measure(cell, test=True))


@_trained("training loss", steps=("fit",))
def train_loss(cell: Cell) -> float:
    """L, the mean over the m inputs of (f − y)²/2 or log(1 + exp(−yf)), summed over the outputs. It leaves out the
    penalty."""
    return _fit(cell).loss


@_trained("test loss", steps=("test_fit",))
def test_loss(cell: Cell) -> float:
    """The mean loss on the test examples. NaN if there are none."""
    return fit.loss if (fit := _test_fit(cell)) else math.nan


@_trained("training error", steps=("fit",))
def train_error(cell: Cell) -> float:
    """The fraction of the m inputs that get the wrong class, or not the teacher's sign. Inputs on which the
    teacher is exactly 0 have no sign, and are left out. NaN for a file of real targets."""
    return _fit(cell).error if _training(cell).examples.classifies else math.nan


@_trained("test error", steps=("test_fit",))
def test_error(cell: Cell) -> float:
    """The same fraction as train_error, of the test examples. NaN if there are none."""
    return fit.error if _training(cell).examples.classifies and (fit := _test_fit(cell)) else math.nan


@_trained("‖∂L/∂W‖", steps=("gradient",))
def gradient_norm(cell: Cell) -> float:
    """The Frobenius norm of the gradient of train_loss, over all m inputs and without the penalty."""
    return polar(np.reshape(np.asarray(_measure(cell, gradient=True).gradient), (1, -1)))[1].item()


@_trained("‖r‖", steps=("fit",))
def residual_norm(cell: Cell) -> float:
    """The norm of r, the loss's derivatives in the outputs divided by m. For squared loss, r = (f − y)/m."""
    return _fit(cell).residual_norm


@_certified(
    "gradient certificate",
    target="train_loss",
    side="upper",
    uses=("gradient_norm", "lambda_min"),
    steps=("certified",),
)
def bound_train_loss(cell: Cell) -> float:
    """m·gradient_norm²/(2n·lambda_min), for one output and squared loss. NaN if G_n is singular to rounding."""
    lowest = proved_lambda_min(cell)
    return risk.train_loss_bound(cell["gradient_norm"], lowest, cell.m, cell.n) if lowest > 0 else math.nan


def _measured(cell: Cell) -> tuple[float, float, float, int]:
    return cell["train_loss"], cell["weight_norm"], _training(cell).examples.largest_target(cell.d), cell.m


@_certified("Rademacher bound", target="test_loss", side="upper", certain=False, uses=("train_loss", "weight_norm"))
def bound_test_loss(cell: Cell) -> float:
    """A bound on the population risk, plus the most that test_loss may stray above it, for one output, squared loss
    and independent examples; it replaces Lemma 14. NaN for a file that is not shuffled, or without test examples."""
    tests = _training(cell).examples.test_count(cell.problem.inputs, cell.m)
    if not tests or not cell.problem.shuffle:
        return math.nan
    return risk.sampled_risk_bound(*_measured(cell), tests, cell.degree, cell.problem.delta)


@_certified(
    "Lemma 14 as printed",
    uses=("train_loss", "weight_norm"),
    brings=("paper_lemma14_probability", "test_loss"),
    relu_only=True,
)
def paper_lemma14(cell: Cell) -> float:
    """Equation 89 at C_W = weight_norm, claimed to lie above the population risk, for one output and squared loss."""
    return risk.lemma14(*_measured(cell), cell.problem.delta)


@_certified("Lemma 14's printed probability", relu_only=True)
def paper_lemma14_probability(cell: Cell) -> float:
    """The probability printed with Lemma 14: 1 − delta."""
    return 1 - cell.problem.delta
