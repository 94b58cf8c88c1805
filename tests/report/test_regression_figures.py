"""The figures of targets and ridges, and what those two do to the others."""

import json

import numpy as np
import pytest
from exhibits import assert_legible, exhibit, keys, numbers, synthetic

import gramsweep

TARGETS = {"square": {"harmonics": [0, 1, 1], "noise": 0.1}, "taught": {"teacher": 3}}
GRID = {"d": 4, "m": [12, 24], "n": [2, 6, 30], "target": [*TARGETS], "trials": 3}
SWEEP = {"quantities": "all", "ridge": [0, 1e-3, 0.1], "test_size": 50, "targets": TARGETS, "grid": GRID}
NEW = ["learning_curve", "double_descent", "label_complexity", "label_projections", "density"]


@pytest.fixture(scope="module")
def ds():
    return gramsweep.run(SWEEP, store=False, workers=1).load()


def run(quantities, grid, **more):
    return gramsweep.run(SWEEP | {"quantities": quantities, "grid": GRID | grid} | more, store=False, workers=1)


@pytest.mark.parametrize("name", [*NEW, "arora", "ridge_test_mse_along_ridge", "ridge_loo_mse_along_ridge"])
def test_each_is_legible(ds, name):
    assert_legible(gramsweep.figure(ds, name))


def test_the_prediction_lies_over_means(ds):
    cells = ds.sel(target="square", ridge=0.1, n=30).squeeze()
    found = exhibit(cells, "learning_curve")
    assert keys(found.figure) == ["test MSE with Gₙ", "test MSE with G", "predicted for G"]
    names = "ridge_test_mse", "ridge_test_mse_limit", "predicted_test_mse"
    for line, name in zip(found.figure.axes[0].lines, names, strict=True):
        np.testing.assert_allclose(line.get_ydata(), cells[name].broadcast_like(cells.trial).mean("trial"))
    assert set(found.numbers["ridge"]) == {0.1}
    assert "medians" in exhibit(ds.sel(target="taught"), "learning_curve").caption


def test_double_descent_counts_the_models_parameters(ds):
    rows = numbers(ds, "double_descent")
    np.testing.assert_allclose(rows["nd/m"], rows["n"] * 4 / rows["m"])
    grid = {"m": 12, "kernel": ["last", "ntk"], "distribution": "gaussian", "target": "square", "trials": 1}
    found = exhibit(run(["ridge_test_mse"], grid, ridge=0), "double_descent")
    assert set(found.numbers["parameters/m"] * 12 / found.numbers["n"]) == {1, 5}
    assert "parameters = m" in keys(found.figure)
    assert exhibit(ds.sel(n=30), "double_descent") is None  # far from 1 along m


def test_errors_are_drawn_for_classes(ds):
    assert exhibit(ds, "learning_curve_error") is None
    X = np.random.default_rng(0).normal(size=(60, 4))
    inputs = {"path": X, "targets": (X[:, 0] > 0).astype(int)}
    found = run(["regression"], {"target": ["file", "shuffled", "square"]}, inputs=inputs, ridge=0)
    for name in "learning_curve_error", "double_descent_error":
        assert set(numbers(found, name)["target"]) == {"file", "shuffled"}


def test_projections_add_up_to_one(ds):
    cell = ds.sel(target="square", m=12, n=6).squeeze()
    rows = numbers(ds, "label_projections").query("variable == 'label_projections' & target == 'square'")
    sums = cell.label_projections.values[:, :12].cumsum(axis=1)
    np.testing.assert_allclose(rows.query("m == 12 & n == 6")["median"], np.median(sums / sums[:, -1:], axis=0))


def test_the_density_has_the_spectrums_mass_and_mean(ds):
    rows = numbers(ds, "density").query("variable == 'density_nodes' & m == 24 & n == 2")
    logs, spectra = np.log10(rows["eigenvalue"]), ds.eigenvalues.sel(m=24, n=2).values
    positive = np.trapezoid(rows["density"], logs)
    assert positive + rows["share_at_zero"].iloc[0] == pytest.approx(1, abs=1e-3)
    assert positive == pytest.approx((spectra > 0).mean(), abs=0.05)
    mean = np.trapezoid(rows["density"] * logs, logs) / positive
    assert mean == pytest.approx(np.log10(spectra[spectra > 0]).mean(), abs=0.15)
    assert 0 < rows["standard_error"].max() < rows["density"].max() / 4
    assert numbers(ds.sel(m=12, probe=0), "density")["standard_error"].isna().all()


def test_a_part_of_a_vector_is_not_drawn_as_the_whole(ds):
    for cut in slice(0, 3), 0:
        part = ds.isel(node=cut, eigen_index=cut)
        assert (exhibit(part, "density"), exhibit(part, "label_projections")) == (None, None)


def test_medians_have_a_column_for_each_ridge(ds):
    column = "ridge_test_mse (ridge = 0.001)"
    for source in ds, ds.sel(ridge=1e-3):
        found = exhibit(source[["ridge_test_mse"]], "medians")
        np.testing.assert_allclose(found.table[column], ds.ridge_test_mse.sel(ridge=1e-3).median("trial").values.flat)


def test_pending_cells_and_ridges(ds):
    cells = ds.sel(target="square", ridge=[0, 0.1])
    pending = cells.where((cells.m == 12) | ((cells.n < 30) & (cells.trial > 0)))
    pending["ridge_test_mse"] = pending.ridge_test_mse.where(cells.ridge > 0)
    for name in NEW:
        assert_legible(gramsweep.figure(pending, name))
    assert "ridge_test_mse (ridge = 0)" not in numbers(pending, "medians")


def test_a_sweep_without_widths():
    grid = {key: value for key, value in GRID.items() if key != "n"}
    names = [f"{name}_limit" for name in ("ridge_test_mse", "label_complexity", "label_projections", "density_nodes")]
    found = gramsweep.run(SWEEP | {"quantities": names, "grid": grid}, store=False, workers=1)
    assert [name for name in NEW if not exhibit(found, name)] == ["double_descent"]


def test_plot_takes_ridges_and_targets(ds):
    cells = ds.sel(n=6, target="square")
    assert keys(gramsweep.plot(cells, "ridge_test_mse", x="m", hue="ridge"))[:2] == ["ridge = 0", "ridge = 0.001"]
    drawn = gramsweep.plot(ds.sel(n=6, m=12), "ridge_test_mse", x="ridge", hue="target")
    assert keys(drawn) == [*TARGETS]
    assert (drawn.axes[0].get_xscale(), drawn.axes[0].lines[0].get_xdata()[0]) == ("symlog", 0)


def test_targets_do_not_repeat_what_they_do_not_change():
    grid = {"d": [4, 5], "m": [3000], "n": [100_000], "distribution": ["uniform", "matching"]}
    once = synthetic("orthant", **grid)
    twice = once.expand_dims(target=["a", "b"])
    for name in "table2", "pairs":
        assert numbers(twice, name).equals(numbers(once, name))


def test_published_training_is_compared_on_the_files_targets_alone():
    ds = synthetic(names=["test_loss"], d=[100], m=[50], n=[100], distribution=["sgd"], target=["other", "file"])
    train = {"steps": 10, "teacher": None, "loss": "squared", "penalty": 0}
    ds.attrs["distributions"] = json.dumps({"sgd": {"train": train}})
    assert numbers(ds, "table1")["our mean"].tolist() == pytest.approx([ds.test_loss.sel(target="file").values.mean()])
    assert exhibit(ds.sel(target="other"), "table1") is None


def test_the_page_says_what_was_fitted():
    laws = {"own": {"train": {"steps": 2, "teacher": 2}}, "told": {"train": {"steps": 2}}}
    grid = {"m": 12, "n": 6, "distribution": [*laws], "trials": 1}
    found = run(["test_loss", "effective_dimension"], grid, distributions=laws)
    page = gramsweep.write_report(found, "out").read_text(encoding="utf-8")
    assert "The training of own fits the teacher" in page
    assert "square (harmonics = [0.0, 1.0, 1.0], noise = 0.1), taught (teacher = 3)" in page
    assert "<dt>ridge</dt><dd>0.0, 0.001, 0.1</dd>" in page


def test_your_own_variables_keep_the_new_names():
    names = "ridge_test_mse", "label_complexity", "paper_arora", "label_projections", "density_nodes"
    variables = {name: {"function": lambda m: 1 / m} for name in names}
    found = run([*names, "ridge_test_mse_limit"], {"n": 6, "target": "square"}, variables=variables).sel(ridge=0)
    drawn = gramsweep.figures(found)
    assert set(drawn) == {"learning_curve", *(f"variable_{name}" for name in names)}
    assert drawn["learning_curve"].axes[0].get_ylabel() == "test MSE with G"
