"""The Hadamard bound, a theorem about λ_min(G) from the kernel's power series. docs/theory.md has the proof."""

import numpy as np

from ..laws.law import Law
from ..matrix.interface import Matrix
from ..model.activation import Activation
from ..model.model import Model
from ..theory import funk_hecke, hadamard, powers
from .registry import bound, ingredient


@ingredient()
def cosine_power_sums(cosines: Matrix, X: np.ndarray, m: int, d: int) -> hadamard.PowerSums:
    """For each entrywise power of XXᵀ, its largest sum along a row, off the diagonal; and the same without the
    cosines between opposite inputs."""
    return hadamard.power_sums(cosines.map_rows, lambda rows: X[rows] @ X.T, m, d)


@ingredient(assumes={"papers_limit"}, otherwise="series_weights")
def power_weights(multiple: float, d: int, degree: int) -> np.ndarray:
    """G's power series, as the sums of the groups of its coefficients that `hadamard` takes."""
    return multiple * powers.papers_weights(d, degree)


@ingredient()
def series_weights(model: Model, sigma: Activation, law: Law, d: int) -> np.ndarray:
    return powers.grouped(funk_hecke.series_of(model, sigma, law.sphere(d))[1:])


@bound("Hadamard bound", "lambda_min_limit", "lower", assumes={"power_series", "unit_inputs"})
def bound_hadamard(
    cosine_power_sums: hadamard.PowerSums, power_weights: np.ndarray, limit_diagonal: float, precision: float, m: int
) -> float:
    """Gershgorin's theorem on each entrywise power of XXᵀ in the kernel's series; it replaces Lemma 6. NaN for
    matching weights, for a smooth activation with weights on the sphere, for your own kernel, and for inputs that
    are not normalised."""
    exact = hadamard.from_power_sums(cosine_power_sums, power_weights)
    norm = hadamard.norm_bound(cosine_power_sums, power_weights, m, limit_diagonal)
    return hadamard.below_measurement(exact * (1 - precision), norm, m)
