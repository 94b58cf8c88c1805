"""Like preload.py, for GPU workers. Importing CuPy does not touch the card, so forking stays safe."""

from contextlib import suppress

from . import preload  # noqa: F401

with suppress(ImportError):  # the driver explains that
    from ..devices.gpu import backend  # noqa: F401
