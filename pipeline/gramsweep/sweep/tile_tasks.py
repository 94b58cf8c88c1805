"""What workers do with tiles. A shard is some panels of rows, each with its tiles up to the diagonal."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..numerics import hadamard, held, preconditioner, spectrum, tiles, triangle
from ..numerics.backend import load
from ..numerics.held import Held
from ..quantities.cell import Network
from ..quantities.strand import Family, Strand
from .budget import share
from .messages import Context, Kept
from .tiling import Tiled
from .work import Job, Todo


class Kind(NamedTuple):
    """One of `TileMaker`'s matrices, divided by `unit` so that its entries are of order 1."""

    name: str
    unit: float = 1.0


def limited(context: Context, job: Job, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function within the worker's budget."""
    with share(context, [job]):
        return function(*arguments)


class Bench:
    """One worker's means of making a cell's tiles. It travels as its recipe, without its arrays."""

    def __init__(self, context: Context, unit: Tiled, todo: Todo, kept: Kept) -> None:
        self._recipe = context, unit, todo, kept
        self.unit = unit
        family = Family(context.problem, unit.job.work.d, unit.job.trial, todo.m, kept)
        strand = Strand(family, todo.degree, (todo.distribution,), todo.m, todo.n)
        network = Network(strand, todo.distribution, todo.n, todo.m)
        weights = tiles.Weights(
            lambda: (blocks[0] for blocks in strand.blocks(0, todo.n)),
            todo.n,
            network.law.unit_rows,
            context.problem.subgradient,
            lambda: network.scale,
            unit.keeps_signs(todo.n),
        )
        self.maker = tiles.TileMaker(family.source.points(todo.m), unit.size, todo.degree, network.law.kernel, weights)

    def __reduce__(self) -> tuple[Any, ...]:
        return Bench, self._recipe

    def tile(self, kind: Kind, i: int, j: int, K: np.ndarray) -> np.ndarray:
        tile = self.maker.tile(kind.name, i, j, K)
        if kind.unit != 1:
            tile /= kind.unit
        return tile

    def hold(self, kind: Kind, i: int, j: int, K: np.ndarray, dtype: str) -> Held:
        return held.hold(self.tile(kind, i, j, K), i * self.unit.size, j * self.unit.size, dtype)

    def pairs(self, panels: list[int]) -> Iterator[tuple[int, int, np.ndarray]]:
        """Each tile's indices and cosines."""
        return ((i, j, self.maker.cosines(i, j)) for i in panels for j in range(i + 1))


@dataclass
class Shard:
    tiles: list[Held] = field(default_factory=list)
    neighbours: dict[int, np.ndarray] = field(default_factory=dict)

    def __sizeof__(self) -> int:
        """Dask moves tasks to their data, and spills data, by this figure."""
        return sum(tile.entries.nbytes for tile in self.tiles)


def build(bench: Bench, panels: list[int], kind: Kind) -> Shard:
    """Make a shard's tiles, and find its inputs' neighbours on the way."""
    shard, size = Shard(), bench.unit.size
    for i in panels:
        height = len(bench.maker.rows(i))
        shape = height, preconditioner.NEIGHBOURS
        best, found = np.full(shape, -1.0), np.full(shape, -1)
        for _, j, K in bench.pairs([i]):
            preconditioner.keep_nearest(K, i * size, j * size, best, found)
            shard.tiles.append(bench.hold(kind, i, j, K, bench.unit.dtype))
        shard.neighbours[i] = np.c_[found, i * size + np.arange(height)]
    return shard


def multiply(shard: Shard, V: np.ndarray) -> np.ndarray:
    return held.multiply(shard.tiles, V)


def multiply_roughly(shard: Shard, V: np.ndarray) -> np.ndarray:
    return held.multiply_roughly(shard.tiles, V)


def multiply_exactly(bench: Bench, panels: list[int], kind: Kind, V: np.ndarray) -> np.ndarray:
    return held.multiply((bench.hold(kind, *pair, "float64") for pair in bench.pairs(panels)), V)


def rounding(shard: Shard) -> float:
    """The most that an entry was moved. The two halves of a tile on the diagonal are rounded apart."""
    return max(tile.step * (1 if tile.top != tile.left else 2) for tile in shard.tiles)


def inverse_factor(bench: Bench, shard: Shard) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """For each panel, the columns and values of its rows of the preconditioner's factor."""
    X, kernel, degree = bench.maker.X, bench.maker.law_kernel, bench.maker.degree
    return {i: (near, preconditioner.regress(X, near, kernel, degree)) for i, near in shard.neighbours.items()}


def first_columns(shard: Shard, start: int, stop: int) -> dict[int, np.ndarray]:
    """Some columns of the first tile of each panel, by the row at which it starts."""
    firsts = (tile for tile in shard.tiles if not tile.left)
    return {tile.top: tile.rough(slice(start, stop)) * (1 if tile.top else 2) for tile in firsts}


def describe(bench: Bench, panels: list[int], kind: Kind) -> np.ndarray:
    """A shard's four statistics of `triangle.Triangle`."""
    parts = []
    for i, j, K in bench.pairs(panels):
        tile = bench.tile(kind, i, j, K)
        parts.append(triangle.by_row(load("cpu"), tile, 0 if i == j else None))
    return triangle.merged(np.concatenate(parts, axis=1))


def power_sums(bench: Bench, panels: list[int]) -> np.ndarray:
    """A shard's part of the Hadamard bound, which needs whole rows of cosines."""
    X, size = bench.maker.X, bench.unit.size
    step = max(1, size * size // len(X))
    tops = [top for i in panels for top in range(i * size, min((i + 1) * size, len(X)), step)]
    return np.max([hadamard.power_sums(X[top : top + step] @ X.T, top, X.shape[1]) for top in tops], axis=0)


def square(bench: Bench, kind: Kind, i: int, j: int, padding: float) -> np.ndarray:
    """Any tile, filled out to full size as if the matrix went on as `padding` times the identity."""
    if j > i:
        return square(bench, kind, j, i, padding).T
    tile, out = bench.tile(kind, i, j, bench.maker.cosines(i, j)), np.eye(bench.unit.size) * padding * (i == j)
    out[: tile.shape[0], : tile.shape[1]] = tile
    return out


def trace(bench: Bench, panels: list[int]) -> float:
    """A shard's part of the trace of G_n."""
    return sum(map(bench.maker.trace, panels))


def cosine_ceiling(bench: Bench) -> float:
    return spectrum.cosine_ceiling(bench.maker.X)
