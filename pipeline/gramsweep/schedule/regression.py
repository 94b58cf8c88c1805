"""What a family's regressions cost. They share so much that no cell has a cost of its own."""

from collections import defaultdict
from typing import Any, NamedTuple

from ..laws.law import Size
from ..matrix.ridge import DECOMPOSITION, INVERSE
from ..quantities.curve import Request, curve_key, requests
from ..quantities.problem import Problem
from ..sweep.plan import CellPlan
from .costs import Cost, counting_seconds, factorisation_seconds

_SOLVE_ON_TILES = Cost(tile_products=60, preconditioned=True)


class _Curve(NamedTuple):
    size: Size  # at its largest m
    of_network: bool
    requests: set[Request]
    columns: int  # of the targets, over all its requests
    tests: int  # examples


def _curves(problem: Problem, d: int, cells: list[CellPlan]) -> list[_Curve]:
    asked: dict[tuple[Any, ...], dict[Request, CellPlan]] = defaultdict(dict)
    for cell in cells:
        for of_limit in (False, True) if cell.steps & {"curve", "curve_limit"} else ():
            key = curve_key(problem, cell.inputs, cell.distribution, cell.size(d), cell.facts, of_limit)
            for request in requests(cell.steps, of_limit, cell.m, cell.target, cell.ridges):
                asked[of_limit, key][request] = cell
    curves = []
    for (of_limit, _), each in asked.items():
        largest, columns, tests = max(each.values(), key=lambda cell: cell.m), 0, 0
        for request, cell in each.items():
            if examples := problem.examples(cell.inputs, cell.target):
                columns += examples.outputs
                if request.use == "test_predictions":
                    tests = max(tests, examples.test_count(problem.inputs[cell.inputs], cell.m))
        curves.append(_Curve(largest.size(d), not of_limit or "checkpoint" in largest.facts, {*each}, columns, tests))
    return curves


def _testing_seconds(curve: _Curve) -> float:
    size, tests = curve.size, curve.tests
    counting = 2 * counting_seconds("cpu", size) * tests / size.m if curve.of_network else 0
    return tests * (2e-8 * size.d + size.m * (4e-9 + 4e-11 * (size.d + curve.columns))) + counting


def _solving_seconds(curve: _Curve) -> float:
    size, uses = curve.size, {request.use for request in curve.requests}
    ridges, sizes = {request.ridge for request in curve.requests}, {request.m for request in curve.requests}
    decomposing = DECOMPOSITION * sum(factorisation_seconds(size._replace(m=m)) for m in sizes)
    is_singular = curve.of_network and 0 in ridges and size.model.parameters(size.d, size.n) < size.m
    if "label_projections" in uses or (is_singular and "test_predictions" in uses):
        return decomposing
    inverting = INVERSE * bool(uses & {"ridge_loo_mse", "effective_dimension"})
    return min(decomposing, len(ridges) * (1 + inverting) * factorisation_seconds(size))


def regression_seconds(problem: Problem, d: int, cells: list[CellPlan]) -> float:
    return sum(
        1e-4 * len(curve.requests) + _solving_seconds(curve) + _testing_seconds(curve)
        for curve in _curves(problem, d, cells)
    )


def regression_seconds_on_tiles(problem: Problem, d: int, cells: list[CellPlan]) -> float:
    return sum(
        len({request.ridge for request in curve.requests})
        * (_SOLVE_ON_TILES.seconds_on_tiles(curve.size, curve.of_network) + _testing_seconds(curve))
        for curve in _curves(problem, d, cells)
    )


def regression_bytes(problem: Problem, d: int, cells: list[CellPlan], tile_size: int | None = None) -> float:
    """Beyond the matrices: the test examples, a block of the kernel on them, and the fits. G's are held to the end."""
    sizes: dict[bool, list[float]] = {False: [0], True: [0]}
    testing = 0.0
    for size, of_network, _, columns, tests in _curves(problem, d, cells):
        sizes[of_network].append(columns * (4 * size.m + 2 * tests))
        testing = max(testing, 3 * tests * d + 4 * min(tests, 1024) * (tile_size or size.m))
    return 8 * (sum(sizes[False]) + 2 * max(sizes[True]) + testing)
