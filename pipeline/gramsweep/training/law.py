"""Trained weights as a law: how they are made and measured."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np

from .. import expressions
from ..devices import cpu
from ..grid import AXES, in_order
from ..laws.law import Law, Size
from ..laws.layers import alternating
from ..laws.streams import BLOCK, Source
from ..laws.targets import Examples
from ..laws.weights import uniform
from .network import Fit, Model, measure
from .sgd import Recipe, Run

WHOLE_SETTINGS = "steps", "batch", "teacher", "test_size"


@lru_cache(maxsize=1 << 15)  # the planner asks many times for each cell
def _evaluated(derived: tuple[tuple[str, str], ...], size: Size) -> dict[str, Any]:
    keys = {"d": size.d, "m": size.m, "n": size.n} | size.model._asdict() | dict(size.parameters)
    values = {setting: expressions.evaluate(text, keys) for setting, text in derived}
    return {key: int(expressions.rounded(x)) if key in WHOLE_SETTINGS else float(x) for key, x in values.items()}


@dataclass(frozen=True)
class Training:
    """Nothing random depends on the recipe, so two recipes share their examples, first weights and batches."""

    recipe: Recipe
    examples: Examples
    subgradient: float
    derived: dict[str, str] = field(default_factory=dict)  # the expressions of settings that change from cell to cell
    has_own_teacher: bool = False  # which it then learns whatever the cell's targets are

    def at(self, size: Size) -> Training:
        """With the values that its expressions have in a cell."""
        if not self.derived:
            return self
        values = dict(_evaluated(tuple(self.derived.items()), size))
        of_recipe = {setting: values.pop(setting) for setting in Recipe._fields if setting in values}
        recipe, examples = self.recipe._replace(**of_recipe), replace(self.examples, **values)
        return replace(self, recipe=recipe, examples=examples, derived={})

    def run_key(self, size: Size) -> tuple[Any, ...]:
        """The same in all of a family's cells that lie on one run, and differ only in its length."""
        training = self.at(size)
        target = "" if self.has_own_teacher else size.target
        return size.model, size.n, size.m, training.recipe._replace(steps=0), training.examples.teacher or 0, target

    def fitting(self, examples: Examples) -> Training:
        """The same training, of other targets."""
        return replace(self, examples=replace(examples, test_size=self.examples.test_size))

    @property
    def logistic(self) -> bool:
        return self.recipe.loss == "logistic"

    def law(self, record: dict[str, Any]) -> Law:
        facts = {"trained"}
        if not self.logistic and self.examples.outputs == 1:
            facts.add("least_squares")
        if self.examples.classifies:
            facts.add("classifies")
        if self.examples.is_bounded:
            facts.add("bounded_targets")
        read = {name for text in self.derived.values() for name in expressions.names(text)}
        axes = ("m", "n", "degree", *in_order(read - {*AXES}), *(() if self.has_own_teacher else ("target",)))
        return Law("trained", self.train, "", frozenset(facts), axes, papers_only=True, record=record, training=self)

    def model(self, source: Source, size: Size) -> Model:
        if (outputs := self.examples.outputs) == 1:
            V = alternating(size.n)[None]
        else:
            V = np.where(source.rng("output layer").random((size.n, outputs)) < 0.5, 1.0, -1.0).T
        return Model(V, size.degree, self.logistic, self.subgradient)

    def _start(self, source: Source, size: Size) -> Run:
        X, Y = np.empty((size.m, size.d), np.float32), np.empty((size.m, self.examples.outputs), np.float32)
        for i, block in enumerate(self.examples.training(source, size.m, size.degree, self.logistic)):
            X[i * BLOCK : (i + 1) * BLOCK], Y[i * BLOCK : (i + 1) * BLOCK] = block
        W = self.recipe.init * uniform(source, 0, size.n)
        return Run(self.model(source, size), self.recipe, W, X, Y, source.rng("batches"))

    def train(self, source: Source, size: Size) -> np.ndarray:
        """It goes on with the source's latest run, if that is a shorter one of the same kind."""
        training, key = self.at(size), (id(self), self.run_key(size))
        run = source.unfinished.pop(key, None)
        source.unfinished.clear()
        # Training magnifies rounding, which BLAS's thread count would change.
        with cpu.cores.libraries().limit(limits=1):
            if run is None or run.taken > training.recipe.steps:
                run = training._start(source, size)
            W = run.weights_after(training.recipe.steps)
        if "steps" in self.derived:
            source.unfinished[key] = run
        return W

    def fit(self, source: Source, size: Size, W: np.ndarray, test: bool = False, gradient: bool = False) -> Fit:
        """Measure weights on the training or the test examples."""
        examples = self.examples.test if test else self.examples.training
        return measure(self.model(source, size), W, examples(source, size.m, size.degree, self.logistic), gradient)
