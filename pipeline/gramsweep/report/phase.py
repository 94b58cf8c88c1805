"""Where G_n is singular, over the plane of m and n."""

import matplotlib
import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke

from ..model.model import Model
from .lettering import AXIS_LABELS, keep_plain
from .panels import Panels
from .registry import Exhibit, figure
from .results import Results
from .style import thin_line
from .ticks import plain_ticks

_SINGULAR = "#c8c8c8"
_DECADES = 6  # below the largest value, that the colours span at most


def _edges(centres: np.ndarray) -> np.ndarray:
    logs = np.log(centres.astype(float))
    middles = (logs[1:] + logs[:-1]) / 2
    return np.exp([2 * logs[0] - middles[0], *middles, 2 * logs[-1] - middles[-1]])


def _has_plane(results: Results) -> bool:
    """Whether m and n each take four values, with all else fixed."""
    grid = results.grid
    return all(
        len(grid.dimensions(axis)) == 1
        and grid.moved_by(grid.dimension(axis)) == [axis]
        and len(results.labels(axis, "lambda_min")) > 3
        for axis in "mn"
    )


@figure("Phase diagram", when=_has_plane, rank=5, drawn_only=True)
def phase(results: Results) -> Exhibit:
    numbers = results.spread("lambda_min")
    ms, ns = (np.unique(numbers[axis]) for axis in "mn")
    positive = numbers["median"][numbers["median"] > 0]
    top = positive.max() if len(positive) else 1.0
    norm = LogNorm(min(max(positive.min(), top / 10**_DECADES), top / 2) if len(positive) else 0.1, top)
    colours = matplotlib.colormaps[matplotlib.rcParams["image.cmap"]].with_extremes(under=_SINGULAR)
    panels, across, up = Panels(results.grid, numbers, ["m", "n"]), _edges(ns), _edges(ms)
    for ax, rows in panels:
        distinct = rows.drop_duplicates(["m", "n"])  # rounding may repeat a cell
        grid = distinct.pivot(index="m", columns="n", values="median").reindex(index=ms, columns=ns).to_numpy()
        shades = np.where(grid == 0, norm.vmin / 10, np.maximum(grid, norm.vmin))  # type: ignore[operator, arg-type]
        ax.pcolormesh(across, up, shades, norm=norm, cmap=colours, rasterized=grid.size > 2500)
        ax.set(xscale="log", yscale="log", xlim=across[[0, -1]], ylim=up[[0, -1]])
        ax.grid(False)
        halo = [withStroke(linewidth=3, foreground="white")]
        first = rows.iloc[0].to_dict()
        model, widths = Model.of(first), np.geomspace(across[0], across[-1], 100)
        ranks = [model.parameters(first["d"], n) for n in widths]
        line = ax.plot(widths, ranks, color="black", **thin_line(), path_effects=halo)[0]
        panels.key("nd = m" if model.is_papers else "parameters = m", line)
        if (grid == 0).any():
            panels.key("singular", Patch(color=_SINGULAR))
        if np.isnan(grid).any():
            panels.key("not computed", Patch(facecolor="white", edgecolor="#888888"))
    if len(positive):
        clipped = "min" if positive.min() < norm.vmin else "neither"
        words = "median λ_min(Gₙ)"
        bar = panels.figure.colorbar(ScalarMappable(norm), ax=panels.axes, label=words, extend=clipped, aspect=30)
        plain_ticks(bar.ax.yaxis)
        keep_plain([bar.ax.yaxis.label])
    caption = (
        "Gₙ's rank is at most the number of parameters, which is nd in the paper's model, so it is singular to the left"
        " of the line. Grey cells have a median of zero."
    )
    return Exhibit(numbers, caption + panels.note, panels.finish(AXIS_LABELS["n"], AXIS_LABELS["m"]))
