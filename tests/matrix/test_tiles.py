"""Matrices spread over the workers, against the dense path."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr
from rich.console import Console

import gramsweep
import slow
from gramsweep.api.analyze import analysis
from gramsweep.api.models import choose
from gramsweep.clusters.connect import Connection
from gramsweep.clusters.resources import Resources
from gramsweep.devices import load_backend
from gramsweep.devices.cpu import stored_tiles
from gramsweep.matrix import davidson, preconditioner, solves, tiles
from gramsweep.matrix.davidson import Davidson
from gramsweep.matrix.team import OwnPool
from gramsweep.matrix.tiles import MatrixName, Tiler
from gramsweep.model.activation import Rectifier
from gramsweep.model.inputs import Inputs
from gramsweep.model.kernels import difference_kernel, finite_kernel, limit_kernel
from gramsweep.quantities.facts import USUAL_FACTS
from gramsweep.quantities.registry import stored
from gramsweep.report import findings
from gramsweep.schedule.costs import needs_whole_matrix
from gramsweep.sweep.spec import Analysis
from running import planned, run

EXTREMES = ["lambda_min", "lambda_min_error", "lambda_max", "lambda_min_limit", "lambda_min_limit_error"]
ON_TILES = [name for name, q in stored().items() if q.group != "training" and not needs_whole_matrix(name, USUAL_FACTS)]
SMOOTH = {"activation": ["tanh", "softplus"], "kernel": "ntk", "distribution": "gaussian", "bias": 0.1}
CERTIFIED = ["bound_certified", "bound_certified_limit", "bound_weyl", "bound_chernoff", "width_sufficient"]
NAME = MatrixName("G")


def both(sweep, placement="rounded tiles", **resources):
    """Run a sweep densely, and then on tiles."""
    return run(sweep, "dense.zarr"), run(sweep, "tiled.zarr", placement=placement, **resources)


def assert_extremes_agree(dense, found):
    assert (found.status == 1).all()
    for name in "lambda_min", "lambda_min_limit":
        rounding = found.m * np.finfo(float).eps * found.lambda_max
        assert (abs(found[name] - dense[name]) <= found[f"{name}_error"] + dense[f"{name}_error"]).all()
        assert (found[f"{name}_error"] <= np.maximum(1e-6 * found[name], 1.01 * rounding)).all()
    xr.testing.assert_allclose(found.lambda_max, dense.lambda_max, rtol=1e-6, atol=0)


@pytest.mark.parametrize("kind", ["G_n", "G_unit", "difference"])
@pytest.mark.parametrize(("degree", "subgradient", "keep"), [(1, 0, True), (1, 0.5, False), (3, 0, True)])
def test_tiles_are_blocks_of_the_dense_matrix(kind, degree, subgradient, keep):
    rng = np.random.default_rng(0)
    X, W = slow.unit(rng.integers(1, 4, (330, 3)) * rng.choice([-1, 1], (330, 3))), rng.integers(-2, 3, (700, 3)) * 1.0
    activation, limit = Rectifier(degree, at_kink=subgradient), limit_kernel(3, degree)
    gram = finite_kernel(activation, 3, len(W), lambda: map(activation.living, [W[:123], W[123:]]))
    kernels = {"G_n": gram, "G_unit": limit, "difference": difference_kernel(gram, limit, 2.0, limit.size)}
    tiler = Tiler(Inputs(load_backend("cpu"), X), 128, "float64", kernels.get, keep)
    G_n, G = slow.gram(X, W, degree, subgradient), slow.limit(X, degree)
    expected = {"G_n": G_n, "G_unit": G, "difference": G_n - 2 * G}[kind]
    made = [(128 * i, 128 * j, tiler.tile(MatrixName(kind), i, j)[0]) for i in range(3) for j in range(i + 1)]
    for top, left, tile in made:
        np.testing.assert_allclose(tile, expected[top : top + 128, left : left + 128], atol=1e-13 * G_n.max())
    V = rng.standard_normal((2, len(X)))
    product = stored_tiles.multiply([stored_tiles.store(tile, top, left, "float64") for top, left, tile in made], V)
    np.testing.assert_allclose(product, V @ expected, atol=1e-12 * G_n.max())


def test_rounding_is_unbiased_even_when_every_entry_is_alike():
    tile = np.full((500, 500), 0.3)
    tile[0, 0] = 1
    rounded = stored_tiles.store(tile, 500, 0, "int32")
    errors = (rounded.entries * rounded.unit - tile) / rounded.step
    assert abs(errors).max() < 1
    assert abs(errors.mean()) < 5 * 0.5 / 500
    assert np.linalg.norm(errors, 2) < 2 * 0.5 * np.sqrt(500) * 1.1  # as for independent errors
    assert np.array_equal(stored_tiles.store(tile, 500, 0, "int32").entries, rounded.entries)


def team_of(X, kernel, dtype, size=128):
    pool = OwnPool(len(X), size)
    pool.serve(Tiler, Inputs(load_backend("cpu"), X), size, dtype, lambda name: kernel, False)
    return pool.lead(lambda team: team)


def solved(team, rough_inverse):
    """The solver's estimate, and how many products and exact passes it took."""
    calls = []

    def counted(function, V):
        calls.append(function)
        return function(team, NAME, V)

    held, exact = (partial(counted, function) for function in (solves.product, solves.exact_product))
    largest = solves.extremes_of_block(team, NAME, np.arange(team.rows))[1]
    found = Davidson(team, largest, held, solves.step(team, NAME), exact, np.arange(0)).iterate(rough_inverse)
    return found, calls.count(solves.product), calls.count(solves.exact_product)


@pytest.mark.parametrize(("d", "passes"), [(2, 1), (30, 0)])
def test_an_exact_pass_is_made_only_if_rounding_could_matter(d, passes):
    A = slow.limit(X := slow.unit(np.random.default_rng(d).standard_normal((300, d))))
    inverse, values = np.linalg.inv(A), np.linalg.eigvalsh(A)
    found, _, made = solved(team_of(X, limit_kernel(d, 1), "int32"), lambda R: R @ inverse)
    assert made == passes
    assert abs(found.value - values[0]) <= found.error + np.sqrt(len(A)) * np.finfo(float).eps * values[-1]
    assert found.error <= max(1e-6 * values[0], len(A) * np.finfo(float).eps * values[-1])


@pytest.mark.parametrize("dtype", ["int32", "float64"])
def test_balancing_saves_steps_and_changes_no_value(monkeypatch, dtype):
    X = slow.unit(np.abs(np.random.default_rng(0).standard_normal((900, 12))))
    monkeypatch.setattr(tiles, "NEIGHBOURS", 6)
    monkeypatch.setattr(preconditioner, "COLUMNS", 18)
    expected, steps = np.linalg.eigvalsh(gramsweep.gram_limit(X))[0], []
    for most in 0, 54:
        monkeypatch.setattr(preconditioner, "MOST_COLUMNS", most)
        team = team_of(X, limit_kernel(12, 1), dtype)
        found, products, _ = solved(team, preconditioner.RoughInverse(team, NAME))
        assert found.value == pytest.approx(expected, rel=1e-6)
        steps.append(products)
    assert steps[1] < 0.8 * steps[0]


@pytest.mark.parametrize("dtype", ["int32", "float64"])
def test_the_rows_that_balancing_tries_may_span_several_tiles(dtype):
    """Many workers make tiles smaller than a lot, which must not cost the solvers steps."""
    X = slow.unit(np.random.default_rng(0).standard_normal((700, 5)))
    team = team_of(X, limit_kernel(5, 1), dtype)
    start, stop = team.tiler.size // 2, 2 * team.tiler.size + 7
    np.testing.assert_allclose(team.total(tiles.first_rows, NAME, start, stop), slow.limit(X)[start:stop], atol=1e-7)


def test_every_variable_that_tiles_offer():
    grid, targets = {"d": 12, "m": 301, "n": 2000, "target": "bumps"}, {"bumps": {"harmonics": [0, 1, 1]}}
    dense, found = both({"quantities": ON_TILES, "grid": grid, "targets": targets, "test_size": 200}, "tiles")
    assert_extremes_agree(dense, found)
    same = [name for name in dense.data_vars if name not in CERTIFIED and not name.endswith("_error")]
    xr.testing.assert_allclose(found[same], dense[same], rtol=2e-6, atol=1e-12)
    assert abs(found.lambda_min - dense.lambda_min) < 1e-12 * dense.lambda_max
    for name in CERTIFIED[:-1]:
        assert 0 < dense[name] - found[name] < 0.01 * dense.lambda_min_limit, name
    assert 1 < found.width_sufficient / dense.width_sufficient < 1.01


@pytest.mark.parametrize(
    "sweep",
    [
        {"inputs": "orthant", "grid": {"d": 3, "m": 500, "n": 30_000, "distribution": "matching"}},
        {"grid": {"d": 6, "m": 280, "n": [40, 900], "degree": 2, "distribution": "ragged"}},
    ],
)
def test_rounded_tiles_agree_with_the_dense_path(sweep, monkeypatch):
    monkeypatch.setattr(preconditioner, "COLUMNS", 8)  # so that matrices this small are balanced too
    monkeypatch.setattr(preconditioner, "_WORTH", 0)
    own = {"ragged": {"sampler": "samplers:ragged"}}
    assert_extremes_agree(*both(sweep | {"quantities": EXTREMES, "distributions": own}))


def test_duplicate_rows_give_zero():
    X = np.random.default_rng(0).standard_normal((400, 5))
    X[390] = 3 * X[7]
    np.save("X.npy", X)
    _, found = both({"inputs": {"path": "X.npy"}, "quantities": EXTREMES, "grid": {"m": 400, "n": 3000}})
    assert found.lambda_min == found.lambda_min_limit == 0


@pytest.mark.parametrize(("pairs", "angle"), [(4, 1e-8), (8, 1e-4), (20, 1e-7), (60, 1e-6)])
def test_pairs_that_are_all_as_close_need_no_factorisation(pairs, angle, monkeypatch):
    monkeypatch.delattr(OwnPool, "cholesky_solver")
    rng = np.random.default_rng(0)
    X, moves = slow.unit(rng.standard_normal((600, 10))), rng.standard_normal((pairs, 10))
    X[-pairs:] = X[:pairs] + angle * slow.unit(moves - (moves * X[:pairs]).sum(axis=1)[:, None] * X[:pairs])
    dense, found = both({"inputs": {"path": X}, "quantities": EXTREMES, "grid": {"m": 600, "n": 3000}})
    assert_extremes_agree(dense, found)
    assert found.lambda_min_limit.item() == pytest.approx(angle / (2 * np.pi), rel=1e-2)


def test_a_smooth_kernel_in_few_dimensions_gives_zero_without_tiles(monkeypatch):
    monkeypatch.delattr(tiles, "build_shard")
    dense, found = both({"quantities": "lambda_min_limit", "grid": {"d": 2, "m": 600, **SMOOTH}})
    assert (dense.lambda_min_limit == 0).all()
    assert (found.lambda_min_limit == 0).all()


def test_the_preconditioner_serves_smooth_kernels(monkeypatch):
    monkeypatch.setattr(davidson, "_MOST_STEPS", 300)
    monkeypatch.delattr(OwnPool, "cholesky_solver")
    dense, found = both({"quantities": EXTREMES, "grid": {"d": 6, "m": 500, "n": 2000, **SMOOTH}})
    assert_extremes_agree(dense, found)
    assert 1e8 < (dense.lambda_max / dense.lambda_min).max() < 1e10


def test_a_kernel_that_is_indefinite_only_beyond_the_first_tile_fails_its_cell():
    X = np.random.default_rng(0).standard_normal((300, 6))
    X[:, 0] = abs(X[:, 0]) * np.where(np.arange(300) < 200, 1, -1)
    np.save("X.npy", X)

    def kernel(X, Y):
        return np.exp(-4 * np.linalg.norm(X[:, None] - Y, axis=2)) - 0.08 * np.outer(X[:, 0] < 0, Y[:, 0] < 0)

    assert np.linalg.eigvalsh(kernel(slow.unit(X), slow.unit(X)))[0] < -0.1
    sweep = {"inputs": {"path": "X.npy", "shuffle": False}, "kernels": {"mine": {"function": kernel}}}
    with pytest.warns(UserWarning, match="not positive semidefinite"):
        run(sweep | {"quantities": "lambda_min_limit", "grid": {"m": 300, "kernel": "mine"}}, placement="tiles")


@pytest.mark.parametrize("workers", [None, pytest.param(2, marks=pytest.mark.drill)])
def test_a_stalled_solve_falls_back_to_cholesky(monkeypatch, workers):
    monkeypatch.setattr(solves, "smallest", lambda *given: None)
    monkeypatch.setattr(solves, "is_above", lambda *given: False)
    grid = {"d": 4, "m": 300, "n": [100, 5000], "distribution": "antipodal"}
    dense, found = both({"quantities": [*EXTREMES, "bound_certified"], "grid": grid}, workers=workers)
    assert_extremes_agree(dense, found)
    np.testing.assert_allclose(found.bound_certified, 0.993 * dense.lambda_min, rtol=1e-5)
    # 50 pairs of opposite units span 51·4 < 300 dimensions, although nd > m.
    assert (found.lambda_min > 0).values.ravel().tolist() == [False, True]


def test_a_queue_is_tended_while_tiles_wait_for_workers():
    workers = {}
    crew = SimpleNamespace(slots=lambda: workers.update({len(workers): 1}))  # each look brings a worker
    Connection(SimpleNamespace(nthreads=lambda: workers), crew, succession=60).await_workers(2)
    assert len(workers) == 2


def scheduled(quantities, m, memory):
    sweep = {"quantities": quantities, "grid": {"d": 10, "m": m, "n": 1000}}
    return planned(sweep, 2, memory)[1]


def test_the_planner_switches_by_itself():
    fitted = scheduled(["lambda_min", "l2_discrepancy"], [1000, 20_000], "1.5GB")
    assert [(unit.m, unit.dtype) for unit in fitted.tiled] == [(20_000, "int32")]
    assert fitted.peak < 1.5e9
    left = {(c.m, c.names) for unit in fitted.units for job in unit.jobs for c in job.family.cells}
    assert left == {(1000, ("lambda_min", "l2_discrepancy")), (20_000, ("l2_discrepancy",))}


def test_whole_spectra_are_refused_with_a_line_that_works():
    with pytest.raises(gramsweep.InputError, match=r'quantities = \["lambda_min", "deviation"\]'):
        scheduled(["eigenvalues", "lambda_min", "deviation"], 20_000, "1.5GB")
    with pytest.raises(gramsweep.InputError, match="even with its matrices spread"):
        scheduled("lambda_min", 10**6, "1.5GB")


@pytest.mark.parametrize("in_process", [True, pytest.param(False, marks=pytest.mark.drill)])
def test_analyze_takes_to_tiles_when_memory_is_short(in_process, capsys):
    rng = np.random.default_rng(0)
    X, W = rng.standard_normal((520, 4)), rng.standard_normal((3000, 4))
    dense = gramsweep.analyze(X, W, trials=0)
    found = analysis(X, W, choose(), Analysis(), "cpu", False, Resources(in_process=in_process, placement="tiles"))
    assert {"eigenvalues", "gram_rank", "width_measured"} <= set(found.omitted.split())
    names = ["lambda_min", "lambda_min_limit", "lambda_max", "deviation", "l2_discrepancy", "closest_pairs"]
    xr.testing.assert_allclose(found[names], dense[names], rtol=1e-6, atol=0)
    Console().print(*(part for stage in findings.Stage for part in findings.as_tables(found, stage)))
    assert "Left out" in capsys.readouterr().out
