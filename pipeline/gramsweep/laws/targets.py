"""The targets of a cell's inputs, and its test examples. Training and kernel regression share them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..model.quadrature import legendre_polynomials
from ..rows import polar, unit
from ..theory.mercer import log_multiplicity
from .inputs import as_inputs
from .law import Law
from .layers import alternating
from .streams import BLOCK, Source

Blocks = Iterator[tuple[np.ndarray, np.ndarray]]  # inputs (rows, d) and targets (rows, outputs), in float64
Rule = Callable[[np.ndarray], np.ndarray]  # from the one to the other
SHUFFLED = "shuffled"
_DRAWN_TESTS = 10_000


def joined(blocks: Blocks) -> tuple[np.ndarray, np.ndarray]:
    X, y = zip(*blocks, strict=True)
    return np.concatenate(X), np.concatenate(y)


def plain(y: np.ndarray) -> np.ndarray:
    """Targets as users see them: a vector, if there is one column."""
    return y[:, 0] if y.shape[1] == 1 else y


def mistakes(F: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """Whether each output has the wrong sign, where its target has one; or, of several, the wrong largest."""
    return ((F > 0) != (Y > 0))[Y != 0] if Y.shape[1] == 1 else F.argmax(axis=1) != Y.argmax(axis=1)


def _amplitudes(powers: Sequence[float], d: int) -> np.ndarray:
    """The factor on each zonal harmonic that gives it this mean square on the sphere."""
    return np.sqrt(powers) * np.exp(log_multiplicity(d, np.arange(len(powers))) / 2)


def _harmonics(powers: Sequence[float], pole: np.ndarray, X: np.ndarray) -> np.ndarray:
    polynomials = legendre_polynomials(polar(X)[0] @ pole.T, X.shape[1])
    return np.sum([a * values for a, values in zip(_amplitudes(powers, X.shape[1]), polynomials, strict=False)], axis=0)


def _teacher(W: np.ndarray, degree: int, X: np.ndarray) -> np.ndarray:
    return np.maximum(X @ W.T, 0) ** degree @ alternating(len(W))[:, None]


@dataclass(frozen=True)
class Examples:
    """Where targets and test inputs come from. Training inputs are always the cell's X.

    Targets are a file's, a function's or a sum of harmonics, whichever is given. Otherwise they are a teacher's.
    """

    teacher: int | None = None  # its units; d of them by default
    targets: np.ndarray | None = None  # for each row of the inputs' file, a row of real values or a class's number
    classes: int = 0  # 0 for real targets
    shuffled: bool = False  # the file's training targets are permuted
    harmonics: Sequence[float] = ()  # the power at each order
    function: Rule | None = None
    columns: int = 1  # that the function gives
    noise: float = 0.0  # its standard deviation, on targets that are not a file's
    test_inputs: np.ndarray | None = None
    test_targets: np.ndarray | None = None
    test_size: int | None = None

    @property
    def outputs(self) -> int:
        if self.targets is not None and not self.classes:
            return self.targets.shape[1]
        return self.classes if self.classes > 2 else self.columns

    @property
    def classifies(self) -> bool:
        """Targets that are not a file's do, by their sign or their largest column."""
        return self.targets is None or self.classes > 0

    @property
    def is_bounded(self) -> bool:
        """Whether training and test examples have one law, and `largest_target` knows a limit."""
        return not (self.shuffled or self.function or self.noise)

    @property
    def carried(self) -> int:
        return sum(array.nbytes for array in (self.targets, self.test_inputs, self.test_targets) if array is not None)

    def largest_target(self, d: int) -> float:
        """A limit on |y| that does not depend on which examples are drawn."""
        if self.harmonics:
            return math.fsum(_amplitudes(self.harmonics, d))
        if self.targets is None:
            return float(-(-(self.teacher or d) // 2))  # every unit of one sign at its largest
        given = [y for y in (self.targets, self.test_targets) if y is not None]
        return 1.0 if self.classes else max(float(np.abs(y).max()) for y in given)

    def test_count(self, inputs: Law, m: int) -> int:
        if inputs.rows is None:
            return self.test_size or _DRAWN_TESTS
        if self.test_inputs is not None and self.targets is not None and self.test_targets is None:
            return 0
        available = len(inputs.rows) - m if self.test_inputs is None else len(self.test_inputs)
        return min(available, self.test_size or available)

    def training(self, source: Source, m: int, degree: int, logistic: bool = False) -> Blocks:
        rows, picks, y = source.inputs.rows, source.row_order(m), None
        if self.targets is not None:
            y = self.targets[source.rng("shuffled targets").permutation(picks) if self.shuffled else picks]
        return self._blocks(source, "inputs", rows, picks, y, degree, logistic)

    def test(self, source: Source, m: int, degree: int, logistic: bool = False) -> Blocks:
        """Fresh draws, the test file's rows, or else the rows of the inputs' file that X leaves out, last first."""
        rows, y, count = source.inputs.rows, self.targets, self.test_count(source.inputs, m)
        picks: np.ndarray | range = range(count)
        if self.test_inputs is not None:
            rows, y = self.test_inputs, self.test_targets
        elif rows is not None:
            picks = source.row_order(len(rows))[::-1][:count]
        return self._blocks(source, "test inputs", rows, picks, None if y is None else y[picks], degree, logistic)

    def _rule(self, source: Source, degree: int) -> Rule:
        if self.harmonics:
            return partial(_harmonics, self.harmonics, unit(source.gaussian("pole", 0, 1)))
        return self.function or partial(_teacher, unit(source.gaussian("teacher", 0, self.teacher or source.d)), degree)

    def _blocks(
        self,
        source: Source,
        purpose: str,
        rows: np.ndarray | None,
        picks: np.ndarray | range,
        given: np.ndarray | None,
        degree: int,
        logistic: bool,
    ) -> Blocks:
        """These `picks` of a file's rows, or as many draws; with the targets that are `given` for them, or made."""
        rule = self._rule(source, degree) if given is None else None
        for top in range(0, len(picks), BLOCK):
            stop = min(top + BLOCK, len(picks))
            X = source.samples(purpose, top, stop) if rows is None else as_inputs(rows[picks[top:stop]], source.inputs)
            if rule is None:
                yield X, self._encoded(np.asarray(given)[top:stop], logistic)
                continue
            y = rule(X)
            if self.noise:
                y = y + self.noise * source.gaussian(f"noise on {purpose}", top, stop, y.shape[1])
            yield X, np.where(y > 0, 1.0, -1.0) if logistic else y

    def _encoded(self, y: np.ndarray, logistic: bool) -> np.ndarray:
        if not self.classes:
            return y
        if self.classes == 2:
            return 2.0 * y[:, None] - 1
        return np.where(y[:, None] == np.arange(self.classes), 1.0, -1.0 if logistic else 0.0)
