"""The distributions that users name themselves, as laws."""

import hashlib
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from ..errors import InputError
from ..numerics.distributions import Law, Size
from ..numerics.streams import Source
from ..readers import Key, as_rows, read_rows, refuse_zero_rows
from .spec import Distribution

_unknown_law = partial(Law, unit_rows=False, own_limit=False, independent=False)


def checksum(array: np.ndarray) -> str:
    """A digest of an array's shape and numbers, whatever type and file held them."""
    digest = hashlib.sha256(repr(array.shape).encode())
    for block in np.array_split(array, max(1, array.size >> 16)):
        digest.update(np.ascontiguousarray(block, "<f8").data)
    return digest.hexdigest()


def read_inputs(path: str, key: Key) -> np.ndarray:
    X = read_rows(path, key)
    refuse_zero_rows(X, path)
    return X


def _from_file(W: np.ndarray, source: Source, start: int, stop: int) -> np.ndarray:
    return np.ascontiguousarray(W[start:stop], float)


def _file_refusal(path: str, shape: tuple[int, ...], inputs: str, size: Size) -> str | None:
    if shape[1] != size.d:
        advice = "Its transpose would fit: save one unit per row" if shape[0] == size.d else "Make them agree"
        return f"reads {path}, whose rows have {shape[1]} entries, but d={size.d}. {advice}"
    return f"reads {path}, which has {shape[0]} rows, but n={size.n}. Lower n" if size.n > shape[0] else None


def _from_sampler(name: str, function: Callable[..., Any], source: Source, size: Size) -> np.ndarray:
    W = as_rows(function(source.rng("sampler"), size.n, size.d), f"the result of {name}")
    if W.shape != (size.n, size.d):
        raise InputError(f"{name} returned shape {W.shape}, not (n, d) = {(size.n, size.d)}.")
    return np.array(W, float, order="C")


def _import(name: str) -> Callable[..., Any]:
    """Import a sampler as `python -c` would, and arrange for its code to travel to the workers."""
    import cloudpickle

    here = str(Path.cwd())
    if here not in sys.path:
        sys.path.append(here)
    try:
        function = resolve_name(name)
    except Exception as error:  # importing runs the user's code, which may raise anything
        raise InputError(f"cannot import sampler {name!r}: {type(error).__name__}: {error}") from None
    if not callable(function):
        raise InputError(f"sampler {name!r} is not a function of (rng, n, d).")
    module = sys.modules[name.partition(":")[0]]
    if Path(getattr(module, "__file__", None) or "/").parent == Path(here) and module.__name__ != "__main__":
        cloudpickle.register_pickle_by_value(module)
    return function


def _not_kept(source: Source, size: Size) -> np.ndarray:
    raise InputError("the store does not hold this cell's weights. Run a sweep that names their sampler.")


def kept_law() -> Law:
    """Stands in for a sampler, in the cells whose weights the store has kept."""
    return _unknown_law(_not_kept, axes=("n",))


def user_law(table: Distribution) -> tuple[Law, dict[str, Any]]:
    """A user's law, and what the store records of it. Nothing is assumed of such weights."""
    if table.sampler:
        make = partial(_from_sampler, table.sampler, _import(table.sampler))
        return _unknown_law(make, axes=("n",)), {"sampler": table.sampler}
    assert table.path is not None
    W = read_rows(table.path, table.key)
    law = _unknown_law(partial(_from_file, W), refusal=partial(_file_refusal, table.path, W.shape), carried=W.nbytes)
    return law, {"checksum": checksum(W)}
