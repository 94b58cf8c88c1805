"""What a quantity's function sees. Every array here is made on first use, so only what is asked for is computed."""

import math
from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from ..numerics import spectrum
from ..numerics.backend import Array
from ..numerics.lazy import lazy
from ..numerics.moments import kernel_peak
from ..numerics.rows import polar
from ..numerics.scales import OutOfRange, check_finite, check_size, powers, unit_of
from ..numerics.spectrum import Semidefinite
from ..numerics.triangle import Triangle, describe
from .registry import QUANTITIES, Quantity
from .strand import Strand


class Network:
    """One W, with its matrices at the largest m that any cell needs. A smaller m is a leading block."""

    precision = 0.0  # the relative error of its eigenvalues, beyond rounding

    def __init__(self, strand: Strand, distribution: str, n: int, m: int) -> None:
        self.strand, self.distribution, self.n, self.m = strand, distribution, n, m
        self.family, self.law = strand.family, strand.laws[distribution]

    @property
    def W(self) -> np.ndarray:
        return self.strand.rows(self.distribution, 0, self.n)

    @property
    def directions(self) -> np.ndarray:
        return self.W if self.law.unit_rows else polar(self.W)[0]

    @lazy
    def lengths(self) -> np.ndarray:
        return np.ones(self.n) if self.law.unit_rows else polar(self.W)[1]

    @lazy
    def scale(self) -> float:
        """G is this multiple of the kernel for unit weights."""
        degree = self.strand.degree
        if self.law.unit_rows or degree == 1:
            return 1.0
        masses, heaviest = powers(self.lengths, 2 * degree - 2)
        scale = Fraction(masses.mean()) * heaviest
        if scale:
            check_size("the scale of G", scale)
            check_size("G", scale * Fraction(kernel_peak(self.family.d, degree)))
        return float(scale)

    @lazy
    def error_unit(self) -> float:
        """What `difference_entries` and `kernel_errors` are multiples of, so that their powers stay in range."""
        return unit_of(self.scale * kernel_peak(self.family.d, self.strand.degree))

    def pair_total(self, by_length: bool) -> Fraction:
        """Σ k(w_i, w_j)² over j < i, for the weights at their lengths or for their directions alone."""
        return self.strand.pair_total(self.distribution, self.n, by_length)

    @property
    def is_zero(self) -> Callable[[int], bool]:
        return partial(self.strand.is_zero, self.distribution, self.n)

    @lazy
    def G_n(self) -> Semidefinite:
        # The closure leaves out `self`: a cycle would keep these matrices until the garbage collector ran.
        strand, distribution, n, m = self.strand, self.distribution, self.n, self.m
        family, setting = self.family, (self.law.unit_rows, strand.degree, self.family.problem.subgradient)
        return Semidefinite(
            family.backend,
            lambda: family.points.gram(strand.total(distribution, n), n, m),
            rank=n * family.d,
            dual=lambda rows: family.points.dual(strand.rows(distribution, 0, n), *setting, rows),
            is_zero=self.is_zero,
        )

    @property
    def G_unit(self) -> Semidefinite:
        return self.family.limit(self.law.kernel, self.strand.degree)

    @lazy
    def difference(self) -> Array:
        """G_n − G."""
        difference = self.G_unit.matrix[: self.m, : self.m] * -self.scale
        difference += self.G_n.matrix
        return difference

    def trace(self, m: int) -> float:
        """Of G_n, or more."""
        return self.G_n.size(m)[1]

    def deviation(self, m: int) -> float:
        return spectrum.norm(self.family.backend, self.difference, m, self.scale * self.G_unit.size(m)[0])

    def deviation_ceiling(self, m: int, deviation: Callable[[], float]) -> float | None:
        """A value just above `deviation()` that ‖G_n − G‖₂ is proved not to pass; None if there is no such proof."""
        scale = self.scale * self.G_unit.size(m)[0]
        return spectrum.norm_ceiling(self.family.backend, self.difference, m, scale, deviation())

    @lazy
    def difference_entries(self) -> Triangle:
        return describe(self.family.backend, self.m, lambda at: self.difference[at] / self.error_unit)

    @lazy
    def kernel_errors(self) -> Triangle:
        """The entries E_ij of equation 39."""
        total = self.strand.total(self.distribution, self.n)
        k = self.family.points.kernel(self.law.kernel, self.strand.degree)
        scale, unit = self.scale, self.error_unit
        return describe(self.family.backend, self.m, lambda at: (total[at] / self.n - scale * k[at]) / unit)

    @lazy
    def whitened(self) -> Semidefinite:
        return spectrum.whitened(self.G_n, self.G_unit)


class Cell:
    """One point of the grid. `cell[name]` is a quantity's value, computed once per value of its axes."""

    def __init__(self, network: Network, m: int) -> None:
        self.network, self.family, self.law = network, network.family, network.law
        self.problem = self.family.problem
        self.d, self.m, self.n, self.degree = self.family.d, m, network.n, network.strand.degree
        self.distribution = network.distribution
        self._own: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._own:
            q, axes = QUANTITIES[name], self.problem.axes[name]
            if (q.relu_only and self.degree > 1) or not q.applies(self.law, self.problem.input_kind):
                self._own[name] = math.nan
            elif "m" in axes and "n" in axes:
                self._own[name] = self._compute(q)
            else:
                self._own[name] = self.shared(name, axes, lambda: self._compute(q))
        return self._own[name]

    def values(self, names: Iterable[str]) -> tuple[dict[str, Any], OutOfRange | None]:
        """These quantities, less any that float64 cannot hold; and the first such error."""
        values, first = {}, None
        with np.errstate(over="raise"):
            for name in names:
                try:
                    values[name] = self[name]
                except OutOfRange as error:
                    first = first or error.with_traceback(None)  # which would keep the matrices alive
        return values, first

    def _compute(self, q: Quantity) -> Any:
        value = q.compute(self)
        if not q.along and not math.isnan(value):
            check_finite(q.name, value)
        return value

    def shared(self, name: str, axes: tuple[str, ...], compute: Callable[[], Any]) -> Any:
        """Compute a small value once for all the family's cells that agree on these axes."""
        return self.family.once((name, *(getattr(self, axis) for axis in axes if axis != "trial")), compute)
