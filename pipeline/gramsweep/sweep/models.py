"""The models of a grid: users' own activations and kernels, and the combinations that have no meaning."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError, unknown
from ..grid import Grid, along, anywhere
from ..laws.weights import LAWS
from ..model.activation import Activation
from ..model.activations import ACTIVATIONS, built_in_activation, own_activation
from ..model.model import KERNELS, NETWORK_AXES, PAPERS, Model
from ..model.own_kernel import KernelFunction
from ..quantities.facts import MODEL_AXES
from ..store.layout import Layout
from .functions import digest, imported
from .laws import is_built_in
from .spec import Spec


class OwnFunctions(NamedTuple):
    """Those that a grid names."""

    activations: dict[str, Activation]
    kernels: dict[str, KernelFunction]
    digests: dict[str, str]  # by `function_key`


def function_key(axis: str, label: str) -> str:
    """The table that would define a label, as "activations.mish"."""
    return f"{axis}s.{label}"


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
        if (law := spec.distributions.get(name)) and law.sampler:
            found.digests[function_key("distribution", name)] = digest(imported(law.sampler, "sampler"))
    return found


def models_of(grid: Grid) -> list[Model]:
    return [Model(*labels) for labels in itertools.product(*(grid.labels[axis] for axis in MODEL_AXES))]


def in_papers_model(grid: Grid) -> np.ndarray:
    """A mask that broadcasts over the grid."""
    mask = np.ones((), bool)
    for axis in NETWORK_AXES:
        mask = mask & (grid[axis] == getattr(PAPERS, axis))
    return mask


def _limits(name: str, record: dict[str, Any]) -> tuple[bool, bool]:
    """Whether a stored law has meaning only in the paper's model, and only at degree 1."""
    if is_built_in(record) and name in LAWS:
        return LAWS[name].papers_only, LAWS[name].relu_only
    return "train" in record, False


def meaningful(layout: Layout) -> np.ndarray:
    """The cells whose labels go together, as a mask that broadcasts over the grid. The others are done and NaN."""
    grid = layout.grid
    limits = [_limits(name, layout.distributions[name]) for name in grid.labels["distribution"]]
    papers_only, relu_only = (along("distribution", flags) for flags in zip(*limits, strict=True))
    has_degree = (grid["activation"] == "relu") & ~relu_only
    return (has_degree | (grid["degree"] == 1)) & (in_papers_model(grid) | ~papers_only)


def refuse_meaningless(layout: Layout) -> None:
    """Refuse a label that goes with none of the others."""
    mask = meaningful(layout)
    for axis in "distribution", *reversed(MODEL_AXES):
        for label, has_meaning in zip(layout.grid.labels[axis], anywhere(mask, [axis]).ravel(), strict=False):
            if not has_meaning:
                raise InputError(
                    f"grid: {axis} = {label!r} has no meaning in any cell. A degree above 1 needs relu; diverse and"
                    " trained weights need the paper's model; and matching has a closed form only for degree 1 of that,"
                    " so use 'superposition' there. Leave the value out, or add one that goes with it."
                )
