"""Trained networks: the gradient certificate, the penalty's effect, and the paper's Figure 3 and Tables 1 and 3."""

import json
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from ..expressions import rounded
from ..sweep.datasets import SHORT_FORM
from ..sweep.targets import EXAMPLES
from .bands import band
from .lettering import AXIS_LABELS
from .panels import Panels
from .published import PUBLISHED
from .registry import Exhibit, figure
from .results import BAND, Results, paper
from .ticks import plain_ticks, set_xscale
from .tidy import each_value

_STEPS = "steps of SGD"


def _recipes(results: Results) -> dict[str, dict[str, Any]]:
    """The `train` table of each trained distribution. A value in one may be an expression."""
    records, names = results.record("distributions"), results["distribution"].values.tolist()
    return {name: records[name]["train"] for name in names if "train" in records.get(name, {})}


def _setting(results: Results, key: str) -> xr.DataArray:
    """A numeric `train` setting, over the dimensions that it depends on. It is NaN where it is not set."""
    found = xr.full_like(results["distribution"], np.nan, float)
    for name, train in _recipes(results).items():
        value = results.evaluate(train[key]) if isinstance(train[key], str) else train[key]
        found = found.where(found["distribution"] != name, np.nan if value is None else value)
    return rounded(found) if key in ("steps", "teacher") else found


def _at(values: xr.DataArray, rows: pd.DataFrame) -> np.ndarray:
    """An array's value at each row of a table."""
    values = values.isel({dim: 0 for dim in values.dims if dim not in rows})
    return values.sel({dim: xr.DataArray(rows[dim].to_numpy(), dims="row") for dim in values.dims}).values


def _has_targets(results: Results) -> xr.DataArray:
    """Where training takes its targets from the inputs' file, and so has no teacher."""
    laws = results.record("distributions")

    def has_targets(name: str, label: str) -> bool:
        record = laws.get(name, {})
        return "targets_checksum" in record.get(EXAMPLES + label, record if label == SHORT_FORM else {})

    return xr.apply_ufunc(has_targets, results["distribution"], results["inputs"], vectorize=True)


def _repeats(results: Results, experiment: str, variable: str, teacher: int) -> Results | None:
    """The cells that were trained as in one of the paper's experiments, whose teachers have the default size."""
    if (part := results.experiment(experiment, variable)) is None:
        return None
    alike = [name for name, train in _recipes(part).items() if not teacher or train["loss"] == "squared"]
    taught = (_setting(part, "teacher").fillna(teacher) == teacher) & ~_has_targets(part)
    return part.where(part["distribution"].isin(alike) & (taught if teacher else _has_targets(part)), variable)


def _means(results: Results, values: xr.DataArray) -> pd.DataFrame:
    draws = each_value(values)
    points = list(dict.fromkeys([*results.grid.differing(draws), "m", "n", "distribution"]))
    statistics = {"our mean": "mean", "our sd": "std", "trials": "size"}
    return draws.groupby(points, sort=False)["value"].agg(**statistics).reset_index()


def _beside_published(part: Results, experiment: str, variables: list[str], unit: float, caption: str) -> Exhibit:
    """Our means, as multiples of `unit`, beside those of a published table."""
    published = paper()[experiment]
    numbers = pd.concat(
        (_means(part, part[name] / unit).assign(variable=name) for name in variables), ignore_index=True
    )
    kinds = np.where(_at(_setting(part, "penalty"), numbers) > 0, "penalised", "plain")
    for column, suffix in ("published", ""), ("published sd", "_sd"):
        if variables[0] + suffix in published["plain"]:
            entries = zip(kinds, numbers["variable"], numbers["n"], strict=True)
            numbers[column] = [published[kind][name + suffix][published["n"].index(n)] for kind, name, n in entries]
    numbers.insert(0, "variable", numbers.pop("variable"))
    panels = Panels(part.grid, numbers[numbers["variable"] == variables[0]], ["n"], "distribution")
    for ax, rows in panels:
        for name, look, group in panels.coloured(rows):
            line = ax.errorbar(group["n"], group["our mean"], group["our sd"].fillna(0), **look, capsize=3)
            panels.key(f"{panels.colour_name(name)}, ours", line.lines[0])
            panels.key(
                f"{panels.colour_name(name)}, published", ax.plot(group["n"], group["published"], **look | PUBLISHED)[0]
            )
        ax.set(yscale="log" if unit == 1 else "linear", xticks=rows["n"].unique())
    drawn = panels.finish(AXIS_LABELS["n"], part.long_name(variables[0]) + ("" if unit == 1 else ", %"))
    caption += f" Ours are means over trials, with bars of one standard deviation.{panels.note}"
    return Exhibit(numbers, caption, drawn, numbers)


@figure("The paper's Table 1", when=lambda r: _repeats(r, "table1", "test_loss", 100), rank=0)
def table1(results: Results) -> Exhibit:
    part = _repeats(results, "table1", "test_loss", 100)
    assert part is not None
    steps = " or ".join(f"{count:,.0f}" for count in np.unique(_setting(part, "steps")))
    caption = (
        f"Losses with a teacher of 100 units. The paper took 300,000 steps, and these runs {steps}. It gives no m,"
        " batch size or first weights, on which the losses depend."
    )
    return _beside_published(part, "table1", part.among("test_loss", "train_loss"), 1, caption)


@figure("The paper's Table 3", when=lambda r: _repeats(r, "table3", "test_error", 0), rank=0)
def table3(results: Results) -> Exhibit:
    part = _repeats(results, "table3", "test_error", 0)
    assert part is not None
    caption = "Errors in per cent. The published ones are on MNIST, with no training settings or spread given."
    return _beside_published(part, "table3", part.among("test_error", "train_error"), 0.01, caption)


@figure("The paper's Figure 3", when=lambda r: _repeats(r, "figure3", "l2_discrepancy", 50), rank=0)
def figure3(results: Results) -> Exhibit:
    published, part = paper()["figure3"], results.experiment("figure3", "l2_discrepancy")
    assert part is not None
    numbers = _means(part, part["l2_discrepancy"] ** 2)
    trained = numbers["distribution"].isin(list(_recipes(part)))
    numbers["published"] = numbers["n"].map(dict(zip(published["n"], published["l2_squared"], strict=True)))[trained]
    panels = Panels(part.grid, numbers, ["n"], "distribution")
    for ax, rows in panels:
        for name, look, group in panels.coloured(rows):
            panels.key(panels.colour_name(name), ax.plot(group["n"], group["our mean"], **look)[0])
        stars = ax.plot(published["n"], published["l2_squared"], color="white", **PUBLISHED)
        panels.key("published, trained", stars[0], last=True)
        ax.set(xscale="log", yscale="log")
    caption = f"L2², as a mean over trials. The published values are read off a plot.{panels.note}"
    return Exhibit(numbers, caption, panels.finish(AXIS_LABELS["n"], "L2²"), numbers)


def _certificate_axes(results: Results, numbers: pd.DataFrame) -> tuple[str, str, list[str]]:
    """What to draw the loss against, what to colour, and the other axes inside a panel."""
    grid, recipes = results.grid, _recipes(results)
    varying, width = grid.varying(numbers), grid.dimension("n")
    lengths = [dim for dim in grid.parameters if dim in _setting(results, "steps").dims and dim in varying]
    others = {json.dumps(recipes[name] | {"steps": 0}) for name in numbers["distribution"].unique()}
    if len(others) == 1 and numbers.groupby("distribution")[_STEPS].nunique().max() == 1 < numbers[_STEPS].nunique():
        return _STEPS, width, ["distribution"]  # each length has a name
    x = next((dim for dim in (*lengths, width, *grid.parameters) if dim in varying), "n")
    return x, width if x != width and width in varying and "distribution" not in varying else "distribution", [x]


@figure("The gradient certificate", when=lambda r: r.has("bound_train_loss") and _recipes(r), rank=20)
def certificate(results: Results) -> Exhibit:
    numbers = results.spread(*results.among("train_loss", "bound_train_loss"))
    numbers[_STEPS] = _at(_setting(results, "steps"), numbers).astype(int)
    x, colour, within = _certificate_axes(results, numbers)
    panels, points = Panels(results.grid, numbers, within, colour), np.unique(numbers[x])
    for ax, rows in panels:
        set_xscale(ax, points, power_law=False)
        ax.set_yscale("log" if rows["median"].any() else "linear")
        for value, look, group in panels.coloured(rows):
            for name, curve in group.groupby("variable"):
                bound = name == "bound_train_loss"
                style: dict[str, Any] = {"linestyle": "--", "markerfacecolor": ax.get_facecolor()} if bound else {}
                line = band(ax, curve, x, **look | style)
                panels.key(f"{panels.colour_name(value)}, {'bound' if bound else 'loss'}", line)
        plain_ticks(ax.xaxis, points.tolist())
    caption = f"The training loss, and the bound m‖∂L/∂W‖²/(2n·λ_min) that its gradient gives. {BAND}{panels.note}"
    table = numbers if "steps" in numbers else numbers.rename(columns={_STEPS: "steps"})
    return Exhibit(table, caption, panels.finish(AXIS_LABELS[x], "training loss"))


def _pairs(results: Results) -> list[tuple[str, str]]:
    """Each penalised distribution with the one that differs from it only in having no penalty."""
    recipes = _recipes(results).items()
    return [(a, b) for a, train in recipes for b, plain in recipes if train != plain == train | {"penalty": 0}]


@figure("What the penalty changes", when=_pairs, rank=21)
def penalty(results: Results) -> Exhibit | None:
    parts = []
    for name in results.among("test_loss", "test_error", "regularizer", "lambda_min"):
        for penalised, plain in _pairs(results):
            draws = each_value(results[name].sel(distribution=penalised) - results[name].sel(distribution=plain))
            rows = draws.groupby(results.grid.columns(draws))["value"].agg(change="mean", sd="std", trials="size")
            parts.append(pd.concat({(name, penalised): rows}, names=["variable", "distribution"]).reset_index())
    if not any(map(len, parts)):
        return None
    numbers = pd.concat(filter(len, parts), ignore_index=True)
    reach = stats.t.ppf(0.975, numbers["trials"] - 1) * numbers.pop("sd") / np.sqrt(numbers["trials"])
    numbers = numbers.assign(low=numbers["change"] - reach, high=numbers["change"] + reach)
    verdicts = {"unknown": reach.isna(), "lower": numbers["high"] < 0, "higher": numbers["low"] > 0}
    numbers["verdict"] = np.select(list(verdicts.values()), list(verdicts), "within noise")
    caption = (
        "Penalised minus plain, on the same examples, first weights and batches: the mean over trials, and Student's"
        " 95% interval for it. One row in twenty leaves out zero by chance."
    )
    shown = ["variable", *results.grid.differing(numbers), "change", "low", "high", "trials", "verdict"]
    return Exhibit(numbers, caption, table=numbers[shown])
