"""Inputs, weights and targets from users' files and Python objects. Nothing here ever unpickles."""

import gzip
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tokenize import TokenError
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

from ..errors import InputError
from . import binary, foreign, parquet, text
from .checks import as_array, as_rows, as_targets, flat_rows, real, refuse_misfit, refuse_reordered, refuse_zero_rows
from .dtypes import precision_of
from .objects import is_array_like
from .picking import Found, Key, Request
from .quantised import refuse_quantised

__all__ = [
    "Key",
    "Read",
    "as_array",
    "as_rows",
    "as_targets",
    "flat_rows",
    "is_array_like",
    "precision_of",
    "read_described",
    "read_rows",
    "read_targets",
    "read_tensors",
    "refuse_misfit",
    "refuse_quantised",
    "refuse_reordered",
    "refuse_zero_rows",
]

_MNIST = (
    " MNIST is not shipped with gramsweep: download the four .gz files listed at"
    " https://github.com/cvdfoundation/mnist into that folder."
)
# zipfile raises RuntimeError for a method that it lacks, and NumPy TokenError for a garbled header.
_DAMAGE = OSError, EOFError, ValueError, zlib.error, BadZipFile, RuntimeError, TokenError
_BY_SUFFIX = {
    ".safetensors": "safetensors",
    **dict.fromkeys((".pt", ".pth", ".ckpt", ".pkl", ".pickle"), "pickle"),
    **dict.fromkeys((".csv", ".tsv", ".txt", ".tab", ".dat"), "text"),
}
_BY_FIRST_BYTES = {
    b"\x93NUMPY": "npy",
    b"PK\x03\x04": "npz",
    b"PK\x05\x06": "npz",  # with no members
    b"PAR1": "parquet",
    b"\0\0": "idx",
    b"\x80": "pickle",
}
_READERS = {
    "npy": binary.npy,
    "npz": binary.npz,
    "idx": binary.idx,
    "safetensors": binary.safetensors,
    "parquet": parquet.columns,
    "text": text.delimited,
}


class Read(NamedTuple):
    """A file's rows, and what a user should be told of them."""

    rows: np.ndarray
    taken: str  # which columns or which array, and the shape
    left_out: tuple[str, ...]  # the names of the file's other arrays
    precision: float  # `precision_of` the type that the rows were saved in
    columns: tuple[str, ...]  # the names of those that were taken from a table


def read_rows(path: str | os.PathLike[str], key: Key = None, transpose: bool = False) -> np.ndarray:
    """Read a file as one finite row per item. Images are flattened.

    `key` names an array of a .npz or safetensors file, or columns of a table; docs/files.md has the rules.
    `transpose` reads a matrix that was saved with one column per item, as Flax and Keras save (in, out).
    """
    return read_described(path, key, transpose).rows


def read_described(path: str | os.PathLike[str], key: Key = None, transpose: bool = False) -> Read:
    """`read_rows`, with an account of what was read."""
    name = os.fspath(path)
    values, taken, left_out, precision, columns = _read(Request(name, key))
    if transpose:
        if values.ndim != 2:
            raise InputError(f"{taken} of {name} has shape {values.shape}, and only a matrix can be transposed.")
        values, taken, name = np.ascontiguousarray(values.T), f"{taken}, transposed", f"the transpose of {name}"
    elif values.ndim > 2:
        taken += f", flattened from {_shape(values)}"
    rows = flat_rows(values, name)
    return Read(rows, f"{taken} ({_shape(rows)})", left_out, max(precision, precision_of(values)), columns)


def read_targets(path: str | os.PathLike[str], key: Key = None) -> np.ndarray:
    """Read a file as a vector of targets, or as a matrix where there are several per item."""
    return as_targets(_read(Request(os.fspath(path), key, targets=True)).values, str(path))


def read_tensors(path: str | os.PathLike[str]) -> dict[str, np.ndarray]:
    """Every array of a safetensors or .npz file, with floats shorter than float32 widened to it.

    A mask may hold infinities, so it is for the caller to pass those that it uses through `as_array`.
    """
    with _opened(Request(os.fspath(path))) as (kind, data, request):
        if kind not in ("safetensors", "npz"):
            raise ValueError("it does not hold named tensors. Give a .safetensors or .npz file.")
        saved = binary.all_of_npz(data, request) if kind == "npz" else binary.all_of_safetensors(data)
        if not saved:
            raise ValueError("it holds no arrays.")
    refuse_quantised(saved, request.path)
    tensors = {key: real(tensor, f"{key!r} of {request.path}") for key, tensor in saved.items()}
    return {key: tensor.astype(np.float32) if tensor.dtype == np.float16 else tensor for key, tensor in tensors.items()}


def _shape(array: np.ndarray) -> str:
    return " × ".join(f"{length:,}" for length in array.shape)


def _read(request: Request) -> Found:
    with _opened(request) as (kind, data, request):
        return _READERS[kind](data, request)


@contextmanager
def _opened(request: Request) -> Iterator[tuple[str, bytes, Request]]:
    """A file's format and bytes. Whatever goes wrong in reading them becomes an InputError that names the file."""
    path = request.path
    try:
        data = Path(path).expanduser().read_bytes()
        if data.startswith(b"\x1f\x8b\x08"):
            data, request = gzip.decompress(data), replace(request, gzipped=True)
        if not data:
            raise ValueError("it is empty.")
        foreign.refuse_by_first_bytes(data, request)
        kind = _format(path, data)
        if kind == "pickle":
            foreign.refuse_pickle(request)
        yield kind, data, request
    except InputError:
        raise
    except FileNotFoundError:
        hint = _MNIST if "ubyte" in path else ""
        raise InputError(f"{path} does not exist; relative paths start at {Path.cwd()}.{hint}") from None
    except _DAMAGE as error:
        raise InputError(f"cannot read {path}: {error}") from None


def _format(path: str, data: bytes) -> str:
    if kind := _BY_SUFFIX.get(Path(path.lower().removesuffix(".gz")).suffix):
        return kind
    kind = next((kind for start, kind in _BY_FIRST_BYTES.items() if data.startswith(start)), "text")
    if kind == "text" and b"\0" in data[:4096]:
        raise ValueError(binary.UNKNOWN)
    return kind
