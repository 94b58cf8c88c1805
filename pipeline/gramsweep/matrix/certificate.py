"""A proof that a symmetric matrix is positive definite, from products alone. docs/theory.md has the argument."""

import math

import numpy as np

from .interface import Product

MISTAKEN = 1e-7  # the most probability with which a matrix that is not definite is accepted
_MOST_STEPS = 3000


def _dots(U: np.ndarray, V: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", U, V)[:, None]


def is_definite(product: Product, rough_inverse: Product, probes: np.ndarray, mistaken: float = MISTAKEN) -> bool:
    """Whether conjugate gradients solve for both probes, and meet only positive curvature on the way.

    The two probes are standard normal, and independent of all else. `rough_inverse` is linear and positive definite.
    Unlike in `conjugate_gradients`, each probe keeps to its own directions, as the proof needs.
    """
    aim = math.sqrt(math.pi * mistaken / 2)
    X, R, P = np.zeros(probes.shape), probes.copy(), np.zeros(probes.shape)
    sizes = np.ones((len(probes), 1))
    for _ in range(_MOST_STEPS):
        # The residual that is carried along drifts from the true one, so it is taken a little further.
        if not (going := ~(np.linalg.norm(R, axis=1) <= 0.9 * aim)).any():
            return bool((np.linalg.norm(probes - product(X), axis=1) <= aim).all())
        Z = rough_inverse(R[going])
        before, sizes[going] = sizes[going], _dots(Z, R[going])
        P[going] = Z + sizes[going] / before * P[going]
        curvatures = _dots(P[going], AP := product(P[going]))
        if not ((curvatures > 0) & (sizes[going] > 0)).all():
            return False
        X[going] += sizes[going] / curvatures * P[going]
        R[going] -= sizes[going] / curvatures * AP
    return False
