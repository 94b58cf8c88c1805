"""Lengths and directions of the rows of a matrix."""

import numpy as np


def _lengths(rows: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", rows, rows))


def unit(rows: np.ndarray) -> np.ndarray:
    """Scale rows of ordinary, non-zero length to length 1."""
    return rows / _lengths(rows)[:, None]


def ordinary_lengths(rows: np.ndarray) -> np.ndarray | None:
    """The rows' lengths, unless one is zero or so extreme that its square is not to be trusted."""
    lengths = _lengths(rows)
    return lengths if len(rows) and 1e-100 < lengths.min() <= lengths.max() < 1e100 else None


def polar(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split any finite rows into directions and lengths. A zero row has the direction zero."""
    rows = np.ascontiguousarray(rows, float)
    if (lengths := ordinary_lengths(rows)) is not None:
        return rows / lengths[:, None], lengths
    # Scaling by a power of two is exact, and keeps the squares from overflowing or vanishing.
    exponents = np.frexp(np.abs(rows).max(axis=1))[1]
    scaled = np.ldexp(rows, -exponents[:, None])
    lengths = _lengths(scaled)
    scaled /= np.where(lengths > 0, lengths, 1)[:, None]
    with np.errstate(over="ignore"):  # the direction is still right
        return scaled, np.ldexp(lengths, exponents)
