"""The files that training reads beside the inputs, and the laws that are trained on them."""

from typing import Any

import numpy as np

from ..errors import InputError
from ..laws.law import Law
from ..readers import read_targets
from ..training.examples import Examples
from ..training.law import Training
from ..training.sgd import Recipe
from .laws import checksum, read_inputs
from .spec import InputFile, Train

# Raise this whenever trained weights would change by more than training makes of rounding.
TRAINING_VERSION = 1
_MOST_CLASSES = 1000
_LARGEST_TARGET = 1e15  # its square must fit float32


def read_companions(table: InputFile, X: np.ndarray) -> dict[str, np.ndarray]:
    """Whichever of `targets`, `test_path` and `test_targets` are given, checked against the inputs."""
    found = {}
    if test := table.test_path:
        found["test_path"] = rows = read_inputs(test.path, table.key if test.key is None else test.key)
        if rows.shape[1] != X.shape[1]:
            raise InputError(
                f"inputs.test_path: {test.path} has d={rows.shape[1]}, but the inputs have d={X.shape[1]}."
            )
    for key, file, rows in (
        ("targets", table.targets, X),
        ("test_targets", table.test_targets, found.get("test_path", X)),
    ):
        if file:
            found[key] = y = read_targets(file.path, file.key).astype(float)
            if len(y) != len(rows):
                raise InputError(
                    f"inputs.{key}: {file.path} has {len(y)} targets for {len(rows)} inputs. Give one each."
                )
            if np.abs(y).max() > _LARGEST_TARGET:
                raise InputError(f"inputs.{key}: {file.path} has values beyond {_LARGEST_TARGET:g}. Rescale them.")
            if y.shape[1:] != found["targets"].shape[1:]:
                shapes = f"{y.shape}, but the training targets have {found['targets'].shape}"
                raise InputError(f"inputs.{key}: {file.path} has shape {shapes}. Give both the same columns.")
    return found


def _labels(y: np.ndarray) -> np.ndarray | None:
    """The labels that whole numbers or one-hot rows stand for; None for other targets."""
    if y.ndim == 1:
        return y if (y == np.round(y)).all() else None
    return y.argmax(axis=1) if np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all() else None


def _from_files(files: dict[str, np.ndarray]) -> dict[str, Any]:
    """The targets as `Examples` takes them: classes numbered from 0, or else a matrix of real values."""
    if "test_path" in files and "test_targets" not in files:
        raise InputError("inputs.test_targets: this key is needed beside test_path, unless train names a teacher.")
    given = {key: files[key] for key in ("targets", "test_targets") if key in files}
    labels = _labels(files["targets"])
    if labels is None or len(classes := np.unique(labels)) < 2:
        return {key: y.reshape(len(y), -1) for key, y in given.items()}
    advice = "Whole numbers are class labels; to fit them as values, rescale them."
    if len(classes) > _MOST_CLASSES:
        raise InputError(f"inputs.targets has {len(classes):,} classes, and the limit is {_MOST_CLASSES:,}. {advice}")
    numbered: dict[str, Any] = {"classes": len(classes)}
    for key, y in given.items():
        if (labels := _labels(y)) is None or not np.isin(labels, classes).all():
            raise InputError(f"inputs.{key} holds a value that is not one of the classes in inputs.targets. {advice}")
        numbered[key] = np.searchsorted(classes, labels)
    return numbered


def trained_law(name: str, train: Train, files: dict[str, np.ndarray], subgradient: float) -> Law:
    """The law of a `train` table. Its record has all that changes its numbers."""
    taught = train.teacher is not None or "targets" not in files
    used = {key: array for key, array in files.items() if key == "test_path" or not taught}
    targets = {} if taught else _from_files(used)
    examples = Examples(train.teacher, test_inputs=used.get("test_path"), test_size=train.test_size, **targets)
    if train.loss == "logistic" and not examples.classifies:
        raise InputError(
            f"distributions.{name}.train.loss: 'logistic' needs two or more classes, and inputs.targets holds real"
            " values. Give whole-number labels, or use 'squared'."
        )
    recipe = Recipe(**train.model_dump(include=set(Recipe._fields)))
    record = {"train": train.model_dump(), "training_version": TRAINING_VERSION}
    record |= {f"{key}_checksum": checksum(array) for key, array in used.items()}
    return Training(recipe, examples, subgradient).law(record)
