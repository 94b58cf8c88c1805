"""Time gramsweep against careful NumPy, one after the other, and print Markdown tables.

python benchmarks/compare.py [SECTION]...
"""

import sys
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from measure import HERE, process, sweep, table


def against_baseline(files: list[Path]) -> None:
    rows = []
    for file in files:
        theirs, ours = process(HERE / "baseline.py", file), sweep(file)
        ratio = theirs.seconds / ours.seconds
        rows.append(
            [file.stem, f"{theirs.seconds:.1f} s", f"{ours.seconds:.1f} s", f"{ratio:.1f}×", gigabytes(ours.peak)]
        )
    table(["Sweep", "Baseline", "gramsweep", "Ratio", "Peak per process"], rows)


def gigabytes(size: float) -> str:
    return f"{size / 1e9:.2f} GB"


def table2() -> None:
    against_baseline([HERE / "table2.toml"])


def other_sweeps() -> None:
    against_baseline([HERE / "small-cells.toml", HERE / "grid.toml"])


def one_cell() -> None:
    """One wide cell with 1 GB per worker; the median of three runs each."""
    runs = [[sweep(HERE / "one-cell.toml", "--workers", w, "--memory-limit", "1GB") for w in (1, 2)] for _ in range(3)]
    one, two = (sorted(column)[1] for column in zip(*runs, strict=True))
    row = [f"{one.seconds:.1f} s", f"{two.seconds:.1f} s", f"{one.seconds / two.seconds:.2f}×", gigabytes(two.peak)]
    table(["One worker", "Two workers", "Ratio", "Peak per worker"], [row])


def l2() -> None:
    """L2 at n = 100,000 and d = 5, on one core."""
    import baseline
    import gramsweep

    W, results = baseline.unit(np.random.default_rng(0).standard_normal((100_000, 5))), []
    gramsweep.l2_discrepancy(W[:9])
    with threadpool_limits(1):
        for function in baseline.l2_discrepancy, gramsweep.l2_discrepancy:
            started = time.perf_counter()
            results.append((function(W), time.perf_counter() - started))
    (expected, theirs), (found, ours) = results
    row = [f"{theirs:.1f} s", f"{ours:.1f} s", f"{theirs / ours:.1f}×", f"{abs(found / expected - 1):.0e}"]
    table(["Baseline", "gramsweep", "Ratio", "Relative difference"], [row])


SECTIONS = {section.__name__: section for section in (table2, other_sweeps, one_cell, l2)}

if __name__ == "__main__":
    sweep("quickstart")  # compile, so that the timings are of cached code
    for name in sys.argv[1:] or SECTIONS:
        print(f"\n## {name}\n")
        SECTIONS[name]()
