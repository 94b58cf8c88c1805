"""The report's figures, for use from Python."""

from matplotlib.figure import Figure

from ..errors import InputError, unknown
from .registry import entries
from .results import Results
from .tidy import Source


def figures(source: Source) -> dict[str, Figure]:
    """Every figure that applies to some results, by its name in docs/reports.md.

    Parameters
    ----------
    source
        A store's path, its dataset, or a selection from that.

    Examples
    --------
    >>> import gramsweep
    >>> ds = gramsweep.run({"quantities": "deviation", "grid": {"d": 3, "m": 4, "n": [5, 50]}}, "figures.zarr")
    >>> list(figures(ds))
    ['deviation']
    """
    results = Results(source)
    made = {name: entry.make(results) for name, entry in entries(results).items()}
    return {name: exhibit.figure for name, exhibit in made.items() if exhibit and exhibit.figure}


def figure(source: Source, name: str) -> Figure:
    """One of `figures(source)`, drawn alone.

    Parameters
    ----------
    source
        A store's path, its dataset, or a selection from that.
    name
        The figure's name in docs/reports.md.

    Examples
    --------
    >>> import gramsweep
    >>> ds = gramsweep.run({"grid": {"d": 3, "m": 4, "n": [5, 50]}}, "figure.zarr")
    >>> figure(ds, "lambda_min").axes[0].get_xlabel()
    'width n'
    """
    results = Results(source)
    known = entries(results)
    if name not in known:
        raise InputError(unknown("figure", name, known))
    exhibit = known[name].make(results)
    if not exhibit or not exhibit.figure:
        raise InputError(f"these results give no figure {name!r}. They give: {', '.join(figures(source)) or 'none'}.")
    return exhibit.figure
