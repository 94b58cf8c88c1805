"""G between many inputs of unequal lengths, whose series are interpolated."""

import numpy as np
import pytest

import gramsweep
import slow
import slow_models
from gramsweep.model import expectations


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
    assert expectations._NODES in sizes
    assert (120 in sizes) != is_interpolated
