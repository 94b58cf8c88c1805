"""Inputs as kernels see them."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np

from ..devices import Array, Backend
from ..rows import polar


class Inputs:
    """Inputs on a device, as unit or zero rows X and their lengths, with what is worth keeping of them.

    The paper's kernels are of X alone. `kept` may outlive these inputs. With `one_network`, they will only ever meet
    one network, so what depends on its weights may be kept too. `given` has the rows that they were made from.
    """

    def __init__(
        self,
        backend: Backend,
        X: Array,
        lengths: np.ndarray | None = None,
        kept: dict[Hashable, Any] | None = None,
        one_network: bool = False,
        whole: Inputs | None = None,
        given: np.ndarray | None = None,
    ) -> None:
        self._given = given
        self.backend, self.X, self.one_network, self._whole = backend, backend.xp.asarray(X), one_network, whole
        self.lengths = np.ones(len(X)) if lengths is None else lengths
        self._kept, self._outlived = ({}, False) if kept is None else (kept, True)
        self._own_cosines: Array = None
        self._cosines_with: dict[Inputs, Array] = {}

    @staticmethod
    def of(backend: Backend, rows: np.ndarray) -> Inputs:
        """Those of rows of any length."""
        return Inputs(backend, *polar(rows), given=rows)

    def as_given(self, rows: slice) -> np.ndarray:
        """Some of them at their lengths, and to the last bit where that is known."""
        return self.X[rows] * self.lengths[rows, None] if self._given is None else self._given[rows]

    def __len__(self) -> int:
        return len(self.X)

    def keep[T](self, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` gives, made once."""
        if key not in self._kept:
            self._kept[key] = make()
        return self._kept[key]

    def leading(self, m: int) -> Inputs:
        """The first m of these inputs, which share their cosines."""
        given = None if self._given is None else self._given[:m]
        return self if m == len(self) else Inputs(self.backend, self.X[:m], self.lengths[:m], whole=self, given=given)

    def take(
        self, rows: slice | np.ndarray, kept: dict[Hashable, Any] | None = None, one_network: bool = False
    ) -> Inputs:
        """Some of these inputs, which share nothing that is made of them."""
        given = None if self._given is None else self._given[rows]
        return Inputs(self.backend, self.X[rows], self.lengths[rows], kept, one_network, given=given)

    def on(self, backend: Backend) -> Inputs:
        """The same inputs, on another device."""
        return Inputs(backend, self.backend.to_host(self.X), self.lengths, given=self._given)

    def with_bias(self, scale: float, bias: float) -> Inputs:
        """The inputs (scale·x, bias) on the host, or scale·x alone, whose product with (w, b) is a pre-activation."""
        if not bias:
            return Inputs(self.backend, self.X, scale * self.lengths, self._kept, self.one_network)

        def make() -> tuple[np.ndarray, np.ndarray, dict[Hashable, Any]]:
            return *polar(np.c_[self.X * (scale * self.lengths[:, None]), np.full(len(self), bias)]), {}

        return Inputs(self.backend, *(self.keep((scale, bias), make) if self._outlived else make()), self.one_network)

    def cosines(self, other: Inputs) -> Array:
        """A matrix that leads with ⟨x_i, y_j⟩, and must not be changed. With itself, only its lower triangle counts."""
        if other is not self:
            if other not in self._cosines_with:
                self._cosines_with[other] = self.X @ other.X.T
            return self._cosines_with[other]
        if self._own_cosines is None:
            self._own_cosines = self._whole.cosines(self._whole) if self._whole else self.backend.cosines(self.X)
        return self._own_cosines

    def some_cosines(self, other: Inputs, rows: slice, columns: slice) -> Array:
        """A copy of part of `cosines`. It does not make the whole."""
        known = self._own_cosines if other is self else self._cosines_with.get(other)
        return self.backend.products(self.X[rows], other.X[columns]) if known is None else known[rows, columns].copy()

    @property
    def panel(self) -> Any:
        """The inputs as the back end's counter takes them."""

        def make() -> Any:
            if self._outlived:  # and so must not keep a matrix alive
                return self.backend.Panel(self.X, partial(self.backend.cosines, self.X), self.one_network)
            cosines = self.cosines(self)  # and not a method of `self`: a cycle would keep the matrix alive
            return self.backend.Panel(self.X, lambda: cosines)

        return self.keep("panel", make)
