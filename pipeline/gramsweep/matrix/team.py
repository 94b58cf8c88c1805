"""The workers that hold a matrix's tiles, as its solvers see them.

A solver runs on one of them, the leader, and reaches them all through a `Team`. The driver has only the `Pool`, to
which it hands whole solves.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from ..devices import cpu
from .interface import Product
from .tiles import MatrixName, Note, Part, Tiler, padded_tile


@dataclass(frozen=True)
class Call:
    """`function(part, *arguments)`. With `vectors`, each part's own columns of them come before the arguments."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    vectors: np.ndarray | None = None
    first: int = 0  # the column at which `vectors` starts

    def within(self, start: int, stop: int) -> Call:
        """The same call, for parts that have only these columns."""
        if self.vectors is None:
            return self
        return replace(self, vectors=self.vectors[:, start - self.first : stop - self.first], first=start)

    def on(self, part: Part) -> Any:
        own = self.within(*part.columns).vectors
        return self.function(part, *([] if own is None else [own]), *self.arguments)


def _listed(function: Callable[..., Any], *arguments: Any) -> list[Any]:
    return [function(*arguments)]


class Team:
    """`visit` makes a call on every part, and adds up the results in the order of the parts' columns.

    `kept` is what one solve leaves for the next. It is emptied if a worker is lost, and the bases with it.
    """

    def __init__(self, tiler: Tiler, visit: Callable[[Call], Any], kept: dict[str, Any]) -> None:
        self.tiler, self.rows, self._visit, self.kept = tiler, len(tiler.whole), visit, kept

    def total(self, function: Callable[..., Any], *arguments: Any, vectors: np.ndarray | None = None) -> Any:
        """The sum of a `Call` over the parts."""
        return self._visit(Call(function, arguments, vectors))

    def gather(self, function: Callable[..., Any], *arguments: Any, vectors: np.ndarray | None = None) -> list[Any]:
        """Its result on each part."""
        return self.total(partial(_listed, function), *arguments, vectors=vectors)


class Pool(Protocol):
    """Workers that each have a `Tiler` of the same kernels, and some parts of its panels."""

    rows: int
    tile_size: int

    def serve(self, make_tiler: Callable[..., Tiler], *arguments: Any) -> None:
        """Turn to other kernels. Each worker makes its own tiler."""

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a function on any one worker."""

    def lead(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """`function(team, *arguments)` on the leader. If a worker is lost it starts again."""

    def cholesky_solver(self, name: MatrixName, padding: float, shift: float = 0.0) -> Product | None:
        """Solves with a matrix plus `shift`·I by its Cholesky factor, for vectors as rows. None if it has no factor."""


class OwnPool:
    """A pool whose one worker is this thread."""

    def __init__(self, rows: int, tile_size: int, note: Note | None = None) -> None:
        self.rows, self.tile_size, self._note = rows, tile_size, note
        self._panels = list(range(math.ceil(rows / tile_size)))

    def serve(self, make_tiler: Callable[..., Tiler], *arguments: Any) -> None:
        part = Part(make_tiler(*arguments), self._panels, (0, self.rows), self._note)
        self._team = Team(part.tiler, lambda call: call.on(part), {})

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(*arguments)

    def lead(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(self._team, *arguments)

    def cholesky_solver(self, name: MatrixName, padding: float, shift: float = 0.0) -> Product | None:
        tiler, panels = self._team.tiler, self._panels
        A = np.block([[padded_tile(tiler, name, i, j, padding, shift) for j in panels] for i in panels])
        factor, valid = cpu.lapack.cholesky(A, self.rows)
        return None if valid < self.rows else lambda V: np.array([cpu.dense.solve(factor, v) for v in V])
