"""Sharing a worker's cores and memory among the tasks that run on its threads."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (so that its BLAS is loaded before we look for libraries to limit)
from threadpoolctl import ThreadpoolController

from .messages import Budget

_changed = threading.Condition()
_running: list[float] = []
_limits: list[Any] = []
_controller = cache(ThreadpoolController)


@contextmanager
def share(budget: Budget, memory: float) -> Iterator[None]:
    """Wait until `memory` is free, and hold BLAS to its share of the cores.

    BLAS's thread count belongs to the process, so the first task in sets it and the last out restores it.
    """
    with _changed:
        _changed.wait_for(lambda: not _running or sum(_running) + memory <= budget.memory)
        if not _running:
            _limits.append(_controller().limit(limits=budget.threads))
        _running.append(memory)
    try:
        yield
    finally:
        with _changed:
            _running.remove(memory)
            if not _running:
                _limits.pop().restore_original_limits()
            _changed.notify_all()
