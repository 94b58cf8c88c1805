"""Kernel regression in sweeps and `analyze`, against other people's solvers and published theory."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge

import gramsweep
import slow
from gramsweep.matrix import solves, tiled
from running import PLACEMENTS, run

REFERENCE = json.loads((Path(__file__).parents[1] / "support" / "oracle_general.json").read_text())
TARGETS = {"bumps": {"harmonics": [0, 1, 1], "noise": 0.1}, "taught": {"teacher": 3}}
SWEEP = {"grid": {"d": 6, "m": [20, 150], "n": 80, "target": [*TARGETS]}, "targets": TARGETS, "test_size": 90}
ON_TILES = ["label_complexity", "alignment", "alignment_centered", "ridge_test_mse", "ridge_test_error"]
MODELS = [
    {},
    {"degree": 2},
    {"depth": 2, "kernel": "ntk", "distribution": "gaussian", "bias": 0.2},
    {"activation": "tanh", "kernel": "ntk", "distribution": "gaussian", "scale": 0.6},
]


def test_the_reference_case():
    case = REFERENCE["labels"]
    model = {key: case[key] for key in ("activation", "depth", "scale", "gain", "bias", "distribution", "kernel")}
    inputs = {"path": np.array(REFERENCE["X"]), "targets": np.array(case["y"]), "normalize": False, "shuffle": False}
    inputs |= {"test_path": np.array(case["X_test"]), "test_targets": np.add(case["prediction"], [1, 2, 3])}
    sweep = {"inputs": inputs, "grid": {"m": 5} | model, "ridge": case["ridge"], "quantities": "regression"}
    found = run(sweep, False).squeeze()
    expected = {
        "label_complexity": case["complexity"],
        "alignment": case["alignment"],
        "alignment_centered": case["alignment_centred"],
        "ridge_test_mse": 14 / 3,
        "ridge_loo_mse": np.mean(np.square(case["loo_residuals"])),
        "effective_dimension": case["effective_dimension"],
        "log_determinant": case["log_determinant"],
    }
    for name, value in expected.items():
        np.testing.assert_allclose(found[f"{name}_limit"], value, rtol=1e-10, err_msg=name)


def by_scikit_learn(G, block, y, ridge):
    return KernelRidge(alpha=ridge, kernel="precomputed").fit(G, y).predict(block)


@pytest.mark.parametrize("model", MODELS, ids=str)
@pytest.mark.parametrize("inputs", ["sphere", "gaussian"])
def test_the_fits_are_scikit_learns(model, inputs):
    found = run(SWEEP, "s.zarr", inputs=inputs, ridge=[1e-4, 0.1], quantities="regression", **model)
    for m, target in (20, "bumps"), (150, "taught"), (150, "bumps"):
        drawn, cell = gramsweep.draw("s.zarr", m=m, target=target), found.sel(m=m, target=target).squeeze()
        rows = {"path": np.r_[drawn[0], drawn.X_test], "normalize": False, "shuffle": False}
        whole = {}
        keep = {"keep": {"function": lambda G_n, G, whole=whole: whole.update({"": G_n, "_limit": G}) or 0}}
        run({"inputs": rows, "grid": {"m": m + 90, "n": 80} | model, "variables": keep, "quantities": "keep"}, False)
        for suffix, G in whole.items():
            for ridge in 1e-4, 0.1:
                f = by_scikit_learn(G[:m, :m], G[m:, :m], drawn.y, ridge)
                at, signed = cell.sel(ridge=ridge), drawn.y_test != 0
                np.testing.assert_allclose(at["ridge_test_mse" + suffix], np.mean((f - drawn.y_test) ** 2), rtol=1e-7)
                assert at["ridge_test_error" + suffix] == np.mean((f > 0)[signed] != (drawn.y_test > 0)[signed])
        assert len(whole) == 2


@pytest.mark.parametrize("model", MODELS, ids=str)
@pytest.mark.parametrize("placement", [*PLACEMENTS[1:], "rounded tiles"])
def test_a_value_does_not_depend_on_where_it_is_computed(model, placement):
    names = [name + suffix for name in [*ON_TILES, "density_nodes"] for suffix in ("", "_limit")]
    sweep = SWEEP | {"quantities": names, "ridge": [0, 0.01], "inputs": "gaussian" if "scale" in model else "sphere"}
    dense, other = run(sweep, False, m=150, **model), run(sweep, False, m=150, placement=placement, **model)
    for name in names[:-2]:  # the residual is 1e-6
        np.testing.assert_allclose(other[name], dense[name], rtol=1e-5, err_msg=name)
    for suffix in "", "_limit":
        sums = [
            (ds[f"density_weights{suffix}"] * ds[f"density_nodes{suffix}"] ** 0.5).sum("node") for ds in (dense, other)
        ]
        np.testing.assert_allclose(*sums, rtol=1e-6)


def test_a_cell_alone_equals_the_same_cell_in_a_learning_curve():
    sweep = SWEEP | {"quantities": "regression", "ridge": [0, 1e-3, 1]}
    together = run(sweep, False, m=[20, 60, 150], n=[5, 80])
    alone = run(sweep, False, m=60, n=5, target="taught", ridge=1e-3).squeeze()
    for name in alone.data_vars:
        same = together.sel(m=60, n=5, target="taught", ridge=1e-3)[name]
        np.testing.assert_allclose(alone[name], same.squeeze(), rtol=1e-9, err_msg=name)


def test_a_singular_matrix_gives_the_fit_of_least_norm():
    found = run(SWEEP, "s.zarr", m=150, n=5, target="bumps", quantities=["regression", "label_projections"]).squeeze()
    drawn = gramsweep.draw("s.zarr")
    D, D_test = (
        (slow.slopes(X, drawn[1])[:, :, None] * X[:, None]).reshape(len(X), -1) for X in (drawn[0], drawn.X_test)
    )
    weights, missed, rank, _ = np.linalg.lstsq(D, drawn.y)
    np.testing.assert_allclose(found.ridge_test_mse, np.mean((D_test @ weights - drawn.y_test) ** 2), rtol=1e-9)
    assert found.effective_dimension == rank == 30
    assert np.isnan([found.label_complexity, found.log_determinant, found.ridge_loo_mse]).all()
    np.testing.assert_allclose(found.label_projections[30:], missed[0] / 120, rtol=1e-9)


@pytest.mark.parametrize("how", ["few units", "a duplicate", "few steps"])
def test_on_tiles_a_solve_that_cannot_be_done_fails_its_cell_and_keeps_the_rest(how, monkeypatch):
    X = np.random.default_rng(0).standard_normal((400, 6))
    if how == "a duplicate":
        X[250] = X[3]
    if how == "few steps":
        solve = tiled._Solvers.solve
        monkeypatch.setattr(
            tiled._Solvers,
            "solve",
            lambda self, B, ridge: (
                monkeypatch.setattr(solves, "_MOST_STEPS", 999 if ridge else 1) or solve(self, B, ridge)
            ),
        )
    sweep = {"inputs": {"path": X, "targets": X[:, 0], "shuffle": False}, "ridge": [0, 0.1]}
    sweep |= {"grid": {"m": 300, "n": 5 if how == "few units" else 200}, "quantities": ["ridge_test_mse", "alignment"]}
    with pytest.warns(UserWarning, match="1 cells .* failed.*ridge = 0"):
        found = run(sweep, "s.zarr", placement="tiles").squeeze()
    assert found.status == 2
    assert found.ridge_test_mse.notnull().values.tolist() == [False, True]
    mended = run(sweep, "s.zarr").squeeze()
    assert mended.status == 1
    assert mended.ridge_test_mse[1] == found.ridge_test_mse[1]
    assert mended.alignment == found.alignment


@pytest.mark.parametrize("name", ["ridge_loo_mse", "label_projections", "log_determinant_limit", "effective_dimension"])
def test_tiles_refuse_what_needs_a_whole_matrix(name):
    with pytest.raises(gramsweep.InputError, match=f"{name} would need"):
        run(SWEEP, False, quantities=[name, "alignment"], placement="tiles")


def test_the_densitys_moments_are_the_spectrums_within_their_standard_errors():
    sweep = {"grid": {"d": 12, "m": 500, "n": [20, 400]}, "quantities": ["density_nodes", "eigenvalues"]}
    found = run(sweep, False)
    for function in (lambda x: x), np.square, lambda x: np.log(x + 0.01), lambda x: x / (x + 0.1):
        sums = (found.density_weights * function(found.density_nodes)).sum("node")
        error = sums.std("probe", ddof=1) / 4
        assert (abs(sums.mean("probe") - function(found.eigenvalues).mean("eigen_index")) < 4 * error).all()


@pytest.mark.parametrize("model", [{}, MODELS[2]], ids=str)
def test_the_predicted_learning_curve_is_within_a_tenth_of_the_mean(model):
    grid = {"d": 10, "m": [30, 100, 300], "target": "bumps", "trials": 40} | model
    names = ["ridge_test_mse_limit", "predicted_test_mse"]
    found = run(SWEEP | {"grid": grid, "ridge": [0, 0.1], "test_size": 500, "quantities": names}, False)
    np.testing.assert_allclose(found.predicted_test_mse, found.ridge_test_mse_limit.mean("trial"), rtol=0.1)


def test_the_test_error_peaks_where_nd_is_m():
    found = run(SWEEP, False, m=120, n=[5, 10, 16, 20, 25, 40, 80], trials=5, quantities="ridge_test_mse")
    assert (found.ridge_test_mse.median("trial").idxmax("n") == 20).all()


@pytest.mark.parametrize("network", [False, True])
def test_analyze_takes_classes_and_test_examples(network):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((70, 5)), rng.choice([2, 5, 9], 70)
    layers = [(rng.standard_normal((30, 5)), rng.standard_normal(30)), (rng.standard_normal((2, 30)), None)]
    given = {"network": layers, "activation": "tanh"} if network else {"W": layers[0][0], "trials": 0}
    found = gramsweep.analyze(X[:40], y=y[:40], X_test=X[40:], y_test=y[40:], ridge=[0.5, 0.1], **given)
    G = gramsweep.empirical_ntk(X, layers, activation="tanh") if network else slow.gram(slow.unit(X), layers[0][0])
    Y = 1.0 * (y[:, None] == [2, 5, 9])
    f = by_scikit_learn(G[:40, :40], G[40:, :40], Y[:40], 0.5)
    np.testing.assert_allclose(found.ridge_test_mse.sel(ridge=0.5), ((f - Y[40:]) ** 2).sum() / 30, rtol=1e-9)
    assert found.ridge_test_error.sel(ridge=0.5) == np.mean(f.argmax(1) != Y[40:].argmax(1))
    np.testing.assert_allclose(found.label_complexity, np.vdot(Y[:40], np.linalg.solve(G[:40, :40], Y[:40])), rtol=1e-8)
    np.testing.assert_allclose(found.label_projections.sum(), 40)
    assert "alignment" not in gramsweep.analyze(X, **given)


def test_a_sweep_of_a_users_network_regresses_with_it_and_with_its_reference():
    rng = np.random.default_rng(0)
    nets = [[(rng.standard_normal((30, 5)), None), (rng.standard_normal((1, 30)), None)] for _ in range(2)]
    sweep = SWEEP | {"distributions": {"net": {"network": nets[0], "reference": nets[1]}}, "ridge": 0.1}
    sweep["grid"] = {"d": 5, "m": [20, 40], "target": "bumps", "distribution": "net", "kernel": "ntk"}
    found = run(sweep, "s.zarr", activation="relu", quantities="regression").sel(m=20).squeeze()
    drawn = gramsweep.draw("s.zarr", m=20)
    for net, name in zip(nets, ["ridge_test_mse", "ridge_test_mse_limit"], strict=True):
        G = gramsweep.empirical_ntk(np.r_[drawn[0], drawn.X_test], net, activation="relu")
        f = by_scikit_learn(G[:20, :20], G[20:, :20], drawn.y, 0.1)
        np.testing.assert_allclose(found[name], np.mean((f - drawn.y_test) ** 2), rtol=1e-9)


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"y": [1, 2]}, "y has 2 targets for 3 inputs"),
        ({"y": [1, np.nan, 2]}, "row 1 of y.*NaN"),
        ({"ridge": -1}, "ridge: -1.0 is out of range"),
        ({"y": [1, 2, 2], "X_test": np.eye(3)}, "Give y_test too"),
        ({"y": [1, 2, 2], "X_test": np.eye(2), "y_test": [1, 2]}, "X_test has d=2"),
        ({"y": [1, 2, 2], "X_test": np.eye(3), "y_test": [1, 2, 3]}, "y_test holds a value that is not one of the"),
    ],
)
def test_analyze_refuses_bad_targets(keywords, words):
    with pytest.raises(gramsweep.InputError, match=words):
        gramsweep.analyze(np.eye(3), **keywords)
