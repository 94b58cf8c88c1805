"""G_n for a network of any depth, from one pass forwards and one back.

A layer's gradients give the term (FFᵀ + bias²)∘(DDᵀ). F has what the layer takes in, and D the derivatives of the
network's output in what it gives out.
"""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from ..devices import cpu
from ..devices.constants import EPS
from .activation import Activation
from .inputs import Inputs
from .kernels import Kernel
from .model import Model
from .recursion import check_range


class Layers(NamedTuple):
    """A network's parameters, before any factor is applied. Layers count from 0, and the last has one output."""

    weights: Callable[[int], Iterable[np.ndarray]]  # a layer's (out, in) matrix, in blocks of rows
    biases: Callable[[int], np.ndarray]


class _Term(NamedTuple):
    F: np.ndarray | None  # None for the first layer, which has the inputs' cosines
    D: np.ndarray


def check_layer(what: str, values: np.ndarray, limit: float = 1e150) -> None:
    """Refuse values whose squares float64 cannot hold. All zeros, as behind dead units, are right."""
    if size := np.maximum(values.max(), -values.min()):
        check_range(what, size, limit)


def pre_activations(activation: Activation, x: Inputs, W: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """w·x for each input and unit. At a kink, a product that is zero to rounding is made 0."""
    products = x.backend.products(x.X, W)
    kinks = x.X.shape[1] * EPS * lengths * bool(activation.rectifier)
    cpu.dense.stretch(products, x.lengths, kinks)
    return products


def _terms(model: Model, activation: Activation, n: int, layers: Layers, x: Inputs) -> list[_Term]:
    """Those of the layers that count."""
    factor, backwards = model.gain / math.sqrt(n), model.kernel != "last"
    W = np.concatenate(list(layers.weights(0)))
    W = np.c_[W, layers.biases(0)] if model.bias else W
    Z = pre_activations(activation, x.with_bias(model.scale, model.bias), W, np.linalg.norm(W, axis=1))
    taken: list[np.ndarray | None] = [None]
    slopes = []
    for layer in range(1, model.depth + 1):
        if backwards:
            slopes.append(activation.slope(Z))
        F = activation.value(Z)
        F *= factor
        check_layer(f"the activations of layer {layer}", F)
        taken.append(F if model.counts(layer) else None)
        if layer < model.depth:
            top = 0
            for block in layers.weights(layer):
                cpu.lapack.product(F, block, Z[:, top : top + len(block)], "NT")()
                top += len(block)
            if model.bias:
                Z += model.bias * layers.biases(layer)

    D = np.ones((len(x), 1))
    terms = [_Term(taken.pop(), D)][: model.counts(model.depth)]
    for layer in range(model.depth, 0, -1) if backwards else ():
        top = 0
        for block in layers.weights(layer):
            cpu.lapack.product(D[:, top : top + len(block)], block, Z, add=top > 0)()
            top += len(block)
        D = slopes.pop()
        D *= Z
        D *= factor
        check_layer(f"the gradients of layer {layer}", D)
        terms += [_Term(taken.pop(), D)][: model.counts(layer - 1)]
    return terms


def deep_kernel(model: Model, activation: Activation, d: int, n: int, layers: Layers) -> Kernel:
    def terms(x: Inputs) -> list[_Term]:
        make = partial(_terms, model, activation, n, layers, x)
        with np.errstate(over="ignore", invalid="ignore"):  # the checks name the cause
            return x.keep("terms", make) if x.one_network else make()

    def block(x: Inputs, y: Inputs) -> np.ndarray:
        out, features, gradients = (np.zeros((len(x), len(y))) for _ in range(3))
        for sides in zip(*map(terms, [x] if y is x else [x, y]), strict=True):
            cpu.lapack.add_products(gradients, [side.D for side in sides], replace=True)
            if sides[0].F is None:
                products, sizes = x.cosines(y), (model.scale * x.lengths, model.scale * y.lengths)
            else:
                cpu.lapack.add_products(features, [side.F for side in sides], replace=True)
                products, sizes = features, (np.ones(len(x)), np.ones(len(y)))
            x_parts, y_parts = (np.stack([size, np.zeros(len(size))]) for size in sizes)
            cpu.dense.add_term(products, model.bias**2, gradients, 1.0, x_parts, y_parts, y is x, out)
        if y is x:
            check_layer("the kernel", out.diagonal(), 1e305)
        return out

    def squares(x: Inputs) -> list[tuple[np.ndarray, np.ndarray]]:
        """The diagonals of each term's two factors."""
        first = (model.scale * x.lengths) ** 2
        return [((first if F is None else (F * F).sum(1)) + model.bias**2, (D * D).sum(1)) for F, D in terms(x)]

    def diagonal(x: Inputs) -> np.ndarray:
        with np.errstate(over="ignore"):  # the caller refuses it
            return np.sum([features * gradients for features, gradients in squares(x)], axis=0)

    def is_zero(x: Inputs) -> bool:
        return not any(((features > 0) & (gradients > 0)).any() for features, gradients in squares(x))

    return Kernel(block, None, diagonal, model.parameters(d, n), is_zero=is_zero)
