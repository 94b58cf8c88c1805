"""Feeding a cluster with graphs, and the store with what comes back."""

import asyncio
import operator
import pickle
import queue
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from typing import Any, NamedTuple

import cloudpickle
import dask
import numpy as np
from dask.task_spec import List, Task, TaskRef
from distributed import Future, KilledWorker, Scheduler

from ..errors import TooLarge
from ..numerics.rows import TILE_PRECISION
from ..quantities.problem import Problem
from ..store.writer import PRECISION, Writer
from . import graph
from .cluster import LARGE_GRAPHS, Connection
from .crew import IDENTITY, UnfitWorker
from .messages import Context, Kept, Results
from .sizing import Fit
from .split import Batch, Spread, units
from .tiling import Tiled, resized
from .work import Job, Todo, arrange

_FLUSH_EVERY = 2.0  # seconds
_GONE = "the Dask scheduler went away, or cancelled this run's tasks"
_DEATHS_TO_BLAME = 2  # a lone cell's worker may die once by chance, at a job's time limit for one


class _Ended(NamedTuple):
    future: Future
    outcome: Results | BaseException | None  # a part's result stays on the workers, and its error reaches its cell


Lost = list[tuple[list[Job], BaseException]]


def _forget(topic: str, dask_scheduler: Scheduler) -> None:
    """A scheduler keeps the last thousand events of every topic for good, and has no public way to drop them."""
    dask_scheduler._broker.truncate(topic)


def _sealed(task: Task) -> Task:
    """The same task, unpickled only as it runs. A worker without gramsweep then fails it and lives to be
    vetted, where it would otherwise crash on receiving it."""
    inputs = Task(None, dict, List(*(List(key, TaskRef(key)) for key in task.dependencies)))
    return Task(task.key, operator.call, Task(None, pickle.loads, cloudpickle.dumps(task)), inputs)


class Driver:
    """Runs units on a cluster. `advance` is told the estimated seconds of each piece of work that ends."""

    def __init__(
        self, connection: Connection, problem: Problem, fitted: Fit, writer: Writer, advance: Callable[[float], None]
    ) -> None:
        self._connection, (self._client, self._crew, self._depth, _) = connection, connection
        self._problem, self._fit, self._writer, self._advance = problem, fitted, writer, advance
        self._topic = f"gramsweep-{uuid.uuid4().hex}"
        self._context = Context(problem, fitted.budget, self._topic, IDENTITY if self._crew else None)
        self._sent: Future | None = None
        self._inbox: queue.SimpleQueue[Results | _Ended] = queue.SimpleQueue()
        self._running: dict[Future, graph.Output] = {}
        self._carried: dict[Any, Future] = {}
        self._expected = fitted.workers  # for tiles
        self._next_flush, self._reported = time.monotonic() + _FLUSH_EVERY, False

    def run(self) -> None:
        client = self._client
        with dask.config.set(LARGE_GRAPHS):
            client.subscribe_topic(self._topic, lambda event: self._inbox.put(pickle.loads(event[1])))
            try:
                self._retry(self._execute(self._fit.units))
                for unit in self._fit.tiled:
                    self._solve(unit)
            finally:
                try:
                    self._save()
                finally:
                    if client.status == "running":
                        client.cancel([*self._running, *self._carried.values(), *filter(None, [self._sent])])
                        client.unsubscribe_topic(self._topic)
                        self._forget_reports()

    def _save(self) -> None:
        """Write all that has arrived."""
        for _ in range(self._inbox.qsize()):
            message = self._inbox.get()
            if isinstance(results := message.outcome if isinstance(message, _Ended) else message, Results):
                self._record(results)
        self._writer.flush()

    def _forget_reports(self) -> None:
        if self._reported:
            self._client.run_on_scheduler(_forget, self._topic)
            self._reported = False

    def _slots(self, fresh: bool = False) -> int:
        return max(1, self._crew.slots(fresh)) if self._crew else self._fit.slots

    def _slots_taken(self) -> float:
        """A part of a sum takes a whole slot: its cell waits on the last of them, so nothing should get ahead."""
        return sum(1 / self._depth if output.slots is None else output.slots for output in self._running.values())

    def _execute(self, todo: Iterable[Batch | Spread]) -> Lost:
        """Run units, a few per worker at a time. Return the jobs of the tasks that did not come back."""
        graphs = (built for unit in todo for built in self._graphs(unit))
        waiting, order = next(graphs, None), 0
        lost: Lost = []
        while waiting or self._running:
            slots = self._slots()
            while waiting and self._slots_taken() < slots:
                self._submit(waiting, priority=(order := order - 1))
                waiting = next(graphs, None)
            try:
                message = self._inbox.get(timeout=0.5)
            except queue.Empty:
                message = None
            if isinstance(message, Results):
                self._reported = True
                self._record(message)
            elif message is not None:
                lost += self._end(*message)
            if (now := time.monotonic()) > self._next_flush:
                self._writer.flush()
                self._next_flush = time.monotonic() + max(_FLUSH_EVERY, 5 * (time.monotonic() - now))
                self._forget_reports()
        return lost

    def _end(self, future: Future, outcome: Results | BaseException | None) -> Lost:
        output = self._running.pop(future)
        if future.key not in self._carried:
            future.release()
        if isinstance(outcome, UnfitWorker):
            raise outcome
        if isinstance(outcome, BaseException):
            if self._client.status != "running" or isinstance(outcome, CancelledError | asyncio.CancelledError):
                raise ConnectionError(_GONE) from outcome
            self._slots(fresh=True)  # a newcomer without gramsweep is no cell's fault
            return [(output.jobs, outcome)]
        if outcome:
            self._record(outcome)
        self._advance(output.seconds)
        return []

    def _shared_context(self) -> Context | TaskRef:
        """Files' data goes to each worker once: as a task, so that it outlives the workers that hold it."""
        if not self._problem.carried:
            return self._context
        if self._sent is None or self._sent.status == "error":
            self._sent = self._client.submit(graph.call, "identity", self._context, pure=False)
        return TaskRef(self._sent.key)

    def _kept(self, jobs: list[Job]) -> Kept:
        stored = {key: self._writer.store.weights(key) for key in graph.whole_weights(self._problem, jobs)}
        return {key: W for key, W in stored.items() if W is not None}

    def _for_the_workers_left(self, unit: Tiled) -> Tiled:
        """The tiles were sized for all the workers. Wait once for any that are missing, and then do without them."""
        self._connection.await_workers(self._expected)
        threads = self._client.nthreads()
        self._expected = min(len(threads), self._fit.workers)
        if self._expected == self._fit.workers:
            return unit
        return resized(self._problem, unit, len(threads), sum(threads.values()))

    def _solve(self, unit: Tiled) -> None:
        """Run cells whose matrices lie across all the workers, saving each as it ends."""
        from .tiled import Runner

        self._writer.flush()
        try:
            unit = self._for_the_workers_left(unit)
        except TooLarge as error:
            for todo in unit.job.work.cells:
                self._writer.fail(unit.job.base + todo.offset, f"workers have left: {error}")
            return self._advance(unit.seconds)
        self._shared_context()
        runner = Runner(self._connection, self._problem, self._sent or self._context, unit, self._kept(unit.jobs))
        for todo in unit.job.work.cells:
            results = runner.evaluate(todo)
            if self._client.status != "running":
                raise ConnectionError(_GONE)
            self._slots(fresh=True)
            self._record(results, TILE_PRECISION)
            self._writer.flush()
            self._advance(unit.seconds / len(unit.job.work.cells))

    def _graphs(self, unit: Batch | Spread) -> Iterator[graph.Graph]:
        return graph.build(self._problem, self._shared_context(), unit, self._kept(unit.jobs))

    def _submit(self, built: graph.Graph, priority: int) -> None:
        tasks = {key: _sealed(task) for key, task in built.tasks.items()} if self._crew else built.tasks
        keys = list(dict.fromkeys([*built.outputs, *(key for key in built.carried if key in tasks)]))
        futures = dict(zip(keys, self._client.get(tasks, keys, sync=False, priority=priority), strict=True))
        self._carried = {key: futures.get(key) or self._carried[key] for key in built.carried}
        for key, output in built.outputs.items():
            self._running[future := futures[key]] = output
            if output.jobs:
                self._client.loop.add_callback(self._fetch, future)  # type: ignore[union-attr]
            else:
                future.add_done_callback(lambda part: self._inbox.put(_Ended(part, None)))

    async def _fetch(self, future: Future) -> None:
        """On the client's event loop, since a result that dies with its worker is long in coming."""
        outcome: Any
        try:
            outcome = await future
        except BaseException as error:  # whatever the task raised
            outcome = error
        self._inbox.put(_Ended(future, outcome))

    def _record(self, results: Results, precision: float = PRECISION) -> None:
        for key, W in results.weights.items():
            self._writer.keep(key, W)
        for name, (cells, values) in results.values.items():
            self._writer.put(name, np.array(cells), values, precision)
        for cell, reason in results.failures.items():
            self._writer.fail(cell, reason)

    def _part(self, job: Job, cells: list[Todo]) -> Job:
        return (
            job if len(cells) == len(job.work.cells) else job._replace(work=arrange(self._problem, job.work.d, cells))
        )

    def _unfinished(self, jobs: list[Job]) -> list[Job]:
        """These jobs, less the cells that their task reported before it was lost."""
        left = []
        for job in jobs:
            cells = [c for c in job.work.cells if not (c.names and self._writer.holds(job.base + c.offset, c.names))]
            if cells:
                left.append(self._part(job, cells))
        return left

    def _halves(self, jobs: list[Job]) -> list[list[Job]]:
        if len(jobs) > 1:
            return [jobs[: len(jobs) // 2], jobs[len(jobs) // 2 :]]
        cells = jobs[0].work.cells
        return [[self._part(jobs[0], half)] for half in (cells[: len(cells) // 2], cells[len(cells) // 2 :])]

    def _units(self, groups: list[list[Job]]) -> list[Batch | Spread]:
        return [unit for jobs in groups for unit in units(self._problem, jobs, max(1, self._fit.slots // len(groups)))]

    def _retry(self, lost: Lost) -> None:
        """A dying worker takes innocent cells with it. Halve what was lost and run all the halves side by side,
        until only single cells are lost, twice over. Then run each of those with nothing beside it."""
        singles: set[int] = set()
        suspects: list[Job] = []
        while lost:
            self._save()
            groups = []
            for jobs in filter(None, (self._unfinished(jobs) for jobs, _ in lost)):
                if len(jobs) > 1 or len(jobs[0].work.cells) > 1:
                    groups += self._halves(jobs)
                elif _position(jobs[0]) in singles:
                    suspects += jobs
                else:
                    singles.add(_position(jobs[0]))
                    groups.append(jobs)
            lost = self._execute(self._units(groups))
        for job in suspects:
            self._try_alone(job)

    def _try_alone(self, job: Job) -> None:
        deaths = 0
        while lost := self._execute(self._units([[job]])):
            error = lost[0][1]
            if not isinstance(error, KilledWorker):
                return self._writer.fail(_position(job), f"{type(error).__name__}: {error}")
            if (deaths := deaths + error.allowed_failures + 1) >= _DEATHS_TO_BLAME:
                return self._writer.fail(_position(job), "its worker died, perhaps out of memory or of time")


def _position(job: Job) -> int:
    """Of a job's one cell, in the grid."""
    return job.base + job.work.cells[0].offset
