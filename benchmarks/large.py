"""Matrices on tiles: python benchmarks/large.py [agreement] [small_workers] [mnist] [deep_mnist] [activations]

MNIST must be in data/mnist/. The `mnist` section takes about ten minutes on two cores.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import xarray as xr

import gramsweep
from gramsweep.api.run import dataset_of, load_sweep
from gramsweep.clusters.resources import Resources
from gramsweep.devices import load_backend
from gramsweep.matrix.dense import DenseMatrix
from gramsweep.model.activations import ACTIVATIONS
from measure import HERE, process, product_rate, table

MNIST = {"path": str(HERE.parent / "data/mnist/train-images-idx3-ubyte.gz")}
NAMES = ["lambda_min", "lambda_max", "lambda_min_limit", "lambda_max_limit", "deviation"]

DEEP = {"depth": 3, "kernel": "ntk", "distribution": "gaussian", "gain": 2**0.5}


def differences(found, expected, names):
    return [f"{abs(found[k] - expected[k]).item() / (expected[k].item() or 1):.0e}" for k in names]


def agreement(folder):
    """m = 5000, forced onto 32-bit tiles."""
    twins = np.random.default_rng(0).standard_normal((5000, 10))
    twins[4000] = twins[17]
    np.save(folder / "twins.npy", twins)
    cases = {f"d = {d}": ("sphere", {"d": d}) for d in (3, 20, 100)}
    cases |= {"MNIST": (MNIST, {}), "degree 2, d = 10": ("sphere", {"d": 10, "degree": 2})}
    cases["duplicate rows"] = ({"path": folder / "twins.npy"}, {})
    sweeps = [{"inputs": x, "quantities": NAMES, "grid": {"m": 5000, "n": 10_000} | grid} for x, grid in cases.values()]
    dense = [gramsweep.run(sweep, folder / f"dense{i}") for i, sweep in enumerate(sweeps)]
    rows = []
    for i, name in enumerate(cases):
        found = dataset_of(
            load_sweep(sweeps[i], folder / f"tiled{i}", {}), Resources(2, placement="rounded tiles"), "cpu"
        )
        rows.append([name, f"{found.lambda_min.item():.3e}", *differences(found, dense[i], NAMES)])
    table(["Case", "`lambda_min`", *(f"`{name}`, relative difference" for name in NAMES)], rows)


def activations(folder):
    """Every activation's NTK at m = 5000 and d = 100, forced onto 32-bit tiles."""
    names = ["lambda_min_limit", "lambda_max_limit"]

    def row(activation):
        sweep = {"quantities": names, "grid": {"d": 100, "m": 5000, "activation": activation, "bias": 0.1, **DEEP}}
        dense = gramsweep.run(sweep, folder / f"dense-{activation}")
        resources = Resources(in_process=True, placement="rounded tiles")
        found = dataset_of(load_sweep(sweep, folder / f"tiled-{activation}", {}), resources, "cpu")
        return [activation, f"{found.lambda_min_limit.item():.3e}", *differences(found, dense, names)]

    header = ["Activation", "`lambda_min_limit`", *(f"`{name}`, relative difference" for name in names)]
    table(header, map(row, ACTIVATIONS))


def timed(folder, name, settings, *options):
    store = folder / f"{name}.zarr"
    changes = [word for setting in settings for word in ("--set", setting)]
    measured = process("-m", "gramsweep", "run", "mnist-full", "--store", store, *changes, *options)
    return measured, xr.open_zarr(store).load()


def small_workers(folder):
    """m = 20,000 on two workers of 1.5 GB, against a dense Cholesky factorisation."""

    settings = ["inputs=sphere", "grid.d=5", "grid.m=20000", "quantities=lambda_min"]
    measured, found = timed(folder, "small", settings, "--workers", 2, "--memory-limit", "1.5GB")
    G_n = gramsweep.gram(*gramsweep.draw(folder / "small.zarr"))
    expected = DenseMatrix.of_array(load_backend("cpu"), G_n).smallest()
    row = [
        f"{measured.seconds:.0f} s",
        f"{measured.peak / 1e9:.2f} GB",
        f"{found.lambda_min.item() / expected - 1:.0e}",
    ]
    table(["Time", "Peak per worker", "Relative difference"], [row])


def mnist(folder):
    """Two workers, whose limit calls for tiles at both sizes."""
    rate = product_rate(4000)
    print(f"float64 products: {rate / 1e9:.0f} × 10⁹ operations a second\n")
    table(["m", "Variable", "Value", "Error", "Time", "Peak of all processes", "m³/3 would take"], [])
    for m, limit in (60_000, "8GB"), (15_000, "2GB"):
        for name in "lambda_min", "lambda_min_limit":
            settings = [f"inputs.path={MNIST['path']!r}", f"grid.m={m}", f"quantities={[name, name + '_error']}"]
            measured, found = timed(folder, f"{name}{m}", settings, "--workers", 2, "--memory-limit", limit)
            values = f"{found[name].item():.7g} | {found[name + '_error'].item():.0e}"
            costs = f"{measured.seconds:.0f} s | {measured.total / 1e9:.1f} GB | {m**3 / 3 / rate:.0f} s"
            print(f"| {m:,} | `{name}` | {values} | {costs} |", flush=True)


def deep_mnist(folder):
    """The NTK of a ReLU network of depth 3, on all the digits."""
    settings = [f"inputs.path={MNIST['path']!r}", "quantities=['lambda_min_limit', 'lambda_min_limit_error']"]
    settings += [f"grid.{key}={value!r}" for key, value in DEEP.items()]
    measured, found = timed(folder, "deep", settings, "--workers", 2, "--memory-limit", "8GB")
    values = f"{found.lambda_min_limit.item():.7g}", f"{found.lambda_min_limit_error.item():.0e}"
    row = [*values, f"{measured.seconds:.0f} s", f"{measured.total / 1e9:.1f} GB"]
    table(["`lambda_min_limit`", "Error", "Time", "Peak of all processes"], [row])


if __name__ == "__main__":
    for section in sys.argv[1:] or ["small_workers", "mnist", "deep_mnist", "agreement", "activations"]:
        print(f"\n## {section}\n", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            globals()[section](Path(scratch))
