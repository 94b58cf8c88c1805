"""Sums over units of σ′(w·x)σ′(w·y) for σ(u) = max(u, 0)^degree, from which the paper's G_n follows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..devices import Array
from .activation import Rectifier, Units
from .inputs import Inputs


def in_parts(units: Units, size: int) -> Iterator[Units]:
    for start in range(0, len(units.W), size):
        yield Units(units.W[start : start + size], units.lengths[start : start + size])


class CoactivationSum:
    """Adds the co-activations of units, given in parts, to each of `totals`; in lower triangles if y is x.

    ReLU's are counted as integers, which float64 totals hold exactly. Other degrees, and the rare
    batch in which a kink takes a non-zero subgradient, go through a dense product.
    With `each_input`, `active` gathers the sums of σ′ alone, for x and for y. That is for ReLU on the CPU.
    """

    def __init__(
        self, rectifier: Rectifier, x: Inputs, y: Inputs, totals: list[Array], each_input: bool = False
    ) -> None:
        self._rectifier, self._x, self._y, self._totals = rectifier, x, y, totals
        self.active = [np.zeros(len(x)), np.zeros(len(y))] if each_input else []
        self._counter: Any = None
        self._products: Array = None

    def add(self, units: Units) -> None:
        backend = self._x.backend
        units = Units(*map(backend.xp.asarray, units))
        if self._rectifier.degree > 1:
            self._add_products(units)
        elif len(units.W):
            self._counter = self._counter or backend.Counter(self._x.panel, self._y.panel, self._totals)
            for batch in in_parts(units, self._counter.batch):
                if not self._counter.add(*batch, self._rectifier.at_kink != 0):
                    self._add_products(batch)
                elif self.active:
                    for sums, counts in zip(self.active, self._counter.active(), strict=True):
                        sums += counts

    def _add_products(self, units: Units) -> None:
        x, y, backend = self._x, self._y, self._x.backend
        if self._products is None:
            self._products = self._totals[0] if len(self._totals) == 1 else backend.xp.zeros((len(x), len(y)))
        for part in in_parts(units, max(256, backend.SCRATCH // len(x))):
            slopes = self._rectifier.slopes(x, *part)
            others = slopes if y is x else self._rectifier.slopes(y, *part)
            if y is x:
                backend.add_outer(self._products, slopes)
            else:
                self._products += slopes @ others.T
            for sums, terms in zip(self.active, (slopes, others), strict=False):
                sums += terms.sum(axis=1)

    def finish(self) -> None:
        """Only now are the totals complete."""
        if self._counter is not None:
            self._counter.finish()
        if self._products is not None and len(self._totals) > 1:
            for total in self._totals:
                total += self._products
