"""Telling whether each of several like matrices has an eigenvalue below one value."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

Operator = Callable[[np.ndarray], np.ndarray]
_STEPS = 12


@dataclass
class Floor:
    """A positive value. `solver` inverts B − value·I, for the last matrix B that was found to be above it."""

    value: float
    solver: Operator | None = None

    def is_refuted(self, multiply: Operator, m: int, rounding: float) -> bool:
        """Whether a quick search finds a vector on which a matrix A falls below the value by more than `rounding`.

        These are conjugate gradients on A − value·I. If A is much like B, the directions in which it falls short are
        those that `solver` magnifies most, so they are met in a few steps.
        """
        if self.solver is None:
            return False
        residual, direction, before = np.random.default_rng(m).standard_normal(m), np.zeros(m), np.float64(np.inf)
        with np.errstate(all="ignore"):  # a search that breaks down only fails to find anything
            for _ in range(_STEPS):
                solved = self.solver(residual)
                size = np.float64(residual @ solved)
                direction, before = solved + size / before * direction, size
                unit = direction / np.linalg.norm(direction)
                image = multiply(unit) - self.value * unit
                if not (curvature := unit @ image) > 0:
                    return bool(curvature < -rounding)
                residual = residual - (unit @ residual) / curvature * image
        return False
