"""A finite network's kernel as a sum of terms (FFᵀ + shift)∘(DDᵀ), one for each layer.

F has what a layer takes in, and D the derivatives of the output in what it gives out. The shift is for a bias.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..devices import cpu

TILE = 512  # rows and columns whose terms are summed in the cache


class Term(NamedTuple):
    F: np.ndarray | None  # None if the caller has FFᵀ by other means
    shift: float
    D: np.ndarray


class Panel(NamedTuple):
    rows: slice  # of the inputs
    terms: list[Term]


def slices(start: int, stop: int, size: int) -> list[slice]:
    return [slice(top, min(top + size, stop)) for top in range(start, stop, size)]


def tile(left: Panel, right: Panel, products: Callable[[], np.ndarray] | None = None) -> np.ndarray:
    """The kernel between two panels; only its lower triangle if they are the same. `products` gives a lacking FFᵀ."""
    sides, shape = [left] if right is left else [left, right], [len(side.terms[0].D) for side in (left, right)]
    out, features, gradients = (np.zeros(shape) for _ in range(3))
    plain = [np.stack([np.ones(count), np.zeros(count)]) for count in shape]  # no factor or offset for any row
    for terms in zip(*(side.terms for side in sides), strict=True):
        assert all(part is None or part.dtype == float for F, _, D in terms for part in (F, D))  # BLAS does not look
        cpu.lapack.add_products(gradients, [term.D for term in terms], replace=True)
        if terms[0].F is not None:
            cpu.lapack.add_products(features, [term.F for term in terms], replace=True)
        taken = products() if terms[0].F is None and products else features
        cpu.dense.add_term(taken, terms[0].shift, gradients, 1.0, *plain, right is left, out)
    return out


def squares(terms: list[Term], lacking: np.ndarray | float = 0.0) -> np.ndarray:
    """The diagonals of each term's two factors: (terms, 2, rows). `lacking` is that of a lacking FFᵀ."""
    features = [(lacking if F is None else np.einsum("ij,ij->i", F, F)) + np.float64(shift) for F, shift, _ in terms]
    return np.stack([features, [np.einsum("ij,ij->i", D, D) for *_, D in terms]], axis=1)
