"""SciPy's BLAS and LAPACK, called in place and without the GIL.

SciPy's Python wrappers hold the GIL, which silences a Dask worker for the length of a factorisation.
NumPy's copy their arguments, and do not say where a Cholesky factorisation broke down.
Arrays here are row-major, so Fortran's upper triangle is our lower.
"""

import ctypes
from collections.abc import Callable
from functools import partial

import numpy as np
from numba.extending import get_cython_function_address
from scipy.linalg import cython_lapack

from .dense import copy_lower, mirror


def _wrap(call: Callable[..., object], has_info: bool) -> Callable[..., int]:
    """Wrap a routine that takes bytes, ints, floats and arrays. LAPACK's return their `info`."""

    def pointer(value: bytes | int | float | np.ndarray) -> object:
        if isinstance(value, np.ndarray):
            return ctypes.c_void_p(value.ctypes.data)
        if isinstance(value, bytes):
            return value
        return ctypes.byref(ctypes.c_int(value) if isinstance(value, int) else ctypes.c_double(value))

    def routine(*arguments: bytes | int | float | np.ndarray) -> int:
        info = ctypes.c_int(0)
        call(*map(pointer, arguments), *([ctypes.byref(info)] if has_info else []))
        return info.value

    return routine


def _routine(library: str, name: str) -> Callable[..., int]:
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    return _wrap(ctypes.CFUNCTYPE(None)(address), library == "lapack")


_potrf, _sygst, _sterf = (_routine("lapack", name) for name in ("dpotrf", "dsygst", "dsterf"))
_syrk = _routine("blas", "dsyrk")
# SciPy does not wrap the two-stage driver. The OpenBLAS of its wheels has it, under SciPy's prefix.
_two_stage = getattr(ctypes.CDLL(cython_lapack.__file__), "scipy_dsyev_2stage_", None)


def _lower(A: np.ndarray, m: int) -> np.ndarray:
    copy_lower(A, out := np.zeros((m, m)))
    return out


def _converged(values: np.ndarray, info: int) -> np.ndarray:
    if info:
        raise np.linalg.LinAlgError("the eigenvalues did not converge")
    return values


def tridiagonal_eigenvalues(diagonal: np.ndarray, below: np.ndarray) -> np.ndarray:
    """Ascending. Both arguments are overwritten."""
    return _converged(diagonal, _sterf(len(diagonal), diagonal, below))


def eigenvalues(A: np.ndarray, m: int) -> np.ndarray:
    """Those of a large leading block, ascending, from its lower triangle."""
    if _two_stage is None:
        return np.linalg.eigvalsh(A[:m, :m])
    A, values, size = _lower(A, m), np.empty(m), np.empty(1)
    mirror(A)  # LAPACK is faster on the other triangle
    solve = partial(_wrap(_two_stage, True), b"N", b"L", len(A), A, len(A), values)
    solve(size, -1)
    return _converged(values, solve(np.empty(int(size[0])), int(size[0])))


def cholesky(A: np.ndarray, m: int) -> tuple[np.ndarray, int]:
    """Factor A[:m, :m] = LLᵀ. Return L, in a lower triangle, and how many leading rows of it are valid."""
    L = _lower(A, m)
    failed = _potrf(b"U", m, L, m)
    if not failed:
        return L, m
    # LAPACK does not promise that a failed call leaves the rows before the failure finished.
    return cholesky(A, failed - 1) if failed > 1 else (L, 0)


def whiten(A: np.ndarray, L: np.ndarray, m: int) -> np.ndarray:
    """L⁻¹AL⁻ᵀ in a lower triangle, for the leading blocks of symmetric A and of a Cholesky factor."""
    out = _lower(A, m)
    _sygst(1, b"U", m, out, m, L, len(L))
    return out


def add_outer(total: np.ndarray, F: np.ndarray) -> None:
    """Add FFᵀ to the lower triangle of the C-contiguous `total`."""
    F = np.ascontiguousarray(F)
    _syrk(b"U", b"T", len(F), F.shape[1], 1.0, F, F.shape[1], 1.0, total, len(total))
