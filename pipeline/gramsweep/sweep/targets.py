"""The laws of `train` tables, and the targets that they are trained on."""

from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import ValidationError

from ..errors import InputError
from ..grid import Grid
from ..laws.law import Law
from ..store.layout import Layout
from ..training.examples import Examples
from ..training.law import WHOLE_SETTINGS, Training
from ..training.sgd import Recipe
from .datasets import SHORT_FORM, Dataset, class_labels
from .files import checksum
from .paths import at_value
from .spec import Train, explain

# Raise this whenever trained weights would change by more than training makes of rounding.
TRAINING_VERSION = 1
_MOST_CLASSES = 1000
EXAMPLES = "examples of "  # and a label of `inputs`: the key of what a law was trained and tested on there


def _from_files(files: dict[str, np.ndarray], key: str) -> dict[str, Any]:
    """The targets as `Examples` takes them: classes numbered from 0, or else a matrix of real values."""
    if "test_path" in files and "test_targets" not in files:
        raise InputError(f"{key}.test_targets: this key is needed beside test_path, unless train names a teacher.")
    given = {part: files[part] for part in ("targets", "test_targets") if part in files}
    labels = class_labels(files["targets"])
    if labels is None or len(classes := np.unique(labels)) < 2:
        return {part: y.reshape(len(y), -1) for part, y in given.items()}
    advice = "Whole numbers are class labels; to fit them as values, rescale them."
    if len(classes) > _MOST_CLASSES:
        raise InputError(f"{key}.targets has {len(classes):,} classes, and the limit is {_MOST_CLASSES:,}. {advice}")
    numbered: dict[str, Any] = {"classes": len(classes)}
    for part, y in given.items():
        if (labels := class_labels(y)) is None or not np.isin(labels, classes).all():
            raise InputError(f"{key}.{part} holds a value that is not one of the classes in {key}.targets. {advice}")
        numbered[part] = np.searchsorted(classes, labels)
    return numbered


def trained_law(
    name: str, train: Train, derived: dict[str, str], datasets: dict[str, Dataset], subgradient: float
) -> Law:
    """The law of a `train` table, of which `derived` has the expressions. Its record has all that changes its numbers.

    It has a variant for each dataset that brings targets or test inputs.
    """
    recipe = Recipe(**train.model_dump(include=set(Recipe._fields)))
    record = {"train": train.model_dump() | derived, "training_version": TRAINING_VERSION}
    taught, variants = Examples(train.teacher, test_size=train.test_size), {}
    for label, dataset in datasets.items():
        has_teacher = train.teacher is not None or "teacher" in derived or "targets" not in dataset.companions
        if used := {part: rows for part, rows in dataset.companions.items() if part == "test_path" or not has_teacher}:
            targets = {} if has_teacher else _from_files(used, dataset.key)
            examples = replace(taught, test_inputs=used.get("test_path"), **targets)
            if train.loss == "logistic" and not examples.classifies:
                raise InputError(
                    f"distributions.{name}.train.loss: 'logistic' needs two or more classes, and {dataset.key}.targets"
                    " holds real values. Give whole-number labels, or use 'squared'."
                )
            variants[label] = Training(recipe, examples, subgradient, derived).law({})
        checksums = {f"{part}_checksum": checksum(rows) for part, rows in used.items()}
        if dataset.key == "inputs":  # as format 1 has them
            record |= checksums
        elif dataset.law.rows is not None:
            record[EXAMPLES + label] = checksums
    return replace(Training(recipe, taught, subgradient, derived).law(record), variants=variants)


def examples_in(record: dict[str, Any], layout: Layout) -> dict[str, dict[str, str]]:
    """The checksums of a trained law's targets and test inputs, under a key for each file that it was trained on."""
    if "inputs" not in layout.axes and "checksum" in layout.datasets.get(SHORT_FORM, {}):
        return {EXAMPLES + SHORT_FORM: {key: value for key, value in record.items() if key.endswith("_checksum")}}
    return {key: value for key, value in record.items() if key.startswith(EXAMPLES)}


def with_examples_by_label(layout: Layout) -> dict[str, dict[str, Any]]:
    """Its laws' records, as a store with several inputs has them."""
    records = layout.distributions.items()
    return {name: record | examples_in(record, layout) if "train" in record else record for name, record in records}


def refuse_bad_settings(name: str, derived: dict[str, str], grid: Grid) -> None:
    """Refuse an expression of a `train` table whose value, in some cell, could not be written there."""
    for setting, text in derived.items():
        values = grid.evaluate(text, setting in WHOLE_SETTINGS)
        for place in values.argmin(), values.argmax():  # either is that of a NaN, if there is one
            try:
                Train.model_validate({setting: float(values.flat[place])})
            except ValidationError as error:
                cause = explain(error).partition(": ")[2]
                found = at_value(grid, text, values, int(place))
                raise InputError(f"distributions.{name}.train.{setting}: {found}; {cause}") from None
