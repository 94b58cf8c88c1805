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

    Ask before `as_rows` widens them. A table or a list has that of its coarsest part.

    >>> precision_of(np.ones((2, 2), np.float16)) == 2.0**-10
    True
    """
    return max([EPS, *map(_eps, _dtypes(rows))])


def _dtypes(values: Any) -> set[Any]:
    """Every type of number in it. Lists and columns of objects have none of their own, so their items are asked."""
    if hasattr(values, "to_pandas") and not isinstance(getattr(values, "dtype", None), np.dtype):  # Arrow and Polars
        values = values.to_pandas()
    if hasattr(values, "dtypes") and hasattr(values, "iloc") and values.ndim == 2:
        dtypes = list(values.dtypes)
        return set(dtypes).union(*(_dtypes(values.iloc[:, j]) for j, dtype in enumerate(dtypes) if dtype.kind == "O"))
    if isinstance(values, list | tuple):
        if set(map(type, values)) <= {float, int, str}:  # the usual case, at speed
            return set()
        return set().union(*map(_dtypes, values))
    dtype = getattr(values, "dtype", None)
    if (arrow := getattr(dtype, "pyarrow_dtype", None)) is not None:  # whose items come out as Python's floats
        while hasattr(arrow, "value_type"):
            arrow = arrow.value_type
        return {{"halffloat": np.dtype("float16"), "float": np.dtype("float32")}.get(str(arrow))}
    if getattr(dtype, "kind", None) == "O":
        return _dtypes(np.asarray(values).ravel().tolist())
    return {dtype}


def _eps(dtype: Any) -> float:
    if (torch := sys.modules.get("torch")) and isinstance(dtype, torch.dtype):
        return torch.finfo(dtype).eps if dtype.is_floating_point else EPS
    dtype = getattr(dtype, "numpy_dtype", dtype)  # of pandas' own types
    if not isinstance(dtype, np.dtype) or "float" not in dtype.name:
        return EPS
    import ml_dtypes

    return float(ml_dtypes.finfo(dtype.type).eps)
