"""How conditioning changes with the network's depth, and how fast crowded inputs spoil it."""

from ..model.model import Model
from .curves import curves, with_slopes
from .panels import varying
from .registry import Exhibit, figure
from .results import BAND, Results
from .style import AXIS_LABELS

_ALONG = "depth", "gain", "scale", "n", "m", "d"


def _with_its_limit(results: Results, name: str, x: str, caption: str) -> Exhibit:
    """A variable of G_n against x, with its twin for G dashed; or either alone."""
    variables = results.among(name, f"{name}_limit")
    numbers, limit = results.spread(*variables), variables[1] if len(variables) > 1 else None
    panels = curves(numbers, x, {variable: results.long_name(variable) for variable in variables}, limit=limit)
    drawn = panels.finish(AXIS_LABELS[x], results.long_name(variables[0]))
    return Exhibit(numbers, f"{caption} {BAND}{panels.note}", drawn)


def _first_axis(results: Results, name: str, *axes: str) -> str | None:
    return results.along(name, *axes) or results.along(f"{name}_limit", *axes)


@figure("The smallest eigenvalue against depth", when=lambda r: _first_axis(r, "lambda_min", "depth"), rank=6)
def depth(results: Results) -> Exhibit:
    caption = "Each layer adds a term to the NTK, and makes the inputs look more alike, or less, to the next."
    return _with_its_limit(results, "lambda_min", "depth", caption)


@figure("The condition number", when=lambda r: _first_axis(r, "condition_number", *_ALONG), rank=12)
def conditioning(results: Results) -> Exhibit:
    x = str(_first_axis(results, "condition_number", *_ALONG))
    return _with_its_limit(results, "condition_number", x, "λ_max over λ_min. Singular matrices are left out.")


def _has_ntk_along_m(results: Results) -> bool:
    return results.inputs == "sphere" and "kernel" in results.axes and len(results.labels("m", "lambda_min_limit")) > 2


@figure("How λ_min falls as inputs crowd", when=_has_ntk_along_m, rank=7)
def separation(results: Results) -> Exhibit | None:
    """For the model of Karhadkar, Murray and Montúfar (2024): ReLU's whole NTK at depth 1, without a bias."""
    numbers = results.spread("lambda_min_limit")
    theirs = numbers.apply(lambda row: Model.of(row)._replace(scale=1.0, gain=1.0) == Model(kernel="ntk"), axis=1)
    numbers = with_slopes(numbers[theirs & (numbers["d"] > 2)], "m").dropna(subset="slope")
    if numbers.empty:
        return None
    numbers = numbers.assign(**{"published, from": -4 / (numbers["d"] - 1), "published, to": -2 / (numbers["d"] - 1)})
    panels = curves(numbers, "m", {"lambda_min_limit": results.long_name("lambda_min_limit")})
    columns = [*dict.fromkeys(["d", *varying(numbers, "m")]), "slope", "published, from", "published, to"]
    caption = (
        "For uniform inputs, Karhadkar et al. (2024) put λ_min between m^(−4/(d−1)) and m^(−2/(d−1)), up to logarithms"
        f" and unstated constants. Dotted lines are least-squares fits to the logarithms of the medians. {BAND}"
    )
    drawn = panels.finish(AXIS_LABELS["m"], results.long_name("lambda_min_limit"))
    return Exhibit(numbers, caption + panels.note, drawn, numbers[columns].drop_duplicates())
