"""What cells share: the inputs of one (d, trial), and running sums along one sequence of weights."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from typing import Any

import numpy as np

from ..numerics.backend import Array, load
from ..numerics.coactivation import Points, Tally, any_active
from ..numerics.dense import mirror
from ..numerics.discrepancy import pair_sum
from ..numerics.distributions import Size
from ..numerics.hadamard import hadamard_bound
from ..numerics.lazy import lazy
from ..numerics.rows import polar
from ..numerics.scales import check_finite
from ..numerics.spectrum import Semidefinite, cosine_ceiling
from ..numerics.streams import BLOCK
from ..numerics.triangle import Triangle, describe
from .problem import Problem, WeightsKey

_DRAWN_AT_ONCE = 1 << 20  # entries of W
PairKey = tuple[str, bool]  # a distribution, and whether the lengths of its weights count


class Family:
    """The cells of one (d, trial), up to m inputs. They all see the same X."""

    def __init__(self, problem: Problem, d: int, trial: int, m: int, kept: dict[WeightsKey, np.ndarray]) -> None:
        self.problem, self.d, self.trial, self.m = problem, d, trial, m
        self.source = problem.source(d, trial)
        self.backend = load(problem.device)
        self._kept = dict(kept)  # whole weights, from the store or made here
        self._made: dict[WeightsKey, np.ndarray] = {}
        self._known: dict[tuple[Any, ...], Any] = {}
        self._limits: dict[int, dict[str, Semidefinite]] = {}

    @lazy
    def points(self) -> Points:
        return Points(self.backend, self.source.points(self.m))

    def once(self, key: tuple[Any, ...], make: Callable[[], Any]) -> Any:
        """Make a value that several cells share."""
        if key not in self._known:
            self._known[key] = make()
        return self._known[key]

    def cosine_ceiling(self, m: int) -> float:
        """A value that ‖XXᵀ‖₂ is proved not to pass."""
        return self.once(("‖K‖", m), lambda: cosine_ceiling(self.backend.to_host(self.points.X[:m])))

    def limit_ceiling(self, kernel: str, degree: int, m: int) -> float:
        """A value that the eigenvalues of G, for unit weights, are proved not to pass."""
        return self.limit(kernel, degree).ceiling(m)

    def hadamard(self, degree: int, m: int) -> float:
        """The Hadamard bound, for unit weights."""
        mirror(K := self.backend.to_host(self.points.K))
        return hadamard_bound(K[:m, :m], self.d, degree)

    @lazy
    def cosine_entries(self) -> Triangle:
        return describe(self.backend, self.m, self.points.K.__getitem__)

    def limit_entries(self, kernel: str, degree: int) -> Triangle:
        G = self.limit(kernel, degree)
        return self.once(
            ("limit entries", kernel, degree), lambda: describe(self.backend, self.m, G.matrix.__getitem__)
        )

    def whole_weights(self, distribution: str, size: Size) -> np.ndarray:
        key = self.problem.weights_key(distribution, self.trial, size)
        if key not in self._kept:
            self._kept[key] = self._made[key] = self.problem.laws[distribution].make(self.source, size)
        return self._kept[key]

    def keep(self, weights: dict[WeightsKey, np.ndarray]) -> None:
        self._kept |= weights

    def take_made(self) -> dict[WeightsKey, np.ndarray]:
        """The whole weights made since the last call, which the store should keep."""
        made, self._made = self._made, {}
        return made

    def limit(self, kernel: str, degree: int) -> Semidefinite:
        """G for unit weights. Only the latest degree's is held."""
        if degree not in self._limits:
            self._limits = {degree: {}}
        limits = self._limits[degree]
        if kernel not in limits:
            points = self.points
            limits[kernel] = Semidefinite(self.backend, lambda: points.limit(kernel, degree))
        return limits[kernel]


class Strand:
    """One or two distributions of one degree, whose sums continue from each n to the next."""

    def __init__(self, family: Family, degree: int, distributions: tuple[str, ...], m: int, n: int) -> None:
        self.family, self.degree, self.distributions, self.m, self.n = family, degree, distributions, m, n
        self.laws = {name: family.problem.laws[name] for name in distributions}
        self._whole: dict[str, np.ndarray] = {}
        self._totals: tuple[int, list[Array]] = (0, [])
        self._pairs: dict[PairKey, tuple[int, Fraction]] = {}

    def rows(self, distribution: str, start: int, stop: int) -> np.ndarray:
        """Rows of W. A long sequence is drawn afresh, so that memory does not grow with n."""
        family, law = self.family, self.laws[distribution]
        if distribution not in self._whole:
            if law.axes:
                self._whole[distribution] = family.whole_weights(
                    distribution, Size(family.d, self.m, self.n, self.degree)
                )
            elif self.n * family.d <= _DRAWN_AT_ONCE:
                self._whole[distribution] = law.make(family.source, 0, self.n)
            else:
                return law.make(family.source, start, stop)
        return self._whole[distribution][start:stop]

    def blocks(self, start: int, stop: int) -> Iterator[list[np.ndarray]]:
        """A stretch of each distribution's rows, a block at a time. A GPU's are drawn ahead, on many threads."""
        step = max(1, _DRAWN_AT_ONCE // self.family.d // (4 * BLOCK)) * 4 * BLOCK
        tops, drawers = range(start - start % step, stop, step), self.family.backend.DRAWERS

        def draw(top: int) -> list[np.ndarray]:
            return [self.rows(name, max(top, start), min(top + step, stop)) for name in self.distributions]

        if not drawers or len(tops) < 3 or any(law.axes for law in self.laws.values()):
            yield from map(draw, tops)
            return
        with ThreadPoolExecutor(drawers) as pool:
            ahead = deque(pool.submit(draw, top) for top in tops[:drawers])
            for top in tops[drawers:]:
                ahead.append(pool.submit(draw, top))
                yield ahead.popleft().result()
            yield from (future.result() for future in ahead)

    def count(self, start: int, stop: int, totals: list[Array]) -> list[Array]:
        """Add these weights' co-activations to each distribution's total, or to zero if there are none."""
        family = self.family
        totals = totals or [family.backend.xp.zeros((self.m, self.m)) for _ in self.distributions]
        unit_rows = all(law.unit_rows for law in self.laws.values())
        shared, *own = (
            Tally(family.points, self.degree, family.problem.subgradient, targets)
            for targets in [totals, *([total] for total in totals if len(totals) > 1)]
        )
        for blocks in self.blocks(start, stop):
            if own:
                same = (blocks[0] == blocks[1]).all(axis=1)
                for tally, block in zip(own, blocks, strict=True):
                    tally.add(block[~same], unit_rows)
                blocks[0] = blocks[0][same]
            shared.add(blocks[0], unit_rows)
        for tally in (shared, *own):
            tally.finish()
        return totals

    def total(self, distribution: str, n: int) -> Array:
        """Σ σ′(w·x_i)σ′(w·x_j) over the first n weights, in a lower triangle. A larger n overwrites it."""
        done, totals = self._totals
        if done != n:
            self._totals = (0, [])  # half-updated totals must not outlive an error
            self._totals = (n, self.count(done, n, totals) if done < n else self.count(0, n, []))
        total = self._totals[1][self.distributions.index(distribution)]
        if self.degree > 1:
            check_finite("the Gram matrix", float(total.diagonal().max()))
        return total

    def is_zero(self, distribution: str, n: int, m: int) -> bool:
        """Whether a G_n that came out as zero truly is, and did not underflow."""
        return self.degree == 1 or not any_active(self.family.source.points(m), self.rows(distribution, 0, n))

    def pair_key(self, distribution: str, by_length: bool) -> PairKey:
        """Names a sum over pairs. Where the lengths of the weights change nothing, one sum serves both ways."""
        return distribution, by_length and self.degree > 1 and not self.laws[distribution].unit_rows

    def pair(self, key: PairKey, start: int, stop: int) -> Fraction:
        """What these weights add to the sum of k² over pairs."""
        distribution, by_length = key
        directions, lengths = polar(self.rows(distribution, 0, stop))
        return pair_sum(self.family.backend, directions, lengths if by_length else np.sign(lengths), self.degree, start)

    def pair_total(self, distribution: str, n: int, by_length: bool) -> Fraction:
        key = self.pair_key(distribution, by_length)
        done, total = self._pairs.get(key, (0, Fraction()))
        if done != n:
            total = total + self.pair(key, done, n) if done < n else self.pair(key, 0, n)
            self._pairs[key] = (n, total)
        return total

    def resume(self, n: int, totals: dict[str, Array], pairs: dict[PairKey, Fraction]) -> None:
        """Take sums over the first n weights that other tasks made."""
        if totals:
            self._totals = (n, [totals[name] for name in self.distributions])
        self._pairs = {key: (n, total) for key, total in pairs.items()}
