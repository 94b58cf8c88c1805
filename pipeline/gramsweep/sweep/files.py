"""A sweep's files, or the arrays that stand in for them, and how a store finds them again."""

import hashlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..grid import Grid
from ..laws.kept import Kept, KeptKey
from ..laws.law import Parameters
from ..progress import progress_of
from ..readers import as_targets, flat_rows, read_described, read_targets
from ..readers.checks import real
from ..store.reader import Store
from .paths import FIELD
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


def rows_and_table(file: File, key: str, transpose: bool = False) -> tuple[np.ndarray, object]:
    """The second has the names of the `columns`, if there are any."""
    if file.is_array:
        given = real(file.path, name_of(file, key)).T if transpose else file.path
        return flat_rows(given, name_of(file, key)), given
    read = read_described(file.path, file.key, transpose)
    return read.rows, read


def rows_of(file: File, key: str, transpose: bool = False) -> np.ndarray:
    return rows_and_table(file, key, transpose)[0]


def each_file(grid: Grid, parameters: list[str], what: str) -> Iterator[Parameters]:
    """The values that the parameters of a path take together."""
    cells = grid.cells(grid.anywhere(True, parameters))
    return progress_of(list(dict.fromkeys(tuple((key, cell[key]) for key in parameters) for cell in cells)), what)


def filled(path: Any, values: Parameters) -> Any:
    """A path with these values in its braces. Anything that stands for a path is left as it is."""

    def fill(field: re.Match[str]) -> str:
        try:
            return format(dict(values)[field[1]], field[2] or "") if field[1] in dict(values) else field[0]
        except ValueError as error:
            raise InputError(f"{path}: {field[0]} cannot show {dict(values)[field[1]]!r}: {error}.") from None

    return FIELD.sub(fill, path) if isinstance(path, str) else path


def checksum_key(values: Parameters) -> str:
    """Under which a law's record has the checksum of one of its files."""
    return f"checksum at {json.dumps(dict(values))}"


def targets_of(file: File, key: str) -> np.ndarray:
    return as_targets(file.path, name_of(file, key)) if file.is_array else read_targets(file.path, file.key)


def place_of(file: File, kept: Kept, targets: bool = False) -> dict[str, Any]:
    """Where a store will look for it. An array is added to those that the store is to keep."""
    if not file.is_array:
        return {"path": str(Path(file.path).expanduser().absolute()), "key": file.key}
    array = real(file.path, "an array", targets)
    kept[KeptKey(name := checksum(array))] = array
    return {"kept": name}


def places_in(store: Store) -> dict[str, dict[str, Any]]:
    """By the keys of their tables."""
    return json.loads(store.root["attributes"].get("files", "{}"))


def found_at(store: Store, place: dict[str, Any]) -> dict[str, Any]:
    """The keys of a table that reads a place."""
    transpose = {"transpose": True} if place.get("transpose") else {}
    if "kept" not in place:
        return {"path": place["path"], "key": place["key"]} | transpose
    if (array := store.array(KeptKey(place["kept"]))) is None:
        raise InputError(f"{store.location.name} has lost its copy of an array.")
    return {"path": array} | transpose
