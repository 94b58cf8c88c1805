"""What workers do with tiles.

The inputs are cut into panels of rows, and tile (i, j) is a kernel's block between two panels. A shard is some panels,
each with its tiles up to the diagonal.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np

from ..devices import cpu, load_backend
from ..model.inputs import Inputs
from ..model.kernels import Kernel, predictions
from .dense import DenseMatrix
from .entries import merged_stats, row_stats, squares
from .preconditioner import NEIGHBOURS, regress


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
    tiles: list[Any] = field(default_factory=list)  # of `cpu.stored_tiles.StoredTile`
    neighbours: dict[int, np.ndarray] = field(default_factory=dict)  # by panel

    def __sizeof__(self) -> int:
        """Dask moves tasks to their data, and spills data, by this figure."""
        return sum(tile.entries.nbytes for tile in self.tiles)


def _lower_tiles(panels: list[int]) -> Iterator[tuple[int, int]]:
    return ((i, j) for i in panels for j in range(i + 1))


def extremes_of_block(tiler: Tiler, name: MatrixName, rows: np.ndarray) -> tuple[float, float]:
    """The least and greatest eigenvalues of the block of some inputs. The whole matrix's lie outside them."""
    block = DenseMatrix.of(tiler.kernel(name.kernel), tiler.whole.take(rows))
    return block.smallest() / name.unit, block.norm() / name.unit


# These make tiles as they go: `Pool.over_panels` calls them.


def build_shard(tiler: Tiler, panels: list[int], name: MatrixName) -> Shard:
    """Make a shard's tiles, and find its inputs' neighbours on the way."""
    shard, size = Shard(), tiler.size
    for i in panels:
        rows = np.arange(i * size, min((i + 1) * size, len(tiler.whole)))
        best, found = np.full((len(rows), NEIGHBOURS), -1.0), np.full((len(rows), NEIGHBOURS), -1)
        for j in range(i + 1):
            tile, cosines = tiler.tile(name, i, j)
            cpu.neighbours.keep_nearest(cosines, i * size, j * size, best, found)
            shard.tiles.append(cpu.stored_tiles.store(tile, i * size, j * size, tiler.dtype))
        shard.neighbours[i] = np.c_[found, rows]
    return shard


def multiply_exactly(tiler: Tiler, panels: list[int], name: MatrixName, V: np.ndarray) -> np.ndarray:
    size, store = tiler.size, cpu.stored_tiles.store
    tiles = (store(tiler.tile(name, i, j)[0], i * size, j * size, "float64") for i, j in _lower_tiles(panels))
    return cpu.stored_tiles.multiply(tiles, V)


def part_of_stats(tiler: Tiler, panels: list[int], name: MatrixName) -> list[float]:
    backend = load_backend("cpu")
    rows = [row_stats(backend, tiler.tile(name, i, j)[0], 0 if i == j else None) for i, j in _lower_tiles(panels)]
    return merged_stats(np.concatenate(rows, axis=1))


def part_of_squares(tiler: Tiler, panels: list[int], name: MatrixName, shifts: np.ndarray) -> float:
    size = tiler.size
    return sum(squares(tiler.tile(name, i, j)[0], i * size, j * size, shifts) for i, j in _lower_tiles(panels))


def part_of_predictions(
    tiler: Tiler, panels: list[int], kernel: str, rows: np.ndarray, coefficients: np.ndarray
) -> np.ndarray:
    size, others = tiler.size, Inputs.of(tiler.whole.backend, rows)
    parts = (
        predictions(tiler.kernel(kernel), others, tiler.inputs(i), coefficients[i * size : (i + 1) * size], size)
        for i in panels
    )
    return reduce(np.add, parts)


def part_of_trace(tiler: Tiler, panels: list[int], kernel: str) -> float:
    diagonal = tiler.kernel(kernel).diagonal
    assert diagonal is not None
    return sum(value for i in panels for value in diagonal(tiler.inputs(i)).tolist())


def part_is_zero(tiler: Tiler, panels: list[int], kernel: str) -> bool:
    return all(tiler.kernel(kernel).is_zero(tiler.inputs(i)) for i in panels)


def map_rows(tiler: Tiler, panels: list[int], kernel: str, function: Callable[..., np.ndarray]) -> list[np.ndarray]:
    """Each block of whole rows has about as many entries as a tile."""
    size, found = tiler.size, []
    everything, height = tiler.whole, max(1, size * size // len(tiler.whole))
    for i in panels:
        bottom = min((i + 1) * size, len(tiler.whole))
        for top in range(i * size, bottom, height):
            rows = everything.take(slice(top, min(top + height, bottom)))
            found.append(function(tiler.kernel(kernel).block(rows, everything), top))
    return found


def padded_tile(tiler: Tiler, name: MatrixName, i: int, j: int, padding: float) -> np.ndarray:
    """Any tile, filled out to full size as if the matrix went on as `padding` times the identity."""
    if j > i:
        return padded_tile(tiler, name, j, i, padding).T
    tile, out = tiler.tile(name, i, j)[0], np.eye(tiler.size) * padding * (i == j)
    out[: tile.shape[0], : tile.shape[1]] = tile
    return out


# These use tiles that are stored: `Pool.over_shards` calls them.


def multiply(tiler: Tiler, shard: Shard, V: np.ndarray) -> np.ndarray:
    return cpu.stored_tiles.multiply(shard.tiles, V)


def multiply_roughly(tiler: Tiler, shard: Shard, V: np.ndarray) -> np.ndarray:
    return cpu.stored_tiles.multiply_roughly(shard.tiles, V)


def rounding(tiler: Tiler, shard: Shard) -> float:
    """The most that an entry was moved. The two halves of a tile on the diagonal are rounded apart."""
    return max(tile.step * (1 if tile.top != tile.left else 2) for tile in shard.tiles)


def inverse_factor(tiler: Tiler, shard: Shard, unit: float, ridge: float) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """For each panel, the columns and values of its rows of the preconditioner's factor."""
    guide = tiler.kernel("guide")  # a user's own kernel has no size, and is its own guide
    return {
        i: (near, regress(guide, guide.size or unit / 2, tiler.whole, near, ridge))
        for i, near in shard.neighbours.items()
    }


def first_columns(tiler: Tiler, shard: Shard, start: int, stop: int) -> dict[int, np.ndarray]:
    """Some columns of the first tile of each panel, by the row at which it starts."""
    firsts = (tile for tile in shard.tiles if not tile.left)
    return {tile.top: tile.rough(slice(start, stop)) * (1 if tile.top else 2) for tile in firsts}
