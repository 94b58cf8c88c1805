"""SciPy's BLAS and LAPACK, called in place and without the GIL.

SciPy's Python wrappers hold the GIL, which silences a Dask worker for the length of a factorisation.
NumPy's copy their arguments, and do not say where a Cholesky factorisation broke down.
Arrays here are row-major, so Fortran's upper triangle is our lower.
"""

import ctypes
from collections.abc import Callable

import numpy as np
from numba.extending import get_cython_function_address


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


_potrf, _sygst = _routine("lapack", "dpotrf"), _routine("lapack", "dsygst")
_syrk = _routine("blas", "dsyrk")


def cholesky(A: np.ndarray) -> tuple[np.ndarray, int]:
    """Factor A = LLᵀ. Return L, in a lower triangle, and how many leading rows of it are valid."""
    L = np.array(A, order="C")
    failed = _potrf(b"U", len(L), L, len(L))
    if not failed:
        return L, len(L)
    # LAPACK does not promise that a failed call leaves the rows before the failure finished.
    return cholesky(A[: failed - 1, : failed - 1]) if failed > 1 else (L, 0)


def whiten(A: np.ndarray, L: np.ndarray) -> np.ndarray:
    """L⁻¹AL⁻ᵀ in a lower triangle, for symmetric A and a Cholesky factor at least as large."""
    out = np.array(A, order="C")
    _sygst(1, b"U", len(out), out, len(out), L, len(L))
    return out


def add_outer(total: np.ndarray, F: np.ndarray) -> None:
    """Add FFᵀ to the lower triangle of the C-contiguous `total`."""
    F = np.ascontiguousarray(F)
    _syrk(b"U", b"T", len(F), F.shape[1], 1.0, F, F.shape[1], 1.0, total, len(total))
