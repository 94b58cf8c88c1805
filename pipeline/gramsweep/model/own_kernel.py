"""A user's own G, given as a function of two blocks of inputs."""

from collections.abc import Callable

import numpy as np

from ..errors import InputError
from .inputs import Inputs
from .kernels import Kernel

KernelFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]
_ROWS = 1024  # on each side of a call, so that whatever the function makes on the way stays small
_ASYMMETRY = 1e-10  # of the largest entry; more than rounding


def _values(name: str, function: KernelFunction, X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):  # only its result matters
        values = np.asarray(function(X.copy(), Y.copy()))
    if values.shape != (len(X), len(Y)) or values.dtype.kind not in "biuf":
        raise InputError(
            f"the kernel {name!r} must return real numbers of shape {(len(X), len(Y))} for so many inputs,"
            f" and gave {values.dtype} {values.shape}."
        )
    if not np.isfinite(values).all():
        raise InputError(f"the kernel {name!r} gave NaN or infinity. A cosine can pass 1 by rounding: clip it.")
    return values.astype(float, copy=False)


def own_kernel(name: str, function: KernelFunction) -> Kernel:
    def block(x: Inputs, y: Inputs) -> np.ndarray:
        X, Y, out = x.X * x.lengths[:, None], y.X * y.lengths[:, None], np.zeros((len(x), len(y)))
        for top in range(0, len(x), _ROWS):
            for left in range(0, top + 1 if y is x else len(y), _ROWS):
                values = _values(name, function, X[top : top + _ROWS], Y[left : left + _ROWS])
                if y is x and left == top and abs(values - values.T).max() > _ASYMMETRY * abs(values).max():
                    raise InputError(f"the kernel {name!r} is not symmetric: f(X, X) must equal its transpose.")
                out[top : top + _ROWS, left : left + _ROWS] = values
        return out

    def diagonal(x: Inputs) -> np.ndarray:
        parts = np.array_split(x.X * x.lengths[:, None], -(-len(x) // 128))
        return np.concatenate([_values(name, function, part, part).diagonal() for part in parts])

    return Kernel(block, None, diagonal, in_doubt=name)
