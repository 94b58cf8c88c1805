"""Random streams, keyed by what they are for and never by who asks or in what order."""

import zlib
from dataclasses import dataclass

import numpy as np

from .rows import polar, unit

BLOCK = 1024  # rows per stream. Changing this, or any purpose's name, changes every stored number.


@dataclass(frozen=True)
class Source:
    """All the randomness of one (d, trial), and the inputs that it draws."""

    seed: int
    d: int
    trial: int
    inputs: str | np.ndarray = "sphere"  # "sphere", "orthant", or a file's rows as they were read
    shuffle: bool = True

    def rng(self, purpose: str, block: int = 0) -> np.random.Generator:
        key = (zlib.crc32(purpose.encode()), self.d, self.trial, block)
        return np.random.Generator(np.random.PCG64(np.random.SeedSequence(self.seed, spawn_key=key)))

    def gaussian(self, purpose: str, start: int, stop: int) -> np.ndarray:
        """Rows `start` to `stop` of an endless standard normal matrix with d columns."""
        first = start - start % BLOCK
        rows = np.empty((stop - first, self.d))
        for top in range(first, stop, BLOCK):
            self.rng(purpose, top // BLOCK).standard_normal(out=rows[top - first : top - first + BLOCK])
        return rows[start - first :]

    def samples(self, purpose: str, start: int, stop: int) -> np.ndarray:
        """Independent unit rows from the law of the inputs; for a file, its rows with replacement."""
        if isinstance(self.inputs, str):
            rows = unit(self.gaussian(purpose, start, stop))
            return np.abs(rows) if self.inputs == "orthant" else rows
        blocks = range(start // BLOCK, -(-stop // BLOCK))
        picks = np.concatenate([self.rng(purpose, b).integers(len(self.inputs), size=BLOCK) for b in blocks])
        return self.directions(self.inputs, picks[start % BLOCK :][: stop - start])

    @staticmethod
    def directions(rows: np.ndarray, picks: np.ndarray) -> np.ndarray:
        """Some of a file's rows, at unit length."""
        return polar(rows[picks].astype(float))[0]

    def file_rows(self, m: int) -> np.ndarray:
        """Which rows of a file make X."""
        return self.rng("shuffle").permutation(len(self.inputs))[:m] if self.shuffle else np.arange(m)

    def points(self, m: int) -> np.ndarray:
        """X: the first m inputs, at unit length."""
        if isinstance(self.inputs, str):
            return self.samples("inputs", 0, m)
        return self.directions(self.inputs, self.file_rows(m))
