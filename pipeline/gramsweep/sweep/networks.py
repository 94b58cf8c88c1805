"""Users' networks as distributions: a checkpoint for each value of the parameters in its path."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..errors import InputError
from ..grid import Grid
from ..laws.kept import KeptKey
from ..laws.law import Law, Saved
from ..laws.streams import Source
from ..laws.weights import saved_law
from ..model.checkpoint import Checkpoint, Pair
from ..model.model import KERNELS
from ..readers.networks import Tensors, from_tensors, into_module, is_module, network_name, tensors_of
from .datasets import Dataset
from .files import checksum, checksum_key, each_file, filled
from .functions import imported
from .paths import FIELD
from .spec import DistributionTable, Spec

Loaders = dict[KeptKey, Callable[[], Pair]]  # a checkpoint is read again when a task needs it, so few are held at once


def _checksum(tensors: Tensors) -> str:
    listed = [(key, checksum(np.atleast_1d(tensors[key]))) for key in sorted(tensors)]
    return hashlib.sha256(repr(listed).encode()).hexdigest()


def _examples(datasets: dict[str, Dataset], d: int) -> np.ndarray:
    """Inputs on which to examine a module."""
    for dataset in datasets.values():
        if dataset.law.rows is not None and dataset.law.rows.shape[1] == d:
            return Source(0, d, 0, dataset.law).points(min(7, len(dataset.law.rows)))
    return np.random.default_rng(0).standard_normal((7, d)) / np.sqrt(d)


def _checkpoint(table: DistributionTable, examples: dict[int, np.ndarray], source: Any) -> tuple[Checkpoint, str]:
    """With its checksum. It serves the first of the examples' d that it can."""
    if is_module(source):
        raise InputError("in a sweep, give a module's state_dict() here, and its class as `module`.")
    tensors, name = tensors_of(source), network_name(source)
    if table.module is None:
        return from_tensors(tensors, name, table.outputs, table.layers, examples, "`layers`"), _checksum(tensors)
    refusals = []
    for X in examples.values():
        try:
            return into_module(imported(table.module, "module"), tensors, name, table.outputs, X), _checksum(tensors)
        except InputError as error:
            refusals.append(error)
    is_of_shape = "inputs of shape" in str(refusals[0])
    raise InputError(f"{refusals[0]}{' A sweep gives it flat rows: reshape them in its forward.' * is_of_shape}")


def _unchanged(read: Callable[[Any], tuple[Checkpoint, str]], sources: list[Any], checksums: list[str]) -> Pair:
    found = list(map(read, sources))
    for source, (_, now), before in zip(sources, found, checksums, strict=True):
        if now != before:
            raise InputError(f"{network_name(source)} changed during the run. Run the sweep again once it is written.")
    return Pair(*(network for network, _ in found))


def _refuse_defaults(spec: Spec, table: DistributionTable, datasets: dict[str, Dataset]) -> None:
    """The defaults are the paper's, and would silently give another network's kernel."""
    if "kernel" not in spec.grid.model_fields_set:
        raise InputError('a network needs grid.kernel to be named. Most people mean kernel = "ntk".')
    if table.module is None and "activation" not in spec.grid.model_fields_set:
        raise InputError('tensors do not say what lies between them. Name it under [grid], as activation = "relu".')
    for dataset in datasets.values():
        if dataset.table and "normalize" not in dataset.table.model_fields_set:
            raise InputError(
                f"a network needs {dataset.key}.normalize to be named. Write normalize = false to give it the inputs"
                " as they are, which should be as it was trained on them."
            )


def network_law(spec: Spec, name: str, datasets: dict[str, Dataset], grid: Grid) -> tuple[Law, Loaders]:
    """Every checkpoint is read once here, to check it."""
    table, parameters = spec.distributions[name], spec.paths.files.get(name, [])
    _refuse_defaults(spec, table, datasets)
    examples = {d: _examples(datasets, d) for d in np.unique(grid["d"]).tolist()[:100]}
    record: dict[str, Any] = {"network": "tensors" if table.module is None else "module", "parameters": parameters}
    record |= {"outputs": table.outputs, "layers": table.layers, "has_reference": table.reference is not None}
    loaders, largest, nbytes = Loaders(), dict.fromkeys({*KERNELS} & {*spec.grid.kernel}, 0), 0
    latest: list[tuple[Any, tuple[Checkpoint, str]]] = []  # so that one reference is read once
    for values in each_file(grid, parameters, f"reading {name}"):
        sources = [filled(source, values) for source in (table.network, table.reference) if source is not None]
        known = {source: found for source, found in latest if isinstance(source, str)}
        read = partial(_checkpoint, table, examples)
        latest = [
            (source, known[source] if isinstance(source, str) and source in known else read(source))
            for source in sources
        ]
        checksums = [found[1] for _, found in latest]
        record[checksum_key(values)] = checksums[0]
        if table.reference is not None:  # by the parameters of its own path, so that new epochs cannot bring another
            names = [name for name, _ in FIELD.findall(table.reference)] if isinstance(table.reference, str) else []
            record[checksum_key(tuple(pair for pair in values if pair[0] in names)) + " of reference"] = checksums[1]
        for source, (network, _) in latest:
            if record.setdefault("d", network.d) != network.d:
                raise InputError(f"{network_name(source)} takes d={network.d}, and the others d={record['d']}.")
            largest = {kernel: max(most, _entries(network, kernel)) for kernel, most in largest.items()}
            nbytes = max(nbytes, network.nbytes)
        examples = {record["d"]: examples[record["d"]]}
        loaders[KeptKey(name, parameters=values)] = partial(
            _unchanged, partial(_checkpoint, table, examples), sources, checksums
        )
    saved = Saved(tuple(parameters), largest, nbytes, table.reference is not None, table.module is not None)
    return replace(saved_law(saved), record=record), loaders


def _entries(network: Checkpoint, kernel: str) -> int:
    return network.extent(kernel).entries(len(network.seeds))
