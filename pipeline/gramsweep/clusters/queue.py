"""Workers in a batch queue's jobs.

dask-jobqueue writes, submits and cancels the jobs. Replacing them is done here, because its adaptive mode
waits for ever on a job that ends before its workers connect, and only logs a submission that is refused.
"""

import asyncio
import logging
import re
import shlex
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from distributed import Security

from ..errors import InputError
from ..progress import say
from .jobfile import JobFile

# Each prints a line for each of the user's unfinished jobs, starting with its number.
_LISTINGS = {"slurm": "squeue --me --all --noheader --format=%i", "pbs": "qstat", "sge": "qstat", "lsf": "bjobs -w"}
_ASK_EVERY = 2.0, 60.0  # seconds between listings: just after a change, and at most
_MOST_SETBACKS = 3  # for each job, with no worker connecting in between


class Jobs:
    """Keeps a number of jobs queued or running."""

    def __init__(self, cluster: Any, file: JobFile) -> None:
        self._cluster, self._file = cluster, file
        self._jobs: dict[str, Any] = {}
        self._working: set[str] = set()
        self._started: set[str] = set()  # every job that has had a worker
        self._setbacks, self._asked, self._pause = 0, time.monotonic(), _ASK_EVERY[0]

    def fill(self) -> None:
        while len(self._jobs) < self._file.jobs:
            name = f"gramsweep_{uuid.uuid4().hex[:12]}"
            address = self._cluster.scheduler.contact_address or self._cluster.scheduler_address
            job = self._jobs[name] = self._cluster.job_cls(address, name=name, **self._cluster.new_spec["options"])
            try:
                self._cluster.sync(job.start)
            except (RuntimeError, ValueError, OSError) as error:
                del self._jobs[name]
                cause = " ".join(str(error).rpartition("stderr:")[2].split())
                raise InputError(f"{job.submit_command} did not take the job: {cause}") from None

    def replace_ended(self, workers: set[str]) -> None:
        """Replace the jobs that have ended. The queue is asked only while some job has no worker."""
        working = {name.partition("-")[0] for name in workers} & self._jobs.keys()
        if working - self._started:
            self._setbacks = 0
        if working != self._working:
            self._working, self._pause = working, _ASK_EVERY[0]
            self._started |= working
        if len(working) == self._file.jobs or time.monotonic() < self._asked + self._pause:
            return
        for name in self._ended():
            job = self._jobs.pop(name)
            self._setbacks += name not in self._started
            if not working and self._setbacks >= _MOST_SETBACKS * self._file.jobs:
                raise InputError(
                    f"{self._setbacks} jobs in a row ended before a worker connected. See job {job.job_id}'s log in"
                    f" {self._file.log_directory}, and check `interface` and `shared_temp_directory`."
                )
            say(f"job {job.job_id} ended; submitting another")
        try:
            self.fill()
        except InputError as error:  # the queue took this job before, so it may again
            self._setbacks += 1
            if not working and self._setbacks >= _MOST_SETBACKS * self._file.jobs:
                raise
            say(str(error))
        self._asked, self._pause = time.monotonic(), min(1.5 * self._pause, _ASK_EVERY[1])

    def _ended(self) -> list[str]:
        """None, if the queue does not answer."""
        try:
            listing = subprocess.run(_LISTINGS[self._file.kind].split(), capture_output=True, text=True, timeout=20)
        except subprocess.TimeoutExpired:
            return []
        if listing.returncode and "No unfinished job" not in listing.stderr:  # LSF's way to say that there is none
            return []
        listed = re.findall(r"^\s*(\d+)", listing.stdout, re.MULTILINE)
        return [name for name, job in self._jobs.items() if name not in self._working and job.job_id not in listed]

    async def cancel(self) -> None:
        jobs = list(self._jobs.values())
        for start in range(0, len(jobs), 32):
            await asyncio.gather(*(job.close() for job in jobs[start : start + 32]))


@contextmanager
def _keys(folder: str) -> Iterator[Security]:
    """A TLS key for this run, in a folder that the jobs, but no other user, can read."""
    made = Security.temporary()
    with tempfile.TemporaryDirectory(prefix=".gramsweep-keys-", dir=Path(folder).expanduser().absolute()) as private:
        paths: dict[str, str] = {}
        for kind in "key", "cert":
            path = Path(private, f"{kind}.pem")
            path.touch(0o600)
            path.write_text(getattr(made, f"tls_worker_{kind}"))
            paths |= {f"tls_{role}_{kind}": str(path) for role in ("client", "scheduler", "worker")}
        yield Security(require_encryption=True, tls_ca_file=paths["tls_worker_cert"], **paths)


class _Quoted(Security):
    """dask-jobqueue pastes these paths into a shell command."""

    def get_tls_config_for_role(self, role: str) -> dict[str, Any]:
        return {key: value and shlex.quote(value) for key, value in super().get_tls_config_for_role(role).items()}


@contextmanager
def submitted(
    file: JobFile, processes: int, threads: int, settings: dict[str, Any]
) -> Iterator[tuple[Any, Callable[[set[str]], None]]]:
    """A cluster whose jobs last as long as the block, and its `Jobs.replace_ended`. Workers get these Dask settings."""
    variables = [f"DASK_{key.upper().replace('.', '__').replace('-', '_')}={value}" for key, value in settings.items()]
    options = file.model_dump(exclude={"kind", "jobs", "shared_temp_directory"}) | {
        "processes": processes,
        "python": f"{shlex.join(['env', *variables])} {file.python or shlex.quote(sys.executable)}",
        "worker_extra_args": [
            *f"--nthreads {threads} --no-dashboard --dashboard-address 127.0.0.1:0".split(),
            *file.worker_extra_args,
        ],
        "scheduler_options": {"dashboard": False, "dashboard_address": "127.0.0.1:0"} | file.scheduler_options,
    }
    with _keys(file.shared_temp_directory) as security:
        try:
            cluster = file.cluster_type(
                security=security, silence_logs=logging.CRITICAL, **{"job_name": "gramsweep"} | options
            )
        except (RuntimeError, ValueError, TypeError) as error:
            raise InputError(f"the cluster file cannot be used: {error}") from None
        paths = {key: getattr(security, key) for key in ("tls_ca_file", "tls_worker_key", "tls_worker_cert")}
        cluster.new_spec["options"]["security"] = _Quoted(**paths)
        with cluster:
            jobs = Jobs(cluster, file)
            try:
                jobs.fill()
                yield cluster, jobs.replace_ended
            finally:
                cluster.sync(jobs.cancel)
