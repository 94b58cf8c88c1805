"""The rows that spoil a spectrum: inputs that lie close together, and inputs and units that never meet."""

from typing import NamedTuple

import numpy as np

from ..devices.constants import EPS

_ENTRIES = 1 << 21  # of a block of products
_SPARE = 20  # cosines cannot rank the smallest angles, so this many times more pairs are measured than are kept


class Neighbours(NamedTuple):
    pairs: np.ndarray  # (pair, 2) row numbers, closest first
    angles: np.ndarray  # in radians
    copies: np.ndarray  # (duplicate, 2): an earlier row, and a row that repeats its direction


def _angles(U: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """From the vectors themselves: the arc cosine of a product is blind below 1e-8."""
    x, y = U[pairs[:, 0]], U[pairs[:, 1]]
    return 2 * np.arctan2(np.linalg.norm(x - y, axis=1), np.linalg.norm(x + y, axis=1))


def _original(U: np.ndarray, row: int, near: np.ndarray, rounding: float) -> int | None:
    """The first of the nearby rows that has this row's direction."""
    for part in near[:1], near[1:]:  # it is nearly always the first, however many copies there are
        if len(same := part[np.linalg.norm(U[part] - U[row], axis=1) <= rounding]):
            return int(same[0])
    return None


def neighbours(U: np.ndarray, count: int, precision: float = EPS) -> Neighbours:
    """The closest pairs among unit rows, and the rows that repeat an earlier one to rounding.

    `precision` is the eps of the type that the rows were saved in. Rounding to it turns a row by at most half of that.
    """
    m, d = U.shape
    copies: list[tuple[int, int]] = []
    arithmetic, height = (d + 7) * EPS, max(1, _ENTRIES // m)
    rounding = arithmetic + precision  # the distance within which two rows are one
    least_cosine = 1 - rounding**2 / 2 - 4 * (arithmetic + EPS)
    pairs, angles = np.empty((0, 2), int), np.empty(0)
    for top in range(0, m, height):
        cosines = U[top : top + height] @ U[: top + height].T
        cosines[~np.tri(len(cosines), cosines.shape[1], top - 1, dtype=bool)] = -np.inf
        near, before = cosines >= least_cosine, len(copies)
        for i in np.flatnonzero(near.any(axis=1)).tolist():
            if (first := _original(U, top + i, np.flatnonzero(near[i]), rounding)) is not None:
                copies.append((first, top + i))
        kept = min(_SPARE * count, cosines.size)
        later, earlier = np.unravel_index(np.argpartition(cosines, -kept, axis=None)[-kept:], cosines.shape)
        found = np.column_stack([earlier, top + later])[earlier < top + later]
        pairs = np.unique(np.concatenate([pairs, found, np.array(copies[before:][:count], int).reshape(-1, 2)]), axis=0)
        angles = _angles(U, pairs)
        closest = np.argsort(angles, kind="stable")[:count]
        pairs, angles = pairs[closest], angles[closest]
    return Neighbours(pairs, angles, np.array(copies, int).reshape(-1, 2))


def inactive(A: np.ndarray, B: np.ndarray, kinks_count: bool) -> np.ndarray:
    """The rows of A that make an active pair with no row of B. Rows are of unit length, or zero and never active."""
    threshold = A.shape[1] * EPS * (-1 if kinks_count else 1)
    alive, live_rows = A.any(axis=1), np.flatnonzero(B.any(axis=1))
    left, top = np.flatnonzero(alive), 0
    while len(left) and top < len(live_rows):  # the first few rows of B clear most of A
        block = live_rows[top : top + max(16, _ENTRIES // max(len(left), A.shape[1]))]
        left, top = left[(A[left] @ B[block].T <= threshold).all(axis=1)], top + len(block)
    return np.union1d(left, np.flatnonzero(~alive))
