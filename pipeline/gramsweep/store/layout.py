"""What a store holds and where: its axes, its variables, and the zarr metadata that follows from them."""

import hashlib
import json
import math
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from ..errors import InputError
from ..grid import AXES, DECLARED, FIRST_AXES, STANDARD_DIMENSIONS, Coordinate, Dimension, Grid
from ..lazy import lazy
from .chunks import Chunked

FORMAT_VERSION = 2  # the latest. A store that format 1 can describe is written in that
PENDING, DONE, FAILED = 0, 1, 2
_CHUNK_ENTRIES = 1 << 18
_STATUS = {"long_name": "cell status", "description": "0 pending, 1 done, 2 failed."}


@dataclass(frozen=True)
class Variable:
    axes: list[str]  # in the order of AXES
    along: str | None
    attributes: dict[str, Any]


@dataclass(frozen=True)
class Layout:
    settings: dict[str, Any]  # fixed for the store's life; numbers and strings
    distributions: dict[str, dict[str, Any]]  # what each name means
    axes: dict[str, list[Any]]  # those that a sweep has named, in the order of AXES
    variables: dict[str, Variable]
    generation: int = 0  # how often the layout has changed
    chunks: dict[str, list[list[int]]] = field(default_factory=dict)  # every chunk shape each array has had
    dimensions: dict[str, Dimension] = field(default_factory=dict)  # that its vectors lie along
    functions: dict[str, str] = field(default_factory=dict)  # digests of users' own, by keys such as "kernels.mine"

    @lazy
    def grid(self) -> Grid:
        return Grid(self.axes)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.grid.shape

    def coordinates(self) -> dict[str, Coordinate]:
        return self.grid.coordinates(self.dimensions.values(), self.settings, self.distributions)

    def _scalar_axes(self) -> list[str]:
        return [name for name, labels in self.axes.items() if DECLARED[name].optional and len(labels) == 1]

    def _frames(self) -> dict[str, tuple[list[str], list[int], str, dict[str, Any]]]:
        """Each array's dimensions, shape, type and attributes. An axis counts even while it is a scalar."""
        coordinates, found = self.coordinates(), {}
        for name, (dims, values, long_name, description) in coordinates.items():
            dtype = "string" if values.dtype == object else values.dtype.name
            found[name] = dims, dtype, {"long_name": long_name, "description": description}
        found["status"] = list(self.axes), "int8", _STATUS
        for name, variable in self.variables.items():
            found[name] = variable.axes + ([variable.along] if variable.along else []), "float64", variable.attributes
        return {
            name: (dims, [len(coordinates[dim].values) for dim in dims], dtype, attributes)
            for name, (dims, dtype, attributes) in found.items()
        }

    def arrays(self) -> dict[str, Chunked]:
        arrays, scalars = {}, self._scalar_axes()
        for name, (dims, shape, dtype, attributes) in self._frames().items():
            arrays[name] = Chunked(
                name, dims, shape, self.chunks[name][-1], dtype, attributes, scalars, self.generation
            )
        return arrays

    def coordinate_chunks(self) -> dict[str, bytes]:
        arrays, files = self.arrays(), dict[str, bytes]()
        for name, coordinate in self.coordinates().items():
            files |= arrays[name].encode_all(coordinate.values)
        return files

    def grown(self, old: "Layout | None", renew: bool = False) -> "Layout":
        """This layout joined to an old one; the old one itself if that already covers it, unless told to `renew`."""
        joined, before = self, {}
        if old:
            joined = replace(
                old,
                axes=old.grid.joined(self.grid).named,
                variables=old.variables
                | {k: v for k, v in self.variables.items() if _adds_to(v, old.variables.get(k))},
                distributions=self.distributions | old.distributions,
                dimensions=self.dimensions | old.dimensions,
                functions=old.functions | self.functions,
            )
            if joined == old and not renew:
                return old
            joined, before = replace(joined, generation=old.generation + 1), old._frames()
        chunks = {}
        for name, (dims, shape, *_) in joined._frames().items():
            used = joined.chunks.get(name, [])
            same = name in before and before[name][:2] == (dims, shape)
            chunks[name] = used if same else [*used, _chunk_shape(dims, shape, used)]
        return replace(joined, chunks=chunks)

    def root_document(self, attributes: dict[str, Any]) -> dict[str, Any]:
        """The root `zarr.json`. Writing it is what commits a layout."""
        record = asdict(self)
        dimensions = [
            dimension for dimension in record.pop("dimensions").values() if dimension not in STANDARD_DIMENSIONS
        ]
        extras = {"dimensions": dimensions, "functions": record.pop("functions")}
        text = json.dumps(record | {key: value for key, value in extras.items() if value})
        not_indexes = sorted(name for name, coordinate in self.coordinates().items() if coordinate.dims != [name])
        ours = {
            **self.settings,
            "distributions": json.dumps(self.distributions),
            "coordinates": " ".join(not_indexes + self._scalar_axes()),
            "format_version": 1 if tuple(self.axes) == FIRST_AXES and not self.functions else FORMAT_VERSION,
            "layout": text,
            "layout_sha256": hashlib.sha256(text.encode()).hexdigest(),
        }
        metadata = {name: array.document() for name, array in self.arrays().items()}
        return {
            "zarr_format": 3,
            "node_type": "group",
            "attributes": attributes | ours,
            "consolidated_metadata": {"kind": "inline", "must_understand": False, "metadata": metadata},
        }

    @staticmethod
    def from_attributes(attributes: dict[str, Any], store: str) -> "Layout":
        if attributes["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{store} has format {attributes['format_version']}, and this gramsweep reads up to format"
                f" {FORMAT_VERSION}. Upgrade gramsweep."
            )
        if hashlib.sha256(attributes["layout"].encode()).hexdigest() != attributes.get("layout_sha256"):
            raise InputError(f"{store}/zarr.json is damaged: its checksum is wrong. Restore it from a copy.")
        record = json.loads(attributes["layout"])
        variables = {name: Variable(**fields) for name, fields in record["variables"].items()}
        known = [*STANDARD_DIMENSIONS, *map(Dimension._make, record.get("dimensions", []))]
        used = {variable.along for variable in variables.values()}
        return Layout(**record | {"variables": variables, "dimensions": {d.name: d for d in known if d.name in used}})


def _adds_to(variable: Variable, stored: Variable | None) -> bool:
    return stored is None or {*variable.axes} > {*stored.axes}


def _chunk_shape(dims: list[str], shape: list[int], used: list[list[int]]) -> list[int]:
    chunk = list(shape)
    for dim in sorted(AXES, key=lambda axis: DECLARED[axis].finishes):
        if dim in dims and math.prod(chunk) > _CHUNK_ENTRIES:
            at = dims.index(dim)
            chunk[at] = max(1, chunk[at] * _CHUNK_ENTRIES // math.prod(chunk))
    # Chunk keys come round again every second generation. A size that this array never had makes a
    # dataset opened long ago fail to decode them, rather than show values under the wrong labels.
    while dims and math.prod(chunk) in map(math.prod, used):
        chunk[-1] += 1
    return chunk
