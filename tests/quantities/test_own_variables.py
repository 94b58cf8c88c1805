"""Users' own variables."""

import sys
from functools import partial
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
import xarray as xr
from distributed import Client

import gramsweep
import slow
from gramsweep import InputError
from running import PLACEMENTS, run

GRID = {"d": 4, "m": [3, 12], "n": [5, 40]}


def gap(eigenvalues):
    """The distance between
    the two largest."""
    return eigenvalues[0] - eigenvalues[1]


def sweep(grid=GRID, quantities=None, **functions):
    variables = {name: {"function": function} for name, function in functions.items()}
    return {"quantities": quantities or ["lambda_max", *functions], "variables": variables, "grid": grid}


@pytest.mark.parametrize("placement", PLACEMENTS[:2])
def test_what_a_function_is_given(placement, device):
    def error(G_n, G, X, W, m, n, distribution, inputs, trace, unused=2.0):
        assert (X.shape, W.shape, distribution, inputs, unused) == ((m, 4), (n, 4), "uniform", "sphere", 2.0)
        return abs(G_n - slow.gram(X, W)).max() + abs(G - slow.limit(X)).max() + abs(trace - G_n.trace())

    def over(gap, by, n):
        return gap / by / n

    ds = run(sweep(error=error, gap=gap, over=partial(over, by=2)), "s", placement=placement, device=device)
    assert ds.error.max() < 1e-13
    spectrum = slow.spectrum(slow.gram(*gramsweep.draw("s", m=12, n=40)))
    assert ds.gap.sel(m=12, n=40) == pytest.approx(spectrum[0] - spectrum[1])
    xr.testing.assert_allclose(ds.over, ds.gap / 2 / ds.n)
    assert ds.gap.description == "The distance between the two largest."


def test_on_tiles():
    ds = run(sweep(twice=lambda lambda_max: 2 * lambda_max), False, placement="tiles")
    xr.testing.assert_equal(ds.twice, 2 * ds.lambda_max)
    with pytest.raises(InputError, match=r"corner would need .*quantities = \[\"lambda_max\"\]"):
        run(sweep(corner=lambda G_n: G_n[0, 0]), False, placement="tiles")


@pytest.mark.parametrize("name", ["G_n", "G", "X", "W", "eigenvalues_limit"])
def test_arrays_cannot_be_changed(name):
    with pytest.warns(UserWarning, match="read-only"):
        ds = run(sweep(vandal=eval(f"lambda {name}: {name}.fill(0)")), False)
    xr.testing.assert_equal(ds.lambda_max, run(sweep(), False).lambda_max)


def test_a_typo_fails_its_cells_and_can_be_mended(cli):
    Path("s.toml").write_text(
        'quantities = ["lambda_max", "gap"]\nvariables.gap.function = "mine:gap"\n[grid]\nd = 4\nm = [3, 12]\nn = 5'
    )
    Path("mine.py").write_text("def gap(eigenvalues, m):\n    return eigenvalues[0] if m == 3 else eigenvalus[0]")
    failed = cli("run", "s.toml")
    assert failed.returncode == 1
    assert "1 failed: in variables.gap: NameError: name 'eigenvalus' is not defined" in failed.stderr
    assert xr.open_zarr("s.zarr").lambda_max.notnull().all()
    Path("mine.py").write_text("def gap(eigenvalues):\n    return eigenvalues[0] - eigenvalues[1]")
    mended = cli("run", "s.toml", "--workers", 1)
    assert mended.returncode == 0
    assert "gap to recompute in 1 cells: its function, one that it needs, or its ridges changed" in mended.stderr
    np.testing.assert_allclose(xr.open_zarr("s.zarr").gap, run(sweep(gap=gap), False, n=5).gap)


def test_an_edit_reaches_every_cell_and_what_rests_on_it(capsys):
    def table(factor):
        return sweep(base=lambda m: factor * m, twice=lambda base: 2 * base, other=lambda n: n)

    run(table(1), "s")
    run(table(1), "s")
    assert "edited" not in capsys.readouterr().err
    assert "base, twice to recompute in 4 cells" in gramsweep.plan(table(3), "s").findings[0]
    ds = run(table(3), "s", m=3, n=5, quantities="lambda_max")
    assert (ds.twice == 6 * ds.m).all()
    assert (ds.status == 1).all()


def test_a_variable_that_is_not_defined_is_left_alone(cli):
    before = run(sweep(gap=gap), "s")
    after = run(sweep(), "s", n=[5, 7], inputs=["sphere", "cube"])
    assert (after.status.sel(n=[5, 7]) == 1).all()
    xr.testing.assert_equal(after.gap.sel(n=before.n, inputs="sphere"), before.gap)
    assert after.gap.sel(n=7).isnull().all()
    assert cli("status", "s").stdout == "s: 10 done, 2 pending, 0 failed\n"
    assert run(sweep(gap=gap), "s", n=7).gap.sel(n=7, inputs="sphere").notnull().all()


def test_it_is_among_the_defaults_and_in_all():
    table = {key: value for key, value in sweep(gap=gap).items() if key != "quantities"}
    assert {"gap", "deviation"} <= {*gramsweep.plan(table).quantities}
    assert "gap" in gramsweep.plan(table, quantities="all").quantities
    assert "gap" not in gramsweep.plan(table, quantities="deviation").quantities


def test_it_shadows_a_later_built_in_variable():
    table = sweep(quantities=["trace", "effective_rank", "half"], trace=lambda m: -m, half=lambda trace: trace / 2)
    ds = run(table, "s")
    assert (ds.half == -ds.m / 2).all()
    assert (ds.effective_rank >= 1).all()
    with pytest.warns(UserWarning, match="trace is not the built-in one"):
        xr.testing.assert_equal(run(sweep(quantities="trace"), "s").trace, ds.trace)
    with pytest.raises(InputError, match="has a built-in variable called 'effective_rank'"):
        run(sweep(effective_rank=gap), "s")


def test_a_cell_without_g_n_is_nan():
    grid = GRID | {"kernel": ["ntk", "own"], "distribution": "gaussian"}
    ds = run(sweep(grid, gap=gap), False, kernels={"own": {"function": lambda X, Y: X @ Y.T}})
    assert (ds.status == 1).all()
    assert ds.gap.isnull().all(["m", "n"]).values.ravel().tolist() == [False, True]


def test_two_versions_share_a_cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "n_workers": 1, "threads_per_worker": 1}
    with Client(**options) as client:
        for factor in 2, 3, 2:
            ds = gramsweep.run(sweep(own=lambda G_n, by=factor: by * np.linalg.norm(G_n, 2)), False, client)
            xr.testing.assert_allclose(ds.own, factor * ds.lambda_max)


@pytest.mark.parametrize("value", [None, "1", [1, 2], 1j])
def test_it_must_return_a_number(value):
    with pytest.warns(UserWarning, match="in variables.own: TypeError: it must return one real number"):
        run(sweep(own=lambda: value), False)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (sweep(own=lambda eigenvalus: 0), r"variables\.own: .*Did you mean 'eigenvalues'"),
        (sweep(a=lambda b: 0, b=lambda a: 0), "a → b → a"),
        (sweep(lambda_min=gap), "taken by a variable"),
        (sweep(status=gap), "taken by a variable"),
        (sweep(G=gap), "keyword"),
        (sweep(**{"../gap": gap}), "must start with a letter"),
        (sweep(GRID | {"n": "k", "k": 3}, k=gap), "taken"),
        (sweep({"d": 4, "m": 3}, ["gap"], gap=gap), r"grid\.n: this key is needed for gap"),
        (sweep(own="absent:gap"), "cannot import variable"),
    ],
)
def test_refusals(table, words):
    with pytest.raises(InputError, match=words):
        gramsweep.plan(table)


def test_an_edit_that_needs_widths_is_refused_without_them():
    grid, names = {"d": 4, "m": 3}, ["lambda_min_limit"]
    run(sweep(grid, [*names, "own"], own=lambda G: G.max()), "s")
    with pytest.raises(InputError, match=r"grid\.n: this key is needed for own"):
        run(sweep(grid, names, own=lambda lambda_min: lambda_min), "s")


class Multiple:
    def __init__(self, factor):
        self.factor = factor

    def __call__(self, m):
        return self.factor * m


def test_the_function_that_is_given_is_the_one_that_is_called():
    changed = Multiple(1)
    run(sweep(own=changed), False)
    changed.factor = 100
    ds = run(sweep(own=Multiple(1)), False)
    assert (ds.own == ds.m).all()


def test_a_parameter_stays_while_a_variable_reads_it():
    table = sweep(GRID | {"rate": [0.01, 0.1], "distribution": ["uniform", "t"]}, own=lambda rate=1.0: rate)
    table["distributions"] = {"t": {"train": {"steps": 1, "rate": "rate"}}}
    before = run(table, "s")
    xr.testing.assert_equal(run(table, "s", distribution="uniform"), before)
    assert (before.own == before.rate).all()


def test_it_is_computed_once_for_cells_that_agree_on_what_it_needs(capsys):
    run(sweep(own=lambda G: print("called") or 0), False)
    assert capsys.readouterr().out.count("called") == len(GRID["m"])


@pytest.mark.parametrize("inputs", ["sphere", np.eye(4)])
def test_a_function_that_workers_cannot_load_fails_its_cells(monkeypatch, inputs):
    module = ModuleType("only_here")
    exec("def own(m): return m", vars(module))
    monkeypatch.setitem(sys.modules, "only_here", module)
    with pytest.warns(UserWarning, match="No module named 'only_here'"):
        run(sweep({"d": 4, "m": 3, "n": 5}, own=module.own), False, workers=1, inputs=inputs)


def test_lazy_imports_and_annotations_for_type_checkers_reach_the_workers():
    Path("modern.py").write_text(
        "lazy import statistics\ndef helper(values: Unknown): return statistics.median(values)\n"
        "def middle(eigenvalues: Unknown): return helper(eigenvalues)\n"
    )
    sweep = {"grid": {"d": 3, "m": 5, "n": 9}, "variables": {"middle": {"function": "modern:middle"}}}
    found = run(sweep, False, workers=1)
    assert found.middle == found.eigenvalues.median()
