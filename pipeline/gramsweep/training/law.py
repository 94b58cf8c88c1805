"""Trained weights as a law: how they are made and measured."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..devices import cpu
from ..laws.law import Law, Size
from ..laws.layers import alternating
from ..laws.streams import BLOCK, Source
from ..laws.weights import uniform
from .examples import Examples
from .network import Fit, Model, measure
from .sgd import Recipe, descend


@dataclass(frozen=True)
class Training:
    """Nothing random depends on the recipe, so two recipes share their examples, first weights and batches."""

    recipe: Recipe
    examples: Examples
    subgradient: float

    @property
    def logistic(self) -> bool:
        return self.recipe.loss == "logistic"

    def law(self, record: dict[str, Any]) -> Law:
        facts = {"trained"}
        if not self.logistic and self.examples.outputs == 1:
            facts.add("least_squares")
        if self.examples.classifies:
            facts.add("classifies")
        axes = "m", "n", "degree"
        return Law("trained", self.train, "", frozenset(facts), axes, papers_only=True, record=record, training=self)

    def model(self, source: Source, size: Size) -> Model:
        if (outputs := self.examples.outputs) == 1:
            V = alternating(size.n)[None]
        else:
            V = np.where(source.rng("output layer").random((size.n, outputs)) < 0.5, 1.0, -1.0).T
        return Model(V, size.degree, self.logistic, self.subgradient)

    def train(self, source: Source, size: Size) -> np.ndarray:
        X, Y = np.empty((size.m, size.d), np.float32), np.empty((size.m, self.examples.outputs), np.float32)
        # Training magnifies rounding, which BLAS's thread count would change.
        with cpu.cores.libraries().limit(limits=1):
            for i, block in enumerate(self.examples.training(source, size.m, size.degree, self.logistic)):
                X[i * BLOCK : (i + 1) * BLOCK], Y[i * BLOCK : (i + 1) * BLOCK] = block
            W = self.recipe.init * uniform(source, 0, size.n)
            return descend(self.model(source, size), self.recipe, W, X, Y, source.rng("batches"))

    def fit(self, source: Source, size: Size, W: np.ndarray, test: bool = False, gradient: bool = False) -> Fit:
        """Measure weights on the training or the test examples."""
        examples = self.examples.test if test else self.examples.training
        return measure(self.model(source, size), W, examples(source, size.m, size.degree, self.logistic), gradient)
