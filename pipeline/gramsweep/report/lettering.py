"""The words in a figure: what they say, where their lines break, and keeping them plain text."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from typing import Any

from matplotlib import rcParams
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.text import Text

LETTER = 0.6  # the width of a letter over the font's size, in all but the widest fonts
_LONGEST = 28
_FALLBACK = "DejaVu Sans"  # it comes with matplotlib, and has Greek letters and small raised ones


class _AxisLabels(dict[str, str]):
    def __missing__(self, axis: str) -> str:
        return axis


AXIS_LABELS = _AxisLabels(
    n="width n", m="number of inputs m", d="dimension d", degree="activation degree", target="targets"
)


def _cut(name: str, start: int, end: int) -> str:
    return f"{name[:start]}…{name[end:]}" if end - start > 1 else name


def _wordings(axis: str, values: Sequence[Any]) -> Iterator[list[str]]:
    """Ways to word some labels, from the briefest to the exact."""
    if isinstance(values[0], str):
        names, half = [" ".join(value.split()) for value in values], _LONGEST // 2
        yield [_cut(name, half - 1, len(name) - half) for name in names]
        # Or else keep the part where they begin to differ.
        places = zip(*(name for name in names if len(name) > _LONGEST), strict=False)
        alike = len(list(takewhile(lambda letters: len({*letters}) == 1, places)))
        tails = [_cut(name, 0, alike - half) if len(name) > _LONGEST else name for name in names]
        yield [_cut(name, _LONGEST - 1, len(name)) for name in tails]
        yield list(values)
    else:
        for digits in 6, 12, 17:
            numbers = [f"{int(v):,}" if abs(v) < 1e15 and v % 1 == 0 else f"{v:,.{digits}g}" for v in values]
            yield [f"{axis} = {number}" for number in numbers]


def worded(axis: str, values: Sequence[Any]) -> dict[Any, str]:
    """Words for each of an axis's labels. Long ones are cut short, but never so that two read alike.

    >>> worded("n", [1000, 0.5])
    {1000: 'n = 1,000', 0.5: 'n = 0.5'}
    """
    for words in _wordings(axis, values):
        if len({*words}) == len(values):
            break
    return dict(zip(values, words, strict=True))


def font_size(setting: Any) -> float:
    """In inches, the size that one of matplotlib's settings gives, whether as points or as a word such as "large"."""
    return FontProperties(size=rcParams[setting]).get_size_in_points() / 72


def letters_in(inches: float, setting: str) -> int:
    """About how many fit, at the size that this setting gives."""
    return max(int(inches / (LETTER * font_size(setting))), 6)


def wrapped(text: str, letters: int) -> str:
    return textwrap.fill(text, letters) if len(text) > letters and "\n" not in text else text


def in_lines(names: Sequence[str], letters: int) -> str:
    """A list in lines of at most so many letters, broken between its names where that is enough."""
    lines: list[str] = []
    for name in names:
        if lines and len(lines[-1]) + len(name) + 2 <= letters:
            lines[-1] += f", {name}"
        else:
            lines.append(name)
    return "\n".join(wrapped(line, letters) for line in lines)


def keep_plain(texts: Iterable[Text], also: str = "") -> None:
    """Have these drawn just as they are written, in any font. `also` has letters that they may get later."""
    for text in texts:
        text.set_usetex(False)
        if "$" in text.get_text():  # and only then, so that the user can still put a formula in a label's place
            text.set_parse_math(False)
        font = get_font(findfont(text.get_fontproperties()))
        if not all(font.get_char_index(ord(letter)) for letter in text.get_text().replace("\n", "") + also):
            text.set_fontfamily([*dict.fromkeys([*text.get_fontfamily(), _FALLBACK])])
