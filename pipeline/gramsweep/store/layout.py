"""What a store holds and where: its axes, its variables, and the zarr metadata that follows from them."""

import hashlib
import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from ..errors import InputError
from .chunks import Chunked

FORMAT_VERSION = 1
AXES = ("degree", "d", "m", "n", "distribution", "trial")
PENDING, DONE, FAILED = 0, 1, 2
_CHUNK_ENTRIES = 1 << 18
_SPLIT_FIRST = ("trial", "d", "degree", "distribution", "n", "m")  # the order in which cells finish
FRAME = {  # the arrays that hold no computed value, with their names in words and their descriptions
    "degree": ("activation degree", "The activation is max(u, 0)^degree."),
    "d": ("input dimension", "The dimension of inputs and weights."),
    "m": ("number of inputs", "The Gram matrix is m×m."),
    "n": ("width", "The number of hidden units."),
    "distribution": ("weight distribution", "The law of the weights."),
    "trial": ("trial", "An independent draw of inputs and weights."),
    "eigen_index": ("eigenvalue index", "The rank of an eigenvalue, from 1 for the largest."),
    "order": ("harmonic order", "The order of the spherical harmonics."),
    "inputs": ("inputs", "The law of the inputs, or 'file'."),
    "limit_kernel": ("role of G", "'own' if G_n tends to G, 'reference' if it need not."),
    "status": ("cell status", "0 pending, 1 done, 2 failed."),
}


@dataclass(frozen=True)
class Variable:
    axes: list[str]  # in the order of AXES
    along: str | None
    attributes: dict[str, Any]


@dataclass(frozen=True)
class Layout:
    settings: dict[str, Any]  # fixed for the store's life; numbers and strings
    distributions: dict[str, dict[str, Any]]  # what each name means
    axes: dict[str, list[Any]]
    variables: dict[str, Variable]
    generation: int = 0  # how often the layout has changed
    chunks: dict[str, list[list[int]]] = field(default_factory=dict)  # every chunk shape each array has had

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(self.axes[axis]) for axis in AXES)

    def coordinates(self) -> dict[str, tuple[list[str], np.ndarray]]:
        """Each coordinate's dimensions and values."""
        found = {axis: ([axis], np.array(values, object if axis == "distribution" else np.int64))
                 for axis, values in self.axes.items()}  # fmt: skip
        alongs = {variable.along for variable in self.variables.values()}
        if "eigen_index" in alongs:
            found["eigen_index"] = (["eigen_index"], np.arange(1, max(self.axes["m"]) + 1))
        if "order" in alongs:
            found["order"] = (["order"], np.arange(self.settings["max_order"] + 1))
        roles = [self.distributions[name]["limit_kernel"] for name in self.axes["distribution"]]
        found["limit_kernel"] = (["distribution"], np.array(roles, object))
        found["inputs"] = ([], np.array(self.settings["inputs"], object))
        return found

    def _dimensions(self) -> dict[str, tuple[list[str], list[int], str]]:
        """Each array's dimensions, shape and type. `degree` counts even while it is a scalar."""
        coordinates = self.coordinates()
        types = {name: "string" if values.dtype == object else "int64" for name, (_, values) in coordinates.items()}
        dimensions = {name: dims for name, (dims, _) in coordinates.items()} | {"status": list(AXES)}
        for name, variable in self.variables.items():
            dimensions[name] = variable.axes + ([variable.along] if variable.along else [])
            types[name] = "float64"
        return {
            name: (dims, [len(coordinates[dim][1]) for dim in dims], types.get(name, "int8"))
            for name, dims in dimensions.items()
        }

    def arrays(self) -> dict[str, Chunked]:
        arrays = {}
        for name, (dims, shape, dtype) in self._dimensions().items():
            if name in self.variables:
                attributes = self.variables[name].attributes
            else:
                attributes = dict(zip(("long_name", "description"), FRAME[name], strict=True))
            hidden = int(dims[:1] == ["degree"] and shape[0] == 1)
            arrays[name] = Chunked(name, dims, shape, self.chunks[name][-1], dtype, attributes, hidden, self.generation)
        return arrays

    def coordinate_chunks(self) -> dict[str, bytes]:
        arrays, files = self.arrays(), dict[str, bytes]()
        for name, (_, values) in self.coordinates().items():
            files |= arrays[name].encode_all(values)
        return files

    def grown(self, old: "Layout | None", renew: bool = False) -> "Layout":
        """This layout joined to an old one; the old one itself if that already covers it, unless told to `renew`."""
        joined, before = self, {}
        if old:
            axes = {axis: list(dict.fromkeys(old.axes[axis] + self.axes[axis])) for axis in AXES}
            axes = {axis: values if axis == "distribution" else sorted(values) for axis, values in axes.items()}
            joined = replace(
                old,
                axes=axes,
                variables=old.variables | {k: v for k, v in self.variables.items() if k not in old.variables},
                distributions=self.distributions | old.distributions,
            )
            if joined == old and not renew:
                return old
            joined, before = replace(joined, generation=old.generation + 1), old._dimensions()
        chunks = {}
        for name, (dims, shape, _) in joined._dimensions().items():
            used = joined.chunks.get(name, [])
            same = name in before and before[name][1] == shape
            chunks[name] = used if same else [*used, _chunk_shape(dims, shape, used)]
        return replace(joined, chunks=chunks)

    def root_document(self, attributes: dict[str, Any]) -> dict[str, Any]:
        """The root `zarr.json`. Writing it is what commits a layout."""
        record = json.dumps(asdict(self))
        ours = {
            **self.settings,
            "distributions": json.dumps(self.distributions),
            "coordinates": "inputs limit_kernel" + (" degree" if len(self.axes["degree"]) == 1 else ""),
            "format_version": FORMAT_VERSION,
            "layout": record,
            "layout_sha256": hashlib.sha256(record.encode()).hexdigest(),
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
        if attributes["format_version"] != FORMAT_VERSION:
            raise InputError(
                f"{store} has format {attributes['format_version']}, and this gramsweep reads format"
                f" {FORMAT_VERSION}. Upgrade gramsweep."
            )
        if hashlib.sha256(attributes["layout"].encode()).hexdigest() != attributes.get("layout_sha256"):
            raise InputError(f"{store}/zarr.json is damaged: its checksum is wrong. Restore it from a copy.")
        record = json.loads(attributes["layout"])
        return Layout(**record | {"variables": {k: Variable(**v) for k, v in record["variables"].items()}})


def positions(old: Layout, new: Layout, axis: str) -> np.ndarray:
    """Where each of an old layout's labels lies on the same axis of a new one."""
    place = {label: i for i, label in enumerate(new.axes[axis])}
    return np.array([place[label] for label in old.axes[axis]])


def regridded(mask: np.ndarray, old: Layout, new: Layout, axes: Sequence[str] = AXES) -> np.ndarray:
    """Move a mask to a grown layout. It has length 1 along all but these axes."""
    moved = np.zeros([len(new.axes[axis]) if axis in axes else 1 for axis in AXES], bool)
    moved[np.ix_(*(positions(old, new, axis) if axis in axes else [0] for axis in AXES))] = mask
    return moved


def anywhere(mask: np.ndarray, axes: Sequence[str]) -> np.ndarray:
    """Reduce a mask over the grid to these axes, leaving the others with length 1."""
    return np.asarray(mask.any(tuple(i for i, axis in enumerate(AXES) if axis not in axes), keepdims=True))


def _chunk_shape(dims: list[str], shape: list[int], used: list[list[int]]) -> list[int]:
    chunk = list(shape)
    for dim in _SPLIT_FIRST:
        if dim in dims and math.prod(chunk) > _CHUNK_ENTRIES:
            at = dims.index(dim)
            chunk[at] = max(1, chunk[at] * _CHUNK_ENTRIES // math.prod(chunk))
    # Chunk keys come round again every second generation. A size that this array never had makes a
    # dataset opened long ago fail to decode them, rather than show values under the wrong labels.
    while math.prod(chunk) in map(math.prod, used):
        chunk[-1] += 1
    return chunk
