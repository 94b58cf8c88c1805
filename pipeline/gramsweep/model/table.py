"""Between inputs of one length, a kernel is a function of the angle alone. A table of it costs the same at any depth.

One Chebyshev series covers the middle angles. Near 0 and π, deep or steep networks change on ever smaller scales, so
there each halving of the distance has a series of its own.
"""

from functools import cached_property, lru_cache

import numpy as np
import scipy

from ..devices import cpu
from .activation import Activation
from .model import Model
from .recursion import Recursion

_PIECES = 54  # the last is for distances that only rounding makes
_CONVERGED = 1e-13  # of the peak, for each of the last quarter of the middle's terms
_ENDS_CONVERGED = 1e-12  # the same at the ends,
_ENDS_NOISE = 1e-6  # where more terms cannot remove the rounding that a chaotic network magnifies
_NEGLIGIBLE = 3e-16
_TOO_FAST = "the kernel changes too fast with the angle to be computed; lower scale or gain"


def _nodes(count: int) -> np.ndarray:
    return np.cos(np.pi * (np.arange(count) + 0.5) / count)


def _series(values: np.ndarray) -> np.ndarray:
    """The Chebyshev series through values at `_nodes`, along the last axis."""
    series = scipy.fft.dct(values) / values.shape[-1]
    series[..., 0] /= 2
    return series


class Table:
    def __init__(self, recursion: Recursion) -> None:
        self.recursion, self.peak = recursion, float(recursion.diagonal[0])

    @cached_property
    def _middle(self) -> np.ndarray:
        for count in 64, 128, 256, 512, 1024:
            spans = cpu.chebyshev.REACH * _nodes(count)  # √(1 + cos) − √(1 − cos)
            sums = np.sqrt(4 - spans**2)
            series = _series(self.recursion.at_angles((sums - spans) ** 2 / 4, (sums + spans) ** 2 / 4))
            noise = float(abs(series[-count // 4 :]).max())
            if noise <= _CONVERGED * self.peak:
                needed = np.flatnonzero(abs(series) >= max(noise, _NEGLIGIBLE * self.peak)).max(initial=0) + 1
                return series[: needed + -needed % cpu.chebyshev.AT_ONCE]
        raise FloatingPointError(_TOO_FAST)

    @cached_property
    def _ends(self) -> np.ndarray:
        for count in 24, 48, 96, 192:
            gaps = np.outer(2.0 ** -np.arange(3, _PIECES + 3), (3 + _nodes(count)) / 2) ** 2 / 2
            series = _series(self.recursion.at_angles(np.stack([gaps, 2 - gaps]), np.stack([2 - gaps, gaps])))
            if (noise := abs(series[..., -count // 8 :]).max()) <= _ENDS_CONVERGED * self.peak:
                break
        if noise > _ENDS_NOISE * self.peak:
            raise FloatingPointError(_TOO_FAST)
        return series

    @cached_property
    def _poles(self) -> np.ndarray:
        """Between equal inputs, and between opposite ones."""
        return np.r_[self.peak, self.recursion.at_angles(np.array([2.0]), np.zeros(1))]

    def values(self, cosines: np.ndarray, X: np.ndarray, Y: np.ndarray) -> np.ndarray:
        """The kernel between inputs whose directions are the rows of X and Y, and have these cosines."""
        values, beyond = cpu.chebyshev.middle(self._middle, cosines)
        if beyond:
            cpu.chebyshev.ends(self._ends, self._poles, cosines, X, Y, values)
        return values


@lru_cache(maxsize=256)
def table_of(model: Model, activation: Activation, sphere: int | None, length: float = 1.0) -> Table:
    return Table(Recursion(model, activation, sphere, np.array([length])))
