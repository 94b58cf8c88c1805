"""Spectra and bounds of two-layer ReLU Gram matrices, swept on Dask into xarray."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

# Loaded on first use, so that importing the package costs nothing.
_HOMES = {
    "InputError": "errors",
    "analyze": "analysis.analyze",
    "draw": "sweep.draw",
    "figure": "report.api",
    "figures": "report.api",
    "gram": "arrays",
    "gram_limit": "arrays",
    "l2_discrepancy": "arrays",
    "mercer_spectrum": "arrays",
    "run": "sweep.run",
    "write_report": "report.page",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gramsweep' has no attribute {name!r}")
    return getattr(import_module(f"gramsweep.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
