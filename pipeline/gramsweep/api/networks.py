"""`gramsweep.empirical_ntk`, and the keywords by which it and `analyze` take a user's network."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..devices import cpu, load_backend
from ..errors import InputError, unknown
from ..model.checkpoint import Checkpoint, Outputs, checkpoint_kernel
from ..model.inputs import Inputs
from ..model.model import KERNELS, Model
from ..quantities.problem import Problem
from ..readers import as_array
from ..readers.networks import from_module, from_tensors, is_module, network_name, tensors_of
from ..schedule.costs import check_gram_array
from .models import ActivationLike, choose


class Given(NamedTuple):
    """A user's network, ready for some inputs."""

    network: Checkpoint
    model: Model  # its kernel, and its activation if it is an MLP
    problem: Problem  # with that activation, if it was passed in


def as_inputs(values: ArrayLike, name: str) -> np.ndarray:
    """Inputs of any shape, one along the first axis for each."""
    X = as_array(values, name)
    if X.ndim < 2 or not X.size:
        raise InputError(f"{name} has shape {X.shape}. Give one input along its first axis for each row of the matrix.")
    return X


def flat(X: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(X.reshape(len(X), -1), float)


def refuse_with_network(has_network: bool, keywords: dict[str, Any], spelling: str) -> None:
    """Refuse keywords of `analyze` that would be ignored, with a network or without."""
    of_drawn = {"W": None, "depth": 1, "scale": 1, "gain": 1, "bias": 0, "distribution": None, "device": "cpu"}
    for key, default in (of_drawn if has_network else {"outputs": "trace", "layers": None}).items():
        if keywords[key] is not None and (default is None or keywords[key] != default):
            word, network = "W" if key == "W" else spelling.format(key), spelling.format("network")
            cause = f"has no meaning with {network}, whose layers are as saved" if has_network else f"needs {network}"
            raise InputError(f"{word} {cause}. Leave it out.")


def take_network(
    X: np.ndarray,
    network: Any,
    activation: ActivationLike | None,
    degree: int,
    kernel: Any,
    outputs: Outputs,
    layers: Sequence[str] | None,
    spelling: str = '{}="{}"',
) -> Given:
    """`spelling` writes a keyword and its value as the caller would."""
    if not isinstance(kernel, str) or kernel not in KERNELS:
        raise InputError(unknown("kernel", str(kernel), KERNELS))
    if is_module(network):
        if activation is not None or degree != 1 or layers is not None:
            raise InputError("a module has its own activations and order. Leave activation, degree and layers out.")
        return Given(from_module(network, outputs, X), Model(kernel=kernel).of_checkpoint(), Problem({}))
    tensors = tensors_of(network)
    if activation is None:
        example = spelling.format("activation", "relu")
        raise InputError(f"tensors do not say what lies between them. Name it, as in {example}.")
    choice = choose(degree, activation=activation, kernel=kernel, distribution="gaussian", spelling=spelling)
    keyword = spelling.format("layers", "…")
    mlp = from_tensors(tensors, network_name(network), outputs, layers, [X[0].size], keyword)
    return Given(mlp, choice.model.of_checkpoint(), choice.problem)


def empirical_ntk(
    X: ArrayLike,
    network: Any,
    *,
    X2: ArrayLike | None = None,
    activation: ActivationLike | None = None,
    degree: int = 1,
    kernel: str = "ntk",
    outputs: Outputs = "trace",
    layers: Sequence[str] | None = None,
) -> np.ndarray:
    """The tangent kernel of your own network: the products of its gradients in its parameters, in float64.

    Parameters
    ----------
    X, X2
        Inputs, used as given, with one along the first axis for each row. With X2, the block between the two sets.
    network
        A `torch.nn.Module`, which is run in eval mode on a copy. Or an MLP's tensors: a safetensors or .npz path,
        a dict, or a list of (W, b), with W as (out, in) and b possibly None.
    activation, degree
        What lies between the tensors: a name, or a pair of a function and its derivative; and the power of relu.
    kernel
        Whose gradients count: all parameters' ("ntk"), or the "first" or "last" layer's.
    outputs
        "trace" adds up the outputs' kernels, "sum" takes that of their sum, and an index that of one.
    layers
        The tensors' layers by name, in order, where names and shapes do not settle that.

    Returns
    -------
    numpy.ndarray
        Symmetric, (m, m); or (m, m2).

    Examples
    --------
    >>> empirical_ntk([[1, 0], [0, 2]], [([[1, 1]], None), ([[3]], None)], activation="relu")
    array([[10.,  2.],
           [ 2., 40.]])
    """
    sides = [as_inputs(X, "X")] if X2 is None else [as_inputs(X, "X"), as_inputs(X2, "X2")]
    if sides[-1].shape[1:] != sides[0].shape[1:]:
        raise InputError(f"X2 has inputs of shape {sides[-1].shape[1:]}, but X has {sides[0].shape[1:]}.")
    check_gram_array(len(sides[0]), len(sides[-1]))
    checkpoint, model, problem = take_network(sides[0], network, activation, degree, kernel, outputs, layers)
    inputs, sigma = [Inputs.of(load_backend("cpu"), flat(side)) for side in sides], problem.activation(model)
    assert sigma is not None
    try:
        A = checkpoint_kernel(checkpoint, kernel, sigma, shows_progress=True).block(inputs[0], inputs[-1])
    except FloatingPointError as error:
        raise InputError(f"{error}.") from None
    if X2 is None:
        cpu.dense.mirror(A)
    return A
