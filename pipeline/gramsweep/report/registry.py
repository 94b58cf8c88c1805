"""The registry of figures and tables. A new one is one function under `@figure`, in any module of this package."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

import matplotlib.style
import pandas as pd
from matplotlib.figure import Figure

from .results import Results
from .style import STYLE


@dataclass(frozen=True)
class Exhibit:
    """One section of a report: a figure, a table, or both."""

    numbers: pd.DataFrame  # saved as CSV
    caption: str
    figure: Figure | None = None
    table: pd.DataFrame | None = None  # shown on the page


Maker = Callable[[Results], Exhibit | None]


@dataclass(frozen=True)
class Entry:
    name: str
    title: str
    when: Callable[[Results], object]
    rank: int
    function: Maker

    def make(self, results: Results) -> Exhibit | None:
        """The exhibit, or None if it does not apply to these results."""
        if not self.when(results):
            return None
        with matplotlib.style.context(STYLE):
            return self.function(results)


_ENTRIES: dict[str, Entry] = {}


def figure(title: str, *, when: Callable[[Results], object], rank: int = 50) -> Callable[[Maker], Maker]:
    """Register a function under its own name, which its files take too.

    It is called if `when(results)` is true, and may still return None if it finds nothing to show.
    The page is in order of `rank`; comparisons with the paper have rank 0.
    """

    def register(function: Maker) -> Maker:
        _ENTRIES[function.__name__] = Entry(function.__name__, title, when, rank, function)
        return function

    return register


def entries() -> dict[str, Entry]:
    """Every figure that this package's modules register, in the page's order."""
    for module in pkgutil.iter_modules(import_module(__package__).__path__):
        import_module(f"{__package__}.{module.name}")
    return dict(sorted(_ENTRIES.items(), key=lambda item: (item[1].rank, item[0])))
