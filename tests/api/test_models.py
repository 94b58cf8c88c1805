"""Any model in sweeps and in `analyze`: each path against whole Jacobians, and the rules for what is NaN."""

import itertools
import json
import math
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from scipy import linalg, stats

import gramsweep
import slow
import slow_models
from gramsweep import InputError
from gramsweep.quantities.registry import stored
from running import run

NTK = {"kernel": "ntk", "distribution": "gaussian"}
MODELS = {
    "depth": [1, 3],
    "activation": ["relu", "leaky_relu(0.2)", "tanh", "mish"],
    "kernel": ["first", "last", "ntk"],
}
MODELS |= {"scale": 0.8, "gain": 1.3, "bias": [0, 0.3], "distribution": ["gaussian", "uniform"]}
SWEEP = {"grid": {"d": 6, "m": [7, 40], "n": [9, 60]} | MODELS, **slow_models.TABLES}
EXTREMES = ["lambda_min", "lambda_max", "lambda_min_limit", "lambda_max_limit", "deviation"]
SURVIVING = {"weyl", "whitened", "frobenius", "closest_pair", "hadamard", "chernoff", "bernstein"}
SURVIVING |= {"certified", "certified_limit"}
pytestmark = pytest.mark.filterwarnings("ignore:G is NaN in some cells")


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    store = tmp_path_factory.mktemp("models") / "s.zarr"
    return store, run(SWEEP, store, quantities="all")


def model_of(cell):
    return {axis: cell[axis].item() for axis in ("depth", "activation", "kernel", "scale", "gain", "bias")}


def limit_of(X, cell):
    model = model_of(cell)
    model["activation"] = slow_models.OWN.get(model["activation"], model["activation"])
    return gramsweep.gram_limit(X, **model, distribution=cell.distribution.item())


def test_draw_and_whole_jacobians_reproduce_the_store(everything):
    store, ds = everything
    assert (ds.status == 1).all()
    cells = list(itertools.product(*(ds[dim].values.tolist() for dim in ds.status.dims)))
    for index in np.random.default_rng(0).permutation(len(cells))[:100]:
        at = dict(zip(ds.status.dims, cells[index], strict=True))
        cell, drawn = ds.sel(at), gramsweep.draw(store, **at)
        X, W = drawn
        assert np.array_equal(drawn.layers[0][0], W)
        assert np.array_equal(drawn.layers[-1][0], np.resize([1, -1], (1, at["n"])))
        G_n = slow_models.gram(X, drawn.layers, **model_of(cell))
        values = slow.spectrum(G_n)
        expected = {"eigenvalues": values, "lambda_min": values[-1], "lambda_max": values[0]}
        if at["bias"] and at["distribution"] == "uniform":
            assert cell[["lambda_min_limit", "deviation", "bound_weyl", "gamma_m"]].to_dataarray().isnull().all()
        else:
            G = limit_of(X, cell)
            limits, pairs = slow.spectrum(G), itertools.combinations(range(len(X)), 2)
            expected |= {"eigenvalues_limit": limits, "lambda_min_limit": limits[-1]}
            expected["deviation"] = np.linalg.norm(G_n - G, 2)
            expected["bound_weyl"] = limits[-1] - expected["deviation"]
            expected["bound_closest_pair"] = min(np.linalg.eigvalsh(G[np.ix_(pair, pair)])[0] for pair in pairs)
            if limits[-1] > 1e-6 * limits[0]:
                expected["bound_whitened"] = max(linalg.eigvalsh(G_n, G)[0], 0) * limits[-1]
        top = np.nanmax([values[0], cell.lambda_max_limit])
        for name, value in expected.items():  # bounds keep about 1e-12 of the traces in hand
            found, tolerance = np.ravel(cell[name])[: np.size(value)], 1e-9 if name.startswith("bound_") else 1e-12
            np.testing.assert_allclose(found, value, rtol=0, atol=tolerance * top, err_msg=f"{name} at {at}")


def test_only_the_surviving_bounds_apply_and_they_hold(everything):
    ds = everything[1]
    for name in stored().keys() - {"paper_arora"}:  # which needs targets
        if name.startswith(("bound_", "paper_", "rho", "l2_", "linf_", "kernel_error", "u_stat", "regul")):
            assert ds[name].notnull().any() == (name.removeprefix("bound_") in SURVIVING), name
    for bound in (ds[f"bound_{name}"] for name in SURVIVING):
        wrong = (bound > ds[bound.target] if bound.side == "lower" else bound < ds[bound.target]).sum()
        assert wrong <= stats.binom.ppf(1 - 1e-4, bound.count().item(), 1 - bound.probability), bound.name
    gaussian, uniform = ds.sel(distribution="gaussian"), ds.sel(distribution="uniform", bias=0)
    is_bounded = (ds.activation == "tanh") | ((ds.kernel == "first") & (ds.activation != "mish"))
    assert (gaussian.bound_chernoff.notnull() == (is_bounded & (ds.depth == 1))).all()
    assert (uniform.bound_hadamard.notnull() == ds.activation.isin(["relu", "leaky_relu(0.2)"])).all()


def test_the_hadamard_bound_is_near_its_series():
    """The sine's NNGP at depth 1 is e^(−q)·sinh(q·cos). Rounding the cosines to bins costs a few per cent."""
    grid = {"d": 12, "m": 30, "activation": "sin", "kernel": "last", "scale": 2, "distribution": "gaussian"}
    found = run({"quantities": "bound_hadamard", "grid": grid}).bound_hadamard.item()
    X = gramsweep.draw("sweep.zarr")[0]
    gaps = {j: max(0, 2 - (abs(X @ X.T) ** j).sum(axis=1).max()) for j in range(1, 60, 2)}
    series = sum(math.exp(-4) * 4**j / math.factorial(j) * gap for j, gap in gaps.items())
    assert 0.9 * series < found <= series


def test_the_norm_of_one_unit_in_the_chernoff_bound(everything):
    store, ds = everything
    cell = ds.sel(depth=1, activation="tanh", bias=0.3, m=7, n=60, distribution="gaussian").squeeze()
    X = gramsweep.draw(store, depth=1, m=7, n=60, distribution="gaussian")[0]
    first, last = 1.3**2 * np.linalg.norm(0.8**2 * X @ X.T + 0.3**2, 2), 7 * (1.3**2 + 0.3**2)
    ranges = np.array([first, last, first + last]) / cell.lambda_min_limit
    np.testing.assert_allclose(
        cell.bound_chernoff, cell.lambda_min_limit * (1 - np.sqrt(2 * ranges * math.log(7 / 0.05) / 60))
    )


def test_the_stored_spectrum_is_the_function_s(everything):
    cell = (
        everything[1].sel(depth=3, activation="tanh", kernel="ntk", bias=0.3, distribution="gaussian", m=40).squeeze()
    )
    spectrum = gramsweep.mercer_spectrum(6, 50, **model_of(cell), distribution="gaussian")
    np.testing.assert_array_equal(cell.gamma, spectrum.gamma)
    ranked = np.sort(
        np.repeat(spectrum.gamma[:8].values, np.exp(spectrum.log_multiplicity[:8].values).round().astype(int))
    )
    np.testing.assert_allclose(cell.gamma_m, ranked[-40], rtol=1e-14)


@pytest.mark.parametrize("placement", ["split", "tiles", "rounded tiles", "gpu"])
def test_every_path_gives_the_same(request, placement):
    grid = {"d": 30, "m": 150, "n": 200, "activation": ["leaky_relu(0.2)", "mish"], "kernel": ["first", "ntk"]}
    if placement == "gpu":  # the paper's model goes to the card, and the others stay on the host
        grid |= {"activation": ["relu", "mish"], "scale": 1, "gain": 1}
    way = {"device": request.getfixturevalue("gpu")} if placement == "gpu" else {"placement": placement}
    expected, found = (run(SWEEP, name, quantities=EXTREMES, **grid, **how) for name, how in [("a", {}), ("b", way)])
    assert (found.status == 1).all()
    for name in EXTREMES:
        allowed = 1e-12 * expected.lambda_max + 1e-6 * expected[name] * ("tiles" in placement)
        assert ((abs(found[name] - expected[name]) <= allowed) | (found[name].isnull() & expected[name].isnull())).all()


def test_gaussian_weights_in_the_paper_s_model():
    grid = {"d": 5, "m": 20, "n": 100, "degree": [1, 2], "distribution": ["uniform", "gaussian"]}
    ds = run({"quantities": "all", "grid": grid})
    uniform, gaussian = (
        ds.drop_vars("limit_kernel").sel(distribution=name, drop=True) for name in grid["distribution"]
    )
    xr.testing.assert_allclose(
        *(part.drop_vars("weight_norm").sel(degree=1) for part in (uniform, gaussian)), rtol=1e-9
    )
    for name in "eigenvalues_limit", "gamma", "gamma_m":  # E‖w‖² = d
        xr.testing.assert_allclose(gaussian[name].sel(degree=2), 5 * uniform[name].sel(degree=2), rtol=1e-6, atol=0)
    assert gaussian[["bound_chernoff", "bound_l2", "paper_lemma6"]].sel(degree=2).to_dataarray().isnull().all()


def test_combinations_without_meaning_are_done_and_nan():
    grid = {
        "d": 4,
        "m": 9,
        "n": 20,
        "depth": [1, 2],
        "degree": [1, 2],
        "activation": ["relu", "tanh"],
        "kernel": "first",
    }
    grid["distribution"] = ["matching", "uniform", "diverse", "taught", "ragged"]
    own = {"taught": {"train": {"steps": 2, "test_size": 10}}, "ragged": {"sampler": "samplers:ragged"}}
    sweep = {
        "inputs": "orthant",
        "quantities": [*EXTREMES, "coherence", "eigenvalues"],
        "grid": grid,
        "distributions": own,
    }
    run(sweep, distribution=["matching", "uniform"], quantities="lambda_max")
    ds = run(sweep)
    is_papers = (ds.depth == 1) & (ds.activation == "relu")
    has_meaning = ((ds.activation == "relu") | (ds.degree == 1)) & (
        is_papers | ds.distribution.isin(["uniform", "ragged"])
    )
    has_meaning &= (ds.distribution != "matching") | (ds.degree == 1)
    assert (ds.status == 1).all()
    for name in "lambda_max", "coherence", "eigenvalues":
        assert (ds[name].notnull() == has_meaning).all()
    assert (ds.lambda_max_limit.notnull() == (has_meaning & (is_papers | (ds.distribution == "uniform")))).all()
    xr.testing.assert_equal(run(sweep), ds)


def test_warnings():
    grid = {"d": 3, "m": 4, "n": 5, "activation": "tanh"}
    with pytest.warns(UserWarning, match="l2_discrepancy, bound_l2 will be NaN") as caught:
        ds = gramsweep.run({"quantities": ["bound_l2", "l2_discrepancy", "lambda_max"], "grid": grid | NTK}, "a")
    assert [warning.filename for warning in caught] == [__file__]
    assert ds.bound_l2.isnull().all()
    with pytest.warns(UserWarning, match='distribution = "gaussian"'):
        gramsweep.run({"grid": grid | NTK | {"distribution": "uniform", "bias": 1}}, "b")


def test_a_model_that_overflows_or_does_not_converge_fails_its_own_cells():
    grid = {"d": 3, "m": 4, "n": 30, "depth": [2, 14], "degree": 3, "gain": 3, **NTK}
    for name, changes, cause in [
        ("lambda_max_limit", {}, "overflowed float64; lower scale, gain"),
        ("lambda_max", {}, "overflowed float64; lower scale, gain"),
        ("lambda_max", {"degree": 1, "gain": 1e-3, "depth": [2, 60]}, "underflowed float64"),
        ("lambda_max_limit", {"degree": 1, "activation": "softplus"}, "integrals of the activation 'softplus' do not"),
    ]:
        with pytest.warns(UserWarning, match=cause):
            ds = run({"quantities": name, "grid": grid | changes}, f"{name}{len(changes)}")
        assert ds.status.values.ravel().tolist() == [1, 2]


@pytest.mark.parametrize("placement", ["auto", "tiles"])
def test_a_user_s_kernel(placement):
    grid = {"d": 4, "m": 140, "n": 10, "kernel": ["laplace", "ntk"], "distribution": "gaussian"}
    ds = run({"quantities": [*EXTREMES, "bound_closest_pair"], "grid": grid, **slow_models.TABLES}, placement=placement)
    own, X = ds.sel(kernel="laplace").squeeze(), gramsweep.draw("sweep.zarr")[0]
    G = slow_models.laplace(X, X)
    np.testing.assert_allclose([own.lambda_min_limit, own.lambda_max_limit], np.linalg.eigvalsh(G)[[0, -1]], rtol=1e-6)
    blocks = np.array([G[np.ix_(pair, pair)] for pair in itertools.combinations(range(140), 2)])
    assert own.bound_closest_pair == pytest.approx(np.linalg.eigvalsh(blocks).min(), rel=2e-6)
    assert own[["lambda_min", "deviation"]].to_dataarray().isnull().all()
    assert ds.lambda_max.sel(kernel="ntk").notnull().all()


@pytest.mark.parametrize("placement", ["auto", "tiles"])
@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda X, Y: np.tanh(3 * X @ Y.T), "not positive semidefinite"),
        (lambda X, Y: X @ Y.T + X[:, :1], "not symmetric"),
        (lambda X, Y: X @ X.T @ np.ones(len(X)), "of shape"),
        (lambda X, Y: np.log(X @ Y.T), "NaN or infinity"),
    ],
)
def test_a_function_that_is_no_kernel_fails_its_cell(placement, function, cause):
    sweep = {"quantities": "lambda_min_limit", "grid": {"d": 4, "m": 140, "kernel": "mine"}}
    with pytest.warns(UserWarning, match=cause):
        run(sweep | {"kernels": {"mine": {"function": function}}}, placement=placement)


def test_users_functions_reach_other_processes(cli):
    Path("mine.py").write_text(
        "import numpy as np\ndef f(u): return np.tanh(u)\ndef g(u): return 1 / np.cosh(u) ** 2\n"
    )
    grid = 'd = 4\nm = 30\nn = 50\nactivation = ["mine", "tanh"]\nkernel = "ntk"\ndistribution = "gaussian"\n'
    Path("s.toml").write_text(f'[grid]\n{grid}[activations.mine]\nfunction = "mine:f"\nderivative = "mine:g"\n')
    ran = cli("run", "s.toml", "--workers", 1)
    assert (ran.returncode, "tanh" in ran.stdout) == (0, True), ran.stderr
    ds = xr.open_zarr("s.zarr")
    np.testing.assert_allclose(ds.deviation.sel(activation="mine"), ds.deviation.sel(activation="tanh"), rtol=1e-12)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"depth": 2}, 'kernel = "ntk" and distribution = "gaussian"'),
        ({"kernel": "ntk"}, "must name both"),
        ({"depth": 1001, **NTK}, "from 1 to 1,000"),
        ({"gain": [1, -1], **NTK}, "grid.gain: -1.0 is out of range"),
        ({"bias": True, **NTK}, "not a number"),
        ({"activation": "gleu", **NTK}, "Did you mean"),
        ({"kernel": "nngp", "distribution": "gaussian"}, "Did you mean 'last'"),
        ({"distribution": "normal"}, "Did you mean 'gaussian'"),
        ({"activation": (np.sin, np.cos), **NTK}, "the table activations.NAME"),
        ({"gain": np.array(-1.0), **NTK}, "out of range"),
        ({"activation": "tanh", "degree": [1, 2], **NTK}, "degree = 2 has no meaning"),
        ({"kernel": "ntk", "distribution": ["gaussian", "diverse"]}, "'diverse' has no meaning"),
        ({"n": None, "quantities": "lambda_min"}, "grid.n: this key is needed for lambda_min"),
        ({"activations": {"relu": slow_models.TABLES["activations"]["mish"]}}, "Choose another"),
        ({"kernels": {"mine": {"function": "mine.py"}}}, "module:function"),
    ],
)
def test_refusals(changes, cause):
    with pytest.raises(InputError, match=cause):
        gramsweep.run({"grid": {"d": 3, "m": 4, "n": 5}}, **changes)
    assert not Path("sweep.zarr").exists()


def test_analyze_gives_a_sweep_s_numbers(everything, cli):
    store, ds = everything
    at = {"depth": 3, "m": 40, "n": 60, "distribution": "gaussian"}
    cell = ds.sel(at | {"activation": "tanh", "kernel": "ntk", "bias": 0.3}).squeeze()
    X, W = gramsweep.draw(store, **at)
    found = gramsweep.analyze(3 * X, W, **model_of(cell), distribution="gaussian", trials=2)
    for name in *EXTREMES, "bound_weyl", "bound_hadamard":
        assert found[name] == pytest.approx(cell[name].item(), rel=1e-9)
    n = int(found.width_trials[1])
    reached = run({"quantities": "lambda_min", "inputs": "sphere", "grid": at | model_of(cell) | {"d": 6, "n": n}})
    assert 0.1 < reached.lambda_min / found.lambda_min_limit < 2

    np.save("X.npy", X)
    np.save("W.npy", W)
    flags = [part for key, value in model_of(cell).items() for part in (f"--{key}", value)]
    assert "--kernel ntk and --distribution gaussian" in cli("analyze", "X.npy", *flags).stderr
    flags += ["--distribution", "gaussian", "--trials", 1]
    printed = json.loads(cli("analyze", "X.npy", "W.npy", *flags, "--json").stdout)
    assert (printed["activation"], printed["lambda_min"]) == ("tanh", pytest.approx(cell.lambda_min.item()))
    assert "all else drawn from the seed" in " ".join(cli("analyze", "X.npy", "W.npy", *flags).stdout.split())
