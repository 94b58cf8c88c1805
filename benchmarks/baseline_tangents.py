"""neural-tangents' side of models.py, which says how to install it. It prints its best time, once compiled.

python baseline_tangents.py X.npy OUT.npy ACTIVATION DEPTH GAIN BIAS [WIDTH]
"""

import sys
import timeit

import jax
import neural_tangents
import numpy as np
from neural_tangents import stax

jax.config.update("jax_enable_x64", True)

source, out, activation, depth, gain, bias, *width = sys.argv[1:]
X, n = np.load(source), int(width[0]) if width else 1
layers = [stax.Dense(n, np.sqrt(X.shape[1]), float(bias))]
for outputs in [n] * (int(depth) - 1) + [1]:
    named = {"relu": stax.Relu(), "gelu": stax.Gelu(), "tanh": stax.ElementwiseNumerical(jax.numpy.tanh, 25)}
    layers += [named[activation], stax.Dense(outputs, float(gain), float(bias))]
initialize, network, limit = stax.serial(*layers)

if width:  # by structured derivatives
    parameters = initialize(jax.random.PRNGKey(0), X.shape)[1]
    empirical = jax.jit(neural_tangents.empirical_ntk_fn(network, vmap_axes=0, implementation=3))
    kernel, arguments = empirical, (X, None, parameters)
else:
    kernel, arguments = jax.jit(lambda x: limit(x, None, "ntk")), (X,)
np.save(out, kernel(*arguments))
print(min(timeit.repeat(lambda: kernel(*arguments).block_until_ready(), number=1, repeat=5)))
