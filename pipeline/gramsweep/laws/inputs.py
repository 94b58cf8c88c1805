"""The laws of the inputs. `purpose` names another stream of the same law, as for test inputs."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ..rows import polar, unit
from .law import Law, registering
from .streams import BLOCK, Source

INPUT_LAWS: dict[str, Law] = {}
input_law = registering(INPUT_LAWS)
Sample = Callable[[np.random.Generator, int, int], np.ndarray]  # of a stream, m and d


@input_law("sphere_inputs", "unit_inputs", "independent_inputs")
def sphere(source: Source, start: int, stop: int, purpose: str = "inputs") -> np.ndarray:
    """Uniform on the sphere."""
    return unit(source.gaussian(purpose, start, stop))


@input_law("unit_inputs", "independent_inputs")
def orthant(source: Source, start: int, stop: int, purpose: str = "inputs") -> np.ndarray:
    """Uniform on the part of the sphere where no entry is negative."""
    return np.abs(sphere(source, start, stop, purpose))


@input_law("independent_inputs")
def gaussian(source: Source, start: int, stop: int, purpose: str = "inputs") -> np.ndarray:
    """N(0, I/d), not normalised. The rows point the same ways as `sphere`'s."""
    return source.gaussian(purpose, start, stop) / math.sqrt(source.d)


@input_law("unit_inputs", "independent_inputs")
def cube(source: Source, start: int, stop: int, purpose: str = "inputs") -> np.ndarray:
    """Independent entries of ±1/√d, with the signs of `sphere`'s."""
    return np.copysign(1 / math.sqrt(source.d), source.gaussian(purpose, start, stop))


def _with_replacement(count: int, source: Source, start: int, stop: int, purpose: str) -> np.ndarray:
    """A stretch of an endless sequence of row numbers."""
    blocks = range(start // BLOCK, -(-stop // BLOCK))
    picks = np.concatenate([source.rng(purpose, block).integers(count, size=BLOCK) for block in blocks])
    return picks[start % BLOCK :][: stop - start]


def as_inputs(rows: np.ndarray, law: Law) -> np.ndarray:
    """A user's rows in float64, and at unit length if their law asks for that."""
    return polar(rows)[0] if law.unit_inputs else np.array(rows, float, order="C")


def _from_rows(rows: np.ndarray, source: Source, start: int, stop: int, purpose: str = "inputs") -> np.ndarray:
    """The inputs are the first of the trial's order of the rows. Any other stream draws with replacement."""
    if purpose == "inputs":
        return as_inputs(rows[source.row_order(stop)[start:]], source.inputs)
    return as_inputs(rows[_with_replacement(len(rows), source, start, stop, purpose)], source.inputs)


def given_inputs(rows: np.ndarray, shuffle: bool, normalize: bool = True, name: str = "file") -> Law:
    """The law of a file's or an array's rows. Each trial may take them in an order of its own."""
    holds = {"independent_inputs": shuffle, "unit_inputs": normalize}
    return Law(name, partial(_from_rows, rows), facts=frozenset(filter(holds.get, holds)), rows=rows)


def _absent(rng: np.random.Generator, m: int, d: int) -> np.ndarray:
    raise LookupError("the sampler is not at hand")


def sampled_inputs(sample: Sample | None, normalize: bool, name: str) -> Law:
    """The law of a user's sampler, which makes each X whole. `at_sample` gives the law that cells draw from."""
    return Law(name, sample or _absent, facts=frozenset({"unit_inputs"} if normalize else ()), axes=("m",))


def _from_sample(law: Law, X: np.ndarray, source: Source, start: int, stop: int, purpose: str = "inputs") -> np.ndarray:
    """Only test inputs call the sampler again. Weights draw on X, so that they can be had without it."""
    if purpose == "inputs":
        return X[start:stop]
    if purpose != "test inputs":
        return X[_with_replacement(len(X), source, start, stop, purpose)]
    blocks = [
        law.draw(source.rng(purpose, block), BLOCK, source.d) for block in range(start // BLOCK, -(-stop // BLOCK))
    ]
    return as_inputs(np.concatenate(blocks)[start % BLOCK :][: stop - start], law)


def at_sample(law: Law, X: np.ndarray) -> Law:
    """A sampler's law, in the cells whose inputs are X."""
    return replace(law, draw=partial(_from_sample, law, X), axes=())
