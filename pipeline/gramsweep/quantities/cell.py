"""Evaluating quantities. Sweeps, tiles and `analyze` all come through here."""

import math
from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np

from ..scales import OutOfRange, check_finite
from .family import Network
from .own import VariableFailed
from .registry import QUANTITIES, Quantity, recipe


@cache
def _spectra_first(names: tuple[str, ...], facts: frozenset[str]) -> list[str]:
    """Once a whole spectrum is known, its extremes are free."""
    return sorted(names, key=lambda name: not {"eigenvalues", "eigenvalues_limit"} & recipe(name, facts).steps)


class Cell:
    """One point of the grid. `cell[name]` is a quantity's value, computed once.

    `shared` holds the small values that the other cells of its family can use too.
    """

    def __init__(self, given: dict[str, Any], facts: frozenset[str], shared: dict[tuple[Any, ...], Any]) -> None:
        self._values, self._facts, self._shared = given, facts, shared

    @staticmethod
    def of(network: Network, m: int, **given: Any) -> "Cell":
        """The cell of a network's first m inputs."""
        return Cell(network.given | {"m": m, "network": network} | given, network.facts, network.family.shared)

    def __getitem__(self, name: str) -> Any:
        values = self._values
        if name not in values:
            quantity, constant, axes, *_ = recipe(name, self._facts)
            if quantity is None:
                values[name] = constant
            elif quantity.large or ("m" in axes and "n" in axes):
                values[name] = self._compute(quantity)
            else:
                own = dict(values.get("parameters", ()))
                key = (name, *[own[axis] if axis in own else values.get(axis) for axis in axes])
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
        """These quantities, less any that float64 cannot hold or a user's function fails to give; and why."""
        found, first = {}, None
        with np.errstate(over="raise"):
            for name in _spectra_first(tuple(names), self._facts):
                try:
                    found[name] = self[name]
                except (OutOfRange, VariableFailed) as error:
                    first = first or error.with_traceback(None)  # which would keep the matrices alive
        return found, first

    def check_storable(self, values: dict[str, Any]) -> None:
        """Refuse a value that does not have the shape that its quantity declares."""
        for name, value in values.items():
            along = QUANTITIES[name].along
            if isinstance(value, float) and (not along or math.isnan(value)):
                continue
            array = np.asarray(value)
            if along:
                longest = (self[along.last] if isinstance(along.last, str) else along.last) - along.first + 1
                fits, wanted = array.ndim == 1 and len(array) <= longest, f"a vector of at most {longest} numbers"
            else:
                fits, wanted = array.ndim == 0, "a number, as it has no `along`"
            if not fits or array.dtype.kind not in "biuf":
                raise TypeError(f"{name} must return {wanted}, and gave {type(value).__name__} of shape {array.shape}")
