"""Evaluating quantities. Sweeps, tiles and `analyze` all come through here."""

import math
from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np

from ..grid import RIDGE, Dimension
from ..matrix.interface import NoSolution
from ..scales import OutOfRange, check_finite
from .family import Network
from .own import VariableFailed
from .registry import QUANTITIES, Quantity, recipe

_MATRICES = "G_unit", "G_n", "difference", "kernel_errors"


@cache
def turn_of(name: str, facts: frozenset[str]) -> int:
    """Sorts quantities so as to save work. A whole spectrum makes its extremes free, and tiles hold one matrix."""
    steps = recipe(name, facts).steps
    if "tiled_matrices" in facts:
        return sum(2**i for i, matrix in enumerate(_MATRICES) if matrix in steps)
    return not {"eigenvalues", "eigenvalues_limit"} & steps


@cache
def _in_turn(names: tuple[str, ...], facts: frozenset[str]) -> list[str]:
    return sorted(names, key=lambda name: turn_of(name, facts))


class Cell:
    """One point of the grid. `cell[name]` is a quantity's value, computed once.

    `shared` holds the small values that the other cells of its family can use too.
    """

    def __init__(self, given: dict[str, Any], facts: frozenset[str], shared: dict[tuple[Any, ...], Any]) -> None:
        self._values, self._facts, self._shared = given, facts, shared

    @staticmethod
    def of(network: Network, m: int, **given: Any) -> Cell:
        """The cell of a network's first m inputs."""
        given = network.given | {"m": m, "network": network} | given
        return Cell(given, network.facts_with(str(given["target"])), network.family.shared)

    def __getitem__(self, name: str) -> Any:
        values = self._values
        if name not in values:
            quantity, constant, axes, steps, _ = recipe(name, self._facts)
            if quantity is None:
                values[name] = constant
            elif quantity.large or ("m" in axes and "n" in axes):
                values[name] = self._compute(quantity)
            else:
                own = dict(values.get("parameters", ()))
                key = (name, *[own[axis] if axis in own else values.get(axis) for axis in axes])
                key += values["ridges"] if "ridges" in steps else ()
                if key not in self._shared:
                    self._shared[key] = self._compute(quantity)
                values[name] = self._shared[key]
        return values[name]

    def _compute(self, quantity: Quantity) -> Any:
        # A recipe may be older than the function of a user that is registered now.
        value = QUANTITIES[quantity.name].compute(*[self[need] for need in quantity.needs])
        if isinstance(value, float) and math.isinf(value) and quantity.role != "own":
            check_finite(quantity.name, value)
        return value

    def values(self, names: Iterable[str]) -> tuple[dict[str, Any], Exception | None]:
        """These quantities, less any that float64, a solver or a user's function fails to give; and why."""
        found, first = {}, None
        with np.errstate(over="raise"):
            for name in _in_turn(tuple(names), self._facts):
                try:
                    found[name] = self[name]
                except (OutOfRange, NoSolution, VariableFailed) as error:
                    first = first or error.with_traceback(None)  # which would keep the matrices alive
        return found, first

    def _length(self, dimension: Dimension) -> int:
        if dimension == RIDGE:
            return len(self["ridges"])
        return (self[dimension.last] if isinstance(dimension.last, str) else dimension.last) - dimension.first + 1

    def check_storable(self, values: dict[str, Any]) -> None:
        """Refuse a value that does not have the shape that its quantity declares."""
        for name, value in values.items():
            along = QUANTITIES[name].along
            if isinstance(value, float) and (not along or math.isnan(value)):
                continue
            array = np.asarray(value)
            if along:
                most = [self._length(dimension) for dimension in QUANTITIES[name].dimensions]
                fits = array.ndim == len(most) and all(np.less_equal(array.shape, most))
                wanted = f"{'a table' if most[1:] else 'a vector'} of at most {' by '.join(map(str, most))} numbers"
            else:
                fits, wanted = array.ndim == 0, "a number, as it has no `along`"
            if not fits or array.dtype.kind not in "biuf":
                raise TypeError(f"{name} must return {wanted}, and gave {type(value).__name__} of shape {array.shape}")
