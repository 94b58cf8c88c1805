"""Running a sweep from start to finish."""

import os
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
lazy import xarray
lazy from distributed import Client

from ..clusters import jobfile
from ..clusters.resources import Resources
from ..execute.executor import Executor
from ..progress import say
from ..quantities.registry import axes_of
from ..schedule.fit import plan_and_fit
from ..store.layout import DONE, FAILED
from ..store.location import Location
from ..store.memory import Memory
from ..store.reader import Store, locate
from ..store.writer import Writer
from ..sweep import corrections
from ..sweep.loading import SweepLike, load_spec, read_sweep
from ..sweep.models import meaningful
from ..sweep.plan import Plan
from ..sweep.spec import Spec
from ..sweep.study import quantity_of, resolve

StoreLike = str | os.PathLike[str] | Literal[False] | None


@dataclass(frozen=True)
class Outcome:
    store: Store
    wanted: np.ndarray  # the sweep's cells among the store's
    computed: int
    already: int  # cells that lacked nothing
    failed: int


def _fill_known(plan: Plan, writer: Writer, has_meaning: np.ndarray) -> None:
    """Write what needs no computing: NaN in the cells that have no meaning, and values that other cells have."""
    layout = plan.layout
    for name, variable in layout.active_variables.items():
        if not has_meaning.all():
            writer.put_nan(name, np.broadcast_to(~layout.grid.anywhere(has_meaning, variable.axes), layout.shape))
        if not variable.along:
            axes = axes_of(quantity_of(layout, name), plan.situations)
            writer.copy_shared(name, axes, plan.reach, among=has_meaning)
    for key, array in plan.study.arrays.items():
        writer.keep(key, array)


def _forget_void(old: Store) -> None:
    """A vector's place that no cell gave meaning to may get one from a new label, so its NaN is not carried over."""
    has_meaning = meaningful(old.layout)
    for name, variable in old.layout.variables.items():
        if variable.along:
            old.ledger.present[name] = old.ledger.present[name] & old.layout.grid.anywhere(has_meaning, variable.axes)


def execute(spec: Spec, location: Location, resources: Resources, device: str, warn: Callable[[str], None]) -> Outcome:
    """Compute whatever the store there lacks of the spec."""
    study, before = resolve(spec, device), Store.find(location)
    if warning := study.warning(before):
        warn(warning)
    with Executor(resources, device) as executor:
        # Taking the lock creates a new store's folder, so anything that can refuse a new store comes first.
        prepared = None if before else plan_and_fit(study, None, executor.capacity)
        executor.enter_context(location.locked())
        old = Store.find(location)
        findings = corrections.review(old, study.beside(old)) if old else []
        plan, schedule = prepared if prepared and not old else plan_and_fit(study, old, executor.capacity)
        sizes, has_meaning = partial(corrections.error_sizes, plan.layout), meaningful(plan.layout)
        if old and plan.layout.generation > old.layout.generation:
            _forget_void(old)
        writer = Writer(location, old, plan.layout, study.attributes(old), sizes, has_meaning)
        for line in findings:
            say(line)
        was_done = writer.store.status() == DONE
        _fill_known(plan, writer, has_meaning)
        writer.forget_failures(plan.reach)
        writer.flush()
        if schedule:
            executor.run(plan, schedule, writer)
        for line in corrections.outcome(writer):
            say(line)
        failed = int(np.count_nonzero(plan.reach & (writer.store.status() == FAILED)))
    cells = plan.cells + int(np.count_nonzero(plan.reach & ~has_meaning & ~was_done))
    return Outcome(writer.store, plan.wanted, cells - failed, int(plan.reach.sum()) - cells, failed)


def location_of(spec: Spec, store: StoreLike) -> Location:
    return Memory() if store is False else locate(spec.store)


def dataset_of(spec: Spec, resources: Resources, device: str, store: StoreLike = None) -> xarray.Dataset:
    location = location_of(spec, store)
    outcome = execute(spec, location, resources, device, partial(warnings.warn, stacklevel=4))
    if outcome.failed:
        reason = next(reversed(outcome.store.failures.values()))
        warnings.warn(f"{outcome.failed} cells of {location.name} failed; the last with {reason}", stacklevel=3)
    if others := np.count_nonzero(~outcome.wanted):
        say(f"{location.name} also holds {others:,} cells that this sweep does not name. The dataset has them too.")
    return outcome.store.dataset()


def load_sweep(sweep: SweepLike, store: StoreLike, settings: dict[str, Any]) -> Spec:
    """A sweep, with `run`'s keywords set in it."""
    inputs = settings.get("inputs")
    if isinstance(inputs, str):  # one name goes wherever the sweep has its own
        is_axis = isinstance(grid := read_sweep(sweep).get("grid"), Mapping) and "inputs" in grid
    else:
        is_axis = isinstance(inputs, list | tuple) or (isinstance(inputs, np.ndarray) and inputs.dtype.kind in "OTU")
    at_top = {*Spec.model_fields} - ({"inputs"} if is_axis else set())
    changes = [(key if key in at_top else f"grid.{key}", value) for key, value in settings.items()]
    return load_spec(sweep, changes if store is None or store is False else [*changes, ("store", store)])


def run(
    sweep: SweepLike,
    store: StoreLike = None,
    client: Client | str | None = None,
    *,
    workers: int | None = None,
    memory_limit: str | float | None = None,
    cluster: str | os.PathLike[str] | None = None,
    device: str = "cpu",
    **settings: Any,
) -> xarray.Dataset:
    """Run, resume or extend a sweep, and return its store as a dataset.

    Parameters
    ----------
    sweep
        A sweep file's path, a bundled name such as "table2", or a dict shaped like the file.
    store
        Where results go, as a path or a URL, in place of the sweep's own `store`. False keeps nothing on disk.
    client
        A Dask client to run on, or a scheduler's address. It is neither closed nor reconfigured.
    workers, memory_limit
        For a local cluster: how many one-core processes, and the memory of each, such as "4GB".
        With neither, a sweep of a second or two runs in this process.
    cluster
        A cluster file, to run in a batch queue's jobs.
    device
        "cpu" or "gpu".
    **settings
        Keys to set in the sweep or its grid, such as `delta`, `trials` or one of its parameters.

    Returns
    -------
    xarray.Dataset
        The whole store. It is in memory up to 256 MB, and lazy above that.

    Raises
    ------
    InputError
        If the sweep, a file or the store cannot be used. Failed cells only warn: see `status`.

    Examples
    --------
    >>> ds = run({"grid": {"d": 5, "m": 30, "n": [2, 500]}}, "example.zarr")
    >>> (ds.lambda_min > 0).values.ravel().tolist()  # two units cannot give thirty inputs full rank
    [False, True]
    """
    spec = load_sweep(sweep, store, settings)
    return dataset_of(spec, Resources(workers, memory_limit, client, jobfile.load(cluster)), device, store)
