"""How numba kernels are compiled, cached and typed.

Importing a module of kernels loads them, which takes about half a second. So whatever the driver
imports to plan a sweep must import such modules inside the functions that call them.
"""

import os
from collections.abc import Callable
from typing import Any

import numba
from filelock import FileLock
from numba import types

# Reordering sums is what lets loops vectorise. NaN, infinity and subnormals keep their meaning.
REORDER = {"reassoc", "contract", "nsz"}


def reads(dtype: Any, ndim: int) -> Any:
    """The type of a C-contiguous argument that a kernel only reads."""
    return types.Array(dtype, ndim, "C", readonly=True)


def writes(dtype: Any, ndim: int) -> Any:
    """The type of a C-contiguous argument that a kernel writes."""
    return types.Array(dtype, ndim, "C")


def kernel(*argument_types: Any, reorder: bool = False) -> Callable[[Callable[..., Any]], Any]:
    """Compile a function for one signature, releasing the GIL.

    numba's disk cache has no lock, and a race for it can leave code filed under the wrong key,
    so loading and saving happen under ours.
    """

    def compile_now(function: Callable[..., Any]) -> Any:
        options: dict[str, Any] = {"fastmath": REORDER if reorder else False, "error_model": "numpy"}
        dispatcher: Any = numba.njit(cache=True, nogil=True, **options)(function)
        with FileLock(os.path.join(dispatcher.stats.cache_path, "compile.lock")):
            dispatcher.compile(argument_types)
        dispatcher.disable_compile()
        return dispatcher

    return compile_now


def helper(function: Callable[..., Any]) -> Any:
    """Make a function callable from kernels. It is compiled, and cached, as part of its callers."""
    return numba.njit(error_model="numpy", forceinline=True)(function)
