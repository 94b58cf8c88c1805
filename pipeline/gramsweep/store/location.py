"""Where a store's bytes lie: whole files that are replaced atomically, and a lock."""

import getpass
import os
import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress

from ..errors import InputError

PRIVATE = "_gramsweep"  # the folder for what is not part of the xarray view


class Damaged(Exception):
    """A file's content is not what was written."""


class Location(ABC):
    """A folder or a prefix in a bucket. Keys are paths within it, with forward slashes."""

    name: str  # as the user gave it
    url: str | None  # for xarray; None if it outlives no run
    pauses: tuple[float, ...] = (0.0, 0.0)  # seconds before each further try of a read that went wrong

    @abstractmethod
    def read(self, key: str) -> bytes | None: ...

    @abstractmethod
    def write(self, files: dict[str, bytes]) -> None:
        """Replace each file whole, in any order. Once this returns they survive a power cut."""

    @abstractmethod
    def names(self, folder: str = "") -> list[str]:
        """What a folder holds; nothing if it does not exist."""

    @abstractmethod
    def delete(self, keys: list[str]) -> None: ...

    @abstractmethod
    def locked(self) -> AbstractContextManager[None]:
        """Be the only writer, or refuse and name the one that there is."""

    def fetch[T](self, key: str, decode: Callable[[bytes], T], expected: bool = True) -> T | None:
        """Read and decode a file; None if it is absent. `decode` raises `Damaged`, and so may this.

        A server can deny a file that it has, or cut one short, so one bad answer settles nothing. The exception is
        the absence of a file that is not `expected`, which a listing should have shown too.
        """
        for pause in self.pauses:
            with suppress(Damaged):
                if (data := self.read(key)) is not None:
                    return decode(data)
                if not expected:
                    return None
            time.sleep(pause)
        return None if (data := self.read(key)) is None else decode(data)

    def _busy(self, holder: str) -> InputError:
        return InputError(f"{self.name} is being written by {holder}. Wait for it, or stop it.")

    def _is_a_file(self) -> InputError:
        return InputError(f"{self.name} is a file, not a gramsweep store. Choose another store.")


def this_process() -> str:
    try:
        user = getpass.getuser()
    except KeyError, OSError:  # a container's user may have no name
        user = "someone"
    return f"{user}@{socket.gethostname()}, process {os.getpid()}, since {time.ctime()}"
