"""The GPU's own kernels, in Python that CuPy compiles. Matrices arrive flattened."""

import math
import warnings
from functools import cache
from typing import Any

import cupy as cp
from cupyx import jit

from ..constants import NEAR_PARALLEL_ENTRY, NEAR_PARALLEL_TERM

THREADS = 256
PAIR_ROWS = 512  # rows that each thread pairs its own vector with
_RUN = 16  # terms summed apart: L2² is a small difference, and one long sum of like terms drifts
# arccos(x)/(2π) = √(1−x)·Σ ARCCOS[i]·x^i on [0, 1], to 1e-18: mpmath's 20-term Chebyshev fit.
ARCCOS = (
    0.25, -0.0341549430918947, 0.014172528453967466, -0.00808392750358248, 0.005360543231055587,
    -0.0038792946890511795, 0.002971791144272938, -0.0023692555488621066, 0.0019446213584296056,
    -0.00162877672078999, 0.0013764408267289644, -0.0011508326246192466, 0.0009220276951471468,
    -0.0006777856486925581, 0.00043477440593582187, -0.0002306298121644276, 9.529008822132933e-05,
    -2.8385697930050277e-05, 5.3767497186433315e-06, -4.835766142430821e-07,
)  # fmt: skip
_TERMS = len(ARCCOS)


def _rawkernel(device: bool = False) -> Any:
    # NumPy's typing rules, since the default ones would make every literal a float32.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # CuPy calls its JIT experimental
        return jit.rawkernel(mode="numpy", device=device)


@cache
def _kernel_function(degree: int, near: float) -> Any:
    """k(U[i], U[j]) given their cosine; the counterpart of the CPU's `fill_kernel` and `sharpen`."""

    @_rawkernel(device=True)
    def value(cosine: Any, coefficients: Any, U: Any, i: Any, j: Any, d: Any) -> Any:
        x = cp.fabs(cosine)
        series = coefficients[_TERMS - 1]
        for term in jit.range(_TERMS - 2, -1, -1, unroll=True):
            series = series * x + coefficients[term]
        k = cp.sqrt(cp.fabs(1.0 - x)) * series
        k = 0.5 - k if cosine >= 0 else k
        if degree == 1:
            if x > near:
                apart = 0.0
                together = 0.0
                for c in range(d):
                    apart += (U[i * d + c] - U[j * d + c]) * (U[i * d + c] - U[j * d + c])
                    together += (U[i * d + c] + U[j * d + c]) * (U[i * d + c] + U[j * d + c])
                k = cp.arctan2(cp.sqrt(together), cp.sqrt(apart)) / math.pi
        else:
            sine_squared = (1.0 - cosine) * (1.0 + cosine)
            previous = k
            k = (cp.sqrt(cp.fabs(sine_squared)) * (0.5 / math.pi) + cosine * k) * (1.0 / d)
            for n in jit.range(1, degree - 1, unroll=True):
                first = (2.0 * n + 1.0) / (d + 2.0 * n)
                second = (1.0 * n * n) / ((d + 2.0 * n) * (d + 2.0 * n - 2.0))
                following = first * cosine * k + second * sine_squared * previous
                previous = k
                k = following
            k *= degree * degree
        return k

    return value


@cache
def kernel_entries(degree: int) -> Any:
    """One block row per row of the matrix."""
    value = _kernel_function(degree, NEAR_PARALLEL_ENTRY)

    @_rawkernel()
    def entries(K: Any, coefficients: Any, X: Any, m: Any, d: Any, out: Any) -> None:
        i = cp.int64(jit.blockIdx.x)
        for j in range(cp.int64(jit.threadIdx.x), i + 1, THREADS):
            out[i * m + j] = value(K[i * m + j], coefficients, X, i, j, d)

    return entries


@cache
def pair_terms(degree: int, fused: int) -> Any:
    """Sum weighted k² over rows `top` to `bottom`, for columns from `left` on.

    With `fused` = d the cosines are worked out here, from a vector held in registers. With 0 they
    are read from a tile that a matrix product made.
    """
    value = _kernel_function(degree, NEAR_PARALLEL_TERM)

    @_rawkernel()
    def terms(
        U: Any,
        weight: Any,
        coefficients: Any,
        tile: Any,
        d: Any,
        top: Any,
        bottom: Any,
        left: Any,
        right: Any,
        out: Any,
    ) -> None:
        column = cp.int64(jit.blockIdx.x) * THREADS + cp.int64(jit.threadIdx.x)
        j = left + column
        first = top + cp.int64(jit.blockIdx.y) * PAIR_ROWS
        if j < right:
            total = 0.0
            last = min(first + PAIR_ROWS, bottom)
            for run in range(max(first, j + 1), last, _RUN):
                part = 0.0
                for i in range(run, min(run + _RUN, last)):
                    cosine = 0.0
                    if fused:
                        for c in jit.range(fused, unroll=True):
                            cosine += U[i * fused + c] * U[j * fused + c]
                    else:
                        cosine = tile[(i - top) * (right - left) + column]
                    k = value(cosine, coefficients, U, i, j, d)
                    part += weight[i] * k * k
                total += part
            out[cp.int64(jit.blockIdx.y) * (right - left) + column] = weight[j] * total

    return terms


@_rawkernel()
def weigh_entries(K: Any, K_width: Any, total: Any, total_width: Any, divisor: Any, m: Any, out: Any) -> None:
    i = cp.int64(jit.blockIdx.x)
    for j in range(cp.int64(jit.threadIdx.x), i + 1, THREADS):
        entry = K[i * K_width + j] * (total[i * total_width + j] / divisor)
        out[i * m + j] = entry
        out[j * m + i] = entry
