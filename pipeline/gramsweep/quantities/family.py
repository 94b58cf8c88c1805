"""The large arrays that cells share. Each is made on first use, so only what is asked for is computed.

A `Family` has the inputs of one (inputs, d, trial). In it, a `Series` has the sums over weights that continue from
one n to the next, and a `Network` has the matrices of one W. A `Cell` takes the leading block of those for its m.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from fractions import Fraction
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from ..devices import Array, load_backend
from ..grid import FILE_TARGETS
from ..laws.inputs import at_sample
from ..laws.kept import Kept, KeptKey
from ..laws.law import Law, Parameters, Size
from ..laws.layers import biases, layers_of
from ..laws.streams import BLOCK
from ..laws.weights import LAWS
from ..matrix.dense import DenseMatrix
from ..matrix.interface import Matrix
from ..matrix.team import Pool
from ..matrix.tiled import TiledMatrix
from ..model.activation import Rectifier, Units
from ..model.checkpoint import Pair, checkpoint_kernel, guide_kernel
from ..model.coactivation import CoactivationSum
from ..model.deep import deep_kernel
from ..model.inputs import Inputs
from ..model.kernels import Kernel, at_lengths, cosine_kernel, difference_kernel, finite_kernel, limit_kernel
from ..model.model import Model
from ..model.moments import kernel_peak
from ..model.shallow import add_units, all_units, shallow_kernel
from ..rows import polar
from ..scales import check_size, powers
from ..theory import discrepancy
from .curve import Curve, Request, curve_key, requests, shares_limit
from .facts import on_tiles
from .labels import Labels
from .problem import Problem

_DRAWN_AT_ONCE = 1 << 20  # entries of W
_TYPICAL = 64  # inputs whose entries stand for the size of a matrix
PairKey = tuple[str, bool]  # a distribution, and whether the lengths of its weights count


class Family:
    """The cells of one (inputs, d, trial), up to m inputs. With a `pool`, its matrices are that pool's tiles.

    A user's sampler of inputs has a family for each m, whose X is among those `kept`.
    """

    def __init__(
        self, problem: Problem, inputs: str, d: int, trial: int, m: int, kept: Kept, pool: Pool | None = None
    ) -> None:
        self.problem, self.label, self.d, self.trial, self.m, self.pool = problem, inputs, d, trial, m, pool
        self.source, law = problem.source(inputs, d, trial), problem.inputs[inputs]
        self.unit_inputs = law.unit_inputs
        if law.axes:
            self.source = replace(self.source, inputs=at_sample(law, kept[KeptKey.of_inputs(inputs, d, trial, m)]))
        self.kept = dict(kept)  # from the store, or made here
        self.shared: dict[tuple[Any, ...], Any] = {}
        self._made: Kept = {}
        self.labels = Labels(problem, inputs, self.source, self._made)
        self._inputs: dict[str, Inputs] = {}  # by device
        self._cosines: dict[str, Matrix] = {}
        self._limits: dict[Model, dict[str, Matrix]] = {}
        self.curves: dict[tuple[Any, ...], Curve] = {}  # of those limits, by `curve_key`
        self.announced: dict[tuple[Any, ...], list[Request]] = defaultdict(list)

    def inputs(self, model: Model) -> Inputs:
        """They are on the device that computes this model."""
        if (device := self.problem.device_of(model)) not in self._inputs:
            self._inputs[device] = self.first_inputs(self.m, device)
        return self._inputs[device]

    def first_inputs(self, m: int, device: str = "cpu") -> Inputs:
        X = self.source.points(m)
        return Inputs(load_backend(device), X) if self.unit_inputs else Inputs.of(load_backend(device), X)

    def typical_size(self, kernel: Kernel) -> float:
        """That of a semidefinite kernel's diagonal, on these inputs."""
        assert kernel.diagonal is not None
        return float(np.median(kernel.diagonal(self.first_inputs(min(self.m, _TYPICAL)))))

    def limit_kernel(self, model: Model, law: Law) -> Kernel:
        return self.problem.limit_kernel(model, law, self.d, self.unit_inputs)

    def matrix(self, model: Model, name: str, kernel: Kernel, m: int) -> Matrix:
        """The matrix of the kernel that `Network.kernel` gives for this name, on the first m inputs."""
        if self.pool:
            return TiledMatrix.of(self.pool, name, kernel)
        return DenseMatrix.of(kernel, self.inputs(model).leading(m))

    def cosines(self, model: Model) -> Matrix:
        if (device := self.problem.device_of(model)) not in self._cosines:
            self._cosines[device] = self.matrix(model, "cosines", cosine_kernel(), self.m)
        return self._cosines[device]

    def limit(self, model: Model, law: Law) -> Matrix:
        """G, before any multiple. Only the latest model's are held."""
        if model not in self._limits:
            self._limits, self.curves = {model: {}}, {}
        limits, weights = self._limits[model], self.problem.limit_name(model, law)
        if weights not in limits:
            limits[weights] = self.matrix(model, "G_unit", self.limit_kernel(model, law), self.m)
        return limits[weights]

    def announce(
        self, distribution: str, size: Size, facts: frozenset[str], steps: frozenset[str], ridges: Iterable[float]
    ) -> None:
        """Say which steps a cell will take, so that its regressions can share work with other cells'."""
        for of_limit, step in enumerate(["curve", "curve_limit"]):
            if step in steps:
                key = curve_key(self.problem, self.label, distribution, size, facts, bool(of_limit))
                self.announced[key] += requests(steps, bool(of_limit), size.m, size.target, ridges)

    def whole_weights(self, distribution: str, size: Size) -> np.ndarray:
        key = self.problem.weights_key(self.label, distribution, self.trial, size)
        if key not in self.kept:
            law = self.problem.law(self.label, distribution, size.target)
            self.kept[key] = self._made[key] = law.draw(self.source, size)
        return self.kept[key]

    def take_made(self) -> Kept:
        """The whole weights, and the targets of users' functions, made since the last call. The store keeps them."""
        made = dict(self._made)
        self._made.clear()
        return made


class Series:
    """One model with one distribution, or in the paper's model two, up to m inputs and n units."""

    def __init__(
        self,
        family: Family,
        model: Model,
        distributions: tuple[str, ...],
        m: int,
        n: int,
        parameters: Parameters = (),
        target: str = FILE_TARGETS,
    ) -> None:
        self.family, self.distributions, self.m, self.n = family, distributions, m, n
        self.size = Size(family.d, m, n, model, parameters, target)
        self.model, self.activation = model, family.problem.activation(model)
        self.rectifier = Rectifier(model.degree, at_kink=family.problem.subgradient)  # in the paper's model
        self.backend = load_backend(family.problem.device_of(model))
        self.laws = {name: family.problem.law(family.label, name, target) for name in distributions}
        self.sources = {name: family.source.of(law) for name, law in self.laws.items()}
        self._whole: dict[str, np.ndarray] = {}
        self._totals: tuple[int, dict[str, Array]] = (0, {})  # over so many units
        self._pairs: dict[PairKey, tuple[int, Fraction]] = {}

    @cached_property
    def _inputs(self) -> Inputs:
        return self.family.inputs(self.model).leading(self.m)

    def rows(self, distribution: str, start: int, stop: int) -> np.ndarray:
        """Rows of W. A long sequence is drawn afresh, so that memory does not grow with n."""
        family, law, source = self.family, self.laws[distribution], self.sources[distribution]
        if distribution not in self._whole:
            if law.axes:
                self._whole[distribution] = family.whole_weights(distribution, self.size)
            elif self.n * family.d <= _DRAWN_AT_ONCE:
                self._whole[distribution] = law.draw(source, 0, self.n)
            else:
                return law.draw(source, start, stop)
        return self._whole[distribution][start:stop]

    def blocks(self, distributions: Sequence[str], start: int, stop: int) -> Iterator[list[np.ndarray]]:
        """A stretch of each distribution's rows, a block at a time. A GPU's are drawn ahead, on many threads."""
        step = max(1, _DRAWN_AT_ONCE // self.family.d // (4 * BLOCK)) * 4 * BLOCK
        tops, drawers = range(start - start % step, stop, step), self.backend.DRAWERS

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

    def units(self, distribution: str, stop: int, start: int = 0) -> Iterator[Units]:
        """A stretch of units as the model's kernel takes them, a block at a time."""
        for (W,) in self.blocks([distribution], start, stop):
            if self.model.is_papers:
                yield self.rectifier.living(W, self.laws[distribution].unit_rows)
            else:
                yield all_units(
                    np.c_[W, biases(self.sources[distribution], 0, start, start + len(W))] if self.model.bias else W
                )
            start += len(W)

    def count(self, start: int, stop: int, totals: dict[str, Array] | None = None) -> dict[str, Array]:
        """Add the terms of these units to each distribution's total."""
        totals = totals or {name: self.backend.xp.zeros((self.m, self.m)) for name in self.distributions}
        if self.model.is_papers:
            self._add_coactivations(start, stop, totals)
        elif self.activation:
            for name, total in totals.items():
                add_units(self.model, self.activation, self._inputs, self._inputs, self.units(name, stop, start), total)
        return totals

    def _add_coactivations(self, start: int, stop: int, totals: dict[str, Array]) -> None:
        """Rows that two distributions share are counted once."""
        x, rectifier = self._inputs, self.rectifier
        living = partial(rectifier.living, unit_rows=all(law.unit_rows for law in self.laws.values()))
        arrays = [totals[name] for name in self.distributions]
        common = CoactivationSum(rectifier, x, x, arrays)
        separate = [CoactivationSum(rectifier, x, x, [total]) for total in arrays] if len(arrays) > 1 else []
        for blocks in self.blocks(self.distributions, start, stop):
            if separate:
                same = (blocks[0] == blocks[1]).all(axis=1)
                for summing, block in zip(separate, blocks, strict=True):
                    summing.add(living(block[~same]))
                blocks[0] = blocks[0][same]
            common.add(living(blocks[0]))
        for summing in (common, *separate):
            summing.finish()

    def total(self, distribution: str, n: int) -> Array:
        """The sum over n units, or a deep network's G_n, in a lower triangle. Another n overwrites it."""
        done, totals = self._totals
        if done != n:
            self._totals = (0, {})  # half-updated totals must not outlive an error
            if self.model.depth > 1:
                del totals
                self._totals = (n, {distribution: self.deep_kernel(distribution, n).block(self._inputs, self._inputs)})
            else:
                self._totals = (n, self.count(done, n, totals) if done < n else self.count(0, n))
        return self._totals[1][distribution]

    def deep_kernel(self, distribution: str, n: int) -> Kernel:
        assert self.activation is not None
        layers = layers_of(self.sources[distribution], self.model.depth, n, partial(self.rows, distribution, 0, n))
        return deep_kernel(self.model, self.activation, self.family.d, n, layers)

    def pair_key(self, distribution: str, by_length: bool) -> PairKey:
        """Names a sum over pairs. Where the lengths of the weights change nothing, one sum serves both ways."""
        return distribution, by_length and self.model.degree > 1 and not self.laws[distribution].unit_rows

    def pair(self, key: PairKey, start: int, stop: int) -> Fraction:
        """What these weights add to the sum of k² over pairs."""
        distribution, by_length = key
        directions, lengths = polar(self.rows(distribution, 0, stop))
        lengths = lengths if by_length else np.sign(lengths)
        return discrepancy.pair_sum(self.backend, directions, lengths, self.model.degree, start)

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
        self.family, self.law, self.model = series.family, series.laws[distribution], series.model
        family, problem = self.family, self.family.problem
        self.facts = self.facts_with(series.size.target)
        self.given = {
            **self.model._asdict(),
            **{"inputs": family.label, "d": family.d, "n": n, "distribution": distribution, "trial": family.trial},
            **{"delta": problem.delta, "max_order": problem.max_order, "parameters": series.size.parameters},
            **{"model": self.model, "sigma": series.activation, "law": self.law, "source": family.source},
            **{"target": series.size.target, "ridges": (0.0,)},
        }
        self._matrices: dict[str, Matrix] = {}
        self._curves: dict[tuple[Any, ...], Curve] = {}

    @staticmethod
    def alone(
        family: Family, model: Model, distribution: str, n: int, parameters: Parameters = (), target: str = FILE_TARGETS
    ) -> Network:
        """A network that shares its sums with no other."""
        series = Series(family, model, (distribution,), family.m, n, parameters, target)
        return Network(series, distribution, n, family.m)

    def facts_with(self, target: str) -> frozenset[str]:
        facts = self.family.problem.facts(self.family.label, self.distribution, self.model, target)
        return on_tiles(facts) if self.family.pool else facts

    @property
    def W(self) -> np.ndarray:
        return self.series.rows(self.distribution, 0, self.n)

    @cached_property
    def multiple(self) -> float:
        """G is this multiple of the kernel for unit weights."""
        if "scaled" not in self.facts:
            return 1.0
        masses, heaviest = powers(polar(self.W)[1], 2 * self.model.degree - 2)
        scale = Fraction(masses.mean()) * heaviest
        if scale:
            check_size("the scale of G", scale)
            check_size("G", scale * Fraction(kernel_peak(self.family.d, self.model.degree)))
        return float(scale)

    def _at_lengths(self, kernel: Kernel, with_cosines: bool) -> Kernel:
        """One of the paper's kernels, which see only the inputs' directions."""
        power = self.model.degree if with_cosines else self.model.degree - 1
        return kernel if self.family.unit_inputs or not power else at_lengths(kernel, power)

    def _difference(self, finite: Kernel, limit: Kernel) -> Kernel:
        return difference_kernel(finite, limit, self.multiple, limit.size or self.family.typical_size(limit))

    def _checkpoint_kernel(self, name: str) -> Kernel:
        assert self.law.saved is not None
        assert self.series.activation is not None
        pair: Pair = self.family.kept[
            KeptKey.of_checkpoint(self.distribution, self.law.saved, self.series.size.parameters)
        ]
        if name == "guide":
            guide = guide_kernel(pair.network)
            return replace(guide, size=self.family.typical_size(guide))
        if name != "difference":
            network = pair.network if name == "G_n" else pair.reference
            assert network is not None
            return checkpoint_kernel(network, self.model.kernel, self.series.activation)
        if self.family.pool:
            return self._difference(self.kernel("G_n"), self.kernel("G_unit"))
        finite, limit = (cast(DenseMatrix, self.matrix(side)) for side in ("G_n", "G_unit"))  # too dear to make twice
        return Kernel(
            lambda x, y: finite.to_array() - limit.to_array(),
            limit.leading(min(self.m, _TYPICAL)).trace() / min(self.m, _TYPICAL),
        )

    def _finite_kernel(self, units: Callable[[], Iterable[Units]] | None, with_cosines: bool = True) -> Kernel:
        # Nothing here refers to `self`: a cycle would keep the matrices until the garbage collector ran.
        series, model, d, n = self.series, self.model, self.family.d, self.n
        assert series.activation is not None
        total = None if units else partial(series.total, self.distribution, n)
        if model.depth > 1:
            deep = series.deep_kernel(self.distribution, n)

            def block(x: Inputs, y: Inputs) -> Array:
                return total()[: len(x), : len(x)].copy() if total and y is x else deep.block(x, y)

            return replace(deep, block=block)
        units = units or partial(series.units, self.distribution, n)
        if model.is_papers:
            return self._at_lengths(finite_kernel(series.rectifier, d, n, units, total, with_cosines), with_cosines)
        return shallow_kernel(model, series.activation, d, n, units, total)

    def kernel(self, name: str, units: Callable[[], Iterable[Units]] | None = None) -> Kernel:
        """That of "cosines", "G_unit", "G_n", "difference" or "kernel_errors", as arrays.py describes them.

        "guide" is one like G, whether or not the cell has a G. `units` stands in for the series' running sums.
        """
        if name == "cosines":
            return cosine_kernel()
        if self.model.is_of_checkpoint:
            return self._checkpoint_kernel(name)
        if name == "G_n":
            return self._finite_kernel(units)
        if name == "kernel_errors":
            limit = limit_kernel(self.family.d, self.model.degree, self.law.limit, with_cosines=False)
            return self._difference(self._finite_kernel(units, with_cosines=False), self._at_lengths(limit, False))
        law = self.law if "limit" in self.facts else LAWS["gaussian"]
        limit = self.family.limit_kernel(self.model, law)
        return self._difference(self._finite_kernel(units), limit) if name == "difference" else limit

    def limit(self) -> Matrix:
        """G before its multiple, which the family's other networks share."""
        return self.matrix("G_unit") if self.model.is_of_checkpoint else self.family.limit(self.model, self.law)

    def matrix(self, name: str) -> Matrix:
        """The matrix of one of the kernels that depend on W."""
        if name not in self._matrices:
            self._matrices[name] = self.family.matrix(self.model, name, self.kernel(name), self.m)
        return self._matrices[name]

    def curve(self, matrix: Matrix, of_limit: bool) -> Curve:
        """The regressions with its G_n, or its G. Networks that have the same G share those."""
        family, size = self.family, self.series.size._replace(n=self.n)
        key = curve_key(family.problem, family.label, self.distribution, size, self.facts, of_limit)
        curves = family.curves if of_limit and shares_limit(self.facts) else self._curves
        if key not in curves:
            announced = family.announced.pop(key, [])
            curves[key] = Curve(matrix, family.labels, self.model.degree, announced, ridges_apart=bool(family.pool))
        return curves[key]
