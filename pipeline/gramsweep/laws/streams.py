"""Random streams, keyed by what they are for and never by who asks or in what order."""

import zlib
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .law import Law

BLOCK = 1024  # rows per stream. Changing this, or any purpose's name, changes every stored number.


@dataclass(frozen=True)
class Source:
    """All the randomness of one (d, trial), and the inputs that it draws."""

    seed: int
    d: int
    trial: int
    inputs: Law
    unfinished: dict[Any, Any] = field(default_factory=dict, compare=False)  # work that a law may go on with

    def of(self, weights: Law) -> Source:
        """The source from which a law's networks are drawn."""
        return self if weights.trial is None else replace(self, trial=weights.trial)

    def rng(self, purpose: str, block: int = 0) -> np.random.Generator:
        key = (zlib.crc32(purpose.encode()), self.d, self.trial, block)
        return np.random.Generator(np.random.PCG64(np.random.SeedSequence(self.seed, spawn_key=key)))

    def gaussian(self, purpose: str, start: int, stop: int, columns: int | None = None) -> np.ndarray:
        """Rows `start` to `stop` of an endless standard normal matrix with d columns, or these."""
        first = start - start % BLOCK
        rows = np.empty((stop - first, columns or self.d))
        for top in range(first, stop, BLOCK):
            self.rng(purpose, top // BLOCK).standard_normal(out=rows[top - first : top - first + BLOCK])
        return rows[start - first :]

    def points(self, m: int) -> np.ndarray:
        """X: the first m inputs."""
        return self.inputs.draw(self, 0, m)

    def samples(self, purpose: str, start: int, stop: int) -> np.ndarray:
        """Rows of another stream from the law of the inputs."""
        return self.inputs.draw(self, start, stop, purpose)

    def row_order(self, count: int) -> np.ndarray:
        """The first of a file's rows, in this trial's order."""
        if self.inputs.rows is not None and "independent_inputs" in self.inputs.facts:
            return self.rng("shuffle").permutation(len(self.inputs.rows))[:count]
        return np.arange(count)
