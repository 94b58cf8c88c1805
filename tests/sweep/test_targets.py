"""Targets as an axis and ridges as a dimension: what they are, and how a store grows along them."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gramsweep
import slow
from gramsweep.matrix import ridge
from running import run

RNG = np.random.default_rng(0)
ROWS, CLASSES = RNG.standard_normal((60, 4)), RNG.choice([3, 7], 60)
FILE = {"path": ROWS, "targets": CLASSES}
TARGETS = {"bumps": {"harmonics": [0, 1, 1], "noise": 0.1}, "taught": {"teacher": 3}}
SWEEP = {"grid": {"d": 4, "m": 20, "n": 30, "target": "bumps"}, "targets": TARGETS, "test_size": 25}
SWEEP["quantities"] = ["ridge_test_mse", "label_complexity_limit", "log_determinant"]
TRAIN = {"steps": 5, "rate": 0.01}


def first(X):
    return X[:, 0]


def with_target(table):
    return SWEEP | {"targets": {"bumps": table}}


def test_harmonics_have_the_power_and_the_noise_that_are_asked_for():
    tables = {"a": {"harmonics": [0.5, 0, 2, 1]}, "b": {"harmonics": [0.5, 0, 2, 1], "noise": 0.3}}
    run(SWEEP, "s.zarr", targets=tables, target=[*tables], test_size=100_000, quantities="alignment")
    plain, noisy = (gramsweep.draw("s.zarr", target=name).y_test for name in tables)
    for values, mean in (plain, 0.5**0.5), (plain**2, 3.5), ((noisy - plain) ** 2, 0.09):
        assert abs(values.mean() - mean) < 4 * values.std() / len(values) ** 0.5


def test_targets_are_prefixes_unless_shuffled():
    names = ["file", "shuffled", "bumps", "taught", "own"]
    tables = TARGETS | {"own": {"function": first, "noise": 0.2}}
    run(SWEEP | {"inputs": FILE}, "s.zarr", targets=tables, target=names, m=[20, 40])
    short, long = ({name: gramsweep.draw("s.zarr", m=m, target=name) for name in names} for m in (20, 40))
    for name in names:
        assert np.array_equal(short[name].y, long[name].y[:20]) == (name != "shuffled")
        assert np.array_equal(short[name].y_test[:20], long[name].y_test)  # only 20 rows are left to test on
    assert np.array_equal(long["file"].y, np.where(CLASSES[long["file"].rows] == 7, 1, -1))
    assert sorted(long["shuffled"].y) == sorted(long["file"].y)
    assert np.array_equal(long["shuffled"].y_test, long["file"].y_test)
    assert 0.1 < np.std(long["own"].y - long["own"][0][:, 0]) < 0.3


def test_training_fits_the_cells_targets():
    names, laws = (
        ["file", "shuffled", "bumps", "taught"],
        {"t": {"train": TRAIN}, "own": {"train": TRAIN | {"teacher": 3}}},
    )
    sweep = SWEEP | {"inputs": FILE, "distributions": laws, "quantities": ["training", "eigenvalues"]}
    found = run(sweep, "s.zarr", target=names, distribution=[*laws])
    for name in names:
        drawn, cell = gramsweep.draw("s.zarr", target=name, distribution="t"), found.sel(target=name, distribution="t")
        for X, y, loss in (drawn[0], drawn.y, cell.train_loss), (drawn.X_test, drawn.y_test, cell.test_loss):
            f = np.maximum(X @ drawn[1].T, 0) @ np.resize([1, -1], 30)
            np.testing.assert_allclose(loss, np.mean((f - y) ** 2) / 2, rtol=1e-12)
        np.testing.assert_allclose(cell.eigenvalues.squeeze(), slow.spectrum(slow.gram(*drawn)), atol=1e-12)
        assert cell.bound_test_loss.notnull() == (name in ("file", "taught"))
    assert (
        found.test_loss.sel(distribution="own") == found.test_loss.sel(target="taught", distribution="t").item()
    ).all()


def test_a_store_without_the_axis_grows_along_it():
    plain = {"grid": {"d": 4, "m": 20, "n": 30, "distribution": "t"}, "distributions": {"t": {"train": TRAIN}}}
    before = run(plain, "s.zarr")
    assert (before.format_version, "target" in before.coords) == (1, False)
    sweep = plain | {"targets": TARGETS, "quantities": ["ridge_test_mse"]}
    run(sweep, "s.zarr", target="bumps")
    after = run(sweep, "s.zarr", target=["bumps", "taught"])
    assert after.status.values.ravel().tolist() == [0, 1, 1]
    assert np.array_equal(after.eigenvalues.sel(target="file"), before.eigenvalues)
    fresh = run(sweep, False, target=["bumps", "taught"], quantities=["ridge_test_mse", "eigenvalues"])
    for name in "ridge_test_mse", "eigenvalues":
        np.testing.assert_allclose(after[name][1:], fresh[name], rtol=1e-10)


def test_only_a_new_ridge_is_computed_and_other_cells_wait_for_it(monkeypatch):
    before = run(SWEEP, "s.zarr", m=[10, 20], ridge=[0, 1], quantities=["ridge_test_mse", "log_determinant_limit"])
    solve, seen = ridge.solve, set()
    monkeypatch.setattr(ridge, "solve", lambda A, systems: seen.update(s.ridge for s in systems) or solve(A, systems))
    after = run(SWEEP, "s.zarr", m=20, ridge=0.5, quantities="ridge_test_mse")
    assert (seen, after.ridge.values.tolist(), after.status.values.ravel().tolist()) == ({0.5}, [0, 0.5, 1], [0, 1])
    xr.testing.assert_equal(after.drop_vars("status").sel(ridge=[0, 1]), before.drop_vars("status"))
    xr.testing.assert_equal(xr.open_zarr("s.zarr").ridge_test_mse, after.ridge_test_mse)
    run(SWEEP, "s.zarr", m=[5, 10], n=[9, 30], quantities="lambda_min")  # which adds no ridge of its own
    whole = {"m": [5, 10, 20], "n": [9, 30], "quantities": ["ridge_test_mse", "log_determinant_limit", "lambda_min"]}
    finished = run(SWEEP, "s.zarr", ridge=1, **whole)
    xr.testing.assert_allclose(finished, run(SWEEP, False, ridge=[0, 0.5, 1], **whole), rtol=1e-9)


def test_a_lost_chunk_along_ridge_is_made_again():
    before = run(SWEEP, "s.zarr", ridge=[0, 1])
    for chunk in Path("s.zarr/ridge_test_mse").glob("c*"):
        chunk.unlink()
    xr.testing.assert_allclose(run(SWEEP, "s.zarr", ridge=1), before, rtol=1e-12)


def test_a_users_variable_takes_y_and_its_own_sweeps_ridges():
    def best(ridge_test_mse, ridge):
        return ridge[ridge_test_mse.argmin()] + 100 * len(ridge)

    own = {"best": {"function": best}, "mean": {"function": lambda y: y @ y}}
    run(SWEEP, "s.zarr", ridge=[1e-3, 5])
    found = run(SWEEP, "s.zarr", ridge=[10, 100], variables=own, quantities=[*own])
    assert (found.best.item(), found["mean"].item()) == (210, pytest.approx(np.sum(gramsweep.draw("s.zarr").y ** 2)))
    assert run(SWEEP, "s.zarr", ridge=5, variables=own).best == 105


def test_inputs_without_targets_have_none_to_fit_or_shuffle():
    sweep = SWEEP | {"datasets": {"rows": FILE}, "quantities": ["alignment", "lambda_min"]}
    found = run(sweep, False, inputs=["sphere", "rows"], target=["file", "shuffled", "bumps"]).squeeze()
    assert found.status.all()
    assert found.alignment.notnull().values.tolist() == [[False, False, True], [True] * 3]
    assert found.lambda_min.notnull().values.tolist() == [[True, False, True], [True] * 3]
    everything = run({"grid": {"d": 4, "m": 5, "n": 5}, "quantities": "all"}, False)
    assert ("log_determinant" in everything, "alignment" in everything) == (True, False)


def test_a_function_gives_two_classes_as_booleans_and_more_as_rows():
    tables = {"two": {"function": lambda X: X[:, 0] > 0}, "more": {"function": lambda X: np.eye(4)[X.argmax(1)]}}
    sweep = SWEEP | {
        "targets": tables,
        "distributions": {"t": {"train": TRAIN}},
        "quantities": ["training", "alignment"],
    }
    found = run(sweep, "s.zarr", target=[*tables], distribution="t")
    two, more = (gramsweep.draw("s.zarr", target=name) for name in tables)
    assert np.array_equal(two.y, np.sign(two[0][:, 0]))
    assert more.y.shape == (20, 4)
    assert found.bound_train_loss.notnull().values.ravel().tolist() == [True, False]


def test_a_function_that_fails_late_fails_only_its_own_cells():
    tables = TARGETS | {"bad": {"function": lambda X: X[:, 0] / (len(X) < 15)}}
    with pytest.warns(UserWarning, match="1 cells.*result of targets.bad"):
        found = run(SWEEP, False, targets=tables, target=["bad", "bumps"], m=[10, 20], test_size=9)
    assert found.status.values.ravel().tolist() == [1, 2, 1, 1]


@pytest.mark.parametrize(
    ("sweep", "words"),
    [
        (SWEEP | {"ridge": [0, -1]}, "ridge: -1.0 is out of range"),
        (SWEEP | {"ridge": np.nan}, "ridge: nan is out of range"),
        (SWEEP | {"inputs": FILE | {"targets": CLASSES[1:]}}, "59 targets for 60 inputs"),
        (SWEEP | {"inputs": FILE | {"targets": np.r_[np.nan, CLASSES[1:]]}}, "row 0 .*NaN"),
        (SWEEP | {"targets": "y.npy"}, "a file of targets goes with its inputs"),
        (SWEEP | {"targets": {}}, "unknown target 'bumps'"),
        (SWEEP | {"targets": TARGETS | {"file": {"teacher": 2}}}, "targets.file: that name is built in"),
        (SWEEP | {"grid": {"d": 4, "m": 20, "n": 30}, "targets": {}}, "ridge_test_mse cannot be had without targets"),
        (SWEEP | {"grid": SWEEP["grid"] | {"target": "shuffled"}}, "'shuffled' needs a file of inputs with `targets`"),
        (SWEEP | {"grid": SWEEP["grid"] | {"ridge": 1}}, "'ridge' belongs at the top"),
        (with_target({"harmonics": [1, -1]}), "harmonics: it should be greater than or equal to 0"),
        (with_target({"noise": 1}), "give exactly one of harmonics"),
        (with_target({"function": lambda X: X[1:, 0]}), r"shape \(6,\) for 7 inputs"),
        (with_target({"function": lambda X: np.log(X[:, 0] - 2)}), "result of targets.bumps.*NaN"),
        (with_target({"function": lambda X: X.argmax(1) + 2}), "may be classes or values"),
    ],
)
def test_bad_targets_are_refused_with_the_cause(sweep, words):
    with pytest.raises(gramsweep.InputError, match=words.replace("ridge_test_mse cannot", "ridge_test_mse.* cannot")):
        run(sweep, "s.zarr")
    assert not Path("s.zarr").exists()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"test_size": 26}, "test_size is 26, but .* 25"),
        ({"test_size": None}, "test_size is its default"),
        ({"inputs": FILE | {"targets": CLASSES[::-1]}}, "content of inputs.targets"),
        ({"inputs": FILE | {"test_path": ROWS}}, "inputs.test_path is given, but .* without it"),
        ({"targets": {"bumps": {"function": first, "noise": 1}}}, "targets.bumps.noise is 1.0"),
        ({"targets": {"bumps": {"function": lambda X: X[:, 1]}}}, "targets.bumps is not the function that it was"),
        ({"targets": {"bumps": {"teacher": 2}}}, "targets.bumps.teacher is 2"),
    ],
)
def test_a_store_refuses_other_targets_under_the_same_name(change, words):
    sweep = with_target({"function": first}) | {"inputs": FILE}
    run(sweep, "s.zarr")
    with pytest.raises(gramsweep.InputError, match=words):
        run(sweep | change, "s.zarr", m=30, quantities="lambda_min")


OF_FILE = {"inputs": FILE, "grid": {"m": 20, "n": 30}, "quantities": ["ridge_test_mse"]}
TESTS = {"test_path": ROWS[:9] + 1, "test_targets": CLASSES[:9]}


@pytest.mark.parametrize("change", [{"targets": CLASSES[::-1]}, TESTS])
def test_regression_keeps_to_the_examples_that_a_store_was_trained_on(change):
    trained = OF_FILE | {"distributions": {"t": {"train": TRAIN}}}
    run(trained, "s.zarr", distribution="t", quantities="training")
    with pytest.raises(gramsweep.InputError, match=f"inputs.{next(iter(change))} is"):
        run(OF_FILE, "s.zarr", inputs=FILE | change)
    assert run(trained, "s.zarr", distribution="t").status.all()


def test_test_examples_may_be_added_while_nothing_rests_on_them():
    run(OF_FILE, "s.zarr", quantities="alignment")
    tested = OF_FILE | {"inputs": FILE | TESTS}
    xr.testing.assert_allclose(run(tested, "s.zarr").ridge_test_mse, run(tested, False).ridge_test_mse)
    assert len(gramsweep.draw("s.zarr").y_test) == 9
    with pytest.raises(gramsweep.InputError, match=r"content of inputs.test_path"):
        run(OF_FILE, "s.zarr")


def test_test_errors_without_test_examples_are_not_silently_nan():
    with pytest.raises(gramsweep.InputError, match=r"inputs.test_targets: this key is needed"):
        run(OF_FILE, False, inputs=FILE | {"test_path": ROWS})
    with pytest.warns(UserWarning, match="there are no test examples"):
        run(OF_FILE, False, m=60)


def test_whole_numbers_that_look_like_values_are_refused_unless_nothing_asks_for_them():
    prices = {"path": ROWS, "targets": np.arange(60) * 1000}
    for quantities in "regression", "alignment":
        with pytest.raises(gramsweep.InputError, match="60 classes, most of them of one example"):
            run(OF_FILE, False, inputs=prices, quantities=quantities)
    assert "alignment" not in run(OF_FILE, False, inputs=prices, quantities="all")
    assert run(OF_FILE, False, inputs=prices | {"targets": np.eye(60)}, quantities="alignment").alignment > 0


def test_test_inputs_with_their_columns_in_another_order_are_refused():
    frame = pd.DataFrame(ROWS, columns=[*"abcd"])
    swapped = frame[[*"acbd"]]
    frame.to_csv("train.csv", index=False)
    swapped.to_csv("test.csv", index=False)
    files = FILE | {"path": "train.csv", "test_path": "test.csv", "test_targets": CLASSES}
    for inputs in files, files | {"path": frame, "test_path": swapped}:
        with pytest.raises(gramsweep.InputError, match=r"'c' is column 2 of .*, but column 3 of the inputs"):
            run(OF_FILE, False, inputs=inputs)
    with pytest.raises(gramsweep.InputError, match="'c' is column 2 of X_test"):
        gramsweep.analyze(frame, y=CLASSES, X_test=swapped, y_test=CLASSES)
    years = frame.set_axis(range(2001, 2005), axis=1)
    with pytest.raises(gramsweep.InputError, match="'2004' is column 1"):
        run(OF_FILE, False, inputs=files | {"path": years, "test_path": years.iloc[:, ::-1]})
    run(OF_FILE, False, inputs=files | {"path": frame.reset_index(names="Unnamed: 0"), "test_path": frame})
    in_order = run(OF_FILE, False, inputs=files | {"key": [*"abcd"]})
    xr.testing.assert_allclose(in_order, run(OF_FILE, False, inputs=files | {"test_path": "train.csv"}))


@pytest.mark.parametrize("function", [lambda X: np.random.default_rng().random(len(X)), lambda X: X - X.mean(0)])
def test_a_function_must_give_an_input_the_same_target_each_time(function):
    with pytest.raises(gramsweep.InputError, match="other targets when called again"):
        run(with_target({"function": function}), False)


def test_a_table_that_the_grid_does_not_name_is_refused():
    with pytest.raises(gramsweep.InputError, match='add target = "bumps"'):
        run(OF_FILE | {"targets": TARGETS}, False)


def test_draw_says_how_to_get_targets_that_only_training_has_used():
    sweep = with_target({"function": first}) | {"distributions": {"t": {"train": TRAIN}}}
    run(sweep, "s.zarr", distribution="t", quantities="train_loss")
    with pytest.raises(gramsweep.InputError, match="has not kept these targets"):
        _ = gramsweep.draw("s.zarr").y
    run(sweep, "s.zarr", distribution="t", quantities="alignment")
    assert np.array_equal((drawn := gramsweep.draw("s.zarr")).y, drawn[0][:, 0])


def test_a_format_4_store_opens_and_extends():
    sweep = Path(__file__).parents[1] / "fixtures" / "format4.toml"
    before = xr.open_zarr(shutil.copytree(sweep.with_suffix(".zarr"), "format4.zarr")).load()
    assert (before.format_version, before.status.all()) == (4, True)
    changes = {"m": [4, 5, 6], "ridge": [0, 0.05, 0.1]}
    after = run(sweep, "format4.zarr", **changes)
    xr.testing.assert_equal(after.sel(m=before.m, ridge=before.ridge), before)
    xr.testing.assert_allclose(after, run(sweep, False, **changes), rtol=1e-5)  # training is in float32


def test_vectors_of_g_gain_a_dimension_when_the_weights_come_to_scale_it():
    sweep = SWEEP | {"quantities": ["ridge_test_mse_limit", "predicted_test_mse"], "ridge": [0, 0.1]}
    assert "n" not in run(sweep, "s.zarr").ridge_test_mse_limit.dims
    more = {"distributions": {"ragged": {"sampler": "samplers:ragged"}}, "distribution": ["uniform", "ragged"]}
    more |= {"degree": [1, 2], "n": [30, 40], "trials": 2}
    xr.testing.assert_allclose(run(sweep, "s.zarr", **more), run(sweep, False, **more), rtol=1e-9)
