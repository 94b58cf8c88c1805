"""Other models, beside neural-tangents and NumPy: python benchmarks/models.py PYTHON [SECTION]...

PYTHON is that of an environment for Python 3.11, with the last versions that neural-tangents works with:

    pip install neural-tangents==0.6.5 jax==0.4.23 jaxlib==0.4.23 tf2jax==0.3.6 tensorflow==2.17.1 \
        numpy==1.26.4 scipy==1.12.0
"""

import math
import runpy
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import gramsweep
from gramsweep.devices import load_backend
from gramsweep.laws.weights import LAWS
from gramsweep.model.deep import Layers, deep_kernel
from gramsweep.model.inputs import Inputs
from gramsweep.model.model import Model
from gramsweep.quantities.family import Family, Network
from gramsweep.quantities.problem import Problem
from measure import HERE, call, duration, table

slow = runpy.run_path(HERE.parent / "tests/support/slow_models.py")
DEPTH, GAIN, BIAS = 3, 1.4, 0.1
PROBLEM = Problem(dict(LAWS))


def peer(X, activation, *width):
    """neural-tangents' time and matrix."""
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder) / name for name in ("X.npy", "K.npy")]
        np.save(files[0], X)
        command = [sys.argv[1], HERE / "baseline_tangents.py", *files, activation, DEPTH, GAIN, BIAS, *width]
        printed = subprocess.run(list(map(str, command)), capture_output=True, check=True).stdout
        return float(printed), np.load(files[1])


def limits():
    """The peer's tanh is timed at m = 300, and scaled by m². Errors are against slow quadrature on six inputs."""

    def row(activation, d, lengths="equal", m=4000):
        rng = np.random.default_rng(d)
        X = rng.standard_normal((m, d)) / math.sqrt(d)
        if lengths == "equal":
            X /= np.linalg.norm(X, axis=1, keepdims=True)
        model = {"activation": activation, "depth": DEPTH, "gain": GAIN, "bias": BIAS, "kernel": "ntk"}
        ours = call(partial(gramsweep.gram_limit, X, **model, distribution="gaussian"), 2)
        rows = min(m, 300) if activation == "tanh" else m
        seconds, theirs = peer(X[:rows], activation)
        seconds, exact = seconds * (m / rows) ** 2, slow["limit"](X[:6], **model)
        errors = [f"{abs(K[:6, :6] - exact).max() / exact.max():.0e}" for K in (ours.value, theirs)]
        times = duration(ours.seconds), duration(seconds), f"{seconds / ours.seconds:,.1f}×"
        return [activation, d, m, lengths, *times, *errors]

    cases = [(name, d) for d in (20, 784) for name in ("relu", "gelu", "tanh")]
    cases += [(name, 20, "unequal") for name in ("relu", "gelu", "tanh")]
    cases += [("relu", 37, "equal", m) for m in (211, 7001)]
    header = ["Activation", "d", "m", "Lengths", "gramsweep", "neural-tangents", "Ratio", "Our error", "Its error"]
    table(header, (row(*case) for case in cases))


def from_seed(model, d, m, n):
    """G_n as a worker makes it, with the drawing of its inputs and weights."""
    network = Network.alone(Family(PROBLEM, "sphere", d, 0, m, {}), model, "gaussian", n)
    x = network.family.inputs(model)
    return network.kernel("G_n").block(x, x)


def from_layers(X, layers, model):
    """G_n of a deep network whose weights are given, as both peers' are."""
    given, x = Layers(lambda i: [layers[i][0]], lambda i: layers[i][1]), Inputs(load_backend("cpu"), X)
    return deep_kernel(model, PROBLEM.activation(model), *layers[0][0].shape[::-1], given).block(x, x)


def layerwise(X, layers, activation):
    """The NTK of a network whose weights are given, as a careful NumPy script would make it."""
    value, slope = slow["functions"](activation)
    factor, taken, slopes = GAIN / math.sqrt(len(layers[0][0])), [X], []
    for W, b in layers[:-1]:
        Z = taken[-1] @ W.T + BIAS * b
        taken.append(factor * value(Z))
        slopes.append(slope(Z))
    D, K = np.ones((len(X), 1)), taken[-1] @ taken[-1].T + BIAS**2
    for layer in reversed(range(len(slopes))):
        D = factor * (D @ layers[layer + 1][0]) * slopes[layer]
        K += (taken[layer] @ taken[layer].T + BIAS**2) * (D @ D.T)
    return K


def finite():
    def row(activation, d, m, n):
        model = Model(DEPTH, activation, "ntk", 1.0, GAIN, BIAS)
        grid = {"d": d, "m": m, "n": n, "distribution": "gaussian", **model._asdict()}
        with tempfile.TemporaryDirectory() as folder:
            gramsweep.run({"quantities": "coherence", "grid": grid}, f"{folder}/store")
            drawn = gramsweep.draw(f"{folder}/store")
        ours = call(partial(from_layers, drawn[0], drawn.layers, model), 2)
        plain = call(partial(layerwise, drawn[0], drawn.layers, activation), 2)
        seconds = peer(drawn[0], activation, n)[0]
        error = abs(np.tril(ours.value - plain.value)).max() / plain.value.max()
        others = [
            text for other in (plain.seconds, seconds) for text in (duration(other), f"{other / ours.seconds:.1f}×")
        ]
        return [activation, f"{d}, {m}, {n}", duration(ours.seconds), *others, f"{error:.0e}"]

    cases = [("relu", 20, 1000, 512), ("gelu", 20, 1000, 512), ("relu", 37, 211, 101), ("tanh", 37, 3001, 1201)]
    header = ["Activation", "d, m, n", "gramsweep", "NumPy", "Ratio", "neural-tangents", "Ratio", "Error"]
    table(header, (row(*case) for case in cases))


def counts():
    """G_n of the first layer at depth 1, d = 10, m = 3000 and n = 100,000."""
    models = {
        "the paper's": Model(),
        "`leaky_relu`, with a bias": Model(activation="leaky_relu", bias=BIAS),
        "`abs`": Model(activation="abs"),
    }
    times = {name: call(partial(from_seed, model, 10, 3000, 100_000), 3).seconds for name, model in models.items()}
    rows = ([name, duration(taken), f"{taken / min(times.values()):.2f}×"] for name, taken in times.items())
    table(["Model", "Time", "Over the fastest"], rows)


if __name__ == "__main__":
    for section in sys.argv[2:] or ["limits", "finite", "counts"]:
        print(f"\n## {section}\n", flush=True)
        globals()[section]()
