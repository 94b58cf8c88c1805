"""A sampler that makes a small sweep last, and notes when each of its cells was computed."""

import os
import time
from pathlib import Path


def draw(rng, n, d):
    W = rng.standard_normal((n, d))
    if Path("pace").exists():
        time.sleep(float(Path("pace").read_text() or 0))
        with open("calls", "a") as calls:
            calls.write(f"{time.time()} {os.getpid()} {n}:{W[0, 0]}\n")
    return W
