"""The cluster file: which batch queue, and what to ask of it."""

import inspect
import os
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ..errors import InputError, unknown
from ..sweep.loading import read_toml
from ..sweep.spec import Whole, explain

_OURS = {"scheduler", "name", "protocol", "security", "nanny", "self", "args", "kwargs", "base_class_kwargs"}


class JobFile(BaseModel):
    """Keys other than these go to dask-jobqueue as they are."""

    model_config = ConfigDict(frozen=True, extra="allow", defer_build=True)

    kind: Literal["slurm", "pbs", "sge", "lsf"]
    jobs: Whole = Field(ge=1, le=10_000)
    cores: Whole = Field(ge=1)
    memory: str
    processes: Whole | None = Field(None, ge=1)
    log_directory: str = "gramsweep-logs"
    shared_temp_directory: str = "."
    python: str | None = None
    worker_extra_args: list[str] = []
    job_extra_directives: list[str] | None = None
    job_script_prologue: list[str] | None = None
    scheduler_options: dict[str, Any] = {}

    @property
    def cluster_type(self) -> Any:
        try:
            import dask_jobqueue
        except ImportError:
            raise InputError("a cluster file needs dask-jobqueue. Install gramsweep's `cluster` extra.") from None
        return getattr(dask_jobqueue, f"{self.kind.upper()}Cluster")

    def workers_per_job(self, gpu: bool) -> int:
        if gpu and self.processes not in (None, 1):
            raise InputError("with device 'gpu', each job is one worker process with one GPU. Remove `processes`.")
        return self.processes or (1 if gpu else self.cores)


def load(path: str | os.PathLike[str] | None) -> JobFile | None:
    if path is None:
        return None
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(f"there is no cluster file {path}. `gramsweep workflows slurm` prints one to copy.")
    try:
        file = JobFile.model_validate(read_toml(path))
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}") from None
    if file.cores % (file.processes or 1):
        raise InputError(f"{path}: processes = {file.processes} does not divide cores = {file.cores}.")
    makers = [base.__init__ for base in file.cluster_type.job_cls.__mro__]
    known = {key for maker in makers for key in inspect.signature(maker).parameters} - _OURS
    for key in (file.model_extra or {}).keys() - known:
        raise InputError(f"{path}: " + unknown("key", key, sorted(known | JobFile.model_fields.keys())))
    for key in file.scheduler_options.keys() & _OURS:
        raise InputError(f"{path}: scheduler_options.{key} cannot be set; batch clusters always use TLS.")
    return file
