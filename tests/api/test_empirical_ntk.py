"""The true NTK of users' networks, from tensors and from modules."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file
from torch import nn

import gramsweep
import slow
import slow_models
import torch_models
from gramsweep import InputError, empirical_ntk
from gramsweep.model import checkpoint
from torch_models import explicit_ntk

ORACLE = json.loads((Path(__file__).parents[1] / "support" / "oracle_general.json").read_text())
X = np.random.default_rng(0).standard_normal((11, 6))
MODULES = {
    "Custom": (6,),
    "Residual": (6,),
    "cnn": (2, 6, 6),
    "Attention": (4, 3),
    "Tied": (6,),
    "partly_frozen": (6,),
    "Shuffling": (6,),
    "weight_normed": (6,),
    "Bare": (6,),
}


def made(name):
    torch.manual_seed(0)
    return getattr(torch_models, name)()


def assert_close(found, expected, tolerance=1e-12):
    assert found.shape == np.shape(expected)
    assert abs(found - expected).max() <= tolerance * np.abs(expected).max()


@pytest.mark.parametrize("case", ORACLE["checkpoint"], ids=lambda case: case["activation"])
@pytest.mark.parametrize("kernel", ["first", "last", "ntk"])
def test_the_reference_cases(case, kernel):
    name, parameter, outputs = case["activation"], case["parameter"], case["outputs"]
    keywords = {
        "activation": {"leaky_relu": f"leaky_relu({parameter})", "mish": slow_models.OWN["mish"]}.get(name, name)
    }
    keywords |= {"degree": parameter if name == "relu" else 1, "outputs": outputs, "kernel": kernel}
    found = empirical_ntk(ORACLE["X"], list(zip(case["weights"], case["biases"], strict=True)), **keywords)
    assert_close(found, case[kernel], ORACLE["tolerance"])


@pytest.mark.parametrize("outputs", ["trace", "sum", 0])
@pytest.mark.parametrize("name", MODULES)
def test_modules_against_explicit_jacobians(name, outputs):
    module, inputs = made(name), np.random.default_rng(1).standard_normal((9, *MODULES[name]))
    before, given = {key: tensor.clone() for key, tensor in module.state_dict().items()}, inputs.copy()
    expected = explicit_ntk(inputs, module, outputs=outputs)
    with torch.no_grad():
        assert_close(empirical_ntk(inputs, module, outputs=outputs), expected)
    assert_close(empirical_ntk(inputs[:1], module, X2=inputs[5:], outputs=outputs), expected[:1, 5:])
    assert module.training
    assert all(torch.equal(tensor, before[key]) for key, tensor in module.state_dict().items())
    np.testing.assert_array_equal(inputs, given)


def test_an_input_that_takes_a_rare_route():
    module, inputs = made("Routing"), np.random.default_rng(1).standard_normal((40, 6))
    inputs[3, 0] = 60
    assert_close(empirical_ntk(inputs, module), explicit_ntk(inputs, module))


def test_a_layer_whose_rows_are_in_order_for_the_examples_alone():
    module, inputs = made("Sorting"), np.sort(np.random.default_rng(1).standard_normal((40, 6)), axis=0)
    inputs[[1, 2]] = inputs[[2, 1]]
    assert_close(empirical_ntk(inputs, module), explicit_ntk(inputs, module))


@pytest.mark.parametrize("count", [2, 12])
def test_a_module_that_takes_its_own_derivative(count):
    module, inputs = made("Slope"), np.linspace(-1, 1, count)[:, None]
    assert_close(empirical_ntk(inputs, module, X2=inputs / 2), explicit_ntk(inputs, module, inputs / 2))


def test_float32_is_widened():
    module = made("Fourier")
    taken = np.sin(X @ module.features.double().numpy()) + 1
    assert_close(empirical_ntk(X, module), taken @ taken.T + 1)


def test_a_module_that_does_not_copy_plainly():
    reference = made("pruned")
    reference[0].weight = reference[0].weight.detach()
    assert_close(empirical_ntk(X, made("pruned")), explicit_ntk(X, reference))


def test_a_reparametrised_layer_keeps_its_bias():
    module = made("weight_normed")
    assert_close(empirical_ntk(X, module, kernel="first"), explicit_ntk(X, module, counts=lambda name: name[0] == "0"))


def test_indices_go_to_an_embedding():
    module = nn.Sequential(nn.Embedding(5, 3), nn.Flatten(), nn.Tanh(), nn.Linear(12, 2))
    tokens = np.random.default_rng(0).integers(5, size=(8, 4))
    assert_close(empirical_ntk(torch.tensor(tokens), module), explicit_ntk(tokens, module))


@pytest.mark.parametrize(("kernel", "layer"), [("first", "stem"), ("last", "head")])
def test_a_module_s_first_and_last_layers_are_by_their_use(kernel, layer):
    module = made("Custom")
    assert_close(empirical_ntk(X, module, kernel=kernel), explicit_ntk(X, module, counts=lambda name: layer in name))


@pytest.mark.parametrize("held", [1, 700, 3000])
@pytest.mark.parametrize("name", ["mlp", "Residual"])
def test_gradients_that_do_not_fit_are_made_in_blocks(monkeypatch, held, name):
    module = made(name)
    monkeypatch.setattr(checkpoint, "HELD_ENTRIES", held)
    network, keywords = (module.state_dict(), {"activation": "relu"}) if name == "mlp" else (module, {})
    assert_close(empirical_ntk(X, network, **keywords), explicit_ntk(X, module))
    assert_close(empirical_ntk(X[:4], network, X2=X, **keywords), explicit_ntk(X[:4], module, X))


@given(
    st.lists(st.tuples(st.integers(1, 5), st.booleans()), min_size=1, max_size=5), st.sampled_from(["trace", "sum", 0])
)
def test_tensors_equal_their_module(shapes, outputs):
    torch.manual_seed(len(shapes))
    widths = [6, *(width for width, _ in shapes)]
    parts = [
        (nn.Linear(taken, width, bias), nn.Softplus()) for taken, (width, bias) in zip(widths, shapes, strict=False)
    ]
    module = nn.Sequential(*[part for pair in parts for part in pair][:-1])
    found = empirical_ntk(X, module.state_dict(), activation="softplus", outputs=outputs)
    assert_close(found, explicit_ntk(X, module, outputs=outputs))


def test_the_first_layer_of_the_paper_s_network():
    W = np.random.default_rng(1).standard_normal((20, 6))
    network = [(W, None), (np.resize([1, -1], (1, 20)), None)]
    assert_close(empirical_ntk(X, network, activation="relu", kernel="first"), 20 * slow.gram(X, W))


def renamed(*names, kernel=False):
    linears = made("mlp")[::2]
    parts = [{"kernel": p.weight.T, "bias": p.bias} if kernel else dict(p.named_parameters()) for p in linears]
    return dict(reversed(list(zip(names, parts, strict=True))))


def test_every_way_to_give_tensors():
    module = made("mlp")
    save_file(module.state_dict(), "net.safetensors")
    np.savez("net.npz", **module.state_dict())
    flax = renamed("Dense_0", "Dense_1", "Dense_2", "Dense_3", kernel=True)
    keras = {
        f"{layer}/{part}:0": x
        for layer, parts in renamed("dense", "dense_1", "dense_2", "dense_3", kernel=True).items()
        for part, x in parts.items()
    }
    named = renamed("stem", "blocks.9", "blocks.10", "head")
    for network in (
        "net.safetensors",
        Path("net.npz"),
        {"params": flax},
        keras,
        named,
        [(p.weight, p.bias) for p in module[::2]],
    ):
        assert_close(empirical_ntk(X, network, activation="relu"), explicit_ntk(X, module))
    order = ["stem", "left", "right", "head"]
    assert_close(empirical_ntk(X, renamed(*order), activation="relu", layers=order), explicit_ntk(X, module))


def test_tensors_need_no_torch():
    code = "import sys, gramsweep; sys.modules['torch'] = None\n"
    code += "print(gramsweep.empirical_ntk([[1, 2]], [([[1, 1]], [0])], activation='relu'))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[[6.]]\n"


class Mixing(nn.Linear):
    def forward(self, x):
        return super().forward(x - x.mean(0))


class Dropping(nn.Linear):
    def forward(self, x):
        return nn.functional.dropout(super().forward(x))


def hooked():
    module = made("mlp")
    module[2].register_forward_hook(lambda layer, given, found: found * module[0].bias)
    return module


def silent_dropout():
    """Its output is 0, and its gradients are not."""
    module = nn.Sequential(Dropping(6, 20), nn.Linear(20, 1, bias=False))
    nn.init.zeros_(module[1].weight)
    return module


RELU, ORDER = {"activation": "relu"}, ["stem", "left", "right", "head"]


@pytest.mark.parametrize(
    ("network", "keywords", "words"),
    [
        (renamed(*ORDER), {}, 'as in activation="relu"'),
        (renamed(*ORDER), RELU, "do not settle the order.*with layers="),
        (renamed(*ORDER), RELU | {"layers": ORDER[:1] + ORDER[2:]}, "leaves out 'left'"),
        (renamed(*ORDER), RELU | {"layers": ["stem", "lift"]}, "Did you mean 'left'"),
        (renamed(*ORDER), RELU | {"layers": ORDER[::-1]}, "'head' gives 3 values, but 'right' takes 9"),
        (made("Residual").state_dict(), RELU, r"no layer explains the tensor 'norm\.weight'"),
        (made("cnn").state_dict(), RELU, r"no layer explains the tensor '0\.weight'"),
        (made("mlp").state_dict() | {"temperature": 2.0}, RELU, "no layer explains the tensor 'temperature'"),
        (made("mlp")[2:].state_dict(), RELU, "takes 9 values, but the inputs have d=6"),
        ([(np.ones((2, 6)), np.ones(3))], RELU, "no matrix fits it"),
        ([(np.full((2, 6), np.nan), None)], RELU, "NaN"),
        ([(np.full((6, 6), 1e200), None)] * 3, RELU, "too large for float64"),
        ([np.ones((3, 6))], RELU, r"no pair \(W, b\)"),
        (np.ones((2, 6)), RELU, "network must be"),
        (made("mlp"), RELU, "Leave activation"),
        (made("mlp"), {"outputs": 3}, "an index from 0 to 2"),
        (made("mlp"), {"kernel": "nngp"}, "Did you mean 'last'"),
        (made("mlp"), {"X2": X[:, :5]}, "X2 has inputs of shape"),
        (made("mlp").requires_grad_(False), {}, "all frozen"),
        (made("cnn"), {}, r"fails on float64 inputs of shape \(7, 6\)"),
        (nn.LSTM(6, 2), {}, "must return one tensor"),
        (Mixing(6, 2), {}, "depends on the others in its batch"),
        (silent_dropout(), {}, "or on chance"),
        (hooked(), {}, r"reaches '0\.bias' through a lambda or a hook"),
        (made("Bare"), {"kernel": "first"}, "Freeze the others"),
        (nn.Linear(6, 2, dtype=torch.complex64), {}, "complex"),
        ([(np.ones((2, 6)), None), (np.ones((2, 3)), None)], RELU, r"should be \(out, in\): '0' gives 2 values"),
        (nn.Sequential(nn.Linear(6, 2), nn.BatchNorm1d(2, track_running_stats=False)), {}, "more than 1 value"),
    ],
)
def test_refusals(network, keywords, words):
    with pytest.raises(InputError, match=words):
        empirical_ntk(X, network, **keywords)


def test_analyze():
    module, images = made("cnn"), np.random.default_rng(1).standard_normal((9, 2, 6, 6))
    found = gramsweep.analyze(images, network=module, outputs="sum")
    np.testing.assert_allclose(found.eigenvalues, slow.spectrum(explicit_ntk(images, module, outputs="sum")), 1e-9)
    assert (found.kernel, found.parameters) == ("ntk", sum(p.numel() for p in module.parameters()))
    assert not [name for name in found.data_vars if "limit" in name or found[name].isnull().any()]

    found = gramsweep.analyze(
        np.r_[X, 2 * X[:1], X[4:5], 0 * X[:1]], network=made("mlp").state_dict(), activation="relu"
    )
    assert (found.duplicate_rows.values.tolist(), found.lambda_min, found.gram_rank) == ([[4, 12]], 0, 13)
    with pytest.raises(InputError, match="distribution has no meaning with network"):
        gramsweep.analyze(X, network=module, distribution="gaussian")
    with pytest.raises(InputError, match="outputs needs network"):
        gramsweep.analyze(X, outputs=0)
