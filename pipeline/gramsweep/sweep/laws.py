"""The laws that a sweep names, and the records by which a store knows them."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..errors import InputError
from ..grid import Grid
from ..laws.inputs import INPUT_LAWS
from ..laws.law import Law, Parameters, Size
from ..laws.streams import Source
from ..laws.weights import LAWS, given_weights
from ..readers import as_rows
from .files import checksum, checksum_key, each_file, filled, name_of, rows_of
from .functions import imported
from .spec import DistributionTable

_SAMPLE = Source(0, 3, 0, INPUT_LAWS["sphere"])  # from which fingerprints are taken


def _file_refusal(path: str, shape: tuple[int, ...], size: Size) -> str | None:
    if shape[1] != size.d:
        advice = "Its transpose would fit: write transpose = true" if shape[0] == size.d else "Make them agree"
        return f"reads {path}, whose rows have {shape[1]} entries, but d={size.d}. {advice}"
    return f"reads {path}, which has {shape[0]} rows, but n={size.n}. Lower n" if size.n > shape[0] else None


def _from_sampler(name: str, function: Callable[..., Any], source: Source, size: Size) -> np.ndarray:
    W = as_rows(function(source.rng("sampler"), size.n, size.d), f"the result of {name}")
    if W.shape != (size.n, size.d):
        raise InputError(f"{name} returned shape {W.shape}, not (n, d) = {(size.n, size.d)}.")
    return np.array(W, float, order="C")


def _not_kept(source: Source, size: Size) -> np.ndarray:
    raise InputError("the store does not hold this cell's weights. Run a sweep that names their sampler.")


def kept_law() -> Law:
    """Stands in for a sampler, in the cells whose weights the store has kept."""
    return Law("kept", _not_kept, axes=("n",))


def user_law(label: str, table: DistributionTable) -> Law:
    """The law of a user's sampler or file. Nothing is assumed of such weights."""
    if table.sampler is not None:
        name = table.sampler if isinstance(table.sampler, str) else "the sampler"  # which its digest then identifies
        draw = partial(_from_sampler, name, imported(table.sampler, "sampler"))
        return Law("sampler", draw, axes=("n",), record={"sampler": name})
    key = f"distributions.{label}"
    W = rows_of(table, key, table.transpose)
    refusal = partial(_file_refusal, name_of(table, key), W.shape)
    return replace(given_weights(W), record={"checksum": checksum(W)}, refusal=refusal)


def _from_files(files: dict[Parameters, np.ndarray], source: Source, size: Size) -> np.ndarray:
    names = dict(next(iter(files)))
    return np.array(files[tuple(pair for pair in size.parameters if pair[0] in names)][: size.n], float, order="C")


def _files_refusal(shapes: dict[str, tuple[int, ...]], size: Size) -> str | None:
    return next(filter(None, (_file_refusal(path, shape, size) for path, shape in shapes.items())), None)


def files_law(label: str, table: DistributionTable, parameters: list[str], grid: Grid) -> Law:
    """The law of a path with parameters in it. The rows that cells take are kept in the store."""
    files, shapes = {}, {}
    for values in each_file(grid, parameters, f"reading {label}"):
        file = table.model_copy(update={"path": filled(table.path, values)})
        files[values] = rows_of(file, f"distributions.{label}", table.transpose)
        shapes[file.path] = files[values].shape
    record: dict[str, Any] = {checksum_key(values): checksum(rows) for values, rows in files.items()}
    draw, refusal = partial(_from_files, files), partial(_files_refusal, shapes)
    return Law(
        "files", draw, axes=("n", *parameters), record=record | {"parameters": parameters}, refusal=refusal, files=files
    )


def _digest(*arrays: np.ndarray) -> str:
    return hashlib.sha256(repr([np.round(array, 9).tolist() for array in arrays]).encode()).hexdigest()[:16]


def streams_fingerprint() -> str:
    """Changes if NumPy, which does not promise otherwise, ever changes the draws that we use."""
    rng = _SAMPLE.rng("fingerprint")
    return _digest(_SAMPLE.points(8), rng.permutation(8), rng.integers(1000, size=8))


def built_in(name: str, inputs: str) -> Law:
    """A built-in law, with the record that it has on these inputs."""
    law = LAWS[name].on(inputs)
    return replace(LAWS[name], record={"fingerprint": "" if law.axes else _digest(law.draw(_SAMPLE, 0, 16))})


def draws_as_recorded(name: str, record: dict[str, Any]) -> bool:
    """Whether a built-in law is what a store's record says. That is of whichever inputs the law first met."""
    return any(stored_record(built_in(name, inputs)) == record for inputs in ["", *LAWS[name].variants])


def is_built_in(record: dict[str, Any]) -> bool:
    """Whether a store's record is of a built-in law, and not of a user's with the same name."""
    return "fingerprint" in record


def stored_record(law: Law) -> dict[str, Any]:
    """All that a store records of a law."""
    axes = [axis for axis in law.axes if axis != "target"]
    return law.record | {"axes": axes, "limit_kernel": "own" if "own_limit" in law.facts else "reference"}


def axes_in(record: dict[str, Any]) -> list[str]:
    """What a law's whole W depends on. A record leaves out the target, so as to be the same with that axis or not."""
    return record["axes"] + (["target"] if "train" in record and record["train"]["teacher"] is None else [])
