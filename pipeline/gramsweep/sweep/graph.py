"""Dask graphs for the planner's units. Building one computes nothing."""

import operator
import pickle
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from dask.task_spec import Task, TaskRef

from ..numerics.distributions import Size
from ..quantities.problem import Problem, WeightsKey
from ..quantities.steps import counting_seconds, pairing_seconds
from .split import Batch, Edges, Spread
from .work import Job


class Output(NamedTuple):
    """A task whose end the driver waits for."""

    seconds: float  # its estimated share of the work
    jobs: list[Job]  # those whose Results it returns; none for a part of a sum


@dataclass
class Graph:
    tasks: dict[str, Task] = field(default_factory=dict)
    outputs: dict[Any, Output] = field(default_factory=dict)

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


def build(problem: Problem, context: Any, unit: Batch | Spread, kept: dict[WeightsKey, np.ndarray]) -> Graph:
    """The graph of one unit. `context` refers to the run's Context on the cluster."""
    graph = Graph()
    if isinstance(unit, Batch):
        # Dask would hash each job's cells one by one, which takes a tenth as long as computing small ones.
        jobs = Task(None, pickle.loads, pickle.dumps(unit.jobs))
        task = graph.add("cells", call, "evaluate", context, jobs, kept)
        graph.outputs[task.key] = Output(unit.seconds, unit.jobs)
        return graph

    weights: Any = kept
    if not kept and whole_weights(problem, [unit.whole]):
        weights = graph.add("weights", call, "make_weights", context, unit.whole)

    size = unit.whole.work.courses[0].largest(unit.whole.work.d)

    def running_sums(name: str, edges: Edges, cost: Callable[[str, Size], float]) -> dict[int, TaskRef]:
        sums: dict[int, TaskRef] = {}
        for n, cuts in edges.items():
            terms = [graph.add(name, call, name, context, unit.whole, weights, *ends) for ends in pairwise(cuts)]
            for term, (start, stop) in zip(terms, pairwise(cuts), strict=True):
                seconds = cost(problem.device, size._replace(n=stop)) - cost(problem.device, size._replace(n=start))
                graph.outputs[term.key] = Output(seconds, [])
            terms += list(sums.values())[-1:]
            while len(terms) > 1:  # a tree of pairs, so that no worker gathers every term
                added = [graph.add("add", operator.add, *terms[i : i + 2]) for i in range(0, len(terms) - 1, 2)]
                terms = added + terms[2 * len(added) :]
            sums[n] = terms[0]
        return sums

    counts = running_sums("count", unit.counts, counting_seconds)
    pairs = running_sums("pair", unit.pairs, pairing_seconds)
    rest = max(unit.seconds - sum(output.seconds for output in graph.outputs.values()), 0.0)
    for job in unit.jobs:
        n = job.work.cells[0].n
        task = graph.add("cells", call, "evaluate", context, [job], weights, counts.get(n), pairs.get(n))
        if isinstance(weights, TaskRef):
            task = graph.add("keep", call, "with_weights", task, weights)
        graph.outputs[task.key] = Output(rest / len(unit.jobs), [job])
    return graph
