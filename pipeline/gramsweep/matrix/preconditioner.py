"""A rough inverse of a Gram matrix too large to factor. It steers the solvers, and cannot change what they find.

Regressing each input on its nearest earlier ones gives a sparse F with FᵀF ≈ G⁻¹ (Vecchia, 1988). In high dimensions
each regression leaves a little of the smooth functions, and over all the inputs that adds up to hundreds of directions
in which FᵀF is many times too large. Those are found, and solved for exactly (Mandel's balancing, 1993).
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy

from ..model.inputs import Inputs
from ..model.kernels import Kernel
from . import tiles
from .basis import Basis
from .team import Team
from .tiles import MatrixName, Part

COLUMNS = 256  # that are tried at once; each lot costs about thirty steps of the solver
MOST_COLUMNS = 768
_LEAST = 0.05  # added where FᵀF errs, over the matrix's diagonal: on the very smoothest functions it is far too small
_WORTH = 2.0  # how many times too large FᵀF must be on a lot's new directions, on average


def _regress(kernel: Kernel, size: float, whole: Inputs, neighbours: np.ndarray, ridge: float) -> np.ndarray:
    """Some rows of F, for a kernel whose diagonal is about `size`, once that is scaled to ½ and has a ridge added.

    `neighbours` lists earlier inputs, with −1 for none, and then the input itself.
    """
    backend, values = whole.backend, np.zeros(neighbours.shape)
    for row, near in zip(values, neighbours, strict=True):
        known = near >= 0
        inputs = whole.take(near[known])
        local = kernel.block(inputs, inputs)
        local.ravel()[:: len(local) + 1] += (2 * ridge + 1e-13) * size  # the last so that duplicates have a row
        factor, valid = backend.cholesky(local, len(local))
        last = np.zeros(len(local))
        last[-1] = 1
        column = backend.solver(factor, valid)(last) if valid == len(local) else last / size
        row[known] = column / np.sqrt(column[-1]) * np.sqrt(2 * size)
    return values


def _factor(part: Part, name: MatrixName, ridge: float) -> Any:
    """F, with only this part's rows. A user's own kernel has no size, and is its own guide."""
    shard, guide, whole = part.shard(name), part.tiler.kernel("guide"), part.tiler.whole
    if ridge not in shard.factors:
        near = shard.neighbours
        values = _regress(guide, guide.size or name.unit / 2, whole, near, ridge)
        rows, columns = (at[near >= 0].astype(np.int32) for at in np.broadcast_arrays(near[:, -1:], near))
        shard.factors = {ridge: scipy.sparse.csr_array((values[near >= 0], (rows, columns)), (len(whole),) * 2)}
    return shard.factors[ridge]


def _times_factor(part: Part, name: MatrixName, ridge: float, V: np.ndarray, transposed: bool) -> np.ndarray:
    F = _factor(part, name, ridge).astype(V.dtype)
    return ((F.T if transposed else F) @ V.T).T


def _times_square(part: Part, name: MatrixName, ridge: float, V: np.ndarray) -> np.ndarray:
    F = _factor(part, name, ridge)
    return (F.T @ (F @ V.T)).T


def _longest_rows(part: Part, name: MatrixName, count: int, each: int) -> list[tuple[float, list[int]]]:
    F, found = _factor(part, name, 0.0), []
    squares = F.multiply(F).sum(axis=1)
    for i in np.argsort(squares)[-count:]:
        row = slice(F.indptr[i], F.indptr[i + 1])
        found.append((squares[i], F.indices[row][np.argsort(abs(F.data[row]))[-each:]].tolist()))
    return found


def likeliest_to_cancel(team: Team, name: MatrixName, count: int, each: int) -> np.ndarray:
    """The inputs of the largest entries in each of F's longest rows. A row is long if a few inputs nearly cancel."""
    longest = sorted(team.total(_longest_rows, name, count, each))[-count:]
    return np.unique([i for _, inputs in longest for i in inputs])


def _whitener(gram: np.ndarray, least: float) -> np.ndarray:
    """Combinations that make a Gram matrix the identity, leaving out those of squared length below `least`."""
    values, turn = np.linalg.eigh((gram + gram.T.astype(float)) / 2)
    return (turn[:, values > least] / np.sqrt(values[values > least])).T.astype(gram.dtype)


def _lots(team: Team, name: MatrixName, ridge: float) -> Iterator[tuple[np.ndarray, float]]:
    """The matrix's first rows in float32, a lot at a time, each with its mean on the diagonal."""
    most = min(MOST_COLUMNS, team.rows // 16)
    for start in range(0, most - COLUMNS + 1, COLUMNS):
        lot, diagonal = team.total(tiles.first_rows, name, start, start + COLUMNS), np.arange(COLUMNS)
        lot[diagonal, start + diagonal] += ridge
        yield lot, float(lot.diagonal(start).mean())


class _Balance(NamedTuple):
    """Whose bases the team holds, and how many rows they have."""

    name: MatrixName
    ridge: float
    size: int
    least: float


def _balance(team: Team, name: MatrixName, ridge: float) -> _Balance:
    """An exact F would take the matrix's first rows to vectors that end where they do. All else is F's error."""
    found, coarse, images = (Basis.empty(team, key, MOST_COLUMNS, np.float32) for key in ("found", "coarse", "images"))
    least = 0.0
    for lot, diagonal in _lots(team, name, ridge):
        Q = team.total(_times_factor, name, ridge, lot, False)
        for _ in range(2):
            Q = found.outside(Q)
            gram = Q @ Q.T
            Q = _whitener(gram, 1e-6 * gram.trace()) @ Q
        if not len(Q):
            break
        Z = np.ascontiguousarray(team.total(_times_factor, name, ridge, Q, True))
        if not np.vdot(Z, AZ := team.total(tiles.multiply_roughly, name, Z) + ridge * Z) > _WORTH * len(Z):
            break
        least = least or _LEAST / diagonal
        for basis, rows in (found, Q), (coarse, Z), (images, AZ):
            basis.append(rows)
    found.release()
    turn = _whitener(coarse.gram(images), 0.5)
    coarse.turn(turn)
    images.turn(turn)
    return _Balance(name, ridge, coarse.size, least)


class RoughInverse:
    """Of a matrix plus a ridge. It is positive definite; and `linear` to float64's rounding, if that is asked."""

    def __init__(self, team: Team, name: MatrixName, ridge: float = 0.0, linear: bool = False) -> None:
        if team.kept.get("balance", ())[:2] != (name, ridge):
            team.kept.pop("balance", None)  # its bases are about to go
            team.kept["balance"] = _balance(team, name, ridge)
        self._team, self._balance = team, team.kept["balance"]
        self._coarse, self._images = (Basis(team, key, self._balance.size) for key in ("coarse", "images"))
        if linear:
            self._coarse.widen()
            self._images.widen()

    def __call__(self, R: np.ndarray) -> np.ndarray:
        name, ridge, _, least = self._balance
        solved = self._coarse.overlaps(R)
        R = R - self._images.combined(solved)
        rest = self._team.total(_times_square, name, ridge, R) + least * R
        return rest + self._coarse.combined(solved - self._images.overlaps(rest))
