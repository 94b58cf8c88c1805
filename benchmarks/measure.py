"""Timing calls and whole processes, with their peak memory. Linux only."""

import compileall
import contextlib
import ctypes
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
import threadpoolctl
from llvmlite.binding import get_host_cpu_name

HERE = Path(__file__).parent


class Measured(NamedTuple):
    seconds: float
    peak: float  # bytes
    stdout: str
    total: float  # the sum of every process's peak


def machine() -> str:
    """The CPU, and the kernel that NumPy's BLAS chose for it."""
    blas = threadpoolctl.threadpool_info()[0]
    return f"{psutil.cpu_count()} cores of {get_host_cpu_name()}; BLAS kernel {blas.get('architecture')}."


def compile_package(folder: Path = HERE.parent / "pipeline") -> None:
    """Give gramsweep the bytecode that pip writes on installing it. A checkout may have none."""
    compileall.compile_dir(folder, quiet=1)


def _peak(process: psutil.Process) -> float:
    """Linux's high-water mark of resident memory."""
    with contextlib.suppress(OSError, IndexError):
        return 1024 * float(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0])
    return 0.0


def process(*command: object) -> Measured:
    """Run Python with these arguments."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err, ThreadPoolExecutor(1) as waiter:
        started, peaks = time.perf_counter(), {0: 0.0}
        child = subprocess.Popen([sys.executable, *map(str, command)], stdout=out, stderr=err)
        ended = waiter.submit(child.wait)  # which returns at once, where a wait with a time-out would poll
        while not wait([ended], 0.1 if time.perf_counter() < started + 5 else 0.3).done:
            with contextlib.suppress(psutil.Error):
                root = psutil.Process(child.pid)
                for member in root, *root.children(recursive=True):
                    peaks[member.pid] = max(peaks.get(member.pid, 0.0), _peak(member))
        seconds, code = time.perf_counter() - started, child.wait()
        out.seek(0), err.seek(0)
        if code:
            raise RuntimeError(err.read())
        return Measured(seconds, max(peaks.values()), out.read(), sum(peaks.values()))


def sweep(*arguments: object, command: str = "run") -> Measured:
    """Run gramsweep into a new store."""
    with tempfile.TemporaryDirectory() as folder:
        return process("-m", "gramsweep", command, *arguments, "--store", Path(folder) / "store.zarr")


class Called(NamedTuple):
    seconds: float
    peak: float  # bytes more than the process held before
    value: Any


def call(function: Callable[[], Any], patience: float = 0.4) -> Called:
    """The best of as many calls as fit in `patience` seconds, and the memory that the first took."""
    time.sleep(0.1)  # BLAS's idle threads spin for a while
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before, times = _peak(psutil.Process()), []
    while sum(times) < patience or (len(times) < 2 and times[0] < 1.5):  # the first call may import or compile
        started = time.perf_counter()
        value = function()
        times.append(time.perf_counter() - started)
        if len(times) == 1:
            peak = _peak(psutil.Process()) - before
    return Called(min(times), peak, value)


def product_rate(size: int = 3000) -> float:
    """Operations a second in a float64 matrix product, on as many threads as BLAS now has."""
    A = np.random.default_rng(0).random((size, size))
    return 2 * size**3 / call(lambda: A @ A, 3).seconds


def duration(seconds: float) -> str:
    value, unit = (seconds, "s") if seconds >= 0.9995 else (1000 * seconds, "ms")
    return f"{value:.3g} {unit}"


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"


def table(header: list[str], rows: Iterable[list[object]]) -> None:
    for row in chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
