"""The workers: how many fit this machine, and starting them safely."""

import logging
import multiprocessing
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from .messages import Budget
from .plan import Plan
from .split import Batch, Spread, units

if TYPE_CHECKING:
    from distributed import Client

_USABLE = 0.93  # Dask kills a worker at 95% of its limit
_START_METHOD = "forkserver" if "forkserver" in multiprocessing.get_all_start_methods() else "spawn"


@dataclass(frozen=True)
class Resources:
    """What the user asked to run on."""

    workers: int | None = None
    memory_limit: str | float | None = None
    client: "Client | None" = None


@dataclass(frozen=True)
class Fit:
    """A plan fitted to its workers."""

    units: list[Batch | Spread]
    workers: int
    slots: int  # tasks that run at once, over all workers
    memory_limit: float  # of each worker
    peak: float  # the most that a worker should need for one task
    budget: Budget


def _bytes(limit: str | float) -> float:
    from dask.utils import parse_bytes

    try:
        size = parse_bytes(limit)
    except (ValueError, TypeError, OverflowError):
        size = 0
    if size < 1e6:
        raise InputError(f"memory limit {limit!r} is not a size with a unit, such as 4GB.")
    return size


def fit(plan: Plan, resources: Resources) -> Fit:
    """Choose the workers and cut the work for them, or refuse a cell that none could hold."""
    from dask.system import CPU_COUNT
    from distributed.system import MEMORY_LIMIT

    workers, threads = resources.workers, 1
    limit = None if resources.memory_limit is None else _bytes(resources.memory_limit)
    if workers is not None and (not isinstance(workers, int) or workers < 1):
        raise InputError(f"workers must be a whole number from 1 up, not {workers!r}.")
    if resources.client is not None:
        if workers or limit:
            raise InputError("workers and memory_limit size a local cluster; leave them out when giving a client.")
        found = resources.client.scheduler_info(n_workers=-1)["workers"].values()
        workers, slots = len(found) or 1, sum(worker["nthreads"] for worker in found) or 1
        limit = min((worker["memory_limit"] or MEMORY_LIMIT for worker in found), default=MEMORY_LIMIT)
    else:
        slots = workers or CPU_COUNT

    cut = units(plan.study.problem, plan.jobs, slots)
    peak = plan.resident + max((unit.memory for unit in cut), default=0)
    if workers is None:
        fitting = MEMORY_LIMIT // max(limit or 0, peak / _USABLE)
        workers = slots = int(max(1, min(slots, fitting, sum(unit.width for unit in cut))))
        threads = CPU_COUNT // workers
    limit = limit or MEMORY_LIMIT / workers
    if resources.client is None:
        limit = min(limit, MEMORY_LIMIT)
    if cut and peak > _USABLE * limit:
        cells = max(cut, key=lambda unit: unit.memory).jobs[-1].work.cells
        raise InputError(
            f"m={max(c.m for c in cells):,} with n={max(c.n for c in cells):,} needs {peak / _USABLE / 1e9:,.2f} GB on"
            f" one worker, and each has {limit / 1e9:,.2f} GB. Lower them, ask for fewer quantities, or give"
            " each worker more memory (--memory-limit, or fewer --workers)."
        )
    return Fit(cut, workers, slots, limit, peak, Budget(_USABLE * limit - plan.resident, threads))


def warm_up() -> None:
    """Start loading the workers' libraries in the background."""
    if _START_METHOD == "forkserver":
        from multiprocessing import forkserver

        forkserver.set_forkserver_preload([f"{__package__}.preload"])
        with _main_hidden():
            forkserver.ensure_running()


@contextmanager
def _main_hidden() -> Iterator[None]:
    """Keep new processes from running the user's script again, which may have no `__main__` guard."""
    main = vars(sys.modules["__main__"])
    hidden: dict[str, Any] = {name: main.pop(name) for name in ("__file__", "__spec__") if name in main}
    main["__spec__"] = None
    try:
        yield
    finally:
        main.update(hidden)


_LOCAL: dict[str, Any] = {
    "distributed.worker.multiprocessing-method": _START_METHOD,
    "distributed.scheduler.allowed-failures": 0,  # the driver retries suspects alone
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.worker.memory.pause": False,  # tasks budget their own memory; a paused worker might never resume
    "distributed.admin.tick.limit": "1h",
}


@contextmanager
def connect(resources: Resources, fitted: Fit) -> Iterator["Client"]:
    """The user's client as it is, or a local cluster that lasts as long as the block.

    A Dask scheduler runs the code of whoever reaches it. Ours listens on loopback alone, and takes only
    TLS connections that hold a key made for this run, so other users of the machine cannot submit to it.
    """
    import dask
    from distributed import Client, LocalCluster

    if resources.client is not None:
        yield resources.client
        return
    with (
        dask.config.set(_LOCAL),
        _main_hidden(),
        LocalCluster(
            n_workers=fitted.workers,
            threads_per_worker=fitted.slots // fitted.workers,
            memory_limit=int(fitted.memory_limit),
            processes=True,
            host="127.0.0.1",
            security=True,
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client
