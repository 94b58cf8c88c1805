"""Running a slow sweep in a folder of its own, to interrupt it and judge what is left."""

import math
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import xarray as xr

SWEEP = """quantities = ["eigenvalues", "lambda_min", "lambda_min_limit"]
[grid]
d = [3, 4]
m = [8, 12]
n = [20, 60]
distribution = ["uniform", "paced"]
[distributions.paced]
sampler = "paced:draw"
"""
AGREE = 1e-12 * 12  # floats agree across splits to 1e-12 of the largest eigenvalue, which is about m


def until(condition, seconds=120):
    """Wait for a condition, and return it."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s")
        time.sleep(0.02)
    return found


def alive(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


class Drill:
    def __init__(self, folder, store=None):
        self.folder = Path(folder).absolute()
        self.store = store or str(self.folder / "drill.zarr")
        (self.folder / "drill.toml").write_text(SWEEP)
        (self.folder / "calls").touch()
        shutil.copy(Path(__file__).with_name("paced.py"), self.folder)

    def pace(self, seconds):
        (self.folder / "pace").write_text(str(seconds))

    def calls(self):
        """When each W was drawn, by which process, and which W."""
        lines = (self.folder / "calls").read_text().split("\n")[:-1]
        return [(float(when), int(pid), which) for when, pid, which in map(str.split, lines)]

    @contextmanager
    def python(self, *arguments, log="log", **options):
        """A process that ends with the block, as do its children."""
        with open(self.folder / log, "w") as file:
            command = [sys.executable, *map(str, arguments)]
            child = psutil.Popen(command, cwd=self.folder, stdout=file, stderr=subprocess.STDOUT, **options)
            try:
                yield child
            finally:
                for process in [*child.children(recursive=True), child] if child.poll() is None else []:
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
                child.communicate()

    def start(self, *flags, store=None, log="log", **grid):
        changes = [f"--set=grid.{key}={value}" for key, value in grid.items()]
        command = "-m", "gramsweep", "run", "drill.toml", "--store", store or self.store, *flags, *changes
        return self.python(*command, log=log, start_new_session=True)

    def output(self, log="log"):
        return (self.folder / log).read_text()

    def run(self, *flags, **grid):
        """Run to the end, and return the exit code and all that was printed."""
        with self.start(*flags, log="run.log", **grid) as driver:
            return driver.wait(900), self.output("run.log")

    def working(self, driver, calls=1):
        """Wait until a run has drawn this many more W."""
        wanted = len(self.calls()) + calls
        until(lambda: len(self.calls()) >= wanted or driver.poll() is not None)
        assert driver.poll() is None, self.output()

    def seen(self, store=None):
        return xr.open_zarr(store or self.store, chunks=None).load()

    def uninterrupted(self, **grid):
        (self.folder / "pace").unlink(missing_ok=True)
        store = str(self.folder / "whole.zarr")
        code, output = self.run(store=store, **grid)
        assert code == 0, output
        return self.seen(store)


def assert_right_or_nan(seen, whole):
    """Each value is that of its labels in a finished dataset, and no done cell lacks one."""
    whole = whole.sel({dim: seen[dim] for dim in seen.dims})
    assert (seen.status != 2).all()
    for name in set(seen.data_vars) - {"status"}:
        missing = seen[name].isnull() & ((seen.status == 0) | whole[name].isnull())
        assert (missing | (abs(seen[name] - whole[name]) <= AGREE)).all(), name


def assert_same(seen, whole):
    xr.testing.assert_allclose(seen, whole, rtol=0, atol=AGREE)


def oldest_redone(calls, stops):
    """The longest that a cell had been finished when it was lost. `stops` has when each worker's run or life ended."""
    ages = [(which, stops.get(pid, math.inf) - when) for when, pid, which in calls]
    final = {which: i for i, (which, _) in enumerate(ages)}
    return max((age for i, (which, age) in enumerate(ages) if i < final[which]), default=0.0)
