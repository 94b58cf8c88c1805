"""Each feature as a sweep, by the command and from Python, beside plain NumPy and what `plan` foresaw.

python benchmarks/breadth.py [START_OF_A_CASE]...
"""

import json
import os
import sys
import tempfile
import time
from functools import partial
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import numpy as np

import baseline_breadth as plain
import gramsweep
from baseline_breadth import BIAS, DEEP, DEPTH, GAIN, RIDGES, TESTS, WIDE, D
from measure import HERE, call, compile_package, duration, machine, megabytes, process, sweep, table

SCRATCH = tempfile.TemporaryDirectory()
FOLDER = Path(SCRATCH.name)
HEAP = {"MALLOC_MMAP_THRESHOLD_": str(1 << 24), "MALLOC_TRIM_THRESHOLD_": str(1 << 26)}  # as our workers have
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
    "own network": {
        "quantities": ["lambda_min"],
        "grid": {"distribution": "own", "kernel": "ntk", "activation": "relu"},
        "distributions": {"own": {"network": str(FOLDER / "network.npz")}},
    },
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


def row(case, m, trials):
    file = FOLDER / "case.toml"
    keys = CASES[case] | {"grid": CASES[case]["grid"] | {"d": D, "m": m, "trials": trials}}
    file.write_text("\n".join(f"{key} = {toml(value)}" for key, value in keys.items()))
    gramsweep.run(file, False, trials=1)  # which compiles
    started = time.perf_counter()
    gramsweep.run(file, False)
    called, command, plan = time.perf_counter() - started, sweep(file), gramsweep.plan(file, False)
    with patch.dict(os.environ, HEAP):
        theirs = process(HERE / "baseline_breadth.py", case, m, trials)
    times = [duration(command.seconds), f"{theirs.seconds / command.seconds:.1f}×"]
    times += [duration(called), f"{float(theirs.stdout) / called:.1f}×"]
    foreseen = [f"{plan.seconds / command.seconds:.1f}×", megabytes(command.peak), megabytes(plan.peak_memory)]
    return [case, m, *times, *foreseen]


def save_network():
    rng, sizes, tensors = np.random.default_rng(0), [D, *[DEEP] * DEPTH, 1], {}
    for layer, (taken, given) in enumerate(pairwise(sizes)):
        tensors[f"{layer}.weight"] = rng.standard_normal((given, taken)) * GAIN / np.sqrt(taken)
        tensors[f"{layer}.bias"] = rng.standard_normal(given) * BIAS
    np.savez(FOLDER / "network.npz", **tensors)


def call_rows(m):
    """The array functions' features, in this process."""
    rng = np.random.default_rng(m)
    X, Y, W = (plain.unit(rng.standard_normal((count, D))) for count in (m, TESTS, WIDE))
    model = {"depth": DEPTH, "kernel": "ntk", "distribution": "gaussian", "gain": GAIN, "bias": BIAS}
    examples = {"y": plain.targets(X), "X_test": Y, "y_test": plain.targets(Y), "ridge": RIDGES}

    def between():
        own, other = ((rows @ W.T > 0).astype(np.float32) for rows in (X, Y))
        return (X @ Y.T) * (own @ other.T) / WIDE

    def analysis():
        parts = plain.left_out, plain.projections, plain.alignments, plain.density
        return plain.test_errors(X, rng, is_finite=False), [part(X, rng) for part in parts]

    pairs = {
        "`gram` with `X2`": (lambda: gramsweep.gram(X, W, X2=Y), between),
        "`gram_limit` with `X2`": (lambda: gramsweep.gram_limit(X, X2=Y), lambda: plain.limit(X, Y)),
        "`gram_limit`, softplus": (
            lambda: gramsweep.gram_limit(X, activation="softplus", **model),
            lambda: plain.deep_limit(partial(plain.hermite_moments, plain.softplus), X),
        ),
        "`analyze` with targets": (lambda: gramsweep.analyze(X, trials=0, **examples), analysis),
    }
    for label, (ours, theirs) in pairs.items():
        seconds = call(ours).seconds
        yield [label, m, duration(seconds), f"{call(theirs).seconds / seconds:.1f}×"]


if __name__ == "__main__":
    os.chdir(HERE)  # where a sweep finds its functions
    compile_package()
    save_network()
    print(machine())
    chosen = [case for case in CASES if case.startswith(tuple(sys.argv[1:] or [""]))]
    header = ["Case", "m", "Command", "Ratio", "Python", "Ratio", "`plan`'s time", "Peak", "`plan`'s peak"]
    table(header, (row(case, *size) for case in chosen for size in SIZES))
    print()
    table(["Call", "m", "gramsweep", "Ratio"], (found for m, _ in SIZES for found in call_rows(m)))
