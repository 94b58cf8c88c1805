"""The CPU's compiled loops.

Importing numba takes half a second, which planning a sweep should not pay. So each module here is imported when
it is first used, as `cpu.dense`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
