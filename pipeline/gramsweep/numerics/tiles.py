"""Square tiles of the lower triangle of matrices too large to assemble, and what is done with each."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numba import float32, float64, int64

from . import cpu
from .backend import load
from .coactivation import Points, for_law, living, slopes
from .compiled import kernel, reads, writes
from .counts import Counter, CrossCounter, Inputs
from .dense import mirror
from .kernel import kernel_matrix
from .moments import kernel_peak
from .signs import pack_signs

NEIGHBOURS = 100  # on MNIST, a third fewer steps than with 40
Signs = tuple[np.ndarray, np.ndarray, int]


@dataclass(frozen=True)
class Weights:
    """A network's weights, in blocks that can be gone through again and again."""

    blocks: Callable[[], Iterable[np.ndarray]]
    n: int
    unit_rows: bool
    subgradient: float
    scale: Callable[[], float]  # of G
    keep_signs: bool  # whether all m·n signs fit in memory


class TileMaker:
    """Makes tile (i, j) of the matrices of one cell. X is cut into panels of `size` rows."""

    def __init__(self, X: np.ndarray, size: int, degree: int, law_kernel: str, weights: Weights | None) -> None:
        self.X, self.size, self.degree, self._law_kernel, self._weights = X, size, degree, law_kernel, weights
        self._inputs: dict[int, Inputs] = {}
        self._signs: dict[tuple[int, int], Signs] = {}
        self._batches: list[tuple[np.ndarray, np.ndarray]] | None = None

    def rows(self, i: int) -> np.ndarray:
        return self.X[i * self.size : (i + 1) * self.size]

    def cosines(self, i: int, j: int) -> np.ndarray:
        if i != j:
            return self.rows(i) @ self.rows(j).T
        mirror(K := cpu.cosines(self.rows(i)))
        return K

    def tile(self, kind: str, i: int, j: int, K: np.ndarray) -> np.ndarray:
        """A tile of "cosines", "limit" (G for unit weights), "gram", "difference" or the kernel's "errors"."""
        if kind == "cosines":
            return K
        if kind == "limit":
            tile = self._kernel(i, j, K)
        else:
            assert self._weights is not None
            tile = self._total(i, j) / self._weights.n
            if kind != "gram":
                tile -= self._weights.scale() * self._kernel(i, j, K)
        if kind != "errors":
            tile *= K
        return tile

    def _kernel(self, i: int, j: int, K: np.ndarray) -> np.ndarray:
        k = kernel_matrix(self.rows(i), K, self.degree, self.rows(j))
        return for_law(k, self._law_kernel, self.X.shape[1], self.degree, on_diagonal=i == j)

    def _units(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        assert self._weights is not None
        step = Counter.batch if self.degree == 1 else 1024
        for block in self._weights.blocks():
            U, lengths = living(block, self.degree, self._weights.unit_rows)
            for start in range(0, len(U), step):
                yield U[start : start + step], lengths[start : start + step]

    def _counting(self, i: int) -> Inputs:
        if i not in self._inputs:
            self._inputs[i] = Inputs(self.rows(i), cpu.cosines(self.rows(i)))
            _ = self._inputs[i].parents  # which lets the cosines go
        return self._inputs[i]

    def _packed(self, i: int, batch: int, U: np.ndarray, lengths: np.ndarray) -> Signs:
        assert self._weights is not None
        signs = self._signs.get((i, batch)) or pack_signs(self.rows(i), self._counting(i).X32, U, lengths)
        if self._weights.keep_signs:
            self._signs[i, batch] = signs
        return signs

    def _total(self, i: int, j: int) -> np.ndarray:
        """The sum of σ′(w·x)σ′(w·y) over the weights."""
        assert self._weights is not None
        if self._weights.keep_signs and self._batches is None:
            self._batches = list(self._units())
        subgradient = self._weights.subgradient
        counter = CrossCounter(self._counting(i), self._counting(j)) if self.degree == 1 else None
        dense: np.ndarray | None = None
        for batch, (U, lengths) in enumerate(self._batches or self._units()):
            if counter:
                (_, by_input, kinks), (by_unit, _, more) = (self._packed(k, batch, U, lengths) for k in (i, j))
                if not (subgradient and kinks + more):
                    counter.add(by_input, by_unit)
                    continue
            if dense is None:
                dense = np.zeros((len(self.rows(i)), len(self.rows(j))))
            for start in range(0, len(U), 1024):
                part = U[start : start + 1024], lengths[start : start + 1024]
                left, right = (slopes(load("cpu"), self.rows(k), *part, self.degree, subgradient) for k in (i, j))
                dense += left @ right.T
        if counter is None:
            return np.zeros((len(self.rows(i)), len(self.rows(j)))) if dense is None else dense
        return counter.finish() if dense is None else dense + counter.finish()

    def inverse_factor(self, neighbours: np.ndarray) -> np.ndarray:
        """Some rows of a sparse F with FᵀF ≈ G⁻¹: each input is regressed on its neighbours.

        `neighbours` lists earlier inputs, with −1 for none, and then the input itself.
        """
        d, values = self.X.shape[1], np.zeros(neighbours.shape)
        ridge = 1e-13 * kernel_peak(d, self.degree)  # only so that duplicates have a row; G itself gets none
        for row, near in zip(values, neighbours, strict=True):
            known = near >= 0
            local = Points(load("cpu"), self.X[near[known]]).limit(self._law_kernel, self.degree)
            local.ravel()[:: len(local) + 1] += ridge
            factor, valid = cpu.cholesky(local, len(local))
            last = np.zeros(len(local))
            last[-1] = 1
            column = cpu.solver(factor, valid)(last) if valid == len(local) else last
            row[known] = column / np.sqrt(column[-1])
        return values


@kernel(reads(float64, 2), int64, int64, writes(float64, 2), writes(int64, 2))
def keep_nearest(K: np.ndarray, top: int, left: int, best: np.ndarray, found: np.ndarray) -> None:
    """Keep each row's earlier inputs of largest |cosine|, in descending order, given one more tile."""
    count = best.shape[1]
    for i in range(len(K)):
        row, values, places = K[i], best[i], found[i]
        for j in range(min(len(row), top + i - left)):
            if abs(row[j]) > values[count - 1]:
                at = count - 1
                while at > 0 and values[at - 1] < abs(row[j]):
                    values[at], places[at] = values[at - 1], places[at - 1]
                    at -= 1
                values[at], places[at] = abs(row[j]), left + j


def _multiply(tile: np.ndarray, top: int, left: int, V: np.ndarray, out: np.ndarray) -> None:
    """Add a tile's part of V·A, and its mirror image's, to `out`. Sums are float64 whatever the tile is."""
    height, width = tile.shape
    last = height - 1
    for i in range(0, height, 4):
        # Rows past the end repeat the last one, with a factor of zero.
        a, b, c, d = tile[i], tile[min(i + 1, last)], tile[min(i + 2, last)], tile[min(i + 3, last)]
        for k in range(len(V)):
            v, y, own = V[k][left : left + width], out[k][left : left + width], V[k][top : top + height]
            p, q = own[i], own[i + 1] if i + 1 < height else 0.0
            r, s = own[i + 2] if i + 2 < height else 0.0, own[i + 3] if i + 3 < height else 0.0
            first = second = third = fourth = 0.0
            for j in range(width):
                first += a[j] * v[j]
                second += b[j] * v[j]
                third += c[j] * v[j]
                fourth += d[j] * v[j]
                y[j] += a[j] * p + b[j] * q + c[j] * r + d[j] * s
            for step, total in enumerate((first, second, third, fourth)):
                if i + step < height:
                    out[k, top + i + step] += total


_MULTIPLY = {
    np.dtype(str(kind)): kernel(reads(kind, 2), int64, int64, reads(float64, 2), writes(float64, 2), reorder=True)(
        _multiply
    )
    for kind in (float32, float64)
}


def multiply(tiles: Iterable[tuple[int, int, np.ndarray]], V: np.ndarray) -> np.ndarray:
    """These tiles' part of V·A, for vectors as rows. Each is (top, left, tile), and diagonal ones are halved."""
    out = np.zeros(V.shape)
    for top, left, tile in tiles:
        _MULTIPLY[tile.dtype](tile, top, left, V, out)
    return out
