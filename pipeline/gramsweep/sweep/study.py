"""A spec made concrete: its files read, its names looked up, and its fit with an existing store checked."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from .. import __version__
from ..devices import check_device
from ..errors import InputError, unknown
from ..grid import AXES, ORDER, Grid, anywhere, in_order
from ..laws.inputs import INPUT_LAWS, given_inputs
from ..laws.law import Law, Size
from ..laws.weights import LAWS
from ..model.model import Model
from ..quantities import QUANTITIES, select
from ..quantities.facts import EVERY_FACT, MODEL_AXES, USUAL_FACTS
from ..quantities.problem import Problem
from ..quantities.registry import axes_of, recipe, steps_of, stored
from ..readers import Key
from ..store.layout import Layout, Variable
from ..store.reader import Store
from .corrections import NUMERICS_VERSION, without_weights
from .laws import built_in, checksum, is_built_in, read_inputs, stored_record, streams_fingerprint, user_law
from .models import function_key, in_papers_model, meaningful, own_functions, refuse_meaningless
from .spec import MOST_CELLS, InputFile, Spec
from .targets import read_companions, trained_law

_STEPS_OF_G = {"G_unit", "log_spectrum", "ranked_gamma"}
_USING = {  # the steps that call a user's function
    "distribution": {"W", "counts", "pairs"},
    "activation": {*_STEPS_OF_G, "power_weights", "counts"},
    "kernel": {"G_unit"},
}
_MAY_BE_SHADOWED = {"gaussian"}  # built in later than the first release, when sweeps could already have the name


@dataclass(frozen=True)
class Study:
    problem: Problem
    layout: Layout  # of a store that holds exactly this sweep
    files: dict[str, dict[str, Any]]  # where the inputs and weights were read, for `draw`
    companions: dict[str, np.ndarray]  # the targets and test inputs that came with a file of inputs
    idle: list[str]  # quantities that are listed by name, and apply to no cell
    lacks_limit: bool  # something of G is asked for, in a cell that has none

    def warning(self, old: Store | None) -> str:
        """What a user would not expect to be NaN or pending, if anything."""
        idle = [name for name in self.idle if not old or name not in old.layout.variables]
        sentences = [f"{', '.join(idle)} will be NaN: no cell of this sweep has what that needs."] if idle else []
        if self.lacks_limit:
            sentences.append(
                "G is NaN in some cells. Outside the paper's model it is not known for your own weights, nor for"
                ' weights on the sphere with a bias. It always is for distribution = "gaussian".'
            )
        if old and "n" in old.layout.axes and "n" not in self.layout.axes:
            sentences.append("This sweep has no n, so values that need a width stay pending in its new cells.")
        return " ".join(sentences)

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


def _variables(names: Iterable[str], layout: Layout) -> dict[str, Variable]:
    """A scalar is stored over every axis of a store, and a vector over those that it can depend on."""
    # The paper's model has one Mercer spectrum for all laws but the Gaussian.
    has_one_spectrum = not is_built_in(layout.distributions.get("gaussian", {})) and in_papers_model(layout.grid).all()
    variables = {}
    for quantity in map(QUANTITIES.__getitem__, names):
        axes = {*(recipe(quantity.name, EVERY_FACT).axes if quantity.along else AXES)} & layout.axes.keys()
        if quantity.along == ORDER and has_one_spectrum:
            axes.discard("distribution")
        along = quantity.along.name if quantity.along else None
        variables[quantity.name] = Variable(list(in_order(axes)), along, quantity.attributes(layout.settings["delta"]))
    return variables


def _quantities(spec: Spec, situations: set[frozenset[str]]) -> tuple[str, ...]:
    """Without widths, the defaults and the groups keep what needs none."""
    if spec.grid.n:
        return select(spec.quantities)

    def needs_no_width(name: str) -> bool:
        return "n" not in axes_of(name, [USUAL_FACTS, *situations])

    is_default = "quantities" not in spec.model_fields_set
    names = select(filter(needs_no_width, spec.quantities) if is_default else spec.quantities, needs_no_width)
    if not names or not all(map(needs_no_width, names)):
        needy = [name for name in spec.quantities if name not in names or not needs_no_width(name)]
        raise InputError(
            f"grid.n: this key is needed for {', '.join(needy)}. Give widths, or ask only for G's variables."
        )
    return names


def _idle(spec: Spec, names: tuple[str, ...], situations: set[frozenset[str]]) -> list[str]:
    """The quantities that are listed by name, and apply to no cell."""

    def applies(name: str) -> bool:
        return any(made.quantity or not math.isnan(made.constant) for made in (recipe(name, f) for f in situations))

    listed = spec.quantities if "quantities" in spec.model_fields_set else []
    return [name for name in names if name in listed and not applies(name)]


def situations_of(problem: Problem, layout: Layout, cells: np.ndarray) -> set[frozenset[str]]:
    """The sets of facts that hold in these cells."""
    kinds = np.argwhere(anywhere(cells & meaningful(layout), [*MODEL_AXES, "distribution"]))
    labels = map(layout.grid.cell, kinds.tolist())
    return {problem.facts(cell["distribution"], Model.of(cell)) for cell in labels}


def _law(spec: Spec, name: str, inputs: Law, companions: dict[str, np.ndarray]) -> Law:
    if name in LAWS and name not in spec.distributions:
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
    select(spec.quantities)  # so that a mistyped name is refused before any file is read
    grid, own = spec.grid, own_functions(spec)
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

    for name in spec.distributions.keys() & LAWS.keys() - _MAY_BE_SHADOWED:
        raise InputError(f"distributions.{name}: that name is built in. Choose another.")
    laws = {name: _law(spec, name, inputs, companions) for name in dict.fromkeys(grid.distribution)}
    for name, law in laws.items():
        refusal = law.refusal if name in spec.distributions else LAWS[name].refusal
        for d in dimensions:
            if reason := refusal and refusal(inputs.name, Size(d, grid.m[-1], grid.n[-1] if grid.n else 0)):
                raise InputError(f"distribution {name!r} {reason}.")
        if (table := spec.distributions.get(name)) and table.path:
            files[f"distributions.{name}"] = _place(table.path, table.key)

    labels = grid.model_labels | {"d": dimensions, "m": grid.m} | ({"n": grid.n} if grid.n else {})
    labels |= {"distribution": list(laws), "trial": list(range(grid.trials))}
    layout = Layout(
        settings, {name: stored_record(law) for name, law in laws.items()}, labels, {}, functions=own.digests
    )
    _refuse_many_cells(layout.grid)
    refuse_meaningless(layout)
    problem = Problem(
        laws, inputs, spec.seed, spec.delta, spec.subgradient, spec.max_order, device, own.activations, own.kernels
    )
    situations = situations_of(problem, layout, np.ones((), bool))
    names = _quantities(spec, situations)
    vectors = {along.name: along for name in names if (along := QUANTITIES[name].along)}
    layout = replace(layout, variables=_variables(names, layout), dimensions=vectors)
    needs_limit = bool(_STEPS_OF_G & steps_of(names, USUAL_FACTS))
    lacks_limit = needs_limit and any("limit" not in facts for facts in situations)
    return Study(problem, layout, files, companions, _idle(spec, names, situations), lacks_limit)


_WORDED = {
    "inputs_checksum": "the content of inputs.path is not what {store} was made from",
    "inputs_shuffle": "inputs.shuffle is not what {store} was made with",
    "streams": "this installation's random streams are not those that made {store}",
    "numerics_version": "this gramsweep computes other numbers than the one that made {store}",
}


def _change(record: dict[str, Any], before: dict[str, Any]) -> str:
    """What differs between the records of two laws, as a clause."""
    if is_built_in(record) and not is_built_in(before):
        return ": the store has its own law of that name, whose table this sweep lacks"
    if "train" in record and "train" in before:
        for key, value in record["train"].items():
            if (was := before["train"].get(key)) != value:
                return f": train.{key} is {value!r}, and was {was!r}"
        for key in "targets", "test_path", "test_targets":
            if record.get(f"{key}_checksum") != before.get(f"{key}_checksum"):
                return f": the content of inputs.{key} differs"
    return ""


def _has_results(store: Store, axis: str, label: str) -> bool:
    """Whether a store holds anything that a user's function made. One that only ever failed may be mended."""
    layout = store.layout
    cells = np.broadcast_to((layout.grid[axis] == label) & meaningful(layout), layout.shape)
    if axis == "distribution" and "n" in layout.axes and (cells & ~without_weights(store, layout, cells)).any():
        return True
    return any(
        (present & cells).any()
        for name, present in store.ledger.present.items()
        if name not in QUANTITIES or _USING[axis] & steps_of((name,), USUAL_FACTS)
    )


def refuse_conflicts(wanted: Layout, old: Store) -> None:
    """Refuse a sweep whose numbers could not stand beside a store's."""
    store, way_out = old.location.name, "Go back to what made it, or choose another store."
    for key, value in wanted.settings.items():
        if (before := old.layout.settings.get(key)) != value:
            cause = _WORDED.get(key, "{key} is {value!r}, but {store} was made with {stored!r}")
            raise InputError(f"{cause.format(key=key, value=value, store=store, stored=before)}. {way_out}")
    for name, record in wanted.distributions.items():
        if (before := old.layout.distributions.get(name, record)) != record:
            cause = _change(record, before)
            raise InputError(f"distributions.{name} is not what it was when {store} was made{cause}. {way_out}")
    for axis in "activation", "kernel", "distribution":
        for label in {*wanted.grid.labels[axis]} & {*old.layout.grid.labels[axis]}:
            before = old.layout.functions.get(key := function_key(axis, label))
            if axis == "distribution" and before is None:
                continue  # a store of format 1 knows a sampler by name alone, and takes its digest now
            now = wanted.functions.get(key)
            if now != before and (None in (now, before) or _has_results(old, axis, label)):
                raise InputError(
                    f"{key} is not the function that it was when {store} was made: its code differs, or a value that"
                    f" it reads. Give the new one another name. Or {way_out[0].lower()}{way_out[1:]}"
                )
    for name in old.layout.variables.keys() - stored().keys():
        raise InputError(f"{store} holds {name!r}, which this gramsweep cannot compute. Upgrade gramsweep.")


def _refuse_many_cells(grid: Grid) -> None:
    if (cells := math.prod(grid.shape)) > MOST_CELLS:
        raise InputError(f"the store would have {cells:,} cells, and the limit is {MOST_CELLS:,}. Split the sweep.")


def joined_layout(wanted: Layout, old: Store | None) -> Layout:
    """The layout of the store once it has room for this sweep."""
    if old is None:
        return wanted.grown(None)
    refuse_conflicts(wanted, old)
    grid = old.layout.grid.joined(wanted.grid)
    _refuse_many_cells(grid)
    both = replace(wanted, axes=grid.named, distributions=wanted.distributions | old.layout.distributions)
    variables = _variables(old.layout.variables | wanted.variables, both)  # which a new axis may have widened
    return replace(wanted, variables=variables).grown(old.layout, old.has_withdrawn)
