"""Colours and markers. They come from matplotlib's settings, which are the user's except on a report's page."""

from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb, to_rgba
from matplotlib.rcsetup import cycler

Look = dict[str, Any]  # keywords for Axes.plot

# Okabe and Ito's colours, which stay apart in colour blindness, less the yellow that white paper hides.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#666666")
_MARKERS = "os^DPX*"
PAGE_STYLE: list[Any] = [
    "default",
    {
        "font.size": 9,
        "axes.prop_cycle": cycler(color=_COLOURS),
        "axes.titlesize": 9.5,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.grid": True,
        "axes.axisbelow": True,
        "figure.constrained_layout.h_pad": 0.07,
        "figure.constrained_layout.w_pad": 0.08,
        "figure.figsize": (11.5, 9),  # a report's figure is at most this wide
        "grid.color": "#ebebeb",
        "legend.frameon": False,
        "lines.linewidth": 1.5,
        "lines.markersize": 4,
    },
]


def ink() -> Any:
    """Black, unless the user's background is dark."""
    return rcParams["text.color"]


def thin_line(**changes: Any) -> Look:
    """For a line that the measured curves are set against."""
    return {"linewidth": 0.7 * rcParams["lines.linewidth"], "marker": ""} | changes


def unjoined(look: Look, **changes: Any) -> Look:
    """The same marks, without a line between them."""
    return look | {"linestyle": ""} | changes


def nth_look(place: int) -> Look:
    """A place in the colour cycle, with a marker of its own."""
    cycle = list(rcParams["axes.prop_cycle"])
    return {"color": ink(), "marker": _MARKERS[place % len(_MARKERS)]} | cycle[place % len(cycle)]


def looks(labels: Sequence[Any], first: int = 0) -> dict[Any, Look]:
    """A look for each label. If the colour cycle is too short, numbers get shades in order, and names a rainbow."""
    found = {label: nth_look(first + i) for i, label in enumerate(labels)}
    if len(labels) > len(rcParams["axes.prop_cycle"]):
        shades = matplotlib.colormaps["turbo" if isinstance(labels[0], str) else rcParams["image.cmap"]]
        for look, share in zip(found.values(), np.linspace(0.03, 0.88, len(labels)), strict=True):
            look["color"] = shades(share)
    return found


def faint(ax: Axes, colour: Any, strength: float) -> Look:
    """A see-through tint. It is pale before it is see-through, since PostScript paints everything opaque."""
    *ground, opacity = to_rgba(ax.get_facecolor())
    paper = np.array(ground) if opacity else np.ones(3)
    return {"color": tuple(paper + 2 * strength * (to_rgb(colour) - paper)), "alpha": 0.5}
