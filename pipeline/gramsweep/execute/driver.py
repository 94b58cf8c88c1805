"""Feeding a cluster with graphs, and the store with what comes back."""

import asyncio
import itertools
import math
import operator
import pickle
import queue
import time
import uuid
from collections.abc import Iterable
from concurrent.futures import CancelledError
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

import dask
from dask.task_spec import List, Task, TaskRef
from distributed import Future

from ..clusters.connect import LARGE_GRAPHS, Connection
from ..clusters.workers import IDENTITY, UnfitWorker
from ..errors import TooLarge
from ..schedule import tiling
from ..schedule.fit import Schedule
from ..schedule.jobs import Job
from ..schedule.split import Packed, Split, cut
from ..schedule.tiling import Tiled
from .graphs import Graph, Output, graphs_of
from .messages import Context, Results
from .pickling import pickled
from .pools import ClusterPool, send
from .recorder import Recorder
from .retry import Lost, retry
from .tasks import take_reports
from .tiled_cells import TiledProgress, run_tiled

_ASK_EVERY = 1.0  # seconds
_GONE = "the Dask scheduler went away, or cancelled this run's tasks"


class _Ended(NamedTuple):
    future: Future
    outcome: Results | BaseException | None  # a part's result stays on the workers, and its error reaches its cell


def _sealed(task: Task) -> Task:
    """The same task, unpickled only as it runs. A worker that lacks gramsweep, or a user's module, then fails it and
    lives, where it would otherwise crash on receiving it."""
    inputs = Task(None, dict, List(*(List(key, TaskRef(key)) for key in task.dependencies)))
    return Task(task.key, operator.call, Task(None, pickle.loads, pickled(task)), inputs)


class Driver:
    """Runs a schedule on a cluster."""

    def __init__(self, connection: Connection, schedule: Schedule, recorder: Recorder) -> None:
        self._connection, self._client, self._workers = connection, connection.client, connection.workers
        self._schedule, self._recorder, self._problem = schedule, recorder, recorder.problem
        forked = self._workers is None
        cards = forked and self._problem.device == "gpu"
        self._context = Context(self._problem, schedule.budget, uuid.uuid4().hex, None if forked else IDENTITY, cards)
        self._sent: Future | None = None  # the context, once it is on the cluster
        self._inbox: queue.SimpleQueue[Results | _Ended] = queue.SimpleQueue()
        self._running: dict[Future, Output] = {}
        self._carried: dict[Any, Future] = {}
        self._expected = schedule.workers  # for tiles
        self._next_ask = time.monotonic() + _ASK_EVERY

    def run(self) -> None:
        with dask.config.set(LARGE_GRAPHS):
            try:
                retry(self._execute(self._schedule.units), self._recorder, self._rerun)
                for unit in self._schedule.tiled:
                    self._run_tiled(unit)
            finally:
                try:
                    self._save()
                finally:
                    if self._client.status == "running":
                        self._client.cancel([*self._running, *self._carried.values(), *filter(None, [self._sent])])

    def _save(self) -> None:
        """Write all that has arrived."""
        for _ in range(self._inbox.qsize()):
            message = self._inbox.get()
            results = message.outcome if isinstance(message, _Ended) else message
            if isinstance(results, Results):
                self._recorder.record(results)
        self._recorder.writer.flush()

    def _slots(self, fresh: bool = False) -> int:
        return max(1, self._workers.slots(fresh)) if self._workers else self._schedule.slots

    def _slots_taken(self) -> float:
        """A part of a sum takes a whole slot: its cell waits on the last of them, so nothing should get ahead."""
        queued = 1 / self._connection.depth
        return sum(queued if output.slots is None else output.slots for output in self._running.values())

    def _execute(self, units: Iterable[Packed | Split]) -> Lost:
        """Run units, a few per worker at a time. Return the jobs of the tasks that did not come back."""
        graphs = (
            graph
            for unit in units
            for graph in graphs_of(self._problem, self._shared_context(), unit, self._recorder.kept(unit.jobs))
        )
        waiting, priorities = next(graphs, None), itertools.count(-1, -1)
        lost: Lost = []
        while waiting or self._running:
            slots = self._slots()
            while waiting and self._slots_taken() < slots:
                self._submit(waiting, next(priorities))
                waiting = next(graphs, None)
            try:
                message = self._inbox.get(timeout=0.5)
            except queue.Empty:
                message = None
            if isinstance(message, Results):
                self._recorder.record(message)
            elif message is not None:
                lost += self._end(*message)
            if time.monotonic() > self._next_ask:
                self._next_ask = math.inf
                self._client.loop.add_callback(self._ask_for_reports)  # type: ignore[union-attr]
            self._recorder.flush_if_due()
        if lost:
            self._save()
        return lost

    def _rerun(self, groups: list[list[Job]]) -> Lost:
        """Run groups of jobs side by side, and keep each group's tasks apart."""
        slots = max(1, self._schedule.slots // len(groups))
        return self._execute(unit for jobs in groups for unit in cut(self._problem, jobs, slots))

    def _end(self, future: Future, outcome: Results | BaseException | None) -> Lost:
        output = self._running.pop(future)
        if future.key not in self._carried:
            future.release()
        if isinstance(outcome, UnfitWorker):
            raise outcome
        if isinstance(outcome, CancelledError | asyncio.CancelledError):
            raise ConnectionError(_GONE) from outcome
        if isinstance(outcome, BaseException):
            self._check_cluster()
            return [(output.jobs, outcome)]
        if outcome:
            self._recorder.record(outcome)
        self._recorder.advance(output.seconds)
        return []

    def _check_cluster(self) -> None:
        """A lost scheduler, or a newcomer without gramsweep, is no cell's fault."""
        if self._client.status != "running":
            raise ConnectionError(_GONE)
        self._slots(fresh=True)

    def _shared_context(self) -> Context | TaskRef:
        """Files' data goes to each worker once: as a task, so that it outlives the workers that hold it."""
        return TaskRef(self._sent_context().key) if self._problem.carried else self._context

    def _sent_context(self) -> Future:
        if self._sent is None or self._sent.status == "error":
            self._sent = send(self._client, self._context)
        return self._sent

    def _run_tiled(self, unit: Tiled) -> None:
        """The tiles were sized for all the workers. Wait once for any that are missing, and then do without them."""
        self._save()
        self._connection.await_workers(self._expected)
        threads = self._client.nthreads()
        self._expected = min(len(threads), self._schedule.workers)
        if self._expected < self._schedule.workers:
            room = unit.room._replace(workers=len(threads), slots=sum(threads.values()))
            try:
                unit = tiling.tiled(self._problem, unit.job, unit.job.family.cells, room)
            except TooLarge as error:
                for cell in unit.job.family.cells:
                    self._recorder.writer.fail(unit.job.position(cell), f"workers have left: {error}")
                return self._recorder.advance(unit.seconds)
        context = self._sent_context()
        progress = TiledProgress(unit, self._recorder.advance)
        with ClusterPool(self._connection, context, unit, progress.note) as pool:
            run_tiled(unit, pool, context, self._recorder, self._check_cluster)
        progress.finish()

    def _submit(self, graph: Graph, priority: int) -> None:
        tasks = {key: _sealed(task) for key, task in graph.tasks.items()}
        keys = list(dict.fromkeys([*graph.outputs, *(key for key in graph.carried if key in tasks)]))
        futures = dict(zip(keys, self._client.get(tasks, keys, sync=False, priority=priority), strict=True))
        self._carried = {key: futures.get(key) or self._carried[key] for key in graph.carried}
        for key, output in graph.outputs.items():
            self._running[futures[key]] = output
            if output.jobs:
                self._client.loop.add_callback(self._fetch, futures[key])  # type: ignore[union-attr]
            else:
                futures[key].add_done_callback(lambda part: self._inbox.put(_Ended(part, None)))

    # These two run on the client's event loop, since an answer from a worker that has died is long in coming.

    async def _fetch(self, future: Future) -> None:
        outcome: Any
        try:
            outcome = await future
        except BaseException as error:  # whatever the task raised
            outcome = error
        self._inbox.put(_Ended(future, outcome))

    async def _ask_for_reports(self) -> None:
        """Collect the finished cells of tasks that are still running, so that a kill loses only the last seconds."""
        with suppress(Exception):  # the tasks' own results repeat them
            answers = await self._client.run(take_reports, self._context.run, on_error="ignore")
            for results in chain.from_iterable(answers.values()):
                self._inbox.put(results)
        self._next_ask = time.monotonic() + _ASK_EVERY
