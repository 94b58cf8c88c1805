"""SciPy's BLAS and LAPACK, called in place and without the GIL.

SciPy's Python wrappers hold the GIL, which silences a Dask worker for the length of a factorisation.
NumPy's copy their arguments, and do not say where a Cholesky factorisation broke down.
Arrays here are row-major, so Fortran's upper triangle is our lower.
"""

import ctypes
from collections.abc import Callable

import numpy as np
from numba import float64
from numba.extending import get_cython_function_address

from .compiled import kernel, reads
from .dense import copy_lower


def _routine(library: str, name: str) -> Callable[..., int]:
    """Wrap a routine that takes bytes, ints, floats and arrays. LAPACK's return their `info`."""
    call = ctypes.CFUNCTYPE(None)(get_cython_function_address(f"scipy.linalg.cython_{library}", name))

    def pointer(value: bytes | int | float | np.ndarray) -> object:
        if isinstance(value, np.ndarray):
            return ctypes.c_void_p(value.ctypes.data)
        if isinstance(value, bytes):
            return value
        return ctypes.byref(ctypes.c_int(value) if isinstance(value, int) else ctypes.c_double(value))

    def routine(*arguments: bytes | int | float | np.ndarray) -> int:
        info = ctypes.c_int(0)
        call(*map(pointer, arguments), *([ctypes.byref(info)] if library == "lapack" else []))
        return info.value

    return routine


_potrf, _sygst, _sterf, _geqrt = (_routine("lapack", name) for name in ("dpotrf", "dsygst", "dsterf", "dgeqrt"))
_syrk, _symm, _syr2k, _gemm, _trsm = (_routine("blas", name) for name in ("dsyrk", "dsymm", "dsyr2k", "dgemm", "dtrsm"))

# On several threads, OpenBLAS's dsyrk and dpotrf overrun a buffer and crash from about 16,000 rows
# (https://github.com/numpy/numpy/issues/19685). So they are given at most this many.
PANEL = 4096


def _lower(A: np.ndarray, m: int) -> np.ndarray:
    copy_lower(A, out := np.zeros((m, m)))
    return out


def tridiagonal_eigenvalues(diagonal: np.ndarray, below: np.ndarray) -> np.ndarray:
    """Ascending, or not finite if the matrix is not. Both arguments are overwritten."""
    if np.isfinite(diagonal).all() and _sterf(len(diagonal), diagonal, below):
        raise np.linalg.LinAlgError("the eigenvalues did not converge")
    return diagonal


def reduce_to_band(A: np.ndarray, b: int) -> None:
    """Make the b entries right of each diagonal one those of a similar, banded matrix. A's upper triangle is used."""
    (m, stride), work = A.shape, np.empty(b * b)
    for top in range(0, m - b - 1, b):
        panel, rest, size = A[top : top + b, top + b : m], A[top + b :, top + b :], m - top - b
        T, Y = np.zeros((count := min(b, size), count)), np.empty((count, size))
        _geqrt(size, b, count, panel, stride, T, count, work)  # the reflectors together are I − VᵀTV
        V = panel[:count].copy()
        V[:, :count] = np.triu(V[:, :count], 1) + np.eye(count)
        _symm(b"L", b"L", size, count, 1.0, rest, stride, V, size, 0.0, Y, size)
        _syr2k(b"L", b"N", size, count, -1.0, V, size, _partners(V, T, Y), size, 1.0, rest, stride)


@kernel(reads(float64, 2), reads(float64, 2), reads(float64, 2))
def _partners(V: np.ndarray, T: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """Given Y = VA, the W for which reflecting A on both sides gives A − VᵀW − WᵀV. Compiled, to keep to one BLAS."""
    W = T @ Y
    return W - (T @ (V @ W.T) / 2) @ V


def cholesky(A: np.ndarray, m: int) -> tuple[np.ndarray, int]:
    """Factor A[:m, :m] = LLᵀ. Return L, in a lower triangle, and how many leading rows of it are valid."""
    L = _lower(A, m)
    for top in range(0, m, PANEL):
        height, left, corner = min(PANEL, m - top), L[top:], L[top:, top:]
        if top:
            _trsm(b"L", b"U", b"T", b"N", top, height, 1.0, L, m, left, m)
            _syrk(b"U", b"T", height, top, -1.0, left, m, 1.0, corner, m)
        if failed := _potrf(b"U", height, corner, m):
            # LAPACK does not promise that a failed call leaves the rows before the failure finished.
            del L, left, corner
            return cholesky(A, top + failed - 1)
    return L, m


def whiten(A: np.ndarray, L: np.ndarray, m: int) -> np.ndarray:
    """L⁻¹AL⁻ᵀ in a lower triangle, for the leading blocks of symmetric A and of a Cholesky factor."""
    out = _lower(A, m)
    _sygst(1, b"U", m, out, m, L, len(L))
    return out


def add_outer(total: np.ndarray, F: np.ndarray) -> None:
    """Add FFᵀ to the lower triangle of the C-contiguous `total`."""
    F = np.ascontiguousarray(F)
    (m, width), stride = F.shape, len(total)
    for top in range(0, m, PANEL):
        rows = F[top : top + PANEL]
        _syrk(b"U", b"T", len(rows), width, 1.0, rows, width, 1.0, total[top:, top:], stride)
        if top:
            _gemm(b"T", b"N", top, len(rows), width, 1.0, F, width, rows, width, 1.0, total[top:], stride)
