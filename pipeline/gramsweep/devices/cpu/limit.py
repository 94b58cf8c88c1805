"""The infinite-width kernel k(x, y) = E σ′(w·x)σ′(w·y), compiled for the CPU (equation 97, corrected)."""

import math

import numpy as np
from numba import boolean, float64, int64

from ..constants import NEAR_PARALLEL_ENTRY
from .compiled import helper, kernel, reads, writes

# arcsin(r)/(2π) = r·Σ _ARCSIN[i]·r^(2i) on [0, ½], to 1e-18: mpmath's 13-term Chebyshev fit.
_ARCSIN = (
    0.15915494309189535, 0.026525823848646476, 0.011936620732505218, 0.007105131334418394, 0.004835439066705336,
    0.0035605745556478497, 0.0027628947409068993, 0.0022098413698759343, 0.0019369377150925844,
    0.0010391706889936467, 0.003105664929053545, -0.0025763034957925466, 0.005073799329837536,
)  # fmt: skip


@helper
def arcsine_over(z: float) -> float:
    """arcsin(r)/(2πr) for z = r² up to ¼, free of branches and library calls so that loops over it vectorise."""
    square, c = z * z, _ARCSIN
    even, odd = c[12], c[11]  # two chains of dependent operations, which overlap
    for i in range(10, 0, -2):
        even, odd = even * square + c[i], odd * square + c[i - 1]
    return even * square + c[0] + z * odd


@helper
def arcsine_of_root(z: float) -> float:
    return math.sqrt(z) * arcsine_over(z)


@helper
def relu(cosine: float) -> float:
    """(π − θ)/(2π)."""
    x = min(abs(cosine), 1.0)
    angle = arcsine_of_root(min(x * x, 0.5 - 0.5 * x))  # past ½, the squared sine of half the angle
    turn = 0.25 - angle if x < 0.5 else angle + angle
    return 0.5 - turn if cosine >= 0 else turn


@helper
def relu_of_vectors(x: np.ndarray, y: np.ndarray) -> float:
    apart = together = 0.0
    for i in range(len(x)):
        apart += (x[i] - y[i]) ** 2
        together += (x[i] + y[i]) ** 2
    return math.atan2(math.sqrt(together), math.sqrt(apart)) / math.pi


@helper
def fill_kernel(cosines: np.ndarray, d: int, degree: int, out: np.ndarray, previous: np.ndarray) -> None:
    """Write k at each cosine to `out`, by J[n+1] = (2n+1)·cos·J[n] + n²·sin²·J[n−1]."""
    size = len(cosines)
    for j in range(size):
        out[j] = relu(cosines[j])
    if degree == 1:
        return
    scale = degree**2
    for j in range(size):
        cosine = cosines[j]
        sine = math.sqrt(max((1 - cosine) * (1 + cosine), 0.0))
        previous[j] = scale * out[j]
        out[j] = (sine * (0.5 / math.pi) + cosine * out[j]) * (scale / d)
    for n in range(1, degree - 1):
        first, second = (2 * n + 1) / (d + 2 * n), n * n / ((d + 2 * n) * (d + 2 * n - 2))
        for j in range(size):
            cosine, current = cosines[j], out[j]
            out[j] = first * cosine * current + second * (1 - cosine) * (1 + cosine) * previous[j]
            previous[j] = current


@helper
def sharpen(cosines: np.ndarray, x: np.ndarray, Y: np.ndarray, near: float, out: np.ndarray) -> None:
    """Redo ReLU's k(x, Y[j]) from the vectors where they are nearly parallel."""
    found = 0
    for j in range(len(cosines)):
        found += abs(cosines[j]) > near
    if found:
        for j in range(len(cosines)):
            if abs(cosines[j]) > near:
                out[j] = relu_of_vectors(x, Y[j])


@kernel(reads(float64, 2), reads(float64, 2), reads(float64, 2), int64, boolean, writes(float64, 2), reorder=True)
def _matrix(X: np.ndarray, Y: np.ndarray, K: np.ndarray, degree: int, lower: bool, out: np.ndarray) -> None:
    scratch = np.empty(len(Y))
    for i in range(len(X)):
        cosines = K[i, : i + 1 if lower else len(Y)]
        fill_kernel(cosines, X.shape[1], degree, out[i], scratch)
        if degree == 1:
            sharpen(cosines, X[i], Y, NEAR_PARALLEL_ENTRY, out[i])


def kernel_matrix(X: np.ndarray, Y: np.ndarray, K: np.ndarray, degree: int) -> np.ndarray:
    out = np.zeros((len(X), len(Y)))
    _matrix(X, Y, K, degree, Y is X, out)
    return out
