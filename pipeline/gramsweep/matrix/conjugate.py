"""Preconditioned conjugate gradients, for a symmetric matrix that is known only through products."""

import numpy as np

from .davidson import Product


def _dots(U: np.ndarray, V: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", U, V)[:, None]


def conjugate_gradients(
    product: Product, rough_inverse: Product, B: np.ndarray, aims: np.ndarray, steps: int
) -> np.ndarray | None:
    """X, such that each row of B − X·A is no longer than its aim.

    None if so many steps do not find it, or if one meets a direction in which A is not positive.
    """
    X, rows = np.zeros(B.shape), np.arange(len(B))
    R, P, AP, curvatures = B, np.zeros(B.shape), np.zeros(B.shape), np.ones((len(B), 1))
    for _ in range(steps):
        if not (unfinished := ~(np.linalg.norm(R, axis=1) <= aims[rows])).any():
            return X
        if not unfinished.all():
            rows, R, P, AP, curvatures = (array[unfinished] for array in (rows, R, P, AP, curvatures))
        Z = rough_inverse(R)
        P = Z - _dots(Z, AP) / curvatures * P
        AP = product(P)
        if not ((curvatures := _dots(P, AP)) > 0).all():
            return None
        lengths = _dots(P, R) / curvatures
        X[rows] += lengths * P
        R = R - lengths * AP
    return None
