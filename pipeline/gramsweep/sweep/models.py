"""The models of a grid: users' own activations and kernels, and the combinations that have no meaning."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError, unknown
from ..grid import FILE_TARGETS, Grid
from ..laws.targets import SHUFFLED
from ..laws.weights import LAWS
from ..model.activation import Activation
from ..model.activations import ACTIVATIONS, built_in_activation, own_activation
from ..model.model import KERNELS, NETWORK_AXES, PAPERS
from ..model.own_kernel import KernelFunction
from ..quantities.facts import MODEL_AXES
from ..store.layout import Layout
from .datasets import SHORT_FORM, table_key
from .functions import digest, imported
from .laws import is_built_in
from .spec import DatasetTable, Spec
from .targets import EXAMPLES


class OwnFunctions(NamedTuple):
    """Those that a grid names."""

    activations: dict[str, Activation]
    kernels: dict[str, KernelFunction]
    digests: dict[str, str]  # by `function_key`


def function_key(axis: str, label: str) -> str:
    """The table that would define a label, as "activations.mish"."""
    return table_key(label) if axis == "inputs" else f"{axis}s.{label}"


def _undefined(axis: str, name: str, known: list[str]) -> InputError:
    return InputError(f"grid.{axis}: {unknown(axis, name, known)} Your own needs a table [{function_key(axis, name)}].")


def own_functions(spec: Spec) -> OwnFunctions:
    """Load the functions that a grid names, and refuse any name that is neither the sweep's own nor built in."""
    found = OwnFunctions({}, {}, {})
    for axis, tables in ("activation", spec.activations), ("kernel", spec.kernels):
        if (default := getattr(PAPERS, axis)) in tables:
            raise InputError(f"{function_key(axis, default)}: that name is the paper's model's. Choose another.")
    for name in spec.grid.activation:
        if table := spec.activations.get(name):
            functions = imported(table.function, "activation"), imported(table.derivative, "derivative")
            found.digests[function_key("activation", name)] = digest(*functions)
            found.activations[name] = own_activation(name, *functions)
        elif name.partition("(")[0].strip() in ACTIVATIONS:
            built_in_activation(name)
        else:
            raise _undefined("activation", name, [*ACTIVATIONS, *spec.activations])
    for name in spec.grid.kernel:
        if name in spec.kernels:
            found.kernels[name] = imported(spec.kernels[name].function, "kernel")
            found.digests[function_key("kernel", name)] = digest(found.kernels[name])
        elif name not in KERNELS:
            raise _undefined("kernel", name, [*KERNELS, *spec.kernels])
    for name in spec.grid.distribution:
        for key in "sampler", "module":
            if (function := getattr(spec.distributions.get(name), key, None)) is not None:
                found.digests[function_key("distribution", name)] = digest(imported(function, key))
    for name in spec.grid.target:
        if (function := getattr(spec.targets.get(name), "function", None)) is not None:
            found.digests[function_key("target", name)] = digest(imported(function, "target"))
    named: Sequence[Any] = spec.grid.inputs or [spec.inputs]
    for label, inputs in [(SHORT_FORM, spec.inputs), *(item for item in spec.datasets.items() if item[0] in named)]:
        if isinstance(inputs, DatasetTable) and inputs.sampler is not None:
            found.digests[function_key("inputs", label)] = digest(imported(inputs.sampler, "sampler"))
    return found


def in_papers_model(grid: Grid) -> np.ndarray:
    """A mask that broadcasts over the grid."""
    mask = np.ones((), bool)
    for axis in NETWORK_AXES:
        mask = mask & (grid[axis] == getattr(PAPERS, axis))
    return mask


def _where_law_applies(name: str, record: dict[str, Any], grid: Grid) -> np.ndarray:
    law = LAWS.get(name) if is_built_in(record) else None
    mask = np.ones((), bool)
    if "train" in record or (law and law.papers_only):
        mask = mask & in_papers_model(grid)
    if law and law.relu_only:
        mask = mask & (grid["degree"] == 1)
    if law and law.only_inputs:
        mask = mask & np.isin(grid["inputs"], law.only_inputs)
    return mask & (grid["d"] == record["d"]) if "d" in record else mask


def _where_inputs_apply(record: dict[str, Any], grid: Grid) -> np.ndarray:
    mask = grid["d"] == record["d"] if "d" in record else np.ones((), bool)
    return mask & (grid["m"] <= record["rows"]) if "rows" in record else mask


def _lacks_targets(layout: Layout, inputs: str) -> bool:
    """A file is taken to have some, until a sweep that uses targets has read it."""
    checksums = layout.targets.get(FILE_TARGETS, {}).get(EXAMPLES + inputs, {"targets_checksum"})
    return "checksum" not in layout.datasets[inputs] or "targets_checksum" not in checksums


def meaningful(layout: Layout) -> np.ndarray:
    """The cells whose labels go together, as a mask that broadcasts over the grid. The others are done and NaN."""
    grid = layout.grid
    mask = (grid["activation"] == "relu") | (grid["degree"] == 1)
    for name, record in layout.distributions.items():
        if not (applies := _where_law_applies(name, record, grid)).all():
            mask = mask & (applies | (grid["distribution"] != name))
    for label, record in layout.datasets.items():
        if not (applies := _where_inputs_apply(record, grid)).all():
            mask = mask & (applies | (grid["inputs"] != label))
        if SHUFFLED in grid.labels["target"] and _lacks_targets(layout, label):
            mask = mask & ((grid["inputs"] != label) | (grid["target"] != SHUFFLED))
    return mask


def _why_meaningless(layout: Layout, axis: str, label: Any) -> str:
    if axis == "inputs" and layout.grid.labels["target"] == [SHUFFLED] and _lacks_targets(layout, label):
        return "Only a file's targets can be shuffled."
    if label == "matching" and not {*LAWS[label].only_inputs} & layout.datasets.keys():
        return "It is defined only for 'sphere' and 'orthant' inputs; for others, use 'superposition'."
    files = [
        f"{name} has d={record['d']}" + (f" and {record['rows']:,} rows" if "rows" in record else "")
        for name, record in [*layout.datasets.items(), *layout.distributions.items()]
        if "d" in record and (axis != "inputs" or name == label)
    ]
    if files and axis not in MODEL_AXES and (axis != "distribution" or "d" in layout.distributions[label]):
        return f"A file serves its own d, and any m up to its rows: {'; '.join(files)}."
    return (
        "A degree above 1 needs relu; diverse and trained weights need the paper's model; and matching has a closed"
        " form only for degree 1 of that, on 'sphere' and 'orthant' inputs, so use 'superposition' elsewhere."
    )


def refuse_meaningless(layout: Layout) -> None:
    """Refuse a label that goes with none of the others. Files come first: one that fits nowhere voids the rest."""
    grid, mask = layout.grid, meaningful(layout)
    misfits = [label for label, record in layout.datasets.items() if not _where_inputs_apply(record, grid).any()]
    void = [("inputs", label) for label in misfits]
    for axis in dict.fromkeys(["distribution", *reversed(MODEL_AXES), *grid.named]):
        has_meaning = grid.anywhere(mask, [axis]).ravel()
        void += [(axis, grid.named[axis][i]) for i in np.flatnonzero(~has_meaning) if axis in grid.named]
    for axis, label in void:
        raise InputError(
            f"grid: {axis} = {label!r} has no meaning in any cell. {_why_meaningless(layout, axis, label)}"
            " Leave the value out, or add one that goes with it."
        )
