"""G_n for any model of depth 1. It is a mean over independent units, so widths can share their sums.

A unit is a row of W, followed by its bias if the model has one.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from ..devices import cpu
from ..rows import polar
from .activation import Activation, Rectifier, Units
from .coactivation import CoactivationSum, in_parts
from .deep import check_layer, pre_activations
from .inputs import Inputs
from .kernels import Kernel
from .model import Model


def all_units(rows: np.ndarray) -> Units:
    return Units(np.ascontiguousarray(rows), polar(rows)[1])


def _slopes(activation: Activation, products: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    slopes = activation.slope(products)
    if activation.rectifier and not activation.rectifier.leak:
        slopes[:, lengths == 0] = 0  # a dead unit is never active, whatever the subgradient
    return slopes


class _TwoSlopeSum:
    """Σ σ′(u)σ′(v) by counting: σ′ is leak + (1 − leak)·step, and `step` is ReLU's slope."""

    def __init__(self, rectifier: Rectifier, x: Inputs, y: Inputs, total: np.ndarray) -> None:
        _, self._leak, at_kink = rectifier
        self._rise, self._dead_slope = 1 - self._leak, at_kink if self._leak else 0.0
        self._step = Rectifier(at_kink=(at_kink - self._leak) / (self._rise or 1))
        self._counts, self._constant = CoactivationSum(self._step, x, y, [total], each_input=True), 0.0

    def add(self, units: Units) -> None:
        living = self._step.living(units.W)
        self._counts.add(living)
        self._constant += self._leak**2 * len(living.W) + self._dead_slope**2 * (len(units.W) - len(living.W))

    def finish(self) -> tuple[float, np.ndarray, np.ndarray]:
        """The sum is the first of these times the total, plus the second for its row and the third for its column."""
        self._counts.finish()
        rows, columns = (self._leak * self._rise * steps + self._constant / 2 for steps in self._counts.active)
        return self._rise**2, rows, columns


def add_units(
    model: Model, activation: Activation, x: Inputs, y: Inputs, units: Iterable[Units], total: np.ndarray
) -> None:
    """Add the terms of units, given in parts, to `total`; in its lower triangle if y is x.

    A unit's term is (scale²·⟨x, y⟩ + bias²)·σ′(u)σ′(v) for the first layer's gradients, and σ(u)σ(v) for the last's.
    """
    sides = [inputs.with_bias(model.scale, model.bias) for inputs in ([x] if y is x else [x, y])]
    slopes, counted = np.zeros(total.shape if model.counts(0) else (0, 0)), None
    if model.counts(0) and activation.rectifier and activation.rectifier.degree == 1:
        counted = _TwoSlopeSum(activation.rectifier, sides[0], sides[-1], slopes)
    for block in units:
        if counted:
            counted.add(block)
            if not model.counts(1):
                continue
        for part in in_parts(block, max(256, x.backend.SCRATCH // 4 // max(len(x), len(y)))):
            products = [pre_activations(activation, inputs, *part) for inputs in sides]
            with np.errstate(over="ignore", invalid="ignore"):  # the kernel refuses it
                if activation.together and model.counts(0) and model.counts(1):
                    values, part_slopes = map(list, zip(*map(activation.together, products), strict=True))
                    cpu.lapack.add_products(total, values)
                    cpu.lapack.add_products(slopes, part_slopes)
                    continue
                if model.counts(1):
                    cpu.lapack.add_products(total, [activation.value(u) for u in products])
                if model.counts(0) and not counted:
                    cpu.lapack.add_products(slopes, [_slopes(activation, u, part.lengths) for u in products])
    if model.counts(0):
        factor, rows, columns = counted.finish() if counted else (1.0, np.zeros(len(x)), np.zeros(len(y)))
        x_parts, y_parts = np.stack([model.scale * x.lengths, rows]), np.stack([model.scale * y.lengths, columns])
        cpu.dense.add_term(x.cosines(y), model.bias**2, slopes, factor, x_parts, y_parts, y is x, total)


def shallow_kernel(
    model: Model,
    activation: Activation,
    d: int,
    n: int,
    units: Callable[[], Iterable[Units]],
    total: Callable[[], np.ndarray] | None = None,
) -> Kernel:
    """G_n, for n units that `units()` gives in parts.

    If the caller already keeps the sum of their terms for the inputs that it will ask about, `total()` gives it.
    """
    factor, constant = model.gain**2 / n, model.bias**2 * model.counts(1)

    def block(x: Inputs, y: Inputs) -> np.ndarray:
        if total and y is x:
            sums = total()[: len(x), : len(x)]
        else:
            sums = np.zeros((len(x), len(y)))
            add_units(model, activation, x, y, units(), sums)
        with np.errstate(over="ignore", invalid="ignore"):
            out = factor * sums
            if constant:
                out += constant
        if y is x:
            check_layer("the kernel", out.diagonal(), 1e305)
        return out

    def factors(x: Inputs) -> Iterator[np.ndarray]:
        """Blocks whose rows' squares add up to each input's terms."""
        x = x.with_bias(model.scale, model.bias)
        for part in (part for block in units() for part in in_parts(block, 1024)):
            products = pre_activations(activation, x, *part)
            if model.counts(0):
                yield _slopes(activation, products, part.lengths) * x.lengths[:, None]
            if model.counts(1):
                yield activation.value(products)

    def diagonal(x: Inputs) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):  # the caller refuses it
            return factor * sum(((F * F).sum(axis=1) for F in factors(x)), np.zeros(len(x))) + constant

    def is_zero(x: Inputs) -> bool:
        return not any(F.any() for F in factors(x))

    return Kernel(block, None, diagonal, model.parameters(d, n), is_zero=is_zero)
