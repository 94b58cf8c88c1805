"""Where a store's bytes lie: whole files that are replaced atomically, and a lock."""

import getpass
import os
import shutil
import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import InputError

PRIVATE = "_gramsweep"  # the folder for what is not part of the xarray view


class Location:
    """A store on a file system. Keys are paths within it, with forward slashes."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name = os.fspath(path)
        if "://" in self.name:
            raise InputError("stores by URL are not supported. Give a path on a file system.")
        self._root = Path(path).expanduser().absolute()
        self.url = str(self._root)

    def read(self, key: str) -> bytes | None:
        try:
            return (self._root / key).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def write(self, files: dict[str, bytes]) -> None:
        """Replace each file whole. Once this returns they survive a power cut."""
        staging = self._root / PRIVATE / "staging"
        staging.mkdir(exist_ok=True)
        folders = set()
        for key, data in files.items():
            target, partial = self._root / key, staging / uuid.uuid4().hex
            if not target.parent.is_dir():
                target.parent.mkdir()
                folders.add(target.parent.parent)
            try:
                with partial.open("wb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                partial.replace(target)
            finally:
                partial.unlink(missing_ok=True)
            folders.add(target.parent)
        for folder in folders if os.name == "posix" else ():
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def names(self, folder: str = "") -> list[str]:
        """What a folder holds; nothing if it does not exist."""
        path = self._root / folder
        if path.is_file():
            raise InputError(f"{self.name} is a file, not a gramsweep store. Choose another store.")
        return os.listdir(path) if path.is_dir() else []

    def delete(self, keys: list[str]) -> None:
        for key in keys:
            (self._root / key).unlink(missing_ok=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only writer. The system frees the lock if this process dies."""
        private = self._root / PRIVATE
        private.mkdir(parents=True, exist_ok=True)
        lock = FileLock(private / "lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            holder = (self.read(f"{PRIVATE}/holder") or b"another run").decode()
            raise InputError(f"{self.name} is being written by {holder}. Wait for it, or stop it.") from None
        try:
            shutil.rmtree(private / "staging", ignore_errors=True)
            holder = f"{getpass.getuser()}@{socket.gethostname()}, process {os.getpid()}, since {time.ctime()}"
            self.write({f"{PRIVATE}/holder": holder.encode()})
            yield
        finally:
            self.delete([f"{PRIVATE}/holder"])
            lock.release()
