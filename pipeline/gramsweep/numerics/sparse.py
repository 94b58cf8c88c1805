"""Products with a float32 batch that is mostly zeros, as images of digits and bags of words are."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import boolean, float32, types, uint32
from numba.core.cgutils import alloca_once_value, for_range

from .compiled import kernel, reads, writes
from .simd import aligned, intrinsic

PANEL = 64  # columns summed at once: eight AVX2 registers, enough to hide the latency of their additions


@intrinsic
def _sum_rows(_: Any, total: Any, panel: Any, picks: Any, values: Any, start: Any, stop: Any) -> Any:
    """Write Σ values[p]·panel[picks[p]], for p from start to stop, to `total`. The sum stays in registers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        out, rows, which, weights = (
            context.make_array(signature.args[i])(context, builder, arguments[i]).data for i in range(4)
        )
        vector, word, index = ir.VectorType(ir.FloatType(), PANEL), ir.IntType(32), ir.IntType(64)
        running = alloca_once_value(builder, vector(None))
        with for_range(builder, builder.zext(arguments[5], index), builder.zext(arguments[4], index)) as loop:
            pick, weight = (builder.load(builder.gep(array, [loop.index])) for array in (which, weights))
            row = builder.gep(builder.bitcast(rows, vector.as_pointer()), [builder.zext(pick, index)])
            first = builder.insert_element(vector(ir.Undefined), weight, word(0))
            spread = builder.shuffle_vector(first, first, ir.VectorType(word, PANEL)(None))
            term = builder.fmul(spread, builder.load(row, align=4), flags=["contract"])
            builder.store(builder.fadd(builder.load(running), term, flags=["contract"]), running)
        builder.store(builder.load(running), builder.bitcast(out, vector.as_pointer()), align=4)

    return types.void(total, panel, picks, values, uint32, uint32), generate


@kernel(reads(float32, 2), writes(uint32, 2), writes(uint32, 2), writes(float32, 2))
def _compress(X: np.ndarray, starts: np.ndarray, picks: np.ndarray, values: np.ndarray) -> None:
    """List X's non-zero entries by row, in the first row of each output, and by column in the second."""
    (height, width), count = X.shape, np.uint64(0)
    for i in range(height):
        for j in range(width):  # every entry is written, and a zero overwritten, to avoid a branch
            picks[0, count], values[0, count] = j, X[i, j]
            count += np.uint64(X[i, j] != 0)
        starts[0, i + 1] = count
    ends = np.zeros(width + 1, np.uint32)
    for p in range(count):
        ends[picks[0, p] + 1] += 1
    for j in range(width):
        ends[j + 1] += ends[j]
        starts[1, j + 1] = ends[j + 1]
    for i in range(height):
        for p in range(starts[0, i], starts[0, i + 1]):
            at = ends[picks[0, p]]
            picks[1, at], values[1, at] = i, values[0, p]
            ends[picks[0, p]] = at + 1


@kernel(reads(uint32, 1), reads(uint32, 1), reads(float32, 1), reads(float32, 2), *[writes(float32, 2)] * 2, boolean)
def _multiply(
    starts: np.ndarray,
    picks: np.ndarray,
    values: np.ndarray,
    B: np.ndarray,
    panel: np.ndarray,
    out: np.ndarray,
    add: bool,
) -> None:
    total = np.empty(PANEL, np.float32)
    for left in range(0, B.shape[1], PANEL):
        width = min(PANEL, B.shape[1] - left)
        for j in range(len(B)):
            source = B[j, left:]
            for k in range(width):
                panel[j, k] = source[k]
        for i in range(len(out)):
            if add and starts[i] == starts[i + 1]:
                continue
            _sum_rows(total, panel, picks, values, starts[i], starts[i + 1])
            target = out[i, left:]
            for k in range(width):
                target[k] = target[k] + total[k] if add else total[k]


def pays(X: np.ndarray, n: int, batch: int) -> bool:
    """Whether skipping the zeros of these inputs is faster than BLAS, for n units."""
    fits = X.dtype == np.float32 and n >= PANEL and batch * X.shape[1] < 2**31
    return fits and int(np.count_nonzero(sample := X[:: max(1, len(X) // 1000)])) < 0.3 * sample.size


class SparseBatch:
    """Multiplies by whatever the buffer X holds when `forward` is called. All arrays are C-contiguous."""

    def __init__(self, X: np.ndarray, W_T: np.ndarray, Z: np.ndarray, gradient_T: np.ndarray) -> None:
        starts = np.zeros((2, max(X.shape) + 1), np.uint32)
        picks, values = np.empty((2, X.size), np.uint32), np.empty((2, X.size), np.float32)
        panel = aligned(max(X.shape), PANEL // 2, dtype=np.uint64).view(np.float32)
        self._lists = X, starts, picks, values
        self._forward = starts[0], picks[0], values[0], W_T, panel, Z, False
        self._backward = starts[1], picks[1], values[1], Z, panel, gradient_T, True

    def forward(self) -> None:
        """Z = XWᵀ."""
        _compress(*self._lists)
        _multiply(*self._forward)

    def backward(self) -> None:
        """Add XᵀZ to the transposed gradient."""
        _multiply(*self._backward)
