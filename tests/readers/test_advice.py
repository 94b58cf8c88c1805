"""Columns that may not be features, and the keys that are suggested for them."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from gramsweep import InputError
from gramsweep.readers import as_rows, as_targets, read_rows, read_targets

RNG = np.random.default_rng(0)
M = 60
FLOATS, BITS = RNG.normal(size=(M, 5)), (RNG.random((M, 8)) < np.linspace(0.1, 0.9, 8)).astype(int)
DIGIT, NOISE = np.arange(M) % 10, RNG.integers(0, 256, (M, 16))
# Like MNIST's: dark at both ends, but for a few faint pixels.
PICTURES = NOISE * (RNG.random((M, 16)) < np.hanning(16))
PICTURES[[3, 20], 0], PICTURES[[3, 9, 41], 1], PICTURES[7, -1] = (9, 2), (4, 1, 7), 3


def saved(values, name="t.csv"):
    pd.DataFrame(values).to_csv(name, index=False, header=False)
    return name


def refusal(function, *arguments):
    with pytest.raises(InputError) as caught:
        function(*arguments)
    return str(caught.value)


def follow_keys(name):
    """What each suggested key reads."""
    return [read_rows(name, key) for key in re.findall(r"'(\S+)' to (?:leave out|keep)", refusal(read_rows, name))]


def follow_calls(frame):
    calls = re.findall(r"(?:Call|, or) (\..*?\)) to (?:leave out|keep)", refusal(as_rows, frame, "X"))
    return [as_rows(eval(f"frame{call}", {"frame": frame}), "X") for call in calls]


CLASSES = {
    "floats": (DIGIT % 3, FLOATS),
    "a rare class": (np.arange(M) == 7, FLOATS),
    "a digit by pictures": (DIGIT, PICTURES),
    "two classes by pictures": (DIGIT % 2, PICTURES),
    "a digit by scaled pictures": (DIGIT, PICTURES / 255),
    "signs by pictures scaled about zero": (DIGIT % 2 * 2 - 1, PICTURES / 127.5 - 1),
    "a digit by noise": (DIGIT, NOISE),
    "a digit by bits": (DIGIT, BITS),
    "signs by bits": (DIGIT % 2 * 2 - 1, BITS),
}


@pytest.mark.parametrize("case", CLASSES)
@pytest.mark.parametrize("first", [True, False])
def test_unnamed_classes_are_refused_with_both_keys(case, first):
    classes, features = CLASSES[case]
    table = np.c_[classes, features] if first else np.c_[features, classes]
    assert re.match(f"column '{0 if first else features.shape[1]}' .* like classes", refusal(read_rows, saved(table)))
    pd.DataFrame(table).to_csv("numbered.csv")
    for without, with_them in follow_keys("t.csv"), follow_keys("numbered.csv"), follow_calls(pd.DataFrame(table)):
        assert np.array_equal(without, features)
        assert np.array_equal(with_them, table)


FEATURES = {
    "pictures": PICTURES,
    "light pictures": 255 - PICTURES,
    "scaled pictures": np.c_[np.arange(M) == 3, PICTURES / 255],
    "pictures scaled about zero": np.c_[np.arange(M) == 3, PICTURES / 255] * 2 - 1,
    "noise": NOISE,
    "a few rows of noise": NOISE[:3],
    "bits": BITS,
    "ratings": NOISE % 5 + 1,
    "a constant": np.c_[np.ones(M), FLOATS],
    "classes in the middle": np.c_[FLOATS, DIGIT, FLOATS],
    "101 values": np.c_[RNG.normal(size=(202, 2)), np.arange(202) % 101],
}


@pytest.mark.parametrize("case", FEATURES)
def test_features_alone_are_read(case):
    assert np.array_equal(read_rows(saved(FEATURES[case])), FEATURES[case])


def test_a_name_settles_it():
    table = np.c_[DIGIT, FLOATS]
    pd.DataFrame(table).add_prefix("x").to_csv("t.csv", index=False)
    assert np.array_equal(read_rows("t.csv"), table)


def ways_to_follow(frame):
    frame.to_csv("t.csv", index=False)
    frame.to_parquet("t.parquet")
    return follow_keys("t.csv"), follow_keys("t.parquet"), follow_calls(frame)


def test_advice_accounts_for_every_doubt_at_once():
    frame = pd.DataFrame(FLOATS).add_prefix("x").assign(name="cat", day="2024-01-02", sample=range(M), label=DIGIT)
    frame.insert(0, "Unnamed: 0", range(M))
    frame.insert(3, "id", [f"{n:03}x" for n in range(M)])
    for without, with_them in ways_to_follow(frame):
        assert np.array_equal(without, FLOATS)
        assert np.array_equal(with_them, np.c_[FLOATS, range(M), DIGIT])
    assert "leave out 'id', 'name', 'day', 'sample', 'label'," in refusal(read_rows, "t.csv")


def test_classes_are_found_behind_an_index():
    without, _ = follow_keys(saved(np.c_[range(M), DIGIT, FLOATS]))
    assert np.array_equal(without, FLOATS)


@pytest.mark.parametrize(
    "values",
    [
        *([form.format(x) for x in FLOATS[:, 0]] for form in ("${:.2f}", "{:.1%}", "{:.1f} kg", "np.float64({})")),
        [f"–{abs(x)}" for x in FLOATS[:, 0]],
        ["True", "False"] * 30,
        ["2.5"] * 35 + ["broken"] * 25,
        ["2.5"] * 20 + ["?"] * 40,
        ["broken"] * 250 + ["2.5"] * 350,
    ],
    ids=lambda values: values[-1],
)
def test_no_advice_drops_a_column_that_is_mostly_numbers(values):
    frame = pd.DataFrame({"name": "cat", "a": 0.5, "price": values, "b": 1.5})
    frame.to_csv("t.csv", index=False)
    frame.to_parquet("t.parquet")
    for message in refusal(read_rows, "t.csv"), refusal(read_rows, "t.parquet"), refusal(as_rows, frame, "X"):
        assert re.fullmatch("column 'price' .* looks like a feature, .* plain numbers.", message)


@pytest.mark.parametrize("names", [["a", "b", "a"], ["a,b", "c", "d"], ["a:b", "c", "d"]])
def test_no_key_is_suggested_that_would_pick_other_columns(names):
    pd.DataFrame(FLOATS[:, :3], columns=names).assign(kind="cat").to_csv("t.csv", index=False)
    assert "a name of its own" in refusal(read_rows, "t.csv")


def test_no_key_is_suggested_that_leaves_too_few_columns():
    (with_them,) = follow_keys(saved(np.c_[DIGIT, FLOATS[:, 0]]))
    assert with_them.shape == (M, 2)


def test_features_are_not_suggested_as_targets():
    frame = pd.DataFrame({"a": FLOATS[:, 0], "y": DIGIT, "kind": "cat"})
    frame.to_csv("t.csv", index=False)
    assert refusal(read_targets, "t.csv").endswith("hold the targets as the key: 'a', 'y'.")
    assert refusal(as_targets, frame, "y").endswith("call .to_numpy() on them: 'a', 'y'.")
    assert np.array_equal(as_targets(frame[["a", "y"]].to_numpy(), "y"), np.c_[FLOATS[:, 0], DIGIT])


def test_a_mistyped_key_gets_the_nearest_of_many():
    np.savez("w.npz", **{f"model.layer{n}.weight": FLOATS for n in range(100)})
    for key in "model.layer87.wieght", "layer87.weight":
        assert "Did you mean 'model.layer87.weight' (60, 5)?" in refusal(read_rows, "w.npz", key)
    pd.DataFrame(np.ones((2, 100))).add_prefix("pixel").to_csv("t.csv")
    assert "Did you mean 'pixel87'?" in refusal(read_rows, "t.csv", "pixel0:pixle87")


@pytest.mark.parametrize("top", ["60,4", "60,4,,,\na,b,c,d,t"])
def test_a_target_that_the_counts_leave_out_is_refused_with_both_keys(top):
    np.savetxt("t.csv", FLOATS, delimiter=",", header=top, comments="")
    assert "looks like a target, as line 1 counts 4 features" in refusal(read_rows, "t.csv")
    without, with_it = follow_keys("t.csv")
    assert np.array_equal(without, FLOATS[:, :4])
    assert np.array_equal(with_it, FLOATS)


def test_counts_cast_no_doubt_on_a_feature():
    np.savetxt("t.txt", FLOATS, header="60 5", comments="")
    assert np.array_equal(read_rows("t.txt"), FLOATS)
    np.savetxt("t.txt", np.c_[np.arange(M) * 7, FLOATS], ["%d"] + ["%.18e"] * 5, header="60 5", comments="")
    assert np.array_equal(follow_keys("t.txt")[0], FLOATS)


@pytest.mark.parametrize(
    "cell",
    [
        "[np.float64(0.1), np.float64(-2e-05)]",
        "tensor([0.1000, 0.2000])",
        "tensor([[0.1, ..., 0.2]], device='cuda:0', grad_fn=<AddBackward0>)",
        "array([0.1, 0.2], dtype=float32)",
        "(np.float32(0.1), np.float32(0.2))",
    ],
)
def test_no_advice_drops_a_column_of_printed_arrays(cell):
    frame = pd.DataFrame(FLOATS).add_prefix("x").assign(emb=cell)
    frame.to_csv("t.csv", index=False)
    for message in refusal(read_rows, "t.csv"), refusal(as_rows, frame, "X"):
        assert re.fullmatch(r"column 'emb' .* looks like a feature, .*\.tolist\(\) gives\.", message)


@pytest.mark.parametrize("length", [8, 30, 1000])
@pytest.mark.parametrize("delimiter", ",\t;")
@pytest.mark.parametrize("order", [["text", "emb"], ["emb", "text"]])
def test_arrays_that_numpy_wrapped_are_read(length, delimiter, order):
    rows = np.random.default_rng(1).normal(size=(12, length))
    pd.DataFrame({"text": "a cat", "emb": list(rows)})[order].to_csv("t.csv", sep=delimiter, index=False)
    (followed,) = follow_keys("t.csv")
    assert np.allclose(followed, rows, atol=1e-7)


def test_wrapped_tensors_are_named():
    pd.DataFrame({"text": "cat", "emb": [repr(row) for row in np.tile(FLOATS, 6)]}).to_csv("t.csv", index=False)
    assert re.match("column 'emb' .* looks like a feature", refusal(read_rows, "t.csv"))


@pytest.mark.parametrize("form", ["{:04}.jpg", "1{:03}_at", "1{:03}_s_at", "v1.{}", "NM_{:06}.4"])
def test_names_with_digits_may_be_left_out(form):
    frame = pd.DataFrame(FLOATS).add_prefix("x").assign(name=[form.format(n) for n in range(M)])
    for (without,) in ways_to_follow(frame):
        assert np.array_equal(without, FLOATS)


def test_the_calls_suggested_for_an_arrow_table_work():
    table = pa.Table.from_pandas(pd.DataFrame(FLOATS).add_prefix("x").assign(label=DIGIT))
    without, with_it = follow_calls(table)
    assert np.array_equal(without, FLOATS)
    assert np.array_equal(with_it, np.c_[FLOATS, DIGIT])
    assert "Call .to_pandas(), pick" in refusal(as_targets, table, "y")
