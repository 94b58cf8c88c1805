"""A spectrum's density by stochastic Lanczos quadrature, from products alone."""

import numpy as np
import scipy

from ..devices import cpu
from .interface import Product

_EXHAUSTED = 1e-10  # of the largest product so far: what is left of a probe below this is rounding


def quadrature(product: Product, probes: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """For each probe, the nodes, descending, and the weights of a Gauss rule for the spectrum as that probe sees it.

    The matrix is semidefinite, and its entries are of order 1. A rule that is exact with fewer nodes repeats its
    last, without weight.
    """
    count, m = probes.shape
    basis, (alpha, beta) = np.zeros((count, min(steps, m) + 1, m)), np.zeros((2, count, steps))
    basis[:, 0], sizes, lengths = (
        probes / np.linalg.norm(probes, axis=1)[:, None],
        np.zeros(count),
        np.zeros(count, int),
    )
    for k in range(min(steps, m)):
        if not (going := basis[:, k].any(axis=1)).any():
            break
        lengths += going
        W = np.ascontiguousarray(product(basis[:, k]))
        sizes = np.maximum(sizes, np.linalg.norm(W, axis=1))
        for probe in np.flatnonzero(going).tolist():
            cpu.lanczos.advance(basis[probe], alpha[probe], beta[probe], W[probe], k)
        basis[~(beta[:, k] > _EXHAUSTED * sizes), k + 1] = 0

    nodes, weights = np.zeros((2, count, steps))
    for probe, k in enumerate(lengths):
        values, vectors = scipy.linalg.eigh_tridiagonal(alpha[probe, :k], beta[probe, : k - 1])
        nodes[probe], weights[probe, :k] = np.pad(values[::-1], (0, steps - k), "edge"), vectors[0, ::-1] ** 2
    return np.maximum(nodes, 0), weights
