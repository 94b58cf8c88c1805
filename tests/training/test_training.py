"""Trained distributions from sweep file to report."""

import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import gramsweep
import slow
from gramsweep.errors import InputError
from gramsweep.laws.inputs import INPUT_LAWS
from gramsweep.laws.kept import KeptKey
from gramsweep.laws.law import Size
from gramsweep.laws.streams import Source
from gramsweep.quantities import select
from gramsweep.report.registry import entries
from gramsweep.report.results import Results
from gramsweep.schedule.jobs import jobs_of
from gramsweep.store.reader import Store
from gramsweep.store.writer import Writer
from gramsweep.sweep import loading, spec
from gramsweep.sweep.plan import make_plan
from gramsweep.sweep.study import joined_layout, resolve
from running import run

TRAINING = list(select(["training"]))
BOUNDS = ["bound_train_loss", "bound_test_loss", "paper_lemma14"]


def sweep(laws, quantities="training", inputs="sphere", **grid):
    tables = {name: {"train": train} for name, train in laws.items()}
    grid = {"distribution": list(laws)} | grid
    return {"quantities": quantities, "inputs": inputs, "grid": grid, "distributions": tables}


def study(table):
    return resolve(loading.load_spec(table))


def training(inputs, **train):
    problem = study(sweep({"t": train}, inputs=inputs, m=1, n=1)).problem
    return problem.law("file", "t").training, problem.source("file", problem.inputs["file"].rows.shape[1], 0)


def gathered(blocks):
    return [np.concatenate(parts) for parts in zip(*blocks, strict=True)]


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    base = {"teacher": 3, "steps": 300, "batch": 10, "rate": 0.02, "test_size": 1500}
    changes = {
        "plain": {},
        "faint": {"penalty": 1e-30},
        "penalised": {"penalty": 30},
        "logistic": {"loss": "logistic"},
        "start": {"steps": 0, "init": 0.5},
    }
    laws = {name: base | change for name, change in changes.items()}
    grid = {"d": 6, "m": [1, 30], "n": [3, 40], "degree": [1, 2], "trials": 3, "distribution": ["uniform", *laws]}
    table, store = (
        sweep(laws, ["training", "regularizer", "lambda_min"], **grid),
        tmp_path_factory.mktemp("taught") / "s.zarr",
    )
    return table, store, run(table, store)


@pytest.fixture
def files():
    """Three clusters, labelled 2, 5 and 7."""
    rng = np.random.default_rng(0)
    for name, count in ("train", 90), ("test", 40):
        classes = rng.integers(3, size=count)
        np.save(f"{name}.npy", 3 * np.eye(5)[classes] + 0.5 * rng.standard_normal((count, 5)))
        np.save(f"{name}-y.npy", np.array([2, 5, 7])[classes])
    return {"path": "train.npy", "targets": "train-y.npy", "test_path": "test.npy", "test_targets": "test-y.npy"}


@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("name", ["penalised", "logistic"])
def test_draw_and_plain_formulas_reproduce_the_store(taught, name, degree):
    at, source = (
        {"d": 6, "m": 30, "n": 40, "degree": degree, "distribution": name, "trial": 1},
        Source(0, 6, 1, INPUT_LAWS["sphere"]),
    )
    cell, (X, W) = taught[2].sel(at), gramsweep.draw(taught[1], **at)
    teacher, v = slow.unit(source.gaussian("teacher", 0, 3)), np.resize([1, -1], 40)
    for kind, inputs in ("test", source.samples("test inputs", 0, 1500)), ("train", X):
        f, y = (np.maximum(inputs @ weights.T, 0) ** degree @ v[: len(weights)] for weights in (W, teacher))
        losses, r = (f - y) ** 2 / 2, (f - y) / 30
        if name == "logistic":
            y = np.where(y > 0, 1, -1)
            losses, r = np.logaddexp(0, -y * f), -y / (1 + np.exp(y * f)) / 30
        assert cell[f"{kind}_loss"] == pytest.approx(losses.mean(), rel=1e-11)
        assert cell[f"{kind}_error"] == np.mean(((f > 0) != (y > 0))[y != 0])
    gradient = np.linalg.norm((slow.slopes(X, W, degree) * v * r[:, None]).T @ X)
    assert [cell.gradient_norm, cell.residual_norm] == pytest.approx([gradient, np.linalg.norm(r)], rel=1e-10)
    if name != "logistic":
        lowest = slow.spectrum(slow.gram(X, W, degree))[-1]
        assert cell.bound_train_loss == pytest.approx(30 * gradient**2 / (80 * lowest), rel=1e-7)  # the allowance
    if name != "logistic" and degree == 1:
        C, Y = np.linalg.norm(W, axis=1).sum(), 2
        printed = losses.mean() + 2 * (Y + C) * C / 30**0.5 + (Y**2 + C**2) * (np.log(20) / 60) ** 0.5
        assert cell.paper_lemma14 == pytest.approx(printed, rel=1e-12)


def test_bounds_hold_and_are_nan_where_they_do_not_apply(taught):
    ds = taught[2]
    assert (ds.status == 1).all()
    assert ds[TRAINING].sel(distribution="uniform").to_dataarray().isnull().all()
    assert ds[BOUNDS].sel(distribution="logistic").to_dataarray().isnull().all()
    assert ds.bound_train_loss.sel(m=30, n=3).isnull().all()  # nd < m
    wide = ds.sel(n=40).drop_sel(distribution=["uniform", "logistic"])
    assert (np.isfinite(wide.bound_train_loss) == (wide.lambda_min > 0)).all()
    assert not (ds.bound_train_loss < ds.train_loss).any()
    assert (wide.bound_test_loss >= wide.test_loss).all()
    single = wide.sel(m=1, degree=1)  # where the bound is an equality
    np.testing.assert_allclose(single.bound_train_loss, single.train_loss, rtol=1e-10)


def test_runs_share_their_start_and_their_batches(taught):
    _, store, ds = taught
    at = {"m": 30, "n": 40, "degree": 1}
    W = {name: gramsweep.draw(store, **at, distribution=name, trial=2)[1] for name in ds.distribution.values}
    np.testing.assert_array_equal(W["start"], (0.5 * W["uniform"]).astype("f4"))
    np.testing.assert_allclose(W["faint"], W["plain"], rtol=0, atol=1e-20)
    loss, R = ds.train_loss.sel(at), ds.regularizer.sel(at)
    assert (loss.sel(distribution="plain") < loss.sel(distribution="start") / 10).all()
    assert (R.sel(distribution="penalised") < R.sel(distribution="plain")).all()


def test_divergence_fails_its_cell_and_a_new_quantity_does_not_retrain():
    table = sweep({"calm": {"steps": 10**4}, "wild": {"rate": 70}}, "train_loss", d=4, m=20, n=30)
    with pytest.warns(UserWarning, match="diverged .* rate = 70"):
        assert run(table, "s.zarr").status.values.ravel().tolist() == [1, 2]
    table = sweep({"calm": {"steps": 10**4}}, "weight_norm", d=4, m=20, n=30)
    store = Store.open("s.zarr")
    resumed, afresh = (jobs_of(make_plan(study(table), old))[0].family.seconds for old in (store, None))
    assert resumed < afresh / 10
    # Weights that no training would give: if the next run reports these, it read them.
    key = KeptKey("calm", 4, 0, 20, 30, 1)
    store.location.delete([store.file_of(key)])
    Writer(store.location, store, store.layout, {}).keep(key, np.full((30, 4), 0.5))
    assert run(table, "s.zarr").weight_norm.sel(distribution="calm").item() == 30


def test_classes_are_learnt_from_files_and_changes_are_refused(files):
    laws = {"squared": {"steps": 400}, "logistic": {"steps": 400, "loss": "logistic"}}
    ds = run(sweep(laws, inputs=files, m=80, n=30), "s.zarr")
    assert (ds.test_error <= 0.05).all()  # the clusters are 8 standard deviations apart
    assert ds[BOUNDS].to_dataarray().isnull().all()

    def join(laws):
        return joined_layout(study(sweep(laws, inputs=files, m=80, n=30)).layout, Store.open("s.zarr"))

    with pytest.raises(InputError, match=r"train\.steps is 401, and was 400"):
        join({"squared": {"steps": 401}})
    for key in "targets", "test_path", "test_targets":
        np.save(files[key], (kept := np.load(files[key]))[::-1])
        with pytest.raises(InputError, match=f"content of inputs.{key} differs"):
            join(laws)
        np.save(files[key], kept.astype(float))
    assert join(laws) == Store.open("s.zarr").layout


def test_targets_stay_with_their_rows_and_held_out_rows_are_the_rest():
    X = slow.unit(np.random.default_rng(0).standard_normal((2500, 3)))
    np.savez("data.npz", X=5 * X, y=X[:, 0], both=X[:, :2])
    for key, columns in ("y", 1), ("both", 2):
        trained, source = training({"path": "data.npz", "key": "X", "targets": {"path": "data.npz", "key": key}})
        examples = trained.examples
        (seen, y), (unseen, z) = (gathered(part(source, 1100, 1, False)) for part in (examples.training, examples.test))
        np.testing.assert_array_equal(seen, source.points(1100))
        np.testing.assert_allclose(np.vstack([y, z]), np.vstack([seen, unseen])[:, :columns], atol=1e-15)
        assert len(np.unique(np.vstack([seen, unseen]), axis=0)) == len(seen) + len(unseen) == 2500
        assert (examples.classifies, examples.outputs) == (False, columns)


@pytest.mark.parametrize(
    ("targets", "loss", "expected"),
    [
        ([3, 8, 3], "squared", [[-1], [1], [-1]]),
        ([True, False, True], "logistic", [[1], [-1], [1]]),
        ([9.0, 4.0, 6.0], "squared", [[0, 0, 1], [1, 0, 0], [0, 1, 0]]),
        ([[0, 1, 0], [1, 0, 0], [0, 0, 1]], "logistic", [[-1, 1, -1], [1, -1, -1], [-1, -1, 1]]),
        ([0.5, 2, 3], "squared", [[0.5], [2], [3]]),
    ],
)
def test_how_targets_are_encoded(targets, loss, expected):
    np.save("X.npy", np.eye(3))
    np.save("y.npy", targets)
    trained, source = training({"path": "X.npy", "targets": "y.npy", "shuffle": False}, loss=loss)
    assert gathered(trained.examples.training(source, 3, 1, trained.logistic))[1].tolist() == expected


def test_a_table_serves_as_inputs_and_targets_with_nothing_left_to_test_on():
    rows = np.random.default_rng(0).standard_normal((12, 3))
    np.savetxt("t.csv", rows, delimiter=",", header="a,b,y", comments="")
    inputs = {"path": "t.csv", "key": ["b", "a"], "targets": {"path": "t.csv", "key": "y"}, "shuffle": False}
    ds = run(sweep({"t": {"steps": 5}}, inputs=inputs, m=12, n=200), "s.zarr")
    np.testing.assert_allclose(gramsweep.draw("s.zarr")[0], slow.unit(rows[:, [1, 0]]))
    missing = {name for name in TRAINING if ds[name].isnull()}
    assert missing == {"test_loss", "bound_test_loss", "train_error", "test_error"}


@pytest.mark.parametrize(
    ("change", "train", "message"),
    [
        ({"targets": "test-y.npy"}, {}, "40 targets for 90 inputs"),
        ({"test_targets": None}, {}, "test_targets: this key is needed"),
        ({"test_path": None}, {}, "needs both targets and test_path"),
        ({"test_path": "narrow.npy"}, {}, "has d=2, but the inputs have d=5"),
        ({"test_targets": "strange.npy"}, {}, "not one of the classes"),
        ({"test_targets": "test.npy"}, {}, "the same columns"),
        ({"targets": "real.npy"}, {"loss": "logistic"}, "needs two or more classes"),
        ({"targets": "huge.npy"}, {}, "Rescale"),
        ({"key": 3}, {}, "inputs.key: give a name or a list"),
        ({}, {"loss": "square"}, "Did you mean 'squared'"),
        ({}, {"step": 3}, "Did you mean 'steps'"),
        ({}, {"momentum": 1}, "train.momentum"),
        ({}, {"rate": 0}, "train.rate"),
    ],
)
def test_bad_training_is_refused_before_a_store_is_made(files, tmp_path, change, train, message):
    bad = {"narrow": np.ones((40, 2)), "strange": np.arange(40), "real": np.arange(90) / 7, "huge": np.full(90, 1e30)}
    for name, array in bad.items():
        np.save(f"{name}.npy", array)
    with pytest.raises(InputError, match=message):
        gramsweep.run(sweep({"t": train}, inputs=files | change, m=10, n=4), "s.zarr")
    assert not (tmp_path / "s.zarr").exists()


def test_the_planner_budgets_a_gram_matrix_only_for_the_certificate():
    def work(**train):
        return jobs_of(make_plan(study(sweep({"t": train}, d=100, m=60_000, n=800)), None))[0].family

    assert work(loss="logistic").memory < 2e8
    assert work().memory > 8 * 60_000**2
    assert work(loss="logistic", steps=10**6).seconds > 100 * work(loss="logistic").seconds


@pytest.mark.parametrize("size", [Size(300, 20_000, 10), Size(20, 3000, 3000)])
def test_training_stays_within_its_memory(size):
    table = sweep({"t": {"steps": 1, "penalty": 1, "rate": 1e-4}}, "gradient_norm", d=size.d, m=size.m, n=size.n)
    trained, source = study(table).problem.laws["t"].training, Source(0, size.d, 0, INPUT_LAWS["sphere"])
    trained.train(source, size._replace(m=2, n=2))  # loads the kernels
    tracemalloc.start()
    trained.fit(source, size, trained.train(source, size), gradient=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < jobs_of(make_plan(study(table), None))[0].family.memory < 4 * peak


def test_planning_to_train_leaves_numba_alone():
    code = "import sys; from gramsweep.sweep import plan, loading, spec, study; from gramsweep.schedule import jobs;"
    code += "jobs.jobs_of(plan.make_plan(study.resolve(loading.load_spec('certificate')), None));"
    code += "sys.exit('numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def exhibit(name, dataset):
    return entries()[name].make(Results(dataset))


def test_the_certificate_workflow_is_finite_and_holds():
    changes = {"trials": 1, "n": [50, 200], "distribution": ["30 steps", "1000 steps"]}
    ds = run("certificate", **changes)
    assert np.isfinite(ds.bound_train_loss).all()
    assert (ds.train_loss <= ds.bound_train_loss).all()
    assert (ds.bound_train_loss.sel(distribution="1000 steps") < ds.train_loss.sel(distribution="30 steps")).any()
    assert exhibit("certificate", ds).figure.axes[0].get_xlabel() == "steps of SGD"


def test_the_penalty_is_compared_in_pairs(taught):
    ds = taught[2].sel(degree=1, m=30, n=40)
    numbers = exhibit("penalty", ds).numbers.set_index(["variable", "distribution"])
    interval = stats.ttest_rel(*ds.regularizer.sel(d=6, distribution=["penalised", "plain"])).confidence_interval()
    assert numbers.loc[("regularizer", "penalised"), ["low", "high"]].tolist() == pytest.approx(list(interval))
    assert numbers.loc[("test_loss", "faint"), "verdict"] == "within noise"
    assert set(exhibit("penalty", ds.sel(trial=0)).numbers["verdict"]) == {"unknown"}
    assert exhibit("penalty", ds.drop_sel(distribution="plain")) is None
    assert exhibit("certificate", taught[2]).figure.axes[0].get_xlabel() == "width n"


@pytest.mark.parametrize(
    ("name", "variable", "inputs", "d", "n", "ours", "published"),
    [
        ("table1", "test_loss", "sphere", 100, 150, 0.02, [1.86e-5, 1.13e-5]),
        ("table3", "test_error", "file", 784, 400, 2.0, [3.08, 2.90]),
        ("figure3", "l2_discrepancy", "sphere", 50, 40, 5e-4, [4e-3, 4e-3]),
    ],
)
def test_published_numbers_stand_beside_the_right_cells(name, variable, inputs, d, n, ours, published):
    def dataset(**change):
        extra = {"targets_checksum": ""} if inputs == "file" and not change else {}
        laws = {k: {"train": spec.Train(penalty=p, **change).model_dump()} | extra for k, p in [("a", 0), ("b", 1)]}
        axes = {"degree": [1], "d": [d], "m": [60_000], "n": [n], "distribution": list(laws), "trial": [0, 1]}
        values = {variable: (list(axes), np.resize([0.01, 0.03], (1, 1, 1, 1, 2, 2)))}
        return xr.Dataset(values, axes | {"inputs": inputs}, {"distributions": json.dumps(laws)})

    numbers = exhibit(name, dataset()).numbers
    assert numbers["published"].tolist() == published
    assert numbers["our mean"].tolist() == pytest.approx([ours, ours])
    assert exhibit(name, dataset(teacher=7)) is None
