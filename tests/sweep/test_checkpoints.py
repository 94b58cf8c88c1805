"""Users' networks as distributions, and parameters in paths."""

from pathlib import Path

import numpy as np
import pytest
import torch
import xarray as xr
from safetensors.torch import save_file

import gramsweep
import slow
import torch_models
from gramsweep import InputError
from gramsweep.execute import executor
from gramsweep.report.registry import entries
from gramsweep.report.results import Results
from running import PLACEMENTS, run
from torch_models import explicit_ntk

ROWS = np.random.default_rng(0).standard_normal((30, 6)) * 2
NAMES = ["lambda_min", "lambda_max", "lambda_min_limit", "deviation", "trace"]
TABLE = {"network": "e{epoch:02d}.safetensors", "reference": "e00.safetensors"}


def at_epoch(epoch, make=torch_models.mlp):
    torch.manual_seed(epoch)
    return make()


@pytest.fixture(autouse=True)
def _checkpoints(_in_scratch_folder):
    for epoch in range(4):
        save_file(at_epoch(epoch).state_dict(), f"e{epoch:02d}.safetensors")


def sweep(table=TABLE, quantities=NAMES, **grid):
    grid = {"m": [8, 20], "distribution": "net", "epoch": [0, 2], "kernel": "ntk", "activation": "relu"} | grid
    grid = {key: value for key, value in grid.items() if value is not None}
    inputs = {"path": ROWS, "normalize": False, "shuffle": False}
    return {"inputs": inputs, "quantities": quantities, "distributions": {"net": table}, "grid": grid}


def assert_right(cell, module, reference, tolerance=1e-9, **keywords):
    G_n, G = (explicit_ntk(ROWS[: cell.m.item()], network, **keywords) for network in (module, reference))
    low, top = np.linalg.eigvalsh(G_n)[[0, -1]]
    expected = low, top, np.linalg.eigvalsh(G)[0], np.linalg.norm(G_n - G, 2), G_n.trace()
    np.testing.assert_allclose([cell[name].item() for name in NAMES], expected, tolerance, 1e-12 * top)


@pytest.mark.parametrize("placement", PLACEMENTS)
def test_checkpoints_along_a_parameter(placement):
    ds = run(sweep(), "s", placement=placement)
    assert (ds.status == 1).all()
    assert "n" not in ds.coords
    for epoch, m in (0, 8), (2, 8), (2, 20):
        assert_right(ds.sel(epoch=epoch, m=m), at_epoch(epoch), at_epoch(0), 1e-6 if placement == "tiles" else 1e-9)
    drawn = gramsweep.draw("s", m=8, epoch=2)
    np.testing.assert_array_equal(drawn[0], ROWS[:8])
    assert drawn[1] is None


@pytest.mark.parametrize("workers", [None, 1])
def test_a_module_on_workers(workers):
    first, second = (at_epoch(epoch, torch_models.Residual) for epoch in (0, 1))
    table = {"network": second.state_dict(), "reference": first.state_dict(), "module": "torch_models:Residual"}
    ds = run(sweep(table | {"outputs": 1}, activation=None, epoch=None), False, workers=workers)
    assert_right(ds.sel(m=20), second, first, outputs=1)


def test_beside_drawn_networks():
    """It ignores n and depth, and serves its own d."""
    model = {"inputs": "sphere", "d": [5, 6], "m": 8, "distribution": ["gaussian", "net"], "kernel": ["first", "ntk"]}
    table = {
        key: value for key, value in sweep(quantities="all", n=[4, 9], depth=[1, 2], **model).items() if key != "inputs"
    }
    table["variables"] = {"width": {"function": lambda n: n}, "top": {"function": lambda G_n, epoch: G_n.max() + epoch}}
    run(table, "s", distribution="net", d=6, n=4)
    ds, fresh = run(table, "s"), run(table, False)
    xr.testing.assert_allclose(ds.sel(distribution=fresh.distribution), fresh, rtol=1e-9, atol=1e-11)
    assert (ds.status == 1).all()
    net, X = ds.sel(distribution="net"), gramsweep.draw("s", d=6, n=4, depth=1, distribution="net")[0]
    assert net.lambda_max.sel(d=5).isnull().all()
    for epoch in 0, 2:
        G_n = explicit_ntk(X, at_epoch(epoch), counts=lambda name: name.startswith("0."))
        cells = net.sel(d=6, kernel="first", epoch=epoch)
        np.testing.assert_allclose(*np.broadcast_arrays(cells.eigenvalues, slow.spectrum(G_n)), atol=1e-12)
        np.testing.assert_allclose(cells.top, G_n.max() + epoch)
    of_its_own = {name for name in net.data_vars if net[name].notnull().any()}
    assert {"deviation", "bound_weyl", "bound_closest_pair", "eigenvalues_limit"} <= of_its_own
    assert not {"gamma", "width", "singular_min", "l2_discrepancy", "bound_chernoff", "bound_hadamard"} & of_its_own
    assert not [name for name in of_its_own if name.startswith("paper")]
    assert not (net.bound_weyl > net.lambda_min).any()


def test_a_store_gains_epochs_and_refuses_a_changed_one():
    before = run(sweep(), "s")
    assert gramsweep.plan(sweep(epoch=[0, 1, 2]), "s").cells_to_do == 2
    after = run(sweep(epoch=[1, 3]), "s")
    xr.testing.assert_equal(after.sel(epoch=before.epoch), before)
    assert_right(after.sel(epoch=3, m=20), at_epoch(3), at_epoch(0))
    Path("e03.safetensors").replace("e02.safetensors")
    with pytest.raises(InputError, match=r'the content of its files at \{"epoch": 2\} differs'):
        run(sweep(), "s")
    with pytest.raises(InputError, match=r"distributions\.net is not what it was"):
        run(sweep(TABLE | {"outputs": "sum"}, epoch=1), "s")


def test_new_epochs_cannot_bring_another_reference():
    run(sweep(), "s")
    with pytest.raises(InputError, match="the content of its files of reference differs"):
        run(sweep(TABLE | {"reference": "e01.safetensors"}, epoch=3), "s")


def test_an_edited_module_is_refused_even_if_it_gave_only_g():
    def table(activation):
        def make():
            return torch.nn.Sequential(*(activation() if i % 2 else part for i, part in enumerate(torch_models.mlp())))

        return sweep(TABLE | {"module": make}, "lambda_min_limit")

    run(table(torch.nn.ReLU), "s")
    with pytest.raises(InputError, match="not the function that it was"):
        run(table(torch.nn.Tanh), "s")


def test_a_checkpoint_that_changes_during_the_run(monkeypatch):
    start = executor.Executor.run
    monkeypatch.setattr(
        executor.Executor, "run", lambda *given: Path("e03.safetensors").replace("e02.safetensors") and start(*given)
    )
    with pytest.raises(InputError, match=r"e02\.safetensors changed during the run"):
        run(sweep(), "s")


def test_lost_values_wait_for_their_checkpoints():
    before = run(sweep(), "s")
    next(Path("s/trace").glob("c.*")).unlink()
    assert run(sweep(epoch=0), "s").status.sel(m=8).values.ravel().tolist() == [1, 0]
    xr.testing.assert_allclose(run(sweep(), "s"), before)


def test_without_a_reference_there_is_no_g():
    with pytest.warns(UserWarning, match="that of `reference`"):
        ds = run(sweep({"network": TABLE["network"]}), False)
    assert ds.lambda_min.notnull().all()
    assert ds.deviation.isnull().all()


def test_names_and_single_matrices_in_paths():
    for name, W in ("adam", ROWS[:9]), ("sgd", ROWS[9:18]):
        np.save(f"{name}.npy", W.T)
    table = {
        "distributions": {"w": {"path": "{by}.npy", "transpose": True}, "one": {"path": "sgd.npy", "transpose": True}}
    }
    table["grid"] = {"d": 6, "m": 5, "n": [4, 9], "distribution": ["w", "one"], "by": "sgd"}
    run(table, "s")
    ds = run(table, "s", by=["adam", "sgd"], quantities="weight_norm")
    assert ds.weight_norm.sel(n=4, distribution="w").values.ravel().tolist() == pytest.approx(
        [np.linalg.norm(W, axis=1).sum() for W in (ROWS[9:13], ROWS[:4])]
    )
    assert ds.by.values.tolist() == ["sgd", "adam"]
    X, W = gramsweep.draw("s", n=4, distribution="w", by="adam")
    np.testing.assert_array_equal(W, ROWS[:4])
    np.testing.assert_array_equal(gramsweep.draw("s", n=9, distribution="one")[1], ROWS[9:18])
    np.testing.assert_allclose(
        ds.eigenvalues.sel(n=4, distribution="w", by="adam").squeeze(), slow.spectrum(slow.gram(X, W))
    )
    xr.testing.assert_equal(*(ds.lambda_min.sel(by="sgd", distribution=name, drop=True) for name in ("w", "one")))


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (sweep(kernel=None), r"needs grid\.kernel"),
        (sweep(activation=None), "do not say what lies between them"),
        (sweep() | {"inputs": {"path": ROWS}}, r"needs inputs\.normalize"),
        (sweep(epoch=None), r"network: \{epoch\} needs values of its own"),
        (sweep(epoch=[0, 7]), r"distributions\.net: e07\.safetensors does not exist"),
        (sweep(epoch=0.5), "cannot show 0.5"),
        (sweep(n=None, distribution=["net", "gaussian"]), r"grid\.n: this key is needed"),
        (sweep(TABLE | {"module": "torch_models:Residual"}), "has no place for it"),
        (
            sweep({"network": torch_models.Fourier().state_dict(), "module": torch_models.Fourier}, epoch=None),
            "at random",
        ),
        (sweep({"network": torch_models.cnn().state_dict(), "module": torch_models.cnn}, epoch=None), "flat rows"),
        (sweep(TABLE | {"outputs": "mean"}), 'give "trace", "sum" or the index'),
        (sweep({"network": torch_models.mlp()}, epoch=None), r"state_dict\(\)"),
        (sweep({"path": ROWS, "reference": "e00.safetensors"}, epoch=None), "reference goes with network"),
        (sweep() | {"inputs": {"path": ROWS[:, :4], "normalize": False}}, "takes 6 values, but the inputs have d=4"),
    ],
)
def test_refusals(table, words):
    with pytest.raises(InputError, match=words):
        gramsweep.plan(table)


def test_the_report_draws_the_drift_and_says_what_g_is():
    ds = run(sweep(quantities="all", epoch=[0, 1, 3], m=8), False)
    figures = gramsweep.figures(ds)
    assert "spectrum" in figures
    for figure, name in ("lambda_min", "lambda_min"), ("deviation_along_epoch", "deviation"):
        curves = [line.get_xydata()[-2:].tolist() for line in figures[figure].axes[0].lines]
        assert [[epoch, ds[name].sel(epoch=epoch).item()] for epoch in (1, 3)] in curves
    page = gramsweep.write_report(ds[["deviation"]], "out").read_text(encoding="utf-8")
    assert "the kernel of the checkpoint given as" in page
    assert "infinite width" not in page
    assert "uniform weights" not in page


def test_a_network_is_not_drawn_against_what_it_ignores():
    ds = run(sweep(distribution=["gaussian", "net"], n=[2, 4, 6, 8], m=[2, 4, 6, 8], depth=[1, 2], epoch=1), False)
    for name in "phase", "depth", "deviation":
        assert {*entries()[name].make(Results(ds)).numbers["distribution"]} == {"gaussian"}
