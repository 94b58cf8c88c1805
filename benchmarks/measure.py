"""Timing whole processes, with the peak memory of the largest among them and their children."""

import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

HERE = Path(__file__).parent


class Measured(NamedTuple):
    seconds: float
    peak: float  # bytes
    stdout: str
    total: float  # the sum of every process's peak


def _peak(process: psutil.Process) -> float:
    """Linux's high-water mark of resident memory."""
    with contextlib.suppress(OSError, IndexError):
        return 1024 * float(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0])
    return 0.0


def process(*command: object) -> Measured:
    """Run Python with these arguments."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        started, peaks = time.perf_counter(), {0: 0.0}
        child = subprocess.Popen([sys.executable, *map(str, command)], stdout=out, stderr=err)
        while True:
            try:
                code = child.wait(0.5)
                break
            except subprocess.TimeoutExpired:
                with contextlib.suppress(psutil.Error):
                    root = psutil.Process(child.pid)
                    for member in root, *root.children(recursive=True):
                        peaks[member.pid] = max(peaks.get(member.pid, 0.0), _peak(member))
        seconds = time.perf_counter() - started
        out.seek(0), err.seek(0)
        if code:
            raise RuntimeError(err.read())
        return Measured(seconds, max(peaks.values()), out.read(), sum(peaks.values()))


def sweep(*arguments: object, command: str = "run") -> Measured:
    """Run gramsweep into a new store."""
    with tempfile.TemporaryDirectory() as folder:
        return process("-m", "gramsweep", command, *arguments, "--store", Path(folder) / "store.zarr")


def table(header: list[str], rows: list[list[object]]) -> None:
    for row in header, ["---"] * len(header), *rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
