"""Between the tasks and the store: kept arrays go out, and results come in."""

import time
from collections.abc import Callable

import numpy as np

from ..laws.kept import Kept
from ..quantities.problem import Problem
from ..schedule.jobs import Job, inputs_keys, weights_keys
from ..store.writer import PRECISION, Writer
from .messages import Results

_FLUSH_EVERY = 2.0  # seconds


class Recorder:
    """`advance` is told the estimated seconds of each piece of work that ends."""

    def __init__(self, problem: Problem, writer: Writer, advance: Callable[[float], None]) -> None:
        self.problem, self.writer, self.advance = problem, writer, advance
        self._next_flush = time.monotonic() + _FLUSH_EVERY

    def kept(self, jobs: list[Job]) -> Kept:
        """The sampled inputs of these jobs, and those of their weights that the store already has."""
        keys = weights_keys(self.problem, jobs) | inputs_keys(self.problem, jobs)
        stored = {key: self.writer.store.array(key) for key in keys}
        return {key: array for key, array in stored.items() if array is not None}

    def record(self, results: Results, precision: float = PRECISION) -> None:
        for key, W in results.weights.items():
            self.writer.keep(key, W)
        for name, (cells, values) in results.values.items():
            self.writer.put(name, np.array(cells), values, precision)
        for cell, reason in results.failures.items():
            self.writer.fail(cell, reason)

    def flush_if_due(self) -> None:
        """Write what has been recorded, but spend at most a sixth of the time on that."""
        started = time.monotonic()
        if started > self._next_flush:
            self.writer.flush()
            self._next_flush = time.monotonic() + max(_FLUSH_EVERY, 5 * (time.monotonic() - started))
