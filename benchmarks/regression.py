"""Kernel regression, as whole processes: python benchmarks/regression.py [curve] [peers] [all_digits]

The last two need MNIST in data/mnist/, and `peers` needs GPyTorch too.
"""

import sys
import tempfile
import tomllib
from pathlib import Path

import xarray as xr

from measure import HERE, process, product_rate, table

BASELINE = HERE / "baseline_regression.py"
LIMITS = "--workers", 2, "--memory-limit", "8GB"


def ours(file, *options):
    with tempfile.TemporaryDirectory() as folder:
        measured = process("-m", "gramsweep", "run", HERE / file, "--store", store := Path(folder, "s.zarr"), *options)
        return measured, xr.open_zarr(store).load()


def compare(measured, found, peers):
    rows = [["gramsweep", f"{measured.seconds:.1f} s", "", f"{found.ridge_test_mse_limit.mean().item():.7f}"]]
    for name, arguments in peers.items():
        theirs = process(BASELINE, *arguments)
        ratio = theirs.seconds / measured.seconds
        rows.append([name, f"{theirs.seconds:.1f} s", f"{ratio:.1f}×", f"{float(theirs.stdout):.7f}"])
    table(["", "Time", "Ratio", "Test MSE"], rows)


def curve(rate):
    """The baselines draw inputs of their own, so the errors agree only in distribution."""
    ours("curve.toml", "--set", "grid.trials=1")  # which compiles
    compare(*ours("curve.toml"), {method: ("curve", method) for method in ("eigh", "each", "shared")})
    sweep = tomllib.loads((HERE / "curve.toml").read_text())
    factors = len(sweep["ridge"]) * sweep["grid"]["trials"]
    print(f"\nIts {factors} factors would take {factors * max(sweep['grid']['m']) ** 3 / 3 / rate:.1f} s at that rate.")


def peers(rate, m=25_000):
    ours("digits.toml", "--set", "grid.m=12000", "--workers", 2, "--memory-limit", "1.6GB")  # which compiles
    solvers = {"SciPy": ("mnist", "scipy", m), "GPyTorch": ("mnist", "gpytorch", m)}
    compare(*ours("digits.toml", "--set", f"grid.m={m}", *LIMITS), solvers)


def all_digits(rate):
    measured, found = ours("digits.toml", *LIMITS)
    row = [f"{found.ridge_test_error_limit.item():.2%}", f"{measured.seconds:.0f} s", f"{measured.total / 1e9:.1f} GB"]
    header = ["Test error", "Time", "Peak of all processes", "m³/3 would take"]
    table(header, [[*row, f"{found.m.item() ** 3 / 3 / rate:.0f} s"]])


if __name__ == "__main__":
    rate = product_rate(4000)
    print(f"float64 products: {rate / 1e9:.0f} × 10⁹ operations a second")
    for section in sys.argv[1:] or ["curve", "peers", "all_digits"]:
        print(f"\n## {section}\n", flush=True)
        globals()[section](rate)
