"""Users' samplers, for the tests to name."""

import os

import numpy as np
from threadpoolctl import threadpool_info


def ragged(rng, n, d):
    """Rows of many lengths, a quarter of them dead."""
    W = rng.standard_normal((n, d)) * rng.uniform(0.1, 1, (n, 1))
    W[1::4] = 0
    return W


def raises_at_7(rng, n, d):
    if n == 7:
        raise RuntimeError("seven is unlucky")
    return rng.standard_normal((n, d))


def dies_at_7(rng, n, d):
    if n == 7 and d == 3:
        os._exit(1)
    return rng.standard_normal((n, d))


def blas_threads(rng, n, d):
    """Every entry is the number of threads that BLAS may use."""
    return np.full((n, d), min(library["num_threads"] for library in threadpool_info()))


# A fixture holds the digests of these two, so they never change.


def stretched(rng, m, d):
    return rng.standard_normal((m, d)) * np.arange(1, d + 1) / d


def spread(eigenvalues, ratio):
    return (eigenvalues[0] - eigenvalues[-1]) / ratio
