"""A spec made concrete: its files read, its names looked up, and its fit with an existing store checked."""

import json
import math
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from .. import __version__
from ..devices import check_device
from ..errors import InputError, unknown
from ..grid import AXES
from ..laws.inputs import INPUT_LAWS, given_inputs
from ..laws.law import Law, Size
from ..laws.weights import LAWS
from ..quantities import QUANTITIES, select
from ..quantities.facts import EVERY_FACT
from ..quantities.problem import Problem
from ..quantities.registry import Quantity, recipe, stored
from ..readers import Key
from ..store.layout import Layout, Variable
from ..store.reader import Store
from .corrections import NUMERICS_VERSION
from .laws import built_in, checksum, read_inputs, stored_record, streams_fingerprint, user_law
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


def _dimensions(spec: Spec, inputs: Law) -> list[int]:
    grid = spec.grid
    if inputs.rows is None:
        if grid.d is None:
            raise InputError("grid.d: this key is needed unless inputs come from a file.")
        return grid.d
    assert isinstance(spec.inputs, InputFile)
    rows, d = inputs.rows.shape
    if grid.d not in (None, [d]):
        raise InputError(f"grid.d: {spec.inputs.path} has d={d}, not {grid.d}. Leave d out.")
    if grid.m[-1] > rows:
        raise InputError(f"grid.m: m={grid.m[-1]} is more than the {rows} rows of {spec.inputs.path}. Lower m.")
    return [d]


def _variable(quantity: Quantity, delta: float) -> Variable:
    """A scalar is stored over every axis, and a vector over those that it can depend on."""
    if quantity.along is None:
        return Variable(list(AXES), None, quantity.attributes(delta))
    return Variable(list(recipe(quantity.name, EVERY_FACT).axes), quantity.along.name, quantity.attributes(delta))


def _law(spec: Spec, name: str, inputs: Law, companions: dict[str, np.ndarray]) -> Law:
    if name in LAWS:
        return built_in(name, inputs.name)
    if name not in spec.distributions:
        raise InputError("grid.distribution: " + unknown("distribution", name, [*LAWS, *spec.distributions]))
    table = spec.distributions[name]
    return trained_law(name, table.train, companions, spec.subgradient) if table.train else user_law(table)


def _place(path: str, key: Key) -> dict[str, Any]:
    return {"path": str(Path(path).expanduser().absolute()), "key": key}


def resolve(spec: Spec, device: str = "cpu") -> Study:
    """Read a spec's files and check what its types cannot."""
    check_device(device)
    quantities, grid = [QUANTITIES[name] for name in select(spec.quantities)], spec.grid
    settings: dict[str, Any] = spec.model_dump(include={"seed", "delta", "subgradient", "max_order"})
    settings |= {"numerics_version": NUMERICS_VERSION, "streams": streams_fingerprint()}
    files, companions = {}, {}
    if isinstance(spec.inputs, InputFile):
        rows = read_inputs(spec.inputs.path, spec.inputs.key)
        inputs, companions = given_inputs(rows, spec.inputs.shuffle), read_companions(spec.inputs, rows)
        settings |= {
            "inputs": inputs.name,
            "inputs_shuffle": int(spec.inputs.shuffle),
            "inputs_checksum": checksum(rows),
        }
        files["inputs"] = _place(spec.inputs.path, spec.inputs.key)
    else:
        inputs, settings["inputs"] = INPUT_LAWS[spec.inputs], spec.inputs
    dimensions = _dimensions(spec, inputs)

    for name in spec.distributions.keys() & LAWS.keys():
        raise InputError(f"distributions.{name}: that name is built in. Choose another.")
    laws = {name: _law(spec, name, inputs, companions) for name in dict.fromkeys(grid.distribution)}
    for name, law in laws.items():
        refusal = LAWS.get(name, law).refusal
        for d in dimensions:
            if reason := refusal and refusal(inputs.name, Size(d, grid.m[-1], grid.n[-1], grid.degree[-1])):
                raise InputError(f"distribution {name!r} {reason}.")
        if (table := spec.distributions.get(name)) and table.path:
            files[f"distributions.{name}"] = _place(table.path, table.key)

    labels: dict[str, list[Any]] = {"degree": grid.degree, "d": dimensions, "m": grid.m, "n": grid.n}
    layout = Layout(
        settings,
        {name: stored_record(law) for name, law in laws.items()},
        labels | {"distribution": list(laws), "trial": list(range(grid.trials))},
        {quantity.name: _variable(quantity, spec.delta) for quantity in quantities},
        dimensions={quantity.along.name: quantity.along for quantity in quantities if quantity.along},
    )
    problem = Problem(laws, inputs, spec.seed, spec.delta, spec.subgradient, spec.max_order, device)
    return Study(problem, layout, files, companions)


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
        if (before := old.layout.settings.get(key)) != value:
            cause = _WORDED.get(key, "{key} is {value!r}, but {store} was made with {stored!r}")
            raise InputError(f"{cause.format(key=key, value=value, store=store, stored=before)}. {way_out}")
    for name, record in wanted.distributions.items():
        if (before := old.layout.distributions.get(name, record)) != record:
            cause = _change(record, before)
            raise InputError(f"distributions.{name} is not what it was when {store} was made{cause}. {way_out}")
    for name in old.layout.variables.keys() - stored().keys():
        raise InputError(f"{store} holds {name!r}, which this gramsweep cannot compute. Upgrade gramsweep.")


def joined_layout(wanted: Layout, old: Store | None) -> Layout:
    """The layout of the store once it has room for this sweep."""
    if old:
        refuse_conflicts(wanted, old)
    cells = math.prod((old.layout.grid.joined(wanted.grid) if old else wanted.grid).shape)
    if cells > MOST_CELLS:
        raise InputError(f"the store would have {cells:,} cells, and the limit is {MOST_CELLS:,}. Split the sweep.")
    return wanted.grown(old.layout, old.has_withdrawn) if old else wanted.grown(None)
