"""The CPU's compiled loops.

Importing numba takes half a second, which planning a sweep should not pay. So each module here is imported when
it is first used, as `cpu.dense`.
"""

lazy from . import (
    backend,
    backpropagation,
    chebyshev,
    cores,
    counts,
    dense,
    infinite,
    lanczos,
    lapack,
    neighbours,
    penalty,
    steps,
    stored_tiles,
    symmetric,
)

__all__ = [
    "backend",
    "backpropagation",
    "chebyshev",
    "cores",
    "counts",
    "dense",
    "infinite",
    "lanczos",
    "lapack",
    "neighbours",
    "penalty",
    "steps",
    "stored_tiles",
    "symmetric",
]
