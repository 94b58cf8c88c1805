"""A PyTorch module, whose autograd gives the terms of its kernel. Only this file imports torch.

A linear layer that each input meets once is a term of its own. Other parameters go through each input's gradient.
"""

import copy
import threading
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch.func import functional_call, jacrev, vmap
from torch.overrides import TorchFunctionMode

from ..devices import cpu
from ..errors import InputError, last_line
from .activation import Activation
from .checkpoint import Extent, Outputs, seeds_of
from .terms import Term, slices

_BATCH = (
    1 << 17
)  # entries of inputs at a time, for each seed, where the size of what a module makes on its way is not known
_ROUNDING = 1e-9  # of the largest value: two ways to one number differ by no more
_ONE_AT_A_TIME = threading.Lock()  # `functional_call` changes a module while it runs
Linear = tuple[str | None, str | None]  # the names of a layer's weight and bias, where those need gradients


@contextmanager
def _with_autograd() -> Iterator[None]:
    """Whatever mode the caller is in, and on no more threads than BLAS is allowed."""
    with _ONE_AT_A_TIME, torch.inference_mode(False), torch.enable_grad(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "There is a performance drop")
        threads = torch.get_num_threads()
        torch.set_num_threads(min(threads, cpu.cores.blas_threads()))
        try:
            yield
        finally:
            torch.set_num_threads(threads)


class _Watch(TorchFunctionMode):
    """Notes each use of some parameters in a forward pass, and what goes into and comes out of linear layers."""

    def __init__(self, parameters: Mapping[str, torch.Tensor]) -> None:
        super().__init__()
        self._names = {id(parameter): name for name, parameter in parameters.items()}
        self.uses: Counter[str] = Counter()  # in the order of first use
        self.linears: dict[Linear, tuple[torch.Tensor, torch.Tensor]] = {}

    def _among(self, values: Any) -> Iterator[str]:
        for value in values:
            if isinstance(value, list | tuple):
                yield from self._among(value)
            elif id(value) in self._names:
                yield self._names[id(value)]

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **kwargs or {})
        if isinstance(result, torch.Tensor | list | tuple) and not isinstance(result, torch.Size):
            self.uses.update(self._among([*args, *(kwargs or {}).values()]))
        if function is not torch.nn.functional.linear or not result.requires_grad:
            return result
        given = dict(zip(("input", "weight", "bias"), args, strict=False)) | (kwargs or {})
        layer = self._names.get(id(given["weight"])), self._names.get(id(given.get("bias")))
        if any(layer):
            self.linears[layer] = given["input"].detach().clone(), result
        return result.clone()  # which the next step may change in place

    def is_once_for_each(self, layer: Linear, count: int) -> bool:
        """Whether a layer's parameters were used in one call alone, with a row for each of so many inputs."""
        if layer not in self.linears or any(self.uses[name] != 1 for name in filter(None, layer)):
            return False
        taken = self.linears[layer][0]
        return taken.ndim > 1 and taken.numel() == count * taken.shape[-1]


def _are_close(first: Any, second: Any) -> bool:
    return bool(abs(first - second).max() <= _ROUNDING * max(abs(first).max(), abs(second).max()))


def loaded(module: Any, tensors: Mapping[str, np.ndarray], name: str) -> torch.nn.Module:
    """A module with these tensors in place of its own. Tensors that it shares need be given only once."""
    if not isinstance(module, torch.nn.Module):
        raise InputError(f"`module` must make a torch.nn.Module, and made a {type(module).__name__}.")
    module = copy.deepcopy(module).to("cpu", torch.float64)
    own = module.state_dict(keep_vars=True)
    filled = {id(own[key]) for key in tensors if key in own}
    for key in tensors.keys() - own.keys():
        raise InputError(f"{name} has the tensor {key!r}, and the module has no place for it.")
    for key in (key for key, tensor in own.items() if id(tensor) not in filled and "num_batches_tracked" not in key):
        raise InputError(f"{name} lacks the module's tensor {key!r}.")
    try:
        module.load_state_dict({key: torch.tensor(array) for key, array in tensors.items()}, strict=False)
    except RuntimeError as error:
        raise InputError(f"{name} does not fit the module: {' '.join(str(error).split())}") from None
    return module


class Module:
    """A `Checkpoint`. `examples` are a few inputs, in the shape that the module takes, on which it is examined."""

    shares_threads = False
    depth: int | None = None

    def __init__(self, module: torch.nn.Module, outputs: Outputs, examples: np.ndarray) -> None:
        self._shape, self.d = examples.shape[1:], examples[0].size
        takes_indices = examples.dtype.kind in "iu" and any(isinstance(p, torch.nn.Embedding) for p in module.modules())
        self._type = torch.int64 if takes_indices else torch.float64
        with _with_autograd():
            self._module = copy.deepcopy(module).to("cpu", torch.float64).eval()
            self._parameters = {name: p for name, p in self._module.named_parameters() if p.requires_grad}
            self.nbytes = sum(tensor.nbytes for tensor in self._module.state_dict().values())
            X = self._tensor(examples)
            values, watch = self._forward(X)
            if not values.requires_grad:
                raise InputError("the module's output has no gradient in any parameter. Are they all frozen?")
            self.seeds = seeds_of(outputs, values.shape[1])
            self._order = list(watch.uses) or list(self._parameters)
            self._linears = self._examine(X, values, watch)

    def _tensor(self, X: np.ndarray) -> torch.Tensor:
        return torch.tensor(np.ascontiguousarray(X).reshape(len(X), *self._shape), dtype=self._type)

    def _forward(self, X: torch.Tensor) -> tuple[torch.Tensor, _Watch]:
        """The outputs, as (inputs, outputs)."""
        try:
            with _Watch(self._parameters) as watch:
                values = self._module(X.clone())
        except Exception as error:  # the user's code may raise anything
            cause = f"the module fails on float64 inputs of shape {tuple(X.shape)}: {last_line(error)}"
            raise InputError(cause) from error
        if not isinstance(values, torch.Tensor) or (len(X) > 1 and values.shape[:1] != X.shape[:1]):
            found = f"shape {tuple(values.shape)}" if isinstance(values, torch.Tensor) else f"a {type(values).__name__}"
            raise InputError(f"the module must return one tensor with a row for each of {len(X)} inputs, not {found}.")
        return values.reshape(len(X), -1), watch

    def _gradients(self, value: torch.Tensor, of: list[torch.Tensor]) -> tuple[torch.Tensor, ...]:
        if not value.requires_grad or not of:
            return tuple(map(torch.zeros_like, of))
        return torch.autograd.grad(value, of, retain_graph=True, materialize_grads=True)

    def _examine(self, X: torch.Tensor, values: torch.Tensor, watch: _Watch) -> list[Linear]:
        """Refuse a module whose inputs affect each other, and find the layers whose factors give true gradients."""
        seed = torch.linspace(1, 2, values.shape[1], dtype=torch.float64)
        layers = [layer for layer in watch.linears if watch.is_once_for_each(layer, len(X))]
        given = dict(
            zip(layers, self._gradients((values @ seed).sum(), [watch.linears[k][1] for k in layers]), strict=True)
        )
        for i in 0, len(X) - 1:
            alone = self._forward(X[i : i + 1])[0][0]
            if values.isfinite().all() and abs(alone - values[i]).max() > _ROUNDING * max(abs(values).max(), 1e-3):
                raise InputError(
                    "the module's output for one input depends on the others in its batch, or on chance, even in eval"
                    " mode. Give batch normalisation running statistics, and dropout `training=self.training`."
                )
            true = dict(zip(self._parameters, self._gradients(alone @ seed, [*self._parameters.values()]), strict=True))
            for weight, bias in list(layers):
                F, D = (part.reshape(len(X), -1)[i] for part in (watch.linears[weight, bias][0], given[weight, bias]))
                if (weight and not _are_close(true[weight], D.outer(F))) or (bias and not _are_close(true[bias], D)):
                    layers.remove((weight, bias))
        return layers

    def _counted(self, kernel: str) -> tuple[list[Linear], list[str]]:
        """The layers that are terms, and the other parameters. A layer's parameters are those of one submodule."""
        owner = self._order[0 if kernel == "first" else -1].rpartition(".")[0]
        names = [name for name in self._parameters if kernel == "ntk" or name.rpartition(".")[0] == owner]
        layers = [layer for layer in self._linears if all(name in names for name in filter(None, layer))]
        others = [name for name in names if not any(name in layer for layer in layers)]
        if self._count(names) < 1.2 * self._count(others):  # so few that they do not pay for a pass of their own
            return [], names
        return layers, others

    def _count(self, names: Iterable[str | None]) -> int:
        return sum(self._parameters[name].numel() for name in names if name)

    def extent(self, kernel: str) -> Extent:
        (layers, others), parameters = self._counted(kernel), self._parameters
        features = sum(parameters[weight].shape[1] for weight, _ in layers if weight)
        gradients = sum(len(parameters[weight or bias or ""]) for weight, bias in layers)
        return Extent(self._count([*others, *chain(*layers)]), features, gradients + self._count(others))

    def _factors(self, layers: list[Linear], X: torch.Tensor, seeds: torch.Tensor) -> list[list[torch.Tensor]]:
        """Each layer's F and D."""
        values, watch = self._forward(X)
        unused = [layer for layer in layers if not any(watch.uses[name] for name in filter(None, layer))]
        if not all(layer in unused or watch.is_once_for_each(layer, len(X)) for layer in layers):
            if len(X) == 1:
                raise InputError("the module uses a linear layer once for most inputs, and more often for another.")
            return _stacked([self._factors(layers, x[None], seeds) for x in X])  # it routes each input its own way
        used = [layer for layer in layers if layer not in unused]
        by_seed = [
            self._gradients((values @ seed).sum(), [watch.linears[layer][1] for layer in used]) for seed in seeds
        ]
        factors = {}
        for layer, gradients in zip(used, zip(*by_seed, strict=True), strict=True):
            F = watch.linears[layer][0].reshape(len(X), -1)
            factors[layer] = [F if layer[0] else F[:, :0], torch.cat([D.reshape(len(X), -1) for D in gradients], 1)]
        for weight, bias in unused:
            out, taken = self._parameters[weight].shape if weight else (len(self._parameters[bias or ""]), 0)
            factors[weight, bias] = [values.new_zeros(len(X), size) for size in (taken, out * len(seeds))]
        return [factors[layer] for layer in layers]

    def _jacobians(self, names: list[str], X: torch.Tensor, seeds: torch.Tensor) -> torch.Tensor:
        """A row for each input, with every seed's gradient in these parameters."""
        fixed = {name: parameter.detach() for name, parameter in self._parameters.items()}

        def weighed(counted: dict[str, torch.Tensor], x: torch.Tensor) -> torch.Tensor:
            return seeds @ functional_call(self._module, fixed | counted, (x[None].clone(),)).reshape(-1)

        try:
            found = vmap(jacrev(weighed), (None, 0))({name: fixed[name] for name in names}, X)
            return torch.cat([found[name].reshape(len(X), -1) for name in names], 1)
        except RuntimeError:  # vmap cannot follow a branch on the data, or some operations
            rows = []
            for x in X:
                values = seeds @ self._forward(x[None])[0][0]
                by_seed = [self._gradients(value, [self._parameters[name] for name in names]) for value in values]
                rows.append(torch.cat([gradient.ravel() for part in zip(*by_seed, strict=True) for gradient in part]))
            return torch.stack(rows)

    def terms(self, kernel: str, activation: Activation, X: np.ndarray, seeds: np.ndarray) -> list[Term]:
        (layers, others), terms = self._counted(kernel), []
        with _with_autograd():
            inputs, weights = self._tensor(X), torch.tensor(seeds)
            is_plain = len(self._order) == sum(bool(name) for layer in self._linears for name in layer)
            batches = [
                inputs[rows]
                for rows in slices(0, len(X), len(X) if is_plain else max(8, min(128, _BATCH // self.d // len(seeds))))
            ]
            if layers:
                factors = _stacked([self._factors(layers, batch, weights) for batch in batches])
                terms = [
                    Term(F.numpy(), float(bool(bias)), D.numpy())
                    for (_, bias), (F, D) in zip(layers, factors, strict=True)
                ]
            if others:
                J = torch.cat([self._jacobians(others, batch, weights) for batch in batches])
                terms.append(Term(np.empty((len(X), 0)), 1.0, J.detach().numpy()))
        return terms


def _stacked(batches: list[list[list[torch.Tensor]]]) -> list[list[torch.Tensor]]:
    """The layers' factors of several batches, as those of one."""
    if len(batches) == 1:
        return batches[0]
    return [[torch.cat(parts) for parts in zip(*layer, strict=True)] for layer in zip(*batches, strict=True)]
