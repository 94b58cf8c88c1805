"""Matrices from users' files."""

import gzip
import io
import math
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from .errors import InputError

_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_MNIST = (
    " MNIST is not shipped with gramsweep: download the four .gz files listed at"
    " https://github.com/cvdfoundation/mnist into that folder."
)


def read_rows(path: str, key: str | None = None) -> np.ndarray:
    """Read a .npy or IDX file, gzipped or not, as one finite row per item. Images are flattened."""
    if key is not None:
        raise InputError(f"{path} holds a single array, so key = {key!r} picks nothing. Remove the key.")
    try:
        data = Path(path).expanduser().read_bytes()
        if data.startswith(b"\x1f\x8b"):
            data = gzip.decompress(data)
        array = np.load(io.BytesIO(data)) if data.startswith(b"\x93NUMPY") else _idx(data)
    except FileNotFoundError:
        hint = _MNIST if "ubyte" in path else ""
        raise InputError(f"{path} does not exist; relative paths start at {Path.cwd()}.{hint}") from None
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {error}") from None
    return as_rows(array.reshape(len(array), math.prod(array.shape[1:])) if array.ndim > 2 else array, path)


def _idx(data: bytes) -> np.ndarray:
    if len(data) < 4 or data[:2] != b"\0\0" or data[2] not in _IDX_TYPES:
        raise ValueError("it is neither a .npy nor an IDX file. Save the array with numpy.save.")
    shape = np.frombuffer(data, ">u4", data[3], 4).tolist()
    values = np.frombuffer(data, _IDX_TYPES[data[2]], offset=4 + 4 * len(shape))
    if len(values) != math.prod(shape):
        raise ValueError(f"its header promises {math.prod(shape)} values but it holds {len(values)}. Fetch it again.")
    return values.reshape(shape)


def as_rows(values: object, name: str) -> np.ndarray:
    """Check that `values` is a finite, real matrix of at least two columns. Its type of number is kept."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} is not a matrix: {error}") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} holds {array.dtype} values. Give real numbers.")
    if array.ndim != 2 or len(array) < 1 or array.shape[1] < 2:
        raise InputError(f"{name} has shape {array.shape}. Give one row per vector, with d ≥ 2 columns.")
    if array.dtype.kind == "f":
        _refuse_rows(~np.isfinite(array).all(axis=1), name, "holds NaN or infinity")
    return array


def refuse_zero_rows(array: np.ndarray, name: str) -> None:
    _refuse_rows(~array.any(axis=1), name, "is all zeros, so it has no direction")


def _refuse_rows(bad: Any, name: str, fault: str) -> None:
    if bad.any():
        count = f" ({bad.sum()} such rows in all)" if bad.sum() > 1 else ""
        raise InputError(f"row {bad.argmax()} of {name}, counting from 0, {fault}{count}. Remove or mend it.")
