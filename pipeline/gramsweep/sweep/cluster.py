"""Starting workers safely."""

import logging
import multiprocessing
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from .sizing import Fit, Resources

if TYPE_CHECKING:
    from distributed import Client

_START_METHOD = "forkserver" if "forkserver" in multiprocessing.get_all_start_methods() else "spawn"


def warm_up(device: str) -> None:
    """Start loading the workers' libraries in the background."""
    if _START_METHOD == "forkserver":
        from multiprocessing import forkserver

        forkserver.set_forkserver_preload([f"{__package__}.preload" + "_gpu" * (device == "gpu")])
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
    "distributed.diagnostics.nvml": False,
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
