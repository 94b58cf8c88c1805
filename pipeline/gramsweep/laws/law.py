"""A law: how to draw inputs or weights, and what may be assumed of them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..devices.constants import EPS
from ..grid import FILE_TARGETS
from ..model.model import PAPERS, Model

Parameters = tuple[tuple[str, Any], ...]  # a sweep's own keys, with their values in a cell


class Size(NamedTuple):
    d: int
    m: int
    n: int
    model: Model = PAPERS
    parameters: Parameters = ()
    target: str = FILE_TARGETS

    @property
    def degree(self) -> int:
        return self.model.degree


class Saved(NamedTuple):
    """What a plan needs to know of a user's network. It is of the largest, if its path has parameters."""

    parameters: tuple[str, ...]
    entries: dict[str, int]  # for each kernel, how many its gradients have for one input
    nbytes: int
    has_reference: bool = False
    is_module: bool = False


@dataclass(frozen=True)
class Law:
    """A law without `axes` is an endless sequence of rows, and `draw(source, start, stop)` gives any stretch of it.

    A law with `axes` makes each W whole, as `draw(source, size)`; such weights are kept in the store.
    So is each X of a sampler of inputs, which is `draw(rng, m, d)`.
    """

    name: str
    draw: Callable[..., np.ndarray]
    description: str = ""
    facts: frozenset[str] = frozenset()  # what it guarantees, from quantities/facts.py. Nothing else is assumed
    axes: tuple[str, ...] = ()  # the axes and parameters that a whole array depends on, besides d and the trial
    # The weights whose G it has: "uniform", "matching" or "gaussian". "papers" is uniform's, in that model alone.
    limit: str = "papers"
    trial: int | None = None  # whose draws it takes, if not the cell's own
    record: dict[str, Any] = field(default_factory=dict)  # by which a store knows it
    papers_only: bool = False  # it has no meaning outside the paper's model,
    relu_only: bool = False  # or above degree 1
    only_inputs: tuple[str, ...] = ()  # or for other inputs than these
    variants: dict[str, Law] = field(default_factory=dict)  # the law that it is instead, for some labels of `inputs`
    refusal: Callable[[Size], str | None] | None = None  # why it cannot serve at this size
    seconds: Callable[[Size], float] | None = None  # rough time to make W, where that is more than a draw
    rows: np.ndarray | None = None  # a file's or an array's, which travel with it to each worker
    precision: float = EPS  # the relative rounding of the type that they were saved in
    training: Any = None  # for trained weights, their `Training`
    files: dict[Parameters, np.ndarray] = field(default_factory=dict)  # the rows of each, if its path has parameters
    saved: Saved | None = None  # for a user's whole network, which has no `draw`

    @property
    def unit_rows(self) -> bool:
        return "unit_rows" in self.facts

    @property
    def unit_inputs(self) -> bool:
        return "unit_inputs" in self.facts

    def on(self, inputs: str) -> Law:
        """This law of weights, as it is for the inputs of that label."""
        return self.variants.get(inputs, self)

    def sphere(self, d: int) -> int | None:
        """The dimension of the sphere on which G's weights are uniform; None if they are Gaussian."""
        return None if self.limit == "gaussian" else d

    @property
    def carried(self) -> int:
        """Bytes of data that travel with it."""
        own = (0 if self.rows is None else self.rows.nbytes) + (self.training.examples.carried if self.training else 0)
        return (
            own
            + sum(rows.nbytes for rows in self.files.values())
            + sum(variant.carried for variant in self.variants.values())
        )


def registering(
    laws: dict[str, Law],
) -> Callable[..., Callable[[Callable[..., np.ndarray]], Callable[..., np.ndarray]]]:
    """A decorator that adds a function to `laws`, under its own name and described by its docstring."""

    def law(*facts: str, **traits: Any) -> Callable[[Callable[..., np.ndarray]], Callable[..., np.ndarray]]:
        traits.setdefault("limit", "uniform")

        def register(draw: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
            description = " ".join((draw.__doc__ or "").split())
            laws[draw.__name__] = Law(draw.__name__, draw, description, frozenset(facts), **traits)
            return draw

        return register

    return law
