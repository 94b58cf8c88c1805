"""How hard the targets are for a kernel: their complexity, and where they lie among its eigenvectors."""

import numpy as np
import xarray as xr

from .curves import curves
from .registry import Exhibit, figure
from .results import BAND, Results
from .trends import with_its_limit

_MOST_INDICES = 200


def _axis(results: Results, name: str) -> str | None:
    """What to draw a built-in variable against: the targets, if there are several."""
    axes = "target", "m", "n", *results.grid.parameters, "depth", "d"
    found = (results.dimension(variable, *axes) for variable in results.twins(name))
    return None if name in results.own else next(filter(None, found), None)


def _by_target(results: Results, name: str, caption: str) -> Exhibit:
    x, first = _axis(results, name), results.twins(name)[0]
    assert x is not None
    colour = results.dimension(first, "n", "m") if x == "target" else None
    return with_its_limit(results, name, x, caption, colour=colour)


@figure("The complexity of the targets", when=lambda r: _axis(r, "label_complexity"), rank=45)
def label_complexity(results: Results) -> Exhibit:
    caption = "yᵀG⁻¹y is the squared norm of the least weights that fit the targets. Singular matrices are left out."
    return _by_target(results, "label_complexity", caption)


@figure("Arora et al.'s bound", when=lambda r: _axis(r, "paper_arora"), rank=46)
def arora(results: Results) -> Exhibit:
    caption = (
        "√(2·yᵀG⁻¹y/m), the leading term of the bound of Arora et al. (2019) on a wide network's test loss. Above 1 it"
        " says nothing."
    )
    return _by_target(results, "paper_arora", caption)


def _shares(projections: xr.DataArray) -> xr.DataArray:
    """The cumulative share of ‖y‖², at enough indices to draw it. It is NaN where a selection left some out."""
    projections, index = projections.compute(), projections["eigen_index"]
    totals, ends = projections.sum("eigen_index"), projections.count("eigen_index")
    is_whole = (totals > 0) & (ends == projections["m"]) if "m" in projections.coords else totals > 0
    shares = (projections.cumsum("eigen_index") / totals.where(is_whole)).where(projections.notnull())
    if len(index) <= _MOST_INDICES:
        return shares
    sample = np.geomspace(1, int(index.max()), _MOST_INDICES).round()
    return shares.isel(eigen_index=index.isin([*sample, *np.unique(ends)]))


@figure("Where the targets lie in the spectrum", when=lambda r: r.twins("label_projections"), rank=47)
def label_projections(results: Results) -> Exhibit | None:
    variables = [name for name in results.twins("label_projections") if "eigen_index" in results[name].dims]
    if not variables:
        return None
    arrays = results.reduced(*variables, keep="m")
    numbers = results.table({name: _shares(array.sortby("eigen_index")) for name, array in arrays.items()})
    if numbers.empty:
        return None
    names = {name: "G" if name.endswith("_limit") else "Gₙ" for name in numbers["variable"].unique()}
    limit, varying = list(names)[1] if len(names) > 1 else None, results.grid.varying(numbers)
    colour = next((axis for axis in map(results.grid.dimension, ("target", "n")) if axis in varying), None)
    panels = curves(numbers, "eigen_index", names, limit=limit, log=False, colour=colour)
    for ax in panels.axes:
        ax.set_ylim(-0.03, 1.03)
    caption = (
        "The share of ‖y‖² on the eigenvectors of the largest eigenvalues, up to each index. The sooner a curve rises,"
        f" the faster gradient descent fits those targets. {BAND}"
    )
    xlabel = f"index of the eigenvalue of {next(iter(names.values()))}"
    return Exhibit(numbers, caption + panels.note, panels.finish(xlabel, "cumulative share of ‖y‖²"))
