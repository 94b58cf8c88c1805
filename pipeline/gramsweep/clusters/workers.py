"""Workers that were not forked here: they come and go, and may run anything."""

import sys
import time
from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any, Self

lazy from distributed import Client

from ..devices import card_memories
from ..errors import InputError
from ..progress import say
from ..sweep.corrections import NUMERICS_VERSION
from ..sweep.laws import streams_fingerprint
from ..version import __version__

_LOOK_EVERY = 1.0  # seconds

# All that must agree for a worker's numbers to be the driver's. Users' samplers travel as Python's bytecode.
IDENTITY = (
    f"gramsweep {__version__} (numerics {NUMERICS_VERSION}, random streams {streams_fingerprint()})"
    f" on Python {sys.version_info.major}.{sys.version_info.minor}"
)
_ASK = f"{__name__}:IDENTITY"


class UnfitWorker(InputError):
    """Ends the run, where other errors of a task fail only its cells."""


def insist(who: str, has: object, wanted: str = IDENTITY) -> None:
    """Refuse a process whose IDENTITY, or error on looking for it, is not the driver's."""
    if has != wanted:
        found = f"cannot import gramsweep ({has})" if isinstance(has, Exception) else f"has {has}"
        raise UnfitWorker(f"{who} {found}, and this run needs {wanted}. Install the same everywhere.")


class Workers:
    """A cluster's workers, each vetted as it appears. `replace_ended` is told their names, to replace the missing."""

    def __init__(
        self,
        client: Client,
        gpu: bool,
        replace_ended: Callable[[set[str]], None] = lambda names: None,
        prepare: Callable[[], None] | None = None,  # is called on each that passes
    ) -> None:
        self._client, self._gpu, self._replace_ended, self._prepare = client, gpu, replace_ended, prepare
        self._card_memory: dict[str, float] = {}  # of every vetted worker
        self._looked, self._alone = -float("inf"), False
        self.present: dict[str, dict[str, Any]] = {}

    @property
    def card_memory(self) -> float:
        return min(self._card_memory[address] for address in self.present)

    def _ask(self, addresses: list[str], *call: Any) -> dict[str, Any]:
        """Each worker's answer or error. Those that have just gone are left out."""
        answers = self._client.run(*call, workers=addresses, on_error="return") if addresses else {}
        return {address: answer for address, answer in answers.items() if not isinstance(answer, OSError)}

    def slots(self, fresh: bool = False) -> int:
        """How many tasks the workers now run at once."""
        if self._client.status != "running":
            raise ConnectionError("lost the Dask scheduler")
        if fresh or time.monotonic() > self._looked + _LOOK_EVERY:
            found = self._client.scheduler_info(n_workers=-1)["workers"]
            self._vet([address for address in found if address not in self._card_memory])
            self._replace_ended({str(worker["name"]) for worker in found.values()})
            self.present = {address: found[address] for address in found.keys() & self._card_memory.keys()}
            if not found and not self._alone:
                say("waiting for workers")
            self._looked, self._alone = time.monotonic(), not found
        return sum(worker["nthreads"] for worker in self.present.values())

    def _vet(self, addresses: list[str]) -> None:
        identities = self._ask(addresses, resolve_name, _ASK)
        for address, identity in identities.items():
            insist(f"worker {address}", identity)
        if self._prepare:
            self._ask(list(identities), self._prepare)
        sizes = self._ask(list(identities), card_memories) if self._gpu else dict.fromkeys(identities, (0,))
        for address, size in sizes.items():
            if isinstance(size, Exception):
                raise UnfitWorker(
                    f"worker {address}: {size} Every worker needs a GPU; a SLURM job asks for one with"
                    ' job_extra_directives = ["--gres=gpu:1"].'
                )
            self._card_memory[address] = size[0]

    def await_first(self) -> Self:
        """Vet the scheduler, which unpickles our graphs, and wait for a first worker."""
        try:
            identity = self._client.run_on_scheduler(resolve_name, _ASK)
        except (ImportError, AttributeError) as error:
            identity = error
        insist("the scheduler", identity)
        if not self.slots():
            demand = self._client.submit(int, pure=False)  # an adaptive cluster starts no worker without a task
            while not self.slots():
                time.sleep(0.1)
            demand.release()
        return self
