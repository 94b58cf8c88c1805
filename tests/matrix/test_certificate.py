"""Certificates from products alone, against whole spectra."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import gramsweep
from gramsweep.matrix import solves
from gramsweep.matrix.certificate import is_definite
from gramsweep.matrix.interface import Estimate
from running import run

DEEP = {"depth": 3, "kernel": "ntk", "distribution": "gaussian", "bias": 0.1}


def planted(rng, values):
    Q = np.linalg.qr(rng.standard_normal((len(values),) * 2))[0]
    return (Q * values) @ Q.T


@given(seed=st.integers(0, 9999), m=st.integers(1, 60), least=st.sampled_from([1e-6, 1e-3, 0, -1e-6, -1]))
def test_it_accepts_just_the_definite_matrices_whatever_the_preconditioner(seed, m, least):
    rng = np.random.default_rng(seed)
    A, M = planted(rng, np.r_[least, rng.uniform(0.1, 10, m - 1)]), planted(rng, rng.uniform(0.1, 10, m))
    assert is_definite(lambda V: V @ A, lambda R: R @ M, rng.standard_normal((2, m))) == (least > 0)


def test_a_hidden_negative_direction_fools_it_less_often_than_it_allows():
    """The other eigenvalues are done with at once, so it is fooled just when both probes nearly miss that direction."""
    rng, runs = np.random.default_rng(0), 2000
    values = np.r_[-1e-9, np.ones(199)]
    fooled = sum(is_definite(lambda V: V * values, np.copy, rng.standard_normal((2, 200)), 0.25) for _ in range(runs))
    expected = (2 * stats.norm.cdf(0.9 * np.sqrt(np.pi * 0.25 / 2)) - 1) ** 2
    assert abs(fooled / runs - expected) < 4 * np.sqrt(expected / runs)
    assert fooled / runs < 0.25


@pytest.mark.parametrize("grid", [{"d": 3}, {"d": 20}, {"d": 100}, {"d": 8} | DEEP], ids=str)
def test_on_tiles_it_accepts_just_below_the_smallest_eigenvalue_and_refuses_just_above(grid, monkeypatch):
    sweep, is_above, verdicts = {"grid": {"m": 400} | grid, "quantities": "bound_certified_limit"}, solves.is_above, []
    dense = run(sweep, False)

    def trying(team, name, floor, probes):
        least = dense.lambda_min_limit.item() / name.unit
        verdicts.extend(is_above(team, name, share * least, probes) for share in (0.99, 0.999, 1.001, 1.5))
        return is_above(team, name, floor, probes)

    monkeypatch.setattr(solves, "is_above", trying)
    found = run(sweep, False, placement="rounded tiles")
    assert verdicts == [True, True, False, False]
    assert 0.99 * dense.lambda_min_limit < found.bound_certified_limit < dense.bound_certified_limit
    assert dense.bound_certified_limit < dense.lambda_min_limit


def test_an_eigenvalue_that_is_not_the_smallest_is_not_certified(monkeypatch):
    sweep = {"grid": {"d": 5, "m": 300}, "quantities": "bound_certified_limit"}
    wrong = Estimate(1.1 * run(sweep, False).lambda_min_limit.item(), 0.0)
    monkeypatch.setattr(solves, "smallest", lambda *given: wrong)
    with pytest.warns(UserWarning, match="is not the smallest"):
        assert run(sweep, False, placement="tiles").bound_certified_limit.isnull()


@pytest.mark.parametrize("placement", ["auto", "rounded tiles"])
def test_a_singular_matrix_and_a_users_network_have_bounds_too(placement):
    rng = np.random.default_rng(0)
    layers = [(rng.standard_normal((40, 5)), None), (rng.standard_normal((1, 40)), None)]
    grid = {"d": 5, "m": [60, 300], "distribution": "net", "kernel": "ntk", "activation": "relu"}
    sweep = {"grid": grid, "distributions": {"net": {"network": layers}}, "quantities": "bound_certified"}
    found = run(sweep, False, placement=placement).squeeze()
    assert 0.99 * found.lambda_min[0] < found.bound_certified[0] < found.lambda_min[0]
    assert found.bound_certified[1] == 0


def test_bounds_rest_on_it_for_weights_without_a_power_series():
    names = ["width_sufficient", "bound_chernoff", "bound_weyl", "bound_bernstein", "lambda_min_limit"]
    sweep = {"inputs": "orthant", "grid": {"d": 10, "m": 300, "n": 20_000, "distribution": "matching"}}
    dense, found = (run(sweep, False, quantities=names, placement=where) for where in ("auto", "rounded tiles"))
    assert 1 < found.width_sufficient / dense.width_sufficient < 1.01
    assert 1 < found.bound_bernstein / dense.bound_bernstein < 1 + 1e-6
    for name in "bound_chernoff", "bound_weyl":
        assert 0 < abs(dense[name] - found[name]) < 0.01 * dense.lambda_min_limit


def test_attributes_count_the_certificates_doubt():
    found = gramsweep.run({"grid": {"d": 3, "m": 5, "n": 9}, "quantities": "bounds"}, store=False)
    expected = {"certified": 1 - 1e-6, "certified_limit": 1 - 1e-6, "weyl": 1 - 1e-6, "chernoff": 0.95 - 1e-6}
    expected |= {"bernstein": 0.95 - 1e-6, "whitened": 1, "hadamard": 1, "frobenius": 1, "l2": 0.95}
    assert {name: found[f"bound_{name}"].probability for name in expected} == expected
    assert found.bound_certified_limit.target == "lambda_min_limit"
