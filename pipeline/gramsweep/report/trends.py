"""How the smallest eigenvalue, the deviation, the discrepancy and ρ change along the grid."""

from typing import Any

import pandas as pd

from .claims import claims
from .curves import curves, with_slopes
from .lettering import AXIS_LABELS
from .registry import Exhibit, figure
from .results import BAND, BARS, Results
from .ticks import suits_log

_OF_LIMIT = "m", "d", "gain", "scale", "bias"
_RHO = "rho", "rho_l2", "rho_cross", "rho_linf", "rho_diagonal"
_HALF = "With all else fixed, independent uniform weights give a slope near −½."


def _spread_along(x: pd.Series) -> str:
    return BARS if isinstance(x.iloc[0], str) else BAND


def with_its_limit(results: Results, name: str, x: str, caption: str = "", **options: Any) -> Exhibit:
    """A variable of G_n against x, with its twin for G dashed; or either alone. `options` are for `curves`."""
    own = results.own  # they have no twins, whatever their names
    variables = [name] if name in own else [v for v in results.among(name, f"{name}_limit") if v not in own]
    numbers, limit = results.spread(*variables, keep=x), variables[1] if len(variables) > 1 else None
    names = {variable: results.long_name(variable) for variable in variables}
    options.setdefault("log", suits_log(numbers["median"], 4))
    panels = curves(numbers, x, names, limit=limit, **options)
    drawn = panels.finish(AXIS_LABELS[x], names[variables[0]])
    return Exhibit(numbers, f"{caption} {_spread_along(numbers[x])}{panels.note}".strip(), drawn)


def _bounds(results: Results, target: str) -> list[str]:
    found = [claim for claim in claims(results.dataset) if claim.target == target and claim.power == 1]
    return results.among(*(claim.name for claim in found))


def _trend(
    results: Results, name: str, x: str | None, caption: str, limit: str | None = None, slopes: bool = False
) -> Exhibit:
    """A variable against x, with its bounds."""
    assert x is not None
    bounds = _bounds(results, name)
    variables = [name, *bounds, *filter(None, [limit])]
    numbers = results.spread(*variables, keep=x)
    numbers = with_slopes(numbers, x) if slopes else numbers
    panels = curves(numbers, x, {variable: results.long_name(variable) for variable in variables}, limit=limit)
    caption += f" {_spread_along(numbers[x])}"
    caption += " Dotted lines are least-squares fits to the logarithms of the medians." * slopes
    caption += " A bound is drawn where it applies and is positive." * bool(bounds)
    return Exhibit(numbers, caption + panels.note, panels.finish(AXIS_LABELS[x], results.long_name(name)))


def main_axis(results: Results) -> str | None:
    """The one along which the figure `lambda_min` runs."""
    return results.dimension("lambda_min", "n", *results.grid.parameters, *_OF_LIMIT)


@figure("The smallest eigenvalue", when=main_axis, rank=10)
def lambda_min(results: Results) -> Exhibit:
    limit = "lambda_min_limit" if results.has("lambda_min_limit") else None
    caption = "The larger λ_min(Gₙ) is, the smaller the loss that a small gradient implies."
    return _trend(results, "lambda_min", main_axis(results), caption, limit)


def _limit_varies(results: Results) -> bool:
    """Two points make a figure only if there are bounds to set beside them."""
    least = 2 if _bounds(results, "lambda_min_limit") else 3
    axes = filter(None, (results.dimension("lambda_min_limit", axis) for axis in _OF_LIMIT))
    return any(len(results.labels(axis, "lambda_min_limit")) >= least for axis in axes)


@figure("The smallest eigenvalue at infinite width", when=_limit_varies, rank=28, drawn_only=True)
def lambda_min_limit(results: Results) -> Exhibit:
    x = results.dimension("lambda_min_limit", *_OF_LIMIT)
    return _trend(results, "lambda_min_limit", x, "λ_min(G) depends on how close together the inputs lie.")


@figure("Deviation from the limit", when=lambda r: r.along("deviation", "n"), rank=30, drawn_only=True)
def deviation(results: Results) -> Exhibit:
    return _trend(results, "deviation", "n", _HALF, slopes=True)


@figure("L2 discrepancy of the weights", when=lambda r: r.along("l2_discrepancy", "n"), rank=31)
def l2_discrepancy(results: Results) -> Exhibit:
    return _trend(results, "l2_discrepancy", "n", _HALF, slopes=True)


@figure("The terms of ρ", when=lambda r: r.has(*_RHO) and r.along("rho", "n", "m", "d"), rank=35)
def rho(results: Results) -> Exhibit:
    x, variables = str(results.along("rho", "n", "m", "d")), results.among(*_RHO, "deviation")
    numbers, limit = results.spread(*variables), "deviation" if "deviation" in variables else None
    panels = curves(numbers, x, {name: results.long_name(name) for name in variables}, limit=limit)
    caption = f"Equation 55 claims that ρ, the sum of four terms, lies above ‖Gₙ − G‖₂ up to a constant. {BAND}"
    return Exhibit(numbers, caption + panels.note, panels.finish(AXIS_LABELS[x], "size of the term"))
