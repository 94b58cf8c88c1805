"""What a sweep would take, without computing anything."""

import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

lazy from distributed import Client

from ..clusters import jobfile
from ..clusters.resources import Resources
from ..progress import duration
from ..schedule.fit import plan_and_fit
from ..store.location import Location
from ..store.reader import Store
from ..sweep import corrections
from ..sweep.loading import SweepLike
from ..sweep.spec import Spec
from ..sweep.study import resolve
from .run import StoreLike, load_sweep, location_of


@dataclass(frozen=True, repr=False)
class Forecast:
    """Sizes are in bytes. With nothing to do, the last five are 0."""

    store: str
    cells: int
    cells_to_do: int
    quantities: list[str]
    disk: float
    findings: list[str]  # what the store has lost, or holds under an outdated definition
    workers: int = 0
    peak_memory: float = 0.0  # of a worker
    memory_limit: float = 0.0
    gpu_memory: float = 0.0  # of a card
    seconds: float = 0.0

    def __repr__(self) -> str:
        lines = [
            *self.findings,
            f"store        {self.store}",
            f"cells to do  {self.cells_to_do:,} of {self.cells:,}",
            f"quantities   {', '.join(self.quantities)}",
            f"disk         {self.disk / 1e6:,.2f} MB",
        ]
        if self.workers:
            lines.append(f"workers      {self.workers}")
            lines.append(
                f"peak memory  {self.peak_memory / 1e9:,.2f} GB per worker, of {self.memory_limit / 1e9:,.2f} GB"
            )
            if self.gpu_memory:
                lines.append(f"GPU memory   {self.gpu_memory / 1e9:,.2f} GB per card")
            lines.append(f"rough time   {duration(self.seconds)}")
        return "\n".join(lines)


def forecast(
    spec: Spec, location: Location, resources: Resources, device: str, warn: Callable[[str], None]
) -> Forecast:
    study, old = resolve(spec, device), Store.find(location)
    findings = corrections.review(old, study.beside(old)) if old else []
    work, schedule = plan_and_fit(study, old, resources.capacity)
    if warning := study.warning(old):
        warn(warning)
    name, disk = (location.name, work.disk) if location.url else ("none", 0.0)
    known = Forecast(name, int(work.reach.sum()), work.cells, list(work.layout.active_variables), disk, findings)
    if not schedule:
        return known
    starting = 1 if schedule.is_here else 2
    return replace(
        known,
        workers=schedule.workers,
        peak_memory=schedule.peak,
        memory_limit=schedule.memory_limit,
        gpu_memory=schedule.card_peak,
        seconds=starting + schedule.seconds / schedule.workers,
    )


def plan(
    sweep: SweepLike,
    store: StoreLike = None,
    client: Client | str | None = None,
    *,
    workers: int | None = None,
    memory_limit: str | float | None = None,
    cluster: str | os.PathLike[str] | None = None,
    device: str = "cpu",
    **settings: Any,
) -> Forecast:
    """What `run` would do with the same arguments. It computes and writes nothing.

    Returns
    -------
    Forecast
        It prints as `gramsweep plan` does. Its attributes are `store`, `cells`, `cells_to_do`, `quantities`,
        `findings`, `workers`, `seconds` and, in bytes, `disk`, `peak_memory`, `memory_limit` and `gpu_memory`.

    Examples
    --------
    >>> plan({"grid": {"d": [5, 10], "m": 30, "n": [2, 500]}}, trials=3).cells_to_do
    12
    """
    spec = load_sweep(sweep, store, settings)
    resources = Resources(workers, memory_limit, client, jobfile.load(cluster))
    return forecast(spec, location_of(spec, store), resources, device, partial(warnings.warn, stacklevel=3))
