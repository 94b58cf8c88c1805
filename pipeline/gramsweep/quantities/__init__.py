"""Each variable, declared once beside how it is computed. A new one is one function, in any file of this folder."""

import pkgutil
from importlib import import_module

from .registry import QUANTITIES, select, stored

__all__ = ["QUANTITIES", "select", "stored"]

# Importing a module registers its quantities. These go first, and so set the order in which variables are listed.
_FIRST = [
    "arrays",
    "spectra",
    "harmonics",
    "weights",
    "terms",
    "printed",
    "certified",
    "proved",
    "hadamard",
    "training",
    "regression",
    "density",
]
for _module in [*_FIRST, *(module.name for module in pkgutil.iter_modules(__path__))]:
    import_module(f"{__name__}.{_module}")
