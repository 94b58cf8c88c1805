"""A PyTorch module, whose autograd gives the terms of its kernel.

A linear layer that each input meets once is a term of its own. Other parameters go through each input's gradient.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch.func import functional_call, jacrev, vmap

from ..errors import InputError, last_line
from .activation import Activation
from .checkpoint import Extent, Outputs, seeds_of
from .terms import Term, slices
from .torch_modes import InFloat64, Linear, Watch, float64_copy, with_autograd

# What a module makes on its way is not known, so batches go by the entries of its inputs, times the seeds.
_BATCH_ENTRIES, _FEWEST, _MOST = 1 << 17, 8, 128
_WORTH_A_PASS = 0.2  # linear layers are terms if they have this many parameters for each of the others
_ROUNDING = 1e-9  # of the largest value: two ways to one number differ by no more
_OF_ONE_LAYER = re.compile(r"(weight|bias)(_g|_v|_orig)?|parametrizations\..*")
Factors = list[torch.Tensor]  # a layer's F and D


def are_close(first: Any, second: Any) -> bool:
    return bool(abs(first - second).max() <= _ROUNDING * max(first.max(), -first.min()))


def _irregular(count: int) -> torch.Tensor:
    """Weights that no mix-up of rows or outputs would leave as they are."""
    return torch.tensor(np.random.default_rng(count).uniform(1, 2, count))


def _owner(parameter: str) -> str:
    """The start of its name, which is that of its submodule."""
    return re.sub(r"(parametrizations\..*|[^.]*)$", "", parameter, count=1)


def _gradients(value: torch.Tensor, of: list[torch.Tensor]) -> list[torch.Tensor]:
    if not value.requires_grad or not of:
        return list(map(torch.zeros_like, of))
    return [part.to_dense() for part in torch.autograd.grad(value, of, retain_graph=True, materialize_grads=True)]


class Module:
    """A `Checkpoint`. `examples` are a few inputs, in the shape that the module takes, on which it is examined."""

    shares_threads = False
    depth: int | None = None

    def __init__(self, module: torch.nn.Module, outputs: Outputs, examples: np.ndarray) -> None:
        self._shape, self.d, self._type = examples.shape[1:], examples[0].size, torch.float64
        with with_autograd():
            self._module = float64_copy(module).eval()
            self._parameters = {name: p for name, p in self._module.named_parameters() if p.requires_grad}
            self.nbytes = sum(tensor.nbytes for tensor in self._module.state_dict().values())
            with Watch(dict(module.named_parameters())) as of_original:
                values, watch = self._first_forward(examples)
            if of_original.uses:
                raise InputError(
                    f"the module reaches {next(iter(of_original.uses))!r} through a lambda or a hook, which its copy"
                    " cannot follow. Make that function a method of the module."
                )
            if not values.requires_grad:
                raise InputError("the module's output has no gradient in any parameter. Are they all frozen?")
            self.seeds = seeds_of(outputs, values.shape[1])
            self._order = list(watch.uses)
            try:
                self.signature = self._checked_signature(self._tensor(examples), values)
                self._linears = self._factored(values, watch)
            except RuntimeError as error:
                raise InputError(f"PyTorch cannot take the module's gradients: {last_line(error)}") from error

    def _tensor(self, X: np.ndarray) -> torch.Tensor:
        return torch.tensor(np.ascontiguousarray(X).reshape(len(X), *self._shape), dtype=self._type)

    def _first_forward(self, examples: np.ndarray) -> tuple[torch.Tensor, Watch]:
        """Whole numbers are taken for indices if the module will not have them as floats."""
        try:
            return self._forward(self._tensor(examples))
        except InputError as refusal:
            self._type = torch.int64
            with suppress(InputError):
                if (examples % 1 == 0).all():
                    return self._forward(self._tensor(examples))
            raise refusal

    def _forward(self, X: torch.Tensor) -> tuple[torch.Tensor, Watch]:
        """The outputs, as (inputs, outputs)."""
        try:
            with InFloat64(), Watch(self._parameters) as watch:
                values = self._module(X.clone())
        except Exception as error:  # the user's code may raise anything
            cause = f"the module fails on float64 inputs of shape {tuple(X.shape)}: {last_line(error)}"
            raise InputError(cause) from error
        if not isinstance(values, torch.Tensor) or (len(X) > 1 and values.shape[:1] != X.shape[:1]):
            found = f"shape {tuple(values.shape)}" if isinstance(values, torch.Tensor) else f"a {type(values).__name__}"
            raise InputError(f"the module must return one tensor with a row for each of {len(X)} inputs, not {found}.")
        return values.reshape(len(X), -1), watch

    def _checked_signature(self, X: torch.Tensor, values: torch.Tensor) -> np.ndarray:
        """A weighted sum of some inputs' gradients. It must be the same whether they go in together or alone."""
        alone = torch.cat([self._forward(x[None])[0] for x in X])
        sums = (_irregular(len(X)) @ part @ _irregular(part.shape[1]) for part in (values, alone))
        together, apart = (torch.cat([g.ravel() for g in _gradients(x, [*self._parameters.values()])]) for x in sums)
        if together.isfinite().all() and not are_close(together, apart):
            raise InputError(
                "the module's output for one input depends on the others in its batch, or on chance, even in eval"
                " mode. Give batch normalisation running statistics, and dropout `training=self.training`."
            )
        return together.numpy()

    def _factored(self, values: torch.Tensor, watch: Watch) -> list[Linear]:
        """The layers whose factors give a weighted sum of the examples' true gradients. Gradients of 0 show nothing.

        They do not if a layer's rows are not the inputs in their order, or if its parameters count in some other way.
        """
        layers = [layer for layer in watch.linears if watch.is_once_for_each(layer, len(values))]
        of_rows, seed, names = _irregular(len(values)), _irregular(values.shape[1]), [*filter(None, chain(*layers))]
        gradients = _gradients(of_rows @ values @ seed, [self._parameters[name] for name in names])
        true, factored = dict(zip(names, gradients, strict=True)), []
        for (weight, bias), (F, D) in zip(layers, self._batch_factors(layers, values, watch, seed[None]), strict=True):
            weight_is_true = not weight or are_close(true[weight], (D.T * of_rows) @ F)
            if D.any() and weight_is_true and (not bias or are_close(true[bias], of_rows @ D)):
                factored.append((weight, bias))
        return factored

    def _batch_factors(
        self, layers: list[Linear], values: torch.Tensor, watch: Watch, seeds: torch.Tensor
    ) -> list[Factors]:
        by_seed = [_gradients((values @ seed).sum(), [watch.linears[layer][1] for layer in layers]) for seed in seeds]
        factors = []
        for layer, gradients in zip(layers, zip(*by_seed, strict=True), strict=True):
            F = watch.linears[layer][0].reshape(len(values), -1)
            factors.append([F if layer[0] else F[:, :0], torch.cat([D.reshape(len(values), -1) for D in gradients], 1)])
        return factors

    def _are_in_order(
        self, given: list[torch.Tensor], factors: list[Factors], values: torch.Tensor, seeds: torch.Tensor
    ) -> bool:
        """Whether each row that these layers gave counts for its own input alone: weighing that input weighs it."""
        of_rows, of_seeds = _irregular(len(values)), _irregular(len(seeds))
        weighed = _gradients(of_rows @ values @ (of_seeds @ seeds), given)
        return all(
            are_close(found.reshape(len(D), -1), of_rows[:, None] * (of_seeds @ D.reshape(len(D), len(seeds), -1)))
            for found, (_, D) in zip(weighed, factors, strict=True)
        )

    def _one_layer(self, kernel: str) -> list[str]:
        """The parameters of the submodule that is used first, or last."""
        used = self._order[0 if kernel == "first" else -1] if self._order else ""
        owner = _owner(used)
        names = [name for name in self._parameters if _owner(name) == owner]
        if not used or (len(names) > 1 and not all(_OF_ONE_LAYER.fullmatch(name[len(owner) :]) for name in names)):
            raise InputError(
                f"which parameters are the module's {kernel} layer is not plain. Freeze the others, with"
                ' requires_grad_(False), and ask for the kernel "ntk".'
            )
        return names

    def _counted(self, kernel: str) -> tuple[list[Linear], list[str]]:
        """The layers that are terms, and the other parameters."""
        names = list(self._parameters) if kernel == "ntk" else self._one_layer(kernel)
        layers = [layer for layer in self._linears if all(name in names for name in filter(None, layer))]
        others = [name for name in names if not any(name in layer for layer in layers)]
        return (layers, others) if self._count(chain(*layers)) >= _WORTH_A_PASS * self._count(others) else ([], names)

    def _count(self, names: Iterable[str | None]) -> int:
        return sum(self._parameters[name].numel() for name in names if name)

    def extent(self, kernel: str) -> Extent:
        (layers, others), parameters = self._counted(kernel), self._parameters
        features = sum(parameters[weight].shape[1] for weight, _ in layers if weight)
        gradients = sum(len(parameters[weight or bias or ""]) for weight, bias in layers)
        return Extent(self._count([*others, *chain(*layers)]), features, gradients + self._count(others))

    def _factors(self, layers: list[Linear], X: torch.Tensor, seeds: torch.Tensor) -> list[Factors]:
        """They are checked in every batch, as a module may route or order its inputs by their values."""
        values, watch = self._forward(X)
        used = [layer for layer in layers if any(watch.uses[name] for name in filter(None, layer))]
        if all(watch.is_once_for_each(layer, len(X)) for layer in used):
            found = self._batch_factors(used, values, watch, seeds)
            given = [watch.linears[layer][1] for layer in used]
            if not values.isfinite().all() or self._are_in_order(given, found, values, seeds):
                factors = dict(zip(used, found, strict=True))
                return [factors.get(layer) or self._zero_factors(layer, len(X), len(seeds)) for layer in layers]
        if len(X) == 1:
            raise InputError("the module uses a linear layer once for most inputs, and in another way for a rare one.")
        return _stacked([self._factors(layers, x[None], seeds) for x in X])

    def _zero_factors(self, layer: Linear, rows: int, seeds: int) -> Factors:
        weight, bias = layer
        out, taken = self._parameters[weight].shape if weight else (len(self._parameters[bias or ""]), 0)
        return [torch.zeros(rows, size, dtype=torch.float64) for size in (taken, out * seeds)]

    def _jacobians(self, names: list[str], X: torch.Tensor, seeds: torch.Tensor) -> torch.Tensor:
        """A row for each input, with every seed's gradient in these parameters."""
        fixed = {name: parameter.detach() for name, parameter in self._parameters.items()}

        def weighed(counted: dict[str, torch.Tensor], x: torch.Tensor) -> torch.Tensor:
            with InFloat64():
                return seeds @ functional_call(self._module, fixed | counted, (x[None].clone(),)).reshape(-1)

        try:
            found = vmap(jacrev(weighed), (None, 0))({name: fixed[name] for name in names}, X)
            return torch.cat([found[name].reshape(len(X), -1) for name in names], 1)
        except RuntimeError:  # vmap cannot follow a branch on the data, or some operations
            rows = []
            for x in X:
                values = seeds @ self._forward(x[None])[0][0]
                by_seed = [_gradients(value, [self._parameters[name] for name in names]) for value in values]
                rows.append(torch.cat([gradient.ravel() for part in zip(*by_seed, strict=True) for gradient in part]))
            return torch.stack(rows)

    def terms(self, kernel: str, activation: Activation, X: np.ndarray, seeds: np.ndarray) -> list[Term]:
        (layers, others), terms = self._counted(kernel), []
        with with_autograd():
            inputs, weights = self._tensor(X), torch.tensor(seeds)
            is_plain = len(self._order) == sum(bool(name) for name in chain(*self._linears))  # it has only such layers
            size = len(X) if is_plain else max(_FEWEST, min(_MOST, _BATCH_ENTRIES // self.d // len(seeds)))
            batches = [inputs[rows] for rows in slices(0, len(X), size)]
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


def _stacked(batches: list[list[Factors]]) -> list[Factors]:
    """The layers' factors of several batches, as those of one."""
    if len(batches) == 1:
        return batches[0]
    return [[torch.cat(parts) for parts in zip(*layer, strict=True)] for layer in zip(*batches, strict=True)]
