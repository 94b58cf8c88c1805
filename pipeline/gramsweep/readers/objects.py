"""Other libraries' arrays as NumPy's. No library is imported here: an object of one shows that it is loaded already."""

import math
import sys
from typing import Any

import numpy as np

from ..errors import InputError
from ..memory import memory_limit
from .dtypes import widened
from .frames import of_frame, of_series

_SHARE_OF_MEMORY = 1 / 4  # that a sparse matrix may take once it is dense, in float64


def is_array_like(value: object) -> bool:
    """Whether it is some library's array, tensor, table or sparse matrix. Lists, numbers and paths are not."""
    return _is_sparse(value) or (hasattr(value, "__array__") and not isinstance(value, np.generic | type))


def to_numpy(values: Any, name: str, targets: bool = False) -> np.ndarray:
    """The very numbers of an array, or of a list of them. A mask is kept, for the checks to refuse."""
    if _is_a(values, "torch", "Tensor"):
        return _of_tensor(values, name)
    if _is_sparse(values):
        return dense(values, name)
    if hasattr(values, "to_pandas") and hasattr(values, "columns"):  # the tables of Arrow and Polars
        return of_frame(values.to_pandas(), name, targets, ".to_pandas()")
    if _is_a(values, "pandas", "DataFrame"):
        return of_frame(values, name, targets)
    if _is_a(values, "pandas", "Series"):
        return of_series(values, name)
    if isinstance(values, list | tuple) and any(map(is_array_like, values)):
        parts = [to_numpy(part, name, targets) for part in values]
        return np.ma.stack(parts) if any(map(np.ma.is_masked, parts)) else np.asarray(parts)
    return values if np.ma.is_masked(values) else widened(np.asarray(values))


def dense(matrix: Any, name: str) -> np.ndarray:
    """A SciPy sparse matrix, with its zeros filled in."""
    _refuse_too_large(matrix.shape, name)
    return matrix.toarray()


def _is_a(value: object, module: str, kind: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), kind, ()))


def _is_sparse(value: object) -> bool:
    return _is_a(value, "scipy.sparse", "sparray") or _is_a(value, "scipy.sparse", "spmatrix")


def _of_tensor(tensor: Any, name: str) -> np.ndarray:
    torch = sys.modules["torch"]
    tensor = tensor.detach().cpu()
    if tensor.layout != torch.strided:
        _refuse_too_large(tensor.shape, name)
        tensor = tensor.to_dense()
    if tensor.is_floating_point() and tensor.dtype not in (torch.float16, torch.float64):
        tensor = tensor.float()  # NumPy has no bfloat16 or float8, and float32 holds them exactly
    return tensor.numpy(force=True)


def _refuse_too_large(shape: tuple[int, ...], name: str) -> None:
    needed, limit = 8 * math.prod(shape), _SHARE_OF_MEMORY * memory_limit()
    if needed > limit:
        raise InputError(
            f"{name} is a sparse matrix of shape {tuple(shape)}, which needs {needed / 1e9:,.1f} GB with its zeros"
            f" filled in. The limit is {limit / 1e9:,.1f} GB, a quarter of this machine's memory."
            f" Keep at most {int(shape[0] * limit / needed):,} rows, or fewer columns."
        )
