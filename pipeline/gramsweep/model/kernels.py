"""Kernels: functions of two inputs, evaluated a block at a time.

A whole matrix, a tile and a preconditioner's neighbourhood are all blocks. The paper's kernels are here. With
k(x, y) the mean of σ′(w·x)σ′(w·y), its G_n is ⟨x, y⟩·k over a network's n units, and G the same over infinitely many.
Those of other models are in shallow.py, deep.py and infinite.py.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..devices import Array, cpu
from ..scales import LARGEST, SMALLEST, check_finite
from .activation import Rectifier, Units
from .coactivation import CoactivationSum, in_parts
from .inputs import Inputs
from .moments import kernel_peak


@dataclass(frozen=True)
class Kernel:
    """`block(x, y)` is a new array of its values. If y is x, the CPU may fill only the lower triangle."""

    block: Callable[[Inputs, Inputs], Array]
    size: float | None  # about that of its largest entries; None if only computing them will tell
    diagonal: Callable[[Inputs], Array] | None = None  # for a semidefinite kernel only: its values at (x_i, x_i)
    max_rank: float = math.inf
    # A matrix of at most `max_rank` rows with the same non-zero eigenvalues, in a lower triangle.
    # A second argument has a factor for each input's row and column.
    dual: Callable[..., Array] | None = None
    # Whether a matrix that came out as zero truly is, and did not underflow.
    is_zero: Callable[[Inputs], bool] = lambda x: True
    fills_both_triangles: bool = False
    in_doubt: str | None = None  # its name, if it is a user's and so may not be semidefinite


def _times_cosines(x: Inputs, y: Inputs, values: Array, divisor: float, out: Array) -> Array:
    if y is x:
        return x.backend.weigh(x.cosines(x), values, divisor, out)
    np.multiply(values, x.cosines(y), out=out)
    if divisor != 1:
        out /= divisor
    return out


def cosine_kernel() -> Kernel:
    """⟨x, y⟩. Its blocks alone are not new arrays, but the inputs' own."""
    return Kernel(lambda x, y: x.cosines(y)[: len(x), : len(y)], 1.0, lambda x: x.backend.xp.ones(len(x)))


def limit_kernel(d: int, degree: int, weights: str = "uniform", with_cosines: bool = True) -> Kernel:
    """G, for `uniform` unit weights or the orthant's `matching` ones. Without the cosines it is k."""
    peak = kernel_peak(d, degree)

    def block(x: Inputs, y: Inputs) -> Array:
        k = x.backend.kernel_matrix(x.X, y.X, x.cosines(y), degree)
        if weights == "matching":  # remove the two orthants, of mass 2^−d, whose weights tell no inputs apart
            k -= 2.0**-d
            k /= 1 - 2.0 ** (1 - d)
        if y is x:
            k.ravel()[:: len(k) + 1] = peak
        return _times_cosines(x, y, k, 1.0, k) if with_cosines else k

    return Kernel(block, peak, lambda x: x.backend.xp.full(len(x), peak))


def finite_kernel(
    rectifier: Rectifier,
    d: int,
    n: int,
    units: Callable[[], Iterable[Units]],
    total: Callable[[], Array] | None = None,
    with_cosines: bool = True,
) -> Kernel:
    """G_n, for a network of n units of which `units()` gives the living ones, in parts. Without the cosines it is k.

    If the caller already keeps the sum over these units for the inputs that it will ask about, `total()` gives it.
    """

    def block(x: Inputs, y: Inputs) -> Array:
        out = x.backend.xp.zeros((len(x), len(y)))
        if total and y is x:
            sums = total()
        else:
            sums, summing = out, CoactivationSum(rectifier, x, y, [out])
            for part in units():
                summing.add(part)
            summing.finish()
        if rectifier.degree > 1 and y is x:
            check_finite("the Gram matrix", float(sums.diagonal()[: len(x)].max()))
        return _times_cosines(x, y, sums, float(n), out) if with_cosines else sums[: len(x), : len(y)] / n

    def slopes(x: Inputs) -> Iterator[Array]:
        return (rectifier.slopes(x, *part) for block in units() for part in in_parts(block, 1024))

    def diagonal(x: Inputs) -> Array:
        with np.errstate(over="ignore"):  # the caller refuses it
            return sum(((S * S).sum(axis=1) for S in slopes(x)), x.backend.xp.zeros(len(x))) / n

    def dual(x: Inputs, factors: Any = 1.0) -> Array:
        """DDᵀ/n, where G_n = DᵀD/n and D has a row for each entry of each weight."""
        xp = x.backend.xp
        S = xp.concatenate([xp.zeros((0, len(x))), *(part.T for part in slopes(x))])
        D = (xp.ascontiguousarray(S)[:, None, :] * xp.ascontiguousarray(x.X.T * factors)).reshape(-1, len(x))
        square = xp.zeros((max(len(D), 1),) * 2)
        if len(D):
            x.backend.add_outer(square, D)
        square /= n
        return square

    def is_zero(x: Inputs) -> bool:
        relu = Rectifier(1)  # whose slopes cannot underflow
        return rectifier.degree == 1 or not any(
            relu.slopes(x, *part).any() for block in units() for part in in_parts(relu.living(block.W), 1024)
        )

    return Kernel(block, 0.5 if rectifier.degree == 1 else None, diagonal, n * d, dual, is_zero)


def at_lengths(kernel: Kernel, power: int) -> Kernel:
    """Carry a kernel of the inputs' directions to the inputs themselves. It is homogeneous of this power in each."""

    def factors(x: Inputs) -> Array:
        with np.errstate(over="ignore"):
            lengths = x.lengths**power
            for square in lengths.min() ** 2, lengths.max() ** 2:
                if not SMALLEST <= square <= LARGEST:
                    raise FloatingPointError("the inputs' lengths take the Gram matrix beyond float64; rescale them")
        return x.backend.xp.asarray(lengths)

    def block(x: Inputs, y: Inputs) -> Array:
        values = kernel.block(x, y)
        values *= factors(x)[:, None]
        values *= factors(y)
        return values

    diagonal, dual = kernel.diagonal, kernel.dual
    assert diagonal is not None
    return replace(
        kernel,
        block=block,
        size=None,
        diagonal=lambda x: diagonal(x) * factors(x) ** 2,
        dual=dual and (lambda x: dual(x, factors(x))),
    )


def difference_kernel(first: Kernel, second: Kernel, scale: float, size: float) -> Kernel:
    """first − scale·second, where the entries of both are up to about scale·size."""

    def block(x: Inputs, y: Inputs) -> Array:
        difference = second.block(x, y)
        difference *= -scale
        difference += first.block(x, y)
        return difference

    return Kernel(block, scale * size)


def predictions(kernel: Kernel, x: Inputs, y: Inputs, coefficients: np.ndarray, height: int) -> np.ndarray:
    """The block between x and y, times `coefficients`. It is made so many rows at a time."""
    out, coefficients = np.empty((len(x), coefficients.shape[1])), np.ascontiguousarray(coefficients)
    for top in range(0, len(x), height):
        rows = slice(top, top + height)
        cpu.lapack.product(kernel.block(x.take(rows), y), coefficients, out[rows])()
    return out
