"""Matrices spread over the workers, against the dense path."""

import os
import signal
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr
from distributed import Client
from rich.console import Console
from scipy.sparse import csr_array

import gramsweep
import slow
from gramsweep.analysis import evaluate
from gramsweep.numerics import held, iterative, preconditioner, tiles
from gramsweep.quantities import QUANTITIES
from gramsweep.report import findings
from gramsweep.sweep import spec, tiling
from gramsweep.sweep.cluster import Connection
from gramsweep.sweep.floor import Floor
from gramsweep.sweep.plan import make_plan
from gramsweep.sweep.sizing import Resources, fit
from gramsweep.sweep.study import resolve
from placements import place

EXTREMES = ["lambda_min", "lambda_min_error", "lambda_max", "lambda_min_limit", "lambda_min_limit_error"]
ON_TILES = [name for name, q in QUANTITIES.items() if q.group != "training" and not tiling.needs_whole_matrix(name)]
WEAKER = ["bound_weyl", "bound_chernoff", "width_sufficient", "bound_bernstein"]  # for want of a factorisation


@pytest.fixture
def both(monkeypatch):
    """Run a sweep densely, and then on tiles held in the given type."""

    def run(sweep, dtype="int32"):
        dense = gramsweep.run(sweep, "dense.zarr")
        place(monkeypatch, "tiled", dtype)
        return dense, gramsweep.run(sweep, "tiled.zarr")

    return run


def assert_extremes_agree(dense, found):
    assert (found.status == 1).all()
    for name in "lambda_min", "lambda_min_limit":
        rounding = found.m * np.finfo(float).eps * found.lambda_max
        assert (abs(found[name] - dense[name]) <= found[f"{name}_error"] + dense[f"{name}_error"]).all()
        assert (found[f"{name}_error"] <= np.maximum(1e-6 * found[name], 1.01 * rounding)).all()
    xr.testing.assert_allclose(found.lambda_max, dense.lambda_max, rtol=1e-6, atol=0)


@pytest.mark.parametrize("kind", ["gram", "limit", "difference"])
@pytest.mark.parametrize(("degree", "subgradient", "keep"), [(1, 0, True), (1, 0.5, False), (3, 0, True)])
def test_tiles_are_blocks_of_the_dense_matrix(kind, degree, subgradient, keep):
    rng = np.random.default_rng(0)
    X, W = slow.unit(rng.integers(1, 4, (330, 3)) * rng.choice([-1, 1], (330, 3))), rng.integers(-2, 3, (700, 3)) * 1.0
    weights = tiles.Weights(lambda: [W[:123], W[123:]], len(W), False, subgradient, lambda: 2.0, keep)
    maker = tiles.TileMaker(X, 128, degree, "uniform", weights)
    G_n, G = slow.gram(X, W, degree, subgradient), slow.limit(X, degree)
    expected = {"gram": G_n, "limit": G, "difference": G_n - 2 * G}[kind]
    made = [(128 * i, 128 * j, maker.tile(kind, i, j, maker.cosines(i, j))) for i in range(3) for j in range(i + 1)]
    for top, left, tile in made:
        np.testing.assert_allclose(tile, expected[top : top + 128, left : left + 128], atol=1e-13 * G_n.max())
    V = rng.standard_normal((2, len(X)))
    product = held.multiply([held.hold(tile, top, left, "float64") for top, left, tile in made], V)
    np.testing.assert_allclose(product, V @ expected, atol=1e-12 * G_n.max())


def test_rounding_is_unbiased_even_when_every_entry_is_alike():
    tile = np.full((500, 500), 0.3)
    tile[0, 0] = 1
    rounded = held.hold(tile, 500, 0, "int32")
    errors = (rounded.entries * rounded.unit - tile) / rounded.step
    assert abs(errors).max() < 1
    assert abs(errors.mean()) < 5 * 0.5 / 500
    assert np.linalg.norm(errors, 2) < 2 * 0.5 * np.sqrt(500) * 1.1  # as for independent errors
    assert np.array_equal(held.hold(tile, 500, 0, "int32").entries, rounded.entries)


def solved(A, dtype, rough_inverse):
    """The solver's estimate for a matrix held as one tile, and how many products and exact passes it took."""
    calls, tile = [], held.hold(A, 0, 0, dtype)

    def product(V):
        calls.append("held")
        return held.multiply([tile], V)

    def exact(V):
        calls.append("exact")
        return V @ A

    solver = iterative.Smallest(len(A), np.linalg.norm(A, 2), product, 2 * tile.step, exact)
    return solver.iterate(rough_inverse), calls.count("held"), calls.count("exact")


@pytest.mark.parametrize(("d", "passes"), [(2, 1), (30, 0)])
def test_an_exact_pass_is_made_only_if_rounding_could_matter(d, passes):
    A = slow.limit(slow.unit(np.random.default_rng(d).standard_normal((300, d))))
    inverse, values = np.linalg.inv(A), np.linalg.eigvalsh(A)
    found, _, made = solved(A, "int32", lambda R: R @ inverse)
    assert made == passes
    assert abs(found.value - values[0]) <= found.error + np.sqrt(len(A)) * np.finfo(float).eps * values[-1]
    assert found.error <= max(1e-6 * values[0], len(A) * np.finfo(float).eps * values[-1])


@pytest.mark.parametrize("dtype", ["int32", "float64"])
def test_balancing_saves_steps_and_changes_no_value(monkeypatch, dtype):
    X = slow.unit(np.abs(np.random.default_rng(0).standard_normal((900, 12))))
    A, best, near = gramsweep.gram_limit(X), np.full((900, 6), -1.0), np.full((900, 6), -1)
    preconditioner.keep_nearest(X @ X.T, 0, 0, best, near)
    near = np.c_[near, np.arange(900)]
    entries = preconditioner.regress(X, near, "uniform", 1).ravel()
    factor = csr_array((entries, np.maximum(near, 0).ravel(), 7 * np.arange(901)), A.shape)
    tile, expected, steps = held.hold(A, 0, 0, dtype), np.linalg.eigvalsh(A)[0], []
    for lots in [], [2 * tile.rough(slice(start, start + 64)).T for start in (0, 64, 128)]:
        rough_inverse = preconditioner.balanced(factor, lots, partial(held.multiply_roughly, [tile]))
        found, products, _ = solved(A, dtype, rough_inverse)
        assert found.value == pytest.approx(expected, rel=1e-6)
        steps.append(products)
    assert steps[1] < 0.8 * steps[0]


def test_every_variable_that_tiles_offer(both):
    dense, found = both({"quantities": ON_TILES, "grid": {"d": 12, "m": 301, "n": 2000}}, "float64")
    assert_extremes_agree(dense, found)
    same = [name for name in dense.data_vars if name not in WEAKER and not name.endswith("_error")]
    xr.testing.assert_allclose(found[same], dense[same], rtol=2e-6, atol=1e-12)
    assert abs(found.lambda_min - dense.lambda_min) < 1e-12 * dense.lambda_max
    assert found.bound_weyl.item() == pytest.approx((found.bound_hadamard - found.bound_frobenius).item(), rel=1e-5)
    assert dense.bound_bernstein < found.bound_bernstein < 2 * dense.bound_bernstein
    assert found.bound_chernoff <= found.lambda_min
    assert found.width_sufficient > dense.width_sufficient


@pytest.mark.parametrize(
    "sweep",
    [
        {"inputs": "orthant", "grid": {"d": 3, "m": 500, "n": 30_000, "distribution": "matching"}},
        {"grid": {"d": 6, "m": 280, "n": [40, 900], "degree": 2, "distribution": "ragged"}},
    ],
)
def test_rounded_tiles_agree_with_the_dense_path(both, sweep, monkeypatch):
    monkeypatch.setattr(preconditioner, "COLUMNS", 8)  # so that matrices this small are balanced too
    monkeypatch.setattr(preconditioner, "_WORTH", 0)
    own = {"ragged": {"sampler": "samplers:ragged"}}
    assert_extremes_agree(*both(sweep | {"quantities": EXTREMES, "distributions": own}))


def test_duplicate_rows_give_zero(both):
    X = np.random.default_rng(0).standard_normal((400, 5))
    X[390] = 3 * X[7]
    np.save("X.npy", X)
    _, found = both({"inputs": {"path": "X.npy"}, "quantities": EXTREMES, "grid": {"m": 400, "n": 3000}})
    assert found.lambda_min == found.lambda_min_limit == 0


def test_a_stalled_solve_falls_back_to_cholesky(both, monkeypatch):
    monkeypatch.setattr(iterative, "_MOST_STEPS", 2)
    dense, found = both(
        {"quantities": EXTREMES, "grid": {"d": 4, "m": 300, "n": [100, 5000], "distribution": "antipodal"}}
    )
    assert_extremes_agree(dense, found)
    # 50 pairs of opposite units span 51·4 < 300 dimensions, although nd > m.
    assert (found.lambda_min > 0).values.ravel().tolist() == [False, True]


def test_a_worker_lost_mid_solve_costs_only_time(both, monkeypatch):
    product, calls = Floor.product, []

    def sabotaged(self, kind, V):
        calls.append(kind)
        if len(calls) == 30:
            os.kill(min(self.client.run(os.getpid).values()), signal.SIGKILL)
        return product(self, kind, V)

    monkeypatch.setattr(Floor, "product", sabotaged)
    assert_extremes_agree(*both({"quantities": EXTREMES, "grid": {"d": 5, "m": 400, "n": 3000}}))
    assert len(calls) > 30


def test_a_users_cluster_keeps_tiles_in_place_and_outlives_a_worker(both, monkeypatch):
    sweep = {"quantities": EXTREMES, "grid": {"d": 5, "m": 700, "n": 3000}}
    dense, _ = both(sweep)
    product, holders = Floor.product, []

    def watched(self, kind, V):
        result = product(self, kind, V)
        holders.append([list(workers) for workers in self.client.who_has(list(self._held.values())).values()])
        if len(holders) == 30:
            self.client.retire_workers(holders[-1][0])  # and none takes its place
        return result

    monkeypatch.setattr(Floor, "product", watched)
    with Client(n_workers=2, threads_per_worker=2, dashboard_address="127.0.0.1:0", set_as_default=False) as client:
        assert_extremes_agree(dense, gramsweep.run(sweep, "own.zarr", client))
    assert all(len(workers) == 1 for shards in holders for workers in shards)
    assert [len({workers[0] for workers in holders[at]}) for at in (29, -1)] == [2, 1]


def test_a_queue_is_tended_while_tiles_wait_for_workers():
    workers = {}
    crew = SimpleNamespace(slots=lambda: workers.update({len(workers): 1}))  # each look brings a worker
    Connection(SimpleNamespace(nthreads=lambda: workers), crew, succession=60).await_workers(2)
    assert len(workers) == 2


def planned(quantities, m, memory):
    sweep = {"quantities": quantities, "grid": {"d": 10, "m": m, "n": 1000}}
    return fit(make_plan(resolve(spec.load(sweep)), None), Resources(2, memory))


def test_the_planner_switches_by_itself():
    fitted = planned(["lambda_min", "l2_discrepancy"], [1000, 20_000], "1.5GB")
    assert [(unit.m, unit.dtype) for unit in fitted.tiled] == [(20_000, "int32")]
    assert fitted.peak < 1.5e9
    left = {(c.m, c.names) for unit in fitted.units for job in unit.jobs for c in job.work.cells}
    assert left == {(1000, ("lambda_min", "l2_discrepancy")), (20_000, ("l2_discrepancy",))}


def test_whole_spectra_are_refused_with_a_line_that_works():
    with pytest.raises(gramsweep.InputError, match=r'quantities = \["lambda_min", "deviation"\]'):
        planned(["eigenvalues", "lambda_min", "deviation"], 20_000, "1.5GB")
    with pytest.raises(gramsweep.InputError, match="even with its matrices spread"):
        planned("lambda_min", 10**6, "1.5GB")


def test_analyze_takes_to_tiles_when_memory_is_short(monkeypatch, capsys):
    rng = np.random.default_rng(0)
    X, W = rng.standard_normal((520, 4)), rng.standard_normal((3000, 4))
    dense = gramsweep.analyze(X, W, trials=0)
    monkeypatch.setattr(evaluate, "shortage", lambda *_: "too large")
    monkeypatch.setattr(tiling, "_dense_bytes", lambda work: np.inf)
    found = gramsweep.analyze(X, W)
    assert {"eigenvalues", "gram_rank", "width_measured"} <= set(found.omitted.split())
    names = ["lambda_min", "lambda_min_limit", "lambda_max", "deviation", "l2_discrepancy", "closest_pairs"]
    xr.testing.assert_allclose(found[names], dense[names], rtol=1e-6, atol=0)
    Console().print(*findings.as_tables(found))
    assert "Left out" in capsys.readouterr().out
