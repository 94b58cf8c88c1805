"""Changing a store, in an order that leaves it right wherever the process is killed."""

import io
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..grid import RIDGE, STANDARD_COORDINATES
from ..laws.kept import KeptKey
from .chunks import Chunked, compress, marked, present
from .layout import DONE, Layout
from .ledger import Ledger, encode_masks
from .location import PRIVATE, Location
from .reader import FAILURES, PRESENT, Store, failures_in

PRECISION = 1e-12  # to which values agree however the work is split, as a fraction of their size
# Given a variable and flat positions of the grid: a size that its values' errors go by, even where they are smaller.
Sizes = Callable[[str, np.ndarray], np.ndarray]


class _Part(NamedTuple):
    cells: np.ndarray  # flat positions of the grid
    values: Any  # a scalar or an array for each; along `ridge`, a dict of some entries
    precision: float


def _carry(old: Store, layout: Layout, array: Chunked, meaningful: np.ndarray) -> None:
    """Copy a variable to its place in a new layout, one new chunk at a time.

    Along an axis that it was not stored over, its values hold for each label that the old grid had, except in cells
    that are not `meaningful`.
    """
    stored, axes = old.arrays[array.name], layout.grid.axes
    sizes, steps = dict(zip(stored.dims, stored.shape, strict=True)), dict(zip(stored.dims, stored.chunk, strict=True))
    places = [
        old.layout.grid.positions_in(layout.grid, dim) if dim in axes else np.arange(sizes[dim]) for dim in array.dims
    ]
    if layout.variables[array.name].has_ridges:
        places[array.dims.index(RIDGE.name)] = layout.ridge_positions(old.layout.ridges)
    shape = [len(place) for place in places]
    source = replace(stored, dims=array.dims, shape=shape, chunk=list(map(steps.get, array.dims, shape, strict=True)))
    added = tuple(i for i, dim in enumerate(array.dims) if dim not in sizes)
    others = tuple(i for i, axis in enumerate(axes) if axis not in array.dims)
    applies = np.asarray(np.broadcast_to(meaningful, layout.shape).any(others))
    applies = np.broadcast_to(np.expand_dims(applies, tuple(range(applies.ndim, len(array.dims)))), array.shape)

    def old_chunk(index: tuple[int, ...]) -> np.ndarray:
        chunk = old.chunk(array.name, tuple(np.delete(index, added).tolist()))
        return np.broadcast_to(np.expand_dims(chunk, added), [part.stop - part.start for part in source.region(index)])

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
            values[np.ix_(*put)] = old_chunk(old_index)[tuple(taken)]
        if added:
            values[present(values) & ~applies[region]] = marked(np.array(np.nan))
        if present(values).any():
            old.location.write({array.key(index): array.encode(values)})


def _differ(old: np.ndarray, new: np.ndarray, precision: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Which rows of values are further apart than two right computations can be."""
    largest = np.fmax.reduce(abs(new), axis=1, initial=0.0)
    tolerance = np.maximum(precision * largest, PRECISION * size)[:, None]
    with np.errstate(invalid="ignore", over="ignore"):
        close = (old == new) | (abs(old - new) <= tolerance) | (np.isnan(old) & np.isnan(new))
    return (present(old) & present(new) & ~close).any(axis=1)


class Writer:
    """The one writer of a store. The caller holds its lock.

    Values are written before the status that vouches for them. A value once written never changes, unless the ledger
    has it in doubt and it comes out otherwise. `corrected` counts those, by variable.
    """

    def __init__(
        self,
        location: Location,
        old: Store | None,
        layout: Layout,
        attributes: dict[str, Any],
        sizes: Sizes = lambda name, cells: np.zeros(len(cells)),
        meaningful: np.ndarray | None = None,
    ) -> None:
        """Create the store, or extend it to `layout`, and mend whatever an earlier crash left.

        `meaningful` masks the cells that can have values. By default all can.
        """
        self.location, self.layout, self._sizes = location, layout, sizes
        self._attributes = (old.root["attributes"] if old else {}) | attributes
        self._attributes.pop("owed", None)
        self._ledger = old.ledger.grown(layout) if old else Ledger.empty(layout)
        self.store = Store(location, layout, self._root())
        keyed = [(old.layout.grid.key(at), reason) for at, reason in old.failures.items()] if old else []
        self.store.ledger, self.store.failures = self._ledger, failures_in(layout.grid, keyed)
        self.corrected: Counter[str] = Counter()
        self._waiting: dict[str, list[_Part]] = defaultdict(list)
        self._saved_failures = dict(self.store.failures)
        if old and old.layout.generation == layout.generation:
            # What is owed is on record before the status stops showing it, and that before any chunk goes.
            self._commit(old.root)
            self._replace(self._status_chunks() | layout.coordinate_chunks())
            location.delete(old.survey.damaged)
        else:
            self._prepare(old, np.ones((), bool) if meaningful is None else meaningful)
            chunks = self._status_chunks() | layout.coordinate_chunks()
            # A folder without a root is taken for an unborn store only if all the names in it are standard.
            early = {key for key in chunks if old or key.partition("/")[0] in {*STANDARD_COORDINATES, "status"}}
            self._replace({key: chunks[key] for key in early})
            self._commit(None)
            self._replace({key: data for key, data in chunks.items() if key not in early})
        location.delete(sorted(old.discarded) if old else [])
        # For readers that ignore consolidated metadata.
        documents = {f"{k}/zarr.json": v for k, v in self.store.root["consolidated_metadata"]["metadata"].items()}
        documents[f"{PRIVATE}/zarr.json"] = {"zarr_format": 3, "node_type": "group"}
        self._replace({key: json.dumps(document).encode() for key, document in documents.items()})

    def _root(self) -> dict[str, Any]:
        owed = encode_masks(self._ledger.owed)
        return self.layout.root_document(self._attributes | ({} if owed == "{}" else {"owed": owed}))

    def _commit(self, stored: dict[str, Any] | None) -> None:
        """Write the root `zarr.json`, unless it is the one that is stored."""
        if (root := self._root()) != stored:
            self.location.write({"zarr.json": json.dumps(root).encode()})
        self.store.root = root

    def _prepare(self, old: Store | None, meaningful: np.ndarray) -> None:
        """Write a new generation's values under keys that the committed one does not use."""
        for name, array in self.store.arrays.items():
            self.location.delete([f"{name}/{file}" for file in self.location.names(name) if array.owns(file)])
            if old and name in old.layout.variables:
                _carry(old, self.layout, array, meaningful)

    def _replace(self, files: dict[str, bytes]) -> None:
        self.location.write({key: data for key, data in files.items() if self.location.read(key) != data})

    def forget_failures(self, cells: np.ndarray) -> None:
        """Make these cells pending again, as they are about to be retried."""
        self.store.failures = {at: reason for at, reason in self.store.failures.items() if not cells[at]}

    def _status_chunks(self) -> dict[str, bytes]:
        array = self.store.arrays["status"]
        return array.encode_all(self.store.status().reshape(array.shape))

    def put(
        self, name: str, cells: np.ndarray, values: Sequence[Any] | np.ndarray, precision: float = PRECISION
    ) -> None:
        """Queue a variable's values, which have this relative precision, at these flat positions of the grid."""
        self._waiting[name].append(_Part(cells, values, precision))

    def holds(self, cell: int, names: Sequence[str]) -> bool:
        """Whether these variables have been written for the cell at this flat position."""
        at = np.unravel_index(cell, self.layout.shape)
        return all(self._ledger.holds(name, at) for name in names)

    def fail(self, cell: int, reason: str) -> None:
        self.store.failures[tuple(map(int, np.unravel_index(cell, self.layout.shape)))] = reason

    def keep(self, key: KeptKey, array: np.ndarray) -> None:
        if (file := self.store.file_of(key)) not in self.store.kept:
            buffer = io.BytesIO()
            np.save(buffer, array)
            self.location.write({file: compress(buffer.getvalue())})
            self.store.kept.add(file)

    def copy_shared(self, name: str, axes: Sequence[str], wanted: np.ndarray, among: np.ndarray) -> None:
        """Copy a scalar, among some cells, to the wanted ones that differ only off these axes from one that has it."""
        grid, held = self.layout.grid, self._ledger.held(name) & among
        cells = np.flatnonzero(wanted & among & ~held & grid.anywhere(held, axes))
        if len(cells):
            free = tuple(i for i, axis in enumerate(grid.axes) if axis not in grid.dimensions(axes))
            known = np.fmax.reduce(np.where(held, self.store.scalars(name), np.nan), free, keepdims=True)
            self.put(name, cells, np.broadcast_to(known, held.shape).ravel()[cells])

    def put_nan(self, name: str, cells: np.ndarray) -> None:
        """Record that a variable does not apply in these cells of the grid."""
        if len(flat := np.flatnonzero(cells & ~self._ledger.held(name))):
            self.put(name, flat, np.full(len(flat), np.nan))

    def flush(self) -> None:
        for name in list(self._waiting):
            self._write(name, self._waiting[name])
            del self._waiting[name]
        if "owed" in self.store.root["attributes"]:
            self._commit(self.store.root)
        present = {name: np.broadcast_to(mask, self.layout.shape) for name, mask in self._ledger.present.items()}
        record = {"layout": self.store.root["attributes"]["layout_sha256"], "present": encode_masks(present)}
        self._replace({PRESENT: compress(json.dumps(record).encode())})
        if self.store.failures:
            self.forget_failures(self._ledger.done() == DONE)
        if self.store.failures != self._saved_failures:
            by_reason = defaultdict(list)
            for at, reason in self.store.failures.items():
                by_reason[reason].append(self.layout.grid.key(at))
            self.location.write({FAILURES: compress(json.dumps(by_reason).encode())})
            self._saved_failures = dict(self.store.failures)
        self._replace(self._status_chunks())

    def _fill(self, name: str, entries: np.ndarray, value: Any) -> None:
        """Put one cell's vector, or the NaN of a cell where it does not apply, among absent entries."""
        if isinstance(value, dict):
            entries[self.layout.ridge_positions(list(value))] = marked(np.array(list(value.values()), float))
        elif self.layout.variables[name].has_ridges:
            entries[:] = marked(np.array(value))
        else:
            value = np.array(value, ndmin=entries.ndim, copy=None)
            entries[tuple(map(slice, value.shape))] = marked(value)

    def _write(self, name: str, parts: list[_Part]) -> None:
        array, variable = self.store.arrays[name], self.layout.variables[name]
        count = len(variable.axes)
        cells = np.concatenate([part.cells for part in parts])
        precision = np.repeat([part.precision for part in parts], [len(part.cells) for part in parts])
        labels = np.unravel_index(cells, self.layout.shape)
        at = np.array([labels[self.layout.grid.axes.index(axis)] for axis in variable.axes])
        held, trusted = (mask(name).reshape(array.shape[:count]) for mask in (self._ledger.held, self._ledger.trusted))
        index, within = np.divmod(at, np.array(array.chunk[:count])[:, None])
        places = np.ravel_multi_index(tuple(at), array.shape[:count])
        _, firsts, numbers = np.unique(places, return_index=True, return_inverse=True)
        values: Any
        if variable.along:
            values = [vector for part in parts for vector in part.values]
            for i, first in enumerate(firsts[numbers] if variable.has_ridges else ()):
                if isinstance(values[i], dict) and isinstance(values[first], dict):  # it may have come in parts
                    values[first] = values[i] | values[first]
        else:
            values = marked(np.concatenate([part.values for part in parts]))
        fresh = firsts[~held[tuple(at[:, firsts])]]
        owner = np.ravel_multi_index(tuple(index[:, fresh]), array.shape[:count])
        for members in (fresh[owner == chunk] for chunk in np.unique(owner)):
            where = (*index[:, members[0]].tolist(), *[0] * len(variable.own_dims))
            chunk = self.store.chunk(name, where).copy()
            rows = chunk.reshape(*chunk.shape[:count], -1)
            new = np.full((len(members), rows.shape[-1]), np.nan)
            if variable.along:
                for row, i in zip(new, members, strict=True):
                    self._fill(name, row.reshape(chunk.shape[count:]), values[i])
            else:
                new[:, 0] = values[members]
            old = rows[tuple(within[:, members])]
            if present(old).any():
                is_trusted = trusted[tuple(at[:, members])]
                wrong = ~is_trusted & _differ(old, new, precision[members], self._sizes(name, cells[members]))
                # An entry in doubt that did not come again is dropped, as nothing would remember the doubt.
                stays = present(old) & (is_trusted[:, None] | (present(new) & ~wrong[:, None]))
                new[stays] = old[stays]
                self.corrected += Counter({name: int(wrong.sum())})
            rows[tuple(within[:, members])] = new
            self.location.write({array.key(where): array.encode(chunk)})
            self._ledger.record(name, tuple(at[:, members]), present(new))
