"""How many cores the CPU's work may take: as many as BLAS is allowed, by the user or by a worker's budget."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (so that its BLAS is loaded before we look for libraries)
from threadpoolctl import ThreadpoolController

_SHARE = 0.01  # seconds of work that are worth a thread
libraries = cache(ThreadpoolController)


def blas_threads() -> int:
    return min((library.num_threads or 1 for library in libraries().lib_controllers), default=1)


def set_blas_threads(limits: int | dict[str, int]) -> dict[str, int]:
    """Set BLAS's threads until any thread sets them again, and return the limits that undo this."""
    before = {library.prefix: library.num_threads for library in libraries().lib_controllers}
    # From threadpoolctl 3.8, the first thread to set OpenBLAS's limit owns it, and others are ignored until that
    # thread leaves a `with` block. This one holds no library, so leaving it gives up ownership and restores nothing.
    with libraries().select(user_api=[]).limit():
        libraries().limit(limits=limits)
    return before


def threads_for(seconds: float) -> int:
    """How many threads to share work of about this length on one core."""
    return 1 if seconds < 2 * _SHARE else min(blas_threads(), int(seconds / _SHARE))


def side_by_side[T](function: Callable[[Any], T], parts: Iterable[Any], threads: int) -> list[T]:
    """Apply a function to each part, in order of starting, on threads in which BLAS keeps to one."""
    if threads == 1:
        return list(map(function, parts))
    with libraries().limit(limits=1), ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, parts))
