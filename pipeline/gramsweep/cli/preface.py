"""The first lines of `gramsweep analyze`: what was read, and whose kernel the numbers are."""

import shlex
from collections.abc import Iterator
from typing import Any

from ..laws.targets import Examples
from ..readers import Read
from ..readers.picking import listed

_OUTPUTS = {"trace": "added up over its {} outputs", "sum": "for the sum of its {} outputs"}
_LAYERS = {"ntk": "all its parameters", "first": "its first layer", "last": "its last layer"}


def preface(
    found: Any,
    x_file: str,
    x_key: str | None,
    rows: int | None,
    X: Read,
    w_file: str | None,
    W: Read | None,
    network: str | None,
    outputs: str,
    examples: Examples | None,
) -> Iterator[str]:
    """`found` is the dataset of the analysis."""
    if W and W.left_out:
        kernel = (
            "a drawn network's kernel, with it as first layer"
            if "depth" in found.coords
            else "the paper's kernel on it"
        )
        yield f"W is one matrix of {w_file}, and G_n is {kernel}. That is not your network's NTK."
        yield f"Left out: {listed(W.left_out)}; and the lengths of the inputs."
        yield "For the true NTK of an MLP, with its own activation in place of relu:"
        options = {"--x-key": x_key, "--rows": rows, "--network": w_file, "--activation": "relu"}
        words = [x_file, *(word for flag, value in options.items() if value is not None for word in (flag, str(value)))]
        yield f"  gramsweep analyze {shlex.join(words)}"
    if network:
        count = found.attrs["network_outputs"]
        which = ", " + _OUTPUTS.get(outputs, f"for output {outputs} of {{}}").format(count) if count > 1 else ""
        counted = f"{_LAYERS[found.kernel.item()]} ({found.attrs['parameters']:,})"
        yield f"G_n is the tangent kernel of {network}, in {counted}{which}."
    yield f"X: {X.taken} of {x_file}, {'used as given' if network else 'scaled to unit length'}."
    if W:
        yield f"W: {W.taken} of {w_file}."
    if examples:
        taken = f"{examples.classes} classes" if examples.classes else "real values"
        yield f"y: {taken}.{' To fit whole numbers as values, rescale them.' * (examples.classes > 2)}"
