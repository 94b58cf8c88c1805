"""Imported once by the process that local workers are forked from, so that each starts warm."""

import gc
from importlib import import_module

gc.disable()  # importing makes no garbage worth looking for
for module in "distributed.nanny", "..numerics.cpu", ".graph", ".tasks":
    import_module(module, __package__)
import_module("..numerics.cores", __package__).set_blas_threads(1)  # until a task takes its share
gc.freeze()
gc.enable()
