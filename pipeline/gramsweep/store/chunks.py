"""One zarr array: its metadata, and its chunks as bytes.

Chunks are encoded here with zarr's own codecs, and not through zarr.Array, because a new layout's
chunks must be written, and synced to disk, before any metadata names them.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numcodecs import VLenUTF8, Zstd

from .location import Damaged

CODEC = Zstd(level=1, checksum=True)
_UNDECODABLE = RuntimeError, ValueError, MemoryError, OverflowError, SystemError  # the last three for a wild length

# Both read as NaN. The fill value means "not computed yet"; the other means "computed, and does not
# apply". So one write records a value and that it is there, and no crash can part the two.
_ABSENT = np.uint64(0x7FF8_0000_0000_0000)
_INAPPLICABLE = np.uint64(0x7FF8_0000_0000_0001).view(np.float64)
_FILL: dict[str, Any] = {"float64": _ABSENT.view(np.float64), "int64": 0, "int8": 0, "string": ""}


def compress(data: bytes) -> bytes:
    return bytes(CODEC.encode(data))


def decompress(data: bytes) -> bytes:
    try:
        return bytes(CODEC.decode(data))
    except _UNDECODABLE:
        raise Damaged from None


def present(values: np.ndarray) -> np.ndarray:
    return values.view(np.uint64) != _ABSENT


def marked(values: np.ndarray) -> np.ndarray:
    """Computed values as they are stored."""
    return np.where(np.isnan(values), _INAPPLICABLE, values)


@dataclass(frozen=True)
class Chunked:
    name: str
    dims: list[str]
    shape: list[int]
    chunk: list[int]
    dtype: str
    attributes: dict[str, Any]
    hidden: list[str]  # dimensions of length 1 that readers are not shown
    generation: int

    def _shown(self, values: Sequence[Any]) -> list[Any]:
        return [value for dim, value in zip(self.dims, values, strict=True) if dim not in self.hidden]

    def document(self) -> dict[str, Any]:
        serialiser = {"name": "bytes", "configuration": {"endian": "little"}}
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": self._shown(self.shape),
            "data_type": self.dtype,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": self._shown(self.chunk)}},
            "chunk_key_encoding": {
                "name": "v2" if self.generation % 2 else "default",
                "configuration": {"separator": "."},
            },
            "fill_value": "NaN" if self.dtype == "float64" else _FILL[self.dtype],
            "codecs": [
                {"name": "vlen-utf8", "configuration": {}} if self.dtype == "string" else serialiser,
                {"name": "zstd", "configuration": {"level": CODEC.level, "checksum": True}},
            ],
            "dimension_names": self._shown(self.dims),
            "attributes": self.attributes,
        }

    def key(self, index: tuple[int, ...]) -> str:
        parts = [str(i) for i in self._shown(index)]
        return f"{self.name}/" + ((".".join(parts) or "0") if self.generation % 2 else ".".join(["c", *parts]))

    def owns(self, file_name: str) -> bool:
        """Whether a file in the array's folder is a chunk key of this generation's kind."""
        return file_name[0].isdigit() if self.generation % 2 else file_name[0] == "c"

    def indices(self) -> Iterator[tuple[int, ...]]:
        return itertools.product(*(range(-(-size // step)) for size, step in zip(self.shape, self.chunk, strict=True)))

    def region(self, index: tuple[int, ...]) -> tuple[slice, ...]:
        """Where a chunk lies in the array."""
        return tuple(
            slice(i * step, min((i + 1) * step, size))
            for i, step, size in zip(index, self.chunk, self.shape, strict=True)
        )

    def _blank(self) -> np.ndarray:
        return np.full(self.chunk, _FILL[self.dtype], object if self.dtype == "string" else self._stored_type)

    @property
    def _stored_type(self) -> np.dtype:
        return np.dtype(self.dtype).newbyteorder("<")

    def decode(self, index: tuple[int, ...], data: bytes | None) -> np.ndarray:
        """A numeric chunk, cut to its region. With no data it holds the fill value."""
        if data is None:
            chunk = self._blank()
        elif len(raw := decompress(data)) == math.prod(self.chunk) * self._stored_type.itemsize:
            chunk = np.frombuffer(raw, self._stored_type).reshape(self.chunk)
        else:
            raise Damaged
        return chunk[tuple(slice(part.stop - part.start) for part in self.region(index))]

    def encode_all(self, values: np.ndarray) -> dict[str, bytes]:
        """Every chunk of the array that holds `values`, by key."""
        parts = {self.key(index): values[self.region(index)] for index in self.indices()}
        return {key: self.encode(np.asarray(part, values.dtype)) for key, part in parts.items()}

    def encode(self, values: np.ndarray) -> bytes:
        """The bytes of the chunk whose region holds `values`."""
        chunk = self._blank()
        chunk[tuple(map(slice, values.shape))] = values[()]
        return compress(VLenUTF8().encode(chunk.ravel()) if self.dtype == "string" else chunk.tobytes())
