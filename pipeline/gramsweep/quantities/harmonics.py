"""The Mercer spectrum of the kernel on the uniform sphere (appendix A)."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..numerics import mercer
from .registry import quantity

if TYPE_CHECKING:
    from .cell import Cell


@quantity("log of the Mercer eigenvalue", axes=("degree", "d"), along="order")
def log_gamma(cell: Cell) -> np.ndarray:
    """The natural logarithm of gamma, which stays finite where gamma underflows. An exact zero is −inf."""
    return mercer.log_gamma(cell.d, np.arange(cell.problem.max_order + 1), cell.degree)


@quantity("Mercer eigenvalue", axes=("degree", "d"), along="order", uses=("log_gamma",))
def gamma(cell: Cell) -> np.ndarray:
    """The kernel's eigenvalue at each harmonic order, for uniform inputs and weights (equation 32)."""
    return np.exp(cell["log_gamma"])


@quantity("log of the multiplicity", axes=("d",), along="order")
def log_multiplicity(cell: Cell) -> np.ndarray:
    """The natural logarithm of N(d, order), the number of spherical harmonics of each order."""
    return mercer.log_multiplicity(cell.d, np.arange(cell.problem.max_order + 1))


@quantity("m-th Mercer eigenvalue", axes=("degree", "d", "m"))
def gamma_m(cell: Cell) -> float:
    """The m-th largest Mercer eigenvalue, counted with multiplicity, whatever max_order is."""
    return mercer.gamma_m(cell.d, cell.m, cell.degree)
