"""A store in an object store, through fsspec."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

from ..errors import InputError
from .location import PRIVATE, Location, this_process

# Those whose fsspec back ends can create an object only if it is absent, which the lock needs.
_NEEDS = {"s3": "gramsweep's `s3` extra", "gs": "gcsfs", "gcs": "gcsfs", "az": "adlfs", "abfs": "adlfs"}
_LEASES = f"{PRIVATE}/leases"
LEASE_SECONDS = 20.0  # a holder that is silent for this long is taken for dead


class Bucket(Location):
    """Its lock is a lease, which needs no two clocks to agree.

    Leases are numbered objects, and the highest is in force. Its holder keeps rewriting it, and empties it on
    leaving. Whoever finds it empty, or watches it stand still for LEASE_SECONDS, may create the next. Each
    side writes first and looks at the other second, so they cannot both miss each other.
    """

    pauses = (0.1, 0.5)

    def __init__(self, url: str) -> None:
        import fsspec

        if any(mark in url for mark in "@?#"):  # and so the URL is not repeated
            raise InputError(
                "a store's URL may not hold '@', '?' or '#'. Give credentials in the environment or in the"
                " provider's own files, such as ~/.aws/credentials."
            )
        parts = urlsplit(url)
        if parts.scheme not in _NEEDS or not parts.netloc:
            raise InputError(f"cannot keep a store at {url}. Give a path, or s3://, gs:// or az:// and a bucket.")
        self.name = self.url = url.rstrip("/")
        try:
            self._files, self._root = fsspec.url_to_fs(self.url, use_listings_cache=False)
        except ImportError:
            raise InputError(f"{self.name} needs {_NEEDS[parts.scheme]}. Install it.") from None
        self._lease, self._renewed, self._renewing = 0, 0.0, threading.Lock()

    def _call(self, method: str, *arguments: Any, **options: Any) -> Any:
        """Providers' libraries raise errors of their own kinds, which do not name the store."""
        try:
            return getattr(self._files, method)(*arguments, **options)
        except Exception as error:
            kind = type(error) if isinstance(error, FileNotFoundError | FileExistsError) else OSError
            raise kind(f"cannot use {self.name}: {error}") from error

    def _path(self, key: str) -> str:
        return f"{self._root}/{key}".rstrip("/")

    def read(self, key: str) -> bytes | None:
        try:
            return self._call("cat_file", self._path(key))
        except FileNotFoundError:
            return None

    def write(self, files: dict[str, bytes]) -> None:
        for key, data in files.items():
            self._renew(LEASE_SECONDS / 4)
            self._call("pipe_file", self._path(key), data)

    def names(self, folder: str = "") -> list[str]:
        try:
            found = self._call("ls", self._path(folder), detail=False)
        except FileNotFoundError:
            return []
        if self._path(folder) in found:
            raise self._is_a_file()
        return [name for path in found if (name := path.rpartition("/")[2])]

    def delete(self, keys: list[str]) -> None:
        for key in keys:
            self._renew(LEASE_SECONDS / 4)
            with suppress(FileNotFoundError):
                self._call("rm_file", self._path(key))

    def _leases(self) -> list[int]:
        return sorted(int(name) for name in self.names(_LEASES) if name.isdigit())

    def _sign(self, content: str, **options: str) -> None:
        self._call("pipe_file", self._path(f"{_LEASES}/{self._lease}"), content.encode(), **options)

    def _created(self) -> bool:
        try:
            self._sign(self._holder, mode="create")
        except FileExistsError:
            return False
        return True

    def _renew(self, older_than: float) -> None:
        """Make sure of the lease. This goes by the wall clock, which keeps running while a laptop sleeps."""
        with self._renewing:
            while not 0 <= time.time() - self._renewed < older_than:
                started = time.time()
                self._sign(f"{self._holder}\n{started!r}")
                if self._leases()[-1:] != [self._lease]:
                    raise OSError(f"another run took over {self.name} while this one was out of touch")
                self._renewed, older_than = started, LEASE_SECONDS / 2

    def _keep_renewing(self, stop: threading.Event) -> None:
        while not stop.wait(LEASE_SECONDS / 10):
            with suppress(OSError):  # the next write meets the same error, and reports it
                self._renew(0)

    def _holder_of(self, lease: int) -> InputError:
        content = (self.read(f"{_LEASES}/{lease}") or b"another run").decode(errors="replace")
        return self._busy(content.partition("\n")[0])

    def _acquire(self) -> None:
        *_, last = earlier = self._leases() or [0]
        key = f"{_LEASES}/{last}"
        seen = self.read(key)
        deadline = time.monotonic() + LEASE_SECONDS
        while seen and time.monotonic() < deadline:
            time.sleep(LEASE_SECONDS / 40)
            if (now := self.read(key)) and now != seen:
                raise self._holder_of(last)
            seen = now
        self._holder, self._lease = this_process(), last + 1
        if not self._created():
            raise self._holder_of(self._lease)
        if self._created():
            self._sign("")
            raise InputError(f"the server of {self.name} ignores conditional writes, so it cannot lock a store.")
        highest = self._leases()[-1]
        if highest != self._lease or self.read(key) not in (None, b"", seen):
            self._call("rm_file", self._path(f"{_LEASES}/{self._lease}"))
            raise self._holder_of(last if highest == self._lease else highest)
        self.delete([f"{_LEASES}/{lease}" for lease in earlier])

    @contextmanager
    def locked(self) -> Iterator[None]:
        self._acquire()
        stop = threading.Event()
        renewer = threading.Thread(target=self._keep_renewing, args=[stop], daemon=True)
        renewer.start()
        try:
            yield
        finally:
            stop.set()
            renewer.join()
            with suppress(OSError):  # then it lapses
                self._sign("")
