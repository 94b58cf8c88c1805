"""The settings and data that every cell of a sweep shares."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..numerics.distributions import Law, Size
from ..numerics.streams import Source
from .registry import Quantity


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

    laws: dict[str, Law]
    inputs: str | np.ndarray = "sphere"
    shuffle: bool = True
    seed: int = 0
    delta: float = 0.05
    subgradient: float = 0.0
    max_order: int = 50
    device: str = "cpu"

    @property
    def input_kind(self) -> str:
        return self.inputs if isinstance(self.inputs, str) else "file"

    def source(self, d: int, trial: int) -> Source:
        return Source(self.seed, d, trial, self.inputs, self.shuffle)

    def weights_key(self, distribution: str, trial: int, size: Size) -> WeightsKey:
        return WeightsKey.of(distribution, self.laws[distribution].axes, trial, size)

    @cached_property
    def _weights_vary(self) -> tuple[bool, bool]:
        laws = self.laws.values()
        return any(not law.unit_rows for law in laws), any("m" in law.axes for law in laws)

    def axes_of(self, q: Quantity) -> tuple[str, ...]:
        """The axes that a quantity depends on under these laws."""
        in_length, with_m = self._weights_vary
        axes = (*q.axes, "n") if q.scaled and in_length else q.axes
        return (*axes, "m") if with_m and {"n", "distribution"} <= set(axes) and "m" not in axes else axes
