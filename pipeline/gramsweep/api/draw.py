"""The very inputs and weights of a stored cell."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import InputError, unknown
from ..grid import AXES, FILE_TARGETS, NO_WIDTH
from ..laws.inputs import INPUT_LAWS, at_sample, sampled_inputs
from ..laws.kept import KeptKey
from ..laws.law import Size
from ..laws.streams import Source
from ..laws.targets import SHUFFLED, Examples
from ..laws.weights import LAWS
from ..model.model import Model
from ..store.reader import Store
from ..sweep.corrections import weights_key
from ..sweep.datasets import COMPANIONS, Dataset, read_dataset, table_key
from ..sweep.files import checksum, found_at, places_in, rows_of
from ..sweep.laws import axes_in, draws_as_recorded, is_built_in, streams_fingerprint
from ..sweep.models import meaningful
from ..sweep.spec import DatasetTable, DistributionTable
from ..sweep.targets import EXAMPLES, checksums_of, encoded
from ..sweep.trained import examples_in
from .drawn import Drawn, Targets

_NO_DRAW = "activation", "kernel", "scale", "gain", "bias"  # the axes that change none
_MOVED = "If it moved, run the sweep again with its new path; nothing is recomputed."


def _choices(store: Store, key: str, among: np.ndarray) -> str:
    values = dict.fromkeys(np.broadcast_to(store.layout.grid[key], among.shape)[among].tolist())
    return ", ".join(map(repr, list(values)[:12])) + (", …" if len(values) > 12 else "")


def _cell(store: Store, given: dict[str, Any]) -> dict[str, Any]:
    """The labels of a cell that has these. They must settle all that a draw depends on."""
    grid, name = store.layout.grid, store.location.name
    among = np.ones(grid.shape, bool)
    for key, value in given.items():
        if key == "n" and not grid.has("n"):
            raise InputError(f"{name} has no widths. Leave n out.")
        if key not in (*grid.axes, *grid.parameters):
            raise InputError(unknown("keyword", key, [*grid.axes, *grid.parameters]))
        if np.size(value) != 1:
            raise InputError(f"give one value for {key}=, as a draw is of one cell.")
        matches = among & (grid[key] == (value := np.asarray(value).item()))
        if not matches.any():
            raise InputError(f"give {key}= as one of {name}'s values, not {value!r}: {_choices(store, key, among)}.")
        among = matches
    if not (among := among & meaningful(store.layout)).any():
        raise InputError(f"those labels do not go together, so that cell of {name} has no meaning, and is NaN.")
    cell = grid.cells(np.arange(among.size).reshape(among.shape) == among.argmax())[0]
    record = store.layout.distributions[cell["distribution"]]
    for key in *(axis for axis in AXES if axis not in _NO_DRAW), *axes_in(record):
        if (among & (grid[key] != cell[key])).any():
            open_key = next(dim for dim in grid.dimensions([key]) if (among & (grid[dim] != cell[dim])).any())
            raise InputError(
                f"give {open_key}= as one of {name}'s values, not None: {_choices(store, open_key, among)}."
            )
    return cell


def _changed(store: Store, place: dict[str, Any]) -> InputError:
    return InputError(f"{place.get('path', 'an array')} has changed since {store.location.name} was made. {_MOVED}")


def _read(store: Store, label: str, companions: Sequence[str], checksums: dict[str, str]) -> Dataset:
    """A file of inputs, with these of its companions."""
    record, place = store.layout.datasets[label], places_in(store)[key := table_key(label)]
    try:
        table = found_at(store, place) | {part: record[part] for part in record.keys() & DatasetTable.model_fields}
        table |= {part: found_at(store, place[part]) for part in companions if part in place}
        dataset = read_dataset(label, DatasetTable(**table), key)
    except InputError as error:
        raise InputError(f"{error} {_MOVED}") from None
    if dataset.record["checksum"] != record["checksum"]:
        raise _changed(store, place)
    for part, before in checksums.items():
        if checksums_of(dataset.companions).get(part) != before:
            raise _changed(store, place.get(part.removesuffix("_checksum"), place))
    return dataset


def _inputs(store: Store, cell: dict[str, Any]) -> Dataset:
    label = cell["inputs"]
    record = store.layout.datasets[label]
    if not record:
        return Dataset(INPUT_LAWS[label], record)
    if "sampler" in record:
        if (X := store.array(KeptKey.of_inputs(label, cell["d"], cell["trial"], cell["m"]))) is None:
            raise InputError(f"{store.location.name} does not hold this cell's inputs yet. Run the sweep to finish it.")
        return Dataset(at_sample(sampled_inputs(None, record.get("normalize", True), label), X), record)
    checksums = store.layout.targets.get(FILE_TARGETS, {}).get(EXAMPLES + label)
    trained = examples_in(store.layout.distributions[cell["distribution"]], store.layout).get(EXAMPLES + label, {})
    with suppress(*[InputError] if checksums is None else []):  # files that no regression has used may be gone
        dataset = _read(store, label, COMPANIONS, checksums or trained)
        encoded(dataset.companions, dataset.names)
        return dataset
    return _read(store, label, ["targets"] if "classes" in record else [], {})._replace(companions={})


def _targets(store: Store, cell: dict[str, Any], dataset: Dataset) -> Targets:
    """A cell's targets and test examples. A user's function's are those that the store has kept."""
    layout, target = store.layout, cell["target"]
    given, record = encoded(dataset.companions, dataset.names), layout.targets.get(target, {})
    if target in (FILE_TARGETS, SHUFFLED):
        examples = None if given.targets is None else replace(given, shuffled=target == SHUFFLED)
    else:
        examples = replace(Examples(**record), test_inputs=given.test_inputs)
    examples, kept = examples and replace(examples, test_size=layout.settings.get("test_size")), {}
    if f"targets.{target}" in layout.functions:
        labels = [cell[axis] for axis in ("inputs", "d", "trial", "m")]
        kept = {part: store.array(KeptKey.of_targets(target, part, *labels)) for part in ("training", "test")}
    return Targets(examples, kept, "sampler" in dataset.record)


def _weights_file(store: Store, name: str) -> np.ndarray:
    place = places_in(store)[key := f"distributions.{name}"]
    try:
        table = DistributionTable(**found_at(store, place))
        rows = rows_of(table, key, table.transpose)
    except InputError as error:
        raise InputError(f"{error} {_MOVED}") from None
    if checksum(rows) != store.layout.distributions[name]["checksum"]:
        raise _changed(store, place)
    return rows


def draw(
    store: str | os.PathLike[str],
    d: int | None = None,
    m: int | None = None,
    n: int | None = None,
    distribution: str | None = None,
    trial: int | None = None,
    degree: int | None = None,
    *,
    inputs: str | None = None,
    target: str | None = None,
    depth: int | None = None,
    activation: str | None = None,
    kernel: str | None = None,
    scale: float | None = None,
    gain: float | None = None,
    bias: float | None = None,
    **parameters: float,
) -> Drawn:
    """The very inputs and weights of a stored cell.

    Files are read again from where the latest run found them, and checked against their checksums.

    Parameters
    ----------
    store
        A store's path or URL.
    d, m, n, distribution, trial, degree, inputs, target, depth, **parameters
        The cell. Any that has one value in the store, or that follows from the others, may be left out.
    activation, kernel, scale, gain, bias
        These change no draw, and may always be left out.

    Returns
    -------
    Drawn
        The pair X, W, of shapes (m, d) and (n, d). Its `layers`, `rows`, `y`, `X_test` and `y_test` say more.

    Examples
    --------
    >>> import gramsweep
    >>> _ = gramsweep.run({"grid": {"d": 3, "m": 4, "n": [5, 6]}}, "drawn.zarr")
    >>> [array.shape for array in draw("drawn.zarr", n=5)]
    [(4, 3), (5, 3)]
    """
    opened = Store.open(store)
    given: dict[str, Any] = {"inputs": inputs, "d": d, "m": m, "n": n, "distribution": distribution, "trial": trial}
    given |= Model(depth, activation, kernel, scale, gain, bias, degree)._asdict()  # type: ignore[arg-type]
    given["target"] = target
    cell = _cell(opened, {key: value for key, value in (parameters | given).items() if value is not None})
    layout, name = opened.layout, cell["distribution"]
    size, record = (
        Size(cell["d"], cell["m"], cell["n"], Model(cell["depth"], degree=cell["degree"])),
        layout.distributions[name],
    )

    law = LAWS.get(name) if is_built_in(record) else None
    is_same_law = draws_as_recorded(name, record) if law else not is_built_in(record)
    if layout.settings["streams"] != streams_fingerprint() or not is_same_law:
        raise InputError(f"this installation's random streams are not those that made {store}; see its `versions`.")
    dataset = _inputs(opened, cell)
    source, rows = Source(layout.settings["seed"], size.d, cell["trial"], dataset.law), None
    if dataset.law.rows is not None:
        if size.m > len(dataset.law.rows):
            raise InputError(f"m={size.m} is more than the rows of the file, so this cell of {store} was never run.")
        rows = source.row_order(size.m) if dataset.positions is None else dataset.positions[source.row_order(size.m)]

    W: np.ndarray | None
    if size.n == NO_WIDTH or "network" in record:
        return Drawn(source, size, None, rows, _targets(opened, cell, dataset))
    if record["axes"]:
        W = opened.array(weights_key(layout, cell))
        if W is None:
            raise InputError(f"{store} does not hold this cell's weights yet. Run the sweep to finish it.")
    elif law:
        W = law.on(cell["inputs"]).draw(source, 0, size.n)
    else:
        W = _weights_file(opened, name)[: size.n].astype(float)
    if W.shape != (size.n, size.d):
        raise InputError(f"{name!r} has weights of shape {W.shape}, so this cell of {store} was never run.")
    return Drawn(source, size, W, rows, _targets(opened, cell, dataset))
