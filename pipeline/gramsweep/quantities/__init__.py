"""Each stored variable, declared once beside how it is computed."""

from . import spectra
from .registry import QUANTITIES, Quantity, select

__all__ = ["QUANTITIES", "Quantity", "select", "spectra"]
