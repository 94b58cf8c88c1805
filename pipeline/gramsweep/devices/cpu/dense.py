"""Passes over the leading block of a dense matrix, on the CPU. Symmetric ones are read from their lower triangles."""

import numpy as np
from numba import boolean, float64, int64

from .compiled import kernel, reads, writes
from .simd import dot_rows, take_rows

_TILE = 32


@kernel(writes(float64, 2))
def mirror(A: np.ndarray) -> None:
    """Copy the lower triangle onto the upper."""
    for top in range(0, len(A), _TILE):
        bottom = min(top + _TILE, len(A))
        for j in range(bottom):
            for i in range(max(top, j + 1), bottom):
                A[j, i] = A[i, j]


@kernel(reads(float64, 2), writes(float64, 2))
def copy_lower(A: np.ndarray, out: np.ndarray) -> None:
    """Copy the lower triangle of A's leading block that fits `out`."""
    for i in range(len(out)):
        source, target = A[i], out[i]
        for j in range(i + 1):
            target[j] = source[j]


@kernel(writes(float64, 2), reads(float64, 1))
def scale(A: np.ndarray, factors: np.ndarray) -> None:
    """Multiply the lower triangle by the outer product of `factors`."""
    for i in range(len(A)):
        row, factor = A[i], factors[i]
        for j in range(i + 1):
            row[j] = row[j] * factor * factors[j]  # in this order, as the product of two factors may overflow


@kernel(writes(float64, 2), reads(float64, 1), int64)
def rectify(values: np.ndarray, kink: np.ndarray, degree: int) -> np.ndarray:
    slope = np.empty(len(kink))
    for i in range(len(values)):
        row = values[i]
        for j in range(len(row)):
            slope[j] = degree if row[j] > kink[j] else 0.0
        for _ in range(degree - 2):
            for j in range(len(row)):
                slope[j] *= row[j]
        for j in range(len(row)):
            row[j] *= slope[j]
    return values


@kernel(reads(float64, 2), reads(float64, 2), float64, writes(float64, 2))
def weigh(K: np.ndarray, total: np.ndarray, divisor: float, out: np.ndarray) -> np.ndarray:
    """Write K∘total/divisor to the lower triangle of `out`, which may be `total`."""
    values = np.empty(len(out))  # a loop whose arrays overlap would not run vectorised
    for i in range(len(out)):
        cosines, source, target = K[i], total[i], out[i]
        for j in range(i + 1):
            values[j] = cosines[j] * (source[j] / divisor)
        for j in range(i + 1):
            target[j] = values[j]
    return out


@kernel(writes(float64, 2), reads(float64, 1), reads(float64, 1))
def stretch(products: np.ndarray, lengths: np.ndarray, kinks: np.ndarray) -> None:
    """Multiply each row by its length, and make 0 the entries that were within their column's kink."""
    for i in range(len(products)):
        row, length = products[i], lengths[i]
        for j in range(len(row)):
            row[j] = 0.0 if abs(row[j]) <= kinks[j] else row[j] * length


@kernel(reads(float64, 2), float64, reads(float64, 2), float64, *[reads(float64, 2)] * 2, boolean, writes(float64, 2))
def add_term(
    A: np.ndarray,
    shift: float,
    B: np.ndarray,
    factor: float,
    x: np.ndarray,
    y: np.ndarray,
    lower: bool,
    out: np.ndarray,
) -> None:
    """Add (x[0, i]·y[0, j]·A[i, j] + shift)·(factor·B[i, j] + x[1, i] + y[1, j]) to out[i, j]."""
    sizes, offsets = y[0], y[1]
    for i in range(len(out)):
        a, b, target, size, offset = A[i], B[i], out[i], x[0, i], x[1, i]
        for j in range(i + 1 if lower else len(target)):
            target[j] += (size * sizes[j] * a[j] + shift) * (factor * b[j] + (offset + offsets[j]))


@kernel(writes(float64, 2), reads(float64, 1), reads(float64, 1), int64, int64, boolean, writes(float64, 2))
def place(
    tile: np.ndarray, rows: np.ndarray, columns: np.ndarray, top: int, left: int, symmetric: bool, out: np.ndarray
) -> None:
    """Scale a tile's rows and columns, and write it into `out`; if that is `symmetric`, its mirror image too."""
    height, width = tile.shape
    for i in range(height):
        source, factor = tile[i], rows[i]
        for j in range(width):
            source[j] = source[j] * factor * columns[j]
    if symmetric and top == left:
        mirror(tile)
    for i in range(height):
        source, target = tile[i], out[top + i, left:]
        for j in range(width):
            target[j] = source[j]
    if symmetric and top != left:
        for first in range(0, height, 8):  # a cache line of each row
            for j in range(width):
                target = out[left + j, top + first :]
                for i in range(min(8, height - first)):
                    target[i] = tile[first + i, j]


@kernel(reads(float64, 2), reads(float64, 1), reorder=True)
def multiply(A: np.ndarray, v: np.ndarray) -> np.ndarray:
    """A·v for the symmetric leading block of A that fits v, from its lower triangle."""
    m, out = len(v), np.zeros(len(v))
    for top in range(0, m, 4):
        whole = top + 4 <= m
        if whole:
            a, b, c, d = A[top], A[top + 1], A[top + 2], A[top + 3]
            va, vb, vc, vd = v[top], v[top + 1], v[top + 2], v[top + 3]
            p = q = r = s = 0.0
            for j in range(top):
                p, q, r, s = p + a[j] * v[j], q + b[j] * v[j], r + c[j] * v[j], s + d[j] * v[j]
                out[j] += a[j] * va + b[j] * vb + c[j] * vc + d[j] * vd
            out[top], out[top + 1], out[top + 2], out[top + 3] = p, q, r, s
        for i in range(top, min(top + 4, m)):
            for j in range(top if whole else 0, i):
                out[i] += A[i, j] * v[j]
                out[j] += A[i, j] * v[i]
            out[i] += A[i, i] * v[i]
    return out


@kernel(reads(float64, 2), reads(float64, 1), reorder=True)
def solve(L: np.ndarray, v: np.ndarray) -> np.ndarray:
    """(LLᵀ)⁻¹v for the leading block of L that fits v. Four rows at a time keep the memory busy."""
    m, x = len(v), v.copy()
    whole = m - m % 4
    inverse = np.empty(m)  # each entry of x waits for the last, and a division would be most of that wait
    for i in range(m):
        inverse[i] = 1 / L[i, i]
    for a in range(0, whole, 4):
        b, c, d = a + 1, a + 2, a + 3
        p, q, r, s = dot_rows(L, a * L.shape[1], x, a)
        x[a] = p = (x[a] - p) * inverse[a]
        x[b] = q = (x[b] - q - L[b, a] * p) * inverse[b]
        x[c] = r = (x[c] - r - L[c, a] * p - L[c, b] * q) * inverse[c]
        x[d] = (x[d] - s - L[d, a] * p - L[d, b] * q - L[d, c] * r) * inverse[d]
    for i in range(whole, m):
        total = x[i]
        for j in range(i):
            total -= L[i, j] * x[j]
        x[i] = total * inverse[i]
    for i in range(m - 1, whole - 1, -1):
        x[i] = value = x[i] * inverse[i]
        for j in range(i):
            x[j] -= L[i, j] * value
    for a in range(whole - 4, -1, -4):
        b, c, d = a + 1, a + 2, a + 3
        x[d] = s = x[d] * inverse[d]
        x[c] = r = (x[c] - L[d, c] * s) * inverse[c]
        x[b] = q = (x[b] - L[d, b] * s - L[c, b] * r) * inverse[b]
        x[a] = p = (x[a] - L[d, a] * s - L[c, a] * r - L[b, a] * q) * inverse[a]
        take_rows(L, a * L.shape[1], x, a, (p, q, r, s))
    return x
