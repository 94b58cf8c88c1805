"""No value leaves a store in silence."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import gramsweep
from gramsweep.store.folder import Folder
from running import run

SWEEP = {
    "quantities": ["lambda_min", "eigenvalues_limit"],
    "grid": {"d": 3, "m": 4, "n": [5, 9], "distribution": "mine"},
    "distributions": {"mine": {"sampler": "samplers:ragged"}},
}


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("also_gone", ["nothing", "*/zarr.json", "[a-z]*"])
def test_a_store_without_its_root_is_refused_untouched(also_gone):
    run(SWEEP, "s")
    for path in [Path("s/zarr.json"), *Path("s").glob(also_gone)]:
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    before = contents("s")
    with pytest.raises(gramsweep.InputError, match=r"zarr\.json is missing"):
        run(SWEEP, "s", seed=1)
    assert contents("s") == before


def test_a_store_that_was_killed_before_its_root_was_written_starts_afresh(monkeypatch):
    write = Folder.write
    with monkeypatch.context() as patch:
        patch.setattr(Folder, "write", lambda self, files: 1 / 0 if "zarr.json" in files else write(self, files))
        with pytest.raises(ZeroDivisionError):
            run(SWEEP, "s")
    assert run(SWEEP, "s", seed=1, m=6).status.all()


@pytest.mark.parametrize("name", ["lambda_min", "eigenvalues_limit"])
@pytest.mark.parametrize("n", [5, 7], ids=["resumed", "extended"])
def test_a_chunk_that_is_gone_shows_in_status_and_is_recomputed(cli, capsys, name, n):
    before = run(SWEEP, "s")
    next(Path("s", name).glob("c.*")).unlink()
    assert (
        f"0 done, 2 pending, 0 failed\ndue at the next run:\n  s: {name} to recompute in 2 cells"
        in cli("status", "s").stdout
    )
    after = run(SWEEP, "s", n=n)
    assert "a chunk is gone" in capsys.readouterr().err
    xr.testing.assert_equal(after.sel(n=before.n), before)


def test_values_lost_from_unfinished_cells_are_recomputed_too():
    run(SWEEP, "s")
    before = run(SWEEP, "s", n=5, quantities="lambda_max")
    next(Path("s/lambda_min").glob("0.*")).unlink()
    xr.testing.assert_equal(run(SWEEP, "s", n=5), before)


def test_a_chunk_that_has_gone_back_to_an_earlier_state_is_made_whole():
    run(SWEEP, "s", n=5, m=6)
    run(SWEEP, "s", n=9)
    chunk = next(Path("s/lambda_min").glob("0.*"))
    earlier, before = chunk.read_bytes(), run(SWEEP, "s", m=[4, 6])
    chunk.write_bytes(earlier)
    xr.testing.assert_equal(run(SWEEP, "s", n=9), before)


@pytest.mark.parametrize("good_reads", [0, 1])
@pytest.mark.parametrize("growth", [{"n": 7}, {"n": 9, "m": 6}], ids=["extension", "write"])
def test_a_chunk_that_stays_unreadable_stops_the_run_and_is_kept(monkeypatch, good_reads, growth):
    run(SWEEP, "s")
    before, read, count = run(SWEEP, "s", n=5, m=6), Folder.read, iter(range(10**6))

    def denying(self, key):
        return None if key.startswith("lambda_min/0") and next(count) >= good_reads else read(self, key)

    monkeypatch.setattr(Folder, "read", denying)
    with pytest.raises(OSError, match="does not read back"):
        run(SWEEP, "s", **growth)
    xr.testing.assert_equal(xr.open_zarr("s", chunks=None).lambda_min, before.lambda_min)


def test_values_follow_weights_that_had_to_be_made_again(capsys):
    sweep = SWEEP | {"distributions": {"mine": {"sampler": lambda rng, n, d: np.full((n, d), np.load("entry.npy"))}}}
    np.save("entry.npy", 1.0)
    run(sweep, "s", quantities="weight_norm")
    shutil.rmtree("s/_gramsweep/weights")
    with pytest.raises(gramsweep.InputError, match="is not"):  # its values still stand for it
        run(sweep | {"distributions": {"mine": {"sampler": lambda rng, n, d: np.ones((n, d))}}}, "s")
    np.save("entry.npy", 3**-0.5)
    ds = run(sweep, "s", quantities="weight_norm", n=5).squeeze()
    assert "their kept weights are gone" in capsys.readouterr().err
    assert ds.status.values.tolist() == [1, 1]
    assert ds.weight_norm.values == pytest.approx([5, 9])


def test_a_cell_whose_values_are_all_copied_still_gets_its_weights():
    for n in 5, 9:
        run(SWEEP, "s", quantities="coherence", n=n)
    assert gramsweep.draw("s", n=9)[1].shape == (9, 3)
