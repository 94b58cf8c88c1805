"""The inputs that a sweep names: built-in laws, users' files and arrays, and their samplers."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError, unknown
from ..laws.inputs import INPUT_LAWS, given_inputs, sampled_inputs
from ..laws.law import Law
from ..readers import as_rows, refuse_reordered, refuse_zero_rows
from .files import checksum, name_of, rows_and_table, targets_of
from .functions import imported
from .spec import DatasetTable, File, Spec

SHORT_FORM = "file"  # the label of the top-level `inputs`, where that is a table
COMPANIONS = "targets", "test_path", "test_targets"
_NEVER_SHADOWED = "sphere", "orthant"
LARGEST_TARGET = 1e15  # its square must fit float32


class Dataset(NamedTuple):
    law: Law
    record: dict[str, Any]  # by which a store knows it
    key: str = ""  # of its table, as "datasets.digits"
    table: DatasetTable | None = None
    # Whichever of `COMPANIONS` came with a file, for the classes that are kept.
    companions: dict[str, np.ndarray] = {}  # noqa: RUF012
    positions: np.ndarray | None = None  # of its rows in the file, if some are left out

    @property
    def names(self) -> dict[str, str]:
        """The keys of its companions."""
        return {part: f"{self.key}.{part}" for part in COMPANIONS}


def table_key(label: str) -> str:
    return "inputs" if label == SHORT_FORM else f"datasets.{label}"


def class_labels(y: np.ndarray) -> np.ndarray | None:
    """The labels that whole numbers or one-hot rows stand for; None for other targets."""
    if y.ndim == 1:
        return y if (y == np.round(y)).all() else None
    return y.argmax(axis=1) if np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all() else None


def _read_inputs(file: File, key: str) -> tuple[np.ndarray, object]:
    X, table = rows_and_table(file, key)
    refuse_zero_rows(X, name_of(file, key))
    return X, table


def refuse_misfit_targets(y: np.ndarray, inputs: int, training: np.ndarray, subject: str) -> None:
    if len(y) != inputs:
        raise InputError(f"{subject} has {len(y)} targets for {inputs} inputs. Give one each.")
    if np.abs(y).max() > LARGEST_TARGET:
        raise InputError(f"{subject} has values beyond {LARGEST_TARGET:g}. Rescale them.")
    if y.shape[1:] != training.shape[1:]:
        shapes = f"{y.shape}, but the training targets have {training.shape}"
        raise InputError(f"{subject} has shape {shapes}. Give both the same columns.")


def _read_companions(table: DatasetTable, X: np.ndarray, source: object, key: str) -> dict[str, np.ndarray]:
    """They are checked against the inputs, which were read from `source`."""
    found = {}
    if test := table.test_path:
        test = test.model_copy(update={"key": table.key}) if test.key is None and not test.is_array else test
        rows, its_source = _read_inputs(test, f"{key}.test_path")
        found["test_path"] = rows
        if rows.shape[1] != X.shape[1]:
            sizes = f"d={rows.shape[1]}, but the inputs have d={X.shape[1]}"
            raise InputError(f"{key}.test_path: {name_of(test, 'test_path')} has {sizes}.")
        refuse_reordered(source, its_source, name_of(test, f"{key}.test_path"))
    for part, file, rows in (
        ("targets", table.targets, X),
        ("test_targets", table.test_targets, found.get("test_path", X)),
    ):
        if file:
            found[part] = y = targets_of(file, f"{key}.{part}").astype(float)
            refuse_misfit_targets(y, len(rows), found["targets"], f"{key}.{part}: {name_of(file, part)}")
    return found


def _in_classes(y: np.ndarray, classes: list[int], key: str) -> np.ndarray:
    """The numbers of the rows whose targets are among these."""
    if (labels := class_labels(y)) is None:
        raise InputError(f"{key} holds real values, and `classes` needs whole numbers or one-hot rows.")
    if absent := [label for label in classes if label not in labels]:
        present = [f"{label:g}" for label in np.unique(labels)]
        shown = ", ".join(present[:20]) + (", …" if len(present) > 20 else "")
        raise InputError(f"{key} has no row of class {absent[0]}, which `classes` names. It has: {shown}.")
    return np.flatnonzero(np.isin(labels, classes))


def read_dataset(label: str, table: DatasetTable, key: str) -> Dataset:
    """That of a file or an array."""
    rows, source = _read_inputs(table, key)
    companions, positions = _read_companions(table, rows, source, key), None
    if table.classes:
        positions = _in_classes(companions["targets"], table.classes, f"{key}.targets")
        rows, companions["targets"] = rows[positions], companions["targets"][positions]
        if "test_targets" in companions:
            tests = _in_classes(companions["test_targets"], table.classes, f"{key}.test_targets")
            companions |= {part: companions[part][tests] for part in ("test_path", "test_targets")}
    record = {"checksum": checksum(rows), "shuffle": table.shuffle, "d": rows.shape[1]}
    record |= table.model_dump(include={"normalize", "classes"}, exclude_defaults=True)
    if key != "inputs":
        record["rows"] = len(rows)
    return Dataset(given_inputs(rows, table.shuffle, table.normalize, label), record, key, table, companions, positions)


def _sample(function: Callable[..., Any], rng: np.random.Generator, m: int, d: int) -> np.ndarray:
    X = as_rows(function(rng, m, d), "the sampler's result")
    if X.shape != (m, d):
        raise InputError(f"the sampler returned shape {X.shape}, not (m, d) = {(m, d)}.")
    refuse_zero_rows(X, "the sampler's result")
    return X


def _from_table(label: str, table: DatasetTable, key: str) -> Dataset:
    if table.sampler is None:
        return read_dataset(label, table, key)
    law = sampled_inputs(partial(_sample, imported(table.sampler, "sampler")), table.normalize, label)
    return Dataset(law, {"sampler": True} | table.model_dump(include={"normalize"}, exclude_defaults=True), key, table)


def datasets_of(spec: Spec) -> dict[str, Dataset]:
    """By their labels in the grid."""
    for label in spec.datasets.keys() & _NEVER_SHADOWED:
        raise InputError(f"datasets.{label}: that name is built in. Choose another.")
    if isinstance(spec.inputs, DatasetTable):
        return {SHORT_FORM: _from_table(SHORT_FORM, spec.inputs, "inputs")}
    datasets = {}
    for label in spec.grid.inputs or [spec.inputs]:
        if label in spec.datasets:
            datasets[label] = _from_table(label, spec.datasets[label], f"datasets.{label}")
        elif label in INPUT_LAWS:
            datasets[label] = Dataset(INPUT_LAWS[label], {})
        else:
            cause = unknown("inputs", label, [*INPUT_LAWS, *spec.datasets])
            if spec.grid.inputs:
                raise InputError(f"grid.inputs: {cause} Your own need a table [datasets.NAME].")
            raise InputError(f'inputs: {cause} For a file: {{ path = "X.npy" }}.')
    return datasets
