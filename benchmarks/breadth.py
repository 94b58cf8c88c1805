"""Each feature as a sweep, by the command and from Python, beside plain NumPy and what `plan` foresaw.

python benchmarks/breadth.py [START_OF_A_CASE]...
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import gramsweep
from measure import HERE, compile_package, duration, megabytes, process, sweep, table

with patch.dict(os.environ):  # it asks for one BLAS thread, which is right only for its own processes
    from baseline_breadth import BIAS, DEEP, DEPTH, GAIN, RIDGES, TESTS, WIDE, D

SIZES = (311, 100), (3110, 2)  # m and trials
OWN = {"mish": {"function": "baseline_breadth:mish", "derivative": "baseline_breadth:mish_slope"}}


def network(quantity, activation, n=None, depth=DEPTH, **keys):
    grid = {"depth": depth, "activation": activation, "kernel": "ntk", "distribution": "gaussian"}
    return {"quantities": [quantity], "grid": grid | {"gain": GAIN, "bias": BIAS} | ({"n": n} if n else {}), **keys}


def papers(*quantities, **keys):
    return {"quantities": quantities, "grid": {"n": WIDE}, **keys}


def regression(*quantities, **keys):
    grid = {"target": "quadratic"} | ({} if quantities[0].endswith("_limit") else {"n": WIDE})
    return {"quantities": quantities, "grid": grid, "targets": {"quadratic": {"harmonics": [0, 1, 1]}}, **keys}


CASES = {
    "G, relu": network("lambda_min_limit", "relu"),
    "G, relu, unequal lengths": network("lambda_min_limit", "relu", inputs="gaussian"),
    "G, erf": network("lambda_min_limit", "erf"),
    "G, tanh, unequal lengths": network("lambda_min_limit", "tanh", inputs="gaussian"),
    "G, own activation": network("lambda_min_limit", "mish", activations=OWN),
    "G, own kernel": {
        "quantities": ["lambda_min_limit"],
        "grid": {"kernel": "laplace"},
        "kernels": {"laplace": {"function": "baseline_breadth:laplace"}},
    },
    "G_n, relu, depth 1": network("lambda_min", "relu", WIDE, 1),
    "G_n, gelu, depth 1": network("lambda_min", "gelu", WIDE, 1),
    "G_n, relu": network("lambda_min", "relu", DEEP),
    "G_n, tanh": network("lambda_min", "tanh", DEEP),
    "G_n, own activation": network("lambda_min", "mish", DEEP, activations=OWN),
    "deviation, relu": network("deviation", "relu", DEEP),
    "gaussian inputs": papers("lambda_min", inputs="gaussian"),
    "sampled inputs": papers("lambda_min", inputs={"sampler": "baseline_breadth:skewed"}),
    "own variable": papers("gap", variables={"gap": {"function": "baseline_breadth:gap"}}),
    "condition number": papers("condition_number", "trace"),
    "certified bound": papers("bound_certified"),
    "test error, G": regression("ridge_test_mse_limit", ridge=RIDGES, test_size=TESTS),
    "test error, G_n": regression("ridge_test_mse", ridge=RIDGES, test_size=TESTS),
    "leave-one-out error": regression("ridge_loo_mse_limit", ridge=RIDGES),
    "effective dimension": regression("effective_dimension_limit", "log_determinant_limit", ridge=RIDGES),
    "label projections": regression("label_projections_limit"),
    "label complexity": regression("label_complexity_limit"),
    "alignments": regression("alignment_limit", "alignment_centered_limit"),
    "density": regression("density_nodes_limit"),
}


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value)


def row(case, m, trials, file):
    keys = CASES[case] | {"grid": CASES[case]["grid"] | {"d": D, "m": m, "trials": trials}}
    file.write_text("\n".join(f"{key} = {toml(value)}" for key, value in keys.items()))
    gramsweep.run(file, False, trials=1)  # which compiles
    started = time.perf_counter()
    gramsweep.run(file, False)
    called, command, plan = time.perf_counter() - started, sweep(file), gramsweep.plan(file, False)
    theirs = process(HERE / "baseline_breadth.py", case, m, trials)
    times = [duration(command.seconds), f"{theirs.seconds / command.seconds:.1f}×"]
    times += [duration(called), f"{float(theirs.stdout) / called:.1f}×"]
    foreseen = [f"{plan.seconds / command.seconds:.1f}×", megabytes(command.peak), megabytes(plan.peak_memory)]
    return [case, m, *times, *foreseen]


if __name__ == "__main__":
    os.chdir(HERE)  # where a sweep finds its functions
    compile_package()
    chosen = [case for case in CASES if case.startswith(tuple(sys.argv[1:] or [""]))]
    header = ["Case", "m", "Command", "Ratio", "Python", "Ratio", "`plan`'s time", "Peak", "`plan`'s peak"]
    with tempfile.TemporaryDirectory() as folder:
        table(header, (row(case, *size, Path(folder, "case.toml")) for case in chosen for size in SIZES))
