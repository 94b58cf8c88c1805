"""What an array must be to serve as inputs, weights or targets."""

from typing import Any

import numpy as np

from ..errors import InputError


def _real(values: object, name: str) -> np.ndarray:
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} is not a matrix: {error}") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} holds {array.dtype} values. Give real numbers.")
    return array


def _finite(array: np.ndarray, name: str) -> np.ndarray:
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        _refuse_rows(~np.isfinite(array).reshape(len(array), -1).all(axis=1), name, "holds NaN or infinity")
    return array


def as_rows(values: object, name: str) -> np.ndarray:
    """Check that `values` is a finite, real matrix of at least two columns. Its type of number is kept."""
    array = _real(values, name)
    if array.ndim != 2 or len(array) < 1 or array.shape[1] < 2:
        raise InputError(f"{name} has shape {array.shape}. Give one row per vector, with d ≥ 2 columns.")
    return _finite(array, name)


def as_targets(values: object, name: str) -> np.ndarray:
    """Check that `values` holds one finite number, or one row of them, per input. One column becomes a vector."""
    array = _real(values, name)
    if array.ndim not in (1, 2) or not array.size:
        raise InputError(f"{name} has shape {array.shape}. Give one target, or one row of targets, per input.")
    return _finite(array[:, 0] if array.shape[1:] == (1,) else array, name)


def refuse_misfit(W: np.ndarray, d: int) -> None:
    """Refuse weights that cannot multiply inputs of d columns."""
    if W.shape[1] != d:
        advice = " Its transpose would fit: give one unit per row." if len(W) == d else ""
        raise InputError(f"W has shape {W.shape}, but X has d={d} columns.{advice}")


def refuse_zero_rows(array: np.ndarray, name: str) -> None:
    _refuse_rows(~array.any(axis=1), name, "is all zeros, so it has no direction")


def _refuse_rows(bad: Any, name: str, fault: str) -> None:
    if bad.any():
        count = f" ({bad.sum()} such rows in all)" if bad.sum() > 1 else ""
        raise InputError(f"row {bad.argmax()} of {name}, counting from 0, {fault}{count}. Remove or mend it.")
