"""The settings and data that every cell of a sweep shares."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..laws.inputs import INPUT_LAWS
from ..laws.law import Law, Size
from ..laws.streams import Source
from ..lazy import lazy
from ..model.activation import Activation
from ..model.activations import built_in_activation
from ..model.infinite import infinite_kernel
from ..model.kernels import Kernel, limit_kernel
from ..model.model import Model
from ..model.own_kernel import KernelFunction, own_kernel
from .facts import facts_of, has_papers_limit


class WeightsKey(NamedTuple):
    """Names a W that is made whole. Sizes that it does not depend on are 0."""

    distribution: str
    d: int
    trial: int
    m: int
    n: int
    degree: int

    @staticmethod
    def of(distribution: str, axes: Sequence[str], trial: int, size: Size) -> "WeightsKey":
        m, n, degree = (getattr(size, axis) if axis in axes else 0 for axis in ("m", "n", "degree"))
        return WeightsKey(distribution, size.d, trial, m, n, degree)


@dataclass(frozen=True)
class Problem:
    """Sent to each worker once."""

    laws: dict[str, Law]  # of the weights, by their names in the grid
    inputs: Law = INPUT_LAWS["sphere"]
    seed: int = 0
    delta: float = 0.05
    subgradient: float = 0.0
    max_order: int = 50
    device: str = "cpu"
    activations: dict[str, Activation] = field(default_factory=dict)  # users' own, by their names in the grid
    kernels: dict[str, KernelFunction] = field(default_factory=dict)

    @property
    def carried(self) -> int:
        """Bytes of files' data."""
        return sum(law.carried for law in (self.inputs, *self.laws.values()))

    def source(self, d: int, trial: int) -> Source:
        return Source(self.seed, d, trial, self.inputs)

    def weights_key(self, distribution: str, trial: int, size: Size) -> WeightsKey:
        return WeightsKey.of(distribution, self.laws[distribution].axes, trial, size)

    def activation(self, model: Model) -> Activation | None:
        """None for a user's own kernel, which has no network."""
        if model.kernel in self.kernels:
            return None
        return self.activations.get(model.activation) or built_in_activation(
            model.activation, model.degree, self.subgradient
        )

    @lazy
    def _facts(self) -> dict[tuple[str, Model], frozenset[str]]:
        return {}

    def facts(self, distribution: str, model: Model) -> frozenset[str]:
        if (distribution, model) not in self._facts:
            self._facts[distribution, model] = facts_of(
                model, self.activation(model), self.inputs, self.laws[distribution]
            )
        return self._facts[distribution, model]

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
            return limit_kernel(d, model.degree, law.limit)
        return infinite_kernel(model, activation, law.sphere(d), unit_inputs)

    def device_of(self, model: Model) -> str:
        """Only the paper's model has kernels for a GPU."""
        return self.device if model.is_papers else "cpu"
