"""A spec made concrete: its files read, its names looked up, and its fit with an existing store checked."""

import hashlib
import json
import math
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from .. import __version__
from ..errors import InputError, unknown
from ..numerics.backend import check
from ..numerics.distributions import LAWS, Law, Size
from ..numerics.streams import Source
from ..quantities import QUANTITIES, select
from ..quantities.problem import Problem
from ..store.layout import AXES, Layout, Variable
from ..store.reader import Store
from .corrections import NUMERICS_VERSION
from .laws import checksum, read_inputs, user_law
from .spec import MOST_CELLS, InputFile, Spec
from .targets import read_companions, trained_law


@dataclass(frozen=True)
class Study:
    problem: Problem
    layout: Layout  # of a store that holds exactly this sweep
    files: dict[str, dict[str, Any]]  # where the inputs and weights were read, for `draw`
    companions: dict[str, np.ndarray]  # the targets and test inputs that came with a file of inputs

    def attributes(self, old: Store | None) -> dict[str, Any]:
        """What the store records of this run, besides its layout."""
        before = old.root["attributes"] if old else {}
        libraries = {"gramsweep": __version__} | {name: version(name) for name in ("numpy", "scipy", "numba", "dask")}
        versions = json.loads(before.get("versions", "[]"))
        return {
            "versions": json.dumps(versions if libraries in versions else [*versions, libraries]),
            "files": json.dumps(json.loads(before.get("files", "{}")) | self.files),
        }


def _digest(*arrays: np.ndarray) -> str:
    return hashlib.sha256(repr([np.round(array, 9).tolist() for array in arrays]).encode()).hexdigest()[:16]


def streams_fingerprint() -> str:
    """Changes if NumPy, which does not promise otherwise, ever changes the draws that we use."""
    source = Source(0, 3, 0)
    rng = source.rng("fingerprint")
    return _digest(source.points(8), rng.permutation(8), rng.integers(1000, size=8))


def built_in(name: str, inputs: str) -> tuple[Law, dict[str, Any]]:
    """A built-in law for this kind of inputs, and what the store records of it."""
    law = LAWS[LAWS[name].same_as.get(inputs, name)]
    return law, {"fingerprint": "" if law.axes else _digest(law.make(Source(0, 3, 0), 0, 16))}


def completed(record: dict[str, Any], law: Law) -> dict[str, Any]:
    """All that the store records of a law, given what is particular to its kind."""
    return record | {"axes": list(law.axes), "limit_kernel": "own" if law.own_limit else "reference"}


def _dimensions(spec: Spec, inputs: str | np.ndarray) -> list[int]:
    grid = spec.grid
    if isinstance(inputs, str):
        if grid.d is None:
            raise InputError("grid.d: this key is needed unless inputs come from a file.")
        return grid.d
    assert isinstance(spec.inputs, InputFile)
    rows, d = inputs.shape
    if grid.d not in (None, [d]):
        raise InputError(f"grid.d: {spec.inputs.path} has d={d}, not {grid.d}. Leave d out.")
    if grid.m[-1] > rows:
        raise InputError(f"grid.m: m={grid.m[-1]} is more than the {rows} rows of {spec.inputs.path}. Lower m.")
    return [d]


def variables(names: tuple[str, ...], delta: float) -> dict[str, Variable]:
    return {
        q.name: Variable([a for a in AXES if a in q.axes or not q.along], q.along, q.attributes(delta))
        for q in map(QUANTITIES.__getitem__, names)
    }


def resolve(spec: Spec, device: str = "cpu") -> Study:
    """Read a spec's files and check what its types cannot."""
    check(device)
    names, grid, files = select(spec.quantities), spec.grid, {}
    settings: dict[str, Any] = spec.model_dump(include={"seed", "delta", "subgradient", "max_order"})
    settings |= {"numerics_version": NUMERICS_VERSION, "streams": streams_fingerprint()}
    inputs: str | np.ndarray
    companions = {}
    if isinstance(spec.inputs, InputFile):
        inputs = read_inputs(spec.inputs.path, spec.inputs.key)
        companions = read_companions(spec.inputs, inputs)
        settings |= {
            "inputs": "file",
            "inputs_shuffle": int(spec.inputs.shuffle),
            "inputs_checksum": checksum(inputs),
        }
        files["inputs"] = {
            "path": str(Path(spec.inputs.path).expanduser().absolute()),
            "key": spec.inputs.key,
        }
    else:
        inputs = settings["inputs"] = spec.inputs
    dimensions = _dimensions(spec, inputs)

    for name in spec.distributions.keys() & LAWS.keys():
        raise InputError(f"distributions.{name}: that name is built in. Choose another.")
    laws, records = {}, {}
    for name in dict.fromkeys(grid.distribution):
        if name in LAWS:
            law, record = built_in(name, settings["inputs"])
        elif (table := spec.distributions.get(name)) and table.train:
            law, record = trained_law(name, table.train, companions, spec.subgradient)
        elif table:
            law, record = user_law(table)
            if table.path:
                files[f"distributions.{name}"] = {
                    "path": str(Path(table.path).expanduser().absolute()),
                    "key": table.key,
                }
        else:
            raise InputError("grid.distribution: " + unknown("distribution", name, [*LAWS, *spec.distributions]))
        for d in dimensions:
            size = Size(d, grid.m[-1], grid.n[-1], grid.degree[-1])
            if reason := (rule := LAWS.get(name, law).refusal) and rule(settings["inputs"], size):
                raise InputError(f"distribution {name!r} {reason}.")
        laws[name] = law
        records[name] = completed(record, law)

    axes: dict[str, list[Any]] = {"degree": grid.degree, "d": dimensions, "m": grid.m, "n": grid.n}
    axes |= {"distribution": list(laws), "trial": list(range(grid.trials))}
    shuffle = bool(settings.get("inputs_shuffle", True))
    problem = Problem(laws, inputs, shuffle, spec.seed, spec.delta, spec.subgradient, spec.max_order, device)
    return Study(problem, Layout(settings, records, axes, variables(names, spec.delta)), files, companions)


_WORDED = {
    "inputs_checksum": "the content of inputs.path is not what {store} was made from",
    "inputs_shuffle": "inputs.shuffle is not what {store} was made with",
    "streams": "this installation's random streams are not those that made {store}",
    "numerics_version": "this gramsweep computes other numbers than the one that made {store}",
}


def _change(record: dict[str, Any], before: dict[str, Any]) -> str:
    """What differs between the records of two trained laws, as a clause."""
    if "train" in record and "train" in before:
        for key, value in record["train"].items():
            if (was := before["train"].get(key)) != value:
                return f": train.{key} is {value!r}, and was {was!r}"
        for key in "targets", "test_path", "test_targets":
            if record.get(f"{key}_checksum") != before.get(f"{key}_checksum"):
                return f": the content of inputs.{key} differs"
    return ""


def refuse_conflicts(wanted: Layout, old: Store) -> None:
    """Refuse a sweep whose numbers could not stand beside a store's."""
    store, way_out = old.location.name, "Go back to what made it, or choose another store with --store."
    for key, value in wanted.settings.items():
        if (stored := old.layout.settings.get(key)) != value:
            cause = _WORDED.get(key, "{key} is {value!r}, but {store} was made with {stored!r}")
            raise InputError(f"{cause.format(key=key, value=value, store=store, stored=stored)}. {way_out}")
    for name, record in wanted.distributions.items():
        if (before := old.layout.distributions.get(name, record)) != record:
            cause = _change(record, before)
            raise InputError(f"distributions.{name} is not what it was when {store} was made{cause}. {way_out}")
    for name in old.layout.variables.keys() - QUANTITIES.keys():
        raise InputError(f"{store} holds {name!r}, which this gramsweep cannot compute. Upgrade gramsweep.")


def joined_layout(wanted: Layout, old: Store | None) -> Layout:
    """The layout of the store once it has room for this sweep."""
    if old:
        refuse_conflicts(wanted, old)
    axes = [{*wanted.axes[axis], *(old.layout.axes[axis] if old else ())} for axis in AXES]
    if (cells := math.prod(map(len, axes))) > MOST_CELLS:
        raise InputError(f"the store would have {cells:,} cells, and the limit is {MOST_CELLS:,}. Split the sweep.")
    return wanted.grown(old.layout, old.has_withdrawn) if old else wanted.grown(None)
