"""G for any model: the kernel of an infinitely wide network, on inputs of any length."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..devices import cpu
from ..devices.constants import EPS
from .activation import Activation
from .expectations import Pairs
from .inputs import Inputs
from .kernels import Kernel
from .model import Model
from .recursion import Recursion
from .table import table_of

_TILE = 256  # rows and columns whose work stays in the cache


class _Method(NamedTuple):
    """How to get the kernel between inputs of some lengths."""

    tile: Callable[[np.ndarray, np.ndarray, np.ndarray, slice, slice], np.ndarray]  # of cosines, rows and their places
    factors: np.ndarray  # by which each input's row and column are then multiplied
    diagonal: np.ndarray  # before that
    seconds: float  # for an entry, roughly


def _method(model: Model, activation: Activation, sphere: int | None, lengths: np.ndarray) -> _Method:
    longest, factors = float(lengths.max()), np.ones(len(lengths))
    equal = lengths.min() >= longest * (1 - 8 * EPS)  # as rows that were scaled to one length are
    if equal or (activation.rectifier and not model.bias):
        if activation.rectifier and not equal:  # it is homogeneous, so lengths only scale the kernel
            factors = (lengths / longest) ** float(min(activation.rectifier.degree**model.depth, 10**300))
        table = table_of(model, activation, sphere, 1.0 if abs(longest - 1) <= 8 * EPS else longest)
        return _Method(lambda K, X, Y, *_: table.values(K, X, Y), factors, np.full(len(lengths), table.peak), 4e-9)

    recursion = Recursion(model, activation, sphere, lengths)

    def tile(K: np.ndarray, X: np.ndarray, Y: np.ndarray, rows: slice, columns: slice) -> np.ndarray:
        values = np.empty(K.shape)
        for top in range(0, len(K), 64):  # so that all its arrays stay in the cache, from layer to layer
            part = slice(top, top + 64)
            places = np.arange(rows.start, rows.stop)[part]
            values[part] = recursion.values(Pairs(places, columns, *cpu.infinite.angles(K[part], X[part], Y)))
        return values

    return _Method(tile, factors, recursion.diagonal, 5e-9 * model.depth)


def _block(method: _Method, x: Inputs, y: Inputs) -> np.ndarray:
    """`method` is for the lengths of x, followed by those of y if that is not x."""
    out, first_column = np.empty((len(x), len(y))), 0 if y is x else len(x)

    def fill(top: int) -> None:
        rows = slice(top, min(top + _TILE, len(x)))
        for left in range(0, rows.stop if y is x else len(y), _TILE):
            columns = slice(left, min(left + _TILE, len(y)))
            places = slice(first_column + left, first_column + columns.stop)
            cosines, on_diagonal = x.some_cosines(y, rows, columns), y is x and left == top
            if on_diagonal:
                np.fill_diagonal(cosines, 0)  # any value that is quick to work out
            values = method.tile(cosines, x.X[rows], y.X[columns], rows, places)
            if on_diagonal:
                np.fill_diagonal(values, method.diagonal[rows])
            cpu.dense.place(values, method.factors[rows], method.factors[places], top, left, y is x, out)

    threads = cpu.cores.threads_for(out.size * (method.seconds + 4e-11 * x.X.shape[1]))
    cpu.cores.side_by_side(fill, reversed(range(0, len(x), _TILE)), threads)
    return out


def infinite_kernel(model: Model, activation: Activation, sphere: int | None, unit_inputs: bool = True) -> Kernel:
    """The first layer's weights are Gaussian, or uniform on a sphere in `sphere` dimensions and without a bias."""

    def block(x: Inputs, y: Inputs) -> np.ndarray:
        lengths = x.lengths if y is x else np.concatenate([x.lengths, y.lengths])
        return _block(_method(model, activation, sphere, lengths), x, y)

    def diagonal(x: Inputs) -> np.ndarray:
        method = _method(model, activation, sphere, x.lengths)
        return method.diagonal * method.factors**2

    size = table_of(model, activation, sphere).peak if unit_inputs else None
    return Kernel(block, size, diagonal, fills_both_triangles=True)
