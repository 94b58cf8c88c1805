"""Starting workers safely."""

import logging
import multiprocessing
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

lazy import dask
lazy from distributed import Client, LocalCluster
lazy from distributed.utils import silence_logging_cmgr

from ..errors import InputError
from ..progress import duration, say
from ..schedule.fit import Schedule
from .jobfile import JobFile
from .tls import mend_tls
from .workers import Workers
lazy from .queue import submitted

_START_METHOD = "forkserver" if "forkserver" in multiprocessing.get_all_start_methods() else "spawn"
_GATHERING = 600.0  # seconds that a queue may take to give all its workers
_HEAP = {"MALLOC_MMAP_THRESHOLD_": str(1 << 24), "MALLOC_TRIM_THRESHOLD_": str(1 << 26), "MALLOC_ARENA_MAX": "1"}


def warm_up(device: str) -> None:
    """Start loading the workers' libraries in the background."""
    if _START_METHOD == "forkserver":
        from multiprocessing import forkserver

        forkserver.set_forkserver_preload(
            [f"{__package__}.preload_gpu" if device == "gpu" else f"{__package__}.preload"]
        )
        with _main_hidden(), _heap_kept():
            forkserver.ensure_running()


@contextmanager
def _heap_kept() -> Iterator[None]:
    """Have glibc, in new processes, reuse freed matrices of up to 16 MB. Fresh pages cost as much as filling them."""
    added = {name: value for name, value in _HEAP.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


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


class Connection(NamedTuple):
    client: "Client"  # noqa: UP037  (a NamedTuple would evaluate it, and so import Dask)
    workers: Workers | None  # none for workers forked here
    depth: int = 2  # tasks to keep submitted for each that can run
    succession: float = 10.0  # seconds in which a lost worker is likely to be replaced

    def await_workers(self, count: int) -> None:
        """Wait for this many workers or, once a successor is unlikely, for any. A queue's ended jobs are replaced."""
        until = time.monotonic() + self.succession
        if (found := len(self.client.nthreads())) < count:
            say(f"tiles have {found} of their {count} workers; waiting up to {duration(self.succession)} for the rest")
        while len(self.client.nthreads()) < (count if time.monotonic() < until else 1):
            if self.workers:
                self.workers.slots()
            time.sleep(0.2)


LARGE_GRAPHS: dict[str, Any] = {"distributed.admin.large-graph-warning-threshold": "1PB"}  # files' data is meant
_WORKERS: dict[str, Any] = {
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.worker.memory.pause": False,  # tasks budget their own memory; a paused worker might never resume
    "distributed.diagnostics.nvml": False,
    "distributed.admin.tick.limit": "1h",
}
_OWN: dict[str, Any] = _WORKERS | {
    "distributed.scheduler.http.routes": [],
    "distributed.scheduler.active-memory-manager.start": False,  # it takes files' data from idle workers
}
_LOCAL = _OWN | {
    "distributed.worker.multiprocessing-method": _START_METHOD,
    "distributed.worker.preload": [f"{__package__}.tls"],
    "distributed.scheduler.allowed-failures": 0,  # the driver retries suspects alone
}
# Jobs end all the time, and Dask can redo just the lost part of a cell.
_BATCH = _OWN | {"distributed.scheduler.allowed-failures": 2}


@contextmanager
def local(schedule: Schedule) -> Iterator[Connection]:
    """A cluster on this machine that lasts as long as the block.

    A Dask scheduler runs the code of whoever reaches it. Ours listens on loopback alone, and takes only
    TLS connections that hold a key made for this run, so other users of the machine cannot submit to it.
    """
    mend_tls()
    with (
        dask.config.set(_LOCAL),
        _main_hidden(),
        LocalCluster(
            n_workers=schedule.workers,
            threads_per_worker=schedule.slots // schedule.workers,
            memory_limit=int(schedule.memory_limit),
            processes=True,
            host="127.0.0.1",
            security=True,
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        connection = Connection(client, None)
        yield connection
        # Dask raises, and leaves a process behind, if it closes a worker that it is just restarting.
        with suppress(TimeoutError):
            client.wait_for_workers(schedule.workers, timeout=connection.succession)


@contextmanager
def queued(file: JobFile, schedule: Schedule, gpu: bool) -> Iterator[Connection]:
    """Batch jobs that last as long as the block, which is entered once the first is at work."""
    mend_tls()
    with (
        dask.config.set(_BATCH),
        submitted(file, file.workers_per_job(gpu), schedule.slots // schedule.workers, _WORKERS) as (
            cluster,
            replace_ended,
        ),
        Client(cluster, set_as_default=False) as client,
    ):
        workers = Workers(client, gpu, replace_ended, mend_tls)
        yield Connection(client, workers.await_first(), succession=_GATHERING)


@contextmanager
def existing(target: Client | str, gpu: bool) -> Iterator[Connection]:
    """The user's cluster, left as it is, by their client or its scheduler's address."""
    with ExitStack() as stack:
        if isinstance(target, str):
            if "@" in target:  # and so the address is not repeated
                raise InputError("a scheduler's address may not hold credentials. Give tcp://HOST:PORT.")
            stack.enter_context(silence_logging_cmgr(logging.CRITICAL))  # a lost scheduler gets one message, ours
            try:
                target = stack.enter_context(Client(target, set_as_default=False))
            except (OSError, ValueError, TypeError, RuntimeError) as error:
                raise InputError(f"cannot reach a Dask scheduler at {target}: {error}") from None
        if not isinstance(target, Client) or target.asynchronous or target.status != "running":
            raise InputError("client must be a distributed.Client that is open and not asynchronous.")
        # An adaptive cluster grows only if it has over five seconds of tasks for each worker.
        yield Connection(target, Workers(target, gpu).await_first(), depth=8)
