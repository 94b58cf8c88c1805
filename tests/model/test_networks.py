"""G_n for any model, against reference values and whole Jacobians."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import slow_models
from gramsweep.devices import cpu, load_backend
from gramsweep.laws import layers as drawn_layers
from gramsweep.laws.inputs import INPUT_LAWS
from gramsweep.laws.streams import Source
from gramsweep.model import deep
from gramsweep.model.activations import built_in_activation
from gramsweep.model.deep import Layers, deep_kernel
from gramsweep.model.inputs import Inputs
from gramsweep.model.model import KERNELS, Model
from gramsweep.model.shallow import all_units, shallow_kernel
from gramsweep.rows import polar
from running import run

ORACLE = json.loads((Path(__file__).parents[1] / "support" / "oracle_general.json").read_text())
PINNED = [0.4504666429590055, -1.5214072342573757, -1.21822736473194]


def inputs(X):
    return Inputs(load_backend("cpu"), *polar(np.array(X)))


def kernel_of(model, layers):
    """As a sweep would make it, with the units in two parts."""
    activation, (W, b) = built_in_activation(model.activation, model.degree), layers[0]
    n, d = W.shape
    if model.depth > 1:
        blocks = Layers(lambda i: np.array_split(layers[i][0], min(2, len(layers[i][0]))), lambda i: layers[i][1])
        return deep_kernel(model, activation, d, n, blocks)
    parts = np.array_split(np.c_[W, b] if model.bias else W, min(2, n))
    return shallow_kernel(model, activation, d, n, lambda: map(all_units, parts))


def assert_is(kernel, X, expected, tolerance=1e-12):
    x, size = inputs(X), tolerance * abs(expected).max()
    assert abs(np.tril(kernel.block(x, x) - expected)).max() <= size
    assert abs(kernel.block(inputs(X[2:]), inputs(X[:3])) - expected[2:, :3]).max() <= size
    assert abs(kernel.diagonal(x) - expected.diagonal()).max() <= size
    assert np.linalg.matrix_rank(expected) <= kernel.max_rank
    assert kernel.is_zero(x) == (not expected.any())


@pytest.mark.parametrize("case", ORACLE["finite"], ids=lambda case: f"{case['activation']}-{case['depth']}")
@pytest.mark.parametrize("kernel", KERNELS)
def test_reference_values(case, kernel):
    layers = [(np.array(W), np.array(b)) for W, b in zip(case["weights"], case["biases"], strict=True)]
    assert_is(kernel_of(Model.of(case | {"kernel": kernel}), layers), ORACLE["X"], np.array(case[kernel]))


@pytest.mark.parametrize(("name", "degree"), [*((name, 1) for name in slow_models.ACTIVATIONS), ("relu", 2)])
@given(
    depth=st.integers(1, 3),
    kernel=st.sampled_from(KERNELS),
    bias=st.sampled_from([0, 0.5]),
    n=st.sampled_from([1, 5, 70]),
    seed=st.integers(0, 2**32),
)
def test_against_the_whole_jacobian(name, degree, depth, kernel, bias, n, seed):
    rng, model = np.random.default_rng(seed), Model(depth, name, kernel, 0.7, 1.3, bias, degree)
    X, sizes = rng.standard_normal((9, 3)), [3] + [n] * depth + [1]
    layers = [(rng.standard_normal((b, a)), rng.standard_normal(b)) for a, b in itertools.pairwise(sizes)]
    layers[-1] = (np.resize([1.0, -1.0], (1, n)), layers[-1][1])
    assert_is(kernel_of(model, layers), X, slow_models.gram(X, layers, **model._asdict()))


@pytest.mark.parametrize("name", ["relu", "leaky_relu(0.2)", "abs", "tanh"])
@pytest.mark.parametrize("bias", [0, 1])
@pytest.mark.parametrize("kinked", [True, False])
def test_counts_with_kinks_and_zero_rows(name, bias, kinked):
    """There are enough inputs and units for counting by differences. Whole numbers put many products on the kink."""
    rng, model = np.random.default_rng(0), Model(1, name, "first", bias=bias)
    X = rng.integers(1, 4, (600, 3)) * rng.choice([-1.0, 1], (600, 3))
    units = rng.integers(-2, 3, (1500, 4)) * 1.0 if kinked else rng.standard_normal((1500, 4))
    units[7] = 0
    layers = [(units[:, :3], units[:, 3]), (np.ones((1, 1500)), np.zeros(1))]
    assert_is(kernel_of(model, layers), X, slow_models.gram(X, layers, **model._asdict()))


def test_inner_layers_are_the_same_whether_held_or_drawn_again(monkeypatch):
    def second_layer():
        layers = drawn_layers.layers_of(Source(7, 3, 1, INPUT_LAWS["sphere"]), 3, 300, None)
        return np.concatenate(list(layers.weights(1))), layers.biases(1)

    W, b = second_layer()
    monkeypatch.setattr(drawn_layers, "HELD_ENTRIES", 0)
    np.testing.assert_array_equal(second_layer()[0], W)
    np.testing.assert_allclose([W[0, 0], W[299, 5], b[0]], PINNED, rtol=1e-13)  # stored numbers depend on these


@pytest.mark.parametrize("name", [name for name in slow_models.ACTIVATIONS if name != "leaky_relu"] + ["mish"])
def test_the_deviation_falls_as_the_root_of_the_width(name):
    """A trial's log deviation spreads by up to 0.75, so the slope's standard error is 0.75·√(2/48)/log 16 = 0.055."""
    grid = {"d": 5, "m": 10, "n": [16, 256], "depth": [1, 2], "activation": name, "kernel": list(KERNELS), "trials": 48}
    grid |= {"distribution": "gaussian", "gain": 1.2, "bias": 0.2}
    logs = np.log(run({"quantities": "deviation", "grid": grid, **slow_models.TABLES}).deviation).mean("trial")
    slopes = (logs.sel(n=256) - logs.sel(n=16)) / np.log(16)
    assert abs(slopes + 0.5).max() < 4 * 0.055


def test_a_deep_network_in_panels_and_on_threads(monkeypatch):
    monkeypatch.setattr(deep, "TILE", 3)
    monkeypatch.setattr(cpu.cores, "threads_for", lambda seconds: 2)
    rng, model = np.random.default_rng(0), Model(3, "gelu", "ntk", 0.7, 1.3, 0.2)
    layers = [(rng.standard_normal((b, a)), rng.standard_normal(b)) for a, b in itertools.pairwise([4, 6, 6, 6, 1])]
    X = rng.standard_normal((13, 4))
    assert_is(kernel_of(model, layers), X, slow_models.gram(X, layers, **model._asdict()))
