"""SciPy's BLAS and LAPACK, called in place and without the GIL.

SciPy's Python wrappers hold the GIL, which silences a Dask worker for the length of a factorisation. NumPy's copy
their arguments, cannot add to a result, and do not say where a Cholesky factorisation broke down.
Arrays here are row-major, so Fortran's upper triangle is our lower. They may be blocks of larger arrays.
"""

import ctypes
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from .dense import copy_lower
from .simd import aligned

Call = Callable[[], None]

# On several threads, OpenBLAS's dsyrk and dpotrf overrun a buffer and crash from about 16,000 rows
# (https://github.com/numpy/numpy/issues/19685). So they are given at most this many.
PANEL = 4096


@cache
def _routine(library: str, name: str) -> Any:
    return ctypes.CFUNCTYPE(None)(get_cython_function_address(f"scipy.linalg.cython_{library}", name))


def bound_call(library: str, name: str, *arguments: Any) -> Call:
    """A routine with its arguments packed, ready to be called any number of times.

    The arrays' type gives the routine's first letter, and each matrix is followed by its stride.
    """
    single = next(value for value in arguments if isinstance(value, np.ndarray)).dtype == np.float32
    packed: list[object] = []
    for value in arguments:
        if isinstance(value, np.ndarray):
            packed.append(ctypes.c_void_p(value.ctypes.data))
            if value.ndim == 2:
                packed.append(ctypes.byref(ctypes.c_int(max(value.strides[0] // value.itemsize, value.shape[1], 1))))
        elif isinstance(value, float):
            packed.append(ctypes.byref((ctypes.c_float if single else ctypes.c_double)(value)))
        else:
            packed.append(value if isinstance(value, bytes) else ctypes.byref(ctypes.c_int(value)))
    call: Any = partial(_routine(library, ("s" if single else "d") + name), *packed)
    call.arguments = arguments  # so that the arrays live as long as the pointers to them
    return call


def call_blas(name: str, *arguments: Any) -> None:
    bound_call("blas", name, *arguments)()


def call_lapack(name: str, *arguments: Any) -> int:
    """Returns the routine's `info`."""
    info = np.zeros(1, np.intc)
    bound_call("lapack", name, *arguments, info)()
    return int(info[0])


def product(A: np.ndarray, B: np.ndarray, out: np.ndarray, transpose: str = "NN", add: bool = False) -> Call:
    """A call that writes or adds AB to `out`. A factor whose letter is T is transposed first."""
    first, second = (letter.encode() for letter in transpose)
    inner = A.shape[first == b"N"]
    return bound_call("blas", "gemm", second, first, out.shape[1], len(out), inner, 1.0, B, A, float(add), out)


def products(X: np.ndarray, W: np.ndarray) -> np.ndarray:
    """XWᵀ by SciPy's BLAS. NumPy has a copy of its own, whose idle threads would spin against this one's."""
    assert X.shape[1] == W.shape[1]
    out = np.empty((len(X), len(W)))
    product(np.ascontiguousarray(X, float), np.ascontiguousarray(W, float), out, "NT")()
    return out


def square(A: np.ndarray, out: np.ndarray) -> Call:
    """A call that writes AᵀA to the lower triangle of `out`."""
    return bound_call("blas", "syrk", b"U", b"N", A.shape[1], len(A), 1.0, A, 0.0, out)


def add_symmetric(A: np.ndarray, S: np.ndarray, out: np.ndarray) -> Call:
    """A call that adds AS to `out`, reading the lower triangle of the symmetric S."""
    return bound_call("blas", "symm", b"L", b"U", out.shape[1], len(out), 1.0, S, A, 1.0, out)


def _lower(A: np.ndarray, m: int) -> np.ndarray:
    out = aligned(m, m, dtype=float)
    copy_lower(A, out)
    return out


def _factor(L: np.ndarray) -> int:
    """Replace a lower triangle by its Cholesky factor. Return how many leading rows could have one."""
    for top in range(0, len(L), PANEL):
        height, left, corner = min(PANEL, len(L) - top), L[top:], L[top:, top:]
        if top:
            call_blas("trsm", b"L", b"U", b"T", b"N", top, height, 1.0, L, left)
            call_blas("syrk", b"U", b"T", height, top, -1.0, left, 1.0, corner)
        if failed := call_lapack("potrf", b"U", height, corner):
            return top + failed - 1
    return len(L)


def is_definite(A: np.ndarray) -> bool:
    return _factor(A) == len(A)


def cholesky(A: np.ndarray, m: int, shift: float = 0.0) -> tuple[np.ndarray, int]:
    """Factor A[:m, :m] + shift·I = LLᵀ. Return L, in a lower triangle, and how many leading rows of it are valid."""
    L = _lower(A, m)
    if shift:
        L.ravel()[:: m + 1] += shift
    if (valid := _factor(L)) < m:
        del L  # LAPACK does not promise that a failed call leaves the rows before the failure finished
        return cholesky(A, valid, shift)
    return L, m


def substitute(L: np.ndarray, V: np.ndarray, transposed: bool = False) -> None:
    """Replace each row v of V by L⁻¹v, or by L⁻ᵀv, for the leading block of L that fits it."""
    call_blas("trsm", b"L", b"U", b"N" if transposed else b"T", b"N", V.shape[1], len(V), 1.0, L, V)


def invert_factor(L: np.ndarray, m: int) -> None:
    """Replace the leading block of a Cholesky factor by its inverse."""
    call_lapack("trtri", b"U", b"N", m, L)


def eigenvalues(A: np.ndarray, m: int) -> np.ndarray:
    """Those of the symmetric A[:m, :m], ascending, from its lower triangle."""
    values, work = np.empty(m), np.empty(66 * m)
    if call_lapack("syev", b"N", b"U", m, _lower(A, m), values, work, len(work)):
        raise np.linalg.LinAlgError("the eigenvalues did not converge")
    return values


def whiten(A: np.ndarray, L: np.ndarray, m: int) -> np.ndarray:
    """L⁻¹AL⁻ᵀ in a lower triangle, for the leading blocks of symmetric A and of a Cholesky factor."""
    out = _lower(A, m)
    call_lapack("sygst", 1, b"U", m, out, L)
    return out


def add_outer(total: np.ndarray, F: np.ndarray, replace: bool = False) -> None:
    """Add FFᵀ to the lower triangle of `total`, or `replace` that with it."""
    F = np.ascontiguousarray(F)
    for top in range(0, len(F), PANEL):
        rows = F[top : top + PANEL]
        call_blas("syrk", b"U", b"T", len(rows), F.shape[1], 1.0, rows, float(not replace), total[top:, top:])
        if top:
            product(rows, F[:top], total[top : top + len(rows), :top], "NT", add=not replace)()


def add_products(total: np.ndarray, factors: list[np.ndarray], replace: bool = False) -> None:
    """The same for ABᵀ, in all of `total`, given [A, B]. Given [A] it is `add_outer`."""
    if len(factors) == 1:
        add_outer(total, factors[0], replace)
    else:
        A, B = map(np.ascontiguousarray, factors)
        product(A, B, total, "NT", add=not replace)()
