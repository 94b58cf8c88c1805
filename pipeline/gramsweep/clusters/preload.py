"""Imported once by the process that local workers are forked from, so that each starts warm."""

import gc
from importlib import import_module

gc.disable()  # importing makes no garbage worth looking for
for module in "distributed.nanny", "gramsweep.devices.cpu.backend", "gramsweep.execute.pools":
    import_module(module)
cpu = import_module("gramsweep.devices.cpu")
cpu.dense.mirror.compiled()  # the first kernel to load also starts numba
cpu.cores.set_blas_threads(1)  # until a task takes its share
gc.freeze()
gc.enable()
