"""Finding the stored values that must be computed again: those that an earlier release got wrong, or that are lost.

A value whose definition has changed is withdrawn. One that is only in doubt stays until it has been checked, and is
overwritten only if it differs. The store owes both kinds, so an interrupted run loses track of neither.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from ..grid import Grid, along
from ..laws.kept import KeptKey
from ..laws.law import Size
from ..model.model import Model
from ..model.moments import kernel_peak
from ..quantities import QUANTITIES
from ..quantities.facts import EVERY_FACT, USUAL_FACTS
from ..quantities.registry import recipe, stored
from ..store.layout import FAILED, Layout
from ..store.reader import Store
from ..store.writer import Writer
from .laws import axes_in
from .models import meaningful

# Raise this whenever a stored number would change by more than rounding, and say which in a function like `_since_1`.
NUMERICS_VERSION = 3
_OF_EIGENVALUES = ("lambda_min", "lambda_max", "lambda_min_limit", "lambda_max_limit", "deviation")


class Correction(NamedTuple):
    reason: str
    names: tuple[str, ...]
    cells: Any  # a mask that broadcasts over the grid
    withdraw: bool


def _records(layout: Layout) -> list[dict[str, Any]]:
    return [layout.distributions[name] for name in layout.axes["distribution"]]


def _scaled(layout: Layout) -> np.ndarray:
    """The cells in which the lengths of users' weights count."""
    own = along("distribution", ["fingerprint" not in record for record in _records(layout)])
    return own & (layout.grid["degree"] > 1)


def _peaks(layout: Layout) -> np.ndarray:
    return np.vectorize(kernel_peak)(layout.grid["d"], layout.grid["degree"])


def _since_1(store: Store) -> Iterator[Correction]:
    """What gramsweep 0.1.0 got wrong. CHANGELOG.md tells users the same."""
    layout, inputs = store.layout, store.layout.grid.inputs
    law, degree, scaled = layout.grid["distribution"], layout.grid["degree"], _scaled(layout)
    of_gram = tuple(name for name in stored() if "counts" in recipe(name, EVERY_FACT).steps)
    of_weights = tuple(name for name in stored() if "n" in recipe(name, EVERY_FACT).axes)

    def lemmas(*numbers: int) -> tuple[str, ...]:
        return tuple(f"paper_lemma{number}{suffix}" for number in numbers for suffix in ("", "_probability"))

    def size(name: str) -> np.ndarray:
        return abs(store.scalars(name)) if name in layout.variables else np.full(layout.shape, np.nan)

    if inputs == "orthant" and "matching" in layout.axes["distribution"]:
        exposed = (law == "uniform") & (degree == 1)
        yield Correction("`uniform` may have been given the counts of `matching`", of_gram, exposed, False)

    if (degree > 1).any():
        # Any one eigenvalue shows a cell's scale. Their squares left the range of floats past 10^±154, and fourth
        # powers past 10^±77. On tiles, which take 500 rows or more, ARPACK lost digits below 4e-11.
        sizes = [size(name) for name in _OF_EIGENVALUES]
        ordinary = reduce(np.logical_or, [(x > 1e-30) & (x < 1e30) for x in sizes])
        extreme = reduce(np.logical_or, [((x > 0) & (x < 1e-120)) | (x > 1e120) for x in sizes])
        extreme |= (size("lambda_max") == 0) | (size("lambda_max_limit") == 0) | (size("deviation") == 0)
        reason = "very large or very small matrices lost accuracy"
        yield Correction(reason, of_weights, scaled & extreme & ~ordinary, True)
        yield Correction(reason, of_weights, scaled & ~extreme & ~ordinary, False)
        large = (degree > 1) & (layout.grid["m"] >= 500)
        for name in "lambda_max", "deviation", "lambda_max_limit":
            yield Correction(reason, (name,), large & ((size(name) < 1e-10) | (_peaks(layout) < 1e-10)), False)

    reason = "bounds rested on norms that were not certified"
    yield Correction(reason, ("bound_weyl",), True, True)
    for name in "bound_chernoff", "bound_bernstein", "width_sufficient", "bound_train_loss":
        yield Correction(reason, (name,), ~np.isnan(size(name)), False)
    yield Correction(reason, ("deviation",), ~np.isnan(size("bound_weyl")), False)

    name = "bound_test_loss"
    yield Correction("the test sample's term was missing", (name,), ~np.isnan(size(name)), True)

    not_uniform = ~np.isin(law, ["uniform", "matching"] if inputs == "sphere" else ["uniform"])
    outside = dict.fromkeys(lemmas(5, 7), inputs != "sphere") | dict.fromkeys(lemmas(6), scaled | (inputs != "sphere"))
    for name, cells in (outside | dict.fromkeys(lemmas(12), not_uniform)).items():
        yield Correction("lemmas were evaluated outside their hypotheses", (name,), cells & ~np.isnan(size(name)), True)

    taught = [
        "train" in record and record["train"]["loss"] == "squared" and "targets_checksum" not in record
        for record in _records(layout)
    ]
    errors = "train_error", "test_error"
    yield Correction("a teacher's zeros were given a sign", errors, along("distribution", taught), True)
    yield Correction("R was not the one that training minimises", ("regularizer",), scaled, True)


def _since_2(store: Store) -> Iterator[Correction]:
    """Bounds that have become stronger. A store does not say which cells were on tiles, but none under 500 rows was."""
    names = "bound_weyl", "bound_chernoff", "bound_bernstein", "width_sufficient", "bound_train_loss"
    yield Correction("tiles may have weakened these bounds", names, store.layout.grid["m"] >= 500, False)
    for name in filter(store.layout.variables.__contains__, ["bound_hadamard", "bound_train_loss"]):
        yield Correction("their allowances for rounding are smaller", (name,), ~np.isnan(store.scalars(name)), False)


def weights_key(layout: Layout, cell: dict[str, Any]) -> KeptKey:
    """That of a cell with these labels, whose W is made whole."""
    name, parameters = cell["distribution"], tuple((key, cell[key]) for key in layout.grid.parameters)
    size = Size(cell["d"], cell["m"], cell["n"], Model(degree=cell["degree"]), parameters, cell["target"])
    is_sampled = "sampler" in layout.datasets[cell["inputs"]]
    return KeptKey.of_weights(
        name, axes_in(layout.distributions[name]), cell["inputs"], is_sampled, cell["trial"], size
    )


def _without(
    store: Store, grid: Grid, among: np.ndarray, axes: list[str], key_of: Callable[..., KeptKey], confirm: bool
) -> np.ndarray:
    """Those of these cells whose array, which depends on these axes, a store does not list."""
    cells = grid.anywhere(among, axes)
    keys = map(key_of, grid.cells(cells))
    cells[cells] = [not (store.keeps(key) or (confirm and store.array(key) is not None)) for key in keys]
    return cells & among


def without_weights(store: Store, layout: Layout, among: np.ndarray, confirm: bool = False) -> np.ndarray:
    """Those of these cells whose weights a store should keep, and does not list. `confirm` tries to read them too."""
    grid, absent = layout.grid, np.zeros(layout.shape, bool)
    for name, record in layout.distributions.items():
        if record["axes"] and grid.has("n"):
            cells, axes = (
                among & (grid["distribution"] == name),
                ["inputs", "distribution", "d", "trial", *axes_in(record)],
            )
            axes += ["m"] if any("sampler" in inputs for inputs in layout.datasets.values()) else []
            absent |= _without(store, grid, cells, axes, partial(weights_key, layout), confirm)
    return absent


def without_inputs(store: Store, layout: Layout, among: np.ndarray, confirm: bool = False) -> np.ndarray:
    """The same, for the inputs that users' samplers make."""
    grid, axes = layout.grid, ["inputs", "d", "trial", "m"]
    sampled = along("inputs", ["sampler" in record for record in layout.datasets.values()])
    return _without(store, grid, among & sampled, axes, lambda cell: KeptKey.of_inputs(*map(cell.get, axes)), confirm)


def _of_lost_arrays(store: Store) -> Iterator[Correction]:
    """Weights and inputs that are made again may differ, so the values that came from the lost ones are in doubt."""
    layout, present = store.layout, store.ledger.present

    def doubted(uses: dict[str, Any], without: Callable[..., np.ndarray], reason: str) -> Iterator[Correction]:
        uses |= dict.fromkeys(layout.own_variables, True)
        used = reduce(np.logical_or, [present[name] & cells for name, cells in uses.items()], np.zeros((), bool))
        lost = without(store, layout, used & meaningful(layout), confirm=True)
        return (Correction(reason, (name,), lost & cells, False) for name, cells in uses.items())

    built_in = [name for name in present if name in stored()]
    if any(record["axes"] for record in _records(layout)):
        uses = {
            name: "n" in recipe(name, USUAL_FACTS).axes or ("n" in recipe(name, EVERY_FACT).axes) & _scaled(layout)
            for name in built_in
        }
        yield from doubted(uses, without_weights, "their kept weights are gone")
    if any("sampler" in record for record in layout.datasets.values()):
        uses = {name: "trial" in recipe(name, USUAL_FACTS).axes for name in built_in}
        found = list(doubted(uses, without_inputs, "their sampled inputs are gone"))
        is_trained = along("distribution", ["train" in record for record in _records(layout)])
        for cell in layout.grid.cells(reduce(np.logical_or, [each.cells for each in found]) & is_trained):
            store.discard(weights_key(layout, cell))  # they were trained on the lost inputs
        yield from found


def _of_edited_variables(store: Store, wanted: Layout) -> Iterator[Correction]:
    for name in store.layout.own_variables:
        before = store.layout.functions[key := f"variables.{name}"]
        if wanted.functions.get(key, before) != before:
            yield Correction("its function, one that it needs, or its ridges changed", (name,), True, True)


def _listed(names: list[str]) -> str:
    return ", ".join(names[:6]) + (f" and {len(names) - 6} more" if len(names) > 6 else "")


def review(store: Store, wanted: Layout | None = None) -> list[str]:
    """Bring a store's ledger and records up to this release and this sweep, in memory, and say what it now owes."""
    layout, ledger, name = store.layout, store.ledger, store.location.name
    lines = []
    if lost := store.survey.lost:
        count = reduce(np.logical_or, lost.values()).sum()
        lines.append(f"{name}: {_listed(list(lost))} to recompute in {count:,} cells: a chunk is gone or damaged")
    elif store.survey.damaged:
        lines.append(f"{name}: some values of unfinished cells are lost: {_listed(store.survey.damaged)} is damaged")
    found = [*_of_lost_arrays(store), *_of_edited_variables(store, wanted or layout)]
    if (version := layout.settings["numerics_version"]) < NUMERICS_VERSION:
        for since in (_since_1, _since_2)[version - 1 :]:
            found += since(store)
        current = {
            key: replace(variable, attributes=QUANTITIES[key].attributes(layout.settings["delta"]))
            for key, variable in layout.variables.items()
            if key in QUANTITIES and key not in layout.own_variables
        }
        settings = layout.settings | {"numerics_version": NUMERICS_VERSION}
        store.layout = replace(layout, settings=settings, variables=layout.variables | current)

    touched: dict[tuple[str, bool], dict[str, np.ndarray]] = {}
    for reason, names, cells, withdraw in found:
        for key in (key for key in names if key in layout.variables):
            if (mask := ledger.present[key] & cells).any():
                store.withdraw(key, mask) if withdraw else ledger.owe(key, mask)
                touched.setdefault((reason, withdraw), {})[key] = mask
    for (reason, withdraw), masks in touched.items():
        count, verb = reduce(np.logical_or, masks.values()).sum(), "recompute" if withdraw else "recheck"
        lines.append(f"{name}: {_listed(list(masks))} to {verb} in {count:,} cells: {reason}")
    return lines


def outcome(writer: Writer) -> Iterator[str]:
    """What a run made of the values that its store owed."""
    name, store = writer.location.name, writer.store
    if writer.corrected:
        counts = [f"{key} in {count:,} cells" for key, count in writer.corrected.items()]
        yield f"{name}: rechecked values differed, and were overwritten: {_listed(counts)}"
    if count := np.count_nonzero(store.ledger.owing() & (store.status() != FAILED)):
        yield (
            f"{name}: {count:,} cells to recompute or recheck were out of this run's reach, and are pending."
            " Run the sweep that made them, with its files and on workers that can hold them."
        )


def error_sizes(layout: Layout, name: str, cells: np.ndarray) -> np.ndarray:
    """An eigenvalue's rounding goes by the largest. For unit weights and inputs, that is at least about these sizes."""
    if name in layout.own_variables or not (name in ("singular_min", *_OF_EIGENVALUES) or QUANTITIES[name].target):
        return np.zeros(len(cells))
    is_unit = along("inputs", [record.get("normalize", True) for record in layout.datasets.values()]) & ~_scaled(layout)
    sizes = _peaks(layout) * np.maximum(layout.grid["m"] / (2 * layout.grid["d"]), 1) * is_unit
    return np.broadcast_to(sizes, layout.shape)[np.unravel_index(cells, layout.shape)]
