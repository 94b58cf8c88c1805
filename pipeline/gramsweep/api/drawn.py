"""What `draw` returns."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from ..laws.law import Size
from ..laws.layers import layers_of
from ..laws.streams import Source
from ..laws.targets import Examples, joined, plain


def _plain(y: np.ndarray | None) -> np.ndarray | None:
    return None if y is None else plain(y)


class Targets(NamedTuple):
    examples: Examples | None
    kept: dict[str, np.ndarray | None]  # for a user's function, in place of those: its "training" and "test" targets
    is_sampled: bool  # the test inputs are a user's sampler's, which is not at hand


class Drawn(tuple[np.ndarray, Any]):
    """The pair X, W of a cell. In a store without widths, and for your own network, W and `layers` are None."""

    rows: np.ndarray | None  # where the inputs lie in their file; None if they were drawn from a law
    _source: Source
    _size: Size
    _targets: Targets

    def __new__(
        cls, source: Source, size: Size, W: np.ndarray | None, rows: np.ndarray | None, targets: Targets
    ) -> Drawn:
        drawn = super().__new__(cls, (source.points(size.m), W))
        drawn.rows, drawn._source, drawn._size, drawn._targets = rows, source, size, targets
        return drawn

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self._source, self._size, self[1], self.rows, self._targets

    @cached_property
    def y(self) -> np.ndarray | None:
        """The targets, as regression takes them: (m,), or (m, columns). None if the cell has none."""
        (examples, kept, _), size = self._targets, self._size
        if kept and kept["training"] is None:
            raise InputError(
                "the store has not kept these targets, and runs no function that it names. Run the sweep with a"
                ' variable that takes them, such as "alignment".'
            )
        y = joined(examples.training(self._source, size.m, size.degree))[1] if examples and not kept else None
        return _plain(kept.get("training", y))

    @cached_property
    def _test(self) -> tuple[np.ndarray | None, np.ndarray | None]:
        (examples, kept, is_sampled), size, X, y = self._targets, self._size, None, None
        if examples and not is_sampled and examples.test_count(self._source.inputs, size.m):
            X, y = joined(examples.test(self._source, size.m, size.degree))
        return X, _plain(kept.get("test", y))

    @property
    def X_test(self) -> np.ndarray | None:
        """The test inputs. None if there are none, or no targets, or if a user's sampler makes them."""
        return self._test[0]

    @property
    def y_test(self) -> np.ndarray | None:
        return self._test[1]

    @cached_property
    def layers(self) -> list[tuple[np.ndarray, np.ndarray]] | None:
        """Each layer's weights, as (out, in), and biases, before `scale`, `gain` and `bias` multiply them."""
        if self[1] is None:
            return None
        depth = self._size.model.depth
        drawn = layers_of(self._source, depth, self._size.n, lambda: self[1])
        return [(np.concatenate(list(drawn.weights(layer))), drawn.biases(layer)) for layer in range(depth + 1)]
