"""Eigenvalues of G_n and G. Whole spectra come first, so that their extremes are then free."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from .registry import OF_LIMIT, OF_WEIGHTS, quantity

if TYPE_CHECKING:
    from .cell import Cell

GRAM = ("cosines", "counts")
LIMIT = ("cosines", "limit")


@quantity("eigenvalues of G_n", along="eigen_index", steps=(*GRAM, "spectrum"))
def eigenvalues(cell: Cell) -> np.ndarray:
    """The spectrum of G_n, descending, and NaN past m."""
    return cell.network.G_n.eigenvalues(cell.m)


@quantity("eigenvalues of G", axes=OF_LIMIT, along="eigen_index", steps=(*LIMIT, "limit_spectrum"))
def eigenvalues_limit(cell: Cell) -> np.ndarray:
    """The spectrum of G for unit weights, descending, and NaN past m. For other weights above degree 1,
    multiply by limit_scale."""
    return cell.network.G_unit.eigenvalues(cell.m)


@quantity("rank of G_n", steps=(*GRAM, "spectrum"))
def gram_rank(cell: Cell) -> float:
    """How many eigenvalues of G_n exceed m·eps·lambda_max."""
    return int(np.count_nonzero(cell.network.G_n.eigenvalues(cell.m)))


@quantity("smallest eigenvalue of G_n", steps=(*GRAM, "smallest"))
def lambda_min(cell: Cell) -> float:
    """The smallest eigenvalue of G_n, or 0 if that is at most m·eps·lambda_max."""
    return cell.network.G_n.smallest(cell.m)


@quantity("largest eigenvalue of G_n", steps=(*GRAM, "largest"))
def lambda_max(cell: Cell) -> float:
    """The largest eigenvalue of G_n."""
    return cell.network.G_n.largest(cell.m)


@quantity("error of lambda_min", steps=(*GRAM, "smallest", "largest"))
def lambda_min_error(cell: Cell) -> float:
    """The solver's estimate of the absolute error of lambda_min."""
    return cell.network.G_n.smallest_error(cell.m)


@quantity("smallest singular value of D", uses=("lambda_min",))
def singular_min(cell: Cell) -> float:
    """s_m(D) = √(n·lambda_min), where D is the nd×m matrix of the network's gradients."""
    return math.sqrt(cell.n * cell["lambda_min"])


@quantity("smallest eigenvalue of G", axes=OF_LIMIT, scaled=True, steps=(*LIMIT, "limit_smallest"))
def lambda_min_limit(cell: Cell) -> float:
    """The smallest eigenvalue of G, or 0 if that is at most m·eps·lambda_max_limit."""
    return cell.network.scale * cell.network.G_unit.smallest(cell.m)


@quantity("largest eigenvalue of G", axes=OF_LIMIT, scaled=True, steps=(*LIMIT, "limit_largest"))
def lambda_max_limit(cell: Cell) -> float:
    """The largest eigenvalue of G."""
    return cell.network.scale * cell.network.G_unit.largest(cell.m)


@quantity("error of lambda_min_limit", axes=OF_LIMIT, scaled=True, steps=(*LIMIT, "limit_smallest", "limit_largest"))
def lambda_min_limit_error(cell: Cell) -> float:
    """The solver's estimate of the absolute error of lambda_min_limit."""
    return cell.network.scale * cell.network.G_unit.smallest_error(cell.m)


@quantity("scale of G", axes=OF_WEIGHTS)
def limit_scale(cell: Cell) -> float:
    """The mean of ‖w‖^(2·degree−2), by which G is scaled. It is 1 for unit weights, and for ReLU."""
    return cell.network.scale


@quantity("‖G_n − G‖₂", steps=(*GRAM, "limit", "difference", "norm"))
def deviation(cell: Cell) -> float:
    """The spectral norm of G_n − G."""
    return cell.network.deviation(cell.m)
