"""Sums of σ′(w·x_i)σ′(w·x_j) over weights, from which G_n follows, and their limit k."""

from functools import cached_property
from typing import Any

import numpy as np

from .backend import Array, Backend
from .moments import kernel_peak
from .rows import EPS, polar


class Points:
    """Unit inputs on a device, with what is derived from them alone."""

    def __init__(self, backend: Backend, X: np.ndarray) -> None:
        self.backend, self.X = backend, backend.xp.asarray(X)
        self._counting: dict[int, Any] = {}

    @cached_property
    def K(self) -> Array:
        return self.backend.cosines(self.X)

    def counter(self, m: int) -> Any:
        if m not in self._counting:
            self._counting = {m: self.backend.Inputs(self.X[:m], self.K)}
        return self.backend.Counter(self._counting[m])

    def kernel(self, name: str, degree: int) -> Array:
        """k(x_i, x_j) in a lower triangle, for `uniform` weights or the orthant's `matching` ones."""
        m, d = self.X.shape
        k = self.backend.kernel_matrix(self.X, self.K, degree)
        if name == "matching":  # remove the two orthants, of mass 2^−d, whose weights tell no inputs apart
            k -= 2.0**-d
            k /= 1 - 2.0 ** (1 - d)
        k.ravel()[:: m + 1] = kernel_peak(d, degree)
        return k

    def limit(self, name: str, degree: int) -> Array:
        """G."""
        k = self.kernel(name, degree)
        return self.backend.weigh(self.K, k, 1.0, k)

    def gram(self, total: Array, n: int, m: int) -> Array:
        """G_n for the first m inputs, from the sum over n weights."""
        return self.backend.weigh(self.K, total, float(n), self.backend.xp.empty((m, m)))


class Tally:
    """Adds the co-activations of weights, given in parts, to the lower triangles of `totals`.

    ReLU's are counted as integers, which float64 totals hold exactly. Other degrees, and the rare
    batch in which a kink takes a non-zero subgradient, go through a dense product.
    """

    def __init__(self, points: Points, degree: int, subgradient: float, totals: list[Array]) -> None:
        self._points, self._degree, self._subgradient, self._totals = points, degree, subgradient, totals
        self._m = len(totals[0])
        self._counter: Any = None
        self._dense: Array = None

    def add(self, W: np.ndarray, unit_rows: bool) -> None:
        backend = self._points.backend
        powers = None
        if not unit_rows:
            W, lengths = polar(W)
            W, powers = W[lengths > 0], lengths[lengths > 0] ** (self._degree - 1)
        U = backend.xp.asarray(W)
        if self._degree > 1:
            self._add_dense(U, None if powers is None else backend.xp.asarray(powers))
            return
        if len(U) and self._counter is None:
            self._counter = self._points.counter(self._m)
        while len(U):
            batch, U = U[: self._counter.batch], U[self._counter.batch :]
            if not self._counter.add(batch, self._subgradient != 0):
                self._add_dense(batch, None)

    def _add_dense(self, U: Array, powers: Array) -> None:
        backend, X = self._points.backend, self._points.X[: self._m]
        xp, degree = backend.xp, self._degree
        if self._dense is None:
            self._dense = self._totals[0] if len(self._totals) == 1 else xp.zeros((self._m, self._m))
        step = max(256, backend.SCRATCH // self._m)
        for start in range(0, len(U), step):
            slopes = X @ U[start : start + step].T
            kink = X.shape[1] * EPS
            if degree == 1:
                slopes = xp.where(abs(slopes) <= kink, self._subgradient, slopes > 0)
            else:
                slopes *= slopes > kink
                if degree > 2:
                    slopes **= degree - 1
                slopes *= degree if powers is None else degree * powers[start : start + step]
            backend.add_outer(self._dense, slopes)

    def finish(self) -> None:
        if self._counter is not None:
            self._counter.finish(self._totals)
        if self._dense is not None and len(self._totals) > 1:
            for total in self._totals:
                total += self._dense
