"""Time a report, and reading a matrix of 784 columns in every format: python benchmarks/answers.py [--store S]"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

import measure
from formats import FORMATS
from gramsweep.readers import read_rows


def report(store: str | None, folder: Path) -> None:
    if store is None:
        store = str(folder / "small-cells.zarr")
        measure.process("-m", "gramsweep", "run", measure.HERE / "small-cells.toml", "--store", store)
    taken = measure.process("-m", "gramsweep", "report", store, "--out", folder / "report")
    measure.table(
        ["report of", "seconds", "peak MB"], [[Path(store).name, f"{taken.seconds:.1f}", f"{taken.peak / 1e6:.0f}"]]
    )


def reading(rows: int, folder: Path) -> None:
    """Bytes like MNIST's, of which four in five are zero. Linear reading takes as long per MB at every size."""
    rng = np.random.default_rng(0)
    pixels = rng.integers(256, size=(rows, 784), dtype=np.uint8) * (rng.random((rows, 784), np.float32) < 0.2)
    counts, lines = [rows // 4, rows // 2, rows], []
    for name, save in FORMATS.items():
        path, cells = str(folder / name), []
        for count in counts:
            save(path, pixels[:count])
            started = time.perf_counter()
            found = read_rows(path)
            cells.append(f"{time.perf_counter() - started:.3f} s")
            if not np.array_equal(found, pixels[:count]):
                raise RuntimeError(f"{name} was misread")
        lines.append([name, f"{Path(path).stat().st_size / 1e6:.0f}", *cells])
    measure.table(["file", "MB at full size", *(f"{count:,} rows" for count in counts)], lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", help="default: run small-cells.toml, which has 120,000 cells")
    parser.add_argument("--rows", type=int, default=60_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        report(arguments.store, Path(scratch))
        print()
        reading(arguments.rows, Path(scratch))
