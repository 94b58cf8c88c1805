"""Every law: its prefix property, and a test of what it should be. Statistical tests reject at 1e-4."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import gramsweep
import slow
from gramsweep.laws.inputs import INPUT_LAWS, given_inputs
from gramsweep.laws.law import Size
from gramsweep.laws.streams import Source
from gramsweep.laws.weights import LAWS

SEQUENCES = [name for name, law in LAWS.items() if not law.axes]


def law_of(inputs):
    return INPUT_LAWS[inputs] if isinstance(inputs, str) else given_inputs(inputs, shuffle=True)


def weights(name, n, d, trial=0, inputs="orthant"):
    source = Source(0, d, trial, law_of(inputs))
    return LAWS[name].draw(source, Size(d, 0, n)) if LAWS[name].axes else LAWS[name].draw(source, 0, n)


def assert_uniform(W):
    """Along any direction, (1 + cosine)/2 of a uniform vector is Beta((d−1)/2, (d−1)/2)."""
    d = W.shape[1]
    for direction in np.eye(d)[0], np.eye(d)[-1], np.ones(d) / np.sqrt(d):
        assert stats.kstest((1 + W @ direction) / 2, stats.beta((d - 1) / 2, (d - 1) / 2).cdf).pvalue > 1e-4


@pytest.mark.parametrize("name", LAWS)
@pytest.mark.parametrize("d", [2, 9])
def test_rows_have_unit_length_and_trials_differ(name, d):
    W = weights(name, 37, d)
    assert W.shape == (37, d)
    if name == "gaussian":
        np.testing.assert_allclose(slow.unit(W), weights("uniform", 37, d), rtol=1e-15)
    else:
        np.testing.assert_allclose(np.linalg.norm(W, axis=1), 1, rtol=1e-15)
    assert not np.allclose(W, weights(name, 37, d, trial=1))


@pytest.mark.parametrize("name", SEQUENCES)
@given(st.integers(2, 7), st.integers(0, 2500), st.integers(1, 1100))
def test_any_stretch_is_part_of_the_whole(name, d, start, length):
    stretch = LAWS[name].draw(Source(0, d, 0, law_of("orthant")), start, start + length)
    assert np.array_equal(stretch, weights(name, 3600, d)[start : start + length])


@pytest.mark.parametrize("inputs", ["sphere", "orthant", np.arange(1.0, 9001).reshape(-1, 3)])
def test_inputs_for_a_smaller_m_are_a_prefix(inputs):
    source = Source(5, 3, 2, law_of(inputs))
    assert np.array_equal(source.points(1030), source.points(2500)[:1030])


@pytest.mark.parametrize("name", ["uniform", "sobol", "superposition"])
def test_uniform_laws(name):
    assert_uniform(weights(name, 20_000, 5, inputs="sphere"))


def test_inputs_are_uniform_and_not_the_weights():
    X = Source(0, 5, 0, law_of("sphere")).points(20_000)
    assert_uniform(X)
    assert abs(np.corrcoef(X.ravel(), weights("uniform", 20_000, 5).ravel())[0, 1]) < 4 / np.sqrt(X.size)


@pytest.mark.parametrize("d", [2, 4])
def test_matching_is_uniform_outside_two_orthants(d):
    W, reference = weights("matching", 30_000, d), slow.unit(np.random.default_rng(0).standard_normal((60_000, d)))
    assert ((W > 0).any(axis=1) & (W < 0).any(axis=1)).all()
    reference = reference[(reference > 0).any(axis=1) & (reference < 0).any(axis=1)]
    assert stats.ks_2samp(W.sum(axis=1), reference.sum(axis=1)).pvalue > 1e-4
    X = Source(0, d, 0, law_of("orthant")).points(8)
    assert np.abs(slow.gram(X, W) - slow.limit(X, matching=True)).max() < 4.5 * 0.5 / np.sqrt(len(W))


@pytest.mark.parametrize("d", [3, 12])
def test_superposition_over_the_orthant(d):
    squares = weights("superposition", 100_000, d).sum(axis=1) ** 2
    assert squares.mean() == pytest.approx(1 - 2 / np.pi, abs=4 * stats.sem(squares))


@pytest.mark.parametrize("d", [2, 3, 50])
def test_superposition_over_a_file_sits_on_a_kink_of_some_row(d):
    rows = np.random.default_rng(0).standard_normal((6, d))
    kinks = np.abs(weights("superposition", 6000, d, inputs=rows) @ slow.unit(rows).T) <= d * np.finfo(float).eps
    assert (kinks.sum(axis=1) == 1).all()
    assert stats.chisquare(kinks.sum(axis=0)).pvalue > 1e-4


def test_orthogonal_blocks_are_haar():
    blocks = weights("orthogonal", 40_000, 4).reshape(-1, 4, 4)
    np.testing.assert_allclose(blocks @ blocks.transpose(0, 2, 1), np.broadcast_to(np.eye(4), blocks.shape), atol=1e-14)
    for row in range(4):
        assert_uniform(blocks[:, row])
    assert stats.binomtest(int((np.linalg.det(blocks) > 0).sum()), len(blocks)).pvalue > 1e-4
    np.testing.assert_allclose(blocks[:, 0], weights("uniform", 40_000, 4)[::4], atol=1e-14)


def test_antipodal_mirrors_uniform():
    W = weights("antipodal", 2001, 5)
    assert np.array_equal(W[::2], weights("uniform", 1001, 5))
    assert np.array_equal(W[1::2], -W[:-1:2])


@pytest.mark.parametrize("name", ["sobol", "orthogonal", "diverse"])
def test_designs_are_more_even_than_uniform(name):
    def mean(law):
        return np.mean([gramsweep.l2_discrepancy(weights(law, 128, 4, trial)) for trial in range(8)])

    assert mean(name) < mean("uniform")
