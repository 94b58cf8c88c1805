"""The examples that a network is trained and tested on, a block at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ..laws.inputs import as_inputs
from ..laws.law import Law
from ..laws.layers import alternating
from ..laws.streams import BLOCK, Source
from ..rows import unit

Blocks = Iterator[tuple[np.ndarray, np.ndarray]]  # inputs (rows, d) and targets (rows, outputs), in float64
_DRAWN_TESTS = 10_000


@dataclass(frozen=True)
class Examples:
    """Where targets and test inputs come from. Training inputs are always the cell's X."""

    teacher: int | None = None  # its units; d of them if there are no targets either
    targets: np.ndarray | None = None  # for each row of the inputs' file, a row of real values or a class's number
    classes: int = 0  # 0 for real targets
    test_inputs: np.ndarray | None = None
    test_targets: np.ndarray | None = None
    test_size: int | None = None

    @property
    def outputs(self) -> int:
        if self.targets is not None and not self.classes:
            return self.targets.shape[1]
        return self.classes if self.classes > 2 else 1

    @property
    def classifies(self) -> bool:
        """A teacher does, by its sign."""
        return self.targets is None or self.classes > 0

    @property
    def carried(self) -> int:
        return sum(array.nbytes for array in (self.targets, self.test_inputs, self.test_targets) if array is not None)

    def largest_target(self, d: int) -> float:
        """A limit on |y| that does not depend on which examples are drawn."""
        if self.targets is None:
            return float(-(-(self.teacher or d) // 2))  # every unit of one sign at its largest
        given = [y for y in (self.targets, self.test_targets) if y is not None]
        return 1.0 if self.classes else max(float(np.abs(y).max()) for y in given)

    def test_count(self, inputs: Law, m: int) -> int:
        if inputs.rows is None:
            return self.test_size or _DRAWN_TESTS
        available = len(inputs.rows) - m if self.test_inputs is None else len(self.test_inputs)
        return min(available, self.test_size or available)

    def training(self, source: Source, m: int, degree: int, logistic: bool) -> Blocks:
        if source.inputs.rows is None:
            return self._drawn(source, "inputs", m, degree, logistic)
        return self._read(source, source.inputs.rows, self.targets, source.row_order(m), degree, logistic)

    def test(self, source: Source, m: int, degree: int, logistic: bool) -> Blocks:
        """Fresh draws, the test file's rows, or else the rows of the inputs' file that X leaves out, last first."""
        inputs, count = source.inputs.rows, self.test_count(source.inputs, m)
        if inputs is None:
            return self._drawn(source, "test inputs", count, degree, logistic)
        if self.test_inputs is not None:
            return self._read(source, self.test_inputs, self.test_targets, np.arange(count), degree, logistic)
        return self._read(source, inputs, self.targets, source.row_order(len(inputs))[::-1][:count], degree, logistic)

    def _teacher(self, source: Source, degree: int, logistic: bool) -> Callable[[np.ndarray], np.ndarray]:
        W = unit(source.gaussian("teacher", 0, self.teacher or source.d))

        def teach(X: np.ndarray) -> np.ndarray:
            y = np.maximum(X @ W.T, 0) ** degree @ alternating(len(W))[:, None]
            return np.where(y > 0, 1.0, -1.0) if logistic else y

        return teach

    def _drawn(self, source: Source, purpose: str, count: int, degree: int, logistic: bool) -> Blocks:
        teach = self._teacher(source, degree, logistic)
        for top in range(0, count, BLOCK):
            X = source.samples(purpose, top, min(top + BLOCK, count))
            yield X, teach(X)

    def _read(
        self, source: Source, rows: np.ndarray, y: np.ndarray | None, picks: np.ndarray, degree: int, logistic: bool
    ) -> Blocks:
        teach = self._teacher(source, degree, logistic) if y is None else None
        for top in range(0, len(picks), BLOCK):
            block = picks[top : top + BLOCK]
            X = as_inputs(rows[block], source.inputs)
            yield X, teach(X) if teach else self._encoded(np.asarray(y)[block], logistic)

    def _encoded(self, y: np.ndarray, logistic: bool) -> np.ndarray:
        if not self.classes:
            return y
        if self.classes == 2:
            return 2.0 * y[:, None] - 1
        return np.where(y[:, None] == np.arange(self.classes), 1.0, -1.0 if logistic else 0.0)
