"""The paper's regulariser R(W) and its gradient, in float32 for training or float64 for L-BFGS.

The gradient is SW for a symmetric n×n matrix S of the cosines, so it takes two products and no copy of W.
"""

import math
from typing import Any

import numpy as np
from numba import float32, float64, int64

from .compiled import kernel, reads, writes
from .lapack import add_symmetric, product, square
from .limit import fill_kernel

TILE = 1024  # rows of S held at once


def _inverse_lengths(W_T: np.ndarray, out: np.ndarray) -> None:
    out[:] = 0
    for j in range(len(W_T)):
        for k in range(len(out)):
            out[k] += W_T[j, k] * W_T[j, k]
    for k in range(len(out)):
        out[k] = 1 / math.sqrt(out[k]) if out[k] > 0 else 0


def _couple(
    S: np.ndarray, top: int, left: int, inverse: np.ndarray, radial: np.ndarray, d: int, degree: int, factor: float
) -> float:
    """Turn a tile of WWᵀ into that of S, below S's diagonal, and return its sum of k².

    `radial` gathers what S's diagonal must cancel. That is written with a tile on the diagonal, so those come last.
    """
    real, (height, width) = S.dtype.type, S.shape
    zero, one, cusp = real(0), real(1), real(1 - (d + 2) * np.finfo(S.dtype).eps)
    cosines, slopes = np.empty(width, S.dtype), np.empty(width, S.dtype)
    values, scratch = np.empty(width), np.empty(width)
    theirs, their_radial = inverse[left:], radial[left:]
    total = 0.0
    for i in range(height):
        size, row, mine = i if top == left else width, S[i], inverse[top + i]
        for j in range(size):
            cosines[j] = row[j] * mine * theirs[j]
        if degree == 1:
            # ReLU's kernel has a cusp at ±1, where 0 is a subgradient. A cosine within rounding of there
            # is moved onto it, since arccos would turn that rounding into its square root.
            scale = real(factor / (2 * math.pi))
            for j in range(size):
                c = cosines[j]
                slope = scale / np.sqrt((one - c) * (one + c))
                slopes[j] = slope if abs(c) < cusp else zero
                cosines[j] = c if abs(c) < cusp else np.copysign(one, c)
        else:  # dJ_n/d(cos θ) = n²·J_{n−1}
            fill_kernel(cosines[:size], d, degree - 1, values, scratch)
            for j in range(size):
                slopes[j] = values[j] * (factor * degree**2 / (d + 2 * degree - 4))
        fill_kernel(cosines[:size], d, degree, values, scratch)
        squares = along = zero
        for j in range(size):
            value = real(values[j])
            pull = value * slopes[j]
            squares += value * value if theirs[j] > 0 else zero
            along += pull * cosines[j]
            their_radial[j] += pull * cosines[j]
            row[j] = pull * mine * theirs[j]
        radial[top + i] += along
        total += squares if mine > 0 else zero
    if top == left:
        for i in range(height):
            S[i, i] = -radial[top + i] * inverse[top + i] ** 2
    return total


def _compiled(real: Any) -> tuple[Any, Any]:
    tile = writes(real, 2), int64, int64, reads(real, 1), writes(real, 1), int64, int64, float64
    return kernel(reads(real, 2), writes(real, 1), reorder=True)(_inverse_lengths), kernel(*tile, reorder=True)(_couple)


_KERNELS = {"float32": _compiled(float32), "float64": _compiled(float64)}


class Penalty:
    """Each call returns R of what `W_T` then holds, and adds `strength` times its gradient to `gradient_T`.

    Both are C-contiguous (d, n) arrays of one type. R sees only the directions of the weights. A zero weight counts
    in n, joins no pair and has no gradient.
    """

    def __init__(self, W_T: np.ndarray, gradient_T: np.ndarray, degree: int, strength: float) -> None:
        (d, n), real = W_T.shape, W_T.dtype
        self._W_T, self._pairs = W_T, max(1, n * (n - 1))
        self._measure, self._couple = _KERNELS[real.name]
        self._inverse, self._radial = np.empty(n, real), np.empty(n, real)
        shared = self._inverse, self._radial, d, degree, 4 * strength / self._pairs
        buffer = np.zeros(min(n, TILE) ** 2, real)
        self._tiles = []
        corners = [(top, left) for top in range(0, n, TILE) for left in range(0, top + 1, TILE)]
        for top, left in sorted(corners, key=lambda corner: corner[0] == corner[1]):
            rows, columns = slice(top, top + TILE), slice(left, left + TILE)
            A, B, of_A, of_B = W_T[:, rows], W_T[:, columns], gradient_T[:, rows], gradient_T[:, columns]
            S = buffer[: A.shape[1] * B.shape[1]].reshape(A.shape[1], B.shape[1])
            if top == left:
                before, after = square(A, S), [add_symmetric(A, S, of_A)]
            else:
                before = product(A, B, S, "TN")
                after = [product(B, S, of_A, "NT", add=True), product(A, S, of_B, add=True)]
            self._tiles.append((before, (S, top, left, *shared), after))

    def __call__(self) -> float:
        self._measure(self._W_T, self._inverse)
        self._radial.fill(0)
        total = 0.0
        for before, tile, after in self._tiles:
            before()
            total += self._couple(*tile)
            for add in after:
                add()
        return 2 * total / self._pairs
