"""The arrays and matrices of a cell, which all other quantities start from."""

from fractions import Fraction
from functools import partial

import numpy as np

from ..laws.streams import Source
from ..matrix.interface import Matrix
from ..rows import polar
from .facts import MODEL_AXES
from .family import Network
from .registry import ingredient

_OF_INPUTS = ("inputs", "d", "trial")
_OF_WEIGHTS = ("inputs", "d", "n", "distribution", "trial")
_of_network = partial(ingredient, axes=(*MODEL_AXES, *_OF_WEIGHTS))
_of_gram = partial(_of_network, work=("cosines", "counts"), large=True)


@ingredient(large=True)
def X(source: Source, m: int) -> np.ndarray:
    """The inputs, (m, d)."""
    return source.points(m)


@ingredient(axes=_OF_WEIGHTS, large=True)
def W(network: Network) -> np.ndarray:
    """The weights, (n, d)."""
    return network.W


@ingredient(assumes={"free_lengths"}, otherwise="W", large=True)
def directions(W: np.ndarray) -> np.ndarray:
    """The weights at unit length. A dead unit's direction is zero."""
    return polar(W)[0]


@ingredient(assumes={"free_lengths"}, otherwise="unit_lengths", large=True)
def lengths(W: np.ndarray) -> np.ndarray:
    """Those of the weights."""
    return polar(W)[1]


@ingredient(large=True)
def unit_lengths(n: int) -> np.ndarray:
    return np.broadcast_to(1.0, n)


@_of_network(assumes={"scaled"}, otherwise=1.0)
def multiple(network: Network) -> float:
    """G is this multiple of the kernel for unit weights."""
    return network.multiple


@ingredient(axes=_OF_INPUTS, large=True)
def cosines(network: Network, m: int) -> Matrix:
    """Of the angles between the inputs: XXᵀ, if they have unit length."""
    return network.family.cosines(network.model).leading(m)


@_of_gram(limit_is="G", requires={"network"})
def G_n(network: Network, m: int) -> Matrix:
    """The Gram matrix of the network."""
    return network.matrix("G_n").leading(m)


@ingredient(axes=_OF_INPUTS, work=("cosines",), large=True, requires={"limit"})
def G_unit(network: Network, m: int) -> Matrix:
    """The Gram matrix at infinite width, before the lengths of a user's weights scale it."""
    return network.limit().leading(m)


@ingredient(large=True)
def G(G_unit: Matrix, multiple: float) -> Matrix:
    """The Gram matrix at infinite width."""
    return G_unit.times(multiple)


@_of_gram(requires={"network", "limit"})
def difference(network: Network, m: int) -> Matrix:
    """G_n − G."""
    return network.matrix("difference").leading(m)


@_of_gram(requires={"papers_limit"})
def kernel_errors(network: Network, m: int) -> Matrix:
    """E_ij: the mean of σ′(w·x_i)σ′(w·x_j) over the weights, less its value in G (equation 39)."""
    return network.matrix("kernel_errors").leading(m)


@_of_network(work=("pairs",))
def pair_total(network: Network) -> Fraction:
    """Σ k(w_i, w_j)² over j < i."""
    return network.series.pair_total(network.distribution, network.n, by_length=True)


@_of_network(work=("pairs",))
def direction_pair_total(network: Network) -> Fraction:
    """The same sum, on the directions of the weights."""
    return network.series.pair_total(network.distribution, network.n, by_length=False)
