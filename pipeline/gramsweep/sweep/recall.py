"""Rebuilding a store's laws from its own records, to compute what it owes in cells that a sweep does not name."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import InputError
from ..grid import FILE_TARGETS, along
from ..laws.inputs import INPUT_LAWS
from ..laws.law import Law
from ..laws.targets import SHUFFLED
from ..laws.weights import LAWS
from ..store.reader import Store
from .conflicts import law_change
from .corrections import without_weights
from .files import checksum_key, found_at, places_in
from .laws import built_in, kept_law, stored_record, user_law
from .models import function_key, meaningful
from .spec import DistributionTable, Train
from .study import Study
from .trained import trained_law


def _law(study: Study, store: Store, name: str) -> Law | None:
    """None if a file that it needs is absent, or has changed. No code that the store names is run."""
    record: dict[str, Any] = store.layout.distributions[name]
    if "sampler" in record:
        return kept_law()
    try:
        if "train" in record:
            derived = {key: text for key, text in record["train"].items() if isinstance(text, str) and key != "loss"}
            train = Train(**{key: value for key, value in record["train"].items() if key not in derived})
            law = trained_law(name, train, derived, study.datasets, study.problem.subgradient)
        elif "checksum" in record:
            law = user_law(name, DistributionTable(**found_at(store, places_in(store)[f"distributions.{name}"])))
        elif name in LAWS:
            law = built_in(name, store.layout.grid.inputs)
        else:
            return None
    except InputError, OSError:
        return None
    return law if law_change(name, stored_record(law), study.layout, store.layout) is None else None


def recalled(study: Study, store: Store, among: np.ndarray) -> tuple[Study, np.ndarray]:
    """The study with the laws of these owed cells added, and the cells that can then be computed."""
    reachable, layout = among.copy(), store.layout
    for axis in "activation", "kernel":  # a user's function is at hand only if the sweep defines it
        keys = [function_key(axis, label) for label in layout.grid.labels[axis]]
        reachable &= along(axis, [key in study.layout.functions or key not in layout.functions for key in keys])
    known = {FILE_TARGETS, SHUFFLED, *study.problem.targets}
    reachable &= along("target", [label in known for label in layout.grid.labels["target"]])
    # So are a user's inputs.
    inputs = {
        label: INPUT_LAWS[label] for label, record in layout.datasets.items() if not record and label in INPUT_LAWS
    }
    inputs |= study.problem.inputs
    reachable &= along("inputs", [label in inputs for label in layout.datasets])
    laws, lost = dict(study.problem.laws), without_weights(store, layout, reachable & meaningful(layout))
    for name, record in layout.distributions.items():
        if "parameters" in record:  # only the files that the sweep has read are at hand
            read, grid = study.layout.distributions.get(name, {}), layout.grid
            at_hand = grid.anywhere(True, record["parameters"])
            keys = [
                checksum_key(tuple((key, cell[key]) for key in record["parameters"])) for cell in grid.cells(at_hand)
            ]
            at_hand[at_hand] = [key in read for key in keys]
            reachable &= at_hand | (grid["distribution"] != name)
        if name not in laws and (reachable & (cells := layout.grid["distribution"] == name)).any():
            if "sampler" in record:
                reachable &= ~(cells & lost)
            if law := _law(study, store, name):
                laws[name] = law
            else:
                reachable &= ~cells
    return replace(study, problem=replace(study.problem, laws=laws, inputs=inputs)), reachable
