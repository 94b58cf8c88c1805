"""All the regressions with one matrix: on its leading blocks, for each target and ridge.

They share factorisations and a pass over the test examples, so the first that a cell asks for brings on all those
that its family has announced.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ..laws.law import Size
from ..matrix.interface import Matrix, NoSolution, Solution, System
from .labels import Labels
from .problem import Problem

# The quantities that ask something of a curve, and what their systems want. The last two take no targets.
_USES: dict[str, dict[str, bool]] = {
    "label_complexity": {},
    "test_predictions": {"least_norm": True},
    "ridge_loo_mse": {"inverse": True},
    "label_projections": {"projections": True},
    "log_determinant": {},
    "effective_dimension": {"inverse": True},
}
_AT_RIDGE_0 = "label_complexity", "label_projections"
_WITHOUT_TARGETS = "log_determinant", "effective_dimension"


class Request(NamedTuple):
    use: str
    m: int
    target: str = ""
    ridge: float = 0.0


def requests(steps: frozenset[str], of_limit: bool, m: int, target: str, ridges: Iterable[float]) -> Iterator[Request]:
    """What a cell that takes these steps will ask of the curve of G_n, or of G."""
    for use in _USES:
        if use + "_limit" * of_limit in steps:
            for ridge in (0.0,) if use in _AT_RIDGE_0 else ridges:
                yield Request(use, m, "" if use in _WITHOUT_TARGETS else target, ridge)


def shares_limit(facts: frozenset[str]) -> bool:
    """Whether a cell's G is the same at every width."""
    return not facts & {"scaled", "checkpoint"}


def curve_key(
    problem: Problem, inputs: str, distribution: str, size: Size, facts: frozenset[str], of_limit: bool
) -> tuple[Any, ...]:
    """The same for the cells of a family that have one G_n, or one G, up to its size."""
    if of_limit and shares_limit(facts):
        return size.model, problem.limit_name(size.model, problem.law(inputs, distribution))
    return size.model, "G" if of_limit else "G_n", size.n, problem.weights_key(inputs, distribution, 0, size)


class Curve:
    """With `ridges_apart`, each ridge waits until it is asked for: it shares no work, and may fail alone."""

    def __init__(
        self, matrix: Matrix, labels: Labels, degree: int, announced: Iterable[Request], ridges_apart: bool
    ) -> None:
        self._matrix, self._labels, self._degree, self._ridges_apart = matrix, labels, degree, ridges_apart
        self._waiting = dict.fromkeys(announced)
        self._solutions: dict[Request, Solution | NoSolution] = {}
        self._predictions: dict[Request, np.ndarray] = {}

    def _system(self, request: Request) -> System:
        use, m, target, ridge = request
        Y = self._labels.training(target, self._degree, m) if target else np.empty((m, 0))
        return System(Y, ridge, **_USES[use])

    def _solve_with(self, request: Request) -> None:
        systems = {request: self._system(request)}
        for other in list(self._waiting):
            if not self._ridges_apart or other.ridge == request.ridge:
                del self._waiting[other]
                with suppress(Exception):  # a user's targets that fail do so in their own cells
                    systems[other] = self._system(other)
        try:
            self._solutions |= dict(zip(systems, self._matrix.solve(list(systems.values())), strict=True))
        except NoSolution as error:
            self._solutions |= dict.fromkeys(systems, error.with_traceback(None))

    def solution(self, request: Request) -> Solution:
        if request not in self._solutions:
            self._solve_with(request)
        if isinstance(found := self._solutions[request], NoSolution):
            raise NoSolution(*found.args)
        return found

    def _predict_with(self, request: Request) -> None:
        fits, counts = {}, {}
        for other, found in self._solutions.items():
            is_due = other.use == request.use and other not in self._predictions
            if is_due and isinstance(found, Solution) and found.coefficients is not None:
                with suppress(*[Exception] if other != request else []):
                    counts[other] = len(self._labels.test(other.target, self._degree, other.m))
                    fits[other] = found.coefficients
        edges = np.cumsum([0, *(alpha.shape[1] for alpha in fits.values())])
        columns = dict(zip(fits, map(slice, edges[:-1], edges[1:], strict=True), strict=True))
        coefficients = np.zeros((max(other.m for other in fits), edges[-1]))
        for other, alpha in fits.items():
            coefficients[: other.m, columns[other]] = alpha
        values = self._matrix.predict(self._labels.test_inputs(max(counts.values())), coefficients)
        self._predictions |= {other: values[: counts[other], columns[other]] for other in fits}

    def predictions(self, request: Request) -> np.ndarray:
        """A fit's values on the test examples, of which there must be some."""
        if self.solution(request).coefficients is None:
            raise NoSolution("the matrix is singular, and tiles cannot give the fit at ridge = 0: give a ridge above 0")
        if request not in self._predictions:
            self._predict_with(request)
        return self._predictions[request]
