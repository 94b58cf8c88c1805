"""What workers do with tiles.

The inputs are cut into panels of rows, and tile (i, j) is a kernel's block between two panels. A part is some panels,
each with its tiles up to the diagonal, and its shard is those tiles of one matrix, once they are stored.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np

from ..devices import cpu, load_backend
from ..model.inputs import Inputs
from ..model.kernels import Kernel, predictions
from .entries import merged_stats, row_stats, squares

NEIGHBOURS = 100  # of each input, for the preconditioner; on MNIST, a third fewer steps than with 40
Note = Callable[[float, float], None]  # is told of more passes over the tiles, and of more products


class MatrixName(NamedTuple):
    """One of a tiler's kernels, divided by `unit` so that its entries are of order 1."""

    kernel: str
    unit: float = 1.0


class Tiler:
    """Makes the tiles of some kernels on some inputs.

    `kernel(name)` gives each. The one named "guide" stands for all in the preconditioner. With `one_network`,
    they are all of one network, and what it makes of each panel is kept.
    A tiler is pickled as its `recipe`, without its arrays.
    """

    def __init__(
        self,
        whole: Inputs,
        size: int,
        dtype: str,
        kernel: Callable[[str], Kernel],
        one_network: bool,
        recipe: Any = None,
    ) -> None:
        self.whole, self.size, self.dtype = whole, size, dtype
        self.kernel, self._one_network = cache(kernel), one_network
        self._kept: dict[int, dict[Any, Any]] = {}
        self._recipe = recipe

    def __reduce__(self) -> Any:
        return self._recipe

    def inputs(self, i: int) -> Inputs:
        """A panel's. They are made afresh, so that no cosines outlive their tile."""
        rows = slice(i * self.size, (i + 1) * self.size)
        return self.whole.take(rows, self._kept.setdefault(i, {}), self._one_network)

    def tile(self, name: MatrixName, i: int, j: int) -> tuple[np.ndarray, np.ndarray]:
        """A whole tile, and its cosines, which are good only below the matrix's diagonal."""
        x = self.inputs(i)
        y = x if i == j else self.inputs(j)
        cosines = x.cosines(y)  # first, so that the kernel finds them made
        tile = self.kernel(name.kernel).block(x, y)
        if y is x:
            cpu.dense.mirror(tile)
        if name.unit != 1:
            tile /= name.unit
        return tile, cosines


@dataclass
class Shard:
    name: MatrixName
    tiles: list[Any]  # of `cpu.stored_tiles.StoredTile`
    neighbours: np.ndarray  # for each of its inputs, the nearest earlier ones and then itself
    factors: dict[float, Any] = field(default_factory=dict)  # the preconditioner's, by ridge


class Part:
    """One thread's share of a team's work: some panels, and these `columns` of every `Basis`."""

    def __init__(self, tiler: Tiler, panels: list[int], columns: tuple[int, int], note: Note | None = None) -> None:
        self.tiler, self.panels, self.columns = tiler, panels, columns
        self.note = note or (lambda passes, products: None)
        self.bases: dict[str, np.ndarray] = {}
        self._shard: Shard | None = None

    def shard(self, name: MatrixName) -> Shard:
        """Only one matrix is stored at a time."""
        if not self._shard or self._shard.name != name:
            self._shard = None
            self._shard = build_shard(self, name)
        return self._shard

    def tiles(self, name: MatrixName) -> Iterator[tuple[int, int, np.ndarray, np.ndarray]]:
        """Make each tile afresh, and give its first row and column, its entries and its cosines."""
        size, count = self.tiler.size, sum(self.panels) + len(self.panels)
        for i in self.panels:
            for j in range(i + 1):
                yield i * size, j * size, *self.tiler.tile(name, i, j)
                self.note(1 / count, 0)


def build_shard(part: Part, name: MatrixName) -> Shard:
    """Make a part's tiles, and find its inputs' neighbours on the way."""
    size, m, stored = part.tiler.size, len(part.tiler.whole), []
    rows = {i * size: np.arange(i * size, min((i + 1) * size, m)) for i in part.panels}
    best = {top: np.full((len(panel), NEIGHBOURS), -1.0) for top, panel in rows.items()}
    found = {top: np.full((len(panel), NEIGHBOURS), -1) for top, panel in rows.items()}
    for top, left, tile, cosines in part.tiles(name):
        cpu.neighbours.keep_nearest(cosines, top, left, best[top], found[top])
        stored.append(cpu.stored_tiles.store(tile, top, left, part.tiler.dtype))
    return Shard(name, stored, np.concatenate([np.c_[found[top], rows[top]] for top in rows]))


def padded_tile(tiler: Tiler, name: MatrixName, i: int, j: int, padding: float, shift: float) -> np.ndarray:
    """Any tile of a matrix plus `shift`·I, filled out to full size as if that went on as `padding`·I."""
    if j > i:
        return padded_tile(tiler, name, j, i, padding, shift).T
    tile, out = tiler.tile(name, i, j)[0], np.eye(tiler.size) * padding * (i == j)
    out[: tile.shape[0], : tile.shape[1]] = tile + shift * np.eye(len(tile)) if i == j else tile
    return out


# A `Team` calls the rest on each part. These make tiles as they go.


def multiply_exactly(part: Part, name: MatrixName, V: np.ndarray) -> np.ndarray:
    tiles = (cpu.stored_tiles.store(tile, top, left, "float64") for top, left, tile, _ in part.tiles(name))
    return cpu.stored_tiles.multiply(tiles, V)


def part_of_stats(part: Part, name: MatrixName) -> list[float]:
    backend = load_backend("cpu")
    rows = [row_stats(backend, tile, 0 if top == left else None) for top, left, tile, _ in part.tiles(name)]
    return merged_stats(np.concatenate(rows, axis=1))


def part_of_squares(part: Part, name: MatrixName, shifts: np.ndarray) -> float:
    return sum(squares(tile, top, left, shifts) for top, left, tile, _ in part.tiles(name))


def part_of_predictions(part: Part, kernel: str, rows: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    tiler, size, others = part.tiler, part.tiler.size, Inputs.of(part.tiler.whole.backend, rows)
    each = (
        predictions(tiler.kernel(kernel), others, tiler.inputs(i), coefficients[i * size : (i + 1) * size], size)
        for i in part.panels
    )
    return reduce(np.add, each)


def part_of_trace(part: Part, kernel: str) -> float:
    diagonal = part.tiler.kernel(kernel).diagonal
    assert diagonal is not None
    return sum(value for i in part.panels for value in diagonal(part.tiler.inputs(i)).tolist())


def part_is_zero(part: Part, kernel: str) -> bool:
    return all(part.tiler.kernel(kernel).is_zero(part.tiler.inputs(i)) for i in part.panels)


def map_rows(part: Part, kernel: str, function: Callable[..., np.ndarray]) -> list[np.ndarray]:
    """Each block of whole rows has about as many entries as a tile."""
    size, found, everything = part.tiler.size, [], part.tiler.whole
    height = max(1, size * size // len(everything))
    for i in part.panels:
        bottom = min((i + 1) * size, len(everything))
        for top in range(i * size, bottom, height):
            rows = everything.take(slice(top, min(top + height, bottom)))
            found.append(function(part.tiler.kernel(kernel).block(rows, everything), top))
        part.note(2 / len(part.panels), 0)
    return found


# These use the tiles that are stored.


def multiply(part: Part, name: MatrixName, V: np.ndarray) -> np.ndarray:
    part.note(0, 1)
    return cpu.stored_tiles.multiply(part.shard(name).tiles, V)


def multiply_roughly(part: Part, name: MatrixName, V: np.ndarray) -> np.ndarray:
    part.note(0, len(V) / 8)
    return cpu.stored_tiles.multiply_roughly(part.shard(name).tiles, V)


def rounding(part: Part, name: MatrixName) -> float:
    """The most that an entry was moved. The two halves of a tile on the diagonal are rounded apart."""
    return max(tile.step * (1 if tile.top != tile.left else 2) for tile in part.shard(name).tiles)


def first_rows(part: Part, name: MatrixName, start: int, stop: int) -> np.ndarray:
    """This part's share of some of the matrix's rows, in float32."""
    rows = np.zeros((stop - start, len(part.tiler.whole)), np.float32)
    for entries, top, left, unit in part.shard(name).tiles:
        for block, first_row, first_column in (entries, top, left), (entries.T, left, top):  # and its mirror image
            low, high = max(start, first_row), min(stop, first_row + len(block))
            if low < high:
                columns = slice(first_column, first_column + block.shape[1])
                rows[low - start : high - start, columns] += unit * block[low - first_row : high - first_row]
    return rows


def stored_block(part: Part, name: MatrixName, inputs: np.ndarray) -> np.ndarray:
    """The block of some inputs, in ascending order, as products see it."""
    block = np.zeros((len(inputs),) * 2)
    for entries, top, left, unit in part.shard(name).tiles:
        rows = slice(*np.searchsorted(inputs, [top, top + len(entries)]))
        columns = slice(*np.searchsorted(inputs, [left, left + entries.shape[1]]))
        block[rows, columns] = unit * entries[np.ix_(inputs[rows] - top, inputs[columns] - left)]
    return block + block.T
