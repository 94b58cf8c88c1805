"""Feeding a cluster with graphs, and the store with what comes back."""

import pickle
import queue
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

import dask
import numpy as np
from distributed import Client, Future, KilledWorker

from ..quantities.problem import Problem
from ..store.writer import Writer
from . import graph
from .messages import Context, Results
from .sizing import Fit
from .split import Batch, Spread, units
from .work import Job, arrange

_FLUSH_EVERY = 2.0  # seconds


class Driver:
    """Runs units on a client. `advance` is told the estimated seconds of each piece of work that ends."""

    def __init__(
        self, client: Client, problem: Problem, fitted: Fit, writer: Writer, advance: Callable[[float], None]
    ) -> None:
        self._client, self._problem, self._fit, self._writer, self._advance = (
            client,
            problem,
            fitted,
            writer,
            advance,
        )
        self._topic = f"gramsweep-{uuid.uuid4().hex}"
        self._inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._running: dict[Future, graph.Output] = {}
        self._next_flush = time.monotonic() + _FLUSH_EVERY

    def run(self) -> None:
        client = self._client
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1PB"}):
            self._context: Any = Context(self._problem, self._fit.budget, self._topic)
            if self._problem.carried:
                # Files' data goes to each worker once: as a task, so that it outlives the workers that hold it.
                self._context = client.submit(graph.call, "identity", self._context, pure=False)
            client.subscribe_topic(self._topic, lambda event: self._inbox.put(pickle.loads(event[1])))
            try:
                for jobs, _ in self._execute(self._fit.units):
                    self._retry(jobs)
            finally:
                self._writer.flush()
                if client.status == "running":
                    client.cancel(list(self._running))
                    client.unsubscribe_topic(self._topic)

    def _execute(self, todo: Iterable[Batch | Spread]) -> list[tuple[list[Job], Exception]]:
        """Run units, a few per worker at a time. Return the jobs of the tasks that did not come back."""
        waiting, order = deque(todo), 0
        lost: list[tuple[list[Job], Exception]] = []
        while waiting or self._running:
            # Parts of a sum count double: their cell waits on the last of them, so nothing should get ahead.
            while waiting and sum(1 if output.jobs else 2 for output in self._running.values()) < 2 * self._fit.slots:
                self._submit(waiting.popleft(), priority=(order := order - 1))
            try:
                message = self._inbox.get(timeout=0.5)
            except queue.Empty:
                message = None
            if isinstance(message, Results):
                self._record(message)
            elif message is not None:
                output = self._running.pop(message)
                try:
                    if output.jobs:  # a part's result stays on the workers, and its error reaches its cell
                        self._record(message.result())
                except Exception as error:
                    if self._client.status != "running":
                        raise ConnectionError("lost the Dask scheduler") from error
                    if message.status == "finished":  # so the fault is the store's
                        raise
                    lost.append((output.jobs, error))
                else:
                    self._advance(output.seconds)
                message.release()
            if (now := time.monotonic()) > self._next_flush:
                self._writer.flush()
                self._next_flush = time.monotonic() + max(_FLUSH_EVERY, 5 * (time.monotonic() - now))
        return lost

    def _submit(self, unit: Batch | Spread, priority: int) -> None:
        stored = {key: self._writer.store.weights(key) for key in graph.whole_weights(self._problem, unit.jobs)}
        built = graph.build(self._problem, self._context, unit, {k: W for k, W in stored.items() if W is not None})
        futures = self._client.get(built.tasks, list(built.outputs), sync=False, priority=priority)
        for future, output in zip(futures, built.outputs.values(), strict=True):
            self._running[future] = output
            future.add_done_callback(self._inbox.put)

    def _record(self, results: Results) -> None:
        for key, W in results.weights.items():
            self._writer.keep(key, W)
        for name, (cells, values) in results.values.items():
            self._writer.put(name, np.array(cells), values)
        for cell, reason in results.failures.items():
            self._writer.fail(cell, reason)

    def _retry(self, jobs: list[Job]) -> None:
        """A dying worker takes innocent cells with it. Run suspects with nothing beside them, and halve
        them until the one to blame stands alone."""
        lost = self._execute(units(self._problem, jobs, self._fit.slots))
        if not lost:
            return
        job, cells = jobs[0], jobs[0].work.cells
        if len(jobs) > 1:
            halves = [jobs[: len(jobs) // 2], jobs[len(jobs) // 2 :]]
        elif len(cells) > 1:
            parts = cells[: len(cells) // 2], cells[len(cells) // 2 :]
            halves = [[job._replace(work=arrange(self._problem, job.work.d, part))] for part in parts]
        else:
            error, halves = lost[0][1], []
            died = isinstance(error, KilledWorker)
            reason = "its worker died, perhaps out of memory" if died else f"{type(error).__name__}: {error}"
            self._writer.fail(job.base + cells[0].offset, reason)
        for half in halves:
            self._retry(half)
