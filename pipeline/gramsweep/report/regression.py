"""How well kernel regression predicts: along m, across the point of interpolation, and along the ridge."""

from collections.abc import Iterator

import pandas as pd

from ..model.model import Model
from .curves import curves
from .lettering import AXIS_LABELS
from .panels import Panels
from .registry import Exhibit, figure, series
from .results import BAND, BARS, Results
from .style import ink, thin_line
from .sweep_axes import Derived, SweepAxes
from .ticks import suits_log
from .tidy import each_value

_MSE, _ERROR, _PREDICTED = "ridge_test_mse", "ridge_test_error", "predicted_test_mse"
_MEANINGS = {
    _MSE: "The mean of (f − y)² over the test examples, where f is the ridge fit.",
    _ERROR: "The share of the test examples to which the ridge fit gives the wrong sign or class.",
    "ridge_loo_mse": "The mean of (f − y)² over the inputs, each left out of its own fit. Singular fits have none.",
}


def _scored(results: Results, name: str) -> Results | None:
    """The cells to draw a score for. Harmonics and teachers have no classes, so their error gives way to their MSE."""
    part = results.by_ridge
    if part and name == _ERROR and "target" in part.axes and part.twins(_MSE):
        real = [label for label, record in part.record("targets").items() if record.keys() & {"harmonics", "teacher"}]
        part = part.where(~part["target"].isin(real))
    return part if part and part.twins(name) else None


def _changes(results: Results, name: str, axis: str) -> bool:
    part = _scored(results, name)
    return bool(part and any(part.along(variable, axis) for variable in part.twins(name)))


def _draw(part: Results, numbers: pd.DataFrame, name: str, x: str, *colours: str) -> Panels:
    """A score of G_n with its twin dashed, or either alone. The first of `colours` that varies gets the colours."""
    grid, variables = numbers.attrs["grid"], part.twins(name)
    numbers, limit = numbers[numbers["variable"].isin(variables)], variables[1] if len(variables) > 1 else None
    varying = grid.varying(numbers[numbers["variable"] == variables[0]], x)
    colour = next((axis for axis in map(grid.dimension, colours) if axis in varying), None)
    names = {variable: part.long_name(variable) for variable in variables}
    return curves(numbers, x, names, limit=limit, log=suits_log(numbers["median"], 4), colour=colour)


def _ylabel(part: Results, name: str) -> str:
    return part.long_name(part.twins(name)[0])


def _draw_prediction(panels: Panels, predicted: pd.DataFrame) -> None:
    axes = [axis for axis in panels.grid.labels if axis in predicted and axis not in panels.within]
    look = thin_line(color=ink(), linestyle=":", marker="x", zorder=4)
    for ax, rows in panels:
        drawn = set()  # every width has the same one
        for _, _, group in panels.coloured(rows):
            curve = (predicted.merge(group[axes].drop_duplicates()) if axes else predicted).sort_values("m")
            if len(curve) and (points := (*curve["m"], *curve["mean"])) not in drawn:
                drawn.add(points)
                panels.key("predicted for G", ax.plot(curve["m"], curve["mean"], **look)[0], last=True)


def _learning_curve(results: Results, name: str) -> Exhibit:
    part = _scored(results, name)
    assert part is not None
    predicted = part.among(_PREDICTED) if name == _MSE else []
    arrays = part.reduced(*part.twins(name), *predicted, keep="m")
    numbers, caption = part.table(arrays), f"{_MEANINGS[name]} {BAND}"
    if predicted:  # it is of the mean, so medians would not be a fair test of it
        numbers["mean"] = pd.concat([each_value(a.mean("trial"))["value"] for a in arrays.values()], ignore_index=True)
        caption = (
            f"{_MEANINGS[name]} Crosses mark the mean that G's Mercer spectrum predicts, for harmonics on the sphere."
            " Lines are means over trials, and bands run from the 10th to the 90th percentile."
        )
    drawn = numbers.assign(median=numbers["mean"]) if predicted else numbers
    panels = _draw(part, drawn, name, "m", "n", "target", "ridge")
    if predicted:
        _draw_prediction(panels, numbers[numbers["variable"] == _PREDICTED])
    return Exhibit(numbers, caption + panels.note, panels.finish(AXIS_LABELS["m"], _ylabel(part, name)))


@figure("Learning curves", when=lambda r: _changes(r, _MSE, "m"), rank=40)
def learning_curve(results: Results) -> Exhibit:
    return _learning_curve(results, _MSE)


@figure("Learning curves of the test error", when=lambda r: _changes(r, _ERROR, "m"), rank=41)
def learning_curve_error(results: Results) -> Exhibit:
    return _learning_curve(results, _ERROR)


def _double_descent(results: Results, name: str) -> Exhibit | None:
    part = _scored(results, name)
    if not part or not (along := part.dimension(name, "n", "m")):
        return None
    numbers = part.table({variable: part[variable] for variable in part.twins(name)})
    counts = pd.Series([Model.of(row).parameters(row["d"], row["n"]) for row in numbers.to_dict("records")])
    shares = counts / numbers["m"]
    is_level = shares.groupby(numbers[along]).mean().round(9).nunique() == 1
    if is_level or not ("n" in part.grid.moved_by(along) or shares.min() <= 1 <= shares.max()):
        return None  # it would only be the learning curve, mirrored
    size = "nd" if (counts == numbers["n"] * numbers["d"]).all() else "parameters"
    x = f"{size}/m"
    numbers.insert(list(numbers).index("trials"), x, shares)
    numbers.attrs["grid"] = SweepAxes(part.grid.labels, part.grid.derived | {x: Derived((along,), None)})
    panels = _draw(part, numbers, name, x, "ridge", "distribution", "target", "m", "d", "n")
    for ax, rows in panels:
        if rows[x].min() <= 1 <= rows[x].max():
            panels.key(f"{size} = m", ax.axvline(1, color=ink(), linestyle=":", **thin_line()), last=True)
    caption = (
        f"{_MEANINGS[name]} Gₙ's rank is at most the number of parameters, which is nd in the paper's model. Without a"
        f" ridge, a peak is to be expected near where they are just enough to fit all m targets. {BAND}"
    )
    return Exhibit(numbers, caption + panels.note, panels.finish(x, _ylabel(part, name)))


@figure("Double descent", when=lambda r: r.has(_MSE), rank=42, drawn_only=True)
def double_descent(results: Results) -> Exhibit | None:
    return _double_descent(results, _MSE)


@figure("Double descent of the test error", when=lambda r: r.has(_ERROR), rank=43, drawn_only=True)
def double_descent_error(results: Results) -> Exhibit | None:
    return _double_descent(results, _ERROR)


def _followed(results: Results) -> Iterator[tuple[str, str]]:
    """Scores, each with an axis that changes it and has no figure above: the ridge, the depth or a parameter."""
    if part := results.by_ridge:
        axes = [axis for axis in (*part.grid.parameters, "depth") if not {"m", "n"} & {*part.grid.moved_by(axis)}]
        for name in _MEANINGS:
            yield from ((name.removeprefix("ridge_"), axis) for axis in axes if _changes(results, name, axis))


@series("ridge_{}_along_{}", "ridge_{} along {}", each=_followed, rank=44)
def score_along(results: Results, score: str, x: str) -> Exhibit:
    name = f"ridge_{score}"
    part = _scored(results, name)
    assert part is not None
    numbers = part.spread(*part.twins(name), keep=x)
    panels = _draw(part, numbers, name, x, "n", "m", "target", "ridge")
    spread = BARS if isinstance(numbers[x].iloc[0], str) else BAND
    return Exhibit(numbers, f"{_MEANINGS[name]} {spread}{panels.note}", panels.finish(x, _ylabel(part, name)))
