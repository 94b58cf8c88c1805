"""A saved MLP: dense layers of any widths, with one activation between each two."""

import numpy as np

from .activation import Activation
from .checkpoint import Extent, Outputs, seeds_of
from .terms import Term

Layer = tuple[np.ndarray, np.ndarray | None]  # W as (out, in), and b


class Mlp:
    """A `Checkpoint`."""

    shares_threads = True

    def __init__(self, layers: list[Layer], outputs: Outputs) -> None:
        self.layers = [(np.ascontiguousarray(W, float), None if b is None else b.astype(float)) for W, b in layers]
        self.seeds, self.d = seeds_of(outputs, len(layers[-1][0])), layers[0][0].shape[1]
        self.depth: int | None = len(layers) - 1
        self.nbytes = sum(W.nbytes for W, _ in self.layers)

    def _counted(self, kernel: str) -> range:
        count = len(self.layers)
        return {"first": range(1), "last": range(count - 1, count)}.get(kernel, range(count))

    def extent(self, kernel: str) -> Extent:
        counted = [self.layers[i] for i in self._counted(kernel)]
        parameters = sum(W.size + (0 if b is None else len(b)) for W, b in counted)
        widths = [len(W) for W, _ in self.layers]
        gradients = sum(widths[i] for i in self._counted(kernel) if i < len(widths) - 2)
        return Extent(parameters, self.d + sum(widths[:-1]) + max(widths), max(gradients, 1))

    def terms(self, kernel: str, activation: Activation, X: np.ndarray, seeds: np.ndarray) -> list[Term]:
        counted, last = self._counted(kernel), len(self.layers) - 1
        taken, slopes = [X], []
        for W, b in self.layers[:-1]:
            Z = taken[-1] @ W.T
            if b is not None:
                Z += b
            slopes.append(activation.slope(Z) if counted[0] < last else Z)
            taken.append(activation.value(Z))

        # Near the output, the sum over seeds folds into one factor for each unit.
        gradients = {last: np.full((len(X), 1), np.linalg.norm(seeds))}
        if counted[0] < last:
            outgoing = seeds @ self.layers[last][0]
            gradients[last - 1] = slopes[-1] * np.linalg.norm(outgoing, axis=0)
            D = slopes[-1][:, None] * outgoing if counted[0] < last - 1 else outgoing  # (inputs, seeds, units)
            for i in reversed(range(counted[0], last - 1)):
                D = (D.reshape(-1, D.shape[2]) @ self.layers[i + 1][0]).reshape(len(X), len(seeds), -1)
                D *= slopes[i][:, None]
                if i in counted:
                    gradients[i] = D.reshape(len(X), -1)
        return [Term(taken[i], float(self.layers[i][1] is not None), gradients[i]) for i in counted]
