"""The network that a cell is about, by its labels in the grid. docs/models.md has the conventions."""

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

MOST_DEPTH = 1000
MOST_FACTOR = 1e6  # of scale, gain and bias
KERNELS = "first", "last", "ntk"


class Model(NamedTuple):
    """The defaults are the paper's model."""

    depth: int = 1
    activation: str = "relu"
    kernel: str = "first"
    scale: float = 1.0
    gain: float = 1.0
    bias: float = 0.0
    degree: int = 1

    @staticmethod
    def of(labels: Mapping[str, Any]) -> Model:
        """That of a cell with these labels. Any that are left out are the paper's."""
        return Model(**{axis: labels[axis] for axis in Model._fields if axis in labels})

    @property
    def is_papers(self) -> bool:
        """Whether it is the paper's, at any degree."""
        return self[:-1] == PAPERS[:-1]

    def of_checkpoint(self) -> Model:
        """What counts of it for a user's own network, whose layers are as they were saved. Its depth is 0."""
        return Model(0, self.activation, self.kernel, degree=self.degree)

    @property
    def is_of_checkpoint(self) -> bool:
        return self.depth == 0

    def counts(self, layer: int) -> bool:
        """Whether the kernel has the gradients of this layer of weights. They run from 0 to `depth`."""
        return self.kernel == "ntk" or layer == (0 if self.kernel == "first" else self.depth)

    def parameters(self, d: int, n: int) -> int:
        """How many the kernel has gradients of. G_n's rank is no more."""
        if self.is_of_checkpoint:
            return sys.maxsize  # which only its kernel knows
        biased = self.bias > 0
        first, inner, last = n * (d + biased), n * (n + biased) * (self.depth - 1), n + biased
        return {"first": first, "last": last}.get(self.kernel, first + inner + last)


PAPERS = Model()
NETWORK_AXES = Model._fields[:-1]  # all but the degree, which the paper's model leaves free


def unnamed_choice(spelling: str) -> str:
    """Word the refusal of another model that leaves these two at the paper's defaults."""
    usual = f"{spelling.format('kernel', 'ntk')} and {spelling.format('distribution', 'gaussian')}"
    return (
        "a model other than the paper's must name both its kernel and its distribution, as the defaults are not what"
        f" most people mean by an NTK. The usual pair is {usual}; the paper's is 'first' and 'uniform'."
    )
