"""Dask graphs for the planner's units. Building one computes nothing."""

import pickle
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dask.task_spec import Task, TaskRef

from ..numerics.distributions import Size
from ..quantities.problem import Problem, WeightsKey
from ..quantities.steps import counting_seconds, pairing_seconds
from .messages import Kept
from .split import Batch, Spread
from .work import Job


class Output(NamedTuple):
    """A task whose end the driver waits for."""

    seconds: float  # its estimated share of the work
    jobs: list[Job]  # those whose Results it returns; none for a part of a sum
    slots: int | None = None  # that it takes until it ends; None if a few like it may queue for each


@dataclass
class Graph:
    tasks: dict[str, Task] = field(default_factory=dict)
    outputs: dict[Any, Output] = field(default_factory=dict)
    carried: list[Any] = field(default_factory=list)  # keys, from this graph or earlier, that the next ones refer to

    def add(self, name: str, function: Callable[..., Any], *arguments: Any) -> TaskRef:
        key = f"{name}-{uuid.uuid4().hex}"
        self.tasks[key] = Task(key, function, *arguments)
        return TaskRef(key)


def call(name: str, *arguments: Any) -> Any:
    """Run a function of tasks.py, which only workers import, since it loads the compiled kernels."""
    from . import tasks

    return getattr(tasks, name)(*arguments)


def whole_weights(problem: Problem, jobs: list[Job]) -> set[WeightsKey]:
    """The weights of these jobs that the store keeps."""
    return {
        problem.weights_key(cell.distribution, job.trial, Size(job.work.d, cell.m, cell.n, cell.degree))
        for job in jobs
        for course in job.work.courses
        if problem.laws[course.distributions[0]].axes
        for cell in course.cells
        if cell.keeps_weights
    }


def build(problem: Problem, context: Any, unit: Batch | Spread, kept: Kept) -> Iterator[Graph]:
    """The graphs of one unit, in the order to submit them. `context` refers to the run's Context on the cluster."""
    if isinstance(unit, Spread):
        yield from _spread(problem, context, unit, kept)
        return
    graph = Graph()
    task = graph.add("cells", call, "evaluate", context, _opaque(unit.jobs), kept)
    graph.outputs[task.key] = Output(unit.seconds, unit.jobs)
    yield graph


def _opaque(value: Any) -> Task:
    """Dask would hash each job's cells one by one, which takes a tenth as long as computing small ones."""
    return Task(None, pickle.loads, pickle.dumps(value))


def _added(graph: Graph, terms: list[TaskRef]) -> TaskRef:
    """A tree of pairs, so that no worker gathers every term."""
    while len(terms) > 1:
        added = [graph.add("add", call, "add", *terms[i : i + 2]) for i in range(0, len(terms) - 1, 2)]
        terms = added + terms[2 * len(added) :]
    return terms[0]


def _spread(problem: Problem, context: Any, unit: Spread, kept: Kept) -> Iterator[Graph]:
    """A graph for each round of stretches, which adds them to the sum so far. The last for each n has its cells too.

    Each keeps one slot until its sum is used, so only as many sums are held as there are slots.
    """
    graph, whole, sums = Graph(), _opaque(unit.whole), dict[str, TaskRef]()
    weights: Any = kept
    if not kept and whole_weights(problem, [unit.whole]):
        weights = graph.add("weights", call, "make_weights", context, whole)
    size = unit.whole.work.courses[0].largest(unit.whole.work.d)
    kinds = [("count", unit.counts, counting_seconds), ("pair", unit.pairs, pairing_seconds)]

    def seconds(cost: Callable[[str, Size], float], n: int) -> float:
        return cost(problem.device, size._replace(n=n))

    def carried() -> list[Any]:
        return [task.key for task in (weights, *sums.values()) if isinstance(task, TaskRef)]

    summing = sum(seconds(cost, max(cuts)) - seconds(cost, 0) for _, cuts, cost in kinds if cuts)
    for job in unit.jobs:
        n, latest = job.work.cells[0].n, None
        for name, cuts, cost in kinds:
            for stretches in cuts[n].rounds() if n in cuts else ():
                if latest is not None:
                    graph.outputs[graph.add("added", bool, latest).key] = Output(0.0, [], slots=1)
                    graph.carried = carried()
                    yield graph
                    graph = Graph()
                terms = [graph.add(name, call, name, context, whole, weights, *ends) for ends in stretches]
                for term, (start, stop) in zip(terms, stretches, strict=True):
                    slots = 0 if term is terms[0] else 1  # the first has the slot that the graph keeps
                    graph.outputs[term.key] = Output(seconds(cost, stop) - seconds(cost, start), [], slots)
                sums[name] = latest = _added(graph, [*terms, sums[name]] if name in sums else terms)
        given = [sums[name] if n in cuts else None for name, cuts, _ in kinds]
        task = graph.add("cells", call, "evaluate", context, [job], weights, *given)
        if isinstance(weights, TaskRef):
            task = graph.add("keep", call, "with_weights", task, weights)
        rest = max(unit.seconds - summing, 0.0) / len(unit.jobs)
        graph.outputs[task.key] = Output(rest, [job], None if latest is None else 1)
        graph.carried = [] if job is unit.jobs[-1] else carried()
        yield graph
        graph = Graph()
