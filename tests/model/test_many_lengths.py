"""G between many inputs of unequal lengths, whose series are interpolated."""

import numpy as np
import pytest

import gramsweep
import slow
import slow_models
from gramsweep.model import expectations, interpolation


@pytest.mark.parametrize(("spread", "is_interpolated"), [(1.02, True), (3, True), (1e4, False)])
@pytest.mark.parametrize("activation", ["tanh", "softplus", "silu", "sigmoid"])
def test_each_entry_is_as_it_would_be_among_few(monkeypatch, activation, spread, is_interpolated):
    rng, sizes, series = np.random.default_rng(0), [], expectations._complete_series
    X = slow.unit(rng.standard_normal((120, 5))) * np.geomspace(1.5 / spread, 1.5, 120)[:, None]
    model, some = {"activation": activation, "depth": 2, "gain": 1.3, "kernel": "ntk"}, [0, 37, 38, 90, 119]

    def counting(function, roots, terms, sphere):
        sizes.append(len(roots))
        return series(function, roots, terms, sphere)

    monkeypatch.setattr(expectations, "_complete_series", counting)
    found = gramsweep.gram_limit(X, distribution="gaussian", **model)[np.ix_(some, some)]
    exact = slow_models.limit(X[some], **model)
    assert (abs(found - exact) / np.sqrt(np.outer(exact.diagonal(), exact.diagonal()))).max() < 1e-13
    assert interpolation.NODES in sizes
    assert (120 in sizes) != is_interpolated


@pytest.mark.parametrize(("activation", "depth", "gain"), [("silu", 10, 1.6), ("silu", 20, 1.5), ("tanh", 50, 1.2)])
def test_interpolation_does_not_add_up_over_many_layers(monkeypatch, activation, depth, gain):
    X = np.random.default_rng(0).standard_normal((100, 17)) / 17**0.5
    model = {"activation": activation, "depth": depth, "gain": gain, "kernel": "ntk", "distribution": "gaussian"}
    found = gramsweep.gram_limit(X, **model)
    monkeypatch.setattr(expectations, "interpolated", lambda function, roots: function(roots))
    direct = gramsweep.gram_limit(X, **model)
    assert (abs(found - direct) / np.sqrt(np.outer(direct.diagonal(), direct.diagonal()))).max() < 1e-13
