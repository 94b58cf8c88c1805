"""What an array must be to serve as inputs, weights or targets, whether it comes from a file or from Python."""

import math
from typing import Any

import numpy as np

from ..errors import InputError
from .objects import to_numpy
from .tables import named_columns


def real(values: object, name: str, targets: bool = False) -> np.ndarray:
    """`values` as a plain array of real numbers, which may not be finite."""
    try:
        array = to_numpy(values, name, targets)
    except InputError:
        raise
    except (ValueError, TypeError, RuntimeError) as error:  # torch raises the last two
        raise InputError(f"{name} is not a matrix: {error}") from None
    if np.ma.is_masked(array):
        _refuse_rows(_by_row(np.ma.getmaskarray(array)), name, "has a masked value")
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} holds {array.dtype} values. Give real numbers.")
    return array


def _by_row(bad: np.ndarray) -> Any:
    return bad.any(axis=tuple(range(1, bad.ndim)))


def _finite(array: np.ndarray, name: str) -> np.ndarray:
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        _refuse_rows(_by_row(~np.isfinite(array)), name, "holds NaN or infinity")
    return array


def as_array(values: object, name: str) -> np.ndarray:
    """Check that `values`, of any shape, holds finite real numbers. docs/files.md lists the objects that are taken.

    Its type of number is kept, unless NumPy lacks it: bfloat16 and float8 become float32.
    """
    return _finite(real(values, name), name)


def as_rows(values: object, name: str) -> np.ndarray:
    """`as_array`, for a matrix of at least two columns."""
    array = real(values, name)
    if array.ndim != 2 or len(array) < 1 or array.shape[1] < 2:
        raise InputError(f"{name} has shape {array.shape}. Give one row per vector, with d ≥ 2 columns.")
    return _finite(array, name)


def flat_rows(values: object, name: str) -> np.ndarray:
    """`as_rows`, with images flattened."""
    array = real(values, name)
    return as_rows(array.reshape(len(array), math.prod(array.shape[1:])) if array.ndim > 2 else array, name)


def as_targets(values: object, name: str) -> np.ndarray:
    """Check that `values` holds one finite number, or one row of them, per input. One column becomes a vector."""
    array = real(values, name, targets=True)
    if array.ndim not in (1, 2) or not array.size:
        raise InputError(f"{name} has shape {array.shape}. Give one target, or one row of targets, per input.")
    return _finite(array[:, 0] if array.shape[1:] == (1,) else array, name)


def refuse_misfit(W: np.ndarray, d: int, remedy: str = "") -> None:
    """Refuse weights that cannot multiply inputs of d columns. `remedy` says how the caller's user transposes them."""
    if W.shape[1] != d:
        advice = f" Its transpose would fit{remedy and ': '}{remedy}." if len(W) == d else ""
        raise InputError(f"W has shape {W.shape}, but X has d={d} columns.{advice}")


def refuse_reordered(training: object, test: object, name: str) -> None:
    """Refuse test inputs whose named columns are in other places. Each is a table, a `Read`, or has no names."""
    places, names = (named_columns(getattr(each, "columns", ())) for each in (training, test))
    for at, label in enumerate(names):
        if label in places and places[at : at + 1] != [label]:
            raise InputError(
                f"{label!r} is column {at + 1} of {name}, but column {places.index(label) + 1} of the inputs. Give both"
                " their columns in one order; for a file, a key can list them."
            )


def refuse_zero_rows(array: np.ndarray, name: str) -> None:
    _refuse_rows(~array.any(axis=1), name, "is all zeros, so it has no direction")


def _refuse_rows(bad: Any, name: str, fault: str) -> None:
    if bad.any():
        count = f" ({bad.sum()} such rows in all)" if bad.sum() > 1 else ""
        raise InputError(f"row {bad.argmax()} of {name}, counting from 0, {fault}{count}. Remove or mend it.")
