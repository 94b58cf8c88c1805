"""Ridge systems on the leading blocks of a whole matrix, by whichever of two routes is cheaper.

A Cholesky factor serves one ridge and every block: a leading block's factor is the leading block of the factor, and
so is its inverse. A decomposition serves one block and every ridge, and only it can fit a singular matrix.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from ..devices import cpu
from ..devices.constants import EPS
from .interface import Solution, System

# Times, as multiples of a Cholesky factorisation's of the same size.
DECOMPOSITION, SPECTRUM, INVERSE = 20.0, 7.0, 1.1
_LARGEST_RIDGE = 1e3  # times the mean diagonal; beyond it, the effective dimension would be a small difference


class Whole(NamedTuple):
    """A semidefinite matrix on the host, and the means of making what its other users may have made already."""

    A: np.ndarray  # a lower triangle
    max_rank: float
    factor: Callable[[int, float], tuple[np.ndarray, int]]  # of a leading block plus a ridge; shared, at ridge 0
    spectrum: Callable[[int], np.ndarray]
    has_spectrum: Callable[[int], bool]


def _grouped(systems: dict[int, System], key: Callable[[System], float]) -> Iterable[dict[int, System]]:
    groups: dict[float, dict[int, System]] = defaultdict(dict)
    for number, system in systems.items():
        groups[key(system)][number] = system
    return groups.values()


def _rows(system: System) -> int:
    return len(system.Y)


def _ridge(system: System) -> float:
    return system.ridge


def _is_above(L: np.ndarray, m: int, floor: float) -> bool:
    """Whether inverse iteration shows the least eigenvalue of a factor's leading block to be above `floor`.

    Unless the start has under 10⁻⁸ of the eigenvector, k steps overestimate it by at most the k-th root of 10⁸.
    """
    v = cpu.lanczos.start_vector(lambda probe: probe * L[m - 1, :m] + L.diagonal()[:m], m)
    for step in range(1, 31):
        v = cpu.dense.solve(L, v * floor)
        if not 0 < (growth := math.sqrt(v @ v)) < 1:
            return False
        if growth < 1e-8 ** (1 / step):
            return True
        v /= growth
    return False


def _inverse_diagonals(L: np.ndarray, sizes: set[int]) -> dict[int, np.ndarray]:
    """Those of leading blocks of LLᵀ. L is overwritten."""
    cpu.lapack.invert_factor(L, max(sizes))
    found, sums, done = {}, np.zeros(max(sizes)), 0
    for m in sorted(sizes):
        sums[:m] += np.einsum("ij,ij->j", L[done:m, :m], L[done:m, :m])
        found[m], done = sums[:m].copy(), m
    return found


def _by_factor(whole: Whole, systems: dict[int, System]) -> dict[int, Solution]:
    """Those of one ridge. It leaves out any whose matrix is not clearly regular."""
    ridge, traces = next(iter(systems.values())).ridge, np.cumsum(whole.A.diagonal())
    floors = {m: m * EPS * traces[m - 1] for m in sorted(map(_rows, systems.values()), reverse=True)}
    sizes = [m for m, floor in floors.items() if m <= whole.max_rank or ridge > floor]
    L, valid = whole.factor(sizes[0], ridge) if sizes else (whole.A, 0)
    top = next((m for m in sizes if m <= valid and (ridge > floors[m] or _is_above(L, m, floors[m]))), 0)
    systems = {number: system for number, system in systems.items() if len(system.Y) <= top}
    if not systems:
        return {}

    edges = np.cumsum([0, *(system.Y.shape[1] for system in systems.values())])
    V = np.zeros((edges[-1], top))
    parts = {number: V[start:stop] for number, start, stop in zip(systems, edges, edges[1:], strict=False)}
    for number, (Y, *_) in systems.items():
        parts[number][:, : len(Y)] = Y.T
    cpu.lapack.substitute(L, V)
    for number, (Y, *_) in systems.items():
        parts[number][:, len(Y) :] = 0  # so that the way back starts at the end of this block
    quadratics = {number: float(np.vdot(part, part)) for number, part in parts.items()}
    cpu.lapack.substitute(L, V, transposed=True)

    logs, diagonals = 2 * np.cumsum(np.log(L.diagonal()[:top])), {}
    if inverted := {len(system.Y) for system in systems.values() if system.inverse}:
        diagonals = _inverse_diagonals(L if ridge else L[:top, :top].copy(), inverted)
    found = {}
    for number, (Y, *_) in systems.items():
        m, diagonal = len(Y), diagonals.get(len(Y))
        dimension = math.nan if diagonal is None else m - ridge * diagonal.sum()
        found[number] = Solution(parts[number][:, :m].T, quadratics[number], logs[m - 1], diagonal, dimension)
    return found


def _needs_vectors(whole: Whole, system: System) -> bool:
    is_singular = not system.ridge and len(system.Y) > whole.max_rank
    return bool(system.Y.size) and (system.least_norm or system.projections or not is_singular)


def _decomposition(whole: Whole, m: int) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues, descending and not below 0, and eigenvectors as columns."""
    values, vectors = np.linalg.eigh(whole.A[:m, :m])
    values = np.maximum(values[::-1], 0)
    values[int(min(m, whole.max_rank)) :] = 0
    return values, np.ascontiguousarray(vectors[:, ::-1])


def _by_decomposition(whole: Whole, systems: dict[int, System]) -> dict[int, Solution]:
    """Those of one block."""
    m, found, vectors = _rows(next(iter(systems.values()))), {}, None
    if any(_needs_vectors(whole, system) for system in systems.values()):
        values, vectors = _decomposition(whole, m)
    elif any(system.inverse or system.ridge or m <= whole.max_rank for system in systems.values()):
        values = whole.spectrum(m)
    else:
        return dict.fromkeys(systems, Solution())
    floor = m * EPS * values[0]
    is_null = values <= floor
    components: dict[int, np.ndarray] = {}  # by the id of a Y, which its ridges share
    for number, (Y, ridge, _, inverse, _) in systems.items():
        is_singular = values[-1] + ridge <= floor
        weights = np.divide(1, values + ridge, out=np.zeros(m), where=~(is_null & is_singular))
        solution = Solution(effective_dimension=float((values @ weights) if ridge else m - is_null.sum()))
        if not is_singular:
            solution = solution._replace(log_determinant=float(np.log(values + ridge).sum()))
        if vectors is not None and Y.size:
            if id(Y) not in components:
                components[id(Y)] = vectors.T @ Y
            squares = (components[id(Y)] ** 2).sum(axis=1)
            # The eigenvectors of 0 are any basis of a space, so each gets an equal share.
            shares = np.where(is_null, squares[is_null].sum() / max(is_null.sum(), 1), squares)
            solution = solution._replace(
                coefficients=vectors @ (weights[:, None] * components[id(Y)]),
                quadratic=math.nan if is_singular else float(squares @ weights),
                inverse_diagonal=np.einsum("ij,ij,j->i", vectors, vectors, weights)
                if inverse and not is_singular
                else None,
                projections=shares,
            )
        found[number] = solution
    return found


def _factoring_cost(systems: dict[int, System]) -> float:
    return sum(
        max(map(_rows, group.values())) ** 3 * (1 + INVERSE * any(system.inverse for system in group.values()))
        for group in _grouped(systems, _ridge)
    )


def _decomposing_cost(whole: Whole, systems: dict[int, System]) -> float:
    """Of one block's."""
    m = _rows(next(iter(systems.values())))
    if any(system.Y.size for system in systems.values()):
        return DECOMPOSITION * m**3
    return 0.0 if whole.has_spectrum(m) else SPECTRUM * m**3


def solve(whole: Whole, systems: list[System]) -> list[Solution]:
    numbered, found = dict(enumerate(systems)), dict[int, Solution]()
    optional, cost, diagonal = dict[int, System](), 0.0, whole.A.diagonal()
    for block in _grouped(numbered, _rows):
        first = next(iter(block.values()))
        is_forced = any(
            system.projections
            or (system.least_norm and not system.ridge and len(system.Y) > whole.max_rank)
            or (system.inverse and system.ridge > _LARGEST_RIDGE * diagonal[: len(first.Y)].mean())
            for system in block.values()
        )
        if not is_forced and (own := _decomposing_cost(whole, block)):
            optional, cost = optional | block, cost + own
    if _factoring_cost(optional) < cost:
        for group in _grouped(optional, _ridge):
            found |= _by_factor(whole, group)
    for block in _grouped({number: system for number, system in numbered.items() if number not in found}, _rows):
        found |= _by_decomposition(whole, block)
    return [found[number] for number in numbered]
