"""G_n for a user's own network, with its weights as they were saved. mlp.py and module.py have the two kinds."""

import itertools
import math
from collections.abc import Iterator
from functools import partial
from numbers import Integral
from typing import NamedTuple, Protocol

import numpy as np

from ..devices import cpu
from ..errors import InputError
from ..progress import progress_of
from .activation import Activation
from .activations import built_in_activation
from .infinite import infinite_kernel
from .inputs import Inputs
from .kernels import Kernel
from .model import Model
from .terms import TILE, Panel, Term, slices, squares, tile

HELD_ENTRIES = 1 << 27  # of gradients at once. Beyond that, some are made again and again
Outputs = str | int


class Extent(NamedTuple):
    """How large a network is, counting only the layers of one kernel where that matters."""

    parameters: int
    features: int  # entries that its terms hold for each input,
    gradients: int  # and more for each input and seed

    def entries(self, seeds: int) -> int:
        return self.features + seeds * self.gradients


class Checkpoint(Protocol):
    """Its kernel is a sum over `seeds`: each row weighs its outputs into one number, whose gradients count."""

    seeds: np.ndarray
    d: int
    depth: int | None  # its hidden layers, if it is a plain stack of them
    shares_threads: bool  # `terms` may be called on several threads at once
    nbytes: int

    def extent(self, kernel: str) -> Extent: ...

    def terms(self, kernel: str, activation: Activation, X: np.ndarray, seeds: np.ndarray) -> list[Term]: ...


class Pair(NamedTuple):
    network: Checkpoint
    reference: Checkpoint | None = None  # whose kernel stands as G


def seeds_of(outputs: Outputs, count: int) -> np.ndarray:
    """For a network with so many outputs."""
    if isinstance(outputs, str) and outputs in ("trace", "sum"):
        return np.eye(count) if outputs == "trace" else np.ones((1, count))
    if isinstance(outputs, bool) or not isinstance(outputs, Integral) or not 0 <= outputs < count:
        raise InputError(f'outputs must be "trace", "sum" or an index from 0 to {count - 1}, not {outputs!r}.')
    return np.eye(1, count, int(outputs))


def guide_kernel(network: Checkpoint) -> Kernel:
    """One that is cheap, and like the network's between near inputs: a ReLU network's at infinite width."""
    model = Model(network.depth or 1, kernel="ntk", gain=math.sqrt(2))
    return infinite_kernel(model, built_in_activation("relu"), None, unit_inputs=False)


def checkpoint_kernel(network: Checkpoint, kernel: str, activation: Activation, shows_progress: bool = False) -> Kernel:
    """The inputs are used as they were given."""
    extent = network.extent(kernel)

    def groups(rows: int) -> list[np.ndarray]:
        """As many seeds at a time as let the gradients of so many inputs be held."""
        count = max(1, (HELD_ENTRIES // rows - extent.features) // extent.gradients)
        return [network.seeds[part] for part in slices(0, len(network.seeds), count)]

    def height(seeds: np.ndarray) -> int:
        return max(1, min(TILE, HELD_ENTRIES // 8 // extent.entries(len(seeds))))

    def panel(x: Inputs, seeds: np.ndarray, rows: slice) -> Panel:
        with np.errstate(over="ignore", invalid="ignore"):  # the kernel's own check names the cause
            return Panel(rows, network.terms(kernel, activation, x.as_given(rows), seeds))

    def add(out: np.ndarray, x: Inputs, y: Inputs, seeds: np.ndarray, held: slice) -> None:
        """Add to some rows of the block. Their panels are held, and the columns' pass by."""
        threads = cpu.cores.threads_for(5e-11 * out.size * extent.entries(len(seeds)))
        making = threads if network.shares_threads else 1

        def fill(pair: tuple[Panel, Panel]) -> None:
            with np.errstate(over="ignore", invalid="ignore"):
                out[pair[0].rows, pair[1].rows] += tile(*pair)

        def fill_all(pairs: list[tuple[Panel, Panel]]) -> None:
            cpu.cores.side_by_side(fill, pairs, min(threads, len(pairs)))

        size = min(height(seeds), -(-(held.stop - held.start) // making))
        lefts = cpu.cores.side_by_side(partial(panel, x, seeds), slices(held.start, held.stop, size), making)
        if y is x:  # those on the diagonal are half the work, so they go last and fill gaps
            fill_all([(left, right) for right, left in itertools.combinations(lefts, 2)] + [(p, p) for p in lefts])
        for columns in slices(0, held.start if y is x else len(y), height(seeds)):
            right = panel(y, seeds, columns)
            fill_all([(left, right) for left in lefts])

    def block(x: Inputs, y: Inputs) -> np.ndarray:
        out = np.zeros((len(x), len(y)))
        rows = len(x)
        parts = [
            (seeds, held)
            for seeds in groups(rows)
            for held in slices(0, rows, max(1, HELD_ENTRIES // extent.entries(len(seeds))))
        ]
        for seeds, held in progress_of(parts, "blocks of gradients") if shows_progress else parts:
            add(out, x, y, seeds, held)
        if not np.isfinite(out.diagonal() if y is x else out).all():
            raise FloatingPointError("the network's gradients are NaN, or too large for float64, on these inputs")
        return out

    def diagonal(x: Inputs) -> np.ndarray:
        def parts(seeds: np.ndarray) -> Iterator[np.ndarray]:
            for rows in slices(0, len(x), height(seeds)):
                yield squares(panel(x, seeds, rows).terms).prod(axis=1).sum(axis=0)

        with np.errstate(over="ignore"):  # the caller refuses it
            return np.sum([np.concatenate(list(parts(seeds))) for seeds in groups(TILE)], axis=0)

    return Kernel(block, None, diagonal, extent.parameters * len(network.seeds))
