"""What `analyze` found, for the terminal and as JSON."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto

import numpy as np
import xarray as xr
from rich import box
from rich.table import Table

from ..model.model import Model
from ..quantities import QUANTITIES
from .claims import claims

_MOST_LISTED = 8
_LABELS = "m", "d", "n", *Model._fields, "distribution"


class Stage(Enum):
    """An analysis takes these in turn, from the quickest."""

    ROWS = auto()
    MATRICES = auto()
    WIDTHS = auto()


def as_json(found: xr.Dataset) -> str:
    """One object, keyed by variable name, with the sizes and settings. NaN is null."""
    record = {name: found[name].item() for name in _LABELS if name in found.coords}
    record |= {"ridge": found["ridge"].values.tolist()} if "ridge" in found.coords else {}
    record |= found.attrs | {"omitted": found.attrs["omitted"].split()}
    for name, variable in found.data_vars.items():
        record[str(name)] = np.ma.masked_invalid(variable.values).tolist()
    return "{\n" + ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in record.items()) + "\n}"


def _number(value: xr.DataArray | float) -> str:
    value = float(value)
    return (
        "–" if math.isnan(value) else f"{value:,.0f}" if value.is_integer() and abs(value) < 1e12 else f"{value:,.5g}"
    )


def _table(columns: Sequence[str], rows: Iterable[Sequence[str]], words: Sequence[int] = ()) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for at, column in enumerate(columns):
        table.add_column(column, justify="left" if at == 0 or at in words else "right", overflow="fold")
    for row in rows:
        table.add_row(*row)
    return table


def _some(items: Sequence[object]) -> str:
    return ", ".join(map(str, items[:_MOST_LISTED])) + (", …" if len(items) > _MOST_LISTED else "")


def _sides(found: xr.Dataset) -> dict[str, str]:
    """The matrices that were analysed, by the suffix of their variables."""
    sides = {"_limit": "G (infinite width)"} | ({"": "G_n (your W)"} if "n" in found.coords else {})
    return sides if "lambda_min_limit" in found else {"": "G_n (your network)"}


def _spectrum(found: xr.Dataset) -> Table:
    sides = _sides(found)
    names = [
        name
        for name in ("lambda_min", "lambda_max", "condition_number", "gram_rank")
        if name + next(iter(sides)) in found
    ]
    rows = [[name, *(_number(found[name + suffix]) for suffix in sides)] for name in names]
    if "deviation" in found:
        rows.append(["deviation", "", _number(found["deviation"])])
    return _table(["Spectrum", *sides.values()], rows)


def _regression(found: xr.Dataset) -> Table:
    sides, rows = _sides(found), []
    for name in (name for name, quantity in QUANTITIES.items() if quantity.group == "regression" and quantity.limit_is):
        values = [found.get(name + suffix, xr.DataArray(math.nan)) for suffix in sides]
        if any("ridge" in value.dims for value in values):
            for ridge in found["ridge"].values:
                at = [value.sel(ridge=ridge) if value.dims else value for value in values]
                rows.append([name, f"{ridge:g}", *map(_number, at)])
        elif any(name + suffix in found for suffix in sides):
            rows.append([name, "", *map(_number, values)])
    return _table(["Targets", "ridge", *sides.values()], rows)


def _rows(found: xr.Dataset) -> Table:
    repeats = [f"{later} repeats {first}" for first, later in found["duplicate_rows"].values[: _MOST_LISTED + 1]]
    rows = [["duplicates", _number(found["duplicates"]), _some(repeats)]]
    if "dead_units" in found:
        rows.append(["dead_units (zero rows)", _number(found["dead_units"]), ""])
    if "inactive_units" in found:
        for kind in "unit", "input":
            listed = _some(found[f"inactive_{kind}_rows"].values.tolist())
            rows.append([f"inactive_{kind}s", _number(found[f"inactive_{kind}s"]), listed])
    return _table(["Faults", "count", "rows, from 0"], rows, [2])


def _weights(found: xr.Dataset) -> Table:
    l2, random = found["l2_discrepancy"], found["l2_discrepancy_random"]
    row = ["l2_discrepancy", _number(l2), _number(random), f"{float(l2 / random):.2f}"]
    return _table(["Weights", "your W", "random unit weights", "ratio"], [row])


def _bounds(found: xr.Dataset) -> Iterator[Table | str]:
    rows, idle = [], []
    for claim in claims(found):
        if found[claim.name].isnull():
            idle.append(claim.name)
        else:
            verdict = "vacuous" if claim.vacuous(found) else "holds" if claim.holds(found) else "fails"
            rows.append([claim.name, _number(found[claim.name]), claim.words, _number(claim.measured(found)), verdict])
    yield _table(["Bound", "value", "claim", "measured", ""], rows, [2, 4])
    note = f"\nNot applicable: {', '.join(idle)}." if idle else ""
    yield f"A bound_* is a theorem; a paper_* is as printed, and promises nothing.{note}"


def _widths(found: xr.Dataset) -> Table | str:
    if found["lambda_min_limit"] == 0:
        advice = " Remove the duplicates." if found["duplicates"] else ""
        return f"G is singular, so no width gives these inputs full rank.{advice}"
    proved = (
        f"proved, with probability {1 - found.attrs['delta'] - QUANTITIES['width_sufficient'].doubt:g}"
        if found["width_sufficient"].notnull()
        else "none is proved"
    )
    rows = [["width_sufficient", _number(found["width_sufficient"]), proved]]
    if found.sizes["trial"]:

        def width(value: float) -> str:
            return f"over {_number(found['width_searched'])}" if math.isnan(value) else _number(value)

        trials = np.sort(found["width_trials"].values)
        span = f"median of {len(trials)} draws, from {width(trials[0])} to {width(trials[-1])}"
        rows.append(["width_measured", width(float(found["width_measured"])), span if len(trials) > 1 else "one draw"])
    law = found["distribution"].item() if "distribution" in found.coords else "uniform"
    return _table(["Width", "n", f"for {law} weights to reach half the limit"], rows, [2])


def _of_rows(found: xr.Dataset) -> Iterator[Table | str]:
    labels = {name: found[name].item() for name in _LABELS if name in found.coords}
    yield ", ".join(f"{name} = {label if isinstance(label, str) else _number(label)}" for name, label in labels.items())
    if "depth" in labels and "n" in labels:
        yield "G_n has your W as its first layer, and all else drawn from the seed."
    if found.sizes["pair"]:
        pairs = zip(found["closest_pairs"].values, found["closest_pair_angles"].values, strict=True)
        rows = [[f"{i} and {j}", f"{angle:.5g}", f"{math.degrees(angle):.4g}"] for (i, j), angle in pairs]
        yield _table(["Closest rows of X, from 0", "radians", "degrees"], rows[:5])
    yield _rows(found)


def _of_matrices(found: xr.Dataset) -> Iterator[Table | str]:
    yield _spectrum(found)
    if "alignment" in found or "alignment_limit" in found or np.any(found.coords.get("ridge", 0)):
        yield _regression(found)
    if "l2_discrepancy" in found and "l2_discrepancy_random" in found:
        yield _weights(found)
    if "lambda_min_limit" in found:  # which a user's own network has not
        yield from _bounds(found)


def _of_widths(found: xr.Dataset) -> Iterator[Table | str]:
    if "lambda_min_limit" in found:
        yield _widths(found)
    if omitted := found.attrs["omitted"].split():
        yield f"Left out (--all computes those that fit in memory and in float64): {', '.join(omitted)}."


def as_tables(found: xr.Dataset, stage: Stage) -> Iterator[Table | str]:
    """The parts of the readable form that a stage completes."""
    return {Stage.ROWS: _of_rows, Stage.MATRICES: _of_matrices, Stage.WIDTHS: _of_widths}[stage](found)
