"""Sums of σ′(w·x_i)σ′(w·x_j) over weights, from which G_n follows, and their limit k."""

from typing import Any

import numpy as np

from .backend import Array, Backend
from .lazy import lazy
from .moments import kernel_peak
from .rows import EPS, polar


def for_law(k: Array, name: str, d: int, degree: int, on_diagonal: bool) -> Array:
    """Turn a block of the uniform kernel, in place, into the named one, with an exact diagonal if it has one."""
    if name == "matching":  # remove the two orthants, of mass 2^−d, whose weights tell no inputs apart
        k -= 2.0**-d
        k /= 1 - 2.0 ** (1 - d)
    if on_diagonal:
        k.ravel()[:: len(k) + 1] = kernel_peak(d, degree)
    return k


def living(W: np.ndarray, degree: int, unit_rows: bool) -> tuple[np.ndarray, np.ndarray | None]:
    """The directions of the units that are not dead, and what their lengths multiply σ′ by, if anything."""
    if unit_rows:
        return W, None
    U, lengths = polar(W)
    if not (alive := lengths > 0).all():
        U, lengths = U[alive], lengths[alive]
    return U, lengths ** (degree - 1) if degree > 1 else None


def slopes(xp: Any, X: Array, U: Array, powers: Array, degree: int, subgradient: float) -> Array:
    """σ′(w·x) for each input and unit, from `living`'s description of the units."""
    products, kink = X @ U.T, X.shape[1] * EPS
    if degree == 1:
        return xp.where(abs(products) <= kink, subgradient, products > 0)
    products *= products > kink
    if degree > 2:
        products **= degree - 1
    products *= degree if powers is None else degree * powers
    return products


class Points:
    """Unit inputs on a device, with what is derived from them alone."""

    def __init__(self, backend: Backend, X: np.ndarray) -> None:
        self.backend, self.X = backend, backend.xp.asarray(X)
        self._counting: dict[int, Any] = {}

    @lazy
    def K(self) -> Array:
        return self.backend.cosines(self.X)

    def counter(self, m: int) -> Any:
        if m not in self._counting:
            self._counting = {m: self.backend.Inputs(self.X[:m], self.K)}
        return self.backend.Counter(self._counting[m])

    def kernel(self, name: str, degree: int) -> Array:
        """k(x_i, x_j) in a lower triangle, for `uniform` weights or the orthant's `matching` ones."""
        k = self.backend.kernel_matrix(self.X, self.K, degree)
        return for_law(k, name, self.X.shape[1], degree, on_diagonal=True)

    def limit(self, name: str, degree: int) -> Array:
        """G."""
        k = self.kernel(name, degree)
        return self.backend.weigh(self.K, k, 1.0, k)

    def gram(self, total: Array, n: int, m: int) -> Array:
        """G_n for the first m inputs, from the sum over n weights."""
        return self.backend.weigh(self.K, total, float(n), self.backend.xp.empty((m, m)))

    def dual(self, W: np.ndarray, unit_rows: bool, degree: int, subgradient: float, m: int) -> Array:
        """DDᵀ/n, of at most nd rows, where the first m inputs have G_n = DᵀD/n."""
        xp, X = self.backend.xp, self.X[:m]
        U, powers = living(W, degree, unit_rows)
        if not len(U):
            return xp.zeros((1, 1))
        S = slopes(xp, X, xp.asarray(U), None if powers is None else xp.asarray(powers), degree, subgradient)
        D = (S[:, :, None] * X[:, None, :]).reshape(m, -1)
        return D.T @ D / len(W)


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
        W, powers = living(W, self._degree, unit_rows)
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
            part = slice(start, start + step)
            factors = None if powers is None else powers[part]
            backend.add_outer(self._dense, slopes(xp, X, U[part], factors, degree, self._subgradient))

    def finish(self) -> None:
        if self._counter is not None:
            self._counter.finish(self._totals)
        if self._dense is not None and len(self._totals) > 1:
            for total in self._totals:
                total += self._dense
