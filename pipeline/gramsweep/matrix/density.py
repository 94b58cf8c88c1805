"""A spectrum's density by stochastic Lanczos quadrature, from products alone."""

import numpy as np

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
        W, earlier = product(basis[:, k]), basis[:, : k + 1]
        sizes = np.maximum(sizes, np.linalg.norm(W, axis=1))
        alpha[:, k] = np.einsum("ij,ij->i", W, basis[:, k])
        W -= alpha[:, k, None] * basis[:, k] + beta[:, k - 1, None] * basis[:, k - 1]
        # Rounding would bring back the eigenvalues that are found, and the nodes would depend on it.
        W -= ((earlier @ W[:, :, None]).transpose(0, 2, 1) @ earlier)[:, 0]
        beta[:, k] = np.linalg.norm(W, axis=1)
        np.divide(W, beta[:, k, None], out=basis[:, k + 1], where=(beta[:, k] > _EXHAUSTED * sizes)[:, None])

    nodes, weights = np.zeros((2, count, steps))
    for probe, k in enumerate(lengths):
        values, vectors = np.linalg.eigh(np.diag(alpha[probe, :k]) + np.diag(beta[probe, : k - 1], -1))
        nodes[probe], weights[probe, :k] = np.pad(values[::-1], (0, steps - k), "edge"), vectors[0, ::-1] ** 2
    return np.maximum(nodes, 0), weights
