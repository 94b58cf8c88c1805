"""G_n for a network of any depth, from one pass forwards and one back."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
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
from .terms import TILE, Panel, Term, slices, squares, tile


class Layers(NamedTuple):
    """A network's parameters, before any factor is applied. Layers count from 0, and the last has one output."""

    weights: Callable[[int], Iterable[np.ndarray]]  # a layer's (out, in) matrix, in blocks of rows
    biases: Callable[[int], np.ndarray]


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


def _terms(model: Model, activation: Activation, n: int, layers: Layers, x: Inputs) -> list[Term]:
    """Those of the layers that count. The first has no F, as the inputs have their cosines."""
    factor, backwards = model.gain / math.sqrt(n), model.kernel != "last"
    W = np.concatenate(list(layers.weights(0)))
    W = np.c_[W, layers.biases(0)] if model.bias else W
    Z = pre_activations(activation, x.with_bias(model.scale, model.bias), W, np.linalg.norm(W, axis=1))
    taken: list[np.ndarray | None] = [None]
    slopes = []
    for layer in range(1, model.depth + 1):
        if backwards:
            F, slope = activation.value_and_slope(Z)
            slopes.append(slope)
        else:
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
    terms = [Term(taken[-1], model.bias**2, D)] if model.counts(model.depth) else []
    for layer in range(model.depth, 0, -1) if backwards else ():
        top = 0
        for block in layers.weights(layer):
            cpu.lapack.product(D[:, top : top + len(block)], block, Z, add=top > 0)()
            top += len(block)
        D = slopes.pop()
        D *= Z
        D *= factor
        check_layer(f"the gradients of layer {layer}", D)
        if model.counts(layer - 1):
            terms.append(Term(taken[layer - 1], model.bias**2, D))
    return terms


def _panels(model: Model, activation: Activation, n: int, layers: Layers, x: Inputs) -> list[Panel]:
    """The terms of all the inputs, in panels of at most `TILE`. Each thread takes its share through the network."""

    def share(part: slice) -> list[Panel]:
        with np.errstate(over="ignore", invalid="ignore"):  # the checks name the cause
            terms = _terms(model, activation, n, layers, x.take(part))
        panels = []
        for rows in slices(0, part.stop - part.start, TILE):
            some = [Term(None if F is None else F[rows], shift, D[rows]) for F, shift, D in terms]
            panels.append(Panel(slice(part.start + rows.start, part.start + rows.stop), some))
        return panels

    threads = cpu.cores.threads_for(1e-10 * len(x) * n * (x.X.shape[1] + model.depth * n))
    shares = cpu.cores.side_by_side(share, slices(0, len(x), math.ceil(len(x) / threads)), threads)
    return [panel for panels in shares for panel in panels]


def _tile(model: Model, x: Inputs, y: Inputs, left: Panel, right: Panel) -> np.ndarray:
    def input_products() -> np.ndarray:
        products = x.some_cosines(y, left.rows, right.rows)
        products *= model.scale * x.lengths[left.rows, None]
        products *= model.scale * y.lengths[right.rows]
        return products

    return tile(left, right, input_products)


def deep_kernel(model: Model, activation: Activation, d: int, n: int, layers: Layers) -> Kernel:
    def panels(x: Inputs) -> list[Panel]:
        make = partial(_panels, model, activation, n, layers, x)
        return x.keep("terms", make) if x.one_network else make()

    def block(x: Inputs, y: Inputs) -> np.ndarray:
        out, lefts = np.zeros((len(x), len(y))), panels(x)
        if y is x:
            pairs = [(left, right) for i, left in enumerate(lefts) for right in lefts[: i + 1]]
        else:
            pairs = list(itertools.product(lefts, panels(y)))

        def fill(pair: tuple[Panel, Panel]) -> None:
            out[pair[0].rows, pair[1].rows] = _tile(model, x, y, *pair)

        pairs.sort(key=lambda pair: pair[0] is pair[1])  # those on the diagonal are half the work, so they fill gaps
        cpu.cores.side_by_side(fill, pairs, cpu.cores.threads_for(5e-11 * out.size * n * len(lefts[0].terms)))
        if y is x:
            check_layer("the kernel", out.diagonal(), 1e305)
        return out

    def factors(x: Inputs) -> Iterator[np.ndarray]:
        return (squares(terms, (model.scale * x.lengths[rows]) ** 2) for rows, terms in panels(x))

    def diagonal(x: Inputs) -> np.ndarray:
        with np.errstate(over="ignore"):  # the caller refuses it
            return np.concatenate([part.prod(axis=1).sum(axis=0) for part in factors(x)])

    def is_zero(x: Inputs) -> bool:
        return not any((part > 0).all(axis=1).any() for part in factors(x))

    return Kernel(block, None, diagonal, model.parameters(d, n), is_zero=is_zero)
