"""G for any model, against reference values, plain quadrature and high precision."""

import json
from pathlib import Path

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special

import gramsweep
import slow
import slow_models
from gramsweep import InputError
from gramsweep.model.activations import ACTIVATIONS, built_in_activation
from gramsweep.model.model import Model
from gramsweep.model.power_series import power_series

ORACLE = json.loads((Path(__file__).parents[1] / "support" / "oracle_general.json").read_text())
NTK = {"kernel": "ntk", "distribution": "gaussian"}
KERNELS = "first", "last", "ntk"
BUMP = (lambda u: u + np.exp(-u * u), lambda u: 1 - 2 * u * np.exp(-u * u))  # easy for quadrature to step over


def keywords(case):
    name, parameter = case["activation"], case["parameter"]
    activation = slow_models.OWN.get(name, f"{name}({parameter})" if name == "leaky_relu" else name)
    found = {key: case[key] for key in ("depth", "scale", "gain", "bias", "distribution")}
    return found | {"activation": activation, "degree": parameter if name == "relu" else 1}


def case_name(case):
    return "-".join(str(case[key]) for key in ("activation", "parameter", "depth", "bias", "distribution"))


def assert_close(found, expected, tolerance):
    assert abs(found - expected).max() <= tolerance * abs(np.asarray(expected)).max()


@pytest.mark.parametrize("case", ORACLE["limit"] + ORACLE["near_parallel"], ids=case_name)
def test_reference_values(case):
    X, tolerance = np.array(case.get("X", ORACLE["X"])), case.get("tolerance", ORACLE["tolerance"])
    for kernel in KERNELS:
        expected, model = np.array(case[kernel]), keywords(case) | {"kernel": kernel}
        assert_close(gramsweep.gram_limit(X, **model), expected, tolerance)
        assert_close(gramsweep.gram_limit(X[:2], X2=X[1:], **model), expected[:2, 1:], tolerance)
        # The first three rows have one length, so they take the table.
        assert_close(gramsweep.gram_limit(X[:3], **model), expected[:3, :3], tolerance)


@pytest.mark.parametrize("case", ORACLE["mercer"], ids=lambda case: f"{case['activation']}-{case['d']}")
def test_reference_mercer_spectra(case):
    found = gramsweep.mercer_spectrum(case["d"], 50, kernel=case["kernel"], **keywords(case))
    np.testing.assert_allclose(found.gamma[case["orders"]], case["gamma"], rtol=case["relative_tolerance"], atol=0)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_an_activation_is_what_it_says(name):
    made, (value, slope) = built_in_activation(name), slow_models.ACTIVATIONS[name]
    u = np.r_[np.linspace(-40, 40, 80_001), -800, 800]
    np.testing.assert_allclose(made.value(u), value(u), rtol=1e-13, atol=1e-14)
    np.testing.assert_allclose(made.slope(u), slope(u), rtol=1e-13, atol=1e-14)
    assert 1 <= made.largest_slope / abs(slope(u)).max() < 1 + 1e-5
    assert made.largest_value == (1 if abs(value(u)).max() < 2 else np.inf)


@pytest.mark.parametrize("name", ["elu", "leaky_relu", "tanh", "gelu"])
@pytest.mark.parametrize("equal", [True, False])
def test_against_plain_quadrature(name, equal):
    X = np.random.default_rng(1).standard_normal((3, 5)) / 2
    X, model = slow.unit(X) * 0.9 if equal else X, {"depth": 2, "gain": 1.2, "bias": 0.2}
    found = gramsweep.gram_limit(X, activation=slow_models.OWN.get(name, name), **model, **NTK)
    assert_close(found, slow_models.limit(X, name, **model), 1e-12)


@pytest.mark.parametrize("name", ["erf", "sin", "gelu"])
@pytest.mark.parametrize("scale", [1e-4, 3, 12])
def test_series_and_polar_quadrature_agree_with_closed_forms(name, scale):
    X, model = np.array(ORACLE["X"]), {"scale": scale, **NTK}
    found = gramsweep.gram_limit(X, activation=slow_models.ACTIVATIONS[name], **model)
    assert_close(found, gramsweep.gram_limit(X, activation=name, **model), 1e-12)


@pytest.mark.parametrize("d", [2, 3, 7, 500])
def test_polar_quadrature_on_the_sphere(d):
    X, model = np.random.default_rng(d).standard_normal((4, d)), {"kernel": "ntk", "distribution": "uniform"}
    found = gramsweep.gram_limit(X, activation=slow_models.ACTIVATIONS["leaky_relu(0.2)"], **model)
    assert_close(found, gramsweep.gram_limit(X, activation="leaky_relu(0.2)", **model), 1e-12)


@pytest.mark.parametrize("d", [2, 4, 9, 2000])
def test_a_smooth_activation_on_the_sphere(d):
    """sin(u)·sin(v) is a difference of two cosines, and the mean of each is an integral over one angle."""
    X = 2 * slow.unit(np.random.default_rng(d).standard_normal((2, d))) * [[1], [3]]

    def mean_cosine(x):
        size, window = np.linalg.norm(x), (0, min(np.pi / 2, 12 / d**0.5))
        total = integrate.quad(lambda a: np.cos(size * np.sin(a)) * np.cos(a) ** (d - 2), *window)[0]
        return total / integrate.quad(lambda a: np.cos(a) ** (d - 2), *window)[0]

    expected = [[(mean_cosine(x - y) - mean_cosine(x + y)) / 2 for y in X] for x in X]
    assert_close(gramsweep.gram_limit(X, activation="sin", kernel="last", distribution="uniform"), expected, 1e-11)


@pytest.mark.parametrize("name", ["erf", "relu", "abs"])
def test_a_deep_network_keeps_its_digits_at_every_angle(name):
    """Erf at this gain is chaotic: it multiplies a small angle ten thousand times."""
    angles, gain = (
        np.r_[0, 10.0 ** -np.arange(0.5, 13), 2, np.pi - 10.0 ** -np.arange(1, 10, 2)],
        2 if name == "erf" else 1.2,
    )
    X = np.c_[np.cos(angles), np.sin(angles)]

    def means(q, c):
        if name == "erf":
            rest = mpmath.sqrt((1 + 2 * q) ** 2 - 4 * c * c)
            return 2 * mpmath.atan2(2 * c, rest) / mpmath.pi, 4 / (mpmath.pi * rest)
        angle, leak = mpmath.acos(c / q), -(name == "abs")
        slopes = leak + (1 - leak) ** 2 * (mpmath.pi - angle) / (2 * mpmath.pi)
        return c * slopes + (1 - leak) ** 2 * q * mpmath.sin(angle) / (2 * mpmath.pi), slopes

    def ntk(x):
        q, c = mpmath.mpf(1), mpmath.cos(mpmath.atan2(x[1], x[0]))
        total = c
        for _ in range(50):
            (value, slopes), q = means(q, c), mpmath.mpf(gain) ** 2 * means(q, q)[0]
            c = mpmath.mpf(gain) ** 2 * value
            total = mpmath.mpf(gain) ** 2 * slopes * total + c
        return float(total)

    with mpmath.workdps(60):
        expected = list(map(ntk, X))
    assert_close(gramsweep.gram_limit(X, depth=50, activation=name, gain=gain, **NTK)[0], expected, 1e-12)


@pytest.mark.parametrize("name", ["erf", "tanh", "sin"])
@pytest.mark.parametrize("rows", [2, 3])
def test_an_odd_activation_keeps_opposite_inputs_opposite(name, rows):
    """The third row has another length, and so rules out the table."""
    G = gramsweep.gram_limit([[0.6, 0.8], [-0.6, -0.8], [0, 2]][:rows], activation=name, depth=100, gain=3, **NTK)
    assert G[0, 1] == pytest.approx(-G[0, 0], rel=1e-12)


def test_a_kernel_that_oscillates_at_small_angles():
    """On the circle, the mean of cos(w·x) is Bessel's J₀(‖x‖)."""
    angles = np.array([0, 0.02, 0.07, 0.13, 1, 3.05])
    X = np.c_[np.cos(angles), np.sin(angles)]
    found = gramsweep.gram_limit(X, activation="sin", scale=400, kernel="last", distribution="uniform")[0]
    assert_close(found, (special.j0(800 * np.sin(angles / 2)) - special.j0(800 * np.cos(angles / 2))) / 2, 1e-11)


@pytest.mark.parametrize(("depth", "gain"), [(14, 0.1), (23, 0.3), (100, 0.5)])
def test_the_power_series_of_a_network_that_makes_all_inputs_alike(depth, gain):
    """Its first coefficient is the kernel's slope at orthogonal inputs, which is 10⁻¹⁴ or far less."""

    def ntk(c):
        q, squared = mpmath.mpf(2), mpmath.mpf(gain) ** 2
        total = c = c + 1
        for _ in range(depth):
            angle = mpmath.acos(c / q)
            slopes = (1 - angle / mpmath.pi) / 2
            c, q = squared * (c * slopes + q * mpmath.sin(angle) / (2 * mpmath.pi)) + 1, squared * q / 2 + 1
            total = squared * slopes * total + c
        return total

    with mpmath.workdps(300):
        step = mpmath.mpf(10) ** -30
        expected = float((ntk(step) - ntk(-step)) / (2 * step))
    series = power_series(Model(depth, "relu", "ntk", 1.0, gain, 1.0), built_in_activation("relu"), None, 256)
    assert series[1] == pytest.approx(expected, rel=1e-9, abs=0)


@given(st.sampled_from(["relu", "abs", "tanh", "gelu"]), st.integers(1, 150), st.floats(0.05, 0.5), st.integers(1, 3))
def test_a_power_series_never_passes_its_kernel(name, depth, gain, degree):
    """The Hadamard bound rests on this."""
    degree = degree if name == "relu" else 1
    model = Model(depth, name, "ntk", 0.5, gain / degree**2, 0.7, degree)
    series = power_series(model, built_in_activation(name, degree), None, 256)
    peak, orthogonal = gramsweep.gram_limit(np.eye(2), **model._asdict(), distribution="gaussian")[0]
    assert (series >= 0).all()
    assert series[1:].sum() <= peak - orthogonal + 1e-13 * peak


@pytest.mark.parametrize("name", ["relu", "tanh", "gelu"])
def test_tiles_of_a_large_matrix_are_in_their_places(name):
    X = np.random.default_rng(0).standard_normal((700, 3))
    model, some = {"depth": 2, "activation": name, "bias": 0.3 * (name != "relu"), **NTK}, [0, 255, 256, 300, 511, 699]
    for rows in X / 2, slow.unit(X):
        G = gramsweep.gram_limit(rows, **model)
        assert np.array_equal(G, G.T)
        assert_close(G[np.ix_(some, some)], gramsweep.gram_limit(rows[some], **model), 1e-13)
        assert_close(gramsweep.gram_limit(rows[:300], X2=rows[100:], **model), G[:300, 100:], 1e-13)


models = st.fixed_dictionaries(
    {
        "depth": st.integers(1, 6),
        "activation": st.sampled_from(list(slow_models.ACTIVATIONS)),
        "kernel": st.sampled_from(KERNELS),
        "scale": st.floats(0.1, 2),
        "gain": st.floats(0.5, 1.6),
        "bias": st.sampled_from([0, 1e-9, 0.1, 1]),
        "distribution": st.just("gaussian"),
    }
)


@given(models, st.integers(2, 6), st.booleans(), st.integers(0, 2**32))
def test_it_is_semidefinite_and_ignores_rotations(model, d, equal, seed):
    rng = np.random.default_rng(seed)
    X = slow.unit(rng.standard_normal((12, d))) * (1 if equal else rng.uniform(0, 1.5, (12, 1)))
    X[3], X[5] = X[0], -X[1]
    G = gramsweep.gram_limit(X, **model)
    assert np.linalg.eigvalsh(G)[0] >= -1e-13 * G.trace()
    assert_close(G[3], G[0], 1e-14)
    assert_close(gramsweep.gram_limit(X @ np.linalg.qr(rng.standard_normal((d, d)))[0], **model), G, 1e-12)


@pytest.mark.parametrize("name", ["relu", "tanh", "sigmoid", "gelu"])
@pytest.mark.parametrize("bias", [0, 0.5])
def test_a_zero_input_is_the_limit_of_small_ones(name, bias):
    X, model = np.array([[0.0, 0], [1, 1], [0.2, -1]]), {"depth": 2, "activation": name, "bias": bias, **NTK}
    near = X + np.array([[1e-14], [0], [0]])
    assert_close(gramsweep.gram_limit(X, **model), gramsweep.gram_limit(near, **model), 1e-12)


@given(models, st.sampled_from([3, 8, 40]))
def test_the_mercer_spectrum_adds_up_to_the_kernel(model, d):
    """A kink leaves a tail, so the kernel is damped by the Poisson kernel: Σ N·γ·r^order is its mean against that."""
    model = model | {"depth": min(model["depth"], 2)}
    found, r = gramsweep.mercer_spectrum(d, 50, **model), 0.2
    angles, weights = np.polynomial.legendre.leggauss(150)
    angles = np.pi * (angles + 1) / 2
    X, weights = np.c_[np.cos(angles), np.sin(angles)], weights * np.sin(angles) ** (d - 2)
    values = gramsweep.gram_limit([[1, 0]], X2=X, **model)[0]
    poisson = (1 - r * r) / (1 - 2 * r * X[:, 0] + r * r) ** (d / 2)
    total = (np.exp(found.log_multiplicity) * found.gamma * r**found.order).sum()
    assert total == pytest.approx(weights @ (values * poisson) / weights.sum(), rel=1e-9)


@pytest.mark.parametrize("degree", [1, 2, 4])
@pytest.mark.parametrize("d", [2, 5, 12, 300])
def test_the_general_spectrum_is_the_closed_form_or_unknown(degree, d):
    found = gramsweep.mercer_spectrum(d, 400, degree, gain=2, kernel="first", distribution="uniform").log_gamma
    expected = gramsweep.mercer_spectrum(d, 400, degree).log_gamma + np.log(4)
    np.testing.assert_allclose(found[:51], expected[:51], rtol=0, atol=1e-6)
    known = found.notnull().values
    np.testing.assert_allclose(found[known], expected[known], rtol=0, atol=1e-3)


def test_the_paper_s_model_takes_a_second_set_of_inputs():
    rng = np.random.default_rng(0)
    X, W = rng.standard_normal((90, 4)), rng.standard_normal((200, 4))
    for degree in 1, 3:
        assert_close(gramsweep.gram(X[:70], W, degree, X2=X[50:]), slow.gram(X, W, degree)[:70, 50:], 1e-14)
        assert_close(gramsweep.gram_limit(X[:70], degree, X2=X[50:]), gramsweep.gram_limit(X, degree)[:70, 50:], 1e-14)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ({"depth": 2}, 'kernel="ntk" and distribution="gaussian"'),
        ({"kernel": "ntk"}, "must name both"),
        ({"bias": 0.1, "distribution": "gaussian"}, "must name both"),
        ({"depth": 1001, **NTK}, "from 1 to 1,000"),
        ({"gain": 0, **NTK}, "gain must be a number"),
        ({"bias": float("nan"), **NTK}, "bias must be a number"),
        ({"activation": "tahn", **NTK}, "Did you mean 'tanh'"),
        ({"activation": "relu(2)", **NTK}, "Its power is `degree`"),
        ({"activation": "leaky_relu(x)", **NTK}, "with a number"),
        ({"activation": "tanh", "degree": 2, **NTK}, "no meaning"),
        ({"activation": np.tanh, **NTK}, "a pair"),
        ({"activation": (np.cos, np.sin), **NTK}, "the function's slope there is"),
        ({"activation": (np.sum, np.sum), **NTK}, "for each entry"),
        ({"activation": (np.log, np.reciprocal), **NTK}, "not finite"),
        ({"activation": (lambda u: np.clip(u, -1, 1), lambda u: 1.0 * (abs(u) < 1)), **NTK}, "do not converge"),
        ({"activation": (lambda u: np.exp(u * u), lambda u: 2 * u * np.exp(u * u)), **NTK}, "do not converge"),
        ({"bias": 0.1, "kernel": "ntk", "distribution": "uniform"}, 'Use distribution="gaussian"'),
        ({"kernel": "nngp", "distribution": "gaussian"}, "Did you mean 'last'"),
        ({"activation": BUMP, "scale": 1e4, "bias": 1e-3, **NTK}, "do not converge"),
        ({"degree": 3, "depth": 12, **NTK}, "overflowed float64; lower"),
        ({"depth": 900, "gain": 0.5, **NTK}, "underflowed float64; raise"),
        ({"depth": 400, "activation": "sigmoid", "kernel": "first", "distribution": "gaussian"}, "underflowed"),
        ({"X2": np.ones((2, 3))}, "X2 has 3 columns"),
    ],
)
def test_refusals(model, cause):
    with pytest.raises(InputError, match=cause):
        gramsweep.gram_limit([[1, 0], [0.6, 0.8]], **model)
