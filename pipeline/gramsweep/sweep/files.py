"""A sweep's files, or the arrays that stand in for them, and how a store finds them again."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..laws.kept import Kept, KeptKey
from ..readers import as_targets, flat_rows, read_rows, read_targets
from ..store.reader import Store
from .spec import File


def checksum(array: np.ndarray) -> str:
    """A digest of an array's shape and numbers, whatever type and file held them."""
    digest = hashlib.sha256(repr(array.shape).encode())
    for block in np.array_split(array, max(1, array.size >> 16)):
        digest.update(np.ascontiguousarray(block, "<f8").data)
    return digest.hexdigest()


def name_of(file: File, key: str) -> str:
    """For messages. `key` is where the sweep gives it."""
    return f"the array of {key}" if file.is_array else file.path


def rows_of(file: File, key: str) -> np.ndarray:
    return flat_rows(file.path, name_of(file, key)) if file.is_array else read_rows(file.path, file.key)


def targets_of(file: File, key: str) -> np.ndarray:
    return as_targets(file.path, name_of(file, key)) if file.is_array else read_targets(file.path, file.key)


def place_of(file: File, kept: Kept) -> dict[str, Any]:
    """Where a store will look for it. An array is added to those that the store is to keep."""
    if not file.is_array:
        return {"path": str(Path(file.path).expanduser().absolute()), "key": file.key}
    name = checksum(file.path)
    kept[KeptKey(name)] = file.path
    return {"kept": name}


def places_in(store: Store) -> dict[str, dict[str, Any]]:
    """By the keys of their tables."""
    return json.loads(store.root["attributes"].get("files", "{}"))


def found_at(store: Store, place: dict[str, Any]) -> dict[str, Any]:
    """The `path` and `key` of a place."""
    if "kept" not in place:
        return {"path": place["path"], "key": place["key"]}
    if (array := store.array(KeptKey(place["kept"]))) is None:
        raise InputError(f"{store.location.name} has lost its copy of an array.")
    return {"path": array}
