"""The activations. A new one is one function here, under `@activation`."""

import inspect
import math
import re
import uuid
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
import scipy

from ..errors import InputError, last_line, unknown
from .activation import Activation, Elementwise, Rectifier

ACTIVATIONS: dict[str, Callable[..., Activation]] = {}
_MOST_PARAMETER = 1000


def activation(make: Callable[..., Activation]) -> Callable[..., Activation]:
    """Register a function under its own name. If it has a parameter, "NAME(0.2)" sets that."""
    ACTIVATIONS[make.__name__.removeprefix("_")] = make
    return make


def _rectifying(rectifier: Rectifier) -> Activation:
    steepest = max(1.0, abs(rectifier.leak)) if rectifier.degree == 1 else math.inf
    return Activation(rectifier.value, rectifier.slope, largest_slope=steepest, rectifier=rectifier)


@activation
def relu(*, degree: int = 1, subgradient: float = 0.0) -> Activation:
    """max(u, 0)^degree."""
    return _rectifying(Rectifier(degree, at_kink=subgradient))


@activation
def leaky_relu(slope: float = 0.01) -> Activation:
    """u above 0, and 0.01·u below. "leaky_relu(0.2)" sets that slope."""
    return _rectifying(Rectifier(leak=slope, at_kink=slope))


@activation
def _abs() -> Activation:
    """|u|."""
    return _rectifying(Rectifier(leak=-1.0))


@activation
def erf() -> Activation:
    """The error function."""
    steepest = 2 / math.sqrt(math.pi)
    return Activation(scipy.special.erf, lambda u: steepest * np.exp(-u * u), 1, steepest, closed_form="erf")


@activation
def tanh() -> Activation:
    """The hyperbolic tangent."""
    return Activation(np.tanh, lambda u: 4 * _sigmoid_slope(2 * u), 1, 1)


@activation
def gelu() -> Activation:
    """u·Φ(u), exactly."""

    def value(u: np.ndarray) -> np.ndarray:
        return u * scipy.special.ndtr(u)

    def both(u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        below = scipy.special.ndtr(u)
        return u * below, below + u * np.exp(-u * u / 2) / math.sqrt(2 * math.pi)

    return Activation(value, lambda u: both(u)[1], largest_slope=1.128905, closed_form="gelu", together=both)


@activation
def softplus() -> Activation:
    """log(1 + eᵘ)."""
    return Activation(lambda u: np.maximum(u, 0) + np.log1p(np.exp(-abs(u))), scipy.special.expit, largest_slope=1)


@activation
def silu() -> Activation:
    """u·sigmoid(u)."""
    expit = scipy.special.expit
    return Activation(lambda u: u * expit(u), lambda u: expit(u) + u * _sigmoid_slope(u), largest_slope=1.09984)


@activation
def sigmoid() -> Activation:
    """1/(1 + e⁻ᵘ)."""
    return Activation(scipy.special.expit, _sigmoid_slope, 1, 0.25)


@activation
def sin() -> Activation:
    """The sine."""
    return Activation(np.sin, np.cos, 1, 1, closed_form="sin")


def _sigmoid_slope(u: np.ndarray) -> np.ndarray:
    tail = np.exp(-abs(u))  # which cannot overflow, and keeps its digits where the sigmoid is flat
    return tail / (1 + tail) ** 2


@lru_cache(maxsize=256)
def built_in_activation(label: str, degree: int = 1, subgradient: float = 0.0) -> Activation:
    """The activation of a label such as "tanh" or "leaky_relu(0.2)". Only relu has a degree and a subgradient."""
    parts = re.fullmatch(r"(\w+)\s*\((.*)\)", label)
    name = parts[1] if parts else label
    if name not in ACTIVATIONS:
        raise InputError(unknown("activation", name, ACTIVATIONS))
    make = partial(relu, degree=degree, subgradient=subgradient) if name == "relu" else ACTIVATIONS[name]
    made = make(_parameter(name, parts[2])) if parts else make()
    return replace(made, name=label, key=f"{label} {degree} {subgradient}")


@lru_cache(maxsize=256)
def built_in_rectifier(label: str) -> bool:
    """Whether a label, which may be a user's, is that of a built-in rectifier."""
    name = label.partition("(")[0].strip()
    return name in ACTIVATIONS and ACTIVATIONS[name]().rectifier is not None


@lru_cache(maxsize=256)
def in_closed_form(label: str) -> bool:
    """Whether such a label's Gaussian expectations are."""
    return built_in_rectifier(label) or (label in ACTIVATIONS and ACTIVATIONS[label]().closed_form is not None)


def _parameter(name: str, text: str) -> float:
    if all(p.kind == p.KEYWORD_ONLY for p in inspect.signature(ACTIVATIONS[name]).parameters.values()):
        advice = " Its power is `degree`." if name == "relu" else ""
        raise InputError(f"the activation {name!r} takes no parameter.{advice}")
    try:
        if abs(value := float(text)) <= _MOST_PARAMETER:
            return value
    except ValueError:
        pass
    raise InputError(f'write "{name}(0.2)", with a number within ±{_MOST_PARAMETER}, not "{name}({text})".')


def _applied(function: Elementwise, what: str, u: np.ndarray) -> np.ndarray:
    """A user's function of a copy of u. An overflow inside it is no fault if its result is finite."""
    with np.errstate(all="ignore"):
        found = np.asarray(function(u.copy()))
    if found.shape != u.shape or found.dtype.kind not in "biuf":
        raise InputError(f"{what} must return a real number for each entry, and gave {found.dtype} {found.shape}.")
    if not np.isfinite(found).all() and np.isfinite(u).all():
        raise FloatingPointError(f"{what} is not finite at {u[~np.isfinite(found)][0]:.4g}")
    return np.ascontiguousarray(found, float)


def own_activation(name: str, function: Elementwise, derivative: Elementwise) -> Activation:
    """A user's. It is refused if the second function is plainly not the derivative of the first."""
    value = partial(_applied, function, f"the activation {name!r}")
    slope = partial(_applied, derivative, f"the derivative of {name!r}")
    u, step = np.linspace(-3, 3, 40).reshape(4, 10), 1e-5
    try:
        slopes, differences = slope(u), (value(u + step) - value(u - step)) / (2 * step)
    except InputError:
        raise
    except Exception as error:  # the user's code may raise anything
        raise InputError(
            f"the activation {name!r} fails on an array from −3 to 3: {last_line(error)}."
            " Write it and its derivative with NumPy, for any real numbers."
        ) from None
    wrong = abs(slopes - differences) > 1e-5 * (abs(slopes).max() + abs(value(u)).max())
    if wrong.sum() > 2:  # a point or two may lie on a kink
        raise InputError(
            f"the derivative of {name!r} is {slopes[wrong][0]:.6g} at {u[wrong][0]:.3f}, but the function's slope"
            f" there is {differences[wrong][0]:.6g}. Give the function first, and then its derivative."
        )
    return Activation(value, slope, name=name, key=uuid.uuid4().hex)
