"""Choosing an axis's scale, and giving it as many plain ticks as it has room for."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from numpy.typing import ArrayLike

from .lettering import LETTER, keep_plain

_RAISED = "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"
_MOST_TICKS = 7


def suits_log(values: ArrayLike, span: float = 10) -> bool:
    """Whether none is negative, and the positive ones differ by this factor."""
    values = np.asarray(values, float)
    values = values[np.isfinite(values) & (values != 0)]
    return bool(len(values) and values.min() > 0 and values.max() >= span * values.min())


def set_xscale(ax: Axes, points: np.ndarray, power_law: bool) -> None:
    """Logarithmic for sorted points that are far apart. A zero among them gets a linear stretch at the left."""
    if points[0] > 0 and suits_log(points, 1 if power_law else 4):
        ax.set_xscale("log")
    elif points[0] == 0 and (suits_log(points, 1) if power_law else suits_log(points) and _is_uneven(points)):
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(points[1])), linscale=0.6)


def _is_uneven(points: np.ndarray) -> bool:
    return bool(np.diff(points).max() > 4 * np.diff(points).min())


def _tick(value: float, _: object = None) -> str:
    if value < 0:
        return "−" + _tick(-value)
    if value == 0 or 1e-3 <= value < 1e5:
        return f"{abs(value):,.6g}"
    digits, exponent = f"{value:.5e}".split("e")
    factor = "" if float(digits) == 1 else f"{float(digits):g}×"
    return f"{factor}10{str(int(exponent)).translate(str.maketrans('-0123456789', _RAISED))}"


class _Roomy(ticker.Locator):
    """The best ticks whose labels do not touch. It chooses as the figure is drawn, so the figure may be resized."""

    axis: Any

    def __init__(self, usual: ticker.Locator, points: Sequence[float]) -> None:
        self._usual, self._points = usual, np.asarray(points, float)

    def nonsingular(self, v0: float, v1: float) -> tuple[float, float]:
        """Limits that differ by more than rounding, which matplotlib does not see to on a logarithmic scale."""
        return self._usual.nonsingular(v0, v0 if np.isclose(v0, v1, rtol=1e-9, atol=0) else v1)

    def view_limits(self, vmin: float, vmax: float) -> tuple[float, float]:
        return self._usual.view_limits(vmin, vmax)

    def _choices(self, low: float, high: float) -> Iterator[tuple[Any, int]]:
        """Sets of ticks from best to worst, each with how many of them must be in view."""
        if 0 < len(self._points) < 6 and low <= self._points[0] and self._points[-1] <= high:
            start, *places, end = self.axis.get_transform().transform(np.array([low, *self._points, high]))
            are_plain = all(float(f"{point:.4g}") == point or point % 1 == 0 for point in self._points)
            if len(places) == 1 or (are_plain and min(np.diff(places)) > (end - start) / 7):
                yield self._points, 1
        scale = self.axis.get_scale()
        if scale != "linear" and high > 0:
            start = low if scale == "log" else self.axis.get_transform().linthresh
            decades = 10.0 ** np.arange(np.floor(np.log10(start)), np.floor(np.log10(high)) + 1)
            for least in 3, 2:
                for steps in (1,), (1, 3), (1, 2, 5):
                    yield [0, *np.outer(decades, steps).flat], least
                for stride in range(2, len(decades)):
                    yield [0, *decades[::-stride][::-1]], least
        whole = len(self._points) > 0 and not (self._points % 1).any()
        for count in range(6, 0, -1):
            yield ticker.MaxNLocator(count, steps=[1, 2, 5, 10], integer=whole).tick_values(low, high), 2

    def _have_room(self, ticks: np.ndarray, low: float, high: float) -> bool:
        ax, across = self.axis.axes, self.axis.axis_name == "x"
        length = (ax.bbox.width if across else ax.bbox.height) * 72 / ax.figure.dpi
        start, *places, end = self.axis.get_transform().transform(np.array([low, *ticks, high]))
        sizes = np.array([LETTER * len(_tick(tick)) if across else 1 for tick in ticks]) + 0.6
        needed = (sizes[1:] + sizes[:-1]) / 2 * self.axis.majorTicks[0].label1.get_fontsize()
        return bool((np.diff(places) / (end - start) * length >= needed).all())

    def __call__(self) -> Any:
        low, high = sorted(self.axis.get_view_interval())
        for choice, least in self._choices(low, high):
            ticks = np.array([tick for tick in choice if low <= tick <= high])
            if least <= len(ticks) <= _MOST_TICKS and self._have_room(ticks, low, high):
                return ticks
        return self._points[:1] if len(self._points) == 1 else ticks[:1]


def plain_ticks(axis: Axis, points: Sequence[float] = ()) -> None:
    """Label an axis with plain numbers: the data's own `points` if they are few, and else round ones."""
    if not isinstance(axis.get_major_locator(), ticker.FixedLocator | _Roomy):
        axis.set_major_locator(_Roomy(axis.get_major_locator(), points))
        axis.set_major_formatter(ticker.FuncFormatter(_tick))
        axis.set_minor_locator(ticker.NullLocator())
    ticks = axis.majorTicks  # later ones copy the first
    keep_plain([label for tick in ticks for label in (tick.label1, tick.label2)], also=_RAISED + "×−")
