"""Sums over units of σ′(w·x)σ′(w·y), from which G_n follows."""

from collections.abc import Iterator
from typing import Any

from ..devices import Array
from .activation import Activation, Units
from .inputs import Inputs


def in_parts(units: Units, size: int) -> Iterator[Units]:
    for start in range(0, len(units.W), size):
        yield Units(units.W[start : start + size], units.lengths[start : start + size])


class CoactivationSum:
    """Adds the co-activations of units, given in parts, to each of `totals`; in lower triangles if y is x.

    ReLU's are counted as integers, which float64 totals hold exactly. Other degrees, and the rare
    batch in which a kink takes a non-zero subgradient, go through a dense product.
    """

    def __init__(self, activation: Activation, x: Inputs, y: Inputs, totals: list[Array]) -> None:
        self._activation, self._x, self._y, self._totals = activation, x, y, totals
        self._counter: Any = None
        self._products: Array = None

    def add(self, units: Units) -> None:
        backend = self._x.backend
        units = Units(*map(backend.xp.asarray, units))
        if self._activation.degree > 1:
            self._add_products(units)
        elif len(units.W):
            self._counter = self._counter or backend.Counter(self._x.panel, self._y.panel, self._totals)
            for batch in in_parts(units, self._counter.batch):
                if not self._counter.add(*batch, self._activation.subgradient != 0):
                    self._add_products(batch)

    def _add_products(self, units: Units) -> None:
        x, y, backend = self._x, self._y, self._x.backend
        if self._products is None:
            self._products = self._totals[0] if len(self._totals) == 1 else backend.xp.zeros((len(x), len(y)))
        for part in in_parts(units, max(256, backend.SCRATCH // len(x))):
            slopes = self._activation.slopes(x, *part)
            if y is x:
                backend.add_outer(self._products, slopes)
            else:
                self._products += slopes @ self._activation.slopes(y, *part).T

    def finish(self) -> None:
        """Only now are the totals complete."""
        if self._counter is not None:
            self._counter.finish()
        if self._products is not None and len(self._totals) > 1:
            for total in self._totals:
                total += self._products
