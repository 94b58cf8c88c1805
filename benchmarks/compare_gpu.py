"""Time --device gpu against careful PyTorch on the same card: python benchmarks/compare_gpu.py [NAME]...

Needs the `gpu` extra and PyTorch. Each time is a whole process, with compiled kernels already cached.
"""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import cupy as cp
import numpy as np

from gramsweep.devices.gpu import backend as gpu
from gramsweep.model.activation import Rectifier
from gramsweep.model.coactivation import CoactivationSum
from gramsweep.model.inputs import Inputs
from gramsweep.rows import unit
from gramsweep.theory import discrepancy
from measure import HERE, process, sweep, table

CASES = {  # inputs, quantity, d, m, n, distributions, trials
    "table2": ("orthant", "lambda_min", [4, 5, 6, 7], 3000, 100_000, ["uniform", "matching"], 100),
    "large-cell": ("sphere", "lambda_min", [10], 20_000, 1_000_000, ["uniform"], 1),
    "l2": ("sphere", "l2_discrepancy", [5], 1, 1_000_000, ["uniform"], 1),
}


def write(path, inputs, quantity, d, m, n, laws, trials):
    grid = f"d = {d}\nm = [{m}]\nn = [{n}]\ndistribution = {laws}\ntrials = {trials}\n"
    path.write_text(f"inputs = {inputs!r}\nquantities = [{quantity!r}]\n[grid]\n{grid}")
    return path


def seconds(function):
    """The median of three runs, after one to warm up."""
    times = []
    for _ in range(4):
        started = time.perf_counter()
        function()
        cp.cuda.Device().synchronize()
        times.append(time.perf_counter() - started)
    return np.median(times[1:])


def kernels():
    """Each hot step alone, beside the best that a large product of the same type reaches on this card."""
    integer = 0.0
    for size, depth in (4096, 4096), (8192, 8192), (16384, 16384), (4096, 32768), (8192, 32768):
        bits, sums = cp.random.rand(size, depth) < 0.5, cp.zeros((size, size), np.int32)
        integer = max(integer, 2 * size**2 * depth / seconds(partial(gpu.add_products, sums, bits, bits)))
    A = cp.random.rand(8192, 8192)
    double = 2 * len(A) ** 3 / seconds(lambda: A @ A)

    m, n, rng = 20_000, 1_000_000, np.random.default_rng(0)
    inputs, W = Inputs(gpu, unit(rng.standard_normal((m, 10)))), unit(rng.standard_normal((n, 10)))
    total, U = cp.zeros((m, m)), unit(rng.standard_normal((n, 5)))

    def count():
        total.fill(0)
        summing = CoactivationSum(Rectifier(1), inputs, inputs, [total])
        summing.add(Rectifier(1).living(W, unit_rows=True))
        summing.finish()

    steps = [("Signs and counts, m=20,000, n=10⁶", seconds(count), m * m * n, "int8", integer)]
    G_n = gpu.weigh(inputs.cosines(inputs), total, float(n), cp.zeros((m, m)))
    steps += [
        (
            "Cholesky factor and its inverse, m=20,000",
            seconds(lambda: gpu.cholesky(G_n, len(G_n))),
            2 * m**3 / 3,
            "float64",
            double,
        ),
        # 5 multiply-adds for the cosine, 19 for the series, and 5 other operations
        (
            "L2, n=10⁶, d=5",
            seconds(lambda: discrepancy.pair_sum(gpu, U, np.ones(len(U)), 1)),
            53 * n * n / 2,
            "float64",
            double,
        ),
    ]
    rows = [
        [
            name,
            f"{t:.2f} s",
            f"{operations / t / 1e12:.0f}",
            f"{peak / 1e12:.0f} ({kind})",
            f"{operations / t / peak:.0%}",
        ]
        for name, t, operations, kind, peak in steps
    ]
    table(["Step", "Time", "10¹² operations/s", "Measured peak", "Fraction"], rows)


def whole_processes(names):
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            inputs, quantity, d, m, _, laws, _ = CASES[name]
            small = write(Path(folder, "small.toml"), inputs, quantity, d, min(m, 1500), 5000, laws, 1)
            file = write(Path(folder, "case.toml"), *CASES[name])
            process(HERE / "baseline_torch.py", small), sweep(small, "--device", "gpu")
            theirs, ours = process(HERE / "baseline_torch.py", file).seconds, sweep(file, "--device", "gpu").seconds
            rows.append([name, f"{theirs:.1f} s", f"{ours:.1f} s", f"{theirs / ours:.1f}×"])
    table(["Case", "PyTorch", "gramsweep", "Ratio"], rows)


if __name__ == "__main__":
    print(cp.cuda.runtime.getDeviceProperties(0)["name"].decode())
    names = sys.argv[1:] or [*CASES, "kernels"]
    whole_processes([name for name in names if name != "kernels"])
    if "kernels" in names:
        kernels()
