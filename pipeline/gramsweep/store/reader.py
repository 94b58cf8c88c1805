"""Reading a store. Nothing here changes it, or needs its lock."""

import hashlib
import io
import json
import os
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import InputError
from .bucket import Bucket
from .chunks import CODEC, UNDECODABLE, DamagedChunk, present
from .folder import Folder
from .layout import AXES, Layout
from .location import PRIVATE, Location

if TYPE_CHECKING:
    import xarray

FAILURES = f"{PRIVATE}/failures.json.zst"
Labels = tuple[Any, ...]  # a cell's value on each of AXES


def locate(store: str | os.PathLike[str]) -> Location:
    return Bucket(store) if isinstance(store, str) and "://" in store else Folder(store)


def weights_file(key: tuple[Any, ...]) -> str:
    return f"{PRIVATE}/weights/{hashlib.sha256(json.dumps(key).encode()).hexdigest()[:32]}.npy.zst"


class Store:
    """A store as it stood when it was opened."""

    def __init__(self, location: Location, layout: Layout, root: dict[str, Any]) -> None:
        self.location, self.layout, self.root = location, layout, root
        self.arrays = layout.arrays()
        self.damaged: list[str] = []  # chunks that `holdings` could not read

    @staticmethod
    def find(location: Location) -> "Store | None":
        """Open a store; None if there is room for a new one; an error if something else is there."""
        names, document = location.names(), location.read("zarr.json")
        if document is None and (not names or PRIVATE in names):  # perhaps one that was never committed
            return None
        try:
            root = json.loads(document or b"")
            return Store(location, Layout.from_attributes(root["attributes"], location.name), root)
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError, AttributeError):
            if PRIVATE in names:
                raise InputError(f"{location.name}/zarr.json is damaged. Restore it from a copy.") from None
            raise InputError(f"{location.name} exists and is not a gramsweep store. Choose another store.") from None

    @staticmethod
    def open(path: Any) -> "Store":
        location = locate(path)
        store = Store.find(location)
        if store is None:
            raise InputError(f"there is no store at {location.name}. Make one with `gramsweep run`.")
        return store

    def values(self, name: str) -> np.ndarray:
        """A whole array, with `degree` as a dimension."""
        try:
            return self.arrays[name].read_all(self.location)
        except DamagedChunk as error:
            raise InputError(
                f"{self.location.name}/{error} is damaged. Run the sweep again to recompute what it held."
            ) from None

    @cached_property
    def holdings(self) -> dict[str, np.ndarray]:
        """Where each variable has been computed, as masks that broadcast over the grid."""
        holdings = {}
        for name, variable in self.layout.variables.items():
            array, count = self.arrays[name], len(variable.axes)
            mask = np.zeros(array.shape[:count], bool)
            for index in array.indices():
                try:
                    values = array.read(self.location, index)
                except DamagedChunk as error:
                    self.damaged.append(str(error))
                else:
                    mask[array.region(index)[:count]] = present(values[..., 0] if variable.along else values)
            holdings[name] = mask.reshape([len(self.layout.axes[a]) if a in variable.axes else 1 for a in AXES])
        return holdings

    @cached_property
    def failures(self) -> dict[Labels, str]:
        """Why each failed cell failed. If that record is damaged, they count as pending."""
        data = self.location.read(FAILURES)
        try:
            recorded = json.loads(CODEC.decode(data)) if data else {}
        except UNDECODABLE:
            recorded = {}
        return {tuple(cell): reason for reason, cells in recorded.items() for cell in cells}

    def weights(self, key: tuple[Any, ...]) -> np.ndarray | None:
        """Weights that were kept, or None."""
        data = self.location.read(weights_file(key))
        try:
            return None if data is None else np.load(io.BytesIO(CODEC.decode(data)))
        except UNDECODABLE:
            raise InputError(f"{self.location.name}/{weights_file(key)} is damaged. Restore it from a copy.") from None

    def dataset(self) -> "xarray.Dataset":
        """The xarray view, read into memory unless it is larger than 256 MB."""
        import xarray

        dataset = xarray.open_zarr(self.location.url, chunks=None)
        return dataset.load() if dataset.nbytes <= 256e6 else xarray.open_zarr(self.location.url)
