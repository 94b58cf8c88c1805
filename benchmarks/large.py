"""Matrices on tiles: python benchmarks/large.py [SECTION]...

The sections are named on the last lines. MNIST must be in data/mnist/, and `mnist` takes a quarter of an hour.
"""

import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import xarray as xr

import gramsweep
from gramsweep.api.run import dataset_of, load_sweep
from gramsweep.clusters.resources import Resources
from gramsweep.devices import load_backend
from gramsweep.matrix import solves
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


def certificates(folder):
    """Whether claims just below and just above G's dense λ_min are accepted, on 32-bit tiles at m = 5000."""
    cases = {f"d = {d}": ("sphere", {"d": d}) for d in (3, 20, 100)}
    cases |= {"MNIST": (MNIST, {}), "depth 3, d = 20": ("sphere", {"d": 20, "bias": 0.1} | DEEP)}
    is_above, resources = solves.is_above, Resources(in_process=True, placement="rounded tiles")

    def row(case):
        inputs, grid = cases[case]
        sweep = {"inputs": inputs, "quantities": "bound_certified_limit", "grid": {"m": 5000} | grid}
        least, verdicts = gramsweep.run(sweep, False).lambda_min_limit.item(), []

        def trying(team, name, floor, probes):
            verdicts.extend(is_above(team, name, share * least / name.unit, probes) for share in (0.99, 1.001))
            return is_above(team, name, floor, probes)

        with patch.object(solves, "is_above", trying):
            found = dataset_of(load_sweep(sweep, False, {}), resources, "cpu", False)
        words = ("accepted" if verdict else "refused" for verdict in verdicts)
        return [case, f"{least:.3e}", *words, f"{found.bound_certified_limit.item() / least:.4f}"]

    table(["Case", "λ", "0.99λ", "1.001λ", "`bound_certified_limit`/λ"], map(row, cases))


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
    """All the digits, each eigenvalue with its certificate, on two workers of 8 GB."""
    rate = product_rate(4000)
    print(f"At {rate / 1e9:.0f} × 10⁹ operations a second, m³/3 would take {60_000**3 / 3 / rate:.0f} s.\n")

    def row(suffix):
        name, bound = "lambda_min" + suffix, "bound_certified" + suffix
        settings = [f"inputs.path={MNIST['path']!r}", f"quantities={[name + '_error', bound]}"]
        measured, found = timed(folder, name, settings, "--workers", 2, "--memory-limit", "8GB")
        values = f"{found[name].item():.7g}", f"{found[name + '_error'].item():.0e}", f"{found[bound].item():.5g}"
        return [f"`{name}`", *values, f"{measured.seconds:.0f} s", f"{measured.total / 1e9:.1f} GB"]

    table(["Variable", "Value", "Error", "Certified", "Time", "Peak of all processes"], map(row, ["_limit", ""]))


def deep_mnist(folder):
    """The NTK of a ReLU network of depth 3, on all the digits."""
    settings = [f"inputs.path={MNIST['path']!r}", "quantities=['lambda_min_limit', 'lambda_min_limit_error']"]
    settings += [f"grid.{key}={value!r}" for key, value in DEEP.items()]
    measured, found = timed(folder, "deep", settings, "--workers", 2, "--memory-limit", "8GB")
    values = f"{found.lambda_min_limit.item():.7g}", f"{found.lambda_min_limit_error.item():.0e}"
    row = [*values, f"{measured.seconds:.0f} s", f"{measured.total / 1e9:.1f} GB"]
    table(["`lambda_min_limit`", "Error", "Time", "Peak of all processes"], [row])


if __name__ == "__main__":
    for section in sys.argv[1:] or ["small_workers", "mnist", "deep_mnist", "agreement", "activations", "certificates"]:
        print(f"\n## {section}\n", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            globals()[section](Path(scratch))
