"""The laws of the inputs. Each gives unit rows. `purpose` names another stream of the same law, as for test inputs."""

from functools import partial

import numpy as np

from ..rows import polar, unit
from .law import Law, registering
from .streams import BLOCK, Source

INPUT_LAWS: dict[str, Law] = {}
input_law = registering(INPUT_LAWS)


@input_law("sphere_inputs", "independent_inputs")
def sphere(source: Source, start: int, stop: int, purpose: str = "inputs") -> np.ndarray:
    """Uniform on the sphere."""
    return unit(source.gaussian(purpose, start, stop))


@input_law("independent_inputs")
def orthant(source: Source, start: int, stop: int, purpose: str = "inputs") -> np.ndarray:
    """Uniform on the part of the sphere where no entry is negative."""
    return np.abs(sphere(source, start, stop, purpose))


def _from_rows(rows: np.ndarray, source: Source, start: int, stop: int, purpose: str = "inputs") -> np.ndarray:
    """The inputs are the first of the trial's order of the rows. Any other stream draws with replacement."""
    if purpose == "inputs":
        return directions_of(rows, source.row_order(stop)[start:])
    blocks = range(start // BLOCK, -(-stop // BLOCK))
    picks = np.concatenate([source.rng(purpose, block).integers(len(rows), size=BLOCK) for block in blocks])
    return directions_of(rows, picks[start % BLOCK :][: stop - start])


def directions_of(rows: np.ndarray, picks: np.ndarray) -> np.ndarray:
    """Some of a file's rows, at unit length."""
    return polar(rows[picks].astype(float))[0]


def given_inputs(rows: np.ndarray, shuffle: bool) -> Law:
    """The law of a file's or an array's rows. Each trial may take them in an order of its own."""
    return Law("file", partial(_from_rows, rows), facts=frozenset({"independent_inputs"} if shuffle else ()), rows=rows)
