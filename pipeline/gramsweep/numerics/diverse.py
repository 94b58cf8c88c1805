"""The paper's regulariser R(W), its gradient, and the weights that minimise it."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from .kernel import kernel_values
from .mercer import mean_square_kernel
from .moments import kernel_peak

Floats = NDArray[np.float64]

MAX_ITERATIONS = 200
MAX_EVALUATIONS = 300
_TILE = 256
_EPS = 2.0**-52


def _kernel_and_slope(cosines: Floats, d: int, degree: int) -> tuple[Floats, Floats]:
    """k_t and its derivative in the cosine. May overwrite `cosines`."""
    if degree > 1:  # dJ_n/d(cos θ) = n²·J_{n−1}
        slopes = kernel_values(cosines, d, degree - 1)
        slopes *= degree**2 / (d + 2 * degree - 4)
        return kernel_values(cosines, d, degree), slopes

    # ReLU's kernel has a cusp at ±1, where 0 is a subgradient. A cosine within rounding of there
    # is moved onto it, since arccos would turn that rounding into 1e-8.
    on_cusp = np.abs(cosines) >= 1 - (d + 2) * _EPS
    cosines[on_cusp] = np.sign(cosines[on_cusp])
    squared_sines = (1 - cosines) * (1 + cosines)
    squared_sines[on_cusp] = np.inf
    return kernel_values(cosines, d, 1), (0.5 / np.pi) / np.sqrt(squared_sines)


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
    n, d = W.shape
    gradient = np.zeros((n, d))
    norms = np.linalg.norm(W, axis=1, keepdims=True)
    alive = norms[:, 0] > 0
    U = np.asarray(W[alive] / norms[alive], dtype=np.float64)
    pulls = np.zeros_like(U)
    total = 0.0
    for top in range(0, len(U), _TILE):
        rows = slice(top, top + _TILE)
        for left in range(0, top + 1, _TILE):
            columns = slice(left, left + _TILE)
            values, slopes = _kernel_and_slope(U[rows] @ U[columns].T, d, degree)
            if left == top:
                np.fill_diagonal(values, 0)
            slopes *= values
            total += float(np.vdot(values, values)) * (1 if left == top else 2)
            pulls[rows] += slopes @ U[columns]
            if left != top:
                pulls[columns] += slopes.T @ U[rows]
    pairs = max(1, n * (n - 1))
    pulls -= np.vecdot(pulls, U)[:, None] * U
    gradient[alive] = pulls * (4 / pairs) / norms[alive]
    return total / pairs, gradient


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
    W = minimize(objective, start.ravel(), jac=True, method="L-BFGS-B", options=options).x.reshape(n, d)
    return W / np.linalg.norm(W, axis=1, keepdims=True)
