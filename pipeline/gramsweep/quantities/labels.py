"""The targets and test examples of a family's cells."""

import numpy as np

from ..devices import load_backend
from ..laws.kept import Kept, KeptKey
from ..laws.streams import Source
from ..laws.targets import Examples, joined
from ..model.inputs import Inputs
from .problem import Problem


class Labels:
    """Targets have a column for each output. Those that a user's function gives go into `made`, for the store."""

    def __init__(self, problem: Problem, inputs: str, source: Source, made: Kept) -> None:
        self._problem, self._inputs, self._source, self._made = problem, inputs, source, made
        self._training: dict[tuple[str, int, int], np.ndarray] = {}
        self._test: dict[tuple[str, int], np.ndarray] = {}  # for the most examples asked for; fewer are a prefix
        self._test_rows = np.empty((0, source.d))

    def examples(self, target: str) -> Examples:
        examples = self._problem.examples(self._inputs, target)
        assert examples is not None
        return examples

    def _keep(self, target: str, part: str, m: int, y: np.ndarray) -> np.ndarray:
        if self.examples(target).function:
            self._made[KeptKey.of_targets(target, part, self._inputs, self._source.d, self._source.trial, m)] = y
        return y

    def training(self, target: str, degree: int, m: int) -> np.ndarray:
        if (key := (target, degree, m)) not in self._training:
            y = np.concatenate([y for _, y in self.examples(target).training(self._source, m, degree)])
            self._training[key] = self._keep(target, "training", m, y)
        return self._training[key]

    def test(self, target: str, degree: int, m: int) -> np.ndarray:
        examples, key = self.examples(target), (target, degree)
        if not (count := examples.test_count(self._source.inputs, m)):
            return np.empty((0, examples.outputs))
        if len(self._test.get(key, ())) < count:
            rows, self._test[key] = joined(examples.test(self._source, m, degree))
            self._test_rows = max(self._test_rows, rows, key=len)
        return self._keep(target, "test", m, self._test[key][:count])

    def test_inputs(self, count: int) -> Inputs:
        """The first of those whose targets `test` has given. They are the same for all targets."""
        backend, rows = load_backend("cpu"), self._test_rows[:count]
        return Inputs(backend, rows) if self._source.inputs.unit_inputs else Inputs.of(backend, rows)
