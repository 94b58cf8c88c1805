"""The public functions of users' own arrays."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ..devices import cpu, load_backend, require_device
from ..errors import InputError
from ..laws.weights import given_weights
from ..model.activation import Activation
from ..model.inputs import Inputs
from ..model.kernels import Kernel, finite_kernel, limit_kernel
from ..model.moments import MOST_DEGREE
from ..quantities import QUANTITIES
from ..quantities.cell import Cell
from ..quantities.family import Family, Network
from ..quantities.problem import Problem
from ..readers.checks import as_rows, refuse_misfit
from ..rows import polar
from ..scales import LARGEST, check_size
from ..schedule.costs import check_gram_array

if TYPE_CHECKING:
    import xarray


def _whole(name: str, value: int, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= value <= high:
        raise InputError(f"{name} must be a whole number from {low} to {high:,}, not {value!r}.")
    return int(value)


def _rows(values: ArrayLike, name: str) -> np.ndarray:
    return as_rows(values, name).astype(float, copy=False)


@contextmanager
def _within_range() -> Iterator[None]:
    try:
        yield
    except FloatingPointError as error:
        raise InputError(f"{str(error).replace('the weights', 'the rows')}.") from None


def _matrix(kernel: Kernel, X: np.ndarray, degree: int, device: str, exponent: int = 0) -> np.ndarray:
    """A kernel of unit inputs, carried to rows of any length, and multiplied by 4^exponent."""
    check_gram_array(len(X))
    require_device(device)
    directions, lengths = polar(X)
    inputs = Inputs(load_backend(device), directions)
    A = inputs.backend.to_host(kernel.block(inputs, inputs))
    if exponent or np.abs(lengths - 1).max() > 4e-16:  # a unit row's length is 1 only to rounding
        is_zero = not A.diagonal()[lengths > 0].any()
        mantissas, exponents = np.frexp(lengths)
        with np.errstate(over="ignore"):
            factors = np.ldexp(mantissas**degree, exponents * degree + exponent)
        cpu.dense.scale(A, np.minimum(factors, LARGEST))  # so that the zeros of an inactive input stay zeros
        if not is_zero:
            with _within_range():
                check_size("the Gram matrix", A.diagonal().max())
    cpu.dense.mirror(A)
    return A


def gram(X: ArrayLike, W: ArrayLike, degree: int = 1, *, subgradient: float = 0.0, device: str = "cpu") -> np.ndarray:
    """The Gram matrix G_n of a network's first layer.

    G_n[i, j] = ⟨x_i, x_j⟩ · mean over k of σ′(w_k·x_i)σ′(w_k·x_j), for σ(u) = max(u, 0)^degree.

    Parameters
    ----------
    X, W
        Inputs, (m, d), and weights, (n, d). Rows are used at the length given. A zero row of W is active nowhere.
    degree
        The power of the activation; 1 is ReLU.
    subgradient
        ReLU's slope where a product is zero to rounding.
    device
        "cpu" or "gpu".

    Returns
    -------
    numpy.ndarray
        Symmetric, (m, m).

    Examples
    --------
    >>> gram([[1, 0], [0, 2]], [[1, 1], [1, -1]])
    array([[1., 0.],
           [0., 2.]])
    """
    X, W, degree = _rows(X, "X"), _rows(W, "W"), _whole("degree", degree, 1, MOST_DEGREE)
    refuse_misfit(W, X.shape[1])
    if not isinstance(subgradient, Real) or not 0 <= subgradient <= 1:
        raise InputError(f"subgradient must lie in [0, 1], not {subgradient!r}.")
    # Dividing W by this power of two leaves the sums over units the most room on both sides. ReLU needs none.
    shift = 0 if degree == 1 else math.frexp(max(W.max(), -W.min()))[1] - 250 // (degree - 1)
    activation = Activation(degree, float(subgradient))
    units = activation.living(np.ldexp(W, -shift) if shift else W)
    kernel = finite_kernel(activation, X.shape[1], len(W), lambda: [units])
    return _matrix(kernel, X, degree, device, shift * (degree - 1))


def gram_limit(X: ArrayLike, degree: int = 1, *, device: str = "cpu") -> np.ndarray:
    """The Gram matrix G at infinite width: the limit of `gram(X, W, degree)` for uniform unit weights.

    Parameters
    ----------
    X
        Inputs, (m, d). Rows are used at the length given.
    degree, device
        As for `gram`.

    Returns
    -------
    numpy.ndarray
        Symmetric, (m, m).

    Examples
    --------
    >>> gram_limit([[1, 0], [0, 2]])
    array([[0.5, 0. ],
           [0. , 2. ]])
    """
    X, degree = _rows(X, "X"), _whole("degree", degree, 1, MOST_DEGREE)
    return _matrix(limit_kernel(X.shape[1], degree), X, degree, device)


def l2_discrepancy(W: ArrayLike, degree: int = 1, *, device: str = "cpu") -> float:
    """How far weights are from evenly spread: L2(W) of Theorem 8 and equation 102, not squared.

    Parameters
    ----------
    W
        Weights, (n, d). Above degree 1 the lengths of the rows count. A zero row is a dead unit.
    degree, device
        As for `gram`.

    Examples
    --------
    >>> round(l2_discrepancy([[1, 0], [0, 1], [-1, 0], [0, -1]]) ** -2)
    96
    """
    W, degree = _rows(W, "W"), _whole("degree", degree, 1, MOST_DEGREE)
    require_device(device)
    family = Family(Problem({"W": given_weights(W)}, device=device), W.shape[1], 0, 0, {})
    with _within_range():
        return Cell.of(Network.alone(family, degree, "W", len(W)), 0)["l2_discrepancy"]


def mercer_spectrum(d: int, max_order: int, degree: int = 1) -> "xarray.Dataset":
    """The eigenvalues of G's kernel on the uniform sphere, and their multiplicities.

    Parameters
    ----------
    d
        The dimension, from 2.
    max_order
        The last harmonic order.
    degree
        As for `gram`.

    Returns
    -------
    xarray.Dataset
        `gamma`, `log_gamma` and `log_multiplicity`, along `order`.

    Examples
    --------
    >>> mercer_spectrum(2, 3).gamma.values.round(4)
    array([0.1013, 0.125 , 0.0563, 0.    ])
    """
    import xarray

    d, degree = _whole("d", d, 2, 10**6), _whole("degree", degree, 1, MOST_DEGREE)
    max_order = _whole("max_order", max_order, 0, 100_000)
    cell = Cell({"d": d, "degree": degree, "max_order": max_order}, frozenset(Activation(degree).facts), {})
    names = "gamma", "log_gamma", "log_multiplicity"
    return xarray.Dataset(
        {name: ("order", cell[name], QUANTITIES[name].attributes(0.0)) for name in names},
        {"order": np.arange(max_order + 1), "d": d, "degree": degree},
    )
