"""How figures look: colours, markers, labels and axes."""

from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib import ticker
from matplotlib.axis import Axis

# Okabe and Ito's colours, which stay apart in colour blindness, less the yellow that white paper hides.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#666666")
MARKERS = "os^DPX*"
STYLE: list[Any] = [
    "default",
    {
        "text.parse_math": False,  # a dollar sign in a user's label is a dollar sign
        "font.size": 9,
        "axes.titlesize": 9.5,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.grid": True,
        "axes.axisbelow": True,
        "figure.constrained_layout.h_pad": 0.07,
        "figure.constrained_layout.w_pad": 0.08,
        "grid.color": "#ebebeb",
        "legend.frameon": False,
        "lines.linewidth": 1.5,
        "lines.markersize": 4,
        "pdf.fonttype": 42,
    },
]
AXIS_LABELS = {"n": "width n", "m": "number of inputs m", "d": "dimension d", "degree": "activation degree"}
AXIS_LABELS |= {axis: axis for axis in ("depth", "scale", "gain", "bias")}
_LONGEST = 28
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def label(axis: str, value: Any) -> str:
    """A coordinate's value in a plot. Names that are too long lose their middle."""
    if not isinstance(value, str):
        return f"{axis} = {value:,.6g}" if isinstance(value, float) and value % 1 else f"{axis} = {int(value):,}"
    value = " ".join(value.split())
    return value if len(value) <= _LONGEST else f"{value[: _LONGEST // 2 - 1]}…{value[-_LONGEST // 2 :]}"


def looks(values: Sequence[Any]) -> dict[Any, dict[str, Any]]:
    """A colour and a marker for each value: distinct hues for names, and shades in order for numbers."""
    colours: Any = COLOURS
    if len(values) > 2 and not isinstance(values[0], str):
        colours = matplotlib.colormaps["viridis"](np.linspace(0, 0.8, len(values)))
    return {value: {"color": colours[i], "marker": MARKERS[i]} for i, value in enumerate(values)}


def _tick(value: float, _: object = None) -> str:
    if value <= 0 or 1e-3 <= value < 1e5:
        return f"{value:,.6g}"
    digits, exponent = f"{value:.5e}".split("e")
    factor = "" if float(digits) == 1 else f"{float(digits):g}×"
    return f"{factor}10{str(int(exponent)).translate(_RAISED)}"


def log_ticks(axis: Axis) -> None:
    """Give a logarithmic axis, once its data is drawn, a few plain ticks however little or much it spans."""
    low, high = sorted(axis.get_view_interval())
    if not isinstance(axis.get_major_locator(), ticker.FixedLocator):
        # Over less than these spans, LogLocator falls back on crowded linear ticks.
        spans = {(1,): 100, (1, 3): 10, (1, 2, 5): 5}
        sparse_first = [ticker.LogLocator(subs=steps, numticks=7) for steps in spans if high >= spans[steps] * low]
        enough = (
            locator for locator in sparse_first if sum(low <= t <= high for t in locator.tick_values(low, high)) > 2
        )
        axis.set_major_locator(next(enough, ticker.MaxNLocator(5, steps=[1, 2, 5, 10], min_n_ticks=3)))
    axis.set_major_formatter(ticker.FuncFormatter(_tick))
    axis.set_minor_locator(ticker.NullLocator())
