"""Inputs as kernels see them."""

from typing import Any

from ..devices import Array, Backend


class Inputs:
    """Unit rows X on a device, with what is derived from them alone and worth keeping."""

    def __init__(self, backend: Backend, X: Array, panel: Any = None, whole: "Inputs | None" = None) -> None:
        self.backend, self.X, self._panel, self._whole = backend, backend.xp.asarray(X), panel, whole
        self._own_cosines: Array = None
        self._cosines_with: dict[Inputs, Array] = {}

    def __len__(self) -> int:
        return len(self.X)

    def leading(self, m: int) -> "Inputs":
        """The first m of these inputs, which share their cosines."""
        return self if m == len(self) else Inputs(self.backend, self.X[:m], whole=self)

    def cosines(self, other: "Inputs") -> Array:
        """A matrix that leads with ⟨x_i, y_j⟩, and must not be changed. With itself, only its lower triangle counts."""
        if other is not self:
            if other not in self._cosines_with:
                self._cosines_with[other] = self.X @ other.X.T
            return self._cosines_with[other]
        if self._own_cosines is None:
            self._own_cosines = self._whole.cosines(self._whole) if self._whole else self.backend.cosines(self.X)
        return self._own_cosines

    @property
    def panel(self) -> Any:
        """The inputs as the back end's counter takes them."""
        if self._panel is None:
            cosines = self.cosines(self)  # and not a method of `self`: a cycle would keep the matrix alive
            self._panel = self.backend.Panel(self.X, lambda: cosines)
        return self._panel
