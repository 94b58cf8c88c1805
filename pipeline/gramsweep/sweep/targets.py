"""The targets that a sweep names: those of its files, and those of its tables."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError, last_line, unknown
from ..grid import FILE_TARGETS, Grid
from ..laws.inputs import INPUT_LAWS
from ..laws.streams import Source
from ..laws.targets import SHUFFLED, Examples
from ..readers import as_targets
from .datasets import LARGEST_TARGET, Dataset, class_labels
from .files import checksum
from .functions import imported
from .spec import Spec, TargetTable

EXAMPLES = "examples of "  # and a label of `inputs`: the key of the checksums of what came with that file
_MOST_CLASSES = 1000
_MOST_LONERS = 10  # classes of one example, past which whole numbers look like values
_TRIED_ROWS = 7


def checksums_of(companions: dict[str, np.ndarray]) -> dict[str, str]:
    return {f"{part}_checksum": checksum(rows) for part, rows in companions.items()}


def encoded(companions: dict[str, np.ndarray], named: dict[str, str]) -> Examples:
    """What came with a file, with classes numbered from 0. `named` has the user's word for each part."""
    given = {part: companions[part] for part in ("targets", "test_targets") if part in companions}
    found: dict[str, Any] = {"test_inputs": companions.get("test_path")}
    labels = class_labels(given["targets"]) if given else None
    if labels is None or len(classes := np.unique(labels)) < 2:
        found.update({part: y.reshape(len(y), -1) for part, y in given.items()})
        return Examples(**found)
    advice = "Whole numbers are class labels; to fit them as values, rescale them."
    if len(classes) > _MOST_CLASSES:
        raise InputError(
            f"{named['targets']} has {len(classes):,} classes, and the limit is {_MOST_CLASSES:,}. {advice}"
        )
    loners = np.count_nonzero(np.unique(labels, return_counts=True)[1] == 1)
    if given["targets"].ndim == 1 and loners > max(len(classes) / 2, _MOST_LONERS):
        raise InputError(
            f"{named['targets']} would make {len(classes):,} classes, most of them of one example. {advice} If they are"
            " classes, give one-hot rows."
        )
    for part, y in given.items():
        if (labels := class_labels(y)) is None or not np.isin(labels, classes).all():
            raise InputError(
                f"{named[part]} holds a value that is not one of the classes in {named['targets']}. {advice}"
            )
        found[part] = np.searchsorted(classes, labels)
    return Examples(**found, classes=len(classes))


def companions_of(datasets: dict[str, Dataset], is_used: bool) -> dict[str, Examples]:
    """What came with each file. Targets that cannot be fitted are refused only if they are to be."""
    found = {}
    for label, dataset in datasets.items():
        with suppress(*[] if is_used else [InputError]):
            found[label] = encoded(dataset.companions, dataset.names)
    return found


def refuse_unlabelled_tests(datasets: dict[str, Dataset], grid: Grid) -> None:
    """For a sweep that asks for test errors."""
    if {FILE_TARGETS, SHUFFLED} & {*grid.labels["target"]}:
        for dataset in datasets.values():
            if dataset.companions.keys() == {"targets", "test_path"}:
                raise InputError(f"{dataset.key}.test_targets: this key is needed beside test_path, for test errors.")


def _from_function(key: str, function: Callable[..., Any], columns: int | None, X: np.ndarray) -> np.ndarray:
    try:
        with np.errstate(all="ignore"):  # only its result matters
            returned = np.asarray(function(X.copy()))
    except Exception as error:
        raise InputError(f"{key}: its function raised {last_line(error)}") from None
    y = as_targets(returned, f"the result of {key}")
    if len(y) != len(X) or y.size != len(X) * (columns or y.size // len(X)):
        wanted = f"{columns} for each, as before" if columns else "one, or one row, for each"
        raise InputError(f"{key} gave targets of shape {returned.shape} for {len(X)} inputs. Give {wanted}.")
    if abs(y).max() > LARGEST_TARGET:
        raise InputError(f"{key} gave values beyond {LARGEST_TARGET:g}. Rescale them.")
    if y.ndim == 1 and returned.dtype.kind in "biu":
        if not (np.isin(y, (0, 1)).all() or np.isin(y, (-1, 1)).all()):
            raise InputError(
                f"{key} gave whole numbers, which may be classes or values. Return booleans for two classes, one-hot"
                " rows for more, and floats for values."
            )
        y = np.where(y > 0, 1, -1)
    return y.astype(float).reshape(len(X), -1)


def _of_table(name: str, table: TargetTable, tried: np.ndarray) -> Examples:
    if table.function is None:
        return Examples(table.teacher, harmonics=table.harmonics or (), noise=table.noise)
    call = partial(_from_function, f"targets.{name}", imported(table.function, "target"))
    y = call(None, tried)
    columns = y.shape[1]
    some = len(tried) // 2 + 1
    if not np.allclose(call(columns, tried[:some]), y[:some], rtol=0, atol=1e-4 * abs(y).max()):
        raise InputError(
            f"targets.{name} gave other targets when called again on some of the same inputs, so runs could not agree."
            " Let each depend on its own input alone; the key `noise` adds seeded noise."
        )
    return Examples(function=partial(call, columns), columns=columns, noise=table.noise)


def _tried_inputs(datasets: dict[str, Dataset], grid: Grid) -> np.ndarray:
    """A few on which to try a user's function, of the largest d."""
    d = int(grid["d"].max())
    laws = [found.law for found in datasets.values() if found.record.get("d", d) == d and not found.law.axes]
    law = laws[0] if laws else INPUT_LAWS["sphere"]
    return Source(0, d, 0, law).points(_TRIED_ROWS if law.rows is None else min(_TRIED_ROWS, len(law.rows)))


class Targets(NamedTuple):
    tables: dict[str, Examples]  # by their labels in the grid
    records: dict[str, dict[str, Any]]  # by which a store knows every label


def targets_of(spec: Spec, datasets: dict[str, Dataset], grid: Grid) -> Targets:
    built_in = FILE_TARGETS, SHUFFLED
    for name in spec.targets.keys() & built_in:
        raise InputError(f"targets.{name}: that name is built in. Choose another.")
    if spec.targets and not grid.has("target"):
        name = next(iter(spec.targets))
        raise InputError(f'targets.{name} is not used until the grid names it: add target = "{name}".')
    files = {label: found.companions for label, found in datasets.items() if found.law.rows is not None}
    found = Targets({}, {FILE_TARGETS: {EXAMPLES + label: checksums_of(parts) for label, parts in files.items()}})
    for name in grid.named.get("target", []):
        if table := spec.targets.get(name):
            found.tables[name] = _of_table(name, table, _tried_inputs(datasets, grid))
            found.records[name] = table.model_dump(exclude={"function"}, exclude_defaults=True)
        elif name not in built_in:
            cause = unknown("target", name, [*built_in, *spec.targets])
            raise InputError(f"grid.target: {cause} Your own needs a table [targets.{name}].")
        elif not any("targets" in parts for parts in files.values()):
            raise InputError(f"grid.target: {name!r} needs a file of inputs with `targets`, and this sweep has none.")
    return found
