"""Waiting at the start, and `analyze`, beside another version's.

python benchmarks/start.py OTHER_CHECKOUT/pipeline

The other version must be importable in this environment. `analyze` needs data/mnist/.
"""

import os
import sys
import tempfile
from pathlib import Path
from statistics import median
from unittest.mock import patch

from measure import HERE, compile_package, duration, machine, process, sweep, table

ONE_CELL = """
import statistics, tempfile, timeit, gramsweep
def run():
    with tempfile.TemporaryDirectory() as folder:
        gramsweep.run({"grid": {"d": 5, "m": 50, "n": 200}}, folder + "/store")
print(statistics.median(timeit.repeat(run, number=1, repeat=9)))
"""


def cold(measure):
    with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, NUMBA_CACHE_DIR=cache):
        return measure().seconds


def first_gram_limit():
    return cold(lambda: process("-c", "import gramsweep; gramsweep.gram_limit([[1, 0], [0, 1], [1, 1]])"))


def analyze():
    digits = HERE.parent / "data/mnist/t10k-images-idx3-ubyte.gz"
    process("-m", "gramsweep", "analyze", digits, "--rows", 3100)  # which compiles
    return process("-m", "gramsweep", "analyze", digits).seconds


CASES = {  # with how often each is run
    "the first `gram_limit`, with an empty cache": (first_gram_limit, 3),
    "the first `quickstart`, with an empty cache": (lambda: cold(lambda: sweep("quickstart")), 3),
    "a one-cell `gramsweep.run`, in a warm interpreter": (lambda: float(process("-c", ONE_CELL).stdout), 1),
    "`analyze` on the 10,000 MNIST test digits": (analyze, 1),
}


def row(label, measure, runs):
    ours = median(measure() for _ in range(runs))
    with patch.dict(os.environ, PYTHONPATH=os.pathsep.join(sys.argv[1:])):
        theirs = median(measure() for _ in range(runs))
    return [label, duration(ours), duration(theirs), f"{theirs / ours:.1f}×"]


if __name__ == "__main__":
    compile_package()
    compile_package(Path(sys.argv[1]))
    print(machine())
    table(["What", "This version", "The other", "Ratio"], (row(label, *case) for label, case in CASES.items()))
