"""The report's figures, for use from Python."""

from matplotlib.figure import Figure

from ..errors import InputError, unknown
from .registry import entries
from .results import Results, Source


def figures(source: Source) -> dict[str, Figure]:
    """Every figure that applies to a store or to a selection from its dataset, by name."""
    results = Results(source)
    made = {name: entry.make(results) for name, entry in entries().items()}
    return {name: exhibit.figure for name, exhibit in made.items() if exhibit and exhibit.figure}


def figure(source: Source, name: str) -> Figure:
    """One of `figures(source)`, drawn alone."""
    if name not in entries():
        raise InputError(unknown("figure", name, entries()))
    exhibit = entries()[name].make(Results(source))
    if not exhibit or not exhibit.figure:
        raise InputError(f"these results give no figure {name!r}. They give: {', '.join(figures(source)) or 'none'}.")
    return exhibit.figure
