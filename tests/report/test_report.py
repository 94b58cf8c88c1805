import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from exhibits import assert_legible, numbers, synthetic
from typer.testing import CliRunner

import gramsweep
from gramsweep import bundled
from gramsweep.cli import app
from gramsweep.report.panels import MOST_PANELS
from gramsweep.report.registry import entries
from gramsweep.report.results import Results
from gramsweep.report.tidy import over_trials
from gramsweep.sweep import loading

ROOT = Path(__file__).parents[2]
ODD = "=<img src=x>$\\y$&"  # a formula, markup and broken TeX
SWEEP = {
    "quantities": ["eigenvalues", "eigenvalues_limit", "bounds", "rho", "gamma", "gamma_m"],
    "distributions": {ODD: {"sampler": "samplers:ragged"}},
    "grid": {"d": 5, "m": [8, 12, 20, 30], "n": [3, 12, 50, 200], "distribution": ["uniform", ODD], "trials": 5},
}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "<b>sweep.zarr"
    gramsweep.run(SWEEP, path, workers=1)
    return path


@pytest.fixture(scope="module")
def dataset(store):
    return xr.open_zarr(store).load()


@pytest.fixture(scope="module")
def folder(store):
    result = CliRunner().invoke(app, ["report", str(store), "--out", str(store.parent / "out")], catch_exceptions=False)
    return Path(result.stdout.strip()).parent


def test_a_store_gets_the_figures_that_it_can_fill(dataset, folder):
    drawn = {"phase", "lambda_min", "pairs", "spectrum", "gamma", "gamma_m", "lambda_min_limit", "deviation"}
    drawn |= {"l2_discrepancy", "rho"}
    expected = {f"{name}.{kind}" for name in drawn for kind in ("png", "pdf", "csv")}
    assert {path.name for path in folder.iterdir()} == expected | {"bounds.csv", "medians.csv", "index.html"}
    figures = gramsweep.figures(dataset.sel(m=30))
    assert set(figures) == drawn - {"phase", "gamma_m", "lambda_min_limit"}
    for figure in figures.values():
        assert_legible(figure)


def test_the_plot_and_its_csv_hold_the_stores_numbers(dataset, folder):
    values = dataset.lambda_min.sel(d=5, m=20, distribution="uniform")
    rows = pd.read_csv(folder / "lambda_min.csv").query(
        "variable == 'lambda_min' & m == 20 & distribution == 'uniform'"
    )
    expected = np.quantile(values, [0.5, 0.1, 0.9], axis=1)
    np.testing.assert_allclose(rows[["median", "low", "high"]].T, expected, rtol=1e-12)
    (ax,) = gramsweep.figure(dataset.sel(m=20, distribution="uniform"), "lambda_min").axes
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "log")
    np.testing.assert_allclose(ax.lines[0].get_ydata(), [np.nan, *expected[0, 1:]], rtol=1e-12)
    assert ax.lines[1].get_xdata().tolist() == [3]  # nd < m is marked as zero, not dropped


def test_quantiles_pass_over_missing_trials():
    rng = np.random.default_rng(0)
    values = np.where(rng.random((30, 7)) < 0.3, np.nan, rng.random((30, 7)))
    values[4] = np.nan
    found, values = over_trials(xr.DataArray(values, dims=["n", "trial"])), np.delete(values, 4, axis=0)
    assert 4 not in found["n"].values
    np.testing.assert_allclose(found[["median", "low", "high"]].T, np.nanquantile(values, [0.5, 0.1, 0.9], axis=1))


def test_slopes_and_ratios(dataset, folder):
    cells = dataset.sel(d=5, m=20)
    slope = np.polyfit(np.log(cells.n), np.log(cells.deviation.sel(distribution="uniform").median("trial")), 1)[0]
    rows = pd.read_csv(folder / "deviation.csv").query("variable == 'deviation' & m == 20 & distribution == 'uniform'")
    assert rows["slope"].tolist() == pytest.approx([slope] * 4)
    ratios = cells.lambda_min.sel(n=50, distribution=ODD) / cells.lambda_min.sel(n=50, distribution="uniform")
    (row,) = pd.read_csv(folder / "pairs.csv").query("variable == 'lambda_min' & m == 20 & n == 50").itertuples()
    assert (row.median, row.trials_above) == pytest.approx((np.median(ratios), int((ratios > 1).sum())))
    assert row.distribution == "'" + ODD


def test_the_staircase_repeats_each_eigenvalue_by_its_multiplicity(dataset, folder):
    gamma = dataset.gamma.values[0]
    counts = [(2 * order + 3) * (order + 2) * (order + 1) // 6 for order in range(len(gamma))]  # N(5, order)
    rows = pd.read_csv(folder / "spectrum.csv").query("variable == 'm_gamma' & m == 30")
    np.testing.assert_allclose(rows["median"], 30 * np.sort(np.repeat(gamma, counts))[::-1][:30], rtol=1e-12)
    assert "m_gamma" not in numbers(dataset.sel(m=8).assign_coords(inputs="orthant"), "spectrum")["variable"].values


def test_the_table_of_bounds_counts_failures(dataset):
    broken = dataset.copy(deep=True)
    broken.bound_frobenius[0, 0, 0, 0, :3] = 0
    table = numbers(broken, "bounds").set_index("bound")
    assert table.loc["bound_frobenius", ["cells", "held"]].tolist() == [160, 157]
    assert table.loc["bound_l2", "cells"] == 80  # it needs uniform weights
    assert table.loc["bound_weyl", "vacuous"] == (dataset.bound_weyl <= 0).sum()
    ratio = (dataset.paper_lemma12 / dataset.l2_discrepancy**2).median()
    assert table.loc["paper_lemma12", "median ratio"] == pytest.approx(float(ratio))


def test_a_store_with_holes():
    grid = {"d": 3, "m": [5, 9], "n": [4, 40], "trials": 2}
    gramsweep.run({"grid": grid}, "s.zarr", workers=1)
    gramsweep.run({"grid": grid | {"d": 6, "m": 9, "n": 100}}, "s.zarr", workers=1)
    page = gramsweep.write_report("s.zarr")
    assert page == Path("s-report/index.html")
    assert "10 cells done, 14 pending, 0 failed" in page.read_text(encoding="utf-8")
    assert len(pd.read_csv("s-report/medians.csv")) == 5
    for figure in gramsweep.figures("s.zarr").values():
        assert_legible(figure)
    nothing = xr.open_zarr("s.zarr").sel(d=6, m=5)
    assert "nothing to show" in gramsweep.write_report(nothing, "empty").read_text(encoding="utf-8")


def test_a_large_grid_stays_legible():
    names = [f"checkpoint_{step:06d}_of_a_run_with_a_long_name" for step in range(15)]
    large = synthetic(d=range(2, 22), m=range(10, 130, 10), n=2 ** np.arange(1, 20), distribution=names)
    exhibits = [entries()[name].make(Results(large)) for name in ("phase", "lambda_min", "pairs")]
    for exhibit in exhibits:
        assert_legible(exhibit.figure)
        assert "of 20 values of d" in exhibit.caption
        assert len(exhibit.figure.axes) <= MOST_PANELS + 1  # and a colour bar
    assert len(exhibits[1].numbers) == 20 * 12 * 19 * 15


def test_published_numbers_go_by_settings():
    grid = {"d": [5, 7, 9], "m": [3000], "n": [100, 100_000], "distribution": ["matching", "uniform"]}
    ours = synthetic("orthant", **grid)
    table = numbers(ours, "table2").set_index(["d", "distribution"])
    assert table["published"].to_dict() == {
        (5, "uniform"): 0.0015,
        (5, "matching"): 0.0017,
        (7, "uniform"): 0.0072,
        (7, "matching"): 0.0072,
    }
    assert table.loc[(7, "uniform"), "our highest"] == ours.lambda_min.sel(d=7, n=100_000, distribution="uniform").max()
    for other in synthetic("sphere", **grid), ours.sel(n=100), ours.assign_coords(degree=[2]):
        assert entries()["table2"].make(Results(other)) is None


@pytest.mark.parametrize("name", ["table2", "figure1", "figure2", "figure4"])
def test_each_reproduction_shows_its_experiment(name):
    sweep = loading.load_spec(bundled.workflows()[name])
    grid = sweep.grid.model_dump(exclude={"trials"}, exclude_unset=True)
    exhibit = entries()[name].make(Results(synthetic(sweep.inputs, sweep.quantities, **grid)))
    assert any("published" in column for column in exhibit.table)
    if exhibit.figure:
        assert_legible(exhibit.figure)


def test_refusals(dataset):
    Path("taken").touch()
    for call, cause in [
        (lambda: gramsweep.write_report("absent.zarr"), "no store"),
        (lambda: gramsweep.write_report(dataset, "taken"), "cannot write"),
        (lambda: gramsweep.figure(dataset, "spectra"), "Did you mean 'spectrum'"),
        (lambda: gramsweep.figure(dataset[["gamma_m"]], "phase"), "They give: gamma_m"),
        (lambda: gramsweep.figures(dataset.mean("trial")), "no 'trial' coordinate"),
    ]:
        with pytest.raises(gramsweep.InputError, match=cause):
            call()


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_the_page_in_a_browser(folder):
    from playwright.sync_api import sync_playwright

    alone = Path(shutil.copy(folder / "index.html", "alone.html")).absolute().as_uri()
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.goto(alone)
        assert ([url for url in requests if not url.startswith("data:")], errors) == ([alone], [])
        widths = page.evaluate("[...document.images].map(image => image.alt && image.naturalWidth)")
        assert len(widths) == len(list(folder.glob("*.png")))
        assert min(widths) > 500
        assert page.inner_text("h1") == "<b>sweep"
        assert page.inner_text("#cells") == "160 cells, all done."
        assert all(ODD in page.inner_text(part) for part in ("#reference", "#medians table"))
        page.click("nav >> text=How tight the bounds are")
        assert abs(page.locator("#bounds").bounding_box()["y"]) < 1
        for width in 360, 1280:
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        page.goto((folder / "index.html").as_uri())
        links = page.evaluate("[...document.querySelectorAll('.files a')].map(link => link.href)")
    linked = {Path(url2pathname(urlparse(link).path)) for link in links}
    assert linked == set(folder.iterdir()) - {folder / "index.html"}


def test_running_a_sweep_loads_no_plotting():
    code = "import sys, gramsweep.cli, gramsweep.report.summary, gramsweep.api.run, gramsweep.execute.tasks;"
    code += "print(*{'pandas', 'matplotlib', 'pyarrow'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"


@pytest.mark.filterwarnings("ignore:G is NaN")
def test_a_limit_that_one_distribution_lacks_is_not_drawn_as_shared():
    grid = {"d": 3, "m": 4, "n": [4, 8], "kernel": "ntk", "distribution": ["gaussian", "uniform"], "bias": 0.1}
    (ax,) = gramsweep.figure(gramsweep.run({"grid": grid}), "lambda_min").axes
    dashed, solid = ([line.get_color() for line in ax.lines if line.get_linestyle() == style] for style in ("--", "-"))
    assert dashed == solid[:1]


def test_a_probability_just_below_one_is_not_shown_as_one():
    gramsweep.run({"grid": {"d": 3, "m": 5, "n": 9}, "quantities": ["bound_certified", "paper_lemma6"]}, "sure.zarr")
    assert ">0.999999<" in Path(gramsweep.write_report("sure.zarr")).read_text(encoding="utf-8")
