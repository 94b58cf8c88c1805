"""Inputs as an axis: built-in laws, files, arrays and samplers, at unit length or not."""

import itertools
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.sparse import csr_array

import gramsweep
import slow
import slow_models
from gramsweep import InputError
from gramsweep.laws.kept import KeptKey
from gramsweep.store.reader import Store
from running import PLACEMENTS, planned, run

RNG = np.random.default_rng(0)
ROWS = RNG.standard_normal((60, 6)) * RNG.uniform(0.3, 3, (60, 1))
LABELS = np.arange(60) % 3
GRID = {"d": 6, "m": [5, 24], "n": [3, 90]}
EXTREMES = ["lambda_min", "lambda_max", "lambda_min_limit", "lambda_max_limit", "deviation", "trace", "coherence"]
BOUNDS = ["bound_weyl", "bound_frobenius", "bound_closest_pair", "bound_chernoff", "bound_bernstein", "bound_hadamard"]


def skewed(rng, m, d):
    return rng.standard_normal((m, d)) * np.arange(1, d + 1) + 1 / m


def sweep(inputs, datasets=None, quantities=EXTREMES, **grid):
    return {"quantities": quantities, "datasets": datasets or {}, "grid": GRID | {"inputs": inputs} | grid}


def cells(ds):
    dims = ds.status.dims
    for labels in itertools.product(*(ds[dim].values.tolist() for dim in dims)):
        at = dict(zip(dims, labels, strict=True))
        yield at, ds.sel(at)


def papers_matrices(X, W, degree):
    lengths = np.linalg.norm(X, axis=1) ** degree
    multiple = np.mean(np.linalg.norm(W, axis=1) ** (2 * degree - 2))
    return slow.gram(X, W, degree), multiple * np.outer(lengths, lengths) * slow.limit(slow.unit(X), degree)


def assert_extremes(cell, X, G_n, G, tolerance):
    (top, *_, low), (top_limit, *_, low_limit) = slow.spectrum(G_n), slow.spectrum(G)
    expected = low, top, low_limit, top_limit, np.linalg.norm(G_n - G, 2), np.trace(G_n)
    np.testing.assert_allclose([cell[name] for name in EXTREMES[:6]], expected, tolerance, 1e-12 * max(top, top_limit))
    np.testing.assert_allclose(cell.coherence, abs(np.tril(slow.unit(X) @ slow.unit(X).T, -1)).max(), 1e-12)


def test_the_built_in_laws():
    run(sweep(["sphere", "gaussian", "cube"], quantities="gamma_m", d=40, m=2000, n=1), "s")
    sphere, gaussian, cube = (gramsweep.draw("s", inputs=name)[0] for name in ("sphere", "gaussian", "cube"))
    np.testing.assert_allclose(slow.unit(gaussian), sphere, atol=1e-15)
    np.testing.assert_array_equal(cube, np.sign(sphere) / np.sqrt(40))
    squares = (gaussian**2).sum(axis=1)  # χ²(d)/d, to four standard errors
    assert squares.mean() == pytest.approx(1, abs=0.02)
    assert squares.var() == pytest.approx(2 / 40, rel=0.15)


@pytest.mark.parametrize("placement", PLACEMENTS)
@pytest.mark.parametrize("size", [1e-6, 1, 1e4])
def test_the_paper_s_kernels_at_any_length(placement, size):
    datasets = {"raw": {"path": size * ROWS, "normalize": False}, "own": {"sampler": skewed, "normalize": False}}
    names = [*EXTREMES, *BOUNDS, "kernel_error_max"]
    table = sweep(["raw", "own"] if size == 1 else "raw", datasets, names, degree=[1, 2])
    table["grid"]["distribution"] = ["uniform", "superposition", "file"]
    table["distributions"] = {"file": {"path": np.tile(ROWS[::-1] + 1, (2, 1))}}
    with pytest.warns(UserWarning, match="bound_hadamard will be NaN"):
        ds = run(table, "s", placement=placement)
    assert (ds.status == 1).all()
    for at, cell in cells(ds):
        X, W = gramsweep.draw("s", **at)
        G_n, G = papers_matrices(X, W, at["degree"])
        assert_extremes(cell, X, G_n, G, 1e-6 if placement == "tiles" else 1e-9)
        np.testing.assert_allclose(cell.kernel_error_max, abs((G_n - G) / (X @ X.T)).max(), 1e-9)
        pairs = min(np.linalg.eigvalsh(G[np.ix_(pair, pair)])[0] for pair in itertools.combinations(range(len(X)), 2))
        assert pairs <= cell.bound_closest_pair <= pairs * (1 + 2e-6) + 1e-10 * np.trace(G)
    for name in BOUNDS:
        bound, measured = ds[name], ds[ds[name].target]
        assert not (bound > measured if bound.side == "lower" else bound < measured).any()


def test_matrix_bounds_allow_for_the_longest_input():
    table = sweep("raw", {"raw": {"path": ROWS, "normalize": False}}, "bound_bernstein", m=24, n=90, degree=2)
    found, (X, W) = run(table, "s").bound_bernstein.item(), gramsweep.draw("s")
    unit_norm = 4 * np.linalg.norm(X, axis=1).max() ** 2 * np.linalg.norm(X, 2) ** 2
    assert max(np.linalg.norm(slow.gram(X, w[None], 2), 2) for w in W) <= unit_norm
    rate, top = unit_norm * np.log(2 * 24 / 0.05) / 90, np.linalg.norm(papers_matrices(X, W, 2)[1], 2)
    assert found == pytest.approx(np.sqrt(2 * rate * top) + 2 * rate / 3, rel=1e-9)


def test_whole_spectra_at_any_length(device):
    ds = run(
        sweep("gaussian", quantities=["eigenvalues", "eigenvalues_limit"], m=24, degree=[1, 2]), "s", device=device
    )
    for at, cell in cells(ds):  # n = 3 takes the smaller side
        G_n, G = papers_matrices(*gramsweep.draw("s", **at), at["degree"])
        np.testing.assert_allclose(cell.eigenvalues, slow.spectrum(G_n), atol=1e-11)
        np.testing.assert_allclose(cell.eigenvalues_limit, slow.spectrum(G), atol=1e-11)


@pytest.mark.parametrize("placement", PLACEMENTS)
@pytest.mark.parametrize(("activation", "depth", "bias"), [("relu", 2, 0.3), ("erf", 1, 0.0), ("abs", 1, 0.0)])
def test_other_models_at_any_length(placement, activation, depth, bias):
    model = {"activation": activation, "kernel": "ntk", "bias": bias}
    ds = run(sweep("gaussian", m=5, n=40, depth=depth, distribution="gaussian", **model), "s", placement=placement)
    drawn = gramsweep.draw("s")
    G_n, G = slow_models.gram(drawn[0], drawn.layers, **model), slow_models.limit(drawn[0], depth=depth, **model)
    assert_extremes(ds.squeeze(), drawn[0], G_n, G, 1e-6 if placement == "tiles" else 1e-9)


def test_each_label_has_the_values_of_its_short_form():
    np.save("X.npy", ROWS)
    tables = {"rows": {"path": "X.npy", "targets": LABELS}, "own": {"sampler": skewed}}
    shared = {"quantities": [*EXTREMES, "l2_discrepancy", "test_loss"], "distributions": {"t": {"train": {"steps": 9}}}}
    grid = GRID | {"distribution": ["superposition", "t"]}
    both = run(shared | {"datasets": tables, "grid": grid | {"inputs": ["cube", "orthant", *tables]}}, "both")
    assert both.test_loss.sel(distribution="t").notnull().all()
    for label in both.inputs.values:
        alone = run(shared | {"inputs": tables.get(label, label), "grid": grid}, False)
        assert alone["inputs"].item() == ("file" if label in tables else label)
        xr.testing.assert_allclose(alone.drop_vars("inputs"), both.sel(inputs=label, drop=True), rtol=1e-10)


def test_matching_follows_the_inputs():
    grid = {"distribution": ["uniform", "matching"], "m": 24, "n": 90, "d": 3}
    run({"quantities": EXTREMES, "grid": grid}, "s")
    ds = run(sweep(["orthant", "cube", "sphere"], **grid), "s").squeeze()
    uniform, matching = (ds.lambda_max.sel(distribution=name, drop=True) for name in grid["distribution"])
    assert ds.inputs.values.tolist() == ["sphere", "orthant", "cube"]
    assert (ds.status == 1).all()
    assert matching[0] == uniform[0]
    X, W = gramsweep.draw("s", inputs="orthant", distribution="matching")
    assert not (abs(np.sign(W).sum(axis=1)) == 3).any()
    assert matching[1] == pytest.approx(slow.spectrum(slow.gram(X, W))[0])
    assert matching[2].isnull()


def test_a_file_joins_a_store_and_leaves_no_cell_pending():
    before = run(sweep(["sphere", "cube"], d=[4, 6], m=[5, 70]), "s")
    after = run(sweep(["sphere", "cube", "rows"], {"rows": {"path": ROWS}}, d=[4, 6], m=[5, 70]), "s")
    assert (after.status == 1).all()
    xr.testing.assert_equal(after.sel(inputs=before.inputs), before)
    has_values = after.lambda_max.sel(inputs="rows").notnull().all(["n", "distribution", "trial"])
    assert has_values.values.tolist() == [[False, False], [True, False]]  # its own d, and no more than its rows
    with pytest.raises(InputError, match="do not go together"):
        gramsweep.draw("s", inputs="rows", d=4, m=5, n=3)


def test_a_weights_file_serves_its_own_d():
    table = sweep("sphere", d=[4, 6], n=3, distribution=["uniform", "w"]) | {"distributions": {"w": {"path": ROWS}}}
    run(table, "s", d=6)
    ds = run(table, "s")
    assert (ds.status == 1).all()
    assert ds.lambda_max.sel(distribution="w", m=5).notnull().values.ravel().tolist() == [False, True]


def test_a_vector_s_place_gains_meaning_from_new_inputs():
    model = {"kernel": "ntk", "distribution": "gaussian", "depth": [1, 2], "m": "20 * depth * d / 6", "d": [6, 12]}
    files = {"a": {"path": ROWS}, "b": {"path": np.c_[ROWS, ROWS]}}
    assert run(sweep(["a", "b"], files, "gamma", **model), "s").gamma.sel(d=12, depth=2).isnull().all()
    assert run(sweep(["a", "b", "sphere"], files, "gamma", **model), "s").gamma.notnull().all()


def test_the_short_form_is_extended_only_by_the_axis():
    np.save("X.npy", ROWS)
    trained = {"quantities": ["train_loss"], "distributions": {"t": {"train": {"steps": 5}}}}
    table, grid = {"path": "X.npy", "targets": LABELS}, GRID | {"distribution": "t"}
    before = run(trained | {"inputs": table, "grid": grid}, "s")
    assert before.format_version == 1
    with pytest.raises(InputError, match=r"inputs is 'cube', but s was made with 'file', and only grid\.inputs"):
        run(trained | {"inputs": "cube", "grid": grid}, "s")
    after = run(trained | {"grid": grid | {"inputs": "cube"}}, "s")
    xr.testing.assert_equal(after.sel(inputs="file"), before)
    assert "inputs" not in after.attrs
    W = [gramsweep.draw("s", inputs=label, m=5, n=3)[1] for label in ("file", "cube")]
    assert not np.allclose(*W)
    assert (run(trained | {"inputs": table, "grid": grid}, "s", n=4).status.sel(inputs="file") == 1).all()
    with pytest.raises(InputError, match=r"the content of inputs\.targets differs"):
        run(trained | {"inputs": table | {"targets": LABELS[::-1]}, "grid": grid}, "s")


@pytest.mark.parametrize("targets", [LABELS, np.eye(3)[LABELS]], ids=["numbers", "one-hot"])
def test_classes(targets):
    np.save("X.npy", ROWS)
    np.save("y.npy", targets)
    tests = {"test_path": ROWS[:30] + 1, "test_targets": targets[:30]}
    trained = {"quantities": "training", "distributions": {"t": {"train": {"steps": 20}}}}
    trained["grid"] = {"m": 24, "n": 9, "distribution": "t"}
    found = run(trained | {"inputs": {"path": "X.npy", "targets": "y.npy", "classes": [2, 0], **tests}}, "s")
    kept = {key: array[LABELS[: len(array)] != 1] for key, array in {"path": ROWS, "targets": targets, **tests}.items()}
    xr.testing.assert_equal(found, run(trained | {"inputs": kept}, False))
    drawn = pickle.loads(pickle.dumps(gramsweep.draw("s")))
    assert set(LABELS[drawn.rows]) == {0, 2}
    np.testing.assert_allclose(drawn[0], slow.unit(ROWS[drawn.rows]), atol=1e-15)


def test_arrays_are_kept_and_are_the_same_as_files():
    images, W = RNG.integers(1, 255, (30, 2, 3), np.uint8), ROWS.astype("f4")
    table = {"inputs": images, "distributions": {"w": {"path": W}}, "grid": {"m": 7, "n": np.array([4, 9])}}
    before = run(table, "s", distribution="w")
    drawn = gramsweep.draw("s", n=9)
    np.testing.assert_allclose(drawn[0], slow.unit(images.reshape(30, 6)[drawn.rows].astype(float)), atol=1e-15)
    np.testing.assert_array_equal(drawn[1], W[:9])
    np.save("X.npy", images)
    xr.testing.assert_equal(run(table, "s", distribution="w", inputs={"path": "X.npy"}), before)
    with pytest.raises(InputError, match=r"the content of inputs\.path"):
        run(table, "s", distribution="w", inputs=images[::-1])


@pytest.mark.parametrize("placement", PLACEMENTS)
def test_a_sampler_that_ignores_its_stream_gives_one_x_to_each_cell(placement):
    def careless(rng, m, d):
        return np.random.default_rng().standard_normal((m, d))

    table = sweep("own", {"own": {"sampler": careless}}, distribution=["uniform", "superposition"])
    run(table, "s", placement=placement, quantities="gamma_m", n=3)
    for at, cell in cells(run(table, "s", placement=placement)):
        X, W = gramsweep.draw("s", **at)
        assert_extremes(cell, X, *papers_matrices(X, W, 1), 1e-6)


def test_weights_drawn_from_a_sampler_are_not_shared_along_m():
    table = sweep("own", {"own": {"sampler": skewed}}, "l2_discrepancy", distribution="superposition")
    run(table, "s", m=5)
    xr.testing.assert_allclose(run(table, "s"), run(table, False), rtol=1e-12)


def test_lost_samples_are_made_again_and_their_values_rechecked(capsys):
    table = sweep("own", {"own": {"sampler": lambda rng, m, d: np.random.default_rng().standard_normal((m, d))}})
    before = run(table, "s")
    Path("s", Store.open("s").file_of(KeptKey.of_inputs("own", 6, 0, 24))).unlink()
    after = run(table, "s", m=5)
    assert "their sampled inputs are gone" in capsys.readouterr().err
    xr.testing.assert_equal(after.sel(m=5), before.sel(m=5))
    X, W = gramsweep.draw("s", m=24, n=90)
    assert_extremes(after.sel(m=24, n=90).squeeze(), X, *papers_matrices(X, W, 1), 1e-9)


def test_a_sampler_that_raises_fails_its_own_cells(cli):
    def fussy(rng, m, d):
        return rng.standard_normal((m, d)) if m == 5 else {}[m]

    with pytest.warns(UserWarning, match="2 cells of s failed"):
        ds = gramsweep.run(sweep(["cube", "own"], {"own": {"sampler": fussy}}), "s")
    assert ds.status.max(["d", "n", "distribution", "trial"]).values.tolist() == [[1, 1], [1, 2]]
    assert "2 failed: in datasets.own: KeyError: 24\n  inputs=own, degree=1, d=6, m=24" in cli("status", "s").stdout
    with pytest.raises(InputError, match=r"datasets\.own is not the function that it was"):
        run(sweep("own", {"own": {"sampler": skewed}}), "s")


def test_a_sampler_that_never_worked_may_be_mended():
    with pytest.warns(UserWarning, match=r"returned shape \(6, \d+\), not \(m, d\)"):
        run(sweep("own", {"own": {"sampler": lambda rng, m, d: np.ones((d, m))}}), "s")
    assert (run(sweep("own", {"own": {"sampler": skewed}}), "s").status == 1).all()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"path": ROWS + 1}, r"content of datasets\.gaussian\.path"),
        ({"normalize": False}, r"gaussian\.normalize is not"),
        ({"shuffle": False}, r"gaussian\.shuffle is not"),
        ({"classes": [0, 1]}, r"gaussian\.classes is not"),
        (None, "another kind of inputs"),
    ],
)
def test_a_dataset_is_fixed_for_a_store(change, words):
    table = {"path": ROWS, "targets": LABELS}
    run(sweep("gaussian", {"gaussian": table}), "s")  # which shadows the built-in law
    with pytest.raises(InputError, match=words):
        run(sweep("gaussian", change and {"gaussian": table | change}), "s")


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (sweep("cube") | {"inputs": "sphere"}, "not in both places"),
        ({"inputs": ["cube"], "grid": GRID}, r"move the list under \[grid\]"),
        (sweep("qube"), "Did you mean 'cube'"),
        (sweep([ROWS]), r"datasets\.NAME"),
        (sweep("sphere", {"sphere": {"path": ROWS}}), "built in"),
        (sweep(["cube", "a"], {"a": {"path": ROWS}}, d=4), "inputs = 'a' has no meaning.*a has d=6 and 60 rows"),
        (sweep("a", {"a": {"path": ROWS}}, m=[5, 61]), "m = 61 has no meaning.*60 rows"),
        (sweep("cube", distribution="matching"), "only for 'sphere' and 'orthant'"),
        (sweep("a", {"a": {"path": ROWS, "classes": 1}}), "needs targets"),
        (sweep("a", {"a": {"path": ROWS, "targets": LABELS, "classes": 3}}), "no row of class 3.*0, 1, 2"),
        (sweep("a", {"a": {"path": ROWS, "targets": LABELS / 2, "classes": 1}}), "holds real values"),
        (sweep("a", {"a": {"sampler": skewed, "shuffle": True}}), "shuffle goes with a path"),
        (sweep("a", {"a": {"path": ROWS * np.nan}}), r"row 0 of the array of datasets\.a.*NaN"),
        (sweep("a", {"a": {"path": ROWS, "key": "x"}}), "key picks an array from a file"),
        (sweep("a", {"a": {}}), "exactly one of path"),
        (sweep("a", {"a": ROWS}), r"datasets\.a: give a table, with keys such as path"),
        ({"inputs": skewed, "grid": GRID}, 'goes under "sampler"'),
    ],
)
def test_refusals(table, words):
    with pytest.raises(InputError, match=words):
        run(table, "s")
    assert not Path("s").exists()


def test_a_law_is_trained_on_one_set_of_targets():
    def table(**targets):
        trained = {"distributions": {"t": {"train": {"steps": 5}}}}
        return sweep("a", {"a": {"path": ROWS, **targets}}, "train_loss", distribution="t") | trained

    run(table(targets=LABELS), "s", distribution="uniform", quantities="trace")
    before = run(table(), "s")  # with a teacher
    xr.testing.assert_equal(run(table(), "s"), before)
    with pytest.raises(InputError, match=r"the content of datasets\.a\.targets differs"):
        run(table(targets=LABELS), "s", trials=2)


def test_a_law_may_meet_the_short_form_s_file_later():
    short = {"inputs": {"path": ROWS, "targets": LABELS}, "quantities": "trace", "grid": GRID}
    short["distributions"] = {"t": {"train": {"steps": 5}}}
    run(short, "s")
    run(short, "s", inputs=np.array(["sphere"]), distribution="t")
    found = run(short, "s", distribution="t").sel(inputs="file", distribution=["t"])
    xr.testing.assert_equal(found, run(short, False, distribution="t"))


def test_matching_may_come_with_other_inputs_than_the_store_s_first():
    run(sweep("sphere"), "s")
    for _ in range(2):
        ds = run(sweep("orthant", distribution="matching"), "s")
    at = {"inputs": "orthant", "distribution": "matching", "m": 5, "n": 3}
    assert ds.trace.sel(at).item() == pytest.approx(slow.gram(*gramsweep.draw("s", **at)).trace())


@pytest.mark.parametrize("placement", PLACEMENTS)
def test_a_sampler_of_weights_that_ignores_its_stream(placement):
    table = sweep(["sphere", "cube", "own"], {"own": {"sampler": skewed}}, ["trace", "weight_norm"], distribution="w")
    table["distributions"] = {"w": {"sampler": lambda rng, n, d: np.random.default_rng().standard_normal((n, d))}}
    run(table, "s", placement=placement, m=5)
    for at, cell in cells(run(table, "s", placement=placement)):
        X, W = gramsweep.draw("s", **at)
        assert (cell.trace, cell.weight_norm) == pytest.approx(
            (slow.gram(X, W).trace(), np.linalg.norm(W, axis=1).sum())
        )


def test_weights_that_were_trained_on_lost_inputs_are_trained_again():
    table = sweep("own", {"own": {"sampler": lambda rng, m, d: np.random.default_rng().standard_normal((m, d))}})
    table |= {"quantities": "train_loss", "distributions": {"t": {"train": {"steps": 2000}}}}
    run(table, "s", distribution="t", m=5, n=90)
    Path("s", Store.open("s").file_of(KeptKey.of_inputs("own", 6, 0, 5))).unlink()
    assert run(table, "s", distribution="t", m=5, n=90).train_loss < 1e-6


def test_a_task_is_sent_few_samples_at_once():
    table = sweep("own", {"own": {"sampler": skewed}}, "gamma_m", d=5000, m=100, n=1, trials=100)
    assert max(len(unit.jobs) for unit in planned(table, 1)[1].units) <= 3


def test_python_objects_get_the_files_checks():
    frame = pd.DataFrame(ROWS).add_prefix("x").assign(id=np.arange(60))
    for rows, words in (frame, "looks like an index"), (np.ma.masked_less(ROWS, -3), "masked value"):
        with pytest.raises(InputError, match=words):
            run({"inputs": rows, "grid": GRID}, "s")
    table = {"path": csr_array(ROWS), "targets": pd.Series(LABELS), "classes": [0, 1]}
    run({"inputs": table, "grid": GRID}, "s")
    drawn = gramsweep.draw("s", m=5, n=3)
    np.testing.assert_allclose(drawn[0], slow.unit(ROWS[drawn.rows]), atol=1e-15)
