"""Many small cells: the driver's memory, the store's files and loading time, and growth with the trials.

python benchmarks/scale.py [TRIALS]
"""

import sys
import tempfile
import time
from pathlib import Path

import xarray as xr

from measure import HERE, process, table

# The command as it is, followed by the driver's own peak memory in KiB.
DRIVER = """
import atexit, gramsweep.cli
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
gramsweep.cli.main()
"""


def measure(trials):
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "store.zarr")
        run = process("-c", DRIVER, "run", HERE / "small-cells.toml", "--store", store, f"--set=grid.trials={trials}")
        loading = []
        for _ in range(2):  # xarray imports zarr and Dask during a process's first opening
            started = time.perf_counter()
            dataset = xr.open_zarr(store).load()
            loading.append(round(time.perf_counter() - started, 2))
        return {
            "cells done": int((dataset.status == 1).sum()),
            "run, s": round(run.seconds, 1),
            "driver, MB": round(int(run.stdout.split()[-1]) * 1024 / 1e6),
            "files": sum(path.is_file() for path in store.rglob("*")),
            "open and load, s": loading[0],
            "again, s": loading[1],
        }


if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 250
    rows = [measure(trials), measure(10 * trials)]
    table(list(rows[0]), [list(row.values()) for row in rows])
