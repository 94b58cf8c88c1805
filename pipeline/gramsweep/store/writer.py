"""Changing a store, in an order that leaves it right wherever the process is killed."""

import io
import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from .chunks import CODEC, Chunked, marked, present
from .layout import AXES, DONE, FAILED, Layout, positions
from .location import PRIVATE, Location
from .reader import FAILURES, Labels, Store, weights_file


def _carry(old: Store, layout: Layout, array: Chunked) -> None:
    """Copy a variable to its place in a new layout, one new chunk at a time."""
    source = old.arrays[array.name]
    places = [
        positions(old.layout, layout, dim) if dim in AXES else np.arange(size)
        for dim, size in zip(source.dims, source.shape, strict=True)
    ]
    for index in array.indices():
        region = array.region(index)
        # Places ascend, so the old entries that fall in a new chunk are one box of the old array.
        box = [np.searchsorted(place, (part.start, part.stop)) for place, part in zip(places, region, strict=True)]
        if any(low == high for low, high in box):
            continue
        values = np.full([part.stop - part.start for part in region], np.nan)
        spans = [range(low // step, -(-high // step)) for (low, high), step in zip(box, source.chunk, strict=True)]
        for old_index in np.ndindex(*map(len, spans)):
            old_index = tuple(span[i] for span, i in zip(spans, old_index, strict=True))
            taken, put = [], []
            for (low, high), held, place, part in zip(box, source.region(old_index), places, region, strict=True):
                low, high = max(low, held.start), min(high, held.stop)
                taken.append(slice(low - held.start, high - held.start))
                put.append(place[low:high] - part.start)
            values[np.ix_(*put)] = source.read(old.location, old_index)[tuple(taken)]
        if present(values).any():
            old.location.write({array.key(index): array.encode(values)})


def _done(store: Store) -> np.ndarray:
    """Each cell's status, if none had failed."""
    status = np.full(store.layout.shape, DONE, np.int8)
    for mask in store.holdings.values():
        status *= mask
    return status


def _drop_damaged(store: Store) -> None:
    """Their cells stop being done first, or they would read as done and not applicable."""
    status = _done(store)
    if store.damaged:
        store.location.write(_encoded(store.arrays["status"], status))
        store.location.delete(store.damaged)


class Writer:
    """The one writer of a store. The caller holds its lock.

    Values are written before the status that vouches for them, and a value once written never changes.
    """

    def __init__(self, location: Location, old: Store | None, layout: Layout, attributes: dict[str, Any]) -> None:
        """Create the store, or extend it to `layout`, and mend whatever an earlier crash left."""
        self.location, self.layout = location, layout
        root = layout.root_document((old.root["attributes"] if old else {}) | attributes)
        self.store = Store(location, layout, root)
        self._waiting: dict[str, list[tuple[np.ndarray, Any]]] = defaultdict(list)
        self._saved_failures = dict(self.store.failures)
        if old:
            _drop_damaged(old)
        if old and old.layout == layout:
            self.store.holdings = old.holdings
        else:
            self._prepare(old)
        self._replace(self._fixed_chunks() | self._status_chunks())
        if not old or old.root != root:
            location.write({"zarr.json": json.dumps(root).encode()})
        # For readers that ignore consolidated metadata.
        documents = {f"{k}/zarr.json": v for k, v in root["consolidated_metadata"]["metadata"].items()}
        documents[f"{PRIVATE}/zarr.json"] = {"zarr_format": 3, "node_type": "group"}
        self._replace({key: json.dumps(document).encode() for key, document in documents.items()})

    def _prepare(self, old: Store | None) -> None:
        """Write a new generation's values under keys that the committed one does not use."""
        for name, array in self.store.arrays.items():
            self.location.delete([f"{name}/{file}" for file in self.location.names(name) if array.owns(file)])
            if old and name in old.layout.variables:
                _carry(old, self.layout, array)

    def _fixed_chunks(self) -> dict[str, bytes]:
        files: dict[str, bytes] = {}
        for name, (_, values) in self.layout.coordinates().items():
            files |= _encoded(self.store.arrays[name], values)
        return files

    def _replace(self, files: dict[str, bytes]) -> None:
        self.location.write({key: data for key, data in files.items() if self.location.read(key) != data})

    def status(self) -> np.ndarray:
        status = _done(self.store)
        for labels, at in self._failed():
            if status[at] == DONE:
                del self.store.failures[labels]
            else:
                status[at] = FAILED
        return status

    def _failed(self) -> list[tuple[Labels, tuple[int, ...]]]:
        """The failed cells' labels and positions."""
        if not self.store.failures:
            return []
        places = [{label: i for i, label in enumerate(self.layout.axes[axis])} for axis in AXES]
        return [(cell, tuple(map(dict.__getitem__, places, cell))) for cell in self.store.failures]

    def forget_failures(self, cells: np.ndarray) -> None:
        """Make these cells pending again, as they are about to be retried."""
        for labels, at in self._failed():
            if cells[at]:
                del self.store.failures[labels]

    def _status_chunks(self) -> dict[str, bytes]:
        return _encoded(self.store.arrays["status"], self.status())

    def put(self, name: str, cells: np.ndarray, values: Sequence[Any] | np.ndarray) -> None:
        """Queue a variable's values at these flat positions of the grid."""
        self._waiting[name].append((cells, values))

    def holds(self, cell: int, names: Sequence[str]) -> bool:
        """Whether these variables have been written for the cell at this flat position."""
        at = np.unravel_index(cell, self.layout.shape)
        masks = map(self.store.holdings.__getitem__, names)
        return all(mask[tuple(i % size for i, size in zip(at, mask.shape, strict=True))] for mask in masks)

    def fail(self, cell: int, reason: str) -> None:
        at = np.unravel_index(cell, self.layout.shape)
        self.store.failures[tuple(self.layout.axes[axis][i] for axis, i in zip(AXES, at, strict=True))] = reason

    def keep(self, key: tuple[Any, ...], W: np.ndarray) -> None:
        if self.location.read(weights_file(key)) is not None:
            return
        buffer = io.BytesIO()
        np.save(buffer, W)
        self.location.write({weights_file(key): bytes(CODEC.encode(buffer.getvalue()))})

    def spread(self, name: str, axes: Sequence[str], wanted: np.ndarray) -> None:
        """Copy a scalar to the wanted cells that differ from one that has it only off these axes."""
        held = self.store.holdings[name]
        free = tuple(i for i, axis in enumerate(AXES) if axis not in axes)
        cells = np.flatnonzero(wanted & ~held & held.any(free, keepdims=True))
        if len(cells):
            known = np.fmax.reduce(self.store.values(name), free, keepdims=True)
            self.put(name, cells, np.broadcast_to(known, held.shape).ravel()[cells])

    def flush(self) -> None:
        for name in list(self._waiting):
            self._write(name, self._waiting[name])
            del self._waiting[name]
        status = self._status_chunks()
        if self.store.failures != self._saved_failures:
            by_reason = defaultdict(list)
            for labels, reason in self.store.failures.items():
                by_reason[reason].append(labels)
            self.location.write({FAILURES: bytes(CODEC.encode(json.dumps(by_reason).encode()))})
            self._saved_failures = dict(self.store.failures)
        self._replace(status)

    def _write(self, name: str, parts: list[tuple[np.ndarray, Any]]) -> None:
        array, variable = self.store.arrays[name], self.layout.variables[name]
        count = len(variable.axes)
        cells = np.unravel_index(np.concatenate([cells for cells, _ in parts]), self.layout.shape)
        at = np.array([cells[AXES.index(axis)] for axis in variable.axes])
        held = self.store.holdings[name].reshape(array.shape[:count])
        values: Any
        if variable.along:
            values = [vector for _, vectors in parts for vector in vectors]
        else:
            values = marked(np.concatenate([scalars for _, scalars in parts]))
        index, within = np.divmod(at, np.array(array.chunk[:count])[:, None])
        fresh = np.flatnonzero(~held[tuple(at)])
        owner = np.ravel_multi_index(tuple(index[:, fresh]), held.shape)
        for members in (fresh[owner == chunk] for chunk in np.unique(owner)):
            where = (*index[:, members[0]].tolist(), 0)[: len(array.dims)]
            chunk = array.read(self.location, where).copy()
            if variable.along:
                for i in members:
                    chunk[tuple(within[:, i])][: len(values[i])] = marked(values[i])
            else:
                chunk[tuple(within[:, members])] = values[members]
            self.location.write({array.key(where): array.encode(chunk)})
            held[tuple(at[:, members])] = True


def _encoded(array: Chunked, values: np.ndarray) -> dict[str, bytes]:
    return {
        array.key(index): array.encode(np.asarray(values[array.region(index)], values.dtype))
        for index in array.indices()
    }
