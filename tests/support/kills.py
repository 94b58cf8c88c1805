"""Kill a growing sweep's driver or a worker at random moments, and check the store after each.

python tests/support/kills.py [KILLS] [SEED]
"""

import random
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from drill import Drill, alive, assert_right_or_nan, assert_same, oldest_redone, until


def workers(driver):
    """They are the children of its fork server."""
    return [worker for child in driver.children() for worker in child.children()]


def main(folder, count, seed, longest=8.0):
    """Half the driver's kills fall just after it takes the lock, where it creates or extends the store."""
    drill, rng = Drill(folder), random.Random(seed)
    holder = Path(drill.store, "_gramsweep", "holder")
    grid, stops, views = {"n": [20, 60], "trials": 40}, {}, []
    tally = {"kills": 0, "of the driver": 0, "extensions": 0}
    drill.pace(0.1)

    def kill(victim):
        family = [victim, *victim.children(recursive=True)]
        victim.kill()
        stops.update(dict.fromkeys((process.pid for process in family), time.time()))
        tally["kills"] += 1
        tally["of the driver"] += victim is driver
        until(lambda: not alive(family))  # nothing is left running
        if Path(drill.store, "zarr.json").exists():
            views.append(drill.seen())

    while tally["kills"] < count:
        with drill.start("--workers=2", **grid) as driver, suppress(psutil.NoSuchProcess):
            early = rng.random() < 0.5
            until(lambda: driver.poll() is not None or (holder.exists() and f" {driver.pid}," in _text(holder)))
            if not early:
                before = len(drill.calls())
                until(lambda before=before: driver.poll() is not None or len(drill.calls()) > before)
                for _ in range(rng.randrange(4)):
                    time.sleep(rng.uniform(0, longest / 3))
                    if tally["kills"] < count - 1 and (victims := alive(workers(driver))):
                        kill(rng.choice(victims))
            time.sleep(rng.uniform(0, 0.4 if early else longest))
            if driver.poll() is None:
                kill(driver)
            else:
                assert driver.returncode == 0, drill.output()
        if driver.returncode == 0 or rng.random() < 0.6:
            grid = {"n": [*grid["n"], rng.randrange(10, 70)][:12], "trials": grid["trials"] + 2}
            tally["extensions"] += 1

    drill.pace(0)
    code, output = drill.run(**grid)
    assert code == 0, output
    calls, whole = drill.calls(), drill.uninterrupted(**grid)
    for view in views:
        assert_right_or_nan(view, whole)
    assert_same(drill.seen(), whole)
    return tally | {
        "views checked": len(views),
        "views partly done": sum(0 < view.status.mean().item() < 1 for view in views),
        "cells": whole.status.size,
        "oldest finished cell redone, s": round(oldest_redone(calls, stops), 1),
    }


def _text(path):
    with suppress(FileNotFoundError):
        return path.read_text()
    return ""


if __name__ == "__main__":
    count, seed = [*map(int, sys.argv[1:]), *(100, 0)[len(sys.argv) - 1 :]]
    with tempfile.TemporaryDirectory() as scratch:
        for name, value in main(scratch, count, seed).items():
            print(f"{name}: {value}")
    print("every view held right values or NaN, and the final store equals an uninterrupted run's")
