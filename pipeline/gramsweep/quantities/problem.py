"""The settings and data that every cell of a sweep shares."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..numerics.distributions import Law, Size
from ..numerics.lazy import lazy
from ..numerics.streams import Source
from .registry import AXES, QUANTITIES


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

    @property
    def carried(self) -> int:
        """Bytes of files' data."""
        return getattr(self.inputs, "nbytes", 0) + sum(law.carried for law in self.laws.values())

    def source(self, d: int, trial: int) -> Source:
        return Source(self.seed, d, trial, self.inputs, self.shuffle)

    def weights_key(self, distribution: str, trial: int, size: Size) -> WeightsKey:
        return WeightsKey.of(distribution, self.laws[distribution].axes, trial, size)

    @lazy
    def axes(self) -> dict[str, tuple[str, ...]]:
        """The axes that each quantity depends on under these laws."""
        vary_in_length = any(not law.unit_rows for law in self.laws.values())
        vary_with_m = any("m" in law.axes for law in self.laws.values())
        found = {}
        for name, q in QUANTITIES.items():
            axes = {*q.axes, "n"} if q.scaled and vary_in_length else set(q.axes)
            if {"n", "distribution"} <= axes and vary_with_m:
                axes.add("m")
            found[name] = tuple(axis for axis in AXES if axis in axes)
        return found
