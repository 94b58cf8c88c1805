"""Each stored variable, declared once beside how it is computed."""

# Importing a module registers its quantities. They are computed, and documented, in this order.
# isort: off
from . import spectra, harmonics, weights, terms, printed, proved, training  # noqa: F401
from .registry import QUANTITIES, Quantity, select
# isort: on

__all__ = ["QUANTITIES", "Quantity", "select"]
