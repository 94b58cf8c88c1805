"""Dask graphs for the schedule's units. Building one computes nothing."""

import pickle
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dask.task_spec import Task, TaskRef

from ..laws.kept import Kept
from ..laws.law import Size
from ..quantities.problem import Problem
from ..schedule.costs import counting_seconds, pairing_seconds
from ..schedule.jobs import Job, weights_keys
from ..schedule.split import Packed, Split
from . import tasks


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


def graphs_of(problem: Problem, context: Any, unit: Packed | Split, kept: Kept) -> Iterator[Graph]:
    """The graphs of one unit, in the order to submit them. `context` refers to the run's Context on the cluster."""
    if isinstance(unit, Split):
        yield from _split(problem, context, unit, kept)
        return
    graph = Graph()
    task = graph.add("cells", tasks.evaluate, context, _opaque(unit.jobs), kept)
    graph.outputs[task.key] = Output(unit.seconds, unit.jobs)
    yield graph


def _opaque(value: Any) -> Task:
    """Dask would hash each job's cells one by one, which takes a tenth as long as computing small ones."""
    return Task(None, pickle.loads, pickle.dumps(value))


def _added(graph: Graph, terms: list[TaskRef]) -> TaskRef:
    """A tree of pairs, so that no worker gathers every term."""
    while len(terms) > 1:
        added = [graph.add("add", tasks.add, *terms[i : i + 2]) for i in range(0, len(terms) - 1, 2)]
        terms = added + terms[2 * len(added) :]
    return terms[0]


def _split(problem: Problem, context: Any, unit: Split, kept: Kept) -> Iterator[Graph]:
    """A graph for each round of stretches, which adds them to the sum so far. The last for each n has its cells too.

    Each keeps one slot until its sum is used, so only as many sums are held as there are slots.
    """
    graph, whole, sums = Graph(), _opaque(unit.whole), dict[Any, TaskRef]()
    weights: Any = kept
    if weights_keys(problem, [unit.whole]) - kept.keys():
        weights = graph.add("weights", tasks.make_weights, context, whole, kept)
    size = unit.whole.family.series[0].largest(unit.whole.family.d)
    kinds = [(tasks.count, unit.counts, counting_seconds), (tasks.pair, unit.pairs, pairing_seconds)]

    def seconds(cost: Callable[[str, Size], float], n: int) -> float:
        return cost(problem.device, size._replace(n=n))

    def carried() -> list[Any]:
        return [task.key for task in (weights, *sums.values()) if isinstance(task, TaskRef)]

    summing = sum(seconds(cost, max(cuts)) - seconds(cost, 0) for _, cuts, cost in kinds if cuts)
    for job in unit.jobs:
        n, latest = job.family.cells[0].n, None
        for kind, cuts, cost in kinds:
            for stretches in cuts[n].rounds() if n in cuts else ():
                if latest is not None:
                    graph.outputs[graph.add("added", bool, latest).key] = Output(0.0, [], slots=1)
                    graph.carried = carried()
                    yield graph
                    graph = Graph()
                terms = [graph.add(kind.__name__, kind, context, whole, weights, *ends) for ends in stretches]
                for term, (start, stop) in zip(terms, stretches, strict=True):
                    slots = 0 if term is terms[0] else 1  # the first has the slot that the graph keeps
                    graph.outputs[term.key] = Output(seconds(cost, stop) - seconds(cost, start), [], slots)
                sums[kind] = latest = _added(graph, [*terms, sums[kind]] if kind in sums else terms)
        given = [sums[kind] if n in cuts else None for kind, cuts, _ in kinds]
        task = graph.add("cells", tasks.evaluate, context, [job], weights, *given)
        if isinstance(weights, TaskRef):
            task = graph.add("keep", tasks.with_weights, task, weights)
        rest = max(unit.seconds - summing, 0.0) / len(unit.jobs)
        graph.outputs[task.key] = Output(rest, [job], None if latest is None else 1)
        graph.carried = [] if job is unit.jobs[-1] else carried()
        yield graph
        graph = Graph()
