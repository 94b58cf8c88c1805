"""How much memory this process may use: the machine's, or less in a container or a batch job.

Dask's answer is slow to import, and misses a batch job's limit, which is on an inner control group.
"""

import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

# For each version of Linux's control groups: its name in a process's list, its folder, and its limits.
_VERSIONS = (
    ("memory", "memory", ("memory.limit_in_bytes",)),
    ("", "", ("memory.max", "memory.high")),
)


def group_limits(listing: str, root: Path) -> list[int]:
    """Those of a process's control groups, and of every group around them."""
    limits = []
    for line in listing.splitlines():
        _, names, path = line.split(":", 2)
        for name, folder, files in _VERSIONS:
            for group in (Path(path), *Path(path).parents) if name in names.split(",") else ():
                for file in files:
                    with suppress(OSError, ValueError):  # it is hidden, or says "max"
                        limits.append(int((root / folder / group.relative_to("/") / file).read_text()))
    return limits


@cache
def memory_limit() -> int:
    """In bytes."""
    limits = [psutil.virtual_memory().total]
    if sys.platform == "linux":
        with suppress(OSError):
            limits += group_limits(Path("/proc/self/cgroup").read_text(), Path("/sys/fs/cgroup"))
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_RSS)[1])
    return min(limit for limit in limits if limit > 0)
