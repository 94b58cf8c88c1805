"""What a quantity's function sees. Every array here is made on first use, so only what is asked for is computed."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..numerics import spectrum
from ..numerics.backend import Array
from ..numerics.lazy import lazy
from ..numerics.rows import polar
from ..numerics.spectrum import Semidefinite
from ..numerics.triangle import Triangle, describe
from .registry import QUANTITIES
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
        power = 2 * self.strand.degree - 2
        return 1.0 if self.law.unit_rows or not power else float(np.mean(self.lengths**power))

    @property
    def pair_total(self) -> float:
        return self.strand.pair_total(self.distribution, self.n)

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

    @lazy
    def difference_entries(self) -> Triangle:
        return describe(self.family.backend, self.m, self.difference.__getitem__)

    @lazy
    def kernel_errors(self) -> Triangle:
        """The entries E_ij of equation 39."""
        total = self.strand.total(self.distribution, self.n)
        k = self.family.points.kernel(self.law.kernel, self.strand.degree)
        return describe(self.family.backend, self.m, lambda at: total[at] / self.n - self.scale * k[at])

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
            if (q.relu_only and self.degree > 1) or not q.applies(self.law):
                self._own[name] = math.nan
            elif "m" in axes and "n" in axes:
                self._own[name] = q.compute(self)
            else:
                self._own[name] = self.shared(name, axes, lambda: q.compute(self))
        return self._own[name]

    def shared(self, name: str, axes: tuple[str, ...], compute: Callable[[], Any]) -> Any:
        """Compute a small value once for all the family's cells that agree on these axes."""
        key = (name, *(getattr(self, axis) for axis in axes if axis != "trial"))
        if key not in self.family.known:
            self.family.known[key] = compute()
        return self.family.known[key]
