"""Making square tiles of the lower triangle of matrices too large to assemble."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from . import cpu
from .backend import load
from .coactivation import for_law, living, slopes
from .counts import Counter, CrossCounter, Inputs
from .dense import mirror
from .kernel import kernel_matrix
from .signs import pack_signs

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
        self.X, self.size, self.degree, self.law_kernel, self._weights = X, size, degree, law_kernel, weights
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

    def trace(self, i: int) -> float:
        """A panel's part of the trace of G_n; infinite if it overflows."""
        assert self._weights is not None
        sums = np.zeros(len(self.rows(i)))
        with np.errstate(over="ignore"):
            for U, lengths in self._units():
                S = slopes(load("cpu"), self.rows(i), U, lengths, self.degree, self._weights.subgradient)
                sums += np.einsum("ik,ik->i", S, S)
            return float(np.sum(sums / self._weights.n))

    def _kernel(self, i: int, j: int, K: np.ndarray) -> np.ndarray:
        k = kernel_matrix(self.rows(i), K, self.degree, self.rows(j))
        return for_law(k, self.law_kernel, self.X.shape[1], self.degree, on_diagonal=i == j)

    def _units(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        assert self._weights is not None
        step = Counter.batch if self.degree == 1 else 1024
        for block in self._weights.blocks():
            U, lengths = living(block, self.degree, self._weights.unit_rows)
            for start in range(0, len(U), step):
                yield U[start : start + step], lengths[start : start + step]

    def _counting(self, i: int) -> Inputs:
        if i not in self._inputs:
            inputs = Inputs(self.rows(i), cpu.cosines(self.rows(i)))
            _ = inputs.parents  # which lets the cosines go, and so comes before other threads can see it
            self._inputs[i] = inputs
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
