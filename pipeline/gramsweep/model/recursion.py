"""A model's kernel at infinite width, layer by layer, for inputs of given lengths."""

from typing import NamedTuple

import numpy as np

from ..devices import cpu
from .activation import Activation
from .expectations import Expectations, Pairs, alike_pairs, expectations
from .model import Model

_ROOT_RANGE = 1e150  # beyond it a variance is no float


def check_range(what: str, size: float, limit: float) -> None:
    """Refuse something of a network whose size should lie between a limit and its inverse."""
    if not size <= limit:
        raise FloatingPointError(f"{what} overflowed float64; lower scale, gain, degree or depth")
    if size < 1 / limit:
        raise FloatingPointError(f"{what} underflowed float64; raise scale or gain, or lower degree or depth")


class Layer(NamedTuple):
    """A layer of weights, and the activation that comes before it."""

    activated: Expectations | None  # None for the first, which takes the inputs themselves
    # For each input: the root of the layer's outputs, the weights' and the bias's shares of that root, and the factor
    # that its slopes take in the kernel.
    shares: np.ndarray
    counts: bool  # whether the kernel has this layer's gradients

    def apply(self, pairs: Pairs, total: np.ndarray) -> None:
        """Take the pairs' angles, and their kernel so far, through it."""
        slopes = self.activated.activate(pairs) if self.activated else np.zeros(total.shape)
        x, y = self.shares.take(pairs.rows, axis=1), self.shares[:, pairs.columns].copy()
        cpu.infinite.connect(x, y, self.counts, slopes, pairs.apart, pairs.together, total)


class Recursion:
    """The first layer's weights are Gaussian, or uniform on a sphere in `sphere` dimensions and without a bias."""

    def __init__(self, model: Model, activation: Activation, sphere: int | None, lengths: np.ndarray) -> None:
        self.layers: list[Layer] = []
        self.diagonal = np.zeros(len(lengths))  # the kernel of each input with itself
        activated: Expectations | None = None
        weighted = model.scale * lengths
        with np.errstate(over="ignore", invalid="ignore"):  # the checks name the cause
            for layer in range(model.depth + 1):
                roots = np.hypot(weighted, model.bias)
                if roots.any():
                    check_range(f"the variance in layer {layer + 1}", roots.max(), _ROOT_RANGE)
                divisors = np.where(roots > 0, roots, np.inf)
                slope_norms, slope_units = (activated.slope_norms, activated.slope_units) if activated else (0.0, 0.0)
                shares = np.broadcast_arrays(
                    roots, weighted / divisors, model.bias / divisors, model.gain * slope_units
                )
                self.layers.append(Layer(activated, np.stack(shares), model.counts(layer)))
                self.diagonal = self.diagonal * (model.gain * slope_norms) ** 2 + model.counts(layer) * roots**2
                if layer < model.depth:
                    activated = expectations(activation, roots, None if layer else sphere)
                    weighted = model.gain * activated.norms
        if lengths.any() or self.diagonal.any():
            check_range("the kernel", self.diagonal.max(), 1e305)

    def values(self, pairs: Pairs) -> np.ndarray:
        """The kernel of pairs of inputs at these angles."""
        total = np.zeros(pairs.apart.shape)
        for layer in self.layers:
            layer.apply(pairs, total)
        return total

    def at_angles(self, apart: np.ndarray, together: np.ndarray) -> np.ndarray:
        """The same, for two inputs of the first length, at any array of angles."""
        return self.values(alike_pairs(apart, together)).reshape(apart.shape)
