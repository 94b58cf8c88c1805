"""The GPU back end, on CuPy. `devices.Backend` says what each name must do.

cuBLAS and cuSOLVER are column-major, so their upper triangle is our lower. They are called directly
where CuPy's wrappers would copy a leading block, hide where Cholesky broke down, or skip the tensor cores.
"""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import cupy as cp
import numpy as np
from cupy_backends.cuda.libs import cublas, cusolver

from .. import Array
from ..constants import EPS
from . import kernels
from .kernels import ARCCOS, PAIR_ROWS, THREADS

xp = cp
SCRATCH = 1 << 26
DENSE_BELOW = 32
DRAWERS = min(8, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 4)

_FUSE_UP_TO = 24  # dimensions whose cosines cost less to work out than to read
_ONE, _ZERO, _INTEGER_ONE = np.ones(1), np.zeros(1), np.ones(1, np.int32)
_UPPER, _PLAIN, _TURNED = cublas.CUBLAS_FILL_MODE_UPPER, cublas.CUBLAS_OP_N, cublas.CUBLAS_OP_T
_INT8, _INT32 = 3, 10  # CUDA_R_8I and CUDA_R_32I; CuPy does not name the second
_blas = cp.cuda.device.get_cublas_handle
_thread = threading.local()


@contextmanager
def using(card: int) -> Iterator[None]:
    """Each thread has a stream of its own, so that the card works for one task while another is on the host."""
    with cp.cuda.Device(card):
        streams = vars(_thread)
        if str(card) not in streams:
            streams[str(card)] = cp.cuda.Stream(non_blocking=True)
        with streams[str(card)]:
            yield


def to_host(A: Array) -> np.ndarray:
    return cp.asnumpy(A)


def _round_up(size: int) -> int:
    """The integer tensor cores want sizes in multiples of 16, and work in tiles of 128."""
    return -(-size // 128) * 128


def cosines(X: Array) -> Array:
    K = X @ X.T
    K.ravel()[:: len(X) + 1] = 1.0
    return K


def products(X: Array, W: Array) -> Array:
    return X @ W.T


def rectify(products: Array, kink: Array, degree: int) -> Array:
    products *= products > kink
    if degree > 2:
        products **= degree - 1
    products *= degree
    return products


def kernel_matrix(X: Array, Y: Array, K: Array, degree: int) -> Array:
    """Y must be X: tiles are for the CPU."""
    K = cp.ascontiguousarray(K[: len(X), : len(X)])
    (m, d), out = map(np.int64, X.shape), cp.zeros(K.shape)
    arguments = K.ravel(), cp.asarray(np.array(ARCCOS)), X.ravel(), m, d, out.ravel()
    kernels.kernel_entries(degree)((len(X),), (THREADS,), arguments)
    return out


def pair_sum(U: Array, weight: Array, degree: int, start: int) -> float:
    n, d = U.shape
    fused = d if d <= _FUSE_UP_TO else 0
    height, width = (32 * PAIR_ROWS, SCRATCH // 32) if fused else (8 * PAIR_ROWS, SCRATCH // (8 * PAIR_ROWS))
    terms, coefficients, total = kernels.pair_terms(degree, fused), cp.asarray(np.array(ARCCOS)), cp.zeros(())
    for top in range(start, n, height):
        bottom = min(top + height, n)
        for left in range(0, bottom, width):
            right = min(left + width, bottom)
            tile = weight if fused else (U[top:bottom] @ U[left:right].T).ravel()
            grid = -(-(right - left) // THREADS), -(-(bottom - top) // PAIR_ROWS)
            sums, sizes = cp.empty(grid[1] * (right - left)), map(np.int64, (d, top, bottom, left, right))
            terms(grid, (THREADS,), (U.ravel(), weight, coefficients, tile, *sizes, sums))
            total += sums.sum()
    return float(total)


def add_outer(total: Array, F: Array) -> None:
    F, one = cp.ascontiguousarray(F), _ONE.ctypes.data
    m, k = F.shape
    cublas.dsyrk(_blas(), _UPPER, _TURNED, m, k, one, F.data.ptr, k, one, total.data.ptr, m)


def weigh(K: Array, total: Array, divisor: float, out: Array) -> Array:
    sizes = [np.int64(len(A)) for A in (K, total, out)]
    arguments = K.ravel(), sizes[0], total.ravel(), sizes[1], np.float64(divisor), sizes[2], out.ravel()
    kernels.weigh_entries((len(out),), (THREADS,), arguments)
    return out


def cholesky(A: Array, m: int) -> tuple[Array, int]:
    """The factor here is L⁻¹: a card is slow at triangular solves with one vector, and quick at products."""
    L, failed = A[:m, :m].copy(), cp.zeros(1, np.int32)
    handle = cp.cuda.device.get_cusolver_handle()
    work = cp.empty(cusolver.dpotrf_bufferSize(handle, _UPPER, m, L.data.ptr, m))
    cusolver.dpotrf(handle, _UPPER, m, L.data.ptr, m, work.data.ptr, work.size, failed.data.ptr)
    if row := failed.item():
        del L
        return cholesky(A, row - 1) if row > 1 else (A, 0)
    inverse = cp.eye(m)
    for top in range(0, m, step := max(1024, m // 8)):  # rows of L⁻¹ need only the leading block above them
        rows = min(step, m - top)
        sides = cublas.CUBLAS_SIDE_LEFT, _UPPER, _PLAIN, cublas.CUBLAS_DIAG_NON_UNIT
        cublas.dtrsm(_blas(), *sides, top + rows, rows, _ONE.ctypes.data, L.data.ptr, m, inverse[top:].data.ptr, m)
    return inverse, m


def is_definite(A: Array) -> bool:
    return cholesky(A, len(A))[1] == len(A)


def eigenvalues(A: Array, m: int) -> np.ndarray:
    return to_host(cp.linalg.eigvalsh(A[:m, :m]))


def _products(A: Array, turns: tuple[int, ...], v: np.ndarray) -> np.ndarray:
    m, x = len(v), cp.asarray(v)
    for turn in turns:
        y = cp.empty(m)
        cublas.dgemv(
            _blas(), turn, m, m, _ONE.ctypes.data, A.data.ptr, len(A), x.data.ptr, 1, _ZERO.ctypes.data, y.data.ptr, 1
        )
        x = y
    return x.get()


def multiplier(A: Array, m: int) -> Callable[[np.ndarray], np.ndarray]:
    return partial(_products, A, (_TURNED,))


def solver(L: Array, m: int) -> Callable[[np.ndarray], np.ndarray]:
    return partial(_products, L, (_TURNED, _PLAIN))


def add_products(counts: Array, A: Array, B: Array) -> None:
    """Add ABᵀ, for 8-bit rows, to the top left of the int32 `counts`."""
    one, width = _INTEGER_ONE.ctypes.data, A.shape[1]
    cublas.gemmEx(
        _blas(), _TURNED, _PLAIN, len(B), len(A), width,
        one, B.data.ptr, _INT8, width, A.data.ptr, _INT8, width,
        one, counts.data.ptr, _INT32, counts.shape[1],
        cublas.CUBLAS_COMPUTE_32I, cublas.CUBLAS_GEMM_DEFAULT,
    )  # fmt: skip


class Panel:
    """The inputs, with zero rows to fill the last tile."""

    def __init__(self, X: Array, cosines: Callable[[], Array], keep_signs: bool = False) -> None:
        self.m, self.X = len(X), cp.zeros((_round_up(len(X)), X.shape[1]))
        self.X[: self.m] = X


class Counter:
    """Counts a panel's co-activations with itself on the tensor cores: 8-bit products, summed in 32 bits."""

    def __init__(self, rows: Panel, columns: Panel, totals: list[Array]) -> None:
        self._inputs, self._totals, size = rows, totals, len(rows.X)
        self._counts = cp.zeros((size, size), np.int32)
        self.batch = _round_up(min(max(4096, 4 * SCRATCH // size), 32768))

    def add(self, W: Array, lengths: Array, unless_kinked: bool) -> bool:
        m, X, n = self._inputs.m, self._inputs.X, len(W)
        (size, d), width = X.shape, _round_up(n)
        padded, active = cp.zeros((width, d)), cp.empty((size, width), bool)
        padded[:n] = W / lengths[:, None]
        for top in range(0, size, step := max(128, SCRATCH // width // 128 * 128)):
            products = X[top : top + step] @ padded.T  # in float64, so no sign is in doubt
            if unless_kinked and (abs(products[: m - top, :n]) <= d * EPS).any():
                return False
            cp.greater(products, d * EPS, out=active[top : top + step])
        for top in range(0, size, step := max(1024, _round_up(size // 10))):  # panels, to skip the upper triangle
            add_products(self._counts[top:], active[top : top + step], active[: top + step])
        return True

    def finish(self) -> None:
        for total in self._totals:
            total += self._counts[: len(total), : len(total)]
