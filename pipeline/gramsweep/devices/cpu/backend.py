"""The CPU back end. `devices.Backend` says what each name must do."""

from collections.abc import Callable
from contextlib import nullcontext

import numpy as np

from . import banded, lapack
from .counts import Counter, Panel
from .dense import rectify, weigh
from .lanczos import Stored
from .lapack import add_outer, cholesky, is_definite, products
from .limit import kernel_matrix
from .pairs import pair_sum

__all__ = [
    "Counter",
    "Panel",
    "add_outer",
    "cholesky",
    "is_definite",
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
BANDED_FROM = 1500  # rows; below this LAPACK is as fast
using = nullcontext


def cosines(X: np.ndarray) -> np.ndarray:
    K = np.zeros((len(X), len(X)))
    add_outer(K, X)
    K.ravel()[:: len(X) + 1] = 1.0
    return K


def eigenvalues(A: np.ndarray, m: int) -> np.ndarray:
    return banded.eigenvalues(A, m) if m >= BANDED_FROM else lapack.eigenvalues(A, m)


def multiplier(A: np.ndarray, m: int) -> Callable[[np.ndarray], np.ndarray]:
    return Stored(A, inverse=False)


def solver(L: np.ndarray, m: int) -> Callable[[np.ndarray], np.ndarray]:
    return Stored(L, inverse=True)
