"""The network, its penalty and its SGD against plain formulas and finite differences."""

import math
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gramsweep
import slow
from gramsweep.devices.cpu import penalty
from gramsweep.theory import risk
from gramsweep.training.network import Model, measure
from gramsweep.training.sgd import Descent, Diverged, Recipe, Run, batches

RECIPE = Recipe(penalty=0.0, loss="squared", steps=5, batch=4, rate=0.05, momentum=0.9, init=1.0)


def descend(model, recipe, *arguments):
    return Run(model, recipe, *arguments).weights_after(recipe.steps)


def problem(m=9, n=6, d=4, outputs=1, degree=1, logistic=False, seed=0):
    rng = np.random.default_rng(seed)
    X, W, Y = slow.unit(rng.standard_normal((m, d))), rng.standard_normal((n, d)), rng.standard_normal((m, outputs))
    return Model(rng.choice([-1.0, 1.0], (outputs, n)), degree, logistic, 0.0), W, X, np.sign(Y) if logistic else Y


def regulariser(W, degree):
    k = slow.kernel(slow.unit(W), degree=degree)
    return np.mean(k[~np.eye(len(W), dtype=bool)] ** 2)


def objective(model, W, X, Y, strength=0.0):
    F = np.maximum(X @ W.T, 0) ** model.degree @ model.V.T
    losses = np.logaddexp(0, -Y * F) if model.logistic else (F - Y) ** 2 / 2
    return losses.sum() / len(X) + (strength and strength * regulariser(W, model.degree))


def differences(function, W, h=1e-6):
    """Central differences: off by h² for the curvature and eps/h for rounding, so 1e-9 of the value."""
    steps = h * np.eye(W.size).reshape(-1, *W.shape)
    return np.reshape([(function(W + step) - function(W - step)) / (2 * h) for step in steps], W.shape)


@pytest.mark.parametrize("strength", [0.0, 30.0])
@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("degree", [1, 2, 3])
@pytest.mark.parametrize("logistic", [False, True])
def test_gradients_agree_with_finite_differences(logistic, degree, outputs, strength):
    model, W, X, Y = problem(outputs=outputs, degree=degree, logistic=logistic)
    descent = Descent(model, RECIPE._replace(penalty=strength, rate=1.0, batch=len(X)), W, X, Y)
    assert descent.step(np.arange(len(X))) == pytest.approx(objective(model, W, X, Y), rel=1e-13)
    expected = differences(lambda W: objective(model, W, X, Y, strength), W)
    tolerance = 1e-8 * objective(model, W, X, Y, strength)
    np.testing.assert_allclose(W - descent.W, expected, rtol=0, atol=tolerance)
    fit = measure(model, W, [(X[:4], Y[:4]), (X[4:8], Y[4:8]), (X[8:], Y[8:])], gradient=True)
    assert (np.abs(fit.gradient - expected).max() > 100 * tolerance) == bool(strength)
    assert strength or np.abs(fit.gradient - expected).max() < tolerance


@pytest.mark.parametrize("degree", [1, 2, 3])
@pytest.mark.parametrize("tile", [1, 4, 10, 11])
def test_the_penalty_is_the_same_however_it_is_tiled(monkeypatch, tile, degree):
    monkeypatch.setattr(penalty, "TILE", tile)
    W = problem(n=11)[1]
    gradient = np.ones(W.T.shape)
    call = penalty.Penalty(W.T.copy(), gradient, degree, 2.0)
    assert call() == call() == pytest.approx(regulariser(W, degree), rel=1e-12)
    expected = differences(lambda W: regulariser(W, degree), W)
    np.testing.assert_allclose((gradient.T - 1) / 4, expected, rtol=0, atol=1e-8 * regulariser(W, degree))


@pytest.mark.parametrize("real", [np.float32, np.float64])
@pytest.mark.parametrize("degree", [1, 2])
def test_descent_follows_the_textbook_recurrence(degree, real):
    model, W, X, Y = problem(outputs=2, degree=degree)
    recipe, expected, velocity = RECIPE._replace(penalty=3.0, rate=0.01), W, 0
    for picks in islice(batches(np.random.default_rng(1), len(X), 4), recipe.steps):
        gradient = differences(lambda W, at=picks: objective(model, W, X[at], Y[at], 3.0), expected)
        velocity = 0.9 * velocity + gradient
        expected = expected - 0.01 * velocity
    trained = descend(model, recipe, W, X.astype(real), Y, np.random.default_rng(1))
    np.testing.assert_allclose(trained, expected, rtol=0, atol=1e-8 if real is np.float64 else 3e-6)  # 25 roundings
    assert np.abs(trained - W).max() > 0.01


def test_each_epoch_is_a_fresh_permutation():
    epochs = np.reshape(list(islice(batches(np.random.default_rng(0), 11, 3), 60)), (20, 9))
    assert all(len(set(epoch)) == 9 for epoch in epochs)
    assert len(set(map(tuple, epochs))) == 20
    assert set(epochs.ravel()) == set(range(11))


def test_training_on_sparse_inputs_matches_float64():
    model, W, X, Y = problem(m=40, n=70, d=30, outputs=3)
    X *= np.abs(X) > 0.25
    single, double = (descend(model, RECIPE, W, X.astype(real), Y, np.random.default_rng(0)) for real in ("f4", "f8"))
    np.testing.assert_allclose(single, double, rtol=0, atol=1e-5)  # 25 roundings of entries up to 4


@given(st.integers(1, 8), st.integers(4, 9), st.integers(1, 3), st.sampled_from([0, 0.3, 1]), st.integers(0, 999))
def test_the_gradient_is_d_times_the_residual(m, n, degree, subgradient, seed):
    model, W, X, Y = problem(m, n, degree=degree, seed=seed)
    W[0] = 0  # a dead unit, and a kink that only rounding moves from zero
    X[0], W[1] = slow.unit(np.array([[1.0, 2, 3, 0]])), [0.1, 0.1, -0.1, 5]
    model = model._replace(subgradient=float(subgradient))
    D = np.einsum("k,lk,lc->kcl", model.V[0], slow.slopes(X, W, degree, subgradient), X).reshape(-1, m)
    G_n = gramsweep.gram(X, W, degree, subgradient=subgradient)
    np.testing.assert_allclose(D.T @ D, n * G_n, rtol=0, atol=1e-13 * (1 + n * G_n.max()))
    r = (np.maximum(X @ W.T, 0) ** degree @ model.V[0] - Y[:, 0]) / m
    fit = measure(model, W, [(X, Y)], gradient=True)
    np.testing.assert_allclose(fit.gradient.ravel(), D @ r, rtol=0, atol=1e-12 * (1 + (abs(D) @ abs(r)).max()))
    assert fit.residual_norm == pytest.approx(np.linalg.norm(r), rel=1e-10)


def test_the_certificate_is_attained_along_the_weakest_direction():
    model, W, X, _ = problem(m=6, n=20)
    values, vectors = np.linalg.eigh(slow.gram(X, W))
    fit = measure(model, W, [(X, np.maximum(X @ W.T, 0) @ model.V.T + vectors[:, :1])], gradient=True)
    assert risk.train_loss_bound(np.linalg.norm(fit.gradient), values[0], 6, 20) == pytest.approx(fit.loss, rel=1e-10)


def test_risk_bounds_by_hand():
    assert risk.lemma14(0.5, 3, 1, 16, math.exp(-8)) == pytest.approx(0.5 + 6 + 5)
    for norm, C, share in (0, 1, 2), (1, 1, 2), (2.5, 4, 12), (4, 4, 12), (4.01, 8, 20):
        expected = 0.5 + 6 * (1 + C) * C / 4 + (1 + C) ** 2 / 4
        assert risk.risk_bound(0.5, norm, 1, 16, 2, share * math.exp(-8)) == pytest.approx(expected)


def test_logistic_loss_survives_huge_margins():
    model, W, X, Y = problem(logistic=True)
    assert measure(model, 1e6 * W, [(X, Y)], False).loss == pytest.approx(objective(model, 1e6 * W, X, Y), rel=1e-13)


@pytest.mark.parametrize("steps", [1, 300])
@pytest.mark.parametrize("degree", [1, 3])
def test_divergence_names_the_rate_even_on_the_last_step(degree, steps):
    model, W, X, Y = problem(degree=degree)
    with pytest.raises(Diverged, match="rate = 50000"):
        descend(model, RECIPE._replace(rate=5e4, steps=steps), W, X.astype("f4"), Y, np.random.default_rng(0))
