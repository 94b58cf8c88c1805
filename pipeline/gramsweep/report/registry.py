"""The registry of figures and tables. A new one is one function under `@figure`, in any module of this package."""

import pkgutil
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from .results import Results


@dataclass(frozen=True)
class Exhibit:
    """One section of a report: a figure, a table, or both."""

    numbers: pd.DataFrame  # saved as CSV
    caption: str
    figure: Figure | None = None
    table: pd.DataFrame | None = None  # shown on the page


Maker = Callable[..., Exhibit | None]


@dataclass(frozen=True)
class Entry:
    name: str
    title: str
    when: Callable[[Results], Any]
    rank: int
    function: Maker
    subject: tuple[str, ...] = ()  # the function's further arguments
    drawn_only: bool = False

    def make(self, results: Results) -> Exhibit | None:
        """The exhibit, or None if it does not apply to these results."""
        part = results.of_drawn_networks() if self.drawn_only else results
        return self.function(part, *self.subject) if part and self.when(part) else None


_ENTRIES: dict[str, Entry] = {}
_SERIES: dict[str, Entry] = {}


def figure(
    title: str, *, when: Callable[[Results], object], rank: int = 50, drawn_only: bool = False
) -> Callable[[Maker], Maker]:
    """Register a function under its own name, which its files take too.

    It is called if `when(results)` is true, and may still return None if it finds nothing to show.
    The page is in order of `rank`; comparisons with the paper have rank 0.
    With `drawn_only` it is not given users' own networks, which have no width, depth or limit to be drawn against.
    """

    def register(function: Maker) -> Maker:
        _ENTRIES[function.__name__] = Entry(function.__name__, title, when, rank, function, drawn_only=drawn_only)
        return function

    return register


def series(
    name: str, title: str, *, each: Callable[[Results], Iterable[tuple[str, ...]]], rank: int = 50
) -> Callable[[Maker], Maker]:
    """Register a function that makes a figure for each tuple of names in `each(results)`.

    It gets those names after the results, and they fill the braces in `name` and `title`.
    """

    def register(function: Maker) -> Maker:
        _SERIES[name] = Entry(name, title, each, rank, function)
        return function

    return register


def entries(results: Results | None = None) -> dict[str, Entry]:
    """Every figure that this package's modules register, in the page's order. Series need the results."""
    for module in pkgutil.iter_modules(import_module(__package__).__path__):
        import_module(f"{__package__}.{module.name}")
    found = dict(_ENTRIES)
    for each in _SERIES.values():
        for subject in each.when(results) if results else ():
            name = re.sub(r"\W+", "_", each.name.format(*subject))  # it names files
            while name.lower() in map(str.lower, found):
                name += "_"
            found[name] = Entry(name, each.title.format(*subject), bool, each.rank, each.function, subject)
    return dict(sorted(found.items(), key=lambda item: (item[1].rank, item[0])))
