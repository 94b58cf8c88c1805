"""Reading a store. Nothing here changes it, or needs its lock."""

import hashlib
import io
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple

import numpy as np
lazy import xarray
lazy from zarr.buffer.cpu import Buffer
lazy from zarr.storage import MemoryStore

from ..errors import InputError
from ..grid import STANDARD_COORDINATES, Grid, Index
from ..laws.kept import KeptKey
from .bucket import Bucket
from .chunks import decompress, present
from .folder import Folder
from .layout import DONE, FAILED, Layout
from .ledger import Ledger, Masks, decode_masks
from .location import PRIVATE, Damaged, Location

FAILURES = f"{PRIVATE}/failures.json.zst"
PRESENT = f"{PRIVATE}/present.json.zst"
_WEIGHTS = f"{PRIVATE}/weights"
_OF_THE_LOCK = {"lock", "holder", "staging", "leases"}
Failures = dict[Index, str]  # the reason for each cell, by its position in the grid


def locate(store: str | os.PathLike[str]) -> Location:
    return Bucket(store) if isinstance(store, str) and "://" in store else Folder(store)


def failures_in(grid: Grid, keyed: Iterable[tuple[list[Any], str]]) -> Failures:
    """Place failures by their cells' keys. One that has no place counts as pending."""
    return {index: reason for key, reason in keyed if (index := grid.index(key)) is not None}


def _never_committed(location: Location, names: list[str]) -> bool:
    """Whether a folder has only what a new store's writer puts there before its root `zarr.json`."""
    if not {*names} <= {*STANDARD_COORDINATES, "status", PRIVATE} or not {*location.names(PRIVATE)} <= _OF_THE_LOCK:
        return False
    return not any("zarr.json" in location.names(name) for name in names)


class Survey(NamedTuple):
    """What reading every chunk found."""

    ledger: Ledger
    lost: Masks  # cells whose values are gone, which the ledger owes
    damaged: list[str]  # the keys of chunks that cannot be decoded


class Store:
    """A store as it stood when it was opened."""

    def __init__(self, location: Location, layout: Layout, root: dict[str, Any]) -> None:
        self.location, self.layout, self.root = location, layout, root
        self.arrays = layout.arrays()
        self._owed = decode_masks(root["attributes"].get("owed", "{}"), layout.shape)
        self.has_withdrawn = False
        self.discarded: set[str] = set()  # files of kept arrays, for a writer to delete

    @staticmethod
    def find(location: Location) -> Store | None:
        """Open a store; None if there is room for a new one; an error if something else is there."""

        def decode(document: bytes) -> Store:
            try:
                root = json.loads(document)
                return Store(location, Layout.from_attributes(root["attributes"], location.name), root)
            except InputError:
                raise
            except ValueError, KeyError, TypeError, AttributeError:
                raise Damaged from None

        names, fault = location.names(), "missing, so its values have no labels"
        is_free = not names or (PRIVATE in names and _never_committed(location, names))
        try:
            if (store := location.fetch("zarr.json", decode, expected=not is_free)) or is_free:
                return store
        except Damaged:
            fault = "damaged"
        if PRIVATE in names:
            raise InputError(f"{location.name}/zarr.json is {fault}. Restore it from a copy, or choose another store.")
        raise InputError(f"{location.name} exists and is not a gramsweep store. Choose another store.")

    @staticmethod
    def open(path: Any) -> Store:
        location = locate(path)
        store = Store.find(location)
        if store is None:
            raise InputError(f"there is no store at {location.name}. Make one with `gramsweep run`.")
        return store

    def _unreadable(self, key: str) -> OSError:
        return OSError(f"{self.location.name}/{key} does not read back as it should, and was left as it is")

    def _filled(self, name: str, chunk: np.ndarray) -> np.ndarray:
        """Where a variable's chunk has values, over the axes of the grid that it is stored over."""
        variable = self.layout.variables[name]
        if variable.has_ridges:
            return np.asarray(present(chunk).any(axis=-1))
        first: tuple[Any, ...] = (..., *[0] * len(variable.own_dims))
        return present(chunk[first])

    def _part(self, name: str, index: Index, mask: np.ndarray) -> np.ndarray:
        """A view of the part of a variable's mask that one chunk covers."""
        array, count = self.arrays[name], len(self.layout.variables[name].axes)
        entries = mask.shape[len(self.layout.shape) :]
        return mask.reshape(*array.shape[:count], *entries)[array.region(index)[:count]]

    def _complete(self, name: str, index: Index, expected: np.ndarray, data: bytes) -> np.ndarray:
        chunk = self.arrays[name].decode(index, data)
        if (expected & ~self._filled(name, chunk)).any():
            raise Damaged
        return chunk

    def chunk(self, name: str, index: Index) -> np.ndarray:
        """The values that the ledger has in one of a variable's chunks. If any has gone missing, that is an error."""
        array, expected = self.arrays[name], self._part(name, index, self.ledger.present[name])
        if not expected.any():
            return array.decode(index, None)
        with suppress(Damaged):
            chunk = self.location.fetch(array.key(index), partial(self._complete, name, index, expected))
            if chunk is not None:
                return np.where(np.expand_dims(expected, tuple(range(expected.ndim, chunk.ndim))), chunk, np.nan)
        raise self._unreadable(array.key(index))

    def values(self, name: str) -> np.ndarray:
        """A whole variable, with every axis that it is stored over as a dimension."""
        array = self.arrays[name]
        whole = np.empty(array.shape)
        for index in array.indices():
            whole[array.region(index)] = self.chunk(name, index)
        return whole

    def scalars(self, name: str) -> np.ndarray:
        """A variable with one number for each cell, as an array over the grid."""
        return self.values(name).reshape(self.layout.shape)

    def _found(self, name: str, index: Index, listed: set[str], expected: np.ndarray) -> np.ndarray:
        """A chunk, with as many of the expected values as can still be read."""
        array = self.arrays[name]
        key = array.key(index)
        is_listed = key.rpartition("/")[2] in listed
        try:
            complete = partial(self._complete, name, index, expected)
            chunk = self.location.fetch(key, complete, is_listed or bool(expected.any()))
        except Damaged:  # it may only lack some values
            chunk = self.location.fetch(key, partial(array.decode, index))
        if chunk is None and is_listed:
            raise self._unreadable(key)
        return array.decode(index, None) if chunk is None else chunk

    def _private(self, key: str) -> dict[str, Any]:
        """One of the records that a store can do without; empty if it is absent or damaged."""
        text, expected = None, key.rpartition("/")[2] in self.location.names(PRIVATE)
        with suppress(Damaged):
            text = self.location.fetch(key, decompress, expected)
        return json.loads(text or "{}")

    def _recorded(self) -> Masks:
        """Where the last writer knew of values. `status` alone does not show those of a cell that lacks others."""
        record = self._private(PRESENT)
        if record.get("layout") != self.root["attributes"]["layout_sha256"]:
            return {}
        masks = decode_masks(record["present"], self.layout.shape)
        return {name: self.layout.grid.anywhere(mask, self.layout.variables[name].axes) for name, mask in masks.items()}

    @cached_property
    def survey(self) -> Survey:
        """Read every chunk, and check it against the status and the record of values, which are written later."""
        damaged: list[str] = []
        array = self.arrays["status"]
        status = np.zeros(array.shape, np.int8)
        for index in array.indices():
            with suppress(Damaged):  # then nothing is vouched for, and the next writer makes it again
                chunk = self.location.fetch(array.key(index), partial(array.decode, index))
                status[array.region(index)] = 0 if chunk is None else chunk
        recorded, done = self._recorded(), status.reshape(self.layout.shape) == DONE
        begun = reduce(np.logical_or, [mask for mask in recorded.values() if mask.shape == done.shape], done)
        ledger, lost = Ledger.empty(self.layout), {}
        ledger.owed = dict(self._owed)
        for name, variable in self.layout.variables.items():
            had = (done & (name not in self.layout.left_alone)) | (begun & recorded.get(name, False))
            listed, vouched = set(self.location.names(name)), self.layout.grid.anywhere(had, variable.axes)
            for index in self.arrays[name].indices():
                try:
                    chunk = self._found(name, index, listed, self._part(name, index, vouched))
                except Damaged:
                    damaged.append(self.arrays[name].key(index))
                else:
                    self._part(name, index, ledger.present[name])[...] = self._filled(name, chunk)
                    if variable.has_ridges:
                        self._part(name, index, ledger.entries[name])[...] = present(chunk)
            if (gone := had & ~ledger.present[name]).any():
                lost[name] = gone
                ledger.owe(name, gone)
        return Survey(ledger, lost, damaged)

    @cached_property
    def ledger(self) -> Ledger:
        return self.survey.ledger

    def withdraw(self, name: str, cells: np.ndarray) -> None:
        """Stop showing these values, and owe them. A writer then leaves them behind, in a new generation."""
        if cells.any():
            places = self.layout.grid.anywhere(cells, self.layout.variables[name].axes)
            self.ledger.present[name] = self.ledger.present[name] & ~places
            self.ledger.owe(name, cells)
            self.has_withdrawn = True

    @cached_property
    def failures(self) -> Failures:
        """Why each failed cell failed. If that record is damaged, they count as pending."""
        recorded = self._private(FAILURES).items()
        return failures_in(self.layout.grid, ((key, reason) for reason, keys in recorded for key in keys))

    def status(self) -> np.ndarray:
        """Each cell's status, from the values that are really there."""
        status = self.ledger.done()
        for at in self.failures:
            status[at] = status[at] or FAILED
        return status

    @cached_property
    def kept(self) -> set[str]:
        """The files of kept arrays."""
        return {f"{_WEIGHTS}/{name}" for name in self.location.names(_WEIGHTS)}

    def file_of(self, key: KeptKey) -> str:
        digest = hashlib.sha256(json.dumps(key.filed(self.layout.grid.inputs)).encode()).hexdigest()
        return f"{_WEIGHTS}/{digest[:32]}.npy.zst"

    def keeps(self, key: KeptKey) -> bool:
        """Whether it lists an array."""
        return self.file_of(key) in self.kept and self.file_of(key) not in self.discarded

    def discard(self, key: KeptKey) -> None:
        self.discarded |= {self.file_of(key)} & self.kept

    def array(self, key: KeptKey) -> np.ndarray | None:
        """An array that was kept, or None."""
        file = self.file_of(key)
        try:
            data = self.location.fetch(file, decompress, expected=file in self.kept)
        except Damaged:
            raise InputError(
                f"{self.location.name}/{file} is damaged. Restore it from a copy, or delete it to have it made again."
            ) from None
        if data is None and file in self.kept:
            raise self._unreadable(file)
        return None if data is None else np.load(io.BytesIO(data))

    def dataset(self) -> xarray.Dataset:
        """The xarray view. Up to 256 MB it is read into memory, and through the checks above."""
        frame = self.layout.coordinate_chunks() | {"zarr.json": json.dumps(self.root).encode()}
        memory = MemoryStore({key: Buffer.from_bytes(data) for key, data in frame.items()}, read_only=True)
        dataset = xarray.open_zarr(memory, chunks=None)
        if self.location.url and dataset.nbytes > 256e6:
            return xarray.open_zarr(self.location.url)
        for name, variable in dataset.data_vars.items():
            variable.values = (self.status() if name == "status" else self.values(str(name))).reshape(variable.shape)
        return dataset.load()
