"""The settings and data that every cell of a sweep shares."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..grid import in_order
from ..laws.inputs import INPUT_LAWS
from ..laws.law import Law, Size
from ..laws.streams import Source
from ..lazy import lazy
from ..model.activation import Activation
from .facts import facts_of
from .registry import recipe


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

    @property
    def carried(self) -> int:
        """Bytes of files' data."""
        return sum(law.carried for law in (self.inputs, *self.laws.values()))

    def source(self, d: int, trial: int) -> Source:
        return Source(self.seed, d, trial, self.inputs)

    def weights_key(self, distribution: str, trial: int, size: Size) -> WeightsKey:
        return WeightsKey.of(distribution, self.laws[distribution].axes, trial, size)

    @lazy
    def _facts(self) -> dict[tuple[str, int], frozenset[str]]:
        return {}

    def facts(self, distribution: str, degree: int) -> frozenset[str]:
        if (distribution, degree) not in self._facts:
            self._facts[distribution, degree] = facts_of(Activation(degree), self.inputs, self.laws[distribution])
        return self._facts[distribution, degree]

    def axes(self, name: str) -> tuple[str, ...]:
        """The axes that a quantity depends on under any of these laws, with ReLU or a higher degree."""
        situations = {self.facts(distribution, degree) for distribution in self.laws for degree in (1, 2)}
        return in_order(axis for facts in situations for axis in recipe(name, facts).axes)
