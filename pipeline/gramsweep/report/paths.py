"""What the user chose to sweep: paths and parameters, laws of the inputs, and their own variables."""

from collections.abc import Iterator

from .curves import curves
from .registry import Exhibit, figure, series
from .results import BAND, Results
from .style import ink, thin_line
from .summary import headline
from .sweep_axes import Derived, SweepAxes
from .trends import main_axis, with_its_limit

_FOLLOWED = (
    "lambda_min",
    "deviation",
    "train_loss",
    "test_loss",
    "test_error",
)  # along every parameter that changes them
_SHARE = "nd/m"


def _share_axis(results: Results) -> str | None:
    """The dimension that changes nd/m at a fixed d, if m or n is tied to d."""
    grid = results.grid
    if not results.along("lambda_min", "d") or "n" not in results.dataset.coords:
        return None
    is_tied = any(grid.dimension("d") in grid.dimensions(axis) for axis in "mn")
    free = [axis for axis in "nm" if "d" not in grid.moved_by(grid.dimension(axis))]
    return results.dimension("lambda_min", *free) if is_tied else None


@figure("The smallest eigenvalue against nd/m", when=_share_axis, rank=4)
def proportional(results: Results) -> Exhibit:
    variables, along = results.among("lambda_min", "lambda_min_limit"), str(_share_axis(results))
    numbers = results.spread(*variables, keep=along)
    numbers.insert(list(numbers).index("trials"), _SHARE, numbers["n"] * numbers["d"] / numbers["m"])
    numbers.attrs["grid"] = SweepAxes(results.grid.labels, results.grid.derived | {_SHARE: Derived((along,), None)})
    names = {variable: results.long_name(variable) for variable in variables}
    limit = variables[1] if len(variables) > 1 else None
    panels = curves(numbers, _SHARE, names, limit=limit, log=False, colour=results.grid.dimension("d"))
    for ax in panels.axes[1:]:  # so that the panels can be compared
        ax.sharey(panels.axes[0])
    panels.axes[0].autoscale()
    for ax, rows in panels:
        if rows[_SHARE].min() <= 1 <= rows[_SHARE].max():
            panels.key("nd = m", ax.axvline(1, color=ink(), linestyle=":", **thin_line()), last=True)
    caption = (
        "The first layer has nd weights, for m inputs. Where the curves for different d fall on one another,"
        f" λ_min(Gₙ) depends on the three sizes only through that ratio. {BAND}"
    )
    return Exhibit(numbers, caption + panels.note, panels.finish(_SHARE, names["lambda_min"]))


def _compares_inputs(results: Results) -> bool:
    return any(results.along(name, "inputs") for name in ("lambda_min", "lambda_min_limit"))


@figure("The inputs compared", when=_compares_inputs, rank=11)
def inputs(results: Results) -> Exhibit:
    return with_its_limit(results, "lambda_min", "inputs", log=False, colour=results.dimension("lambda_min", "n"))


def _own_axis(results: Results, name: str) -> str | None:
    """The axis that tells most about a user's variable; and if none changes it, any that has several labels."""
    axes = "n", *results.grid.parameters, "m", "d", *results.grid.labels
    flat = (axis for axis in map(results.grid.dimension, axes) if len(results.labels(axis, name)) > 1)
    return results.dimension(name, *axes) or next(flat, None)


@series("variable_{}", "Your variable {}", each=lambda r: [(name,) for name in r.own], rank=14)
def own_variable(results: Results, name: str) -> Exhibit | None:
    x = _own_axis(results, name)
    return with_its_limit(results, name, x, results[name].attrs.get("description", "")) if x else None


def _followed(results: Results) -> Iterator[tuple[str, str]]:
    """Variables, each with a parameter that changes it, less the pairs that have a figure already."""
    drawn = {("lambda_min", main_axis(results)), *((name, _own_axis(results, name)) for name in results.own)}
    drawn.add(("deviation", results.dimension("deviation", "n")))
    for parameter in results.grid.parameters:
        changed = [name for name in results.scalars if results.along(name, parameter)]
        chosen = [name for name in changed if name in (*_FOLLOWED, *results.own)] or headline(changed)[:1]
        yield from ((name, parameter) for name in chosen if (name, parameter) not in drawn)


@series("{}_along_{}", "{} along {}", each=_followed, rank=13)
def along_parameter(results: Results, name: str, parameter: str) -> Exhibit:
    return with_its_limit(results, name, parameter)
