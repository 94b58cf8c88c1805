"""Apart from `__init__.py`, so that the lower layers can have it without importing the upper."""

__version__ = "0.2.0"
