"""G_n for a network of any depth, from one pass forwards and one back.

A layer's gradients give the term (FFᵀ + bias²)∘(DDᵀ). F has what the layer takes in, and D the derivatives of the
network's output in what it gives out.
"""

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

_TILE = 512  # rows and columns whose terms are summed in the cache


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
    terms = [_Term(taken[-1], D)] if model.counts(model.depth) else []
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
            terms.append(_Term(taken[layer - 1], D))
    return terms


class _Panel(NamedTuple):
    rows: slice  # of the inputs
    terms: list[_Term]


def _panels(model: Model, activation: Activation, n: int, layers: Layers, x: Inputs) -> list[_Panel]:
    """The terms of all the inputs, in panels of at most `_TILE`. Each thread takes its share through the network."""

    def share(part: slice) -> list[_Panel]:
        with np.errstate(over="ignore", invalid="ignore"):  # the checks name the cause
            terms = _terms(model, activation, n, layers, x.take(part))
        panels = []
        for rows in _slices(part.stop - part.start, _TILE):
            some = [_Term(None if F is None else F[rows], D[rows]) for F, D in terms]
            panels.append(_Panel(slice(part.start + rows.start, part.start + rows.stop), some))
        return panels

    threads = cpu.cores.threads_for(1e-10 * len(x) * n * (x.X.shape[1] + model.depth * n))
    shares = cpu.cores.side_by_side(share, _slices(len(x), math.ceil(len(x) / threads)), threads)
    return [panel for panels in shares for panel in panels]


def _slices(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def _tile(model: Model, x: Inputs, y: Inputs, left: _Panel, right: _Panel) -> np.ndarray:
    """The kernel between a panel of x and one of y; only its lower triangle if they are the same."""
    lengths, sides = (x.lengths[left.rows], y.lengths[right.rows]), [left] if right is left else [left, right]
    out, features, gradients = (np.zeros((len(lengths[0]), len(lengths[1]))) for _ in range(3))
    for terms in zip(*(side.terms for side in sides), strict=True):
        cpu.lapack.add_products(gradients, [term.D for term in terms], replace=True)
        if terms[0].F is None:
            products, sizes = x.some_cosines(y, left.rows, right.rows), [model.scale * length for length in lengths]
        else:
            cpu.lapack.add_products(features, [term.F for term in terms], replace=True)
            products, sizes = features, [np.ones(len(length)) for length in lengths]
        x_parts, y_parts = (np.stack([size, np.zeros(len(size))]) for size in sizes)
        cpu.dense.add_term(products, model.bias**2, gradients, 1.0, x_parts, y_parts, right is left, out)
    return out


def deep_kernel(model: Model, activation: Activation, d: int, n: int, layers: Layers) -> Kernel:
    def panels(x: Inputs) -> list[_Panel]:
        make = partial(_panels, model, activation, n, layers, x)
        return x.keep("terms", make) if x.one_network else make()

    def block(x: Inputs, y: Inputs) -> np.ndarray:
        out, lefts = np.zeros((len(x), len(y))), panels(x)
        if y is x:
            pairs = [(left, right) for i, left in enumerate(lefts) for right in lefts[: i + 1]]
        else:
            pairs = list(itertools.product(lefts, panels(y)))

        def fill(pair: tuple[_Panel, _Panel]) -> None:
            out[pair[0].rows, pair[1].rows] = _tile(model, x, y, *pair)

        pairs.sort(key=lambda pair: pair[0] is pair[1])  # those on the diagonal are half the work, so they fill gaps
        cpu.cores.side_by_side(fill, pairs, cpu.cores.threads_for(5e-11 * out.size * n * len(lefts[0].terms)))
        if y is x:
            check_layer("the kernel", out.diagonal(), 1e305)
        return out

    def squares(x: Inputs) -> Iterator[np.ndarray]:
        """For each panel, the diagonals of each term's two factors: (terms, 2, rows)."""
        for rows, terms in panels(x):
            first = (model.scale * x.lengths[rows]) ** 2
            features = [(first if F is None else (F * F).sum(axis=1)) + model.bias**2 for F, _ in terms]
            yield np.stack([features, [(D * D).sum(axis=1) for _, D in terms]], axis=1)

    def diagonal(x: Inputs) -> np.ndarray:
        with np.errstate(over="ignore"):  # the caller refuses it
            return np.concatenate([factors.prod(axis=1).sum(axis=0) for factors in squares(x)])

    def is_zero(x: Inputs) -> bool:
        return not any((factors > 0).all(axis=1).any() for factors in squares(x))

    return Kernel(block, None, diagonal, model.parameters(d, n), is_zero=is_zero)
