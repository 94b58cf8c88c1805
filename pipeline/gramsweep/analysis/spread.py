"""`analyze` for inputs whose matrices one process cannot hold: tiles, on local workers."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from ..numerics.distributions import Size
from ..numerics.scales import OutOfRange
from ..quantities.problem import Problem
from ..sweep import cluster, graph
from ..sweep.messages import Context
from ..sweep.sizing import Resources, fit_jobs
from ..sweep.tiling import needs_matrices
from ..sweep.work import Job, Todo, arrange
from .evaluate import Evaluator

if TYPE_CHECKING:
    from ..sweep.tiled import Runner


class _Spread(Evaluator):
    def __init__(self, problem: Problem, degree: int, runner: "Runner") -> None:
        super().__init__(problem, degree)
        self._runner = runner

    def values(self, names: list[str], distribution: str, n: int, widest: int | None = None) -> dict[str, Any]:
        todo = Todo(self.degree, distribution, n, self.m, (), 0, False)
        large = tuple(name for name in names if needs_matrices(todo, name))
        results = self._runner.evaluate(todo._replace(names=large))
        kind, _, reason = results.failures.get(0, "").partition(": ")
        if kind == FloatingPointError.__name__:
            raise InputError(f"W cannot be used at degree {self.degree}: {reason}.")
        if kind and kind != OutOfRange.__name__:
            raise RuntimeError(results.failures[0])
        found = {name: values[0] for name, (_, values) in results.values.items()}
        return found | super().values([name for name in names if name not in large], distribution, n, widest)


@contextmanager
def on_tiles(problem: Problem, size: Size, distribution: str, names: list[str]) -> Iterator[Evaluator]:
    """An evaluator for quantities that need no whole spectrum. It does without tiles if they then fit after all."""
    import dask

    from ..sweep.tiled import Runner

    todo = Todo(size.degree, distribution, size.n, size.m, tuple(names), 0, False)
    try:
        fitted = fit_jobs(problem, [Job(arrange(problem, size.d, [todo]), 0, 0)], Resources())
    except InputError as error:
        raise InputError(f"{error} To analyse fewer inputs, give --rows.") from None
    if not fitted.tiled:
        yield Evaluator(problem, size.degree)
        return
    with cluster.local(fitted) as connection, dask.config.set(cluster.LARGE_GRAPHS):
        context = Context(problem, fitted.budget, "", None)
        sent = connection.client.submit(graph.call, "identity", context, pure=False)
        yield _Spread(problem, size.degree, Runner(connection, problem, sent, fitted.tiled[0], {}))
