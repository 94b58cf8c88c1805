"""Eigenvalues of G_n and G."""

import math

import numpy as np

from ..grid import EIGEN_INDEX
from ..matrix.dense import DenseMatrix
from ..matrix.interface import Matrix
from .registry import ingredient, quantity


@quantity("eigenvalues of G_n", along=EIGEN_INDEX, limit_is="scaled_eigenvalues_limit")
def eigenvalues(G_n: DenseMatrix) -> np.ndarray:
    """The spectrum of G_n, descending, and NaN past m."""
    return G_n.eigenvalues()


@quantity("eigenvalues of G", along=EIGEN_INDEX)
def eigenvalues_limit(G_unit: DenseMatrix) -> np.ndarray:
    """The spectrum of G, descending, and NaN past m. For your own or trained weights above degree 1, multiply by
    limit_scale."""
    return G_unit.eigenvalues()


@ingredient(large=True)
def scaled_eigenvalues_limit(eigenvalues_limit: np.ndarray, multiple: float) -> np.ndarray:
    """The spectrum of G."""
    return multiple * eigenvalues_limit


@quantity("trace of G_n", limit=True)
def trace(G_n: Matrix) -> float:
    """The trace of G_n."""
    return G_n.trace()


@quantity("rank of G_n")
def gram_rank(eigenvalues: np.ndarray) -> float:
    """How many eigenvalues of G_n exceed m·eps·lambda_max."""
    return int(np.count_nonzero(eigenvalues))


@quantity("largest eigenvalue of G_n", limit=True)
def lambda_max(G_n: Matrix) -> float:
    """The largest eigenvalue of G_n."""
    return G_n.norm()


@quantity("smallest eigenvalue of G_n", limit=True)
def lambda_min(G_n: Matrix) -> float:
    """The smallest eigenvalue of G_n, or 0 if that is at most m·eps·lambda_max."""
    return G_n.smallest()


@quantity("error of lambda_min", limit="lambda_min_limit_error")
def lambda_min_error(G_n: Matrix, lambda_min: float, lambda_max: float) -> float:
    """The solver's estimate of the absolute error of lambda_min."""
    return G_n.smallest_error()  # which costs what those two do


@quantity("condition number of G_n", limit=True)
def condition_number(lambda_max: float, lambda_min: float) -> float:
    """lambda_max / lambda_min. NaN if G_n is singular."""
    return lambda_max / lambda_min if lambda_min else math.nan


@quantity("effective rank of G_n", limit=True)
def effective_rank(trace: float, lambda_max: float) -> float:
    """The trace of G_n over lambda_max. NaN if G_n is zero."""
    return trace / lambda_max if lambda_max else math.nan


@quantity("smallest singular value of D")
def singular_min(lambda_min: float, n: int) -> float:
    """s_m(D) = √(n·lambda_min), where D is the nd×m matrix of gradients in the paper's model."""
    return math.sqrt(n * lambda_min)


@quantity("scale of G", axes=("inputs", "d", "n", "trial"), requires={"limit"})
def limit_scale(multiple: float) -> float:
    """For your own or trained weights, the mean of ‖w‖^(2·degree−2), by which G is scaled. It is 1 for the built-in
    laws, and at degree 1."""
    return multiple


@quantity("‖G_n − G‖₂")
def deviation(difference: Matrix) -> float:
    """The spectral norm of G_n − G."""
    return difference.norm()
