"""Inputs, weights and targets from users' files. Nothing here ever unpickles."""

import gzip
import math
import os
import zlib
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from ..errors import InputError
from . import binary, text
from .checks import as_rows, as_targets, refuse_misfit, refuse_zero_rows
from .picking import Key, Request
from .quantised import refuse_quantised

__all__ = [
    "Key",
    "as_rows",
    "as_targets",
    "flat_rows",
    "read_rows",
    "read_targets",
    "refuse_misfit",
    "refuse_quantised",
    "refuse_zero_rows",
]

_MNIST = (
    " MNIST is not shipped with gramsweep: download the four .gz files listed at"
    " https://github.com/cvdfoundation/mnist into that folder."
)
_BY_SUFFIX = {
    ".safetensors": binary.safetensors,
    **dict.fromkeys((".pt", ".pth", ".ckpt", ".pkl", ".pickle"), binary.pickled),
    **dict.fromkeys((".csv", ".tsv", ".txt", ".tab", ".dat"), text.delimited),
}
_BY_FIRST_BYTES = {
    b"\x93NUMPY": binary.npy,
    b"PK": binary.npz,
    b"PAR1": binary.parquet,
    b"\0\0": binary.idx,
    b"\x80": binary.pickled,
}


def read_rows(path: str | os.PathLike[str], key: Key = None) -> np.ndarray:
    """Read a file as one finite row per item. Images are flattened.

    `key` names an array of a .npz or safetensors file, or columns of a table; docs/files.md has the rules.
    """
    return flat_rows(_read(Request(os.fspath(path), key, targets=False)), str(path))


def flat_rows(array: np.ndarray, name: str) -> np.ndarray:
    """Check an array as a file's rows are checked. Images are flattened."""
    return as_rows(array.reshape(len(array), math.prod(array.shape[1:])) if array.ndim > 2 else array, name)


def read_targets(path: str | os.PathLike[str], key: Key = None) -> np.ndarray:
    """Read a file as a vector of targets, or as a matrix where there are several per item."""
    return as_targets(_read(Request(os.fspath(path), key, targets=True)), str(path))


def _read(request: Request) -> np.ndarray:
    path = request.path
    reader = _BY_SUFFIX.get(Path(path.lower().removesuffix(".gz")).suffix)
    try:
        data = Path(path).expanduser().read_bytes()
        if data.startswith(b"\x1f\x8b\x08"):
            data = gzip.decompress(data)
        reader = reader or next((read for start, read in _BY_FIRST_BYTES.items() if data.startswith(start)), None)
        if not data or not reader:
            raise ValueError(binary.UNKNOWN if data else "it is empty.")
        return reader(data, request)
    except InputError:
        raise
    except FileNotFoundError:
        hint = _MNIST if "ubyte" in path else ""
        raise InputError(f"{path} does not exist; relative paths start at {Path.cwd()}.{hint}") from None
    except (OSError, EOFError, ValueError, zlib.error, BadZipFile) as error:
        raise InputError(f"cannot read {path}: {error}") from None
