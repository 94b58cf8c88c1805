"""Matrix products that are repeated on the same buffers, with their BLAS arguments packed once.

Unlike NumPy's, these add to their result and can leave half of a symmetric matrix alone. They release the GIL.
Matrices are row-major, all float32 or all float64, and may be blocks of larger ones.
"""

import ctypes
from collections.abc import Callable
from functools import partial

import numpy as np
from numba.extending import get_cython_function_address

Call = Callable[[], None]


def _packed(name: str, *arguments: bytes | int | float | np.ndarray) -> Call:
    """The last argument is the result. Each matrix is followed by its stride."""
    single = np.asarray(arguments[-1]).dtype == np.float32
    address = get_cython_function_address("scipy.linalg.cython_blas", ("s" if single else "d") + name)
    packed: list[object] = []
    for value in arguments:
        if isinstance(value, np.ndarray):
            stride = max(value.strides[0] // value.itemsize, value.shape[1])
            packed += [value.ctypes.data_as(ctypes.c_void_p), ctypes.byref(ctypes.c_int(stride))]  # keeps it alive
        elif isinstance(value, float):
            packed.append(ctypes.byref((ctypes.c_float if single else ctypes.c_double)(value)))
        else:
            packed.append(value if isinstance(value, bytes) else ctypes.byref(ctypes.c_int(value)))
    return partial(ctypes.CFUNCTYPE(None)(address), *packed)


def product(A: np.ndarray, B: np.ndarray, out: np.ndarray, transpose: str = "NN", add: bool = False) -> Call:
    """A call that writes or adds AB to `out`. A factor whose letter is T is transposed first."""
    first, second = (letter.encode() for letter in transpose)
    inner = A.shape[first == b"N"]
    return _packed("gemm", second, first, out.shape[1], len(out), inner, 1.0, B, A, float(add), out)


def square(A: np.ndarray, out: np.ndarray) -> Call:
    """A call that writes AᵀA to the lower triangle of `out`."""
    return _packed("syrk", b"U", b"N", A.shape[1], len(A), 1.0, A, 0.0, out)


def add_symmetric(A: np.ndarray, S: np.ndarray, out: np.ndarray) -> Call:
    """A call that adds AS to `out`, reading the lower triangle of the symmetric S."""
    return _packed("symm", b"L", b"U", out.shape[1], len(out), 1.0, S, A, 1.0, out)
