"""The settings and data that every cell of a sweep shares."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from ..grid import FILE_TARGETS
from ..laws.inputs import INPUT_LAWS
from ..laws.kept import KeptKey
from ..laws.law import Law, Size
from ..laws.streams import Source
from ..laws.targets import SHUFFLED, Examples
from ..model.activation import Activation
from ..model.activations import built_in_activation
from ..model.infinite import infinite_kernel
from ..model.kernels import Kernel, at_lengths, limit_kernel
from ..model.model import Model
from ..model.own_kernel import KernelFunction, own_kernel
from .facts import facts_of, has_papers_limit
from .registry import Quantity


@dataclass(frozen=True)
class Problem:
    """Sent to each worker once."""

    laws: dict[str, Law]  # of the weights, by their names in the grid
    inputs: dict[str, Law] = field(default_factory=lambda: {"sphere": INPUT_LAWS["sphere"]})
    seed: int = 0
    delta: float = 0.05
    subgradient: float = 0.0
    max_order: int = 50
    device: str = "cpu"
    activations: dict[str, Activation] = field(default_factory=dict)  # users' own, by their names in the grid
    kernels: dict[str, KernelFunction] = field(default_factory=dict)
    variables: tuple[Quantity, ...] = ()  # users' own
    targets: dict[str, Examples] = field(default_factory=dict)  # of the sweep's tables, by their names in the grid
    companions: dict[str, Examples] = field(default_factory=dict)  # the targets and test examples of files of inputs
    test_size: int | None = None

    @property
    def carried(self) -> int:
        """Bytes of files' data."""
        carriers: list[Law | Examples] = [*self.inputs.values(), *self.laws.values(), *self.companions.values()]
        return sum(carrier.carried for carrier in carriers)

    def examples(self, inputs: str, target: str) -> Examples | None:
        """None if the cells with these labels have no targets."""
        given = self.companions.get(inputs, Examples())
        if target in self.targets:
            return replace(self.targets[target], test_inputs=given.test_inputs, test_size=self.test_size)
        return None if given.targets is None else replace(given, shuffled=target == SHUFFLED, test_size=self.test_size)

    @cached_property
    def _trained(self) -> dict[tuple[str, str, str], Law]:
        return {}

    def law(self, inputs: str, distribution: str, target: str = FILE_TARGETS) -> Law:
        law = self.laws[distribution].on(inputs)
        if target == FILE_TARGETS or "target" not in law.axes:
            return law
        if (key := (inputs, distribution, target)) not in self._trained:
            self._trained[key] = law.training.fitting(self.examples(inputs, target)).law({})
        return self._trained[key]

    def model(self, distribution: str, labels: dict[str, Any]) -> Model:
        """That of a cell with these labels."""
        model = Model.of(labels)
        return model.of_checkpoint() if self.laws[distribution].saved and model.kernel not in self.kernels else model

    def source(self, inputs: str, d: int, trial: int) -> Source:
        return Source(self.seed, d, trial, self.inputs[inputs])

    def weights_key(self, inputs: str, distribution: str, trial: int, size: Size) -> KeptKey:
        is_sampled = bool(self.inputs[inputs].axes)
        return KeptKey.of_weights(distribution, self.laws[distribution].axes, inputs, is_sampled, trial, size)

    def activation(self, model: Model) -> Activation | None:
        """None for a user's own kernel, which has no network."""
        if model.kernel in self.kernels:
            return None
        return self.activations.get(model.activation) or built_in_activation(
            model.activation, model.degree, self.subgradient
        )

    @cached_property
    def _facts(self) -> dict[tuple[str, str, Model, str], frozenset[str]]:
        return {}

    def facts(self, inputs: str, distribution: str, model: Model, target: str = FILE_TARGETS) -> frozenset[str]:
        if (key := (inputs, distribution, model, target)) not in self._facts:
            law, examples = self.law(inputs, distribution, target), self.examples(inputs, target)
            self._facts[key] = facts_of(model, self.activation(model), self.inputs[inputs], law, examples)
        return self._facts[key]

    def limit_name(self, model: Model, law: Law) -> str:
        """The same for all laws that have one G in this model."""
        if model.kernel in self.kernels:
            return "any"
        return "uniform" if law.limit != "matching" and has_papers_limit(model, law) else law.limit

    def limit_kernel(self, model: Model, law: Law, d: int, unit_inputs: bool = True) -> Kernel:
        """G, before the lengths of a user's weights scale it."""
        if (activation := self.activation(model)) is None:
            return own_kernel(model.kernel, self.kernels[model.kernel])
        if has_papers_limit(model, law):
            kernel = limit_kernel(d, model.degree, law.limit)
            return kernel if unit_inputs else at_lengths(kernel, model.degree)
        return infinite_kernel(model, activation, law.sphere(d), unit_inputs)

    def device_of(self, model: Model) -> str:
        """Only the paper's model has kernels for a GPU."""
        return self.device if model.is_papers else "cpu"
