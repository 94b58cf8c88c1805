"""Between the tasks and the store: kept arrays go out, and results come in."""

import time
from collections.abc import Callable

import numpy as np

from ..laws.kept import Kept, KeptKey
from ..quantities.problem import Problem
from ..schedule.jobs import Job, checkpoint_keys, inputs_keys, weights_keys
from ..store.writer import PRECISION, Writer
from ..sweep.networks import Loaders
from .messages import Results

_FLUSH_EVERY = 2.0  # seconds


class Recorder:
    """`advance` is told the estimated seconds of each piece of work that ends."""

    def __init__(self, problem: Problem, writer: Writer, advance: Callable[[float], None], networks: Loaders) -> None:
        self.problem, self.writer, self.advance, self._networks = problem, writer, advance, networks
        self._next_flush = time.monotonic() + _FLUSH_EVERY

    def kept(self, jobs: list[Job]) -> Kept:
        """These jobs' networks and sampled inputs, and those of their weights that the store already has."""
        keys = weights_keys(self.problem, jobs) | inputs_keys(self.problem, jobs)
        stored = {key: self.writer.store.array(key) for key in keys}
        networks: Kept = {key: self._networks[key]() for key in checkpoint_keys(self.problem, jobs)}
        return networks | {key: array for key, array in stored.items() if array is not None}

    def record(self, results: Results, precision: float = PRECISION) -> None:
        for key, W in results.weights.items():
            self.writer.keep(KeptKey(*key), W)  # Dask makes plain tuples of a dict's keys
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
