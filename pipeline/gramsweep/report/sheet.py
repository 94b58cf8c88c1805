"""Laying out a figure's panels, titles and legends. Lengths follow the user's font, and are in inches."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.transforms import offset_copy

from .lettering import LETTER, font_size, in_lines, keep_plain, letters_in, wrapped
from .saving import NotebookFigure, avoid_type3
from .ticks import plain_ticks

_COLUMN = 3.25  # of a two-column paper
# In units of the font's size:
_COLUMN_LETTERS = 23.0  # a column's width, with a font too large for a paper
_LINE = 1.45  # of a legend or a title
_MARGIN = 4.0  # for an axis's ticks and label
_HANDLE = 3.2  # for a legend's sample of a line, and the gaps beside it
_LEAST_PANEL = 9.0, 7.0  # without its margins
_USUAL_WIDTH = 30.0  # of a report's panel, with its margin

Keys = dict[str, Artist]


def _legend(owner: Any, keys: Keys, width: float | None = None, **options: Any) -> tuple[Legend, float]:
    """Add a legend to a figure or a panel, in as many columns as fit this width. Return it and its height."""
    size, texts, columns = font_size("legend.fontsize"), list(keys), 1
    if width:
        texts = [wrapped(text, letters_in(width - (_HANDLE + 1) * size, "legend.fontsize")) for text in texts]
        lengths = [size * (_HANDLE + LETTER * max(map(len, text.split("\n")))) for text in texts]
        fitting = [n for n in range(1, len(texts) + 1) if sum(map(max, np.array_split(lengths, n))) <= width]
        columns = min(fitting, key=lambda n: -(-len(texts) // n), default=1)  # the fewest rows, filled evenly
        options |= {"ncols": columns, "handlelength": 1.6, "handletextpad": 0.5, "columnspacing": 1.1}
    legend = owner.legend(list(keys.values()), ["key"] * len(keys), **options)
    for shown, text in zip(legend.texts, texts, strict=True):
        shown.set_text(text)  # only now, as matplotlib leaves out a label that starts with an underscore
    keep_plain(legend.texts)
    lines = -(-sum(text.count("\n") + 1 for text in texts) // columns)
    return legend, size * (_LINE * lines + 1)


class Sheet:
    """A figure of `count` panels, no wider than the setting `figure.figsize`. Draw on its `axes`, then `finish` it.

    A `compact` one has just that size, unless its panels need more height, and they share their scales.
    Given `ax`, it draws there and leaves the layout to the user.
    `extra` adds to each panel's left margin and to its height, in units of the font's size.
    """

    def __init__(
        self,
        count: int,
        columns: int | None = None,
        *,
        compact: bool = False,
        ax: Axes | None = None,
        extra: tuple[float, float] = (0, 0),
    ) -> None:
        self.compact, self.is_borrowed = compact, ax is not None
        self._keys: Keys = {}
        self._last_keys: Keys = {}
        self._own_keys: dict[Axes, Keys] = {}
        self._titles: dict[Axes, Sequence[str]] = {}
        self._em = em = max(map(font_size, ("axes.labelsize", "xtick.labelsize", "ytick.labelsize")))
        self._margin, self._taller = _MARGIN + extra[0], extra[1] * em
        width = rcParams["figure.figsize"][0]
        least = _LEAST_PANEL[0] if compact else 1.5 * _LEAST_PANEL[0] + self._margin
        room = max(1, int((width / em - _MARGIN * compact) / least))
        self._columns = min(columns or (2 if count == 4 else min(count, 3) if count < 10 else 4), room)
        self._rows = -(-count // self._columns)
        if ax is not None:
            self.figure: Figure = ax.figure.figure  # type: ignore[union-attr, assignment]  # it may be in a subfigure
            self.axes = [ax]
        else:
            usual = em * (_USUAL_WIDTH + extra[0]) * (1.5 if count == 1 else self._columns)
            self.figure = NotebookFigure(layout="constrained")
            self.figure.set_figwidth(width if compact else min(width, usual))
            self.axes = []
            for place in range(1, count + 1):
                like = self.axes[0] if compact and self.axes else None
                self.axes.append(self.figure.add_subplot(self._rows, self._columns, place, sharex=like, sharey=like))
        avoid_type3(self.figure)

    @property
    def panel_width(self) -> float:
        """About how wide each panel is, inside its frame."""
        if self.is_borrowed:
            return self.axes[0].bbox.width / self.figure.dpi
        margins = self._margin * (1 if self.compact else self._columns) + self._columns
        return max((self.figure.get_figwidth() - margins * self._em) / self._columns, self._em)

    def title(self, ax: Axes, names: Sequence[str]) -> None:
        self._titles[ax] = names

    def key(self, text: str, artist: Artist, last: bool = False) -> None:
        """Add a line to the legend that the panels share; `last` puts it after those that name colours."""
        (self._last_keys if last else self._keys).setdefault(text, artist)

    def own_legend(self, ax: Axes, keys: Keys) -> None:
        """Put a legend under one panel."""
        self._own_keys[ax] = keys

    def name_ticks(self, ax: Axes, names: Sequence[str]) -> list[float]:
        """Put names along a panel's x axis, slanted if they would touch, and return their places."""
        ax.xaxis.update_units(names)  # so that a name keeps its place when the user draws here again
        places = [float(place) for place in ax.convert_xunits(names)]
        ax.update_datalim([(min(places) - 0.4, 1), (max(places) + 0.4, 1)], updatey=False)
        ticks, longest = ax.get_xticklabels(), max(map(len, names))
        if (longest + 1) * LETTER * font_size("xtick.labelsize") > self.panel_width / len(ticks):
            for tick in ticks:
                tick.set(rotation=50, horizontalalignment="right", rotation_mode="anchor")
            self._taller = max(self._taller, (0.77 * LETTER * longest - 1) * self._em)
        keep_plain(ticks)
        return places

    def finish(self, xlabel: str, ylabel: str, heading: Sequence[str] = ()) -> Figure:
        """Label the axes that have no label, add the legends, and make the figure tall enough for it all."""
        height = self._finish_borrowed() if self.is_borrowed else self._lay_out(heading)
        if self.compact and self._rows > 1 and len(ylabel) > letters_in(height, "axes.labelsize"):  # once for all rows
            words, ylabel = wrapped(ylabel, letters_in(self.figure.get_figheight(), "axes.labelsize")), ""
            keep_plain([self.figure.supylabel(words, fontsize=rcParams["axes.labelsize"], multialignment="center")])
        for place, ax in enumerate(self.axes):
            is_left = place % self._columns == 0 or not self.compact
            is_low = place + self._columns >= len(self.axes) or not self.compact or bool(self._own_keys)
            if not self.is_borrowed:
                ax.tick_params(labelleft=is_left, labelbottom=is_low)
            for axis, words, shown, room in (
                (ax.xaxis, xlabel, is_low, self.panel_width),
                (ax.yaxis, ylabel, is_left, height),
            ):
                if shown and not axis.get_label_text():
                    axis.label.set_text(wrapped(words, letters_in(room + 2 * self._em, "axes.labelsize")))
                    keep_plain([axis.label])
                if axis.get_scale() == "log":
                    plain_ticks(axis)
        return self.figure

    def _finish_borrowed(self) -> float:
        (ax,) = self.axes
        keys: Keys = {}
        for artist in ax.get_legend_handles_labels()[0]:  # earlier curves, and these. Some may have the same words
            text = str(artist.get_label())
            choices = itertools.chain([text], (f"{text} ({i})" for i in itertools.count(2)))
            keys[next(words for words in choices if words not in keys)] = artist
        keys |= {text: artist for text, artist in (self._keys | self._last_keys).items() if text not in keys}
        if len(keys) > 1 or self._keys or self._last_keys:
            _legend(ax, keys)
        return ax.bbox.height / self.figure.dpi

    def _lay_out(self, heading: Sequence[str]) -> float:
        """Add the titles and legends, set the figure's height, and return about how high each panel is."""
        em, width = self._em, self.figure.get_figwidth()
        # Words are set for a column where the panels could be squeezed into one, so that the user can resize them.
        column = max(_COLUMN, _COLUMN_LETTERS * em)
        for_words = min(width, column) if self.compact or self._columns == 1 else width
        shared = titles = own = 0.0  # heights: for the whole figure, and above and below each panel
        if heading:
            text = in_lines(heading, letters_in(for_words, "font.size"))
            keep_plain([self.figure.suptitle(text, fontsize="medium", color="#666666")])
            shared += font_size("font.size") * _LINE * (text.count("\n") + 1)
        if keys := self._keys | self._last_keys:
            shared += _legend(self.figure, keys, for_words, loc="outside lower center")[1]
        for ax, names in self._titles.items():
            text = in_lines(names, letters_in(self.panel_width + em, "axes.titlesize"))
            keep_plain([ax.set_title(text)])
            titles = max(titles, font_size("axes.titlesize") * _LINE * (text.count("\n") + 1) * bool(text))
        for ax, keys in self._own_keys.items():
            below = offset_copy(ax.transAxes, self.figure, y=-(0.14 + 2.3 * em))
            place: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": below}
            own = max(own, _legend(ax, keys, self.panel_width + 3 * em, frameon=False, **place)[1])
        labelled_rows = 1 if self.compact and not own else self._rows
        around = shared + self._rows * (titles + own + em) + labelled_rows * (_MARGIN - 1) * em
        if self.compact:
            around += labelled_rows * self._taller
            height = max(rcParams["figure.figsize"][1], around + self._rows * _LEAST_PANEL[1] * em)
        else:
            each = max(0.7 * self.panel_width + self._taller, 1.9 * _LEAST_PANEL[1] * em)
            height = around + self._rows * each
        self.figure.set_figheight(height)
        return (height - around) / self._rows
