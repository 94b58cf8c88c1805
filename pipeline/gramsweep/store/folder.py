"""A store on a file system."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from .location import PRIVATE, Location, this_process


class Folder(Location):
    """Its lock is the system's, and so is freed the moment that its holder dies."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name = os.fspath(path)
        self._root = Path(path).expanduser().absolute()
        self.url = str(self._root)

    def read(self, key: str) -> bytes | None:
        try:
            return (self._root / key).read_bytes()
        except FileNotFoundError, NotADirectoryError:
            return None

    def write(self, files: dict[str, bytes]) -> None:
        try:
            self._write(files)
        except OSError as error:  # which would name a staging file, or nothing
            raise OSError(error.errno, f"cannot write to {self.name}: {error.strerror}") from error

    def _write(self, files: dict[str, bytes]) -> None:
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
        path = self._root / folder
        if path.is_file():
            raise self._is_a_file()
        return os.listdir(path) if path.is_dir() else []

    def delete(self, keys: list[str]) -> None:
        for key in keys:
            (self._root / key).unlink(missing_ok=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        private = self._root / PRIVATE
        private.mkdir(parents=True, exist_ok=True)
        lock = FileLock(private / "lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise self._busy((self.read(f"{PRIVATE}/holder") or b"another run").decode()) from None
        try:
            shutil.rmtree(private / "staging", ignore_errors=True)
            self.write({f"{PRIVATE}/holder": this_process().encode()})
            yield
        finally:
            self.delete([f"{PRIVATE}/holder"])
            lock.release()
