"""What an activation is, and how it meets a layer's units. activations.py has the built-in ones."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..devices import Array
from ..devices.constants import EPS
from ..rows import ordinary_lengths, polar
from .inputs import Inputs

Elementwise = Callable[[np.ndarray], np.ndarray]


class Units(NamedTuple):
    """Hidden units: their weights, and the lengths of those."""

    W: np.ndarray
    lengths: np.ndarray


class Rectifier(NamedTuple):
    """u^degree above 0, and leak·u below. The rule for its kink is here and in the compiled counts."""

    degree: int = 1
    leak: float = 0.0  # at degree 1 only
    at_kink: float = 0.0  # the slope at a product of at most d·eps·‖w‖‖x‖

    @property
    def active_at_kink(self) -> bool:
        return self.degree == 1 and self.at_kink > 0

    def value(self, u: np.ndarray) -> np.ndarray:
        if self.leak:
            return np.maximum(u, 0) + self.leak * np.minimum(u, 0)
        return np.maximum(u, 0) if self.degree == 1 else np.maximum(u, 0) ** self.degree

    def slope(self, u: np.ndarray) -> np.ndarray:
        if self.degree > 1:
            return self.degree * np.maximum(u, 0) ** (self.degree - 1)
        slopes = (u > 0).astype(float)
        if self.leak:
            slopes += self.leak * (u < 0)
        if self.at_kink:
            slopes[u == 0] = self.at_kink
        return slopes

    # The rest are for one without a leak, on unit inputs.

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
        """σ′(w·x) for each input and living unit, on the inputs' device."""
        backend = x.backend
        products = backend.products(x.X, backend.xp.asarray(W))
        kink = x.X.shape[1] * EPS * backend.xp.asarray(lengths)
        if self.degree == 1:
            return backend.xp.where(abs(products) <= kink, self.at_kink, products > 0)
        return backend.rectify(products, kink, self.degree)


@dataclass(frozen=True, eq=False)
class Activation:
    """σ and σ′, with what is known of them. The functions are all that it needs."""

    value: Elementwise
    slope: Elementwise
    largest_value: float = math.inf  # of |σ|, for bounds
    largest_slope: float = math.inf
    rectifier: Rectifier | None = None  # if it is one
    closed_form: str | None = None  # its Gaussian expectations, by their name in devices/cpu/infinite.py
    together: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]] | None = None  # both, if they share costly work
    name: str = ""
    key: str = field(default="", repr=False)  # the same only for the same functions, even in another process

    def value_and_slope(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.together(u) if self.together else (self.value(u), self.slope(u))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Activation) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)
