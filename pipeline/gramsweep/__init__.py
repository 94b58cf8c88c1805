"""Spectra and bounds of neural networks' Gram matrices, swept on Dask into xarray."""

from .version import __version__ as __version__
lazy from .api.analyze import analyze
lazy from .api.arrays import gram, gram_limit, l2_discrepancy, mercer_spectrum
lazy from .api.draw import draw
lazy from .api.networks import empirical_ntk
lazy from .api.plan import plan
lazy from .api.run import run
lazy from .errors import InputError
lazy from .report.api import figure, figures
lazy from .report.page import write_report
lazy from .report.plotting import plot

__all__ = [
    "InputError",
    "analyze",
    "draw",
    "empirical_ntk",
    "figure",
    "figures",
    "gram",
    "gram_limit",
    "l2_discrepancy",
    "mercer_spectrum",
    "plan",
    "plot",
    "run",
    "write_report",
]
