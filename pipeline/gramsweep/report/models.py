"""How conditioning changes with the network's depth, and how fast crowded inputs spoil it."""

from ..model.model import Model
from .curves import curves, with_slopes
from .lettering import AXIS_LABELS
from .registry import Exhibit, figure
from .results import BAND, Results
from .trends import with_its_limit


def _conditioning_axis(results: Results) -> str | None:
    axes = "depth", "gain", "scale", "n", *results.grid.parameters, "m", "d", "bias"
    names = [] if "condition_number" in results.own else ["condition_number", "condition_number_limit"]
    return next(filter(None, (results.dimension(name, *axes) for name in names if name not in results.own)), None)


def _has_depths(results: Results) -> bool:
    return any(results.along(name, "depth") for name in ("lambda_min", "lambda_min_limit"))


@figure("The smallest eigenvalue against depth", when=_has_depths, rank=6, drawn_only=True)
def depth(results: Results) -> Exhibit:
    caption = "Each layer adds a term to the NTK, and makes the inputs look more alike, or less, to the next."
    return with_its_limit(results, "lambda_min", "depth", caption)


@figure("The condition number", when=_conditioning_axis, rank=12)
def conditioning(results: Results) -> Exhibit:
    x = str(_conditioning_axis(results))
    return with_its_limit(results, "condition_number", x, "λ_max over λ_min. Singular matrices are left out.")


def _crowding(results: Results) -> Results | None:
    """The sphere's cells, if m takes three values there at a fixed d."""
    grid, name = results.grid, "lambda_min_limit"
    if not {"inputs", "kernel"} <= {*grid.labels} or "d" in grid.moved_by(grid.dimension("m")):
        return None
    part = results.where(results["inputs"] == "sphere", name)
    return part if part and part.along(name, "m") and len(part.labels("m", name)) > 2 else None


@figure("How λ_min falls as inputs crowd", when=_crowding, rank=7, drawn_only=True)
def separation(results: Results) -> Exhibit | None:
    """For the model of Karhadkar, Murray and Montúfar (2024): ReLU's whole NTK at depth 1, without a bias."""
    part = _crowding(results)
    assert part is not None
    numbers = part.spread("lambda_min_limit")
    theirs = numbers.apply(lambda row: Model.of(row)._replace(scale=1.0, gain=1.0) == Model(kernel="ntk"), axis=1)
    numbers = with_slopes(numbers[theirs & (numbers["d"] > 2)], "m").dropna(subset="slope")
    if numbers.empty:
        return None
    numbers = numbers.assign(**{"published, from": -4 / (numbers["d"] - 1), "published, to": -2 / (numbers["d"] - 1)})
    panels = curves(numbers, "m", {"lambda_min_limit": results.long_name("lambda_min_limit")})
    columns = [*dict.fromkeys(["d", *results.grid.varying(numbers, "m")]), "slope", "published, from", "published, to"]
    caption = (
        "For uniform inputs, Karhadkar et al. (2024) put λ_min between m^(−4/(d−1)) and m^(−2/(d−1)), up to logarithms"
        f" and unstated constants. Dotted lines are least-squares fits to the logarithms of the medians. {BAND}"
    )
    drawn = panels.finish(AXIS_LABELS["m"], results.long_name("lambda_min_limit"))
    return Exhibit(numbers, caption + panels.note, drawn, numbers[columns].drop_duplicates())
