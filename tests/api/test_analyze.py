import json
import math
import re
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file
from typer.testing import CliRunner

import gramsweep
import slow
from formats import FORMATS
from gramsweep.api import analyze as analysing
from gramsweep.api import stages, width
from gramsweep.api.models import choose
from gramsweep.cli import app, printer
from gramsweep.clusters.resources import Resources
from gramsweep.laws.inputs import INPUT_LAWS
from gramsweep.laws.law import Size
from gramsweep.laws.streams import Source
from gramsweep.laws.weights import uniform
from gramsweep.model.model import PAPERS
from gramsweep.quantities import QUANTITIES
from gramsweep.quantities.facts import USUAL_FACTS
from gramsweep.readers import read_rows
from gramsweep.sweep.spec import Analysis
from gramsweep.theory import culprits

ROOT = Path(__file__).parents[2]
MNIST = ROOT / "data/mnist/train-images-idx3-ubyte.gz"
RNG = np.random.default_rng(0)
X, W = 3 * RNG.normal(size=(60, 6)), RNG.normal(size=(90, 6))


def command(*arguments):
    result = CliRunner().invoke(app, ["analyze", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def assert_spectra(found, G_n, G):
    """The product promises 1e-12 of the largest eigenvalue."""
    finite, limit = slow.spectrum(G_n), slow.spectrum(G)
    expected = {"lambda_min": finite[-1], "lambda_max": finite[0], "eigenvalues": finite}
    expected |= {"lambda_min_limit": limit[-1], "lambda_max_limit": limit[0], "gram_rank": np.count_nonzero(finite)}
    expected["deviation"] = abs(np.linalg.eigvalsh(G_n - G)).max()
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, rtol=0, atol=1e-12 * limit[0], err_msg=name)


@pytest.mark.parametrize(("degree", "subgradient"), [(1, 0.0), (1, 0.5), (2, 0.0)])
def test_agrees_with_dense_algebra(device, degree, subgradient):
    inputs, weights = X.copy(), W.copy()
    inputs[:5, 0], weights[0], weights[1] = 0, np.eye(6)[0], 0  # five kinks and a dead unit
    found = gramsweep.analyze(inputs, weights, degree=degree, subgradient=subgradient, device=device, trials=0)
    U, scale = slow.unit(inputs), np.mean(np.linalg.norm(weights, axis=1) ** (2 * degree - 2))
    G_n, G = slow.gram(U, weights, degree, subgradient), scale * slow.limit(U, degree)
    assert_spectra(found, G_n, G)
    assert found.condition_number == pytest.approx(np.linalg.cond(G_n), rel=1e-9)
    assert found.condition_number_limit == pytest.approx(np.linalg.cond(G), rel=1e-9)
    assert found.bound_whitened <= found.lambda_min
    assert found.bound_hadamard <= found.lambda_min_limit <= found.bound_closest_pair
    assert all(found[name].isnull() for name in ("bound_chernoff", "bound_bernstein", "bound_discrepancy", "bound_l2"))
    assert "train_loss" not in found


@pytest.mark.skipif(not MNIST.exists(), reason="MNIST is not in data/mnist")
def test_three_thousand_digits_agree_with_dense_algebra():
    weights = np.random.default_rng(0).normal(size=(400, 784)).astype(np.float16)
    save_file({"hidden.weight": weights, "hidden.bias": weights[0]}, "model.safetensors")
    arguments = "model.safetensors", "--w-key", "hidden.weight", "--rows", 3000, "--trials", 0, "--json"
    found = json.loads(command(MNIST, *arguments))
    U, V = slow.unit(read_rows(MNIST)[:3000].astype(float)), slow.unit(weights.astype(float))

    def kernel(rows):  # no two of these are close, so the arc cosine is exact enough
        cosines = rows @ rows.T
        np.fill_diagonal(cosines, 1)
        return 0.5 - np.arccos(cosines) / (2 * np.pi)

    K = U @ U.T
    assert_spectra(found, slow.gram(U, V), K * kernel(U))
    assert found["closest_pairs"][0] == list(np.unravel_index(np.triu(K, 1).argmax(), K.shape))
    variance = 1 / 2 * sum(1 / (392 + i) ** 2 for i in range(10**5)) + 1 / 2 / (392 + 10**5 - 0.5)  # of the angle
    square = (kernel(V) ** 2).mean() - 1 / 16 - variance / (4 * np.pi**2)
    assert found["l2_discrepancy"] == pytest.approx(math.sqrt(square), rel=1e-10)


def test_every_format_gives_the_same_answer():
    answers = set()
    for name, save in FORMATS.items():
        save(name, X), save("W" + name, W)
        answers.add(command(name, "W" + name, "--json", "--trials", 1))
    assert len(answers) == 1
    found, expected = json.loads(answers.pop(), parse_constant=pytest.fail), gramsweep.analyze(X, W, trials=1)
    assert (found["m"], found["n"], found["bound_l2"]) == (60, 90, None)
    assert all(np.array_equal(np.array(found[k], float).ravel(), v.values.ravel(), True) for k, v in expected.items())


def test_planted_faults_are_named_by_row():
    inputs, weights = abs(X), abs(W)
    inputs[40], inputs[50], inputs[33] = 7.3 * inputs[4], inputs[4], -inputs[33]
    inputs[20] = inputs[9] + 1e-10 * np.eye(6)[0]  # too close for a cosine to tell, but no duplicate
    weights[8], weights[70] = 0, 0
    found = gramsweep.analyze(inputs, weights)
    assert found.duplicate_rows.values.tolist() == [[4, 40], [4, 50]]
    assert sorted(found.closest_pairs.values[:3].tolist()) == [[4, 40], [4, 50], [40, 50]]
    assert found.closest_pairs.values[3].tolist() == [9, 20]
    length = np.linalg.norm(inputs[9])
    angle = 1e-10 / length * math.sqrt(1 - (inputs[9, 0] / length) ** 2)
    assert found.closest_pair_angles[3] == pytest.approx(angle, rel=1e-4, abs=0)  # eps is 1e-5 of it
    assert (found.duplicates, found.dead_units, found.gram_rank_limit) == (2, 2, 58)
    assert (found.inactive_unit_rows.values.tolist(), found.inactive_input_rows.values.tolist()) == ([8, 70], [33])
    assert all(found[name].isnull() for name in ("width_sufficient", "width_measured", "condition_number"))
    np.save("X.npy", inputs), np.save("W.npy", weights)
    table = command("X.npy", "W.npy")
    for line in "40 repeats 4, 50 repeats 4", "9 and 20", "inactive_inputs +1 +33", "Remove the duplicates":
        assert re.search(line, table)


def test_culprits_across_blocks(monkeypatch):
    monkeypatch.setattr(culprits, "_ENTRIES", 400)
    U = slow.unit(X)
    angles = np.where(np.tri(60, dtype=bool), np.inf, np.arccos(np.clip(U @ U.T, -1, 1)))
    closest = np.column_stack(np.unravel_index(angles.argsort(axis=None)[:10], angles.shape))
    assert np.array_equal(culprits.neighbours(U, 10).pairs, closest)
    A, B = slow.unit(W - 1), slow.unit(abs(X))
    expected = np.flatnonzero((A @ B.T <= 0).all(axis=1))
    assert 0 < len(expected) < len(A)
    assert np.array_equal(culprits.inactive(A, B, False), expected)


def test_the_measured_width_is_where_fresh_weights_cross_half_the_limit():
    found, U = gramsweep.analyze(X, W[:2], seed=3), slow.unit(X)
    half, widths = slow.spectrum(slow.limit(U))[-1] / 2, width.candidates(60, 6, PAPERS)
    for trial, n in enumerate(found.width_trials.values.astype(int)):
        drawn, below = uniform(Source(3, 6, trial, INPUT_LAWS["sphere"]), 0, n), widths[widths.index(n) - 1]
        assert slow.spectrum(slow.gram(U, drawn[:below]))[-1] < half <= slow.spectrum(slow.gram(U, drawn))[-1]
    assert found.width_measured == np.median(found.width_trials) < found.width_sufficient
    alone = gramsweep.analyze(X, seed=3)
    assert (alone.width_sufficient, alone.width_measured) == (found.width_sufficient, found.width_measured)
    assert not {"n", "lambda_min", "l2_discrepancy", "paper_lemma7_probability"} & set(alone.variables)


@pytest.mark.parametrize("start", [0, 7, 19])
def test_the_search_finds_any_threshold(start):
    assert [width.crossing(lambda at, edge=edge: at >= edge, 20, start, 1) for edge in range(21)] == list(range(21))


def test_a_width_past_the_search_is_said_to_be(monkeypatch):
    monkeypatch.setattr(width, "_SECONDS", 0)
    np.save("X.npy", [[1, 0], [1, 1e-9], [0, 1]])
    assert re.search("width_measured +over 16,384", command("X.npy"))


def test_l2_of_random_weights_is_their_root_mean_square():
    rng = np.random.default_rng(1)
    squares = np.array([gramsweep.l2_discrepancy(rng.normal(size=W.shape)) ** 2 for _ in range(400)])
    stated = gramsweep.analyze(X[:1], W, trials=0).l2_discrepancy_random
    assert abs(stated**2 - squares.mean()) < 4 * squares.std() / 20  # four standard errors


def test_slow_discrepancies_are_left_out_unless_asked_for(monkeypatch):
    left_out = analysing.slow(analysing.applicable(True), USUAL_FACTS, Size(784, 3000, 10**6), "cpu")
    assert {"l2_discrepancy", "linf_discrepancy_lower", "rho"} <= set(left_out)
    assert not {"lambda_min", "deviation", "bound_whitened"} & set(left_out)
    monkeypatch.setattr(analysing, "_SLOW", 0)
    np.save("X.npy", X), np.save("W.npy", W)
    assert re.search(r"Left out.*l2_discrepancy", command("X.npy", "W.npy", "--trials", 0), re.DOTALL)
    assert "rho" in json.loads(command("X.npy", "W.npy", "--trials", 0, "--all", "--json"))


@pytest.mark.parametrize(
    ("arrays", "settings", "cause"),
    [
        ((X, W.T), {}, "transpose would fit"),
        ((X, W[:, :5]), {}, r"shape \(90, 5\), but X has d=6 columns.$"),
        ((np.vstack([X, np.zeros(6)]),), {}, "row 60 of X"),
        ((np.ones((10**6, 2)),), {}, "m=1,000,000 needs"),
        ((X, 1e200 * W), {"degree": 3}, "overflow"),
        ((X,), {"degree": 0}, "^degree"),
        ((X,), {"delta": 1.5}, "^delta"),
        ((X,), {"trials": -1}, "^trials"),
        ((X,), {"device": "tpu"}, "unknown device"),
    ],
)
def test_refusals(arrays, settings, cause):
    with pytest.raises(gramsweep.InputError, match=cause):
        gramsweep.analyze(*arrays, **settings)


def test_the_manual_names_every_extra_variable():
    manual = (ROOT / "docs/analyze.md").read_text(encoding="utf-8")
    assert [name for name, q in QUANTITIES.items() if q.role == "analysis" and f"`{name}`" not in manual] == []


def test_duplicates_are_found_to_the_rounding_of_the_inputs_type():
    X = np.random.default_rng(0).standard_normal((6, 4)).astype(np.float32)
    X[5] = np.float32(3.1) * X[1]
    assert gramsweep.analyze(X, trials=0).duplicate_rows.values.tolist() == [[1, 5]]
    assert gramsweep.analyze(X.astype(float), trials=0).duplicates == 0


def test_the_command_prints_each_stage_before_the_next_is_computed(monkeypatch, capsys):
    search, printed = width.search, []
    monkeypatch.setattr(width, "search", lambda *given: printed.append(capsys.readouterr()) or search(*given))
    monkeypatch.setattr(printer, "_WORTH_SAYING", 0)
    np.save("X.npy", X)
    app(["analyze", "X.npy"], standalone_mode=False)
    ((out, err),) = printed
    assert "will take about" in err
    assert out.index("Closest rows") < out.index("Spectrum") < out.index("bound_hadamard")
    assert "width_measured" not in out
    assert "width_measured" in capsys.readouterr().out


@pytest.mark.parametrize("limit", ["_MUCH_SLOWER", "_MOST_MEMORY"])
def test_whole_matrices_give_way_to_tiles_unless_everything_is_asked_for(monkeypatch, limit):
    def analysed(everything):
        return analysing.analysis(X, None, choose(), Analysis(), "cpu", everything, Resources(in_process=True))

    monkeypatch.setattr(stages, "FASTER_FROM", 0)
    whole = analysed(False)
    monkeypatch.setattr(stages, limit, 0)
    tiled = analysed(False)
    assert whole.omitted == analysed(True).omitted == ""
    assert {"eigenvalues_limit", "width_measured"} <= {*tiled.omitted.split()}
    assert tiled.lambda_min_limit == pytest.approx(whole.lambda_min_limit.item(), rel=1e-6)


def test_everything_keeps_the_whole_spectrum_of_a_users_network(monkeypatch):
    monkeypatch.setattr(stages, "FASTER_FROM", 0)
    monkeypatch.setattr(stages, "_MOST_MEMORY", 0)
    layers = [(W, None), (np.ones((1, len(W))), None)]
    assert "eigenvalues" in gramsweep.analyze(X, network=layers, activation="relu", everything=True)
