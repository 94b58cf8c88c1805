"""A rough inverse of a Gram matrix too large to factor. It steers the solver, and cannot change what that finds.

Regressing each input on its nearest earlier ones gives a sparse F with FᵀF ≈ G⁻¹ (Vecchia, 1988). In high dimensions
each regression leaves a little of the smooth functions, and over all the inputs that adds up to hundreds of directions
in which FᵀF is many times too large. Those are found, and solved for exactly (Mandel's balancing, 1993).
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import scipy

from ..model.inputs import Inputs
from ..model.kernels import Kernel
from .davidson import Product, combined, overlaps

NEIGHBOURS = 100  # on MNIST, a third fewer steps than with 40
COLUMNS = 256  # that are tried at once; each lot costs about thirty steps of the solver
MOST_COLUMNS = 768
_LEAST = 0.05  # added where FᵀF errs, over the matrix's diagonal: on the very smoothest functions it is far too small
_WORTH = 2.0  # how many times too large FᵀF must be on a lot's new directions, on average


def regress(kernel: Kernel, size: float, whole: Inputs, neighbours: np.ndarray, ridge: float) -> np.ndarray:
    """Some rows of F, for a kernel whose diagonal is about `size`, once that is scaled to ½ and has a ridge added.

    `neighbours` lists earlier inputs, with −1 for none, and then the input itself.
    """
    backend, values = whole.backend, np.zeros(neighbours.shape)
    for row, near in zip(values, neighbours, strict=True):
        known = near >= 0
        inputs = whole.take(near[known])
        local = kernel.block(inputs, inputs)
        local.ravel()[:: len(local) + 1] += (2 * ridge + 1e-13) * size  # the last so that duplicates have a row
        factor, valid = backend.cholesky(local, len(local))
        last = np.zeros(len(local))
        last[-1] = 1
        column = backend.solver(factor, valid)(last) if valid == len(local) else last / size
        row[known] = column / np.sqrt(column[-1]) * np.sqrt(2 * size)
    return values


def sparse_factor(neighbours: np.ndarray, values: np.ndarray) -> Any:
    """F, from all its rows as `regress` takes and gives them."""
    index = np.int32 if values.size < 2**31 else np.int64
    starts = np.arange(len(values) + 1, dtype=index) * values.shape[1]
    columns = np.maximum(neighbours, 0).ravel().astype(index)
    return scipy.sparse.csr_array((values.ravel(), columns, starts), (len(values),) * 2)


def likeliest_to_cancel(factor: Any) -> np.ndarray:
    """The inputs of F's longest rows. A row is long if a few inputs nearly cancel, as duplicates do."""
    squares = factor.multiply(factor).sum(axis=1)
    return np.unique(factor[np.argsort(squares)[-3:]].nonzero()[1])


def _whitener(gram: np.ndarray, least: float) -> np.ndarray:
    """Combinations that make a Gram matrix the identity, leaving out those of squared length below `least`."""
    values, turn = np.linalg.eigh((gram + gram.T.astype(float)) / 2)
    return (turn[:, values > least] / np.sqrt(values[values > least])).T.astype(gram.dtype)


def balanced(factor: Any, lots: Iterable[np.ndarray], product: Callable[[np.ndarray], np.ndarray]) -> Product:
    """The rough inverse, given F, lots of the matrix's first rows, and its products, both in float32.

    An exact F would take those rows to vectors that end where they do. Whatever else is left is F's error.
    """
    m, size, least = factor.shape[0], 0, 0.0
    F = factor.astype(np.float32)
    found, coarse, images = (np.empty((MOST_COLUMNS, m), np.float32) for _ in range(3))
    for lot in lots:
        Q = (F @ lot.T).T
        for _ in range(2):
            Q = Q - (Q @ found[:size].T) @ found[:size]
            gram = Q @ Q.T
            Q = _whitener(gram, 1e-6 * gram.trace()) @ Q
        Z = np.ascontiguousarray((F.T @ Q.T).T)
        if not len(Z) or not np.vdot(Z, AZ := product(Z)) > _WORTH * len(Z):
            break
        least = least or _LEAST / float(lot.diagonal().mean())
        new = slice(size, size + len(Z))
        found[new], coarse[new], images[new], size = Q, Z, AZ, new.stop
    del found, F
    turn = _whitener(coarse[:size] @ images[:size].T, 0.5)
    coarse = turn @ coarse[:size]
    images = turn @ images[:size]

    def apply(R: np.ndarray) -> np.ndarray:
        solved = overlaps(R, coarse)
        R = R - combined(solved, images)
        rest = (factor.T @ (factor @ R.T)).T + least * R
        return rest + combined(solved - overlaps(rest, images), coarse)

    return apply
