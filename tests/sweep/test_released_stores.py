"""Stores that gramsweep 0.1.0 wrote, faults and all, are put right by the next run and otherwise left as they are."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import gramsweep
import slow
from gramsweep.errors import TooLarge
from gramsweep.schedule import fit as fitting
from gramsweep.store.folder import Folder
from released import EXPOSED, OUTDATED, SCALED
from running import run

REDEFINED = ["regularizer", "bound_weyl", "train_error", "bound_test_loss", "paper_lemma6", "paper_lemma12"]
ONE_CELL = {"m": 6, "degree": 1, "distribution": "uniform"}


@pytest.fixture(autouse=True)
def _unpacked(_in_scratch_folder):
    shutil.unpack_archive(Path(__file__).parents[1] / "fixtures" / "released.zip")


def opened(store):
    return xr.open_zarr(store, chunks=None).load()


def assert_current(found, fresh):
    """Weights that were trained on another CPU differ, and so do their values."""
    found, fresh = (ds.drop_sel(distribution="taught") for ds in (found, fresh))
    xr.testing.assert_allclose(found, fresh[list(found.data_vars)], rtol=1e-10, atol=1e-12)


def test_exposed_cells_are_rechecked_once_and_only_wrong_values_change(capsys):
    before, wrong = opened("exposed.zarr"), {"n": 10**6, "distribution": "uniform"}
    assert before.lambda_min.sel(wrong).item() == pytest.approx(0.00331553, rel=1e-5)
    after = run(EXPOSED, "exposed.zarr", n=3 * 10**6, distribution="matching")
    assert after.lambda_min.sel(wrong).item() == pytest.approx(0.00291368, rel=1e-5)
    for name in EXPOSED["quantities"]:
        assert (after[name] != before[name]).sum() == (after[name] != before[name]).sel(wrong) == 1
    assert after.status.all()
    said = capsys.readouterr().err
    assert "to recheck in 2 cells" in said
    assert "overwritten: lambda_max in 1 cells, lambda_min in 1 cells" in said
    xr.testing.assert_identical(run(EXPOSED, "exposed.zarr"), after)
    assert not capsys.readouterr().err


def test_a_run_of_one_cell_brings_every_definition_up_to_date(capsys):
    before = opened("outdated.zarr")
    after = run({"quantities": "lambda_min", "grid": {"d": 5, "n": 30} | ONE_CELL}, "outdated.zarr")
    assert "regularizer to recompute in 6 cells" in capsys.readouterr().err
    fresh = run(OUTDATED, "fresh.zarr")
    assert_current(after, fresh)
    assert after.status.all()
    assert after.regularizer.attrs == fresh.regularizer.attrs
    kept = [name for name in before.data_vars if name.removesuffix("_probability") not in REDEFINED]
    xr.testing.assert_equal(after[kept], before[kept])
    xr.testing.assert_equal(after.regularizer.sel(degree=1), before.regularizer.sel(degree=1))
    taught, was = (ds.sel(distribution="taught", m=40) for ds in (after, before))
    assert (taught.bound_test_loss > was.bound_test_loss).all()
    assert (taught.train_error != was.train_error).all()


def test_cells_whose_file_is_absent_wait_for_it(cli):
    before = opened("outdated.zarr")
    assert "bound_weyl to recompute in 16 cells" in cli("status", "outdated.zarr").stdout
    Path("W.npy").rename("moved.npy")
    after = run(OUTDATED, "outdated.zarr", **ONE_CELL)
    assert (after.status == (after.distribution != "file")).all()
    waiting, was = after.sel(distribution="file"), before.sel(distribution="file")
    assert waiting.bound_weyl.isnull().all()
    assert (waiting.regularizer.isnull() == (waiting.degree == 2)).all()
    xr.testing.assert_equal(waiting.eigenvalues, was.eigenvalues)
    Path("moved.npy").rename("W.npy")
    assert_current(run(OUTDATED, "outdated.zarr", **ONE_CELL), run(OUTDATED, "f"))


def test_cells_too_large_for_these_workers_wait_for_others(monkeypatch, capsys):
    fit = fitting.fit

    def small(problem, jobs, capacity):
        if any(cell.m > 6 for job in jobs for cell in job.family.cells):
            raise TooLarge("too large")
        return fit(problem, jobs, capacity)

    monkeypatch.setattr(fitting, "fit", small)
    with pytest.raises(TooLarge):
        run(OUTDATED, "outdated.zarr")
    after = run(OUTDATED, "outdated.zarr", **ONE_CELL)
    assert (after.status == (after.m == 6)).all()
    assert "8 cells to recompute or recheck were out of this run's reach" in capsys.readouterr().err


def test_tiles_can_bring_the_bounds_up_to_date_too():
    after = run(OUTDATED, "outdated.zarr", placement="tiles", **ONE_CELL)
    fresh = run(OUTDATED, False, quantities=["bound_weyl", "lambda_min_limit", "deviation"])
    assert after.status.all()
    gap = abs(after.bound_weyl - fresh.bound_weyl).drop_sel(distribution="taught")
    assert (gap <= 0.01 * fresh.lambda_min_limit + 1e-6 * fresh.deviation).all()


def test_figures_of_a_store_that_is_due_corrections_say_so(capsys):
    assert gramsweep.figure("exposed.zarr", "lambda_min").axes
    assert "Run its sweep again before you rely on these figures" in capsys.readouterr().err


def test_values_at_an_extreme_scale_are_recomputed():
    before, at = opened("scaled.zarr"), {"degree": 20, "distribution": "tiny"}
    after = run(SCALED, "scaled.zarr", distribution="uniform")
    X, W = gramsweep.draw("scaled.zarr", **at)
    expected = np.linalg.norm(slow.gram(X, 1e5 * W, 20) - gramsweep.gram_limit(X, 20), 2)
    assert 1e190 * after.deviation.sel(at).item() == pytest.approx(expected, rel=1e-11)
    assert before.deviation.sel(at) < after.deviation.sel(at) / 10
    for others in {"degree": 1}, {"distribution": "uniform"}:
        xr.testing.assert_equal(after.sel(others), before.sel(others))


@pytest.mark.parametrize("writes", range(3, 56, 10))
def test_an_interrupted_correction_never_mixes_definitions(monkeypatch, writes):
    before, write, count = opened("outdated.zarr"), Folder.write, iter(range(10**6))

    def failing(self, files):
        for key, data in files.items():
            if next(count) >= writes:
                raise OSError("no space left")
            write(self, {key: data})

    with monkeypatch.context() as patch, pytest.raises(OSError, match="no space"):  # noqa: PT012
        patch.setattr(Folder, "write", failing)
        run(OUTDATED, "outdated.zarr")
    seen = opened("outdated.zarr")
    after = run(OUTDATED, "outdated.zarr", **ONE_CELL)
    assert_current(after, run(OUTDATED, "fresh.zarr"))
    if not seen.identical(before):
        for name in REDEFINED:
            assert ((seen[name] == after[name]) | np.isnan(seen[name])).all()
        xr.testing.assert_equal(seen.lambda_min, before.lambda_min)


def test_a_store_with_a_sampler_extends_along_inputs_and_keeps_its_weights():
    cell = {"m": 40, "degree": 1, "distribution": "taught"}
    before, trained = opened("outdated.zarr"), gramsweep.draw("outdated.zarr", **cell)[1]
    more = {"inputs": ["sphere", "cube"], "n": [20, 30]}
    after, fresh = (run(OUTDATED, store, **more) for store in ("outdated.zarr", "fresh.zarr"))
    assert after.status.all()
    assert_current(after, fresh)
    xr.testing.assert_equal(after.lambda_min.sel(inputs="sphere", n=before.n), before.lambda_min)
    np.testing.assert_array_equal(gramsweep.draw("outdated.zarr", inputs="sphere", n=30, **cell)[1], trained)
