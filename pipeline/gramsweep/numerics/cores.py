"""How many cores the CPU's work may take: as many as BLAS is allowed, by the user or by a worker's budget."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (so that its BLAS is loaded before we look for libraries)
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
libraries = cache(ThreadpoolController)


def blas_threads() -> int:
    return min((library.num_threads or 1 for library in libraries().lib_controllers), default=1)


def side_by_side(function: Callable[[Any], T], parts: Iterable[Any]) -> list[T]:
    """Apply a function to each part on a thread of its own, while BLAS keeps to one."""
    parts = list(parts)
    if len(parts) == 1:
        return [function(parts[0])]
    with libraries().limit(limits=1), ThreadPoolExecutor(len(parts)) as pool:
        return list(pool.map(function, parts))
