"""What a kernel makes of targets: how well they align with it, and how well ridge regression fits them.

Targets with several columns are summed over. G_n + ridge is singular if lambda_min + ridge is at most m·eps·lambda_max.
"""

import math
from functools import partial

import numpy as np

from ..devices.constants import EPS
from ..grid import EIGEN_INDEX, RIDGE
from ..laws.law import Law
from ..laws.targets import Examples, mistakes
from ..matrix.interface import Matrix
from ..model.activation import Activation
from ..model.model import Model
from ..model.moments import kernel_peak
from ..model.table import table_of
from ..theory import learning_curve
from .curve import Curve, Request
from .family import Network
from .harmonics import general_log_gamma, log_spectrum
from .registry import ingredient, quantity

Ridges = tuple[float, ...]
_of_targets = partial(ingredient, axes=("inputs", "target", "degree", "d", "trial"), requires={"targets"}, large=True)
_of_regression = partial(quantity, group="regression", limit=True)


@_of_targets()
def y(network: Network, target: str, degree: int, m: int) -> np.ndarray:
    """The targets, (m, outputs). A teacher has the cell's degree."""
    return network.family.labels.training(target, degree, m)


@_of_targets()
def y_test(network: Network, target: str, degree: int, m: int) -> np.ndarray:
    return network.family.labels.test(target, degree, m)


@_of_targets(axes=("inputs", "target"))
def examples(network: Network, target: str) -> Examples:
    return network.family.labels.examples(target)


@ingredient(axes=("trial",), large=True, limit_is="curve_limit")
def curve(network: Network, G_n: Matrix) -> Curve:
    return network.curve(G_n, of_limit=False)


@ingredient(axes=("trial",), large=True)
def curve_limit(network: Network, G: Matrix) -> Curve:
    return network.curve(G, of_limit=True)


@_of_regression("label complexity under G_n")
def label_complexity(y: np.ndarray, curve: Curve, target: str) -> float:
    """yᵀ·G_n⁻¹·y. NaN if G_n is singular."""
    return curve.solution(Request("label_complexity", len(y), target)).quadratic


def _alignment(G: Matrix, y: np.ndarray, norm: float) -> float:
    if not norm or not y.any():
        return math.nan
    y = y / abs(y).max()
    return float(np.vdot(G.multiply(y.T, exactly=True) / norm, y.T) / np.vdot(y, y))


@_of_regression("alignment of G_n with the targets")
def alignment(y: np.ndarray, G_n: Matrix) -> float:
    """yᵀ·G_n·y over ‖y‖² and the Frobenius norm of G_n. NaN if either is zero."""
    return _alignment(G_n, y, G_n.frobenius_norm())


@_of_regression("centred alignment of G_n with the targets")
def alignment_centered(y: np.ndarray, G_n: Matrix, m: int) -> float:
    """The alignment, once the mean is taken from y and from each row and column of G_n. NaN if either is constant."""
    norm = G_n.frobenius_norm(centered=True)
    return _alignment(G_n, (y - y.mean(axis=0)) * (y != y[0]).any(axis=0), norm * (norm > 8 * EPS * G_n.trace()))


@ingredient(large=True, limit=True)
def test_predictions(y_test: np.ndarray, curve: Curve, m: int, target: str, ridges: Ridges) -> list[np.ndarray]:
    """The fit's values on the test examples, for each ridge."""
    return [curve.predictions(Request("test_predictions", m, target, r)) if len(y_test) else y_test for r in ridges]


@_of_regression("test MSE with G_n", along=RIDGE)
def ridge_test_mse(test_predictions: list[np.ndarray], y_test: np.ndarray) -> np.ndarray:
    """The mean of (f − y)² over the test examples, where f is the ridge fit with G_n: the one of least norm, if that
    is singular. NaN without test examples."""
    return np.array([((f - y_test) ** 2).sum() / (len(f) or math.nan) for f in test_predictions])


@_of_regression("test error with G_n", along=RIDGE)
def ridge_test_error(test_predictions: list[np.ndarray], y_test: np.ndarray) -> np.ndarray:
    """The fraction of the test examples to which the ridge fit with G_n gives the wrong sign or, of several columns,
    the wrong largest. Targets of exactly 0 have no sign, and are left out."""
    wrong = [mistakes(f, y_test) for f in test_predictions]
    return np.array([each.mean() if len(each) else math.nan for each in wrong])


@_of_regression("leave-one-out MSE with G_n", along=RIDGE)
def ridge_loo_mse(y: np.ndarray, curve: Curve, target: str, ridges: Ridges) -> np.ndarray:
    """The mean of (f − y)² over the m inputs, each left out of its own ridge fit with G_n. NaN if that is singular."""
    errors = np.full(len(ridges), math.nan)
    for i, ridge in enumerate(ridges):
        found = curve.solution(Request("ridge_loo_mse", len(y), target, ridge))
        if found.coefficients is not None and found.inverse_diagonal is not None:
            errors[i] = ((found.coefficients / found.inverse_diagonal[:, None]) ** 2).sum() / len(y)
    return errors


@_of_regression("effective dimension of G_n", along=RIDGE)
def effective_dimension(curve: Curve, m: int, ridges: Ridges) -> np.ndarray:
    """Σ λ/(λ + ridge) over the eigenvalues of G_n. At ridge 0 it is the rank."""
    return np.array([curve.solution(Request("effective_dimension", m, ridge=r)).effective_dimension for r in ridges])


@_of_regression("log-determinant of G_n", along=RIDGE)
def log_determinant(curve: Curve, m: int, ridges: Ridges) -> np.ndarray:
    """Σ log(λ + ridge) over the eigenvalues of G_n. NaN if that is singular."""
    return np.array([curve.solution(Request("log_determinant", m, ridge=r)).log_determinant for r in ridges])


@quantity("label projections under G_n", along=EIGEN_INDEX, limit=True)
def label_projections(y: np.ndarray, curve: Curve, target: str) -> np.ndarray | None:
    """The squared component of y on each eigenvector of G_n, from the largest eigenvalue's. Those of the eigenvalue 0
    share theirs equally."""
    return curve.solution(Request("label_projections", len(y), target)).projections


@quantity("Arora et al.'s bound", assumes={"relu", "unit_inputs", "iid_uniform"})
def paper_arora(y: np.ndarray, label_complexity_limit: float, m: int) -> float:
    """√(2·label_complexity_limit/m), the leading term of Arora et al.'s bound on the test loss of a wide trained
    network. NaN unless inputs have unit length, weights have uniform directions, and there is one column of targets
    with |y| ≤ 1."""
    return math.sqrt(2 * label_complexity_limit / m) if y.shape[1] == 1 and abs(y).max() <= 1 else math.nan


@ingredient(assumes={"papers_limit"}, otherwise="general_long_spectrum")
def long_spectrum(d: int, m: int, degree: int) -> tuple[np.ndarray, float]:
    """The log Mercer eigenvalues that m examples can tell apart, and the sum of them all."""
    return log_spectrum(d, learning_curve.last_order(d, m), degree), kernel_peak(d, degree)


@ingredient(requires={"network_limit"})
def general_long_spectrum(model: Model, sigma: Activation, law: Law, d: int, m: int) -> tuple[np.ndarray, float]:
    logs = general_log_gamma(model, sigma, law, d, learning_curve.last_order(d, m))
    return logs, table_of(model, sigma, law.sphere(d)).peak


@quantity("predicted test MSE", along=RIDGE, assumes={"harmonic_targets", "sphere_inputs"}, requires={"targets"})
def predicted_test_mse(
    long_spectrum: tuple[np.ndarray, float], multiple: float, examples: Examples, d: int, m: int, ridges: Ridges
) -> np.ndarray:
    """The mean of ridge_test_mse_limit over trials, as the Mercer spectrum predicts it. NaN unless the targets are
    harmonics and the inputs are uniform on the sphere."""
    error = partial(learning_curve.predicted_error, *long_spectrum, d, m)
    powers = np.array(examples.harmonics)
    return np.array([error(r / multiple, powers, examples.noise) if multiple else math.nan for r in ridges])
