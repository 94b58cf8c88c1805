"""Refusing a sweep whose numbers could not stand beside a store's."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import expressions
from ..errors import InputError
from ..grid import AXES, FILE_TARGETS, along
from ..quantities import QUANTITIES
from ..quantities.facts import USUAL_FACTS
from ..quantities.registry import steps_of, stored
from ..store.layout import Layout
from ..store.reader import Store
from .corrections import without_inputs, without_weights
from .datasets import COMPANIONS, table_key
from .laws import axes_in, draws_as_recorded, is_built_in
from .models import function_key, meaningful
from .spec import TargetTable
from .targets import EXAMPLES
from .trained import examples_in

STEPS_OF_G = {"G_unit", "log_spectrum", "ranked_gamma"}
_USING = {  # the steps that call a user's function
    "inputs": {"X", "cosines", "train_fit"},
    "distribution": {"W", "counts", "pairs"},
    "activation": {*STEPS_OF_G, "power_weights", "counts"},
    "kernel": {"G_unit"},
    "target": {"y", "y_test"},
}
_WORDED = {
    "streams": "this installation's random streams are not those that made {store}",
    "numerics_version": "this gramsweep computes other numbers than the one that made {store}",
}
_WAY_OUT = "Go back to what made it, or choose another store."


def _shown(setting: Any) -> str:
    return "its default" if setting is None else repr(setting)


def _is_tested(layout: Layout) -> bool:
    """Whether any variable of regression may rest on the test examples."""
    built_in = layout.variables.keys() & stored().keys()
    return "y_test" in steps_of(tuple(built_in), USUAL_FACTS) or bool(layout.targets and layout.own_variables)


def _of_settings(wanted: Layout, old: Layout, store: str) -> Iterator[str]:
    for key in wanted.settings | old.settings:
        value, before = wanted.settings.get(key), old.settings.get(key)
        if key == "test_size" and before is None and not _is_tested(old):
            continue  # nothing rests on the default yet
        if before != value:
            cause = _WORDED.get(key, "{key} is {value}, but {store} was made with {stored}")
            yield cause.format(key=key, value=_shown(value), store=store, stored=_shown(before))


def _is_same(value: Any, before: Any) -> bool:
    """Of two numbers or expressions."""
    are_texts = isinstance(value, str) and isinstance(before, str)
    return expressions.is_same(value, before) if are_texts else value == before


def _of_paths(wanted: Layout, old: Layout, store: str) -> Iterator[str]:
    """Only n and parameters may be lacking on one side, as that then stands for all their values."""
    for key in wanted.expressions | old.expressions:
        text, before = wanted.expressions.get(key), old.expressions.get(key)
        is_on_both = (wanted.grid.has(key) and old.grid.has(key)) or (key in AXES and key != "n")
        if is_on_both and not _is_same(text, before):
            now, then = (f"the expression {side!r}" if side else "no expression" for side in (text, before))
            yield f"grid.{key} is {now}, but {store} was made with {then}"


def _of_parameters(wanted: Layout, old: Layout, store: str) -> Iterator[str]:
    for key in wanted.axes.keys() & old.axes.keys():
        if isinstance(wanted.axes[key][0], str) != isinstance(old.axes[key][0], str):
            now, then = wanted.axes[key][0], old.axes[key][0]
            yield f"grid.{key} has {now!r}, but {store} has {then!r}, and names and numbers do not mix"


def _of_datasets(wanted: Layout, old: Layout, store: str) -> Iterator[str]:
    for label, record in wanted.datasets.items():
        if (before := old.datasets.get(label)) is None:
            if "inputs" not in wanted.axes:
                made_with = ", ".join(map(repr, old.datasets))
                yield f"inputs is {label!r}, but {store} was made with {made_with}, and only grid.inputs adds to those"
            continue
        key = table_key(label)
        if (record.get("sampler"), bool(record)) != (before.get("sampler"), bool(before)):
            yield f"{label!r} is another kind of inputs in {store}"
        for part in "classes", "normalize", "shuffle":
            if record.get(part) != before.get(part):
                yield f"{key}.{part} is not what {store} was made with"
        if record.get("checksum") != before.get("checksum"):
            yield f"the content of {key}.path is not what {store} was made from"


def _fixed_companions(layout: Layout) -> Iterator[tuple[str, str, str | None]]:
    """Each part that came with a file and may no longer change, with its checksum; None if it must stay absent."""
    is_tested = _is_tested(layout)
    for key, checksums in layout.targets.get(FILE_TARGETS, {}).items():
        for part in COMPANIONS:
            if (before := checksums.get(f"{part}_checksum")) or part == "targets" or is_tested:
                yield key, part, before
    for record in (record for record in layout.distributions.values() if "train" in record):
        for key, checksums in examples_in(record, layout).items():
            for part in COMPANIONS if "targets_checksum" in checksums else ["test_path"]:
                yield key, part, checksums.get(f"{part}_checksum")


def _of_targets(wanted: Layout, old: Layout, store: str) -> Iterator[str]:
    now = wanted.targets.get(FILE_TARGETS, {})
    for key, part, before in _fixed_companions(old):
        if key in now and now[key].get(f"{part}_checksum") != before:
            name = f"{table_key(key.removeprefix(EXAMPLES))}.{part}"
            if before is None:
                yield f"{name} is given, but {store} was made without it"
            yield f"the content of {name} is not what {store} was made from"
    for name in wanted.targets.keys() & old.targets.keys() - {FILE_TARGETS}:
        for key in TargetTable.model_fields:
            if (value := wanted.targets[name].get(key)) != (before := old.targets[name].get(key)):
                yield f"targets.{name}.{key} is {_shown(value)}, but {store} was made with {_shown(before)}"


def law_change(name: str, record: dict[str, Any], wanted: Layout, old: Layout) -> str | None:
    """How a sweep's record of a law differs from a store's, as a clause; None if it does not."""
    before = old.distributions[name]
    if is_built_in(record):
        if not is_built_in(before):
            return ": the store has its own law of that name, whose table this sweep lacks"
        return None if draws_as_recorded(name, before) else ""
    if "train" in record and "train" in before:
        for key, value in record["train"].items():
            if not _is_same(value, was := before["train"].get(key)):
                return f": train.{key} is {value!r}, and was {was!r}"
        now, then = examples_in(record, wanted), examples_in(before, old)
        for key, part in itertools.product(now.keys() & then.keys(), COMPANIONS):
            if now[key].get(f"{part}_checksum") != then[key].get(f"{part}_checksum"):
                return f": the content of {table_key(key.removeprefix(EXAMPLES))}.{part} differs"
        return None if record["training_version"] == before["training_version"] else ""
    for key in record.keys() | before.keys():
        # A file's d is on record only once a sweep has had another, and a checksum once a sweep has read its file.
        may_be_lacking = key == "d" or key.startswith("checksum at")
        if record.get(key) != before.get(key) and not (may_be_lacking and (key not in record or key not in before)):
            which = key.removeprefix("checksum").replace(" at {}", "")
            return f": the content of its files{which} differs" if key.startswith("checksum at") else ""
    return None


def _of_distributions(wanted: Layout, old: Layout, store: str) -> Iterator[str]:
    for name, record in wanted.distributions.items():
        if name in old.distributions and (cause := law_change(name, record, wanted, old)) is not None:
            yield f"distributions.{name} is not what it was when {store} was made{cause}"


def _is_trained(layout: Layout) -> np.ndarray:
    """The cells whose weights were trained on their targets."""
    records = [layout.distributions[name] for name in layout.grid.labels["distribution"]]
    return along("distribution", ["target" in axes_in(record) and layout.grid.has("n") for record in records])


def _has_results(store: Store, axis: str, label: str) -> bool:
    """Whether a store holds anything that a user's function made. One that only ever failed may be mended."""
    layout = store.layout
    cells = np.broadcast_to((layout.grid[axis] == label) & meaningful(layout), layout.shape)
    if axis == "distribution" and layout.grid.has("n") and (cells & ~without_weights(store, layout, cells)).any():
        return True
    if axis == "distribution" and "network" in layout.distributions[label]:  # whose module makes G too
        return any((present & cells).any() for present in store.ledger.present.values())
    if axis == "target" and (cells & ~without_weights(store, layout, cells) & _is_trained(layout)).any():
        return True
    if axis == "inputs" and (cells & ~without_inputs(store, layout, cells)).any():
        return True
    return any(
        (present & cells).any()
        for name, present in store.ledger.present.items()
        if name in layout.own_variables or name not in QUANTITIES or _USING[axis] & steps_of((name,), USUAL_FACTS)
    )


def _refuse_edited(wanted: Layout, old: Store) -> None:
    for axis in _USING:
        for label in {*wanted.grid.labels[axis]} & {*old.layout.grid.labels[axis]}:
            before = old.layout.functions.get(key := function_key(axis, label))
            if axis == "distribution" and before is None:
                continue  # a store of format 1 knows a sampler by name alone, and takes its digest now
            now = wanted.functions.get(key)
            if now != before and (None in (now, before) or _has_results(old, axis, label)):
                raise InputError(
                    f"{key} is not the function that it was when {old.location.name} was made: its code differs, or a"
                    f" value that it reads. Give the new one another name. Or {_WAY_OUT[0].lower()}{_WAY_OUT[1:]}"
                )


def _refuse_clashing_names(wanted: Layout, old: Layout, store: str) -> None:
    for name in old.variables.keys() - stored().keys() - {*old.own_variables}:
        raise InputError(f"{store} holds {name!r}, which this gramsweep cannot compute. Upgrade gramsweep.")

    def kinds(layout: Layout) -> dict[str, str]:
        found = dict.fromkeys(layout.variables, "built-in variable")
        return (
            found | dict.fromkeys(layout.own_variables, "variable") | dict.fromkeys(layout.grid.parameters, "parameter")
        )

    held = {name.casefold(): (name, kind) for name, kind in kinds(old).items()}
    for name, kind in kinds(wanted).items():
        other, its_kind = held.get(name.casefold(), (name, kind))
        if (other, its_kind) != (name, kind):
            raise InputError(f"{store} has a {its_kind} called {other!r}. Give the {kind} {name!r} another name.")


def refuse_conflicts(wanted: Layout, old: Store) -> None:
    store = old.location.name
    for conflicts in _of_settings, _of_datasets, _of_targets, _of_paths, _of_parameters, _of_distributions:
        for cause in conflicts(wanted, old.layout, store):
            raise InputError(f"{cause}. {_WAY_OUT}")
    _refuse_edited(wanted, old)
    _refuse_clashing_names(wanted, old.layout, store)
