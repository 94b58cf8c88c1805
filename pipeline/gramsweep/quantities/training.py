"""How well trained networks fit, and bounds on their loss. All are NaN for weights that were not trained."""

import math
from functools import partial

import numpy as np

from ..laws.law import Law, Parameters, Size
from ..laws.streams import Source
from ..model.model import Model
from ..rows import polar
from ..theory import risk
from ..training.law import Training
from ..training.network import Fit
from .registry import bound, ingredient, quantity

_of_training = partial(quantity, group="training", assumes={"trained"})
_LEMMA_14 = {"least_squares", "bounded_targets", "relu", "unit_inputs"}


@ingredient(large=True)
def size(d: int, m: int, n: int, model: Model, parameters: Parameters, target: str) -> Size:
    return Size(d, m, n, model, parameters, target)


@ingredient(large=True)
def training(law: Law, size: Size) -> Training:
    """With the values that the expressions of its table have in this cell."""
    return law.training.at(size)


@ingredient()
def test_count(training: Training, source: Source, m: int) -> int:
    """How many test examples there are."""
    return training.examples.test_count(source.inputs, m)


@ingredient()
def largest_target(training: Training, d: int) -> float:
    """A limit on |y| that does not depend on which examples are drawn."""
    return training.examples.largest_target(d)


@ingredient()
def train_fit(training: Training, source: Source, W: np.ndarray, size: Size) -> Fit:
    return training.fit(source, size, W)


@ingredient()
def test_fit(training: Training, source: Source, W: np.ndarray, test_count: int, size: Size) -> Fit:
    return training.fit(source, size, W, test=True) if test_count else Fit(math.nan, math.nan, math.nan, None)


@_of_training("training loss")
def train_loss(train_fit: Fit) -> float:
    """L, the mean over the m inputs of (f − y)²/2 or log(1 + exp(−yf)), summed over the outputs. It leaves out the
    penalty."""
    return train_fit.loss


@_of_training("test loss")
def test_loss(test_fit: Fit) -> float:
    """The mean loss on the test examples. NaN if there are none."""
    return test_fit.loss


@_of_training("training error", assumes={"classifies"})
def train_error(train_fit: Fit) -> float:
    """The fraction of the m inputs that get the wrong class, or not their target's sign. Inputs whose
    target is exactly 0 have no sign, and are left out. NaN for a file of real targets."""
    return train_fit.error


@_of_training("test error", assumes={"classifies"})
def test_error(test_fit: Fit) -> float:
    """The same fraction as train_error, of the test examples. NaN if there are none."""
    return test_fit.error


@_of_training("‖∂L/∂W‖")
def gradient_norm(training: Training, source: Source, W: np.ndarray, size: Size) -> float:
    """The Frobenius norm of the gradient of train_loss, over all m inputs and without the penalty."""
    gradient = training.fit(source, size, W, gradient=True).gradient
    assert gradient is not None
    return polar(gradient.reshape(1, -1))[1].item()


@_of_training("‖r‖")
def residual_norm(train_fit: Fit) -> float:
    """The norm of r, the loss's derivatives in the outputs divided by m. For squared loss, r = (f − y)/m."""
    return train_fit.residual_norm


@bound("gradient certificate", "train_loss", "upper", group="training", assumes={"least_squares"})
def bound_train_loss(gradient_norm: float, bound_certified: float, m: int, n: int) -> float:
    """m·gradient_norm²/(2n·lambda_min), for one output and squared loss. NaN if G_n is singular to rounding."""
    return risk.train_loss_bound(gradient_norm, bound_certified, m, n) if bound_certified > 0 else math.nan


@bound(
    "Rademacher bound",
    "test_loss",
    "upper",
    certain=False,
    group="training",
    assumes={"papers_model", "least_squares", "bounded_targets", "independent_inputs", "unit_inputs"},
)
def bound_test_loss(
    train_loss: float, weight_norm: float, largest_target: float, m: int, test_count: int, degree: int, delta: float
) -> float:
    """A bound on the population risk, plus the most that test_loss may stray above it, for one output, squared loss
    and independent examples; it replaces Lemma 14. NaN for a file that is not shuffled, for a sampler, for inputs that
    are not normalised, for shuffled, noisy or a function's targets, and without test examples."""
    if not test_count:
        return math.nan
    return risk.sampled_risk_bound(train_loss, weight_norm, largest_target, m, test_count, degree, delta)


@_of_training("Lemma 14 as printed", assumes=_LEMMA_14, brings=("paper_lemma14_probability", "test_loss"))
def paper_lemma14(train_loss: float, weight_norm: float, largest_target: float, m: int, delta: float) -> float:
    """Equation 89 at C_W = weight_norm, claimed to lie above the population risk, for one output and squared loss."""
    return risk.lemma14(train_loss, weight_norm, largest_target, m, delta)


@_of_training("Lemma 14's printed probability", assumes=_LEMMA_14)
def paper_lemma14_probability(delta: float) -> float:
    """The probability printed with Lemma 14: 1 − delta."""
    return 1 - delta
