"""Users' own variables, as quantities.

Each is registered under its name and its digest, so two sweeps that share a process or a cluster never meet.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from ..errors import last_line
from ..grid import RIDGE
from ..laws.law import Parameters
from ..laws.targets import plain
from ..matrix.dense import DenseMatrix
from .registry import QUANTITIES, Quantity, ingredient

# What users may take, and what gives it.
ARRAYS = {"G_n": "array_of_G_n", "G": "array_of_G", "X": "X", "W": "W", "y": "array_of_y"}


class VariableFailed(Exception):
    """A user's function raised, or gave no number."""


@ingredient(large=True)
def array_of_G_n(G_n: DenseMatrix) -> np.ndarray:
    return G_n.to_array()


@ingredient(large=True)
def array_of_G(G: DenseMatrix) -> np.ndarray:
    return G.to_array()


@ingredient(large=True)
def array_of_y(y: np.ndarray) -> np.ndarray:
    return plain(y)


def registered_name(name: str, digest: str | None) -> str:
    """A store's variable's, among the quantities. One that is built in has no digest."""
    return f"{name}#{digest}" if digest else name


def digests_of(names: Iterable[str]) -> dict[str, str]:
    """Those of users' variables among some quantities, as a layout has them."""
    return {f"variables.{name}": digest for name, _, digest in (name.partition("#") for name in names) if digest}


def shown_name(name: str) -> str:
    """A quantity's name in a store."""
    return name.partition("#")[0]


def _read_only(value: Any) -> Any:
    """Other variables, and other cells, use the same arrays."""
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value


def _call(
    name: str, function: Callable[..., Any], keywords: list[str], own_keys: list[str], keys: Parameters, *needed: Any
) -> float:
    arguments = dict(zip(keywords, map(_read_only, needed), strict=True))
    arguments |= {key: value for key, value in keys if key in own_keys}
    try:
        with np.errstate(over="warn"):  # as NumPy has it by default
            returned = function(**arguments)
        value = np.asarray(returned)
        if value.shape or value.dtype.kind not in "biuf":
            found = f"{value.dtype} values of shape {value.shape}" if value.shape else repr(returned)
            raise TypeError(f"it must return one real number, and gave {found}")
    except Exception as error:
        raise VariableFailed(f"in variables.{name}: {last_line(error)}") from None
    return float(value)


def _at_ridges(
    call: Callable[..., float], cut: list[bool], own: list[float], ridges: list[float], *needed: Any
) -> float:
    """Give it vectors at its sweep's `own` ridges alone, whichever others the store has. `cut` marks them."""
    places = [ridges.index(ridge) for ridge in own]
    return call(*(np.broadcast_to(x, len(ridges))[places] if at else x for x, at in zip(needed, cut, strict=True)))


def lies_along_ridge(name: str) -> bool:
    return name == "ridges" or (name in QUANTITIES and QUANTITIES[name].along == RIDGE)


def own_quantity(
    name: str,
    digest: str,
    function: Callable[..., Any],
    description: str,
    needs: dict[str, str],
    parameters: list[str],
    ridges: list[float],
) -> Quantity:
    """`needs` has the quantity behind each of its keywords, but for those that are the sweep's `parameters`."""
    compute = partial(_call, name, function, list(needs), parameters)
    given = ("parameters", *needs.values())
    if any(cut := list(map(lies_along_ridge, given))):
        compute, given = partial(_at_ridges, compute, cut, ridges), ("ridges", *given)
    # It is NaN for a user's network if it needs n, say, so it is never copied from one distribution to another.
    axes = (*parameters, "kernel", "distribution")
    return Quantity(registered_name(name, digest), compute, given, description, name, "own", axes=axes)


def register(variables: Iterable[Quantity]) -> None:
    QUANTITIES.update({variable.name: variable for variable in variables})
