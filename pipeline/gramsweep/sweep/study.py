"""A spec made concrete: its files read, its names looked up, and its layout joined to an existing store's."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

import numpy as np

from ..devices import check_device
from ..errors import InputError, unknown
from ..grid import AXES, ORDER, Grid, in_order
from ..laws.kept import Kept
from ..laws.law import Law, Size
from ..laws.weights import LAWS
from ..quantities import QUANTITIES, select
from ..quantities.facts import CHECKPOINT_FACTS, EVERY_FACT, MODEL_AXES, USUAL_FACTS, VARIES_WITH
from ..quantities.own import digests_of, registered_name, shown_name
from ..quantities.problem import Problem
from ..quantities.registry import axes_of, needs_targets, recipe, steps_of
from ..store.layout import Layout, Variable, merged
from ..store.reader import Store
from ..version import __version__
from .conflicts import STEPS_OF_G, refuse_conflicts
from .corrections import NUMERICS_VERSION
from .datasets import COMPANIONS, Dataset, datasets_of, table_key
from .files import name_of, place_of
from .laws import axes_in, built_in, files_law, is_built_in, stored_record, streams_fingerprint, user_law
from .models import in_papers_model, meaningful, own_functions, refuse_meaningless
from .names import refuse_taken
from .networks import Loaders, network_law
from .paths import keys_read, refuse_out_of_range
from .spec import MOST_CELLS, Spec
from .targets import companions_of, refuse_unlabelled_tests, targets_of
from .trained import refuse_bad_settings, trained_law, with_examples_by_label
from .variables import keywords_of_variables, own_variables

_MAY_BE_SHADOWED = {"gaussian"}  # built in later than the first release, when sweeps could already have the name


@dataclass(frozen=True)
class Study:
    problem: Problem
    layout: Layout  # of a store that holds exactly this sweep
    target_records: dict[str, dict[str, Any]]  # which that has only if the sweep uses targets
    ridges: list[float]  # those that it names, whether or not it uses them
    datasets: dict[str, Dataset]
    files: dict[str, dict[str, Any]]  # where the inputs and weights were read, for `draw`
    arrays: Kept  # those that stood in for files
    networks: Loaders
    idle: list[str]  # quantities that are listed by name, and apply to no cell
    lacks_limit: bool  # something of G is asked for, in a cell that has none
    lacks_tests: bool  # a test error is asked for, and no cell has test examples

    def _shadowed(self, old: Store | None) -> list[str]:
        """The built-in variables that it asks for, whose names a store has given to a user's own."""
        built_in = [name for name in self.layout.variables if name not in self.layout.own_variables]
        return [name for name in built_in if old and name in old.layout.own_variables]

    def beside(self, old: Store | None) -> Layout:
        """Its layout, as far as that can go into a store: less what is shadowed, and with what the store holds."""
        if not old:
            return self.layout
        variables = {name: v for name, v in self.layout.variables.items() if name not in self._shadowed(old)}
        held = [
            variable.name for variable in self.problem.variables if shown_name(variable.name) in old.layout.variables
        ]
        variables |= _variables(held, self.layout)
        return replace(
            self.layout,
            variables=variables,
            functions=self.layout.functions | digests_of(held),
            targets=self.target_records if old.layout.targets else self.layout.targets,
            ridges=self.layout.ridges or (self.ridges if old.layout.ridges else []),
        )

    def warning(self, old: Store | None) -> str:
        """What a user would not expect to be NaN or pending, if anything."""
        idle = [name for name in self.idle if not old or name not in old.layout.variables]
        sentences = [f"{', '.join(idle)} will be NaN: no cell of this sweep has what that needs."] if idle else []
        if self.lacks_limit:
            sentences.append(
                "G is NaN in some cells. Outside the paper's model it is not known for your own weights, nor for"
                ' weights on the sphere with a bias. It always is for distribution = "gaussian".'
                " For your own network it is that of `reference`."
            )
        if self.lacks_tests:
            sentences.append(
                "The test errors will be NaN, as there are no test examples. Give test_path and test_targets, or an m"
                " that leaves some of the file's rows out, and use a new store."
            )
        if old and old.layout.grid.has("n") and not self.layout.grid.has("n"):
            sentences.append("This sweep has no n, so values that need a width stay pending in its new cells.")
        if shadowed := self._shadowed(old):
            sentences.append(f"The store's {', '.join(shadowed)} is not the built-in one, and is left alone.")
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


def _grid(spec: Spec, datasets: dict[str, Dataset]) -> Grid:
    table, paths = spec.grid, spec.paths
    read = keys_read(paths, table.distribution, keywords_of_variables(spec))
    derived = {key: text for key, text in paths.derived.items() if key in AXES or key in read}
    named: dict[str, Any] = {key: values for key, values in paths.parameters.items() if key in read}
    named |= {axis: getattr(table, axis) for axis in MODEL_AXES if axis in {*table.model_fields_set, *read, "degree"}}
    named |= {"d": table.d or sorted({found.record["d"] for found in datasets.values() if "d" in found.record})}
    named |= {"m": table.m, "n": table.n, "distribution": table.distribution, "trial": range(table.trials)}
    named |= {"inputs": table.inputs, "target": table.target if "target" in table.model_fields_set else None}
    for axis in {"d", "m", *({"n"} & read)} - derived.keys():
        if not named[axis]:
            raise InputError(f"grid.{axis}: this key is needed{' unless inputs come from a file' * (axis == 'd')}.")
    labels = {key: list(dict.fromkeys(named[key])) for key in in_order(named) if named[key] and key not in derived}
    grid = Grid(labels, derived, next(iter(datasets)))
    for name in grid.parameters:
        refuse_taken("grid", name, [*spec.variables, *(other for other in grid.parameters if other != name)])
    _refuse_beyond_limits(grid)
    return grid


def _refuse_beyond_limits(grid: Grid) -> None:
    if (cells := math.prod(grid.shape)) > MOST_CELLS:
        raise InputError(f"the store would have {cells:,} cells, and the limit is {MOST_CELLS:,}. Split the sweep.")
    refuse_out_of_range(grid)


def _refuse_misfit(dataset: Dataset, grid: Grid) -> None:
    """A sweep's only file must serve all its cells."""
    if dataset.table and dataset.law.rows is not None:
        (rows, d), file = dataset.law.rows.shape, name_of(dataset.table, dataset.key)
        if (grid["d"] != d).any():
            raise InputError(f"grid.d: {file} has d={d}, not {np.unique(grid['d']).tolist()}. Leave d out.")
        if (m := grid["m"].max()) > rows:
            kept = " in those classes" if dataset.table.classes else ""
            raise InputError(f"grid.m: m={m} is more than the {rows} rows of {file}{kept}. Lower m.")


def _law(spec: Spec, name: str, datasets: dict[str, Dataset], grid: Grid, networks: Loaders) -> Law:
    """That of a user's network adds its checkpoints to `networks`."""
    if name in LAWS and name not in spec.distributions:
        return built_in(name, grid.inputs)
    if name not in spec.distributions:
        raise InputError("grid.distribution: " + unknown("distribution", name, [*LAWS, *spec.distributions]))
    table = spec.distributions[name]
    if table.train:
        derived = spec.paths.train.get(name, {})
        refuse_bad_settings(name, derived, grid)
        is_sized = table.train.test_size or "test_size" in derived
        train = table.train if is_sized else table.train.model_copy(update={"test_size": spec.test_size})
        return trained_law(name, train, derived, datasets, spec.subgradient)
    if table.network is not None:
        try:
            law, loaders = network_law(spec, name, datasets, grid)
        except InputError as error:
            raise InputError(f"distributions.{name}: {error}") from None
        networks |= loaders
        return law
    if parameters := spec.paths.files.get(name):
        return files_law(name, table, parameters, grid)
    law = user_law(name, table)
    if law.rows is not None and (fits := grid["d"] == law.rows.shape[1]).any() and not fits.all():
        return replace(law, record=law.record | {"d": law.rows.shape[1]})  # so that the other cells have no meaning
    return law


def _refuse_sizes(laws: dict[str, Law], layout: Layout) -> None:
    grid = layout.grid
    for name, law in laws.items():
        if law.refusal:
            for cell in grid.cells(grid.anywhere((grid["distribution"] == name) & meaningful(layout), ["d", "n"])):
                if reason := law.refusal(Size(cell["d"], 0, cell["n"])):
                    raise InputError(f"distribution {name!r} {reason}.")


def quantity_of(layout: Layout, name: str) -> str:
    """The name of a store's variable among the quantities."""
    return registered_name(name, layout.functions.get(f"variables.{name}"))


def _variables(names: Iterable[str], layout: Layout) -> dict[str, Variable]:
    """A scalar is stored over every dimension of a store, and a vector over those that it can depend on."""
    # The paper's model has one Mercer spectrum for all laws but the Gaussian.
    has_one_spectrum = not is_built_in(layout.distributions.get("gaussian", {})) and in_papers_model(layout.grid).all()
    facts = EVERY_FACT | {VARIES_WITH + axis for record in layout.distributions.values() for axis in axes_in(record)}
    if all(map(is_built_in, layout.distributions.values())) or layout.grid["degree"].max() == 1:
        facts -= {"scaled"}  # so G does not depend on the weights
    networks = [record["parameters"] for record in layout.distributions.values() if "network" in record]
    situations = [facts, *(CHECKPOINT_FACTS | {VARIES_WITH + key for key in keys} for keys in networks)]
    variables = {}
    for quantity in map(QUANTITIES.__getitem__, names):
        axes = {*(axes_of(quantity.name, situations) if quantity.along else layout.axes)}
        if quantity.along == ORDER and has_one_spectrum and not networks:
            axes.discard("distribution")
        own_dims, attributes = [dim.name for dim in quantity.dimensions], quantity.attributes(layout.settings["delta"])
        along = own_dims if len(own_dims) > 1 else next(iter(own_dims), None)
        variables[shown_name(quantity.name)] = Variable(list(layout.grid.dimensions(axes)), along, attributes)
    return variables


def _quantities(spec: Spec, own: dict[str, str], has_widths: bool, situations: set[frozenset[str]]) -> tuple[str, ...]:
    """`own` has the registered names of the sweep's variables.

    Without n, or without targets, defaults and groups keep what needs none.
    """
    has_targets = any("targets" in facts for facts in situations)

    def lacks_widths(name: str) -> bool:
        usual = [] if all("checkpoint" in facts for facts in situations) else [USUAL_FACTS]
        return not has_widths and "n" in axes_of(own.get(name, name), [*usual, *situations])

    def lacks_targets(name: str) -> bool:
        return not has_targets and needs_targets(own.get(name, name))

    def is_possible(name: str) -> bool:
        return not lacks_widths(name) and not lacks_targets(name)

    asked = spec.quantities
    if "quantities" not in spec.model_fields_set:
        asked = [name for name in [*spec.quantities, *own] if not lacks_widths(name)]
    names = select(asked, is_possible, own)
    if needy := list(filter(lacks_targets, names)):
        raise InputError(
            f"{', '.join(needy)} cannot be had without targets. Give the inputs' file its `targets`, or name a table"
            " [targets.NAME] in grid.target."
        )
    if not names or any(map(lacks_widths, names)):
        needy = [name for name in spec.quantities if name not in names or lacks_widths(name)]
        raise InputError(
            f"grid.n: this key is needed for {', '.join(needy)}. Give widths, or ask only for G's variables."
        )
    return tuple(own.get(name, name) for name in names)


def _idle(spec: Spec, names: tuple[str, ...], situations: set[frozenset[str]]) -> list[str]:
    """The quantities that are listed by name, and apply to no cell."""

    def applies(name: str) -> bool:
        return any(made.quantity or not math.isnan(made.constant) for made in (recipe(name, f) for f in situations))

    listed = spec.quantities if "quantities" in spec.model_fields_set else []
    return [shown_name(name) for name in names if shown_name(name) in listed and not applies(name)]


def _lacks_tests(problem: Problem, layout: Layout, names: tuple[str, ...]) -> bool:
    if "y_test" not in steps_of(names, USUAL_FACTS):
        return False
    for cell in layout.grid.cells(layout.grid.anywhere(meaningful(layout), ["inputs", "target", "m"])):
        examples = problem.examples(cell["inputs"], cell["target"])
        if examples and examples.test_count(problem.inputs[cell["inputs"]], cell["m"]):
            return False
    return True


def situations_of(problem: Problem, layout: Layout, cells: np.ndarray) -> set[frozenset[str]]:
    """The sets of facts that hold in these cells."""
    kinds = layout.grid.anywhere(cells & meaningful(layout), ["inputs", "target", *MODEL_AXES, "distribution"])
    return {
        problem.facts(cell["inputs"], cell["distribution"], problem.model(cell["distribution"], cell), cell["target"])
        for cell in layout.grid.cells(kinds)
    }


def _places(spec: Spec, datasets: dict[str, Dataset]) -> tuple[dict[str, dict[str, Any]], Kept]:
    """Where `draw` will find the sweep's files, and the arrays that the store must keep for it."""
    places, arrays = {}, Kept()
    for label, dataset in datasets.items():
        if (table := dataset.table) and table.sampler is None:
            places[table_key(label)] = place = place_of(table, arrays)
            for part in COMPANIONS:
                if file := getattr(table, part):
                    place[part] = place_of(file, arrays, targets=part != "test_path")
    for name in spec.grid.distribution:
        if (weights := spec.distributions.get(name)) and weights.path is not None:
            places[f"distributions.{name}"] = place_of(weights, arrays) | (
                {"transpose": True} if weights.transpose else {}
            )
    return places, arrays


def resolve(spec: Spec, device: str = "cpu") -> Study:
    """Read a spec's files and check what its types cannot."""
    check_device(device)
    select(spec.quantities, own=spec.variables)  # so that a mistyped name is refused before any file is read
    own, datasets = own_functions(spec), datasets_of(spec)
    grid = _grid(spec, datasets)
    if not spec.grid.inputs:
        _refuse_misfit(datasets[grid.inputs], grid)
    for name in spec.distributions.keys() & LAWS.keys() - _MAY_BE_SHADOWED:
        raise InputError(f"distributions.{name}: that name is built in. Choose another.")
    networks = Loaders()
    laws = {name: _law(spec, name, datasets, grid, networks) for name in grid.labels["distribution"]}
    variables, targets = own_variables(spec, grid), targets_of(spec, datasets, grid)

    settings = spec.model_dump(include={"seed", "delta", "subgradient", "max_order", "test_size"}, exclude_none=True)
    layout = Layout(
        settings | {"numerics_version": NUMERICS_VERSION, "streams": streams_fingerprint()},
        {name: stored_record(law) for name, law in laws.items()},
        grid.named,
        {},
        functions=own.digests,
        datasets={label: dataset.record for label, dataset in datasets.items()},
        expressions=grid.derived,
        targets=targets.records,
    )
    refuse_meaningless(layout)
    _refuse_sizes(laws, layout)
    named = [name for name in spec.quantities if name != "all"]  # "all" takes only what can be had
    listed = (*({*select(named, own=variables)} - {*variables}), *(made.name for made in variables.values()))
    if "y_test" in steps_of(listed, USUAL_FACTS):
        refuse_unlabelled_tests(datasets, grid)
    problem = Problem(
        laws,
        {label: dataset.law for label, dataset in datasets.items()},
        **settings,
        device=device,
        activations=own.activations,
        kernels=own.kernels,
        variables=tuple(variables.values()),
        targets=targets.tables,
        companions=companions_of(datasets, is_used=any(map(needs_targets, listed)) or grid.has("target")),
    )
    situations = situations_of(problem, layout, np.ones((), bool))
    names = _quantities(spec, {name: made.name for name, made in variables.items()}, grid.has("n"), situations)
    layout = replace(
        layout,
        variables=_variables(names, layout),
        dimensions={dim.name: dim for name in names for dim in QUANTITIES[name].dimensions},
        targets=targets.records if grid.has("target") or any(map(needs_targets, names)) else {},
        ridges=spec.ridge if "ridges" in steps_of(names, USUAL_FACTS) else [],
        functions=own.digests | digests_of(names),
    )
    lacks_limit = bool(STEPS_OF_G & steps_of(names, USUAL_FACTS)) and any("limit" not in facts for facts in situations)
    ridges, idle = spec.ridge if "ridge" in spec.model_fields_set else [], _idle(spec, names, situations)
    places, arrays = _places(spec, datasets)
    lacks_tests = _lacks_tests(problem, layout, names)
    return Study(
        problem, layout, targets.records, ridges, datasets, places, arrays, networks, idle, lacks_limit, lacks_tests
    )


def joined_layout(wanted: Layout, old: Store | None) -> Layout:
    """The layout of the store once it has room for this sweep."""
    if old is None:
        return wanted.grown(None)
    refuse_conflicts(wanted, old)
    grid = old.layout.grid.joined(wanted.grid)
    _refuse_beyond_limits(grid)
    if "inputs" in grid.named:
        wanted = replace(wanted, distributions=merged(*map(with_examples_by_label, (old.layout, wanted))))
    both = replace(
        wanted,
        axes=grid.named,
        expressions=grid.derived,
        datasets=merged(old.layout.datasets, wanted.datasets),
        distributions=merged(old.layout.distributions, wanted.distributions),
    )
    # A new axis may have widened any variable.
    left_alone = [name for name in old.layout.own_variables if name not in wanted.variables]
    variables = {name: replace(old.layout.variables[name], axes=list(grid.named)) for name in left_alone}
    others = (name for name in old.layout.variables | wanted.variables if name not in left_alone)
    variables |= _variables([quantity_of(wanted, name) for name in others], both)
    return replace(wanted, variables=variables).grown(old.layout, old.has_withdrawn)
