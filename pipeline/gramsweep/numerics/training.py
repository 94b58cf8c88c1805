"""Trained weights as a law: how they are made, measured, and what that costs."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .distributions import Law, Size, uniform
from .examples import Examples, alternating
from .streams import BLOCK, Source

if TYPE_CHECKING:
    from .network import Fit, Model


class Recipe(NamedTuple):
    penalty: float
    loss: str
    steps: int
    batch: int
    rate: float
    momentum: float
    init: float  # the length of the first weights, which are `uniform`'s


@dataclass(frozen=True)
class Training:
    """Nothing random depends on the recipe, so two recipes share their examples, first weights and batches."""

    recipe: Recipe
    examples: Examples
    subgradient: float

    @property
    def logistic(self) -> bool:
        return self.recipe.loss == "logistic"

    @property
    def least_squares(self) -> bool:
        """One output and squared loss, which the bounds need."""
        return not self.logistic and self.examples.outputs == 1

    def law(self) -> Law:
        traits = partial(Law, axes=("m", "n", "degree"), unit_rows=False, own_limit=False, independent=False)
        return traits(self.train, seconds=self.seconds, carried=self.examples.carried, training=self)

    def model(self, source: Source, size: Size) -> "Model":
        from .network import Model

        if (outputs := self.examples.outputs) == 1:
            V = alternating(size.n)[None]
        else:
            V = np.where(source.rng("output layer").random((size.n, outputs)) < 0.5, 1.0, -1.0).T
        return Model(V, size.degree, self.logistic, self.subgradient)

    def train(self, source: Source, size: Size) -> np.ndarray:
        from threadpoolctl import threadpool_limits

        from .sgd import descend

        X, Y = np.empty((size.m, size.d), np.float32), np.empty((size.m, self.examples.outputs), np.float32)
        # Training magnifies rounding, which BLAS's thread count would change.
        with threadpool_limits(1):
            for i, block in enumerate(self.examples.training(source, size.m, size.degree, self.logistic)):
                X[i * BLOCK : (i + 1) * BLOCK], Y[i * BLOCK : (i + 1) * BLOCK] = block
            W = self.recipe.init * uniform(source, 0, size.n)
            return descend(self.model(source, size), self.recipe, W, X, Y, source.rng("batches"))

    def fit(self, source: Source, size: Size, W: np.ndarray, test: bool = False, gradient: bool = False) -> "Fit":
        """Measure weights on the training or the test examples."""
        from .network import measure

        examples = self.examples.test if test else self.examples.training
        return measure(self.model(source, size), W, examples(source, size.m, size.degree, self.logistic), gradient)

    def seconds(self, size: Size) -> float:
        d, m, n, degree = size
        step = 1e-5 + n * d * 3e-10 + min(self.recipe.batch, m) * n * (5e-11 * d + 3e-10 * self.examples.outputs)
        if self.recipe.penalty:
            step += n * n * (4e-11 * d + 1.5e-9 * degree)
        return 5e-3 + 2e-8 * m * d + self.recipe.steps * step

    def memory(self, size: Size) -> float:
        """Bytes to train or measure, beyond W: the examples in float32, a batch, and a block in float64."""
        d, m, n, _ = size
        outputs = self.examples.outputs
        teacher = 0 if self.examples.targets is not None else self.examples.teacher or d
        rows = 4 * min(self.recipe.batch, m) + 16 * BLOCK
        return 4 * m * (d + 2 * outputs + 4) + rows * (n + 3 * (d + outputs)) + 16 * teacher * (BLOCK + d) + 8e6
