"""What Python callers have beyond the command."""

import os
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import gramsweep
from gramsweep import InputError
from gramsweep.sweep import study
from gramsweep.sweep.models import OwnFunctions

SWEEP = {"grid": {"d": [3, 4], "m": 6, "n": [5, 9], "trials": 2}}


def sampled(shift):
    sampler = {"sampler": lambda rng, n, d: rng.standard_normal((n, d)) + shift}
    return {"grid": SWEEP["grid"] | {"distribution": "mine"}, "distributions": {"mine": sampler}}


@pytest.mark.parametrize("workers", [None, 1])
def test_without_a_store(workers):
    found = gramsweep.run(sampled(1), store=False, workers=workers)
    assert os.listdir() == []
    xr.testing.assert_allclose(found, gramsweep.run(sampled(1)), rtol=1e-12)
    assert gramsweep.run(SWEEP, store=False, d=5).d == [5]  # and it does not look at the one that is there


def test_plan_gives_what_the_command_prints(cli):
    Path("s.toml").write_text("[grid]\nd = [3, 4]\nm = 6\nn = [5, 9]")
    gramsweep.run("s.toml", d=3)
    found = gramsweep.plan("s.toml", workers=1)
    assert (found.cells, found.cells_to_do, found.workers) == (4, 2, 1)
    assert f"{found}\n" == cli("plan", "s.toml", "--workers", 1).stdout
    assert gramsweep.plan("s.toml", d=3).seconds == 0
    assert gramsweep.plan("s.toml", store=False).cells_to_do == 4


def test_run_says_when_the_store_holds_other_cells(capsys):
    gramsweep.run(SWEEP)
    assert "also holds" not in capsys.readouterr().err
    gramsweep.run(SWEEP, d=3)
    assert "sweep.zarr also holds 4 cells" in capsys.readouterr().err


def test_an_edited_sampler_is_refused():
    before = gramsweep.run(sampled(1))
    with pytest.raises(InputError, match=r"distributions\.mine is not the function that it was"):
        gramsweep.run(sampled(2), n=7)
    xr.testing.assert_equal(gramsweep.run(sampled(1), n=7).sel(n=before.n), before)


@pytest.mark.parametrize("axis", ["distribution", "kernel"])
def test_a_function_that_only_failed_may_be_mended(axis):
    def sweep(factor):
        if axis == "kernel":
            table = {"function": lambda X, Y: factor * np.exp(X @ Y.T)}
        else:
            table = {"sampler": lambda rng, n, d: factor * rng.standard_normal((n, d))}
        quantities = ["coherence", "lambda_max", "lambda_max_limit"]
        return {"quantities": quantities, "grid": SWEEP["grid"] | {axis: "mine"}, f"{axis}s": {"mine": table}}

    with pytest.warns(UserWarning, match=r"failed|will be NaN"):
        gramsweep.run(sweep(np.nan))
    assert (gramsweep.run(sweep(1)).status == 1).all()
    with pytest.raises(InputError, match="not the function that it was"):
        gramsweep.run(sweep(2))


def test_a_store_that_knows_a_sampler_by_name_alone_takes_its_digest(monkeypatch):
    with monkeypatch.context() as patch:  # as the first release wrote it
        patch.setattr(study, "own_functions", lambda spec: OwnFunctions({}, {}, {}))
        before = gramsweep.run(sampled(1))
    assert before.format_version == 1
    xr.testing.assert_equal(gramsweep.run(sampled(1), n=7).sel(n=before.n), before)
    with pytest.raises(InputError, match="not the function that it was"):
        gramsweep.run(sampled(2))


def test_a_nan_that_a_kernel_gave_counts_as_its_result():
    grid = {"d": 3, "m": 6, "kernel": "mine", "distribution": "gaussian"}
    singular, other = ({"mine": {"function": f}} for f in (lambda X, Y: X @ Y.T, lambda X, Y: np.exp(X @ Y.T)))
    assert gramsweep.run({"grid": grid}, kernels=singular, quantities="condition_number_limit").status == 1
    gramsweep.run({"grid": grid}, kernel="ntk", quantities="lambda_min_limit")  # so that its cell is pending
    with pytest.raises(InputError, match="not the function that it was"):
        gramsweep.run({"grid": grid}, kernels=other)
