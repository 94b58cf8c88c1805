"""The CPU back end. `backend.py` says what each name must do."""

from collections.abc import Callable
from contextlib import nullcontext

import numpy as np

from .counts import Counter, Inputs
from .dense import products, rectify, weigh
from .kernel import kernel_matrix
from .lanczos import Stored
from .lapack import add_outer, cholesky
from .pairs import pair_sum
from .tridiagonal import eigenvalues

__all__ = [
    "Counter",
    "Inputs",
    "add_outer",
    "cholesky",
    "eigenvalues",
    "kernel_matrix",
    "pair_sum",
    "products",
    "rectify",
    "weigh",
]

xp = np
to_host = np.asarray
SCRATCH = 1 << 21
DENSE_BELOW = 32
DRAWERS = 0
using = nullcontext


def cosines(X: np.ndarray) -> np.ndarray:
    K = np.zeros((len(X), len(X)))
    add_outer(K, X)
    K.ravel()[:: len(X) + 1] = 1.0
    return K


def multiplier(A: np.ndarray, m: int) -> Callable[[np.ndarray], np.ndarray]:
    return Stored(A, inverse=False)


def solver(L: np.ndarray, m: int) -> Callable[[np.ndarray], np.ndarray]:
    return Stored(L, inverse=True)
