"""The public functions of users' own arrays."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike
lazy import xarray

from ..devices import cpu, load_backend, require_device
from ..errors import InputError
from ..laws.weights import given_weights
from ..model.activation import Rectifier
from ..model.inputs import Inputs
from ..model.kernels import Kernel, finite_kernel, limit_kernel
from ..model.model import KERNELS, Model
from ..model.moments import MOST_DEGREE
from ..quantities import QUANTITIES
from ..quantities.cell import Cell
from ..quantities.facts import has_papers_limit
from ..quantities.family import Family, Network
from ..quantities.problem import Problem
from ..readers.checks import as_rows, refuse_misfit
from ..rows import polar
from ..scales import LARGEST, check_size
from ..schedule.costs import check_gram_array
from .checks import whole
from .models import ActivationLike, KernelLike, choose


def _rows(values: ArrayLike, name: str) -> np.ndarray:
    return as_rows(values, name).astype(float, copy=False)


@contextmanager
def _within_range() -> Iterator[None]:
    try:
        yield
    except FloatingPointError as error:
        raise InputError(f"{str(error).replace('the weights', 'the rows')}.") from None


def _inputs(X: ArrayLike, X2: ArrayLike | None, device: str) -> tuple[Inputs, Inputs]:
    """Both sides of a matrix. A GPU has no kernels for a block between two sets of inputs."""
    sides = [_rows(X, "X")] if X2 is None else [_rows(X, "X"), _rows(X2, "X2")]
    if sides[-1].shape[1] != sides[0].shape[1]:
        raise InputError(f"X2 has {sides[-1].shape[1]} columns, but X has d={sides[0].shape[1]}. Give both the same.")
    check_gram_array(len(sides[0]), len(sides[-1]))
    require_device(device)
    inputs = [Inputs(load_backend(device if X2 is None else "cpu"), *polar(rows)) for rows in sides]
    return inputs[0], inputs[-1]


def _factors(lengths: np.ndarray, degree: int, exponent: int) -> np.ndarray:
    mantissas, exponents = np.frexp(lengths)
    with np.errstate(over="ignore"):
        factors = np.ldexp(mantissas**degree, exponents * degree + exponent)
    return np.minimum(factors, LARGEST)  # so that the zeros of an inactive input stay zeros


def _papers_matrix(kernel: Kernel, x: Inputs, y: Inputs, degree: int, exponent: int = 0) -> np.ndarray:
    """A kernel of the inputs' directions, carried to their lengths, and multiplied by 4^exponent."""
    A = x.backend.to_host(kernel.block(x, y))
    if y is not x:
        is_zero = not A.any()
        with np.errstate(over="ignore"), _within_range():
            A *= _factors(x.lengths, degree, exponent)[:, None]
            A *= _factors(y.lengths, degree, exponent)
            if not is_zero:
                check_size("the Gram matrix", max(A.max(), -A.min()))
        return A
    if exponent or np.abs(x.lengths - 1).max() > 4e-16:  # a unit row's length is 1 only to rounding
        is_zero = not A.diagonal()[x.lengths > 0].any()
        cpu.dense.scale(A, _factors(x.lengths, degree, exponent))
        if not is_zero:
            with _within_range():
                check_size("the Gram matrix", A.diagonal().max())
    cpu.dense.mirror(A)
    return A


def gram(
    X: ArrayLike,
    W: ArrayLike,
    degree: int = 1,
    *,
    X2: ArrayLike | None = None,
    subgradient: float = 0.0,
    device: str = "cpu",
) -> np.ndarray:
    """The Gram matrix G_n of a network's first layer.

    G_n[i, j] = ⟨x_i, x_j⟩ · mean over k of σ′(w_k·x_i)σ′(w_k·x_j), for σ(u) = max(u, 0)^degree.

    Parameters
    ----------
    X, W
        Inputs, (m, d), and weights, (n, d). Rows are used at the length given. A zero row of W is active nowhere.
    degree
        The power of the activation; 1 is ReLU.
    X2
        Other inputs, (m2, d), for the block between X and them.
    subgradient
        ReLU's slope where a product is zero to rounding.
    device
        "cpu" or "gpu".

    Returns
    -------
    numpy.ndarray
        Symmetric, (m, m); or (m, m2).

    Examples
    --------
    >>> gram([[1, 0], [0, 2]], [[1, 1], [1, -1]])
    array([[1., 0.],
           [0., 2.]])
    """
    (x, y), W, degree = _inputs(X, X2, device), _rows(W, "W"), whole("degree", degree, 1, MOST_DEGREE)
    refuse_misfit(W, x.X.shape[1], "pass W.T")
    if not isinstance(subgradient, Real) or not 0 <= subgradient <= 1:
        raise InputError(f"subgradient must lie in [0, 1], not {subgradient!r}.")
    # Dividing W by this power of two leaves the sums over units the most room on both sides. ReLU needs none.
    shift = 0 if degree == 1 else math.frexp(max(W.max(), -W.min()))[1] - 250 // (degree - 1)
    rectifier = Rectifier(degree, at_kink=float(subgradient))
    units = rectifier.living(np.ldexp(W, -shift) if shift else W)
    kernel = finite_kernel(rectifier, W.shape[1], len(W), lambda: [units])
    return _papers_matrix(kernel, x, y, degree, shift * (degree - 1))


def gram_limit(
    X: ArrayLike,
    degree: int = 1,
    *,
    X2: ArrayLike | None = None,
    depth: int = 1,
    activation: ActivationLike = "relu",
    kernel: KernelLike = None,
    scale: float = 1.0,
    gain: float = 1.0,
    bias: float = 0.0,
    distribution: str | None = None,
    device: str = "cpu",
) -> np.ndarray:
    """The Gram matrix G of an infinitely wide network. By default it is the limit of `gram` for uniform unit weights.

    Parameters
    ----------
    X
        Inputs, (m, d). Rows are used at the length given.
    degree, X2, device
        As for `gram`.
    depth, activation, scale, gain, bias
        The network of docs/models.md. `activation` is a name, or a pair of a function and its derivative.
    kernel, distribution
        Whose gradients count: "first", "last" or "ntk"; and the law of the first layer's weights. Any model but
        the paper's must name both. Most people mean "ntk" and "gaussian".

    Returns
    -------
    numpy.ndarray
        Symmetric, (m, m); or (m, m2).

    Examples
    --------
    >>> gram_limit([[1, 0], [0, 2]])
    array([[0.5, 0. ],
           [0. , 2. ]])
    >>> gram_limit([[1, 0], [0, 1]], depth=3, gain=2**0.5, kernel="ntk", distribution="gaussian").round(3)
    array([[4.  , 1.06],
           [1.06, 4.  ]])
    """
    model, law, problem = choose(degree, depth, activation, kernel, scale, gain, bias, distribution)
    if has_papers_limit(model, law):
        x, y = _inputs(X, X2, device)
        return _papers_matrix(limit_kernel(x.X.shape[1], model.degree), x, y, model.degree)
    require_device(device)
    x, y = _inputs(X, X2, "cpu")
    with _within_range():
        limit = problem.limit_kernel(model, law, x.X.shape[1], unit_inputs=False)
        A = limit.block(x, y)
    if y is x and not limit.fills_both_triangles:
        cpu.dense.mirror(A)
    return A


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
    W, degree = _rows(W, "W"), whole("degree", degree, 1, MOST_DEGREE)
    require_device(device)
    family = Family(Problem({"W": given_weights(W)}, device=device), "sphere", W.shape[1], 0, 0, {})
    with _within_range():
        return Cell.of(Network.alone(family, Model(degree=degree), "W", len(W)), 0)["l2_discrepancy"]


def mercer_spectrum(
    d: int,
    max_order: int,
    degree: int = 1,
    *,
    depth: int = 1,
    activation: ActivationLike = "relu",
    kernel: KernelLike = None,
    scale: float = 1.0,
    gain: float = 1.0,
    bias: float = 0.0,
    distribution: str | None = None,
) -> xarray.Dataset:
    """The eigenvalues of G's kernel on the uniform sphere, and their multiplicities.

    Parameters
    ----------
    d
        The dimension, from 2.
    max_order
        The last harmonic order.
    degree, depth, activation, kernel, scale, gain, bias, distribution
        As for `gram_limit`.

    Returns
    -------
    xarray.Dataset
        `gamma`, `log_gamma` and `log_multiplicity`, along `order`.

    Examples
    --------
    >>> mercer_spectrum(2, 3).gamma.values.round(4)
    array([0.1013, 0.125 , 0.0563, 0.    ])
    """
    d, max_order = whole("d", d, 2, 10**6), whole("max_order", max_order, 0, 100_000)
    choice = choose(degree, depth, activation, kernel, scale, gain, bias, distribution)
    model, law, problem = choice
    if "network_limit" not in choice.facts:
        raise InputError(f"a kernel given as a function has no known spectrum. Choose from: {', '.join(KERNELS)}.")
    given = {"model": model, "sigma": problem.activation(model), "law": law, "d": d, "max_order": max_order}
    cell, names = Cell(given | model._asdict(), choice.facts, {}), ("gamma", "log_gamma", "log_multiplicity")
    with _within_range():
        variables = {name: ("order", cell[name], QUANTITIES[name].attributes(0.0)) for name in names}
    return xarray.Dataset(variables, {"order": np.arange(max_order + 1), "d": d} | choice.labels)
