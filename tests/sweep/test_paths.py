"""Expressions and parameters."""

import math
import tempfile
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import gramsweep
from gramsweep import InputError, expressions
from gramsweep.store.folder import Folder
from gramsweep.training.sgd import Descent
from running import PLACEMENTS, planned, run

PATH = {"d": [3, 5], "ratio": [0.5, 3], "m": "d**2 / 2", "n": "ratio * m / d"}
NAMES = ["eigenvalues", "eigenvalues_limit", "lambda_min", "lambda_max", "deviation", "l2_discrepancy", "gamma"]
TRAINED = {"steps": "steps", "rate": "rate / n", "batch": 4}


def trained(train=TRAINED, **grid):
    grid = {"d": 4, "m": 10, "n": 8, "distribution": "sgd"} | grid
    return {"quantities": ["train_loss", "lambda_max"], "distributions": {"sgd": {"train": train}}, "grid": grid}


_SMALL = st.integers(1, 9).map(str) | st.sampled_from("ab")
_TEXTS = st.recursive(
    _SMALL, lambda inner: st.tuples(inner, st.sampled_from("+-*"), inner).map("({0[0]} {0[1]} {0[2]})".format)
)


@given(_TEXTS.filter(lambda text: len(text) < 60), st.integers(1, 12), st.integers(1, 9))
def test_expressions_round_as_exact_arithmetic_does(text, divisor, a):
    exact = Fraction(eval(text, {"a": a, "b": 7}), divisor)
    found = expressions.evaluate(f"{text} * (1 / {divisor})", {"a": a, "b": 7})
    assert expressions.rounded(found) == math.floor(exact + Fraction(1, 2))


def test_a_derived_axis_is_a_coordinate():
    ds = run({"grid": PATH}, "s")
    assert ds.lambda_min.dims == ("ratio", "d", "distribution", "trial")
    assert (ds.m.dims, ds.m.values.tolist(), ds.m.expression) == (("d",), [5, 13], "d**2 / 2")  # 4.5 and 12.5, half up
    assert ds.n.values.tolist() == [[1, 1], [5, 8]]
    assert ds.eigenvalues_limit.dims == ("d", "distribution", "trial", "eigen_index")
    assert (ds.status == 1).all()
    xr.testing.assert_equal(xr.open_zarr("s").load(), ds)
    assert gramsweep.draw("s", d=5, ratio=3)[1].shape == gramsweep.draw("s", m=13, n=8)[1].shape == (8, 5)
    with pytest.raises(InputError, match=r"give ratio= as one of s's values, not None: 0\.5, 3"):
        gramsweep.draw("s", d=5)


def test_constants_are_plain_values():
    model = {"kernel": "ntk", "distribution": "gaussian", "gain": "sqrt(2)"}
    ds = run({"grid": {"d": 3, "m": "2**3 / 3", "n": "7"} | model}, False)
    assert (ds.m.values.tolist(), ds.n.values.tolist(), ds.gain.item()) == ([3], [7], math.sqrt(2))


@pytest.mark.parametrize("placement", PLACEMENTS)
@pytest.mark.parametrize(
    "grid",
    [
        PATH | {"distribution": ["uniform", "diverse"]},
        {"k": [1, 2], "size": "2 * k + 1", "d": "size", "m": [4, 9], "n": "m * size", "degree": "k"},
        {"d": 3, "m": [5, 6, 9, 20], "n": "200 / m", "depth": [1, 2], "kernel": "ntk"},
        {"d": [3, 4], "m": 6, "n": "5 * depth", "depth": [1, 2], "scale": "sqrt(d)", "kernel": "ntk"},
    ],
)
@pytest.mark.filterwarnings("ignore:l2_discrepancy will be NaN")
def test_cells_on_a_path_equal_those_of_a_plain_grid(grid, placement):
    names, grid = NAMES[2:5] if placement == "tiles" else NAMES, {"distribution": "gaussian", "trials": 2} | grid
    path = run({"quantities": names, "grid": grid}, False, placement=placement)
    keys = [key for key in ("d", "m", "n", "degree", "depth", "scale") if key in path.coords]
    plain = {key: value for key, value in grid.items() if key in ("distribution", "trials", "kernel")}
    plain = run({"quantities": names, "grid": plain | {key: np.unique(path[key]) for key in keys}}, False)
    for name in names:
        expected = plain[name].sel({key: path[key].reset_coords(drop=True) for key in keys if key in plain[name].dims})
        found, expected = xr.broadcast(path[name].reset_coords(drop=True), expected.reset_coords(drop=True))
        np.testing.assert_allclose(found, expected, rtol=1e-6 if placement == "tiles" else 0, atol=1e-11)


class Killed(BaseException):
    pass


HISTORY = {"inputs": ["cube", "own"], "d": [3, 4], "ratio": [1.5, 2, 4], "steps": [0, 7]}
LONG = trained({"steps": "steps"}, m="d + 2", n="ratio * m", distribution=["uniform", "sgd"], **HISTORY) | {
    "quantities": ["eigenvalues", "eigenvalues_limit", "train_loss", "gamma_m", "l2_discrepancy", "spread"],
    "datasets": {"own": {"sampler": lambda rng, m, d: rng.uniform(size=(m, d))}},
    "variables": {"spread": {"function": lambda lambda_max_limit, ratio: ratio * lambda_max_limit}},
}


def some(values):
    return st.lists(st.sampled_from(values), min_size=1, unique=True)


_PARTS = HISTORY | {"distribution": ["uniform", "sgd"], "quantities": LONG["quantities"]}
_RUNS = st.tuples(st.fixed_dictionaries({key: some(values) for key, values in _PARTS.items()}), st.integers(1, 150))


@pytest.fixture(scope="module")
def fresh():
    return run(LONG, False)


@pytest.mark.filterwarnings("ignore:.* will be NaN")
@settings(max_examples=15)
@given(st.lists(_RUNS, min_size=1, max_size=3))
def test_any_history_on_a_path_ends_in_the_fresh_store(fresh, history):
    write = Folder.write
    with tempfile.TemporaryDirectory() as store:
        for changes, writes in history:
            left = iter(range(writes))

            def limited(self, files, left=left):
                for key, data in files.items():
                    if next(left, None) is None:
                        raise Killed
                    write(self, {key: data})

            with pytest.MonkeyPatch.context() as patch, suppress(Killed):
                patch.setattr(Folder, "write", limited)
                run(LONG, store, **changes)
        found = run(LONG, store)
    assert "owed" not in found.attrs
    xr.testing.assert_allclose(found.sel(inputs=fresh.inputs, distribution=fresh.distribution), fresh, atol=1e-11)


@pytest.mark.parametrize("model", [{}, {"depth": 2, "kernel": "ntk", "distribution": "gaussian"}])
@pytest.mark.parametrize("n", ["1e7 / m", "m"])
def test_a_path_costs_no_more_than_its_cells_apart(model, n):
    def seconds(m):
        return planned({"quantities": "trace", "grid": {"d": 30, "m": m, "n": n} | model}, 1)[1].seconds

    assert seconds([500, 1000, 2000, 4000]) <= 1.1 * sum(map(seconds, [500, 1000, 2000, 4000]))


def test_extending_a_path_computes_only_the_new_cells():
    before = run({"grid": PATH}, "s")
    for change, cells in ({"ratio": [0.5, 1, 3]}, 2), ({"d": [3, 4, 5], "ratio": [0.5, 1, 3]}, 3):
        assert gramsweep.plan({"grid": PATH}, "s", **change).cells_to_do == cells
        after = run({"grid": PATH}, "s", m="(d ** 2) / 2.0", **change)
    assert (after.status == 1).all()
    xr.testing.assert_equal(after.sel(d=before.d, ratio=before.ratio), before)


def test_a_store_without_widths_takes_a_path_for_them():
    grid = {key: PATH[key] for key in ("d", "m")}
    run({"grid": grid}, "s")
    xr.testing.assert_allclose(run({"grid": PATH}, "s"), run({"grid": PATH}, False), atol=1e-12)


@pytest.mark.parametrize("placement", PLACEMENTS)
def test_train_settings_equal_plain_tables(placement):
    ds = run(trained(steps=[0, 3, 11], rate=[0.08, 0.4]), "s", placement=placement)
    assert ds.train_loss.dims[:2] == ("rate", "steps")
    for steps, rate in (0, 0.08), (3, 0.4), (11, 0.08), (11, 0.4):
        plain = run(trained({"steps": steps, "rate": rate / 8, "batch": 4}), f"{steps}-{rate}")
        assert plain.train_loss.item() == ds.train_loss.sel(steps=steps, rate=rate).item()
        W = gramsweep.draw("s", steps=steps, rate=rate)[1]
        np.testing.assert_array_equal(W, gramsweep.draw(f"{steps}-{rate}")[1])


def test_the_examples_may_follow_a_parameter():
    table = trained({"steps": 5, "teacher": "k", "test_size": "10 * k"}, k=[1, 3])
    ds = run(table, False, quantities="training")
    plain = run(trained({"steps": 5, "teacher": 3, "test_size": 30}), False, quantities="training")
    xr.testing.assert_equal(ds.sel(k=3, drop=True), plain)


@pytest.mark.parametrize("placement", PLACEMENTS[:2])
def test_a_steps_axis_continues_one_run(monkeypatch, placement):
    taken, step = [], Descent.step
    monkeypatch.setattr(Descent, "step", lambda self, picks: taken.append(1) or step(self, picks))
    run(trained(steps=[10, 20, 50, 100], rate=[0.1, 0.2], n=[4, 8]), False, placement=placement)
    assert len(taken) == 4 * 100
    longest, all_stages = (planned(trained(steps=steps, rate=1))[1].seconds for steps in (1e6, [9e5, 95e4, 1e6]))
    assert all_stages < 1.01 * longest


def test_a_parameter_may_come_with_a_new_distribution():
    before = run(trained(distribution="uniform", steps=[1, 200], rate=2), "s", quantities="eigenvalues")
    assert "steps" not in before.coords
    after = run(trained(distribution=["uniform", "sgd"], steps=[1, 200], rate=2), "s")
    assert (after.status == 1).all()
    assert after.rate.dims == ()
    for steps in 1, 200:
        np.testing.assert_array_equal(after.eigenvalues.sel(steps=steps, distribution=["uniform"]), before.eigenvalues)
    assert not after.eigenvalues.sel(steps=1).equals(after.eigenvalues.sel(steps=200).assign_coords(steps=1))


def test_a_failure_keeps_its_place_as_the_path_grows(cli):
    with pytest.warns(UserWarning, match="diverged"):
        run(trained(steps=50, rate=[0.1, 1e9]), "s")
    assert run(trained(steps=50, rate=0.01), "s").status.values.ravel().tolist() == [1, 1, 2]
    assert "\n  rate=1e+09, steps=50, degree=1" in cli("status", "s").stdout


def test_the_command_shows_every_point_or_their_range(cli):
    Path("s.toml").write_text('quantities = "gamma_m"\n[grid]\nd = [3, 5]\nm = "d * k"\nk = 2')
    assert ["5", "10"] in [line.split()[:2] for line in cli("run", "s.toml").stdout.splitlines()]
    shown = cli("run", "s.toml", "--set", "grid.k={start = 1, stop = 100, count = 21}").stdout
    assert "over 42 points" in shown
    assert f"{xr.open_zarr('s.zarr').gamma_m.values.min():.4g}" in shown.partition("least")[2].splitlines()[0]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"m": "9**9**9"}, r"grid\.m: '9\*\*9\*\*9' is too large"),
        ({"m": "d**9**9"}, "gives inf at d=3"),
        ({"m": "1" + "0" * 190}, "out of range"),
        ({"m": "+".join("d" * 200)}, "may have 200 characters"),
        ({"m": "d^2"}, r"write a power with \*\*"),
        ({"m": "lambda * d"}, "'lambda' is a word of Python's own"),
        ({"m": "2d"}, "is not arithmetic"),
        ({"m": "__import__('os').getcwd()"}, "only numbers, names"),
        ({"m": "d.real"}, "only numbers, names"),
        ({"m": "sqr(d)"}, "Did you mean 'sqrt'"),
        ({"m": "sqrt(4 - d)"}, "gives nan at d=5"),
        ({"m": "n"}, "go in a circle"),
        ({"m": ["d", "2 * d"]}, "one expression with a parameter"),
        ({"n": "ratoi * m"}, "Did you mean 'ratio'"),
        ({"n": "ratio * trials"}, "unknown numeric key of the grid 'trials'"),
        ({"n": "ratio / 10"}, r"grid\.n: 'ratio / 10' gives 0 at ratio=0\.5"),
        ({"n": 4}, "unknown key 'ratio'"),
        ({"ratio": [1, True]}, r"grid\.ratio: True is not a number"),
        ({"ratio": "seed", "seed": 1}, r"grid\.seed: that name is a keyword"),
        ({"ratio": "rho", "rho": 1}, "taken by a variable"),
        ({"ratio": "order", "order": 1}, "taken by a variable or a dimension"),
        ({"ratio": "N", "N": 1}, "the same as n"),
        ({"gain": "ratio"}, "must name both"),
        ({"ratio": np.arange(1, 3001), "d": np.arange(3, 3003)}, "the limit is 5,000,000"),
    ],
)
def test_refusals(change, words):
    with pytest.raises(InputError, match=words):
        gramsweep.plan({"grid": PATH | change})


def test_a_train_setting_is_checked_in_every_cell():
    with pytest.raises(InputError, match=r"train\.momentum: 'k / 2' gives 1 at k=2; it should be less than 1"):
        gramsweep.plan(trained({"momentum": "k / 2"}, k=[1, 2]))


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        (
            {"grid": PATH},
            {"grid": PATH | {"m": "d**2"}},
            r"grid\.m is the expression 'd\*\*2', but s was made with the",
        ),
        ({"grid": PATH}, {"grid": PATH | {"m": 5}}, r"grid\.m is no expression"),
        ({"grid": PATH | {"m": 5}}, {"grid": PATH}, "made with no expression"),
        ({"grid": PATH}, {"grid": PATH | {"degree": "d - 2"}}, r"grid\.degree"),
        ({"grid": PATH}, {"grid": PATH | {"ratio": "d"}}, r"grid\.ratio"),
        (trained({"steps": "d"}), trained({"steps": "2 * d"}), r"train\.steps is '2 \* d', and was 'd'"),
    ],
)
def test_an_expression_is_fixed_for_a_store(first, second, words):
    run(first, "s")
    with pytest.raises(InputError, match=words):
        run(second, "s")


def test_a_path_may_be_given_by_keywords_and_lead_to_a_file_s_d():
    table = {"inputs": np.random.default_rng(0).standard_normal((9, 4)), "grid": {"m": 5}}
    assert run(table, "s", k=2, d="2 * k", n="ratio * m", ratio=[1, 2]).n.values.tolist() == [[5], [10]]
    assert gramsweep.draw("s", ratio=2)[1].shape == (10, 4)
