"""`empirical_ntk` against torch.func, in float64 on every core: python benchmarks/networks.py [mlp] [cnn] [large]

The peer's two methods are those of PyTorch's tutorial on tangent kernels, with the Jacobians made only once.
"""

import resource
import sys
import time
from functools import partial

import numpy as np
import torch
from torch import nn
from torch.func import functional_call, jacrev, jvp, vjp, vmap

import gramsweep


def mlp(d, width, outputs):
    hidden = [part for taken in (d, width, width) for part in (nn.Linear(taken, width), nn.ReLU())]
    return nn.Sequential(*hidden, nn.Linear(width, outputs))


def cnn(channels, side, outputs, layers=3):
    convolutions = [
        part for taken in [3] + [channels] * (layers - 1) for part in (nn.Conv2d(taken, channels, 3), nn.ReLU())
    ]
    return nn.Sequential(*convolutions, nn.Flatten(), nn.Linear(channels * (side - 2 * layers) ** 2, outputs))


def _functional(module):
    parameters = {name: parameter.detach() for name, parameter in module.named_parameters()}
    return parameters, lambda values, x: functional_call(module, values, (x[None],))[0]


def by_contraction(module, X):
    parameters, outputs = _functional(module)
    jacobians = vmap(jacrev(outputs), (None, 0))(parameters, X)
    return sum(J.flatten(1) @ J.flatten(1).T for J in jacobians.values()).numpy()


def by_products(module, X):
    parameters, outputs = _functional(module)

    def entry(x, y):
        values, pull = vjp(partial(outputs, x=x), parameters)
        push = lambda seed: jvp(partial(outputs, x=y), (parameters,), pull(seed))[1]  # noqa: E731
        return vmap(push)(torch.eye(len(values), dtype=values.dtype)).trace()

    return vmap(vmap(entry, (None, 0)), (0, None), chunk_size=1)(X, X).numpy()


def timed(function, repeats=1):
    """The value, and the least of some times."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        value = function()
        times.append(time.perf_counter() - started)
    return value, min(times)


def compare(title, module, shape, peers):
    module, X = module.double(), torch.randn(shape, dtype=torch.float64)
    ours = {"module": partial(gramsweep.empirical_ntk, X, module)}
    if len(shape) == 2:
        ours["tensors"] = partial(gramsweep.empirical_ntk, X, module.state_dict(), activation="relu")
    found = {name: timed(function, 3) for name, function in ours.items()}
    theirs = {peer.__name__: timed(partial(peer, module, X)) for peer in peers}
    expected, best = min(theirs.values(), key=lambda pair: pair[1])
    print(title, *(f"{name} {seconds:.2f} s" for name, (_, seconds) in theirs.items()), sep="; ")
    for name, (value, seconds) in found.items():
        error = abs(value - expected).max() / abs(expected).max()
        print(f"  {name}: {seconds:.3f} s, {best / seconds:.1f}×, difference {error:.0e}", flush=True)


def large():
    """More gradients than are held at once. Run it alone, for its peak."""
    module = cnn(64, 10, 2, layers=4).double()
    for m in 500, 2000, 4000:
        X = np.random.default_rng(0).standard_normal((m, 3, 10, 10))
        seconds = timed(partial(gramsweep.empirical_ntk, X, module))[1]
        whole = 8 * m * 2 * sum(parameter.numel() for parameter in module.parameters())
        peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print(
            f"m={m}: {seconds:.1f} s, peak {peak / 1e9:.2f} GB; the whole Jacobian has {whole / 1e9:.1f} GB", flush=True
        )


if __name__ == "__main__":
    torch.manual_seed(0)
    parts = sys.argv[1:] or ["mlp", "cnn"]
    if "mlp" in parts:
        compare("MLP, d=20, width 512, 1 output, m=1000", mlp(20, 512, 1), (1000, 20), [by_contraction])
        compare("MLP, d=784, width 512, 1 output, m=1000", mlp(784, 512, 1), (1000, 784), [by_contraction])
        compare("MLP, d=50, width 100, 10 outputs, m=300", mlp(50, 100, 10), (300, 50), [by_contraction])
    if "cnn" in parts:
        compare("The tutorial's CNN, m=20", cnn(32, 32, 10), (20, 3, 32, 32), [by_contraction, by_products])
        compare("The tutorial's CNN, m=200", cnn(32, 32, 10), (200, 3, 32, 32), [by_contraction])
        compare("CNN of 16 channels on 8×8, 1 output, m=1000", cnn(16, 8, 1), (1000, 3, 8, 8), [by_contraction])
    if "large" in parts:
        large()
