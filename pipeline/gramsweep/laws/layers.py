"""The parameters of a network besides its first layer's weights. They are the same whatever law those follow."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache

import numpy as np

from ..model.deep import Layers
from .streams import Source

_ROWS = 256  # of an inner layer, per stream. Changing this changes every stored number of a deep network
HELD_ENTRIES = 1 << 24  # inner layers with more than this in all are drawn again on each pass


def alternating(n: int) -> np.ndarray:
    """The output layer of a network with one output. It is balanced, so a wider network contains a narrower."""
    return 1.0 - 2.0 * (np.arange(n) % 2)


def biases(source: Source, layer: int, start: int, stop: int) -> np.ndarray:
    """Some of a layer's, which are standard normal. Layers count from 0."""
    return source.gaussian(f"biases {layer}", start, stop, columns=1)[:, 0]


def _inner_weights(source: Source, layer: int, n: int) -> Iterator[np.ndarray]:
    for block, top in enumerate(range(0, n, _ROWS)):
        yield source.rng(f"layer {layer} of width {n}", block).standard_normal((min(_ROWS, n - top), n))


def layers_of(source: Source, depth: int, n: int, first: Callable[[], np.ndarray]) -> Layers:
    """Those of the network whose first layer's weights `first()` gives. Nothing is drawn until it is asked for."""

    @cache
    def held(layer: int) -> np.ndarray:
        return np.concatenate(list(_inner_weights(source, layer, n))) if layer else first()

    def weights(layer: int) -> Iterable[np.ndarray]:
        if layer == depth:
            return [alternating(n)[None]]
        return _inner_weights(source, layer, n) if layer and (depth - 1) * n * n > HELD_ENTRIES else [held(layer)]

    return Layers(weights, cache(lambda layer: biases(source, layer, 0, 1 if layer == depth else n)))
