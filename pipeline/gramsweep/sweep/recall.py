"""Rebuilding a store's laws from its own records, to compute what it owes in cells that a sweep does not name."""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import InputError
from ..grid import AXES, along
from ..laws.law import Law
from ..laws.weights import LAWS
from ..store.reader import Store
from .corrections import without_weights
from .laws import built_in, kept_law, stored_record, user_law
from .models import function_key, meaningful
from .spec import DistributionTable, Train
from .study import Study
from .targets import trained_law


def _law(study: Study, store: Store, name: str) -> Law | None:
    """None if a file that it needs is absent, or has changed. No code that the store names is run."""
    record: dict[str, Any] = store.layout.distributions[name]
    if "sampler" in record:
        return kept_law()
    try:
        if "train" in record:
            law = trained_law(name, Train(**record["train"]), study.companions, study.problem.subgradient)
        elif "checksum" in record:
            files = json.loads(store.root["attributes"]["files"])
            law = user_law(DistributionTable(**files[f"distributions.{name}"]))
        elif name in LAWS:
            law = built_in(name, study.problem.inputs.name)
        else:
            return None
    except (InputError, OSError):
        return None
    return law if stored_record(law) == record else None


def recalled(study: Study, store: Store, among: np.ndarray) -> tuple[Study, np.ndarray]:
    """The study with the laws of these owed cells added, and the cells that can then be computed."""
    reachable, layout = among & store.ledger.owing(), store.layout
    for axis in "activation", "kernel":  # a user's function is at hand only if the sweep defines it
        keys = [function_key(axis, label) for label in layout.grid.labels[axis]]
        reachable &= along(axis, [key in study.layout.functions or key not in layout.functions for key in keys])
    laws, lost = dict(study.problem.laws), without_weights(store, layout, reachable & meaningful(layout))
    by_law = (np.moveaxis(mask, AXES.index("distribution"), 0) for mask in (reachable, lost))
    for name, cells, lost_cells in zip(store.layout.axes["distribution"], *by_law, strict=True):
        if name not in laws and cells.any():
            if "sampler" in store.layout.distributions[name]:
                cells &= ~lost_cells
            if law := _law(study, store, name):
                laws[name] = law
            else:
                cells[...] = False
    return replace(study, problem=replace(study.problem, laws=laws)), reachable
