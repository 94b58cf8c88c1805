"""What a store holds and where: its axes, its variables, and the zarr metadata that follows from them."""

import hashlib
import json
import math
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import InputError
from ..grid import FIRST_AXES, RIDGE, STANDARD_DIMENSIONS, Coordinate, Dimension, Grid, declared
from .chunks import Chunked

FORMAT_VERSION = 4  # the latest. A store is written in the earliest format that can describe it
PENDING, DONE, FAILED = 0, 1, 2
_CHUNK_ENTRIES = 1 << 18
INPUT_SETTINGS = "inputs", "inputs_shuffle", "inputs_checksum"  # of a store in which `inputs` is no axis
_STATUS = {"long_name": "cell status", "description": "0 pending, 1 done, 2 failed."}


@dataclass(frozen=True)
class Variable:
    axes: list[str]  # its dimensions, in the grid's order
    along: str | list[str] | None  # a vector's own dimension, or an array's several
    attributes: dict[str, Any]

    @property
    def own_dims(self) -> list[str]:
        return [self.along] if isinstance(self.along, str) else self.along or []

    @property
    def has_ridges(self) -> bool:
        """Such a vector gains entries when its store gains ridges, so each entry is present or absent by itself."""
        return self.along == RIDGE.name


@dataclass(frozen=True)
class Layout:
    settings: dict[str, Any]  # fixed for the store's life; numbers and strings
    distributions: dict[str, dict[str, Any]]  # what each name means
    axes: dict[str, list[Any]]  # the dimensions that a sweep has named, in the grid's order
    variables: dict[str, Variable]
    generation: int = 0  # how often the layout has changed
    chunks: dict[str, list[list[int]]] = field(default_factory=dict)  # every chunk shape each array has had
    dimensions: dict[str, Dimension] = field(default_factory=dict)  # that its vectors lie along
    functions: dict[str, str] = field(default_factory=dict)  # digests of users' own, by keys such as "kernels.mine"
    datasets: dict[str, dict[str, Any]] = field(default_factory=dict)  # what each label of `inputs` means, in order
    expressions: dict[str, str] = field(default_factory=dict)  # of the derived keys
    left_alone: list[str] = field(default_factory=list)  # users' variables that the latest sweep did not define
    targets: dict[str, dict[str, Any]] = field(default_factory=dict)  # what each label of `target` means, once used
    ridges: list[float] = field(default_factory=list)  # ascending; empty while no variable lies along them

    @cached_property
    def grid(self) -> Grid:
        return Grid(self.axes, self.expressions, next(iter(self.datasets)))

    @property
    def own_variables(self) -> list[str]:
        """Those that are users' functions."""
        return [name for name in self.variables if f"variables.{name}" in self.functions]

    @property
    def active_variables(self) -> dict[str, Variable]:
        """Those that a cell must have to be done."""
        return {name: variable for name, variable in self.variables.items() if name not in self.left_alone}

    @property
    def shape(self) -> tuple[int, ...]:
        return self.grid.shape

    def coordinates(self) -> dict[str, Coordinate]:
        settings = self.settings | {"ridges": self.ridges}
        return self.grid.coordinates(self.dimensions.values(), settings, self.distributions)

    def ridge_positions(self, ridges: list[float]) -> np.ndarray:
        return np.searchsorted(self.ridges, ridges)

    def _scalar_axes(self) -> list[str]:
        return [name for name, labels in self.axes.items() if declared(name).optional and len(labels) == 1]

    def _frames(self) -> dict[str, tuple[list[str], list[int], str, dict[str, Any]]]:
        """Each array's dimensions, shape, type and attributes. An axis counts even while it is a scalar."""
        coordinates, found = self.coordinates(), {}
        for name, (dims, values, attributes) in coordinates.items():
            found[name] = dims, "string" if values.dtype == object else values.dtype.name, attributes
        found["status"] = list(self.axes), "int8", _STATUS
        for name, variable in self.variables.items():
            found[name] = variable.axes + variable.own_dims, "float64", variable.attributes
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

    def grown(self, old: Layout | None, renew: bool = False) -> Layout:
        """This layout joined to an old one; the old one itself if that already covers it, unless told to `renew`."""
        joined, before = self, {}
        if old:
            grid, functions = old.grid.joined(self.grid), old.functions | self.functions
            renewed = {
                name: variable
                for name, variable in self.variables.items()
                if name in self.own_variables or _adds_to(variable, old.variables.get(name))
            }
            joined = replace(
                old,
                settings=self.settings | old.settings,
                axes=grid.named,
                variables=old.variables | renewed,
                distributions=merged(old.distributions, self.distributions),
                dimensions=self.dimensions | old.dimensions,
                functions=functions,
                datasets=merged(old.datasets, self.datasets),
                expressions=grid.derived,
                left_alone=[name for name in old.own_variables if f"variables.{name}" not in self.functions],
                targets=merged(old.targets, self.targets),
                ridges=sorted({*old.ridges, *self.ridges}),
            )
            if joined == old and not renew:
                return old
            joined, before = replace(joined, generation=old.generation + 1), old._frames()
        chunks = {}
        for name, (dims, shape, *_) in joined._frames().items():
            used = joined.chunks.get(name, [])
            same = name in before and before[name][:2] == (dims, shape)
            chunks[name] = used if same else [*used, _chunk_shape(dims, shape, list(joined.axes), used)]
        return replace(joined, chunks=chunks)

    def _input_settings(self) -> dict[str, Any]:
        if "inputs" in self.axes:
            return {}
        ((label, record),) = self.datasets.items()
        if "checksum" not in record:
            return {"inputs": label}
        return {"inputs": label, "inputs_shuffle": int(record["shuffle"]), "inputs_checksum": record["checksum"]}

    def root_document(self, attributes: dict[str, Any]) -> dict[str, Any]:
        """The root `zarr.json`. Writing it is what commits a layout."""
        settings = self.settings | self._input_settings()
        record = asdict(self) | {"settings": settings}
        later = "dimensions", "functions", "datasets", "expressions", "left_alone", "targets", "ridges"
        extras = {key: record.pop(key) for key in later}
        extras["dimensions"] = [found for found in extras["dimensions"].values() if found not in STANDARD_DIMENSIONS]
        if self.datasets == _implied_datasets(settings, self.axes):
            del extras["datasets"]
        text = json.dumps(record | {key: value for key, value in extras.items() if value})
        has_network = any("network" in law for law in self.distributions.values())
        if self.targets or self.ridges or any(len(variable.own_dims) > 1 for variable in self.variables.values()):
            version = 4
        elif has_network or extras.get("datasets") or self.expressions or self.grid.parameters or self.own_variables:
            version = 3
        else:
            version = 1 if tuple(self.axes) == FIRST_AXES and not self.functions else 2
        not_indexes = sorted(name for name, coordinate in self.coordinates().items() if coordinate.dims != [name])
        ours = {
            **settings,
            "distributions": json.dumps(self.distributions),
            **({"datasets": json.dumps(self.datasets)} if "datasets" in extras else {}),
            **({"targets": json.dumps(self.targets)} if self.targets else {}),
            "coordinates": " ".join(not_indexes + self._scalar_axes()),
            "format_version": version,
            "layout": text,
            "layout_sha256": hashlib.sha256(text.encode()).hexdigest(),
        }
        attributes = {key: value for key, value in attributes.items() if key not in INPUT_SETTINGS}
        metadata = {name: array.document() for name, array in self.arrays().items()}
        return {
            "zarr_format": 3,
            "node_type": "group",
            "attributes": attributes | ours,
            "consolidated_metadata": {"kind": "inline", "must_understand": False, "metadata": metadata},
        }

    @staticmethod
    def from_attributes(attributes: dict[str, Any], store: str) -> Layout:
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
        used = {dim for variable in variables.values() for dim in variable.own_dims}
        record |= {
            "settings": {key: value for key, value in record["settings"].items() if key not in INPUT_SETTINGS},
            "variables": variables,
            "dimensions": {found.name: found for found in known if found.name in used},
            "datasets": record.get("datasets") or _implied_datasets(record["settings"], record["axes"]),
        }
        return Layout(**record)


def _implied_datasets(settings: dict[str, Any], axes: dict[str, list[Any]]) -> dict[str, dict[str, Any]]:
    """The inputs of a store of format 1 or 2, which its settings describe."""
    if "inputs_checksum" in settings:
        record = {"checksum": settings["inputs_checksum"], "shuffle": bool(settings["inputs_shuffle"])}
        return {"file": record | {"d": axes.get("d", [None])[0]}}
    return {settings["inputs"]: {}} if settings.get("inputs") in ("sphere", "orthant") else {}


def merged(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """Records by label. A later sweep may tell more of one, but changes nothing that is known."""
    both = {key: merged(old[key], new[key]) for key in old if isinstance(old[key], dict) and key in new}
    return old | {key: value for key, value in new.items() if key not in old} | both


def _adds_to(variable: Variable, stored: Variable | None) -> bool:
    return stored is None or {*variable.axes} > {*stored.axes}


def _chunk_shape(dims: list[str], shape: list[int], cut: list[str], used: list[list[int]]) -> list[int]:
    """A vector's own dimension is not among those that may be `cut`."""
    chunk = list(shape)
    for dim in sorted(cut, key=lambda axis: declared(axis).finishes):
        if dim in dims and math.prod(chunk) > _CHUNK_ENTRIES:
            at = dims.index(dim)
            chunk[at] = max(1, chunk[at] * _CHUNK_ENTRIES // math.prod(chunk))
    # Chunk keys come round again every second generation. A size that this array never had makes a
    # dataset opened long ago fail to decode them, rather than show values under the wrong labels.
    while dims and math.prod(chunk) in map(math.prod, used):
        chunk[-1] += 1
    return chunk
