"""Sums of σ′(w·x_i)σ′(w·x_j) over weights, from which G_n follows, and their limit k."""

from typing import Any

import numpy as np

from .backend import Array, Backend
from .lazy import lazy
from .moments import kernel_peak
from .rows import EPS, ordinary_lengths, polar


def for_law(k: Array, name: str, d: int, degree: int, on_diagonal: bool) -> Array:
    """Turn a block of the uniform kernel, in place, into the named one, with an exact diagonal if it has one."""
    if name == "matching":  # remove the two orthants, of mass 2^−d, whose weights tell no inputs apart
        k -= 2.0**-d
        k /= 1 - 2.0 ** (1 - d)
    if on_diagonal:
        k.ravel()[:: len(k) + 1] = kernel_peak(d, degree)
    return k


def living(W: np.ndarray, degree: int, unit_rows: bool) -> tuple[np.ndarray, np.ndarray]:
    """The units that are not dead, and their lengths. ReLU's may be rescaled, which its slope does not notice."""
    if unit_rows:
        return W, np.ones(len(W))
    W = np.ascontiguousarray(W)
    if (lengths := ordinary_lengths(W)) is not None:
        return W, lengths
    U, lengths = polar(W)
    alive = lengths > 0
    return (W[alive], lengths[alive]) if degree > 1 else (U[alive], np.ones(alive.sum()))


def slopes(backend: Backend, X: Array, W: Array, lengths: Array, degree: int, subgradient: float) -> Array:
    """σ′(w·x) for each input and living unit."""
    products, kink = backend.products(X, W), X.shape[1] * EPS * lengths
    if degree == 1:
        return backend.xp.where(abs(products) <= kink, subgradient, products > 0)
    return backend.rectify(products, kink, degree)


def any_active(X: np.ndarray, W: np.ndarray) -> bool:
    """Whether some unit is active on some input, away from its kink."""
    directions = polar(W)[0]
    return any((directions @ x > len(x) * EPS).any() for x in X)


class Points:
    """Unit inputs on a device, with what is derived from them alone."""

    def __init__(self, backend: Backend, X: np.ndarray) -> None:
        self.backend, self.X = backend, backend.xp.asarray(X)
        self._counting: dict[int, Any] = {}

    @lazy
    def K(self) -> Array:
        return self.backend.cosines(self.X)

    def counter(self, totals: list[Array]) -> Any:
        if (m := len(totals[0])) not in self._counting:
            self._counting = {m: self.backend.Inputs(self.X[:m], self.K)}
        return self.backend.Counter(self._counting[m], totals)

    def kernel(self, name: str, degree: int) -> Array:
        """k(x_i, x_j) in a lower triangle, for `uniform` weights or the orthant's `matching` ones."""
        k = self.backend.kernel_matrix(self.X, self.K, degree)
        return for_law(k, name, self.X.shape[1], degree, on_diagonal=True)

    def limit(self, name: str, degree: int) -> Array:
        """G, in a lower triangle."""
        k = self.kernel(name, degree)
        return self.backend.weigh(self.K, k, 1.0, k)

    def gram(self, total: Array, n: int, m: int) -> Array:
        """G_n for the first m inputs, from the sum over n weights, in a lower triangle."""
        return self.backend.weigh(self.K, total, float(n), self.backend.xp.zeros((m, m)))

    def dual(self, W: np.ndarray, unit_rows: bool, degree: int, subgradient: float, m: int) -> Array:
        """DDᵀ/n, of at most nd rows and in a lower triangle, where the first m inputs have G_n = DᵀD/n."""
        xp, X = self.backend.xp, self.X[:m]
        alive, lengths = living(W, degree, unit_rows)
        if not len(alive):
            return xp.zeros((1, 1))
        S = slopes(self.backend, X, xp.asarray(alive), xp.asarray(lengths), degree, subgradient)
        D = (xp.ascontiguousarray(S.T)[:, None, :] * xp.ascontiguousarray(X.T)).reshape(-1, m)
        dual = xp.zeros((len(D), len(D)))
        self.backend.add_outer(dual, D)
        dual /= len(W)
        return dual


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
        W, lengths = map(self._points.backend.xp.asarray, living(W, self._degree, unit_rows))
        if self._degree > 1:
            self._add_dense(W, lengths)
        elif len(W):
            self._counter = self._counter or self._points.counter(self._totals)
            for start in range(0, len(W), size := self._counter.batch):
                batch = W[start : start + size], lengths[start : start + size]
                if not self._counter.add(*batch, self._subgradient != 0):
                    self._add_dense(*batch)

    def _add_dense(self, W: Array, lengths: Array) -> None:
        backend, X = self._points.backend, self._points.X[: self._m]
        if self._dense is None:
            self._dense = self._totals[0] if len(self._totals) == 1 else backend.xp.zeros((self._m, self._m))
        step = max(256, backend.SCRATCH // self._m)
        for start in range(0, len(W), step):
            part = W[start : start + step], lengths[start : start + step]
            backend.add_outer(self._dense, slopes(backend, X, *part, self._degree, self._subgradient))

    def finish(self) -> None:
        if self._counter is not None:
            self._counter.finish()
        if self._dense is not None and len(self._totals) > 1:
            for total in self._totals:
                total += self._dense
