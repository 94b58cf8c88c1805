import gzip
import pickle
import re
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from safetensors.numpy import save_file

from formats import FORMATS
from gramsweep import InputError
from gramsweep.readers import read_rows, read_targets

X = np.array([[0.5, -1.25, 3.5], [2.125, 0.75, -0.5], [1234.5, 1e-3, 7.25], [-4.5, 6.5, 0.25]])
ROWS = "".join(",".join(map(repr, row)) + "\n" for row in X.tolist())
CLEAN = "a,b,c\n" + ROWS
FRAME = pd.DataFrame(X, columns=list("abc"))


def written(text, name="t.csv"):
    Path(name).write_bytes(text.encode())
    return name


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_very_numbers(name):
    values = np.random.default_rng(0).normal(size=(300, 7)) * 10.0 ** np.arange(-9, 12, 3)
    FORMATS[name](name, values)
    Path(name + ".gz").write_bytes(gzip.compress(Path(name).read_bytes()))
    assert np.array_equal(read_rows(name), values)
    assert np.array_equal(read_rows(Path(name + ".gz")), values)


@pytest.mark.parametrize("name", FORMATS)
def test_a_file_cut_short_is_refused(name):
    FORMATS[name](name, X)
    whole = Path(name).read_bytes()
    for size in 0, 3, len(whole) - 9:
        Path(name).write_bytes(whole[:size])
        with pytest.raises(InputError, match=name):
            read_rows(name)


def test_garbled_headers_are_refused():
    np.save("t.npy", X)
    np.savez("t.npz", X)
    for name, old, new in ("t.npy", b"}", b" "), ("t.npz", b"PK\x01\x02-\x03-", b"PK\x01\x02-\x03\xff"):
        Path(name).write_bytes(Path(name).read_bytes().replace(old, new, 1))
        with pytest.raises(InputError, match=f"cannot read {name}"):
            read_rows(name)


SAVED = {
    "no header": ROWS,
    "byte-order mark": "\ufeff" + ROWS,
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas, no header": ROWS.replace(",", ";").replace(".", ","),
    "decimal commas and tabs": CLEAN.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "semicolons and points": CLEAN.replace(",", ";"),
    "blank lines": "\n\n" + CLEAN.replace("\n", "\n \n,,\n"),
    "title": "Survey of 2024\n" + CLEAN,
    "title, no header": "Survey of 2024\n" + ROWS,
    "title with a comma": "Survey, spring\n\n" + CLEAN,
    "padded title": "Survey,,\n,,\n" + CLEAN,
    "Excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "padding": CLEAN.replace(",", " , "),
    "quotes": FRAME.to_csv(index=False, quoting=1),
    "trailing commas": "a,b,c\n" + ROWS.replace("\n", ",\n"),
    "empty margin": "".join("," + line for line in CLEAN.splitlines(True)),
    "comments": "# made by hand\n# a,b,c\n" + ROWS + "# the end\n",
    "pandas index": FRAME.to_csv(),
    "pandas index of names": FRAME.set_axis(list("wxyz")).to_csv(),
    "pandas index, twice": ",Unnamed: 0,a,b,c\n" + FRAME.reset_index().to_csv(header=False),
    "typeset minus": CLEAN.replace("-", "−").replace("0.001", "1e−3"),
    "pandas defaults": pd.DataFrame(X).to_csv(),
    "pandas' numbered header": pd.DataFrame(X).to_csv(index=False),
}


@pytest.mark.parametrize("form", SAVED)
def test_tables_as_people_save_them(form):
    assert np.array_equal(read_rows(written(SAVED[form])), X)


@pytest.mark.parametrize("form", [form for form in SAVED if not re.search("index|defaults|margin", form)])
@pytest.mark.parametrize("oddity", ["", "\n", "# a note\n"])
def test_long_tables_read_as_short_ones_do(form, oddity):
    lines = SAVED[form].splitlines(True)
    row = next(line for line in lines if "125" in line)
    found = read_rows(written(SAVED[form] + row * 250 + oddity + row))
    assert np.array_equal(found, np.r_[X, X[[1] * 251]])


@pytest.mark.parametrize("before", [3, 300])
@pytest.mark.parametrize("after", [2, 20_000])
def test_a_stray_quote_loses_no_rows(before, after):
    row = "1.5,2.5,cat\n"
    with pytest.raises(InputError, match=rf"line {before + 2}\b.* quote"):
        read_rows(written("a,b,l\n" + row * before + '1.5,2.5,"big cat\n' + row * after), "a:b")
    closed = "a,b,l\n" + row * before + '1.5,2.5,"big\ncat"\n' + row * after
    assert read_rows(written(closed), "a:b").shape == (before + 1 + after, 2)


def test_a_text_of_two_lines_may_come_before_the_numbers():
    FRAME.set_axis(["w", "x\nmore", "y", "z"]).to_csv("t.csv")
    assert np.array_equal(read_rows("t.csv"), X)
    with pytest.raises(InputError, match="line 3 opens a quote"):  # ditto marks
        read_rows(written(",a,b,c\n" + labelled('w""z', ",")))


def test_a_padded_quote_cannot_fill_out_a_short_row():
    with pytest.raises(InputError, match="line 302 does not have the 4 columns"):
        read_rows(written("a, s, t, b\n" + "1.5, x, y, 2.5\n" * 300 + '1.5, "x, y", 2.5\n'), ["a", "b"])


def test_pandas_numbered_header_over_pixels():
    pixels = np.random.default_rng(0).integers(0, 256, (20, 16))
    assert np.array_equal(read_rows(written(pd.DataFrame(pixels).to_csv(index=False))), pixels)


@given(arrays(float, st.tuples(st.integers(1, 8), st.integers(2, 6)), elements=st.floats(-1e6, 1e6)), st.data())
def test_a_table_is_read_right_or_refused(values, data):
    sep, decimal = data.draw(st.sampled_from([",.", ";,", ";.", "\t.", "\t,", " ."]))
    header, index = data.draw(st.booleans()), data.draw(st.booleans())
    frame = pd.DataFrame(values).add_prefix("x")
    text = frame.to_csv(sep=sep, decimal=decimal, header=header, index=index and (header or len(values) > 2))
    try:
        found = read_rows(written(text))
    except InputError:
        return
    assert np.array_equal(found, values)


SHUFFLED = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2))).sample(9, random_state=0)
REFUSED = [
    (FRAME.assign(name=list("wxyz")).to_csv(index=False), "column 'name' .* text such as .* key, such as 'a:c'"),
    (FRAME.to_csv(header=False), "column '0' .* an index.* such as '1:3'"),
    (SHUFFLED.to_csv(header=False), "column '0' .* an index"),
    (FRAME.to_csv(index_label="sample"), "column 'sample' .* an index"),
    (FRAME.assign(user_id=[7, 3, 7, 1]).to_csv(index=False), "column 'user_id' .* an index"),
    (FRAME.assign(label=[7, 3, 7, 1]).to_csv(index=False), "column 'label' .* a target"),
    ("0,1\n0.6,0.8\n0.8,0.6\n", "line 1 .* a header or data"),
    ("400,410,420\n" + ROWS, "line 1 .* a header or data"),
    ("0,1,2,3,4\n5,6,7,8,9\n", "line 1 .* a header or data"),
    ('a,b\n"1,234",5\n"2,500",7\n', "'1,234' on line 2, ',' could mark decimals or thousands"),
    ("a;b\n1.234;5\n2.500;7\n", "decimals or thousands"),
    ("a;b\n1,5;2,5\n1.234;3,5\n4,5;1\n", "line 3, column 'a': '1.234' is not a number with a decimal comma"),
    ("a,b\n1,5,2,5\n3,5,4,5\n", "line 1 has 2 fields, but the rows below it have 4"),
    ("a,b,c\nkg,m,s\n" + ROWS, "neither line 1 nor line 2"),
    ("oops,1.5,2\n" + ROWS, "line 1, column '0': 'oops'"),
    ("a,b\n" + "1.5,$2.25\n" * 3, r"column 'b' .* a feature, but holds text such as '\$2.25'"),
    ("Survey, spring\n" + ROWS, "line 1 has 2 fields, but the rows below it have 3"),
    ("5 3\n" + ROWS.replace(",", " "), r"line 1 .* numbers of rows and features \(5, 3\), but 4 rows follow"),
    ('v\n"[1.5, 2]"\n"[3, 4]"\n"[5, 6, 7]"\n', "line 4, column 'v': it is not a list of 2 numbers"),
    ("t,v\na,[1.5 ... 2]\nb,[3 ... 4]\n", "line 2, column 'v': .* in full"),
    ('{"x": 1.5, "y": 2.5}\n' * 3, "JSON"),
    ("NA,NA,NA\n" + ROWS, "line 1, column '0': 'NA'"),
    (CLEAN + ROWS * 100 + "1,,3\n", "line 406, column 'b': the value is missing"),
    (CLEAN + ROWS * 100 + "1,2,3,4\n", "line 406 does not have the 3 columns"),
    (CLEAN + ROWS * 100 + CLEAN, "line 406, column 'a': 'a'"),
    (CLEAN + "1,nan,3\n", "row 4 .* NaN"),
    ("a,b,c\n", "no numbers"),
    (" \n\n", "empty"),
]


@pytest.mark.parametrize(("text", "cause"), REFUSED, ids=[cause for _, cause in REFUSED])
def test_doubtful_tables_are_refused_with_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        read_rows(written(text))


@pytest.mark.parametrize("name", ["iris.data", "points.xyz", "table"])
def test_text_is_read_whatever_its_suffix(name):
    assert np.array_equal(read_rows(written("PK,b,c\n" + ROWS, name)), X)
    Path(name).write_bytes(b"\x89HDF\r\n\x1a\n\0\0")
    with pytest.raises(InputError, match=r"it is not a \.npy"):
        read_rows(name)


def labelled(labels, separator=" "):
    rows = ROWS.replace(",", separator).splitlines(True)
    return "".join(f"{label}{separator}{row}" for label, row in zip(labels, rows, strict=True))


@pytest.mark.parametrize("labels", [['"1"', '"2"', '"7"', '"4"'], ['"a b"', '"c"', '"d"', '"e"'], "1234", "wxyz"])
@pytest.mark.parametrize("separator", " \t,")
def test_rs_row_labels_have_no_place_in_the_header(labels, separator):
    name = written(separator.join(['"a"', '"b"', '"c"\n']) + labelled(labels, separator))
    assert np.array_equal(read_rows(name), X)
    assert np.array_equal(read_targets(name, "a"), X[:, 0])


@pytest.mark.parametrize("counts", ["", "4 3\n", "Vectors\n4 3\n"])
@pytest.mark.parametrize("words", [["the", '"', ",", '"so'], ['"', "of", "#", "a"]])
def test_word_vectors(counts, words):
    assert np.array_equal(read_rows(written(counts + labelled(words)), "1:3"), X)


def test_a_line_of_counts_is_not_a_row():
    rows = ROWS.replace("\n", ",1\n")
    assert np.array_equal(read_rows(written("4,3,red,green\n" + rows), "0:1"), X[:, :2])
    assert read_rows(written("4,3,2,1\n" + rows), "0:1")[0].tolist() == [4, 3]
    with pytest.raises(InputError, match=r"line 1 \(2019, 2020, sum, kind\) could be a header or data"):
        read_rows(written("2019,2020,sum,kind\n" + rows), "0:1")


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("cell", [np.ndarray.tolist, np.asarray])
def test_lists_in_text_are_spread(header, cell):
    values = np.tile(X, (60, 1))
    frame = pd.DataFrame({"text": "a [1] b", "embedding": [cell(row) for row in values[:, :2]], "c": values[:, 2]})
    frame.to_csv("t.csv", index=False, header=header)
    assert np.array_equal(read_rows("t.csv", "embedding:c" if header else "1:2"), values)
    assert np.array_equal(read_rows("t.csv", "embedding" if header else "1"), values[:, :2])


def test_other_encodings_are_refused():
    Path("t.csv").write_text(CLEAN, encoding="utf-16")
    with pytest.raises(InputError, match="UTF-8"):
        read_rows("t.csv")


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_keys_pick_columns(name):
    frame = FRAME.assign(id=range(4), kind=list("wxyz"))
    frame.to_csv(name, index=False) if name.endswith("csv") else frame.to_parquet(name)
    for key in "a:c", "a, b,c", ["a", "b:c"]:
        assert np.array_equal(read_rows(name, key), X)
    assert np.array_equal(read_rows(name, ["c", "id"]), frame[["c", "id"]])
    assert np.array_equal(read_targets(name, "b"), X[:, 1])
    assert np.array_equal(read_targets(name, "a:b"), X[:, :2])
    for key, cause in (
        ("a,kinds", "Did you mean 'kind'"),
        ("a,kind", "not numbers"),
        ("c:a", "before"),
        ("a,a", "twice"),
    ):
        with pytest.raises(InputError, match=cause):
            read_rows(name, key)


def test_parquet_drops_its_index_and_spreads_lists():
    FRAME.set_axis(pd.Index([9, 4, 7, 1], name="sample")).to_parquet("t.parquet")
    assert np.array_equal(read_rows("t.parquet"), X)
    pd.DataFrame({"embedding": X[:, :2].tolist(), "c": X[:, 2]}).to_parquet("t.parquet")
    assert np.array_equal(read_rows("t.parquet"), X)
    for column, cause in ([[1.0], [2.0, 3.0, 4.0]], "differ in length"), ([[1.0, 2.0], None], "missing values"):
        pd.DataFrame({"embedding": column}).to_parquet("t.parquet")
        with pytest.raises(InputError, match=cause):
            read_rows("t.parquet")


@pytest.mark.parametrize("name", ["t.npz", "t.safetensors"])
def test_keys_pick_arrays_and_images_are_flattened(name):
    held = {"images": X.reshape(2, 2, 3), "y": np.array([3, 5])}
    np.savez(name, **held) if name.endswith("npz") else save_file(held, name)
    assert np.array_equal(read_rows(name, "images"), X.reshape(2, 6))
    assert read_targets(name, "y").tolist() == [3, 5]
    for key in None, "x":
        with pytest.raises(InputError, match=r"'images' \(2, 2, 3\), 'y' \(2,\)"):
            read_rows(name, key)


@pytest.mark.parametrize("kind", [np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, np.int8])
def test_short_numbers_are_read_exactly(kind):
    short = (X % 7).astype(kind)
    save_file({"W": short}, "w.safetensors")
    assert np.array_equal(read_rows("w.safetensors"), short.astype(float))


def test_targets():
    for text in (
        "y\n0\n1\n2\n",
        "0\n1\n2\n",
        'Labels\n""\ny\n0\n1\n2\n',
        "Labels\n\ny\n0\n1\n2\n",
        pd.Series([0, 1, 2]).to_csv(),
    ):
        assert read_targets(written(text)).tolist() == [0, 1, 2]
    refused = {
        "1,5\n2,25\n": "several columns",
        CLEAN: "'a', 'b', 'c'",
        'y\n""\n1\n2\n3\n': "line 2",
        "y\n?\n1\n2\n": "line 2",
    }
    for text, cause in refused.items():
        with pytest.raises(InputError, match=cause):
            read_targets(written(text))


class Tripwire:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def test_nothing_is_unpickled():
    with zipfile.ZipFile("model.bin", "w") as archive:  # as torch.save lays it out
        archive.writestr("archive/data.pkl", pickle.dumps(Tripwire()))
    for name in "model.pt", "model":
        Path(name).write_bytes(pickle.dumps(Tripwire()))
    np.save("objects.npy", np.array([Tripwire()]))
    np.savez("objects.npz", np.array([Tripwire()]))
    for name in "model.bin", "model.pt", "model", "objects.npy", "objects.npz":
        with pytest.raises(InputError, match="save_file" if "model" in name else "pickled"):
            read_rows(name)
    assert not Path("unpickled").exists()


def test_a_line_that_may_count_two_columns_is_refused():
    rows = "0.5 1.5\n2.5 0.25\n1.5 3\n"
    with pytest.raises(InputError, match="line 1 could be a row, or give the numbers"):
        read_rows(written("3 2\n" + rows))
    assert len(read_rows(written("3.0 2.0\n" + rows))) == len(read_rows(written("4 2\n" + rows))) == 4
