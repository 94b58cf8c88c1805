"""The public functions of users' own arrays."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from numbers import Integral, Real
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from .errors import InputError
from .numerics import dense
from .numerics.backend import Backend, check, load
from .numerics.cards import memories
from .numerics.coactivation import Points, Tally
from .numerics.moments import MOST_DEGREE
from .numerics.rows import polar
from .numerics.scales import LARGEST, check_size
from .readers import as_rows, refuse_misfit

if TYPE_CHECKING:
    import xarray


def _whole(name: str, value: int, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= value <= high:
        raise InputError(f"{name} must be a whole number from {low} to {high:,}, not {value!r}.")
    return int(value)


def _matrix(values: ArrayLike, name: str) -> np.ndarray:
    return as_rows(values, name).astype(float, copy=False)


def _backend(device: str) -> Backend:
    check(device)
    if device == "gpu":
        memories()
    return load(device)


@cache
def _memory() -> int:
    import psutil

    return psutil.virtual_memory().total


def _points(X: np.ndarray, device: str) -> tuple[Points, np.ndarray]:
    if (needed := 20 * len(X) ** 2) > (have := _memory()):
        raise InputError(f"m={len(X):,} needs {needed / 1e9:,.0f} GB, and this machine has {have / 1e9:,.0f} GB.")
    U, lengths = polar(X)
    return Points(_backend(device), U), lengths


@contextmanager
def _within_range() -> Iterator[None]:
    try:
        yield
    except FloatingPointError as error:
        raise InputError(f"{str(error).replace('the weights', 'the rows')}.") from None


def _finished(lower: np.ndarray, lengths: np.ndarray, degree: int, exponent: int = 0) -> np.ndarray:
    """Carry a kernel from directions to rows of these lengths, times 4^exponent, and fill its upper triangle."""
    if exponent or np.abs(lengths - 1).max() > 4e-16:  # a unit row's length is 1 only to rounding
        is_zero = not lower.diagonal()[lengths > 0].any()
        mantissas, exponents = np.frexp(lengths)
        with np.errstate(over="ignore"):
            factors = np.ldexp(mantissas**degree, exponents * degree + exponent)
        dense.scale(lower, np.minimum(factors, LARGEST))  # so that the zeros of an inactive input stay zeros
        if not is_zero:
            with _within_range():
                check_size("the Gram matrix", lower.diagonal().max())
    dense.mirror(lower)
    return lower


def _shift(W: np.ndarray, degree: int) -> int:
    """The power of two to divide W by, to leave the sums over units the most room on both sides. ReLU needs none."""
    return 0 if degree == 1 else math.frexp(max(W.max(), -W.min()))[1] - 250 // (degree - 1)


def gram(X: ArrayLike, W: ArrayLike, degree: int = 1, *, subgradient: float = 0.0, device: str = "cpu") -> np.ndarray:
    """G_n[i, j] = ⟨x_i, x_j⟩ · mean over k of σ′(w_k·x_i)σ′(w_k·x_j), for σ(u) = max(u, 0)^degree.

    X is (m, d) and W is (n, d). Rows are used at the length given. A product that is zero to rounding
    takes σ′ = `subgradient`, and a zero row of W is active nowhere.

    >>> gram([[1, 0], [0, 2]], [[1, 1], [1, -1]])
    array([[1., 0.],
           [0., 2.]])
    """
    X, W, degree = _matrix(X, "X"), _matrix(W, "W"), _whole("degree", degree, 1, MOST_DEGREE)
    refuse_misfit(W, X.shape[1])
    if not isinstance(subgradient, Real) or not 0 <= subgradient <= 1:
        raise InputError(f"subgradient must lie in [0, 1], not {subgradient!r}.")
    points, lengths = _points(X, device)
    backend = points.backend
    total = backend.xp.zeros((len(X), len(X)))
    tally = Tally(points, degree, float(subgradient), [total])
    shift = _shift(W, degree)
    tally.add(np.ldexp(W, -shift) if shift else W, unit_rows=False)
    tally.finish()
    lower = backend.to_host(backend.weigh(points.K, total, float(len(W)), total))
    return _finished(lower, lengths, degree, shift * (degree - 1))


def gram_limit(X: ArrayLike, degree: int = 1, *, device: str = "cpu") -> np.ndarray:
    """G, the limit of `gram(X, W, degree)` for many uniform unit weights. Rows are used at the length given.

    >>> gram_limit([[1, 0], [0, 2]])
    array([[0.5, 0. ],
           [0. , 2. ]])
    """
    degree = _whole("degree", degree, 1, MOST_DEGREE)
    points, lengths = _points(_matrix(X, "X"), device)
    return _finished(points.backend.to_host(points.limit("uniform", degree)), lengths, degree)


def l2_discrepancy(W: ArrayLike, degree: int = 1, *, device: str = "cpu") -> float:
    """L2(W), not squared, for weights of shape (n, d) (Theorem 8 and equation 102).

    Above degree 1 the lengths of the rows count. A zero row is a dead unit.

    >>> round(l2_discrepancy([[1, 0], [0, 1], [-1, 0], [0, -1]]) ** -2)
    96
    """
    from .numerics import discrepancy

    W, degree, backend = _matrix(W, "W"), _whole("degree", degree, 1, MOST_DEGREE), _backend(device)
    U, lengths = polar(W)
    with _within_range():
        return discrepancy.l2(discrepancy.pair_sum(backend, U, lengths, degree), lengths, W.shape[1], degree)


def mercer_spectrum(d: int, max_order: int, degree: int = 1) -> "xarray.Dataset":
    """The kernel's eigenvalues on the uniform sphere, and their multiplicities, by harmonic `order`.

    >>> mercer_spectrum(2, 3).gamma.values.round(4)
    array([0.1013, 0.125 , 0.0563, 0.    ])
    """
    import xarray

    from .numerics import mercer
    from .quantities import QUANTITIES

    d, degree = _whole("d", d, 2, 10**6), _whole("degree", degree, 1, MOST_DEGREE)
    orders = np.arange(_whole("max_order", max_order, 0, 100_000) + 1)
    logs = mercer.log_gamma(d, orders, degree)
    values = {
        "gamma": np.exp(logs),
        "log_gamma": logs,
        "log_multiplicity": mercer.log_multiplicity(d, orders),
    }
    return xarray.Dataset(
        {name: ("order", value, QUANTITIES[name].attributes(0.0)) for name, value in values.items()},
        {"order": orders, "d": d, "degree": degree},
    )
