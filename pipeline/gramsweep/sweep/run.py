"""Running a sweep from start to finish."""

import os
import warnings
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..quantities import QUANTITIES
from ..store.layout import FAILED
from ..store.reader import Store, locate
from ..store.writer import Writer
from . import cluster as clusters
from . import corrections, jobfile
from . import spec as specs
from .plan import Plan
from .progress import progress_bar, say
from .sizing import Fit, Resources, fit, plan_to_fit
from .study import resolve

if TYPE_CHECKING:
    import xarray
    from distributed import Client


@dataclass(frozen=True)
class Outcome:
    store: Store
    wanted: np.ndarray  # the sweep's cells among the store's
    computed: int
    already: int  # cells that lacked nothing
    failed: int


def execute(spec: specs.Spec, resources: Resources, device: str = "cpu") -> Outcome:
    """Compute whatever the spec's store lacks."""
    study, location, gpu = resolve(spec, device), locate(spec.store), device == "gpu"
    connection: clusters.Connection | None = None

    def fit_plan(plan: Plan) -> Fit:
        nonlocal connection
        if resources.local:
            clusters.warm_up(device)
        elif resources.client is not None and not connection:
            connection = stack.enter_context(clusters.existing(resources.client, gpu))
        return fit(plan, resources, connection.crew if connection else None)

    with ExitStack() as stack:
        # Taking the lock creates a new store's folder, so anything that can refuse a new store comes first.
        prepared = None if Store.find(location) else plan_to_fit(study, None, fit_plan)
        stack.enter_context(location.locked())
        old = Store.find(location)
        findings = corrections.review(old) if old else []
        plan, fitted = prepared if prepared and not old else plan_to_fit(study, old, fit_plan)
        problem = plan.study.problem
        sizes = partial(corrections.error_sizes, plan.layout)
        writer = Writer(location, old, plan.layout, study.attributes(old), sizes)
        for line in findings:
            say(line)
        for name in old.layout.variables if old else ():
            if not QUANTITIES[name].along:
                writer.spread(name, problem.axes[name], plan.reach)
        writer.forget_failures(plan.reach)
        writer.flush()
        if fitted:
            from .driver import Driver

            if resources.cluster:
                connection = stack.enter_context(clusters.queued(resources.cluster, fitted, gpu))
                fitted = fit(plan, resources, connection.crew)
            with progress_bar(plan.cells, fitted.seconds, fitted.slots) as advance:
                connection = connection or stack.enter_context(clusters.local(fitted))
                Driver(connection, problem, fitted, writer, advance).run()
        for line in corrections.outcome(writer):
            say(line)
        failed = int(np.count_nonzero(plan.reach & (writer.store.status() == FAILED)))
    return Outcome(writer.store, plan.wanted, plan.cells - failed, int(plan.reach.sum()) - plan.cells, failed)


def run(
    sweep: specs.SweepLike,
    store: str | os.PathLike[str] | None = None,
    client: "Client | str | None" = None,
    *,
    workers: int | None = None,
    memory_limit: str | float | None = None,
    cluster: str | os.PathLike[str] | None = None,
    device: str = "cpu",
    **settings: Any,
) -> "xarray.Dataset":
    """Run, resume or extend a sweep, and return its store as a dataset.

    Parameters
    ----------
    sweep
        A sweep file's path, a bundled name such as "table2", or a dict shaped like the file.
    store
        Where results go, as a path or a URL, in place of the sweep's own `store`.
    client
        A Dask client to run on, or a scheduler's address. It is neither closed nor reconfigured.
    workers, memory_limit
        For a local cluster: how many one-core processes, and the memory of each, such as "4GB".
    cluster
        A cluster file, to run in a batch queue's jobs.
    device
        "cpu" or "gpu".
    **settings
        Keys to set in the sweep or its grid, such as `delta`, `subgradient`, `degree` or `trials`.

    Raises
    ------
    InputError
        If the sweep, a file or the store cannot be used. Failed cells only warn: see `status`.
    """
    changes = [(f"grid.{key}" if key in specs.Grid.model_fields else key, value) for key, value in settings.items()]
    spec = specs.load(sweep, changes + ([] if store is None else [("store", store)]))
    outcome = execute(spec, Resources(workers, memory_limit, client, jobfile.load(cluster)), device)
    if outcome.failed:
        reason = next(reversed(outcome.store.failures.values()))
        warnings.warn(f"{outcome.failed} cells of {spec.store} failed; the last with {reason}", stacklevel=2)
    return outcome.store.dataset()
