"""Types of number: widening those that NumPy lacks, and how finely each rounds."""

import sys
from typing import Any

import numpy as np

from ..devices.constants import EPS


def widened(array: np.ndarray) -> np.ndarray:
    """Turn bfloat16, float8 and the other types of ml_dtypes into float32, which holds them exactly."""
    is_short = array.dtype.type.__module__ == "ml_dtypes" and np.can_cast(array.dtype, np.float32)
    return array.astype(np.float32) if is_short else array


def precision_of(rows: Any) -> float:
    """The relative rounding of the type that holds `rows`, which is its eps; and float64's at the finest.

    Ask before `as_rows` widens them. A DataFrame has that of its coarsest column.

    >>> precision_of(np.ones((2, 2), np.float16)) == 2.0**-10
    True
    """
    dtypes = (
        set(rows.dtypes) if hasattr(rows, "dtypes") and hasattr(rows, "columns") else [getattr(rows, "dtype", None)]
    )
    return max([EPS, *map(_eps, dtypes)])


def _eps(dtype: Any) -> float:
    if (torch := sys.modules.get("torch")) and isinstance(dtype, torch.dtype):
        return torch.finfo(dtype).eps if dtype.is_floating_point else EPS
    dtype = getattr(dtype, "numpy_dtype", dtype)  # of pandas' own types
    if not isinstance(dtype, np.dtype) or "float" not in dtype.name:
        return EPS
    import ml_dtypes

    return float(ml_dtypes.finfo(dtype.type).eps)
