"""What passes through the driver as a tiled solve gains workers: python benchmarks/teams.py [WORKERS]...

The scheduler and each worker are processes of their own, on loopback. Bytes are the kernel's, by iproute2's `ss`.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path

from distributed import Client

from gramsweep.api.run import dataset_of, load_sweep
from gramsweep.clusters.resources import Resources
from measure import table

M = 16_384  # which gives each of 32 workers four panels
SWEEP = {"quantities": ["bound_certified_limit", "lambda_max_limit"], "grid": {"d": 20, "m": M}}
HEADER = ["Workers", "Steps", "Tasks a step", "Calls a step", "Driver", "Scheduler", "Busiest worker", "Time"]


@contextmanager
def cluster(prefixes, host="127.0.0.1"):
    """Each prefix is the start of one worker's command, such as `ip netns exec NAME`."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        file = Path(folder, "scheduler.json")

        def start(prefix, *words):
            command = [*prefix, sys.executable, "-m", "dask", *words, "--no-dashboard", "--scheduler-file", file]
            child = subprocess.Popen(command, stderr=subprocess.DEVNULL, env=os.environ | {"OMP_NUM_THREADS": "1"})
            stack.callback(child.kill)

        start([], "scheduler", "--host", host, "--port", "0", "--dashboard-address", "127.0.0.1:0")
        for prefix in prefixes:
            start(prefix, "worker", "--nthreads", "1", "--no-nanny", "--memory-limit", "4GB")
        with Client(scheduler_file=str(file), timeout=300) as client:
            client.wait_for_workers(len(prefixes))
            yield client


def traffic():
    """Bytes sent and received on the open connections of each process."""
    found = Counter()
    for connection in subprocess.check_output(["ss", "-tinpOH"], text=True).splitlines():
        if pid := re.search(r"pid=(\d+)", connection):
            found[int(pid[1])] += sum(map(int, re.findall(r"bytes_(?:acked|received):(\d+)", connection)))
    return found


def count_calls(dask_worker):
    """Have a worker count the calls that it makes on its team, by the function's name."""
    from gramsweep.matrix.team import Team

    total, dask_worker.calls = Team.total, Counter()

    def counted(team, function, *arguments, **keywords):
        dask_worker.calls[getattr(function, "__name__", "")] += 1
        return total(team, function, *arguments, **keywords)

    counted.__module__, counted.__qualname__ = total.__module__, total.__qualname__
    Team.total = counted


def solve(client, m=M):
    sweep = load_sweep(SWEEP, False, {"m": m})
    return dataset_of(sweep, Resources(client=client, placement="rounded tiles"), "cpu", False)


def measure(client):
    """A step is one product with the stored tiles."""
    solve(client, 600)  # which loads the kernels
    client.run(count_calls)
    scheduler, workers = client.run_on_scheduler(os.getpid), client.run(os.getpid).values()

    def tasks():
        return client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)

    before, earlier, started = traffic(), tasks(), time.perf_counter()
    found = solve(client)
    seconds, sent, ran = time.perf_counter() - started, traffic() - before, tasks() - earlier
    calls = sum(client.run(lambda dask_worker: dask_worker.calls).values(), Counter())
    steps, sizes = calls["multiply"], (sent[os.getpid()], sent[scheduler], max(sent[pid] for pid in workers))
    row = [len(workers), steps, f"{ran / steps:.2f}", f"{calls.total() / steps:.1f}"]
    print(f"λ = {found.lambda_min_limit.item():.9g} ≥ {found.bound_certified_limit.item():.9g}", file=sys.stderr)
    return [*row, *(f"{size / steps / 1e3:,.0f} kB" for size in sizes), f"{seconds:.0f} s"]


def on_loopback(workers):
    with cluster([[]] * workers) as client:
        return measure(client)


if __name__ == "__main__":
    table(HEADER, map(on_loopback, map(int, sys.argv[1:] or [2, 8, 32])))
