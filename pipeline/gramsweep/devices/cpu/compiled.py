"""How numba kernels are typed, compiled on first use, and cached."""

import hashlib
import os
import threading
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, update_wrapper
from pathlib import Path
from typing import Any

import numba
from filelock import FileLock
from numba import extending, types

# Reordering sums is what lets loops vectorise. NaN, infinity and subnormals keep their meaning.
_REORDER = {"reassoc", "contract", "nsz"}
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}  # each wrapper takes time to compile
_compiling = threading.RLock()


def reads(dtype: Any, ndim: int) -> Any:
    """The type of a C-contiguous argument that a kernel only reads."""
    return types.Array(dtype, ndim, "C", readonly=True)


def writes(dtype: Any, ndim: int) -> Any:
    """The type of a C-contiguous argument that a kernel writes."""
    return types.Array(dtype, ndim, "C")


def _sources_digest() -> str:
    """Of every file that can end up in a kernel's machine code."""
    folder = Path(__file__).parent
    files = [*sorted(folder.glob("*.py")), folder.parent / "constants.py"]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


_DIGEST_AT_IMPORT = _sources_digest()


@cache
def _cache_lock(folder: str, process: int) -> FileLock:
    """One for each process: a kernel takes it again to compile those that it calls, and a fork cannot inherit it."""
    return FileLock(os.path.join(folder, "compile.lock"))


class CompiledFunction:
    """A function that is compiled for one signature when it is first called, and then releases the GIL."""

    def __init__(self, function: Callable[..., Any], signature: tuple[Any, ...], reorder: bool) -> None:
        self._function, self._signature, self._reorder = function, signature, reorder
        self._dispatcher: Any = None
        update_wrapper(self, function)

    def __call__(self, *arguments: Any) -> Any:
        return (self._dispatcher or self.compiled())(*arguments)

    def compiled(self) -> Any:
        with _compiling:
            if self._dispatcher is None:
                # numba names a cache file after the function, and dates it by that function's file alone. With the
                # digest in the name, a change to any function that it calls leaves no stale machine code in use.
                self._function.__qualname__ = f"{self._function.__name__}_{_DIGEST_AT_IMPORT}"
                cached = _sources_digest() == _DIGEST_AT_IMPORT  # if not, no digest describes this process's code
                options: dict[str, Any] = _OPTIONS | {"fastmath": _REORDER if self._reorder else False}
                dispatcher: Any = numba.njit(cache=cached, nogil=True, **options)(self._function)
                # numba's cache has no lock of its own, and a race for it can file code under the wrong key.
                with _cache_lock(dispatcher.stats.cache_path, os.getpid()) if cached else nullcontext():
                    dispatcher.compile(self._signature)
                dispatcher.disable_compile()
                self._dispatcher = dispatcher
        return self._dispatcher


@extending.typeof_impl.register(CompiledFunction)
def _called_from_a_kernel(function: CompiledFunction, context: Any) -> Any:
    return numba.typeof(function.compiled())


def kernel(*signature: Any, reorder: bool = False) -> Callable[[Callable[..., Any]], CompiledFunction]:
    """Declare a compiled function by the types of its arguments. With `reorder`, its sums may be reordered."""
    return lambda function: CompiledFunction(function, signature, reorder)


def helper(function: Callable[..., Any]) -> Any:
    """Make a function callable from kernels. It is compiled, and cached, as part of its callers."""
    return extending.register_jitable(**_OPTIONS, forceinline=True)(function)
