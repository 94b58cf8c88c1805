"""Running a user's PyTorch module as gramsweep needs it: on a float64 copy, and under watch."""

import copy
import threading
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from ..devices import cpu
from ..errors import InputError

_ONE_AT_A_TIME = threading.Lock()  # `functional_call` changes a module while it runs
Linear = tuple[str | None, str | None]  # the names of a layer's weight and bias, where those need gradients


@contextmanager
def with_autograd() -> Iterator[None]:
    """Whatever mode the caller is in, and on no more threads than BLAS is allowed."""
    with _ONE_AT_A_TIME, torch.inference_mode(False), torch.enable_grad(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "There is a performance drop")
        threads = torch.get_num_threads()
        torch.set_num_threads(min(threads, cpu.cores.blas_threads()))
        try:
            yield
        finally:
            torch.set_num_threads(threads)


def float64_copy(module: torch.nn.Module) -> torch.nn.Module:
    if any(parameter.is_complex() for parameter in module.parameters()):
        raise InputError("the module has complex parameters. Give their real and imaginary parts as two real ones.")
    # Pruning and weight normalisation leave computed tensors on a module, which `deepcopy` refuses.
    held = [value for part in module.modules() for value in vars(part).values() if isinstance(value, torch.Tensor)]
    copied = copy.deepcopy(module, {id(tensor): tensor.detach().clone() for tensor in held if not tensor.is_leaf})
    return copied.to("cpu", torch.float64)


def loaded(module: Any, tensors: Mapping[str, np.ndarray], name: str) -> torch.nn.Module:
    """A new module, with these tensors in place of its own. Tensors that it shares need be given only once."""
    if not isinstance(module, torch.nn.Module):
        raise InputError(f"`module` must make a torch.nn.Module, and made a {type(module).__name__}.")
    own = module.to("cpu", torch.float64).state_dict(keep_vars=True)
    if spare := sorted(tensors.keys() - own.keys()):
        raise InputError(f"{name} has the tensor {spare[0]!r}, and the module has no place for it.")
    filled = {id(own[key]) for key in tensors}
    if lacking := [key for key, tensor in own.items() if id(tensor) not in filled and "num_batches_tracked" not in key]:
        raise InputError(f"{name} lacks the module's tensor {lacking[0]!r}.")
    try:
        module.load_state_dict({key: torch.tensor(array) for key, array in tensors.items()}, strict=False)
    except RuntimeError as error:
        raise InputError(f"{name} does not fit the module: {' '.join(str(error).split())}") from None
    return module


def _widened(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_widened, value))
    if isinstance(value, torch.Tensor) and value.dtype == torch.float32:
        return value.double()
    return torch.float64 if value is torch.float32 else value


class InFloat64(TorchFunctionMode):
    """Widens the float32 that a module makes or holds besides its parameters and buffers."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        function = torch.Tensor.double if function is torch.Tensor.float else function
        return _widened(function(*_widened(args), **{key: _widened(value) for key, value in (kwargs or {}).items()}))


class Watch(TorchFunctionMode):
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
        if any(layer) and given["weight"].ndim == 2:
            self.linears[layer] = given["input"].detach().double().clone(), result
        return result.clone()  # which the next step may change in place

    def is_once_for_each(self, layer: Linear, count: int) -> bool:
        """Whether a layer's parameters were used in one call alone, with as many rows as there are inputs."""
        if layer not in self.linears or any(self.uses[name] != 1 for name in filter(None, layer)):
            return False
        taken = self.linears[layer][0]
        return taken.ndim > 1 and taken.numel() == count * taken.shape[-1]
