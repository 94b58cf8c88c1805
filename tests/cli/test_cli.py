"""The command line, and the refusal of bad input."""

import gzip
import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import gramsweep
from gramsweep import bundled
from gramsweep.readers import read_rows
from gramsweep.sweep import loading

GRID = "[grid]\nd = 3\nm = 8\nn = 20\n"
FILE = 'inputs = { path = "X.npy" }\n[grid]\nm = 8\nn = 20\n'


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_plan_run_status_and_rerun(cli):
    assert "24 of 24" in cli("plan", "quickstart").stdout
    assert not contents(".")
    first = cli("run", "quickstart")
    assert first.returncode == 0, first.stderr
    assert "lambda_min_limit" in first.stdout
    assert "left" in first.stderr
    assert "24 done, 0 pending, 0 failed" in cli("status", "quickstart.zarr").stdout
    assert "8 cells computed, 24 already done" in cli("run", "quickstart", "--set", "grid.trials=4").stdout


def test_failed_cells_exit_1_and_are_retried(cli):
    Path("mine.py").write_text("def draw(rng, n, d): return open('flag') and rng.random((n, d))")
    Path("s.toml").write_text(GRID + 'distribution = ["uniform", "[b]"]\n[distributions."[b]"]\nsampler = "mine:draw"')
    failed = cli("run", "s.toml")
    assert (failed.returncode, "[b]" in failed.stdout) == (1, True)
    assert "FileNotFoundError" in cli("status", "s.zarr").stdout
    Path("flag").touch()
    assert "1 cells computed, 1 already done, 0 failed" in cli("run", "s.toml").stdout
    Path("mine.py").unlink()
    assert gramsweep.draw("s.zarr", distribution="[b]")[1].min() > 0


def test_a_cell_too_large_exits_2_with_one_message(cli):
    Path("s.toml").write_text(GRID)
    refused = cli("run", "s.toml", "--set", "grid.m=1e6")
    assert (refused.returncode, refused.stdout, len(refused.stderr.splitlines())) == (2, "", 1)
    assert "m=1,000,000" in refused.stderr
    assert not Path("s.zarr").exists()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("sead = 1\n" + GRID, "unknown key 'sead'. Did you mean 'seed'"),
        (GRID + "trails = 2", "grid: unknown key 'trails'. Did you mean 'trials'"),
        (GRID + "seed = 2", "belongs at the top"),
        (GRID.replace("d = 3", "d = 1"), "grid.d: 1 is out of range"),
        (GRID.replace("d = 3", "d = 2.5"), "not a whole number"),
        (GRID.replace("d = 3", "d = []"), "at least one"),
        (GRID.replace("d = 3\n", ""), "grid.d: this key is needed"),
        (GRID.replace("n = 20", "n = { start = 1, stop = 9, cuont = 3 }"), "Did you mean 'count'"),
        (GRID.replace("n = 20", "n = 1,000"), "not valid TOML"),
        (GRID + "trials = 4_000_000\ndegree = [1, 2]", "limit is 5,000,000"),
        ("delta = 1\n" + GRID, "delta: it should be less than 1"),
        ('inputs = "ortant"\n' + GRID, "Did you mean 'orthant'"),
        ('quantities = ["lamda_min"]\n' + GRID, "Did you mean 'lambda_min'"),
        (GRID + 'distribution = "unifrom"', "Did you mean 'uniform'"),
        (GRID + 'distribution = "matching"\ndegree = 2', "only for degree 1"),
        (GRID + 'distribution = "a"\n[distributions.a]\nsampler = "no_such:f"', "cannot import"),
        (GRID + 'distribution = "a"\n[distributions.a]\npath = "X.npy"', "has 10 rows, but n=20"),
        (FILE + 'distribution = "matching"', "use 'superposition'"),
        (FILE.replace("m = 8", "m = 11"), "more than the 10 rows"),
        (FILE.replace("X.npy", "zero.npy"), "row 4 of zero.npy.* all zeros"),
        (FILE.replace("X.npy", "nan.npy"), "row 4 of nan.npy.* NaN"),
        (FILE.replace("X.npy", "s.toml"), "cannot read s.toml"),
        (FILE.replace("X.npy", "data/mnist/train-images-idx3-ubyte.gz"), "download"),
    ],
)
def test_bad_input_names_its_cause_and_creates_nothing(text, words):
    for name, value in {"X": 1, "zero": 0, "nan": np.nan}.items():
        np.save(name, np.where(np.arange(10)[:, None] == 4, value, np.ones((10, 3))))
    Path("s.toml").write_text(text)
    with pytest.raises(gramsweep.InputError, match=words):
        gramsweep.run("s.toml")
    assert not Path("s.zarr").exists()


def test_changed_settings_are_refused_and_the_store_untouched():
    X = np.random.default_rng(0).standard_normal((10, 3))
    np.save("X.npy", X)
    Path("s.toml").write_text(FILE)
    gramsweep.run("s.toml")
    before = contents("s.zarr")
    changes = [{"seed": 1}, {"delta": 0.1}, {"subgradient": 1}, {"inputs": "sphere", "d": 3}]
    for change in [*changes, {"inputs": {"path": "X.npy", "shuffle": False}}]:
        with pytest.raises(gramsweep.InputError, match=next(iter(change))):
            gramsweep.run("s.toml", **change)
    with pytest.raises(gramsweep.InputError, match="GB"):
        gramsweep.run("s.toml", n=30, memory_limit="100MB")
    np.save("X.npy", X + 1e-12)
    with pytest.raises(gramsweep.InputError, match=r"content of inputs.path"):
        gramsweep.run("s.toml")
    with pytest.raises(gramsweep.InputError, match="has changed"):
        gramsweep.draw("s.zarr")
    assert contents("s.zarr") == before


@pytest.mark.parametrize("kind", ["file", "folder", "dataset"])
def test_a_store_that_holds_something_else_is_left_alone(kind):
    if kind == "dataset":
        xr.Dataset({"x": 1}).to_zarr("s", consolidated=False)
    else:
        path = Path("s" if kind == "file" else "s/notes.txt")
        path.parent.mkdir(exist_ok=True)
        path.write_text("precious")
    before = contents(".")
    with pytest.raises(gramsweep.InputError, match="not a gramsweep store"):
        gramsweep.run("quickstart", "s")
    assert contents(".") == before


def test_idx_and_npy_give_the_same_rows():
    images = np.random.default_rng(0).integers(0, 256, (5, 2, 3), np.uint8)
    idx = bytes([0, 0, 8, 3]) + np.array(images.shape, ">u4").tobytes() + images.tobytes()
    np.save("a.npy", np.asfortranarray(images))
    Path("b").write_bytes(idx)
    Path("c.gz").write_bytes(gzip.compress(idx))
    Path("d.npy.gz").write_bytes(gzip.compress(Path("a.npy").read_bytes()))
    for name in "a.npy", "b", "c.gz", "d.npy.gz":
        assert np.array_equal(read_rows(name), images.reshape(5, 6))
    Path("b").write_bytes(idx[:-1])
    with pytest.raises(gramsweep.InputError, match="promises 30 values but it holds 29"):
        read_rows("b")


def test_a_sweep_file_saved_on_windows_reads_the_same():
    Path("s.toml").write_text(GRID)
    clean = loading.load_spec("s.toml")
    Path("s.toml").write_text(GRID, encoding="utf-8-sig", newline="\r\n")
    assert loading.load_spec("s.toml") == clean


def test_geometric_ranges_are_rounded_sorted_and_unique():
    grid = {"d": [5, 2, 5], "m": 1e3, "n": {"start": 1, "stop": 10, "count": 7}}
    loaded = loading.load_spec({"grid": grid}).grid
    assert (loaded.d, loaded.m, loaded.n) == ([2, 5], [1000], [1, 2, 3, 5, 7, 10])


def test_bundled_workflows_are_valid_and_listed(cli):
    listing = cli("workflows").stdout
    for name in bundled.workflows():
        assert loading.load_spec(name).store == f"{name}.zarr"
        assert name in listing
    assert cli("workflows", "table2").stdout == bundled.workflows()["table2"].read_text()


def test_importing_loads_nothing_heavy():
    code = "import sys, gramsweep.cli; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
    code = "import sys, gramsweep.api.run, gramsweep.execute.driver; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_analyze_tells_a_network_from_one_of_its_matrices(cli):
    rng = np.random.default_rng(0)
    X, W, V = rng.standard_normal((9, 4)), rng.standard_normal((7, 4)), rng.standard_normal((2, 7))
    np.savetxt("my X.csv", np.c_[np.arange(9), X], delimiter=",", header="id,a,b,c,e", comments="")
    np.savez("net.npz", **{"fc1.kernel": W.T, "fc2.kernel": V.T})
    one_matrix = "analyze", "my X.csv", "net.npz", "--x-key", "a:e", "--w-key", "fc1.kernel", "--trials", 0
    assert "add --transpose" in cli(*one_matrix).stderr
    lines = cli(*one_matrix, "--transpose").stdout.splitlines()
    assert "not your network's NTK" in lines[0]
    assert lines[1].startswith("Left out: fc2.kernel")
    assert lines[4].startswith("X: columns a:e (9 × 4) of my X.csv")

    suggested = shlex.split(lines[3])[1:]
    slopes, values = X @ W.T > 0, np.maximum(X @ W.T, 0)
    G_n = (X @ X.T) * ((slopes * V[1]) @ (slopes * V[1]).T) + values @ values.T
    assert f"{np.linalg.norm(G_n, 2):.5g}" in cli(*suggested, "--outputs", 1).stdout
    found = json.loads(cli(*suggested, "--outputs", 1, "--layers", "fc1,fc2", "--json").stdout)
    np.testing.assert_allclose(found["eigenvalues"], np.linalg.eigvalsh(G_n)[::-1], atol=1e-12)
    assert "as in --activation relu" in cli(*suggested[:-2]).stderr


def test_analyze_fits_the_targets_in_a_table(cli):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((30, 3)), rng.choice([4, 6, 9], 30)
    for name, rows in ("train.csv", slice(20)), ("test.csv", slice(20, 30)):
        np.savetxt(name, np.c_[X, y][rows], delimiter=",", header="a,b,c,label", comments="")
    given = "analyze", "train.csv", "--x-key", "a:c", "--targets", "train.csv", "--targets-key", "label", "--trials", 0
    tested = *given, "--test", "test.csv", "--test-targets", "test.csv", "--ridge", 0.5, "--ridge", 0.1, "--rows", 15
    G, Y = gramsweep.gram_limit(X / np.linalg.norm(X, axis=1)[:, None]), 1.0 * (y[:, None] == [4, 6, 9])
    fits = [G[20:, :15] @ np.linalg.solve(G[:15, :15] + ridge * np.eye(15), Y[:15]) for ridge in (0.1, 0.5)]
    found = json.loads(cli(*tested, "--json").stdout)
    assert found["ridge"] == [0.1, 0.5]
    np.testing.assert_allclose(found["ridge_test_mse_limit"], [((f - Y[20:]) ** 2).sum() / 10 for f in fits])
    assert f"{found['ridge_test_mse_limit'][0]:.5g}" in cli(*tested).stdout
    assert "y: 3 classes." in cli(*given).stdout
    assert "--test-key picks from the file of --test" in cli(*given, "--test-key", "a:c").stderr
    assert "Give --test-targets too" in cli(*given, "--test", "test.csv").stderr
