"""Figures that show in notebooks, and that hold no Type 3 fonts, which publishers refuse.

Matplotlib picks the type of font from its global settings, as it saves. Those are the user's, so they stay as they are.
"""

import io
import math
from functools import partial
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
lazy from matplotlib.backends.backend_pdf import PdfPages

_FONT_SETTINGS: dict[str, Any] = {"FigureCanvasPdf": "pdf.fonttype", "FigureCanvasPS": "ps.fonttype"}
_TRUETYPE = 42


def _save(figure: Figure, fname: Any, **options: Any) -> None:
    # PdfPages embeds one type of font for all its pages when it closes, and a page written for another is garbled.
    settings = {} if isinstance(fname, PdfPages) else dict.fromkeys(_FONT_SETTINGS.values(), _TRUETYPE)
    with matplotlib.rc_context(settings):
        type(figure).savefig(figure, fname, **options)


class _Outlines(Artist):
    """Drawn before all else. If the letters would go into a Type 3 font, it has them drawn as shapes instead."""

    zorder = -math.inf

    def draw(self, renderer: Any) -> None:
        setting = _FONT_SETTINGS.get(type(self.figure.canvas).__name__)  # type: ignore[union-attr]
        if setting and matplotlib.rcParams[setting] != _TRUETYPE:
            renderer.draw_text = partial(RendererBase.draw_text, renderer)  # a renderer lasts for one page


def avoid_type3(figure: Figure) -> None:
    """Have this figure's `savefig` embed TrueType fonts, and any other way of saving it embed none of Type 3."""
    if not any(isinstance(artist, _Outlines) for artist in figure.artists):
        figure.add_artist(_Outlines()).set_in_layout(False)
        figure.savefig = partial(_save, figure)  # type: ignore[method-assign]


class NotebookFigure(Figure):
    """Unknown to pyplot, so it needs no display and no closing. Jupyter shows it even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi="figure")
        return image.getvalue()
