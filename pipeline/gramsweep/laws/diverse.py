"""The weights that minimise the paper's regulariser R(W)."""

import numpy as np
import scipy
from numpy.typing import NDArray

from ..devices import cpu
from ..model.moments import kernel_peak
from ..theory.mercer import mean_square_kernel

Floats = NDArray[np.float64]

MAX_ITERATIONS = 200
MAX_EVALUATIONS = 300


def regularizer_and_gradient(W: Floats, degree: int) -> tuple[float, Floats]:
    """R(W) = Σ_{i≠j} k_t(u_i, u_j)² / (n(n − 1)) on the directions u of W's rows, and ∂R/∂W.

    Parameters
    ----------
    W
        (n, d), with rows of any length. A zero row counts in n, joins no pair and has no gradient.

    Returns
    -------
    R : float
        0 when n = 1.
    gradient : ndarray
        (n, d); each row is perpendicular to its weight.

    Examples
    --------
    >>> round(16 * regularizer_and_gradient(np.eye(3), 1)[0], 12)
    1.0
    """
    W_T, gradient_T = np.ascontiguousarray(W.T, np.float64), np.zeros(W.T.shape)
    return cpu.penalty.Penalty(W_T, gradient_T, degree, 1.0)(), gradient_T.T


def diversify(W0: Floats, degree: int) -> Floats:
    """Unit rows that minimise R, by L-BFGS from the non-zero rows `W0`.

    The result is a local minimum, or the point reached after `MAX_ITERATIONS`. Nothing is random,
    so rows that start identical stay so. A single row is returned as it is.
    """
    n, d = W0.shape
    if n == 1:
        return W0
    # R is nearly constant, and tiny at high degree. L-BFGS's tolerances are absolute, so it is
    # given the part that varies, which this makes of order 1 for random weights.
    offset, scale = mean_square_kernel(d, degree), n / kernel_peak(d, degree) ** 2

    def objective(flat: Floats) -> tuple[float, Floats]:
        value, gradient = regularizer_and_gradient(flat.reshape(n, d), degree)
        return scale * (value - offset), scale * gradient.ravel()

    options = {"maxiter": MAX_ITERATIONS, "maxfun": MAX_EVALUATIONS, "ftol": 1e-11, "gtol": 1e-9}
    start = W0 / np.linalg.norm(W0, axis=1, keepdims=True)
    W = scipy.optimize.minimize(objective, start.ravel(), jac=True, method="L-BFGS-B", options=options).x.reshape(n, d)
    return W / np.linalg.norm(W, axis=1, keepdims=True)
