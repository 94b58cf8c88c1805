"""Time gramsweep against careful NumPy, one after the other, and print the tables of docs/speed.md.

python benchmarks/compare.py [SECTION]...

All of it takes about half an hour on two cores. The MNIST sweep needs data/mnist/.
"""

import json
import re
import sys
import tempfile
import tomllib
from functools import cache, partial
from pathlib import Path
from statistics import median

import numpy as np
import xarray as xr
from dask.system import CPU_COUNT

import features
import gramsweep
import plain
from gramsweep.readers import read_rows
from measure import HERE, call, compile_package, duration, machine, megabytes, process, sweep, table

SCRATCH = tempfile.TemporaryDirectory()
FOLDER = Path(SCRATCH.name)
TARGETS = [HERE / f"{name}.toml" for name in ("table2", "grid", "small-cells")]


def written(name, d, m, n, trials, quantities=("lambda_min",), inputs='"sphere"'):
    """A sweep file that baseline.py reads too."""
    grid = {"d": d, "m": m, "n": n, "distribution": ["uniform"], "trials": trials}
    lines = [f"inputs = {inputs}", f"quantities = {json.dumps(quantities)}", "[grid]"]
    lines += [f"{key} = {json.dumps(value)}" for key, value in grid.items()]
    (path := FOLDER / f"{name}.toml").write_text("\n".join(lines))
    return path


@cache
def run(file):
    """gramsweep's whole process on all cores, with the store and what `plan` foresaw."""
    store = FOLDER / f"{file.stem}.zarr"
    planned = process("-m", "gramsweep", "plan", file, "--store", store).stdout
    return process("-m", "gramsweep", "run", file, "--store", store), store, planned


def error(store):
    """Of the last cell's lambda_min, against plain NumPy on the same X and W, over lambda_max."""
    cell = xr.open_zarr(store).isel(d=-1, m=-1, n=-1, distribution=-1, trial=-1)
    X, W = gramsweep.draw(store, **{axis: cell[axis].item() for axis in ("d", "m", "n", "distribution", "trial")})
    values = np.linalg.eigvalsh(plain.gram(X, W))
    return f"{abs(float(cell.lambda_min) - values[0]) / values[-1]:.0e}"


def floor(file):
    """Counts and pairs are taken once for each d and trial, at the largest sizes."""
    spec = tomllib.loads(file.read_text())
    grid, names, total = spec["grid"], set(spec["quantities"]), 0.0
    shared = {"cosines", "counts", *["pairs"] * ("l2_discrepancy" in names)}
    for d in grid["d"]:
        total += plain.floor(shared, d, max(grid["m"]), max(grid["n"]))
        total += sum(plain.floor({"eigenvalues_limit"}, d, m, 0) for m in grid["m"] if "eigenvalues_limit" in names)
        sizes = grid["m"] if "eigenvalues" in names else [max(grid["m"])]
        each = sum(plain.floor({"eigenvalues" if "eigenvalues" in names else "lambda_min"}, d, m, 0) for m in sizes)
        total += each * len(grid["n"]) * len(grid["distribution"])
    return total * grid["trials"] / CPU_COUNT


def against_baseline(files):
    def row(file):
        theirs, (ours, store, planned) = process(HERE / "baseline.py", file), run(file)
        memory = float(re.search(r"peak memory +([\d.]+)", planned)[1]) * 1e9
        foreseen = [megabytes(memory), re.search(r"rough time +(.*)", planned)[1]]
        return [file.stem, *features.beside(ours, theirs, floor(file)), megabytes(ours.peak), error(store), *foreseen]

    table(["Sweep", *features.COLUMNS, "Peak", "Error", "`plan`'s peak", "`plan`'s time"], map(row, files))


def targets():
    against_baseline(TARGETS)


def wide():
    """Sizes that nothing was tuned to."""
    np.save(FOLDER / "mnist.npy", read_rows(HERE.parent / "data/mnist/train-images-idx3-ubyte.gz")[:2711])
    mnist = f'{{ path = "{FOLDER / "mnist.npy"}" }}'
    files = [written(f"d={d}", [d], [2711], [70_001], 6) for d in (3, 13, 30)]
    against_baseline([*files, written("MNIST", [784], [2711], [70_001], 4, inputs=mnist)])


def narrow():
    """Sweeps in which counting saves nothing: the hardest in which to beat the baseline."""
    spectra = ["eigenvalues", "lambda_min"]
    files = [written(f"spectra, m={m}", [50], [m], [101], trials, spectra) for m, trials in [(301, 5000), (1801, 50)]]
    files += [written("spectra, m=4801", [50], [4801], [101], 2, spectra)]
    files += [written("tiny cells", [3, 5], [4, 7, 11, 17], [3, 9, 27, 81], 12_000)]
    against_baseline([*files, written("lone cells", [6], [41], [31], 60_000)])


THREADED = """
import sys, distributed, gramsweep
with distributed.Client(n_workers=1, threads_per_worker=2, dashboard_address=None) as client:
    gramsweep.run(sys.argv[1], sys.argv[2], client)
"""


def workers():
    """One worker, two, and one of two threads. Start-up, which a one-cell sweep measures, is taken off each."""
    script = FOLDER / "threaded.py"
    script.write_text(f"if __name__ == '__main__':\n    exec({THREADED!r})")

    def times(file):
        threaded = process(script, file, tempfile.mkdtemp(dir=FOLDER) + "/store")
        return np.array([sweep(file, "--workers", 1).seconds, sweep(file, "--workers", 2).seconds, threaded.seconds])

    start = np.median([times(written("start", [3], [20], [20], 1)) for _ in range(3)], axis=0)

    def row(file):
        one, two, threads = times(file) - start
        return [
            file.stem,
            duration(one),
            duration(two),
            f"{one / two:.2f}×",
            duration(threads),
            f"{one / threads:.2f}×",
        ]

    header = ["Sweep", "One worker", "Two workers", "Ratio", "Two threads", "Ratio"]
    table(header, map(row, [*TARGETS, HERE / "one-cell.toml"]))


PLOT = """
import sys, matplotlib.pyplot as plt, xarray
xarray.open_zarr(sys.argv[1]).lambda_min.median("trial").squeeze().plot(col="d")
plt.savefig(sys.argv[2])
"""


def commands():
    """Whole processes, on a store of one cell and on small-cells' 120,000. The median of five, or a single long one."""
    small = written("one", [3], [20], [20], 1)
    stores = {file: run(file)[1] for file in (small, TARGETS[2])}

    def row(label, command):
        cells = []
        for file, store in stores.items():
            runs = [process(*command(file, store, 0))]
            runs += [process(*command(file, store, i)) for i in range(1, 5) if runs[0].seconds < 8]
            cells.append(duration(median(run.seconds for run in runs)))
        return [label, *cells, megabytes(runs[0].peak)]

    def cli(*words):
        return "-m", "gramsweep", *words

    def python(file, store):
        return "-c", f"import gramsweep; gramsweep.run({str(file)!r}, {str(store)!r})"

    rows = {
        "`--help`": lambda file, store, i: cli("--help"),
        "`plan`": lambda file, store, i: cli("plan", file, "--store", FOLDER / "unmade"),
        "`status`": lambda file, store, i: cli("status", store),
        "`run`": lambda file, store, i: cli("run", file, "--store", f"{store}.cli{i}"),
        "`gramsweep.run`": lambda file, store, i: python(file, f"{store}.python{i}"),
        "`run`, with nothing to do": lambda file, store, i: cli("run", file, "--store", store),
        "`gramsweep.run`, with nothing to do": lambda file, store, i: python(file, store),
        "`report`": lambda file, store, i: cli("report", store, "--out", f"{store}.report{i}"),
        "`run`, to add one m": lambda file, store, i: cli("run", file, "--store", store, f"--set=grid.m={2 + i}"),
    }
    table(["Command", "One cell", "120,000 cells", "Peak"], (row(*item) for item in rows.items()))
    plot = process("-c", PLOT, stores[TARGETS[2]], FOLDER / "plot.png")
    print(f"\nOne figure of the large store, by xarray and matplotlib alone: {duration(plot.seconds)}.")
    for d, m, n, *_ in features.SMALL, features.LARGE:
        X, W = (np.random.default_rng(rows).standard_normal((rows, d)) for rows in (m, n))
        np.save(FOLDER / "X.npy", X), np.save(FOLDER / "W.npy", W)
        taken = process(*cli("analyze", FOLDER / "X.npy", FOLDER / "W.npy"))
        called = call(partial(gramsweep.analyze, X, W))
        print(f"`analyze` at m = {m}: {duration(taken.seconds)} as a command, {duration(called.seconds)} as a call.")


CALLS = features.quantities, features.distributions, features.arrays, features.reading
SECTIONS = {section.__name__: section for section in (targets, wide, narrow, workers, commands, *CALLS)}

if __name__ == "__main__":
    compile_package()
    sweep("quickstart")  # compile, so that the timings are of cached code
    print(machine())
    products, popcounts = plain.rates()
    print(
        f"One core: {products / 1e9:.0f} × 10⁹ float64 operations and {popcounts / 1e9:.1f} × 10⁹ popcounts a second."
    )
    for name in sys.argv[1:] or SECTIONS:
        print(f"\n## {name}\n")
        SECTIONS[name]()
