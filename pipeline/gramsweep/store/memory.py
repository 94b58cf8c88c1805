"""A store that lives only as long as its run."""

from contextlib import AbstractContextManager, nullcontext

from .location import Location


class Memory(Location):
    name, url = "the sweep", None

    def __init__(self) -> None:
        self._files: dict[str, bytes] = {}

    def read(self, key: str) -> bytes | None:
        return self._files.get(key)

    def write(self, files: dict[str, bytes]) -> None:
        self._files |= files

    def names(self, folder: str = "") -> list[str]:
        prefix = f"{folder}/" if folder else ""
        return sorted({key.removeprefix(prefix).partition("/")[0] for key in self._files if key.startswith(prefix)})

    def delete(self, keys: list[str]) -> None:
        for key in keys:
            self._files.pop(key, None)

    def locked(self) -> AbstractContextManager[None]:
        return nullcontext()
