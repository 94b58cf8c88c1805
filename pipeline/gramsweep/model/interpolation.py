"""A vector that varies smoothly with a positive number, at many such numbers from a few."""

from collections.abc import Callable

import numpy as np

from ..devices import cpu

NODES = 40
_UNFITTED = 1e-14  # the most that the last Chebyshev terms may be, as a share of the shortest vector

_HALVES = np.arange(NODES) + 0.5
_POINTS = np.cos(_HALVES * np.pi / NODES)  # Chebyshev's
_WEIGHTS = np.sin(_HALVES * np.pi / NODES) * (-1) ** np.arange(NODES)  # theirs, in the barycentric formula
# Rows that take values at those points to the last four coefficients. Whole turns are left out, to keep the digits.
_LAST_TERMS = 2 / NODES * np.cos(np.outer(range(NODES - 4, NODES), _HALVES) % (2 * NODES) * np.pi / NODES)


def interpolated(columns_at: Callable[[np.ndarray], np.ndarray | None], places: np.ndarray) -> np.ndarray | None:
    """`columns_at(places)`, by a polynomial in the logarithm where one fits. That function may fail, with None."""
    if len(places) > 2 * NODES and 0 < places.min() < (1 - 1e-9) * places.max():
        logs = np.log(places)
        middle, reach = (logs.max() + logs.min()) / 2, (logs.max() - logs.min()) / 2
        values = columns_at(np.exp(middle + reach * _POINTS))
        if values is not None and _fits(values):
            distances = (logs[:, None] - middle) / reach - _POINTS
            shares = _WEIGHTS / np.where(distances, distances, 1e-100)
            return cpu.lapack.products(values, shares / shares.sum(axis=1, keepdims=True))
    return columns_at(places)


def _fits(values: np.ndarray) -> bool:
    return np.linalg.norm(cpu.lapack.products(values, _LAST_TERMS)) <= _UNFITTED * np.linalg.norm(values, axis=0).min()
