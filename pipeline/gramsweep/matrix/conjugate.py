"""Preconditioned conjugate gradients, for a symmetric matrix that is known only through products."""

import numpy as np
import scipy

from ..devices.constants import EPS
from .interface import Product


def _basis(V: np.ndarray, least: float) -> np.ndarray:
    """Orthonormal rows that span V's, but for any part of them below `least` of their length."""
    lengths = np.linalg.norm(V, axis=1)
    return scipy.linalg.orth(V[lengths > 0].T / lengths[lengths > 0], least).T


def conjugate_gradients(
    product: Product, rough_inverse: Product, B: np.ndarray, aims: np.ndarray, steps: int
) -> np.ndarray | None:
    """X, such that each row of B − X·A is no longer than its aim.

    Every row uses the directions that any row finds (O'Leary, 1980), which saves a third of the steps for ten classes.
    None if so many steps do not find it, or if one meets a direction in which A is not positive.
    """
    X, R, P, AP = np.zeros(B.shape), B, B[:0], B[:0]
    for _ in range(steps):
        if (np.linalg.norm(R, axis=1) <= aims).all():
            return X
        Z = rough_inverse(_basis(R, EPS**0.5))
        Z = _basis(Z - Z @ AP.T @ P, EPS)
        curvatures, turn = np.linalg.eigh(Z @ (AZ := product(Z)).T)
        if not (curvatures > 0).all():
            return None
        P, AP = ((turn / np.sqrt(curvatures)).T @ V for V in (Z, AZ))
        lengths = R @ P.T
        X += lengths @ P
        R = R - lengths @ AP
    return None
