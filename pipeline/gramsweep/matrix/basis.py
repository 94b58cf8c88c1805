"""Many long vectors, of which each part of a team holds some columns."""

from typing import Any

import numpy as np

from .team import Team
from .tiles import Part


def _start(part: Part, name: str, room: int, dtype: Any) -> None:
    part.bases[name] = np.empty((room, part.columns[1] - part.columns[0]), dtype)


def _write(part: Part, rows: np.ndarray, name: str, first: int) -> None:
    part.bases[name][first : first + len(rows)] = rows


def _add(part: Part, rows: np.ndarray, name: str, factors: np.ndarray) -> None:
    part.bases[name][: len(factors)] += factors @ rows


def _overlaps(part: Part, V: np.ndarray, name: str, size: int) -> np.ndarray:
    rows = part.bases[name][:size]
    return V.astype(rows.dtype) @ rows.T


def _gram(part: Part, name: str, other: str, size: int) -> np.ndarray:
    return part.bases[name][:size] @ part.bases[other][:size].T


def _combined(part: Part, name: str, factors: np.ndarray) -> np.ndarray:
    return factors @ part.bases[name][: factors.shape[1]]


def _turn(part: Part, name: str, factors: np.ndarray, room: int) -> None:
    rows = _combined(part, name, factors)
    _start(part, name, room, rows.dtype)
    _write(part, rows, name, 0)


def _widen(part: Part, name: str) -> None:
    part.bases[name] = part.bases[name].astype(float, copy=False)


class Basis:
    """Its first `size` rows are in use. Sums with it are as precise as its own type."""

    def __init__(self, team: Team, name: str, size: int = 0) -> None:
        self._team, self._name, self.size = team, name, size

    @staticmethod
    def empty(team: Team, name: str, room: int, dtype: Any = float) -> Basis:
        """It takes the place of any that had this name."""
        team.gather(_start, name, room, dtype)
        return Basis(team, name)

    def release(self) -> None:
        self._team.gather(_start, self._name, 0, float)
        self.size = 0

    def append(self, rows: np.ndarray) -> None:
        self._team.gather(_write, self._name, self.size, vectors=rows)
        self.size += len(rows)

    def add(self, factors: np.ndarray, rows: np.ndarray) -> None:
        """Add factors·rows to it."""
        self._team.gather(_add, self._name, factors, vectors=rows)

    def turn(self, factors: np.ndarray, room: int = 0) -> None:
        """Replace it by factors·basis, with room for so many rows or for those alone."""
        self._team.gather(_turn, self._name, factors, room or len(factors))
        self.size = len(factors)

    def widen(self) -> None:
        """Hold it in float64 from now on."""
        self._team.gather(_widen, self._name)

    def overlaps(self, V: np.ndarray) -> np.ndarray:
        """V·basisᵀ."""
        return self._team.total(_overlaps, self._name, self.size, vectors=V) if self.size else V[:, :0]

    def gram(self, other: Basis) -> np.ndarray:
        """basis·otherᵀ."""
        return self._team.total(_gram, self._name, other._name, self.size)

    def combined(self, factors: np.ndarray) -> np.ndarray:
        """factors·basis."""
        if not self.size:
            return np.zeros((len(factors), self._team.rows), factors.dtype)
        return np.hstack(self._team.gather(_combined, self._name, factors))

    def outside(self, V: np.ndarray) -> np.ndarray:
        """What is left of V outside the span of its rows, if they are orthonormal."""
        return V - self.combined(self.overlaps(V))
