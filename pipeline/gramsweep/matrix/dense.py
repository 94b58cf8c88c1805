"""Matrices that one process holds whole. Each eigenvalue takes the cheapest route that is exact enough."""

import math
from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from ..devices import Array, Backend, cpu, load_backend
from ..devices.constants import EPS
from ..model.inputs import Inputs
from ..model.kernels import Kernel, predictions
from ..scales import SMALLEST, check_finite, check_size, divided, unit_of
from . import ridge
from .entries import EntryStats, centering, merged_stats, row_stats, squares
from .floor import Floor
from .interface import Solution, System, margin, not_semidefinite

_DUAL_BELOW = 0.8  # the ratio of rank to rows
_BLOCK_ROWS = 256
_OF_LARGEST = 2e-13  # an iterative eigenvalue's residual, as a fraction of the largest eigenvalue
_OF_ITSELF = 1e-7  # and of itself; the error is about the square of this


def _shifted(A: Array, sign: int, shift: float) -> Array:
    """sign·A + shift·I, in a new array."""
    shifted = A * sign
    shifted.ravel()[:: len(A) + 1] += shift
    return shifted


class _Entries:
    """A kernel's values on some inputs, and all else that its leading blocks share."""

    def __init__(self, kernel: Kernel, inputs: Inputs) -> None:
        self.kernel, self.inputs, self.backend = kernel, inputs, inputs.backend
        self.found: dict[tuple[Any, ...], Any] = {}

    @cached_property
    def _unchecked(self) -> Array:
        return self.kernel.block(self.inputs, self.inputs)

    @cached_property
    def array(self) -> Array:
        A = self._unchecked
        # The solvers would take a negative eigenvalue for 0. Most steps want the factor anyway.
        if self.kernel.in_doubt and A.any() and self.factor[1] < len(A):
            shifted = _shifted(A, 1, margin(len(A)) * abs(A.diagonal()).sum())
            if not self.backend.is_definite(shifted):
                raise not_semidefinite(self.kernel.in_doubt)
        return A

    @cached_property
    def on_host(self) -> np.ndarray:
        return self.backend.to_host(self.array)

    @cached_property
    def factor(self) -> tuple[Array, int]:
        """A Cholesky factor, and the size of the largest leading block that has one."""
        return self.backend.cholesky(self._unchecked, int(min(len(self.inputs), self.kernel.max_rank)))

    @cached_property
    def sizes(self) -> np.ndarray:
        """Cheap bounds below and above each leading block's largest eigenvalue: (A²)₀₀/A₀₀, and the trace."""
        xp, row = self.backend.xp, self.array[:, 0]
        return self.backend.to_host(xp.cumsum(xp.stack([row * (row / (row[0] + SMALLEST)), self.array.diagonal()]), 1))

    @cached_property
    def stats_by_row(self) -> np.ndarray:
        m, unit = len(self.inputs), unit_of(self.kernel.size or 1.0)
        height = max(16, self.backend.SCRATCH // 32 // m)
        blocks = ((top, self.array[top : top + height, : top + height] / unit) for top in range(0, m, height))
        return self.backend.to_host(
            self.backend.xp.concatenate([row_stats(self.backend, A, top) for top, A in blocks], 1)
        )


def _remembered[T](method: Callable[[DenseMatrix], T]) -> Callable[[DenseMatrix], T]:
    """Compute something of an unscaled leading block once."""

    def remembering(self: DenseMatrix) -> T:
        key, found = (method.__name__, self.rows), self._entries.found
        if key not in found:
            found[key] = method(self)
        return found[key]

    return remembering


class DenseMatrix:
    """`scale` times a leading block of a kernel's matrix. `Matrix` describes the methods that it shares."""

    def __init__(self, entries: _Entries, rows: int, scale: float = 1.0) -> None:
        self._entries, self.rows, self._scale = entries, rows, scale
        self._kernel, self._backend = entries.kernel, entries.backend

    @staticmethod
    def of(kernel: Kernel, inputs: Inputs) -> DenseMatrix:
        return DenseMatrix(_Entries(kernel, inputs), len(inputs))

    @staticmethod
    def of_array(backend: Backend, A: Array, semidefinite: bool = True) -> DenseMatrix:
        kernel = Kernel(lambda x, y: A, None, (lambda x: A.diagonal()) if semidefinite else None)
        return DenseMatrix.of(kernel, Inputs(backend, np.empty((len(A), 0))))

    def leading(self, m: int) -> DenseMatrix:
        return DenseMatrix(self._entries, m, self._scale)

    def times(self, factor: float) -> DenseMatrix:
        return DenseMatrix(self._entries, self.rows, self._scale * factor)

    def trace(self) -> float:
        return self._scale * self._sizes()[1]

    def norm(self) -> float:
        return self._scale * self._norm()

    def smallest(self) -> float:
        return self._scale * self._smallest()

    def is_above(self, floor: Floor) -> bool:
        m = self.rows
        if m > self._kernel.max_rank or self.trace() < floor.value:
            return False
        multiply = self._backend.multiplier(self._entries.array, m)
        if floor.is_refuted(lambda v: self._scale * multiply(v), m, margin(m) * self.trace()):
            return False
        floor.solver = None  # and with it a matrix's worth of memory
        shifted = _shifted(self._entries.array[:m, :m], 1, -floor.value / self._scale)
        if not self._backend.is_definite(shifted):
            return False
        if isinstance(shifted, np.ndarray):  # on the CPU it is now its own factor
            floor.solver = self._backend.solver(shifted, m)
        return True

    def smallest_error(self) -> float:
        """The residual at which Lanczos stops, and rounding."""
        if self.rows > self._kernel.max_rank:
            return 0.0
        value, top = self.smallest(), self.norm()
        if not value:
            return self.rows * EPS * top
        return min(_OF_ITSELF * value, _OF_LARGEST * top) + math.sqrt(self.rows) * EPS * top

    def entry_stats(self) -> EntryStats:
        figures = merged_stats(self._entries.stats_by_row[:, : self.rows])
        return EntryStats._make([*figures, self._scale * unit_of(self._kernel.size or 1.0)])

    def map_rows(self, function: Callable[[np.ndarray, int], np.ndarray]) -> list[np.ndarray]:
        A = self._backend.to_host(self._entries.array)
        cpu.dense.mirror(A)
        return [function(A[: self.rows, : self.rows], 0)]

    def multiply(self, V: np.ndarray, exactly: bool = False) -> np.ndarray:
        return self._scale * cpu.symmetric.multiply(self._entries.on_host, V)

    def frobenius_norm(self, centered: bool = False) -> float:
        return self._scale * (self._centered_frobenius_norm() if centered else self._frobenius_norm())

    def solve(self, systems: list[System]) -> list[Solution]:
        entries, scale = self._entries, self._scale
        self._sizes()  # which refuses a matrix beyond float64
        A = entries.on_host if scale == 1 else scale * entries.on_host

        def factor(m: int, shift: float) -> tuple[np.ndarray, int]:
            is_shared = not shift and A is entries.array and (2 * m**3 > len(A) ** 3 or "factor" in vars(entries))
            return entries.factor if is_shared else cpu.lapack.cholesky(A, m, shift)

        def has_spectrum(m: int) -> bool:
            return ("_spectrum", m) in entries.found

        whole = ridge.Whole(A, self._kernel.max_rank, factor, lambda m: self.leading(m).eigenvalues(), has_spectrum)
        return ridge.solve(whole, systems)

    def predict(self, rows: Inputs, coefficients: np.ndarray) -> np.ndarray:
        m, own = len(coefficients), self._entries.inputs
        own = own.take(slice(m)) if own.backend is rows.backend else own.take(slice(m)).on(rows.backend)
        # A network passes its own inputs through its layers again for each block, so those are large.
        height = _BLOCK_ROWS if math.isinf(self._kernel.max_rank) else max(4 * _BLOCK_ROWS, m)
        return self._scale * predictions(self._kernel, rows, own, coefficients, height)

    def to_array(self) -> np.ndarray:
        """Its entries, in a new symmetric array on the host."""
        return self._scale * self.map_rows(lambda rows, first: rows)[0]

    def eigenvalues(self) -> np.ndarray:
        """The whole spectrum of a semidefinite matrix, descending. Any at or below m·eps·`norm()` is 0."""
        return self._scale * self._spectrum()

    def certified_smallest(self, random: Any = None) -> float:
        """A factorisation proves `smallest()` itself, and leaves nothing to chance."""
        return self._scale * self._certified_smallest()

    def certified_norm(self, random: Any = None) -> float:
        return self._scale * self._certified_norm()

    def whitened_by(self, other: DenseMatrix) -> DenseMatrix | None:
        """other^−½·self·other^−½, up to a rotation and on the CPU; None if `other` is singular."""
        key, found, host = ("whitened", other._entries), self._entries.found, load_backend("cpu")
        if key not in found:
            if self._backend is host:
                factor, valid = other._entries.factor
            else:
                factor, valid = host.cholesky(self._backend.to_host(other._entries.array), len(other._entries.inputs))
            A = self._backend.to_host(self._entries.array)
            found[key] = DenseMatrix.of_array(host, cpu.lapack.whiten(A, factor, min(valid, len(A))))
        whole = found[key]
        return whole.leading(self.rows).times(self._scale / other._scale) if self.rows <= whole.rows else None

    def _check(self, size: float) -> None:
        if size or not self._kernel.is_zero(self._entries.inputs.leading(self.rows)):
            check_size("the Gram matrix", size)

    def _sizes(self) -> tuple[float, float]:
        low, high = self._entries.sizes[:, self.rows - 1].tolist()
        self._check(high)
        return low, high

    def _should_iterate(self) -> bool:
        return self.rows > self._backend.DENSE_BELOW and ("_spectrum", self.rows) not in self._entries.found

    def _iterate(self, operator: Any, unit: float, tolerance: Any) -> float | None:
        """By Lanczos, in multiples of `unit`. It gives up once it has spent about what a whole spectrum would."""
        both_ends, steps = self._kernel.diagonal is None, max(200, self.rows // 8)
        return cpu.lanczos.extreme(divided(operator, unit), self.rows, tolerance, both_ends, steps)

    def _all_eigenvalues(self, A: Array) -> np.ndarray:
        values = self._backend.eigenvalues(A, min(self.rows, len(A)))
        check_finite("the Gram matrix", float(abs(values).max()))
        return values

    def _has_factor(self, sign: int, shift: float) -> bool:
        """Whether sign·A + shift·I has a Cholesky factor, which proves it definite to within rounding."""
        return self._backend.is_definite(_shifted(self._entries.array[: self.rows, : self.rows], sign, shift))

    def _norm_less(self, shifts: np.ndarray) -> float:
        """The Frobenius norm of A_ij − s_i − s_j."""
        m, A, unit = self.rows, self._entries.on_host, unit_of(self._sizes()[1])
        edges = pairwise([*range(0, m, max(16, (1 << 16) // m)), m])
        return unit * math.sqrt(sum(squares(A[top:end, :end] / unit, top, 0, shifts / unit) for top, end in edges))

    @_remembered
    def _frobenius_norm(self) -> float:
        return self._norm_less(np.zeros(self.rows))

    @_remembered
    def _centered_frobenius_norm(self) -> float:
        return self._norm_less(centering(cpu.dense.multiply(self._entries.on_host, np.ones(self.rows))))

    @_remembered
    def _spectrum(self) -> np.ndarray:
        m, kernel = self.rows, self._kernel
        by_dual = kernel.dual and kernel.max_rank < _DUAL_BELOW * m
        A = kernel.dual(self._entries.inputs.leading(m)) if kernel.dual and by_dual else self._entries.array
        values = np.zeros(m)
        values[: min(m, len(A))] = self._all_eigenvalues(A)[::-1]
        self._check(values[0])
        values[values <= m * EPS * values[0]] = 0
        values[int(min(m, kernel.max_rank)) :] = 0
        return values

    @_remembered
    def _norm(self) -> float:
        semidefinite, size = self._kernel.diagonal is not None, self._kernel.size or 0.0
        if self._should_iterate():
            # A difference of two matrices is known only to the rounding of their size.
            unit = unit_of(self._sizes()[1] if semidefinite else size)
            tolerance = cpu.lanczos.Tolerance(_OF_LARGEST, 0.0 if semidefinite else size / unit)
            value = self._iterate(self._backend.multiplier(self._entries.array, self.rows), unit, tolerance)
            if value is not None:
                return value * unit
        return self._norm_from_spectrum()

    @_remembered
    def _norm_from_spectrum(self) -> float:
        values = self._spectrum() if self._kernel.diagonal else self._all_eigenvalues(self._entries.array)
        return float(abs(values).max())

    @_remembered
    def _smallest(self) -> float:
        m = self.rows
        if m > self._kernel.max_rank:
            return 0.0
        if self._should_iterate():
            low, high = self._sizes()
            (factor, valid), unit = self._entries.factor, unit_of(high)
            if m > valid:  # Cholesky breaks down only within rounding of a singular matrix
                return 0.0
            tolerance = cpu.lanczos.Tolerance(_OF_ITSELF, 0.0, _OF_LARGEST * (low / unit))
            inverse = self._iterate(self._backend.solver(factor, m), 1 / unit, tolerance)
            if inverse is not None:
                value = unit / inverse
                return 0.0 if value <= m * EPS * high and value <= m * EPS * self._norm() else value
        return float(self._spectrum()[-1])

    @_remembered
    def _certified_smallest(self) -> float:
        value = self._smallest()
        if not value or (
            self._should_iterate() and self._has_factor(1, margin(self.rows) * self._sizes()[1] / 2 - value)
        ):
            return value
        return float(self._spectrum()[-1])

    @_remembered
    def _certified_norm(self) -> float:
        m, value = self.rows, self._norm()
        room = margin(m) * max(value, self._kernel.size or 0.0)
        signs = (-1,) if self._kernel.diagonal else (-1, 1)
        if not (self._should_iterate() and all(self._has_factor(sign, value + room) for sign in signs)):
            value = self._norm_from_spectrum()
        # A factorisation is exact for a matrix within (m + 1)·eps/2 times its trace, which is under 2m times the shift.
        return (value + room) * (1 + m * (m + 1) * EPS)
