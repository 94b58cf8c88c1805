"""The large arrays that cells share. Each is made on first use, so only what is asked for is computed.

A `Family` has the inputs of one (d, trial). In it, a `Series` has the sums over weights that continue from one n to
the next, and a `Network` has the matrices of one W. A `Cell` takes the leading block of those for its m.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from ..devices import Array, load_backend
from ..laws.law import Size
from ..laws.streams import BLOCK
from ..lazy import lazy
from ..matrix.dense import DenseMatrix
from ..matrix.interface import Matrix
from ..matrix.tiled import Pool, TiledMatrix
from ..model.activation import Activation, Units
from ..model.coactivation import CoactivationSum
from ..model.inputs import Inputs
from ..model.kernels import Kernel, cosine_kernel, difference_kernel, finite_kernel, limit_kernel
from ..model.moments import kernel_peak
from ..rows import polar
from ..scales import check_size, powers
from ..theory import discrepancy
from .facts import on_tiles
from .problem import Problem, WeightsKey

_DRAWN_AT_ONCE = 1 << 20  # entries of W
Kept = dict[WeightsKey, np.ndarray]  # weights that are made whole, and kept in the store
PairKey = tuple[str, bool]  # a distribution, and whether the lengths of its weights count


class Family:
    """The cells of one (d, trial), up to m inputs. With a `pool`, its matrices are that pool's tiles."""

    def __init__(self, problem: Problem, d: int, trial: int, m: int, kept: Kept, pool: Pool | None = None) -> None:
        self.problem, self.d, self.trial, self.m, self.pool = problem, d, trial, m, pool
        self.source, self.backend = problem.source(d, trial), load_backend(problem.device)
        self.kept = dict(kept)  # from the store, or made here
        self.shared: dict[tuple[Any, ...], Any] = {}
        self._made: Kept = {}
        self._limits: dict[int, dict[str, Matrix]] = {}

    @lazy
    def inputs(self) -> Inputs:
        return Inputs(self.backend, self.source.points(self.m))

    def matrix(self, name: str, kernel: Kernel, m: int) -> Matrix:
        """The matrix of the kernel that `Network.kernel` gives for this name, on the first m inputs."""
        return TiledMatrix.of(self.pool, name, kernel) if self.pool else DenseMatrix.of(kernel, self.inputs.leading(m))

    @lazy
    def cosines(self) -> Matrix:
        return self.matrix("cosines", cosine_kernel(), self.m)

    def limit(self, weights: str, degree: int) -> Matrix:
        """G for unit weights. Only the latest degree's are held."""
        if degree not in self._limits:
            self._limits = {degree: {}}
        limits = self._limits[degree]
        if weights not in limits:
            limits[weights] = self.matrix("G_unit", limit_kernel(self.d, degree, weights), self.m)
        return limits[weights]

    def whole_weights(self, distribution: str, size: Size) -> np.ndarray:
        key = self.problem.weights_key(distribution, self.trial, size)
        if key not in self.kept:
            self.kept[key] = self._made[key] = self.problem.laws[distribution].draw(self.source, size)
        return self.kept[key]

    def take_made(self) -> Kept:
        """The whole weights made since the last call, which the store should keep."""
        made, self._made = self._made, {}
        return made


class Series:
    """One or two distributions of one degree, up to m inputs and n units."""

    def __init__(self, family: Family, degree: int, distributions: tuple[str, ...], m: int, n: int) -> None:
        self.family, self.distributions, self.m, self.n = family, distributions, m, n
        self.activation = Activation(degree, family.problem.subgradient)
        self.laws = {name: family.problem.laws[name] for name in distributions}
        self._whole: dict[str, np.ndarray] = {}
        self._totals: tuple[int, dict[str, Array]] = (0, {})  # over so many units
        self._pairs: dict[PairKey, tuple[int, Fraction]] = {}

    @lazy
    def _inputs(self) -> Inputs:
        return self.family.inputs.leading(self.m)

    def rows(self, distribution: str, start: int, stop: int) -> np.ndarray:
        """Rows of W. A long sequence is drawn afresh, so that memory does not grow with n."""
        family, law = self.family, self.laws[distribution]
        if distribution not in self._whole:
            if law.axes:
                size = Size(family.d, self.m, self.n, self.activation.degree)
                self._whole[distribution] = family.whole_weights(distribution, size)
            elif self.n * family.d <= _DRAWN_AT_ONCE:
                self._whole[distribution] = law.draw(family.source, 0, self.n)
            else:
                return law.draw(family.source, start, stop)
        return self._whole[distribution][start:stop]

    def blocks(self, distributions: Sequence[str], start: int, stop: int) -> Iterator[list[np.ndarray]]:
        """A stretch of each distribution's rows, a block at a time. A GPU's are drawn ahead, on many threads."""
        step = max(1, _DRAWN_AT_ONCE // self.family.d // (4 * BLOCK)) * 4 * BLOCK
        tops, drawers = range(start - start % step, stop, step), self.family.backend.DRAWERS

        def draw(top: int) -> list[np.ndarray]:
            return [self.rows(name, max(top, start), min(top + step, stop)) for name in distributions]

        if not drawers or len(tops) < 3 or any(law.axes for law in self.laws.values()):
            yield from map(draw, tops)
            return
        with ThreadPoolExecutor(drawers) as pool:
            ahead = deque(pool.submit(draw, top) for top in tops[:drawers])
            for top in tops[drawers:]:
                ahead.append(pool.submit(draw, top))
                yield ahead.popleft().result()
            yield from (future.result() for future in ahead)

    def units(self, distribution: str, n: int) -> Iterator[Units]:
        """The living units among the first n, a block at a time."""
        unit_rows = self.laws[distribution].unit_rows
        return (self.activation.living(W, unit_rows) for (W,) in self.blocks([distribution], 0, n))

    def count(self, start: int, stop: int, totals: dict[str, Array] | None = None) -> dict[str, Array]:
        """Add these weights' co-activations to each distribution's total. Rows that two share are counted once."""
        x, activation = self._inputs, self.activation
        totals = totals or {name: x.backend.xp.zeros((self.m, self.m)) for name in self.distributions}
        living = partial(activation.living, unit_rows=all(law.unit_rows for law in self.laws.values()))
        arrays = [totals[name] for name in self.distributions]
        common = CoactivationSum(activation, x, x, arrays)
        separate = [CoactivationSum(activation, x, x, [total]) for total in arrays] if len(arrays) > 1 else []
        for blocks in self.blocks(self.distributions, start, stop):
            if separate:
                same = (blocks[0] == blocks[1]).all(axis=1)
                for summing, block in zip(separate, blocks, strict=True):
                    summing.add(living(block[~same]))
                blocks[0] = blocks[0][same]
            common.add(living(blocks[0]))
        for summing in (common, *separate):
            summing.finish()
        return totals

    def total(self, distribution: str, n: int) -> Array:
        """Σ σ′(w·x_i)σ′(w·x_j) over the first n weights, in a lower triangle. A larger n overwrites it."""
        done, totals = self._totals
        if done != n:
            self._totals = (0, {})  # half-updated totals must not outlive an error
            self._totals = (n, self.count(done, n, totals) if done < n else self.count(0, n))
        return self._totals[1][distribution]

    def pair_key(self, distribution: str, by_length: bool) -> PairKey:
        """Names a sum over pairs. Where the lengths of the weights change nothing, one sum serves both ways."""
        return distribution, by_length and self.activation.degree > 1 and not self.laws[distribution].unit_rows

    def pair(self, key: PairKey, start: int, stop: int) -> Fraction:
        """What these weights add to the sum of k² over pairs."""
        distribution, by_length = key
        directions, lengths = polar(self.rows(distribution, 0, stop))
        lengths = lengths if by_length else np.sign(lengths)
        return discrepancy.pair_sum(self.family.backend, directions, lengths, self.activation.degree, start)

    def pair_total(self, distribution: str, n: int, by_length: bool) -> Fraction:
        key = self.pair_key(distribution, by_length)
        done, total = self._pairs.get(key, (0, Fraction()))
        if done != n:
            total = total + self.pair(key, done, n) if done < n else self.pair(key, 0, n)
            self._pairs[key] = (n, total)
        return total

    def resume(self, totals: dict[str, Array], pairs: dict[PairKey, Fraction]) -> None:
        """Take sums over all the series' weights that other tasks made."""
        if totals:
            self._totals = (self.n, totals)
        self._pairs = {key: (self.n, total) for key, total in pairs.items()}


class Network:
    """One W, with its matrices at the largest m that any cell needs."""

    def __init__(self, series: Series, distribution: str, n: int, m: int) -> None:
        self.series, self.distribution, self.n, self.m = series, distribution, n, m
        self.family, self.law, self.activation = series.family, series.laws[distribution], series.activation
        family, problem, degree = self.family, self.family.problem, series.activation.degree
        facts = problem.facts(distribution, degree)
        self.facts = on_tiles(facts) if family.pool else facts
        self.given = {
            **{"degree": degree, "d": family.d, "n": n, "distribution": distribution, "trial": family.trial},
            **{"delta": problem.delta, "max_order": problem.max_order},
            **{"activation": self.activation, "law": self.law, "source": family.source},
        }
        self._matrices: dict[str, Matrix] = {}

    @staticmethod
    def alone(family: Family, degree: int, distribution: str, n: int) -> "Network":
        """A network that shares its sums with no other."""
        return Network(Series(family, degree, (distribution,), family.m, n), distribution, n, family.m)

    @property
    def W(self) -> np.ndarray:
        return self.series.rows(self.distribution, 0, self.n)

    @lazy
    def scale(self) -> float:
        """G is this multiple of the kernel for unit weights."""
        if "unscaled" in self.facts:
            return 1.0
        masses, heaviest = powers(polar(self.W)[1], 2 * self.activation.degree - 2)
        scale = Fraction(masses.mean()) * heaviest
        if scale:
            check_size("the scale of G", scale)
            check_size("G", scale * Fraction(kernel_peak(self.family.d, self.activation.degree)))
        return float(scale)

    def kernel(self, name: str, units: Callable[[], Iterable[Units]] | None = None) -> Kernel:
        """That of "cosines", "G_unit", "G_n", "difference" or "kernel_errors", as arrays.py describes them.

        `units` stands in for the series' running sums.
        """
        if name == "cosines":
            return cosine_kernel()
        d, with_cosines = self.family.d, name != "kernel_errors"
        limit = partial(limit_kernel, d, self.activation.degree, self.law.limit, with_cosines)
        if name == "G_unit":
            return limit()
        # Nothing here refers to `self`: a cycle would keep the matrices until the garbage collector ran.
        total = None if units else partial(self.series.total, self.distribution, self.n)
        units = units or partial(self.series.units, self.distribution, self.n)
        finite = finite_kernel(self.activation, d, self.n, units, total, with_cosines)
        return finite if name == "G_n" else difference_kernel(finite, limit(), self.scale)

    def matrix(self, name: str) -> Matrix:
        """The matrix of one of the kernels that depend on W."""
        if name not in self._matrices:
            self._matrices[name] = self.family.matrix(name, self.kernel(name), self.m)
        return self._matrices[name]
