"""The compiled loops, and what a device must provide. Everything else is written once, against `Backend.xp`."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from importlib import import_module
from typing import Any, Protocol

import numpy as np

from ..errors import InputError, unknown

DEVICES = ("cpu", "gpu")
Array = Any  # float64 and C-contiguous, on the back end's device


class Backend(Protocol):
    """The names that a back end's module defines."""

    xp: Any  # the array namespace
    SCRATCH: int  # entries that a temporary block should hold
    DENSE_BELOW: int  # up to this size a whole spectrum is cheaper than iterating
    DRAWERS: int  # host threads that should draw weights ahead of the device
    Panel: Any  # with Counter, exact co-activation counts: see cpu/counts.py
    Counter: Any

    def using(self, card: int) -> AbstractContextManager[object]:
        """The setting in which this thread calls everything else."""

    def to_host(self, A: Array) -> np.ndarray: ...

    def cosines(self, X: Array) -> Array:
        """XXᵀ for unit rows, with a diagonal of exactly 1, in a lower triangle."""

    def products(self, X: Array, W: Array) -> Array:
        """XWᵀ."""

    def rectify(self, products: Array, kink: Array, degree: int) -> Array:
        """Turn products, in place, into degree·product^(degree − 1), or 0 up to their column's `kink`."""

    def kernel_matrix(self, X: Array, Y: Array, K: Array, degree: int) -> Array:
        """k(x_i, y_j) for unit rows whose cosines lead K; in a lower triangle if Y is X."""

    def pair_sum(self, U: Array, weight: Array, degree: int, start: int) -> float:
        """Σ weight[i]·weight[j]·k(U[i], U[j])² over i ≥ start and j < i."""

    def add_outer(self, total: Array, F: Array) -> None:
        """Add FFᵀ to a lower triangle."""

    def weigh(self, K: Array, total: Array, divisor: float, out: Array) -> Array:
        """Fill the lower triangle of `out` with K∘total/divisor, from leading lower triangles, and return it."""

    def cholesky(self, A: Array, m: int) -> tuple[Array, int]:
        """A factor of A[:m, :m] for `solver`, and the size of the largest leading block that has one."""

    def is_definite(self, A: Array) -> bool:
        """Whether A has a Cholesky factor. A may be overwritten."""

    def eigenvalues(self, A: Array, m: int) -> np.ndarray:
        """Those of the symmetric A[:m, :m], ascending, on the host."""

    def multiplier(self, A: Array, m: int) -> Callable[[np.ndarray], np.ndarray]:
        """v ↦ A[:m, :m]·v, on host vectors."""

    def solver(self, L: Array, m: int) -> Callable[[np.ndarray], np.ndarray]:
        """v ↦ A[:m, :m]⁻¹·v, on host vectors."""


def check_device(device: str) -> None:
    if device not in DEVICES:
        raise InputError(unknown("device", str(device), DEVICES))


def require_device(device: str) -> None:
    """Refuse a device that this process does not have."""
    check_device(device)
    if device == "gpu":
        card_memories()


@cache
def load_backend(device: str) -> Backend:
    """Import a device's back end. Its loops are compiled as each is first called."""
    module: Any = import_module(f"{__package__}.{device}.backend")
    return module


def card_memories() -> list[int]:
    """The bytes of memory on each GPU that this process can use. Having none is an error."""
    try:
        from cupy.cuda import runtime
    except ImportError as error:
        raise InputError(
            f"device 'gpu' needs CuPy, which cannot be imported ({error}). Install gramsweep's `gpu` extra,"
            " or use device 'cpu'."
        ) from None
    try:
        found = [runtime.getDeviceProperties(card)["totalGlobalMem"] for card in range(runtime.getDeviceCount())]
        cause = "none is visible"
    except RuntimeError as error:
        found, cause = [], str(error)
    if not found:
        raise InputError(f"device 'gpu' found no GPU: {cause}. Run on a machine with one, or use device 'cpu'.")
    return found
