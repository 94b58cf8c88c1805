"""The keywords by which the array functions and `analyze` choose a model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ..errors import InputError, unknown
from ..laws.law import Law
from ..laws.weights import LAWS
from ..model.activations import own_activation
from ..model.model import KERNELS, MOST_DEPTH, PAPERS, Model, unnamed_choice
from ..model.moments import MOST_DEGREE
from ..quantities.problem import Problem
from .checks import number, whole

ActivationLike = str | Sequence[Callable[..., Any]]  # a name, or a function and its derivative
KernelLike = str | Callable[..., Any] | None
_OWN = "own"  # the label of a function that was passed in


class Choice(NamedTuple):
    model: Model
    law: Law  # of the first layer's weights, in G
    problem: Problem  # with that law, and any functions that were passed in

    @property
    def facts(self) -> frozenset[str]:
        return self.problem.facts("sphere", self.law.name, self.model)

    @property
    def labels(self) -> dict[str, Any]:
        """For a result's coordinates. The paper's model has only its degree."""
        if self.model.is_papers and self.law.name == "uniform":
            return {"degree": self.model.degree}
        return self.model._asdict() | {"distribution": self.law.name}


def choose(
    degree: int = 1,
    depth: int = 1,
    activation: ActivationLike = "relu",
    kernel: KernelLike = None,
    scale: float = 1.0,
    gain: float = 1.0,
    bias: float = 0.0,
    distribution: str | None = None,
    spelling: str = '{}="{}"',
) -> Choice:
    """Check the keywords. `spelling` writes a keyword and its value as the caller would."""
    laws = {name: law for name, law in LAWS.items() if not law.papers_only}
    if distribution is not None and (not isinstance(distribution, str) or distribution not in laws):
        raise InputError(unknown("distribution", str(distribution), laws))
    law = laws[distribution or "uniform"]
    problem = Problem({law.name: law})
    if not isinstance(activation, str):
        if not isinstance(activation, Sequence) or len(activation) != 2 or not all(map(callable, activation)):
            raise InputError("activation must be a name, or a pair of a function and its derivative.")
        problem, activation = replace(problem, activations={_OWN: own_activation(_OWN, *activation)}), _OWN
    if callable(kernel):
        problem, kernel, distribution = replace(problem, kernels={_OWN: kernel}), _OWN, law.name
    elif kernel is not None and kernel not in KERNELS:
        raise InputError(unknown("kernel", str(kernel), KERNELS))

    factors = number("scale", scale), number("gain", gain), number("bias", bias, may_be_zero=True)
    depth, degree = whole("depth", depth, 1, MOST_DEPTH), whole("degree", degree, 1, MOST_DEGREE)
    choice = Choice(Model(depth, activation, kernel or PAPERS.kernel, *factors, degree), law, problem)
    facts = choice.facts  # which looks the activation up
    if not choice.model.is_papers and None in (kernel, distribution):
        raise InputError(unnamed_choice(spelling))
    if degree > 1 and activation != "relu":
        raise InputError(f"degree {degree} is a power of relu, and has no meaning for {activation!r}. Leave it out.")
    if "limit" not in facts:
        gaussian = spelling.format("distribution", "gaussian")
        raise InputError(f"with a bias, G is not known for weights on the sphere. Use {gaussian}.")
    return choice
