"""The activation σ(u) = max(u, 0)^degree, and its slopes. The rule for its kink is here and in the compiled counts."""

from typing import NamedTuple

import numpy as np

from ..devices import Array
from ..devices.constants import EPS
from ..rows import ordinary_lengths, polar
from .inputs import Inputs


class Units(NamedTuple):
    """Hidden units that are not dead: their weights, and the lengths of those."""

    W: np.ndarray
    lengths: np.ndarray


class Activation(NamedTuple):
    degree: int
    subgradient: float = 0.0  # ReLU's slope at a kink, which is a product of at most d·eps·‖w‖‖x‖

    @property
    def facts(self) -> set[str]:
        """What theorems may assume of it."""
        return {"rectified_power", "relu"} if self.degree == 1 else {"rectified_power"}

    @property
    def active_at_kink(self) -> bool:
        return self.degree == 1 and self.subgradient > 0

    def living(self, W: np.ndarray, unit_rows: bool = False) -> Units:
        """Leave out the zero rows. ReLU's others may be rescaled, which its slope does not notice."""
        if unit_rows:
            return Units(W, np.ones(len(W)))
        W = np.ascontiguousarray(W)
        if (lengths := ordinary_lengths(W)) is not None:
            return Units(W, lengths)
        directions, lengths = polar(W)
        alive = lengths > 0
        return Units(W[alive], lengths[alive]) if self.degree > 1 else Units(directions[alive], np.ones(alive.sum()))

    def slopes(self, x: Inputs, W: Array, lengths: Array) -> Array:
        """σ′(w·x) for each input and living unit."""
        backend = x.backend
        products = backend.products(x.X, backend.xp.asarray(W))
        kink = x.X.shape[1] * EPS * backend.xp.asarray(lengths)
        if self.degree == 1:
            return backend.xp.where(abs(products) <= kink, self.subgradient, products > 0)
        return backend.rectify(products, kink, self.degree)
