"""Users' networks: a PyTorch module, or the tensors of an MLP and the order of their layers."""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from importlib.util import find_spec
from itertools import islice, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import InputError, last_line, unknown
from ..model.checkpoint import Checkpoint, Outputs
from ..model.mlp import Layer, Mlp
from . import read_tensors, refuse_quantised
from .checks import real

if TYPE_CHECKING:
    from ..model.module import Module

Tensors = dict[str, np.ndarray]
_PART = re.compile(r"(?:(.*)[./])?(weight|kernel|bias)(?::0)?")  # after its layer's name. Keras adds ":0"
_MOST_STEPS = 100_000  # in the search for an order
_USE_A_MODULE = "For anything but a stack of dense layers, give the PyTorch module."


def is_module(network: Any) -> bool:
    return isinstance(network, getattr(sys.modules.get("torch.nn"), "Module", ()))


def _flattened(tree: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        yield from _flattened(value, f"{prefix}{key}.") if isinstance(value, Mapping) else [(f"{prefix}{key}", value)]


def _named(pairs: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    for i, pair in enumerate(pairs):
        if not isinstance(pair, list | tuple) or len(pair) != 2:
            raise InputError(f"item {i} of the network is no pair (W, b). Write (W, None) for a layer without a bias.")
        yield from ((f"{i}.{part}", x) for part, x in zip(("weight", "bias"), pair, strict=True) if x is not None)


def network_name(network: Any) -> str:
    return os.fspath(network) if isinstance(network, str | os.PathLike) else "the network"


def tensors_of(network: Any) -> Tensors:
    """From a path, a dict, which may be nested, or a list of (W, b)."""
    if isinstance(network, str | os.PathLike):
        return read_tensors(network)
    if not isinstance(network, Mapping | list | tuple):
        kinds = "a torch.nn.Module, a safetensors or .npz path, a dict of tensors or a list of (W, b)"
        raise InputError(f"network must be {kinds}, not a {type(network).__name__}.")
    tensors = dict(_flattened(network) if isinstance(network, Mapping) else _named(network))
    refuse_quantised(tensors, "the network")
    return {key: real(value, f"the tensor {key!r}") for key, value in tensors.items()}


def _by_layer(tensors: Tensors, name: str) -> dict[str, Layer]:
    weights, biases = {}, {}
    for key, tensor in tensors.items():
        layer, part = found.groups("") if (found := _PART.fullmatch(key)) else ("", "")
        if not np.isfinite(tensor).all():
            raise InputError(f"the tensor {key!r} of {name} holds NaN or infinity.")
        if part in ("weight", "kernel") and tensor.ndim == 2 and tensor.size and layer not in weights:
            weights[layer] = tensor.T if part == "kernel" else tensor
        elif part == "bias" and tensor.ndim == 1 and layer not in biases:
            biases[layer] = key
        else:
            raise InputError(
                f"no layer explains the tensor {key!r} {tensor.shape} of {name}. A layer has a matrix NAME.weight, as"
                f" (out, in), or NAME.kernel, as (in, out), and may have a NAME.bias. {_USE_A_MODULE}"
            )
    for layer, key in biases.items():
        if layer not in weights or len(tensors[key]) != len(weights[layer]):
            raise InputError(
                f"no layer explains the tensor {key!r} {tensors[key].shape} of {name}: no matrix fits it, as (out, in)."
            )
    if not weights:
        raise InputError(f"{name} holds no tensors.")
    return {layer: (W, tensors[biases[layer]] if layer in biases else None) for layer, W in weights.items()}


def _orders(layers: dict[str, Layer], widths: Collection[int]) -> Iterator[list[str]]:
    """Those in which each layer takes what the last gave, and names that differ only in their numbers ascend."""
    numbered = defaultdict(list)
    for layer in sorted(layers, key=lambda layer: [int(digits) for digits in re.findall(r"\d+", layer)]):
        numbered[re.sub(r"_?\d+", "", layer)].append(layer)
    queues = list(numbered.values())
    waiting: list[tuple[list[str], list[int]]] = [([], [0] * len(queues))]  # an order so far, and its place in each
    for _ in range(_MOST_STEPS):
        if not waiting:
            return
        order, places = waiting.pop()
        if len(order) == len(layers):
            yield order
        takes = [len(layers[order[-1]][0])] if order else widths
        for i, (queue, place) in enumerate(zip(queues, places, strict=True)):
            if place < len(queue) and layers[queue[place]][0].shape[1] in takes:
                waiting.append(([*order, queue[place]], [*places[:i], place + 1, *places[i + 1 :]]))
    yield []  # the search is cut short, so no order that it found is known to be the only one


def _settled_order(layers: dict[str, Layer], widths: Collection[int], name: str, keyword: str) -> list[str]:
    found = list(islice(_orders(layers, widths), 2))
    if len(found) == 1 and found[0]:
        return found[0]
    of_any_width = next(_orders(layers, {W.shape[1] for W, _ in layers.values()}), None)
    if not found and of_any_width:  # only the inputs do not fit, which the caller will say
        return of_any_width
    shapes = ", ".join(f"{layer!r} ({W.shape[1]} → {len(W)})" for layer, (W, _) in islice(layers.items(), 20))
    raise InputError(
        f"names and shapes do not settle the order of the layers of {name}: {shapes}. Name them in order, with"
        f" {keyword}. {_USE_A_MODULE}"
    )


def mlp_layers(
    tensors: Tensors, order: Sequence[str] | None, widths: Collection[int], name: str, keyword: str
) -> list[Layer]:
    """The first must take one of these `widths`. `keyword` is the caller's way to give the `order`."""
    layers = _by_layer(tensors, name)
    if order is None and all(map(str.isdecimal, layers)):  # a list's, or an `nn.Sequential`'s
        order, keyword = sorted(layers, key=int), f"in {name}, whose matrices should be (out, in)"
    elif order is None:
        order = _settled_order(layers, widths, name, keyword)
    elif isinstance(order, str) or len(set(order := [str(layer) for layer in order])) < len(order):
        raise InputError(f"{keyword} must list each layer's name once. {_USE_A_MODULE}")
    if strange := [layer for layer in order if layer not in layers]:
        raise InputError(f"{keyword}: {unknown('layer', strange[0], layers)}")
    if spare := [layer for layer in layers if layer not in order]:
        raise InputError(f"{keyword} leaves out {spare[0]!r}, so no layer explains its tensors in {name}.")
    for before, after in pairwise(order):
        if (gives := len(layers[before][0])) != (takes := layers[after][0].shape[1]):
            raise InputError(f"{keyword}: {before!r} gives {gives} values, but {after!r} takes {takes}.")
    if (takes := layers[order[0]][0].shape[1]) not in widths:
        sizes = " or ".join(map(str, islice(widths, 5)))
        raise InputError(
            f"the first layer of {name}, {order[0]!r}, takes {takes} values, but the inputs have d={sizes}."
        )
    return [layers[layer] for layer in order]


def from_module(module: Any, outputs: Outputs, X: np.ndarray) -> Module:
    """`X` has inputs in the shape that the module takes. It is examined on a few of them."""
    from ..model.module import Module

    examples = X[np.linspace(0, len(X) - 1, 7).astype(int)]
    if len(X) < 3 and (X % 1).any():  # so that there are others for an input to be affected by
        examples = examples + np.random.default_rng(0).standard_normal(examples.shape)
    return Module(module, outputs, examples)


def into_module(make: Callable[[], Any], tensors: Tensors, name: str, outputs: Outputs, X: np.ndarray) -> Checkpoint:
    """Tensors that are loaded into the module that a user's function or class makes."""
    if not find_spec("torch"):
        raise InputError("`module` needs PyTorch. Install gramsweep with its extra `torch`.")
    from ..model.module import are_close
    from ..model.torch_modes import loaded

    try:
        modules = make(), make()
    except Exception as error:  # the user's code may raise anything
        raise InputError(f"`module` must make the network when called with no arguments: {last_line(error)}") from None
    first, second = (from_module(loaded(module, tensors, name), outputs, X) for module in modules)
    if np.isfinite(first.signature).all() and not are_close(first.signature, second.signature):
        raise InputError(f"`module` draws something at random that {name} does not hold. Register it as a buffer.")
    return first


def from_tensors(
    tensors: Tensors, name: str, outputs: Outputs, order: Sequence[str] | None, widths: Collection[int], keyword: str
) -> Checkpoint:
    return Mlp(mlp_layers(tensors, order, widths, name, keyword), outputs)
