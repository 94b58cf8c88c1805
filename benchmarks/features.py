"""The sections of compare.py that time calls in this process, each beside plain NumPy or SciPy."""

import runpy
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors.numpy import load_file
from threadpoolctl import threadpool_limits

import gramsweep
import plain
from gramsweep.devices.cpu.cores import blas_threads
from gramsweep.laws.inputs import INPUT_LAWS
from gramsweep.laws.law import Size
from gramsweep.laws.weights import LAWS
from gramsweep.model.model import Model
from gramsweep.quantities.cell import Cell
from gramsweep.quantities.family import Family, Network
from gramsweep.quantities.problem import Problem
from gramsweep.quantities.registry import DEFAULT, stored
from gramsweep.readers import read_rows
from gramsweep.schedule.costs import costly_steps
from measure import call, duration, megabytes, table

FORMATS = runpy.run_path(Path(__file__).parents[1] / "tests/support/formats.py")["FORMATS"]
SMALL, LARGE = Size(7, 211, 997), Size(23, 2311, 20_011)
COLUMNS = ["gramsweep", "NumPy", "Ratio", "Floor"]
PROBLEM = Problem(dict(LAWS))


def error(found, expected):
    """The largest difference, over the largest expected value."""
    if expected is None or np.shape(found) != np.shape(expected):
        return "–"
    return f"{np.abs(np.subtract(found, expected)).max() / (np.abs(expected).max() or 1):.0e}"


def beside(ours, theirs, floor):
    twin = [duration(theirs.seconds), f"{theirs.seconds / ours.seconds:.1f}×"] if theirs else ["–", "–"]
    return [duration(ours.seconds), *twin, duration(floor) if floor else "–"]


def both_sizes(label, measure):
    """A row from `measure(size)`, which gives our call, NumPy's and the floor. Peak and error are the large's."""
    small, (ours, theirs, floor) = measure(SMALL), measure(LARGE)
    exactness = error(ours.value, theirs and theirs.value)
    return [label, *beside(*small)[::2], *beside(ours, theirs, floor), megabytes(ours.peak), exactness]


def both_table(first, rows):
    print(f"(d, m, n) is {SMALL[:3]} when small and {LARGE[:3]} when large.\n")
    table([first, "Small", "Ratio", "Large", *COLUMNS[1:], "Peak", "Error"], rows)


def evaluate(names, size):
    """One cell from its seed, as a worker computes it. Returns the first quantity."""
    network = Network.alone(Family(PROBLEM, "sphere", size.d, 0, size.m, {}), size.model, "uniform", size.n)
    return Cell.of(network, size.m).values(names)[0][names[0]]


def steps(names, degree=1):
    return frozenset(
        step.name for step in costly_steps(tuple(names), PROBLEM.facts("sphere", "uniform", Model(degree=degree)))
    )


def measure_cell(names, twins, size, **changes):
    size = size._replace(**changes)
    source = PROBLEM.source("sphere", size.d, 0)
    X, W = source.points(size.m), LAWS["uniform"].draw(source, 0, size.n)

    def theirs():
        cell = plain.Cell(X, W, size.degree)
        return [getattr(cell, name)() for name in twins][0]  # noqa: RUF015

    floor = plain.floor(steps(names, size.degree), size.d, size.m, size.n, size.degree)
    return call(partial(evaluate, names, size)), call(theirs) if twins else None, floor


def quantities():
    """One core. Quantities that take the same costly steps share a row, and are computed together."""
    groups = {}
    for name, quantity in stored().items():
        if quantity.group != "training":
            groups.setdefault(steps([name]), []).append(name)
    rows = {}
    for names in groups.values():
        label = f"`{names[0]}`" + f" and {len(names) - 1} more" * (len(names) > 1)
        rows[label] = partial(measure_cell, names, names[:1] * hasattr(plain.Cell, names[0]))
    default = partial(measure_cell, DEFAULT, ["eigenvalues", "eigenvalues_limit", "deviation"])
    rows |= {f"the default five, degree {degree}": partial(default, model=Model(degree=degree)) for degree in (1, 2, 3)}
    rows["`eigenvalues` at n = 20"] = partial(measure_cell, ["eigenvalues"], ["eigenvalues"], n=20)
    rows['`"all"`'] = partial(measure_cell, list(stored()), ["everything"])
    with threadpool_limits(1):
        both_table("Quantities", (both_sizes(*row) for row in rows.items()))


def distributions():
    """One core: making W, for orthant inputs. `diverse` takes a tenth as many units."""
    problem = Problem(dict(LAWS), INPUT_LAWS)

    def measure(name, size):
        law, source = LAWS[name], problem.source("orthant", size.d, 0)
        if law.axes:
            return call(lambda: law.draw(source, size._replace(n=size.n // 10))), None, 0
        theirs = call(lambda: plain.weights(name, np.random.default_rng(0), size.n, size.d))
        draws = call(lambda: np.random.default_rng(0).standard_normal((size.n // (1 + (name == "antipodal")), size.d)))
        return call(lambda: law.draw(source, 0, size.n)), theirs._replace(value=None), draws.seconds

    with threadpool_limits(1):
        both_table("Distribution", (both_sizes(f"`{name}`", partial(measure, name)) for name in LAWS))


def array_cases():
    rng = np.random.default_rng(0)

    def rows(count, d):
        return plain.unit(rng.standard_normal((count, d)))

    small = [(d, m, n, 1) for m in (200, 500) for d, n in [(3, 10), (10, 200), (784, 200), (784, 5000), (5, 50_000)]]
    large = [(50, 3001, 30, 1), (11, 3001, 50_001, 1), (784, 3001, 20_001, 1), (11, 2001, 10_001, 2)]
    higher = [(10, 200, 200, 2), (10, 500, 200, 2), (300, 200, 3000, 3), (300, 500, 3000, 3), (300, 2001, 3000, 3)]
    for d, m, n, degree in small + large + higher:
        X, W = rows(m, d), rows(n, d)
        floor = plain.floor({"cosines", "counts"}, d, m, n, degree)
        yield "gram", f"{d}, {m}, {n}", degree, gramsweep.gram, plain.gram, (X, W, degree), floor
    for d, m, degree in (
        (3, 200, 1),
        (784, 200, 1),
        (784, 500, 1),
        (11, 5001, 1),
        (784, 5001, 1),
        (11, 200, 2),
        (11, 5001, 3),
    ):
        floor = plain.floor({"cosines", "G_unit"}, d, m, 0, degree)
        yield "gram_limit", f"{d}, {m}, –", degree, gramsweep.gram_limit, plain.gram_limit, (rows(m, d), degree), floor
    for d, n in (3, 200), (784, 200), (784, 500), (5, 30_001), (100, 20_001), (784, 10_001):
        twins = gramsweep.l2_discrepancy, plain.baseline.l2_discrepancy
        yield "l2_discrepancy", f"{d}, –, {n}", 1, *twins, (rows(n, d),), plain.floor({"pairs"}, d, 0, n)
    for d, m, n, *_ in SMALL, LARGE:
        twins = lambda X, W: gramsweep.analyze(X, W, trials=0), lambda X, W: plain.Cell(X, W, 1).everything()
        work = {"cosines", "counts", "G_unit", "eigenvalues", "eigenvalues_limit", "whitened_lambda_min", "pairs"}
        yield "analyze", f"{d}, {m}, {n}", 1, *twins, (rows(m, d), rows(n, d)), plain.floor(work, d, m, n)


def arrays():
    """All cores."""

    def row(name, sizes, degree, ours, theirs, arguments, floor):
        ours, theirs = call(partial(ours, *arguments)), call(partial(theirs, *arguments))
        timings = beside(ours, theirs, floor / blas_threads())
        return [f"`{name}`", sizes, degree, *timings, megabytes(ours.peak), error(ours.value, theirs.value)]

    table(["Function", "d, m, n", "Degree", *COLUMNS, "Peak", "Error"], (row(*case) for case in array_cases()))


LOADERS = {
    "X.npy": np.load,
    "X.npz": lambda path: np.load(path)["arr_0"],
    "X-idx": lambda path: np.fromfile(path, np.uint8, offset=12).reshape(-1, 784),
    "X.safetensors": lambda path: load_file(path)["X"],
    "X.parquet": lambda path: pd.read_parquet(path).to_numpy(),
    "X.csv": lambda path: np.loadtxt(path, delimiter=",", skiprows=1)[:, 1:],
    "X.tsv": partial(np.loadtxt, delimiter="\t"),
    "X-commas.csv": lambda path: pd.read_csv(path, sep=";", decimal=",").to_numpy(),
    "X.txt": np.loadtxt,
}


def reading():
    """Bytes like MNIST's in 784 columns, beside the usual loader. The floor is reading the file's bytes."""
    rng = np.random.default_rng(0)
    pixels = rng.integers(256, size=(30_000, 784), dtype=np.uint8) * (rng.random((30_000, 784), np.float32) < 0.2)

    def row(path):
        measured = []
        for count in 200, len(pixels):
            FORMATS[path.name](str(path), pixels[:count])
            ours, theirs = call(partial(read_rows, path)), call(partial(LOADERS[path.name], path))
            measured.append(beside(ours, theirs, call(path.read_bytes).seconds))
        return [
            f"`{path.name}`",
            *measured[0][::2],
            *measured[1],
            megabytes(ours.peak),
            error(ours.value, pixels * 1.0),
        ]

    with tempfile.TemporaryDirectory() as folder:
        header = ["File", "200 rows", "Ratio", "30,000 rows", "Loader", "Ratio", "Floor", "Peak", "Error"]
        table(header, (row(Path(folder, name)) for name in FORMATS))
