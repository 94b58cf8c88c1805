"""Trained networks: the gradient certificate, the penalty's effect, and the paper's Figure 3 and Tables 1 and 3."""

import json
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from .panels import Panels, varying
from .published import PUBLISHED, trial_rows
from .registry import Exhibit, figure
from .results import BAND, Results, paper
from .style import AXIS_LABELS, label


def _recipes(results: Results) -> dict[str, dict[str, Any]]:
    """The `train` table of each trained distribution. Its teacher is 0 if the targets came from a file."""
    records = json.loads(results.dataset.attrs.get("distributions", "{}"))
    return {
        name: record["train"] | ({"teacher": 0} if "targets_checksum" in record else {})
        for name in results["distribution"].values.tolist()
        if "train" in (record := records.get(name, {}))
    }


def _repeats(results: Results, experiment: str, variable: str, teacher: int) -> Results | None:
    """The cells that were trained as in one of the paper's experiments, whose teachers have the default size."""
    part, recipes = results.experiment(experiment, variable), _recipes(results)
    alike = [
        name
        for name, train in recipes.items()
        if not teacher or (train["teacher"] in (teacher, None) and train["loss"] == "squared")
        if teacher or train["teacher"] == 0
    ]
    if part is None or not alike:
        return None
    part = Results(part.dataset.sel(distribution=alike))
    return part if part.has(variable) else None


def _means(values: xr.DataArray) -> pd.DataFrame:
    draws = trial_rows(values).groupby(["m", "n", "distribution"], sort=False)["value"]
    return draws.agg(**{"our mean": "mean", "our sd": "std", "trials": "size"}).reset_index()


def _beside_published(part: Results, experiment: str, variables: list[str], unit: float, caption: str) -> Exhibit:
    """Our means, as multiples of `unit`, beside those of a published table."""
    published, recipes = paper()[experiment], _recipes(part)
    numbers = pd.concat((_means(part[name] / unit).assign(variable=name) for name in variables), ignore_index=True)
    kinds = ["penalised" if recipes[name]["penalty"] else "plain" for name in numbers["distribution"]]
    for column, suffix in ("published", ""), ("published sd", "_sd"):
        if variables[0] + suffix in published["plain"]:
            entries = zip(kinds, numbers["variable"], numbers["n"], strict=True)
            numbers[column] = [published[kind][name + suffix][published["n"].index(n)] for kind, name, n in entries]
    numbers.insert(0, "variable", numbers.pop("variable"))
    panels = Panels(numbers[numbers["variable"] == variables[0]], ["n"], "distribution")
    for ax, rows in panels:
        for name, look, group in panels.coloured(rows):
            line = ax.errorbar(group["n"], group["our mean"], group["our sd"].fillna(0), **look, capsize=3)
            panels.key(f"{name}, ours", line.lines[0])
            panels.key(f"{name}, published", ax.plot(group["n"], group["published"], **look | PUBLISHED)[0])
        ax.set(yscale="log" if unit == 1 else "linear", xticks=rows["n"].unique())
    drawn = panels.finish(AXIS_LABELS["n"], part.long_name(variables[0]) + ("" if unit == 1 else ", %"))
    caption += f" Ours are means over trials, with bars of one standard deviation.{panels.note}"
    return Exhibit(numbers, caption, drawn, numbers)


@figure("The paper's Table 1", when=lambda r: _repeats(r, "table1", "test_loss", 100), rank=0)
def table1(results: Results) -> Exhibit:
    part = _repeats(results, "table1", "test_loss", 100)
    assert part is not None
    steps = " or ".join(f"{count:,}" for count in sorted({train["steps"] for train in _recipes(part).values()}))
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
    numbers = _means(part["l2_discrepancy"] ** 2)
    trained = numbers["distribution"].isin(list(_recipes(part)))
    numbers["published"] = numbers["n"].map(dict(zip(published["n"], published["l2_squared"], strict=True)))[trained]
    panels = Panels(numbers, ["n"], "distribution")
    for ax, rows in panels:
        for name, look, group in panels.coloured(rows):
            panels.key(name, ax.plot(group["n"], group["our mean"], **look)[0])
        stars = ax.plot(published["n"], published["l2_squared"], color="white", **PUBLISHED)
        panels.key("published, trained", stars[0], last=True)
        ax.set(xscale="log", yscale="log")
    caption = f"L2², as a mean over trials. The published values are read off a plot.{panels.note}"
    return Exhibit(numbers, caption, panels.finish(AXIS_LABELS["n"], "L2²"), numbers)


@figure("The gradient certificate", when=lambda r: r.has("bound_train_loss") and _recipes(r), rank=20)
def certificate(results: Results) -> Exhibit:
    recipes, numbers = _recipes(results), results.spread(*results.among("train_loss", "bound_train_loss"))
    numbers["steps"] = [recipes[name]["steps"] for name in numbers["distribution"]]
    others = {json.dumps(recipes[name] | {"steps": 0}) for name in numbers["distribution"].unique()}
    by_length = len(others) == 1 and numbers["steps"].nunique() > 1
    x, colour = ("steps", "n") if by_length else ("n", "distribution")
    panels = Panels(numbers, ["n", "distribution"], colour)
    for ax, rows in panels:
        for value, look, group in panels.coloured(rows):
            for name, curve in group.sort_values(x).groupby("variable"):
                bound = name == "bound_train_loss"
                style: dict[str, Any] = {"linestyle": "--", "markerfacecolor": "white"} if bound else {}
                line = ax.plot(curve[x], curve["median"], **look | style)[0]
                ax.fill_between(curve[x], curve["low"], curve["high"], color=look["color"], alpha=0.15, linewidth=0)
                panels.key(f"{label(colour, value)}, {'bound' if bound else 'loss'}", line)
        ax.set(xscale="log" if rows[x].min() > 0 else "symlog", yscale="log" if rows["median"].any() else "linear")
    caption = f"The training loss, and the bound m‖∂L/∂W‖²/(2n·λ_min) that its gradient gives. {BAND}{panels.note}"
    return Exhibit(numbers, caption, panels.finish(AXIS_LABELS.get(x, "steps of SGD"), "training loss"))


def _pairs(results: Results) -> list[tuple[str, str]]:
    """Each penalised distribution with the one that differs from it only in having no penalty."""
    recipes = _recipes(results).items()
    return [(a, b) for a, train in recipes for b, plain in recipes if train != plain == train | {"penalty": 0}]


@figure("What the penalty changes", when=_pairs, rank=21)
def penalty(results: Results) -> Exhibit | None:
    parts = []
    for name in results.among("test_loss", "test_error", "regularizer", "lambda_min"):
        for penalised, plain in _pairs(results):
            draws = trial_rows(results[name].sel(distribution=penalised) - results[name].sel(distribution=plain))
            rows = draws.groupby(["degree", "d", "m", "n"])["value"].agg(change="mean", sd="std", trials="size")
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
    shown = ["variable", *varying(numbers), "change", "low", "high", "trials", "verdict"]
    return Exhibit(numbers, caption, table=numbers[shown])
