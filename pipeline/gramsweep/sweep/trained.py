"""The laws of `train` tables."""

from dataclasses import replace
from functools import partial
from typing import Any

from pydantic import ValidationError

from ..errors import InputError
from ..grid import Grid
from ..laws.law import Law
from ..laws.targets import Examples
from ..store.layout import Layout
from ..training.law import WHOLE_SETTINGS, Training
from ..training.sgd import Recipe
from .datasets import SHORT_FORM, Dataset
from .paths import at_value
from .spec import Train, explain
from .targets import EXAMPLES, checksums_of, encoded

# Raise this whenever trained weights would change by more than training makes of rounding.
TRAINING_VERSION = 1


def trained_law(
    name: str, train: Train, derived: dict[str, str], datasets: dict[str, Dataset], subgradient: float
) -> Law:
    """The law of a `train` table, of which `derived` has the expressions. Its record has all that changes its numbers.

    It has a variant for each dataset that brings targets or test inputs.
    """
    recipe = Recipe(**train.model_dump(include=set(Recipe._fields)))
    record = {"train": train.model_dump() | derived, "training_version": TRAINING_VERSION}
    has_own_teacher = train.teacher is not None or "teacher" in derived
    training = partial(Training, recipe, subgradient=subgradient, derived=derived, has_own_teacher=has_own_teacher)
    taught, variants = Examples(train.teacher, test_size=train.test_size), {}
    for label, dataset in datasets.items():
        has_teacher = has_own_teacher or "targets" not in dataset.companions
        if used := {part: rows for part, rows in dataset.companions.items() if part == "test_path" or not has_teacher}:
            if not has_teacher and "test_path" in used and "test_targets" not in used:
                raise InputError(
                    f"{dataset.key}.test_targets: this key is needed beside test_path, unless train names a teacher."
                )
            examples = replace(encoded(used, dataset.names), teacher=train.teacher, test_size=train.test_size)
            if train.loss == "logistic" and not examples.classifies:
                raise InputError(
                    f"distributions.{name}.train.loss: 'logistic' needs two or more classes, and {dataset.key}.targets"
                    " holds real values. Give whole-number labels, or use 'squared'."
                )
            variants[label] = training(examples).law({})
        checksums = checksums_of(used)
        if dataset.key == "inputs":  # as format 1 has them
            record |= checksums
        elif dataset.law.rows is not None:
            record[EXAMPLES + label] = checksums
    return replace(training(taught).law(record), variants=variants)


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
