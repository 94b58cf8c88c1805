"""Reports of sweeps that have paths, parameters, several inputs or the user's own variables."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from exhibits import assert_legible, exhibit, keys, numbers, synthetic

import gramsweep
from gramsweep.report import trends
from gramsweep.report.results import Results
from gramsweep.sweep import spec


@pytest.fixture(scope="module")
def path():
    def trace(X):
        """Not the built-in of this name."""
        return X[:, 0].sum()

    grid = {"inputs": ["cube", "sphere"], "d": [8, 12], "ratio": [2, 2.01, 8], "m": "d**2 / 2", "n": "ratio * m / d"}
    quantities = ["lambda_min", "lambda_min_limit", "eigenvalues", "eigenvalues_limit", "deviation", "trace"]
    sweep = {"quantities": quantities, "variables": {"trace": {"function": trace}}, "grid": grid | {"trials": 2}}
    return gramsweep.run(sweep, store=False, workers=1)


def colours(figure):
    """By the words in the legend."""
    (legend,) = figure.legends
    return {text.get_text(): line.get_color() for text, line in zip(legend.texts, legend.legend_handles, strict=True)}


def test_a_path_is_drawn_as_curves(path):
    figures = gramsweep.figures(path)
    assert {name: figure.axes[0].get_xlabel() for name, figure in figures.items()} == {
        "proportional": "nd/m",
        "lambda_min": "ratio",
        "inputs": "inputs",
        "variable_trace": "dimension d",  # which is all that changes it
        "spectrum": "index of the eigenvalue",
        "deviation": "width n",
    }
    medians = path.lambda_min.sel(inputs="sphere", d=12).median("trial").squeeze()
    line = figures["proportional"].axes[1].lines[1]
    np.testing.assert_allclose(line.get_xydata().T, [[2, 2, 8], medians])  # rounding repeats a cell
    assert (line.get_linestyle(), keys(figures["proportional"])[:2]) == ("-", ["d = 8", "d = 12"])
    assert [ax.get_title() for ax in figures["lambda_min"].axes] == ["d = 8, m = 32", "d = 12, m = 72"]
    for name in "proportional", "inputs":
        assert_legible(figures[name])


def test_the_page_of_a_path(path):
    page = gramsweep.write_report(path[["trace", "status"]], "out").read_text(encoding="utf-8")
    for words in "G is the limit of Gₙ", "d**2 / 2: 32, 72", "cube, sphere", "Not the built-in", "variable_trace.pdf":
        assert words in page
    rows = pd.read_csv("out/medians.csv")
    assert rows["n"].tolist() == [round(row.ratio * row.m / row.d) for row in rows.itertuples()]


def test_what_holds_on_the_sphere_is_shown_for_it_alone(path):
    stairs = [
        any(line.get_drawstyle() == "steps-mid" for line in ax.lines) for ax in exhibit(path, "spectrum").figure.axes
    ]
    assert stairs == [False, False, True, True]
    ntk = synthetic(["cube", "sphere"], ["lambda_min_limit"], kernel=["ntk"], d=[4], m=[10, 20, 40])
    assert set(numbers(ntk, "separation")["inputs"]) == {"sphere"}
    assert exhibit(ntk.sel(inputs="cube"), "separation") is None


def test_the_papers_table_is_found_on_a_path():
    ds = synthetic(["sphere", "orthant"], ratio=[20_000, 25_000], d=[4, 5], m=[3000])
    ds = ds.assign_coords(n=(ds.ratio * ds.d).assign_attrs(expression="ratio * d"))
    cells = ds.lambda_min.sel(inputs="orthant")
    expected = {4: cells.sel(d=4, ratio=25_000).median(), 5: cells.sel(d=5, ratio=20_000).median()}
    assert numbers(ds, "table2").set_index("d")["our median"].to_dict() == expected


def test_a_named_dataset_with_targets_gets_the_papers_table_3():
    ds = synthetic(["sphere", "digits"], ["test_error"], penalty=[0, 1], d=[784], m=[60_000], n=[400])
    law = {
        "train": spec.Train().model_dump() | {"penalty": "10 * penalty"},
        "examples of digits": {"targets_checksum": "0"},
    }
    ds.attrs = {
        "distributions": json.dumps({"uniform": law}),
        "files": json.dumps({"datasets.digits": {}}),
    }
    table = numbers(ds, "table3")
    assert table["published"].tolist() == [3.08, 2.90]
    np.testing.assert_allclose(table["our mean"], 100 * ds.test_error.sel(inputs="digits").mean("trial").squeeze())


def test_training_along_its_parameters():
    train = {"steps": "steps", "rate": "slope / n", "teacher": 3}  # figures have a column `slope` of their own
    laws = {"plain": {"train": train}, "penalised": {"train": train | {"penalty": 0.1}}}
    grid = {"d": 4, "m": 8, "n": 10, "steps": [0, 10, 100], "slope": [0.1, 0.3], "distribution": [*laws], "trials": 2}
    sweep = {"quantities": ["bound_train_loss", "test_loss", "lambda_min"], "distributions": laws, "grid": grid}
    ds = gramsweep.run(sweep, store=False, workers=1)
    medians = ds.median("trial").sel(slope=0.3, distribution="plain").squeeze()
    for name, variable in ("test_loss_along_steps", "test_loss"), ("lambda_min_along_steps", "lambda_min"):
        line = gramsweep.figure(ds, name).axes[1].lines[0]
        np.testing.assert_allclose(line.get_xydata().T, [[0, 10, 100], medians[variable]])
    assert [ax.get_xlabel() for ax in gramsweep.figure(ds, "certificate").axes] == ["steps"] * 2
    changes = numbers(ds, "penalty").query("variable == 'test_loss'")
    assert changes["trials"].tolist() == [2] * 6  # no parameter's values are pooled


def test_a_label_keeps_its_colour():
    ds = synthetic(names=["lambda_min", "deviation"], d=[3], m=[5], n=[10, 20], distribution=["a", "b", "c"])
    ds.deviation.loc[{"distribution": "a"}] = np.nan
    every, some = (colours(gramsweep.figure(ds, name)) for name in ("lambda_min", "deviation"))
    assert list(some.values()) == [every["b"], every["c"]]


def test_a_users_variable_does_not_get_the_figure_of_its_namesake():
    ds = synthetic(names=["condition_number"], d=[3], m=[5], n=[10, 20])
    assert list(gramsweep.figures(ds)) == ["conditioning"]
    ds.condition_number.attrs["defined_by"] = "user"
    assert list(gramsweep.figures(ds)) == ["variable_condition_number"]


def test_a_table_has_every_row_or_else_a_summary():
    ds = synthetic(d=range(2, 22), m=[5], n=range(1, 21))
    assert len(exhibit(ds.sel(d=[2, 3, 4]), "medians").table) == 60
    made, medians = exhibit(ds, "medians"), ds.lambda_min.median("trial")
    (row,), least = made.table.to_dict("records"), medians.isel(medians.argmin(...))
    assert (row["points"], row["least"], row["greatest"]) == (400, least, medians.max())
    assert row["least at"] == f"d = {int(least.d)}, n = {int(least.n)}"
    assert len(made.numbers) == 400
    assert "400 points are too many" in made.caption


def test_the_manuals_new_figure_works_on_a_path(path):
    manual = (Path(__file__).parents[2] / "docs/reports.md").read_text(encoding="utf-8")
    code = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)[-1].replace("lambda_max", "lambda_min")
    names = vars(trends) | {"figure": lambda title, when: lambda function: function}  # so that it is not registered
    exec(code, names)
    line = names["lambda_min"](Results(path)).figure.axes[1].lines[0]
    assert (line.get_xdata().tolist(), line.get_linestyle()) == ([12, 12, 48], "-")
