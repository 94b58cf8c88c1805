"""What is said of a file's rows, and whole files of tensors."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import save_file
from scipy import sparse

from formats import FORMATS
from gramsweep import InputError
from gramsweep.readers import read_described, read_rows, read_tensors, refuse_misfit
from gramsweep.rows import unit
from gramsweep.theory import culprits

X = np.random.default_rng(0).normal(size=(6, 4))


def save(name, tensors):
    np.savez(name, **tensors) if name.endswith("npz") else save_file(tensors, name)
    return name


@pytest.mark.parametrize("name", ["t.npz", "t.safetensors"])
def test_the_array_taken_and_those_left_out(name):
    save(name, {"bias": X[0], "images": X.reshape(2, 3, 4), "kernel": X})
    assert read_described(name, "kernel")[1:3] == ("array 'kernel' (6 × 4)", ("bias", "images"))
    assert read_described(name, "kernel", transpose=True).taken == "array 'kernel', transposed (4 × 6)"
    assert read_described(name, "images").taken == "array 'images', flattened from 2 × 3 × 4 (2 × 12)"
    with pytest.raises(InputError, match=r"\(2, 3, 4\), and only a matrix can be transposed"):
        read_rows(name, "images", transpose=True)


@pytest.mark.parametrize("name", ["X.csv", "X.parquet"])
def test_the_columns_taken(name):
    FORMATS[name](name, X)
    assert read_described(name)[1:3] == ("columns x0:x3 (6 × 4)", ())
    assert read_described(name, ["x3", "x0:x1"]).taken == "columns x3,x0:x1 (6 × 3)"


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_can_be_transposed(name):
    FORMATS[name](name, X)
    assert np.array_equal(read_rows(name, transpose=True), X.T)


def test_a_misfit_has_the_callers_remedy_only_if_it_would_help():
    with pytest.raises(InputError, match=r"Its transpose would fit: add --transpose\.$"):
        refuse_misfit(X, 6, "add --transpose")
    with pytest.raises(InputError, match=r"d=5 columns\.$"):
        refuse_misfit(X, 5, "add --transpose")


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array, sparse.dia_array])
def test_a_sparse_file(kind):
    sparse.save_npz("t.npz", kind(np.maximum(X, 0)))
    assert np.array_equal(read_rows("t.npz"), np.maximum(X, 0))


def test_a_sparse_file_that_is_damaged_or_too_large():
    sparse.save_npz("t.npz", sparse.csr_array(X))
    with np.load("t.npz") as file:
        parts = dict(file)
    for change, cause in ({"indices": parts["indices"] + 9}, "indices must be"), ({"shape": [6, 10**14]}, "The limit"):
        with pytest.raises(InputError, match=cause):
            read_rows(save("t.npz", parts | change))


@pytest.mark.parametrize("kind", [np.float32, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("d", [3, 300])
def test_duplicates_are_found_to_the_rounding_of_the_saved_type(kind, d):
    rows = np.random.default_rng(1).normal(size=(8, d))
    rows[7] = 3.1 * rows[2]
    # A near miss: three times the rounding is more than two roundings can undo.
    aside = np.linalg.qr(rows[:2].T)[0][:, 1]
    rows[5] = rows[0] + 3 * float(ml_dtypes.finfo(kind).eps) * np.linalg.norm(rows[0]) * aside
    read = read_described(save("t.safetensors", {"X": rows.astype(kind)}))
    U = unit(read.rows.astype(float))
    assert culprits.neighbours(U, 3, read.precision).copies.tolist() == [[2, 7]]
    assert culprits.neighbours(U, 3).copies.tolist() == []


def test_a_table_has_the_precision_of_its_coarsest_column():
    pd.DataFrame(X, columns=list("abcd")).astype({"a": "float32"}).to_parquet("t.parquet")
    assert [read_described("t.parquet", key).precision for key in (None, "b:d")] == [2.0**-23, 2.0**-52]


@pytest.mark.parametrize("name", ["t.npz", "t.safetensors"])
def test_every_tensor_is_read_exactly(name):
    tensors = {"W": X, "half": X.astype(np.float16), "steps": np.array(7), "mask": np.array([0, -np.inf])}
    if name.endswith("safetensors"):
        tensors |= {"brain": X.astype(ml_dtypes.bfloat16), "eight": X.astype(ml_dtypes.float8_e4m3fn)}
    found = read_tensors(save(name, tensors))
    assert found.keys() == tensors.keys()
    for key, tensor in tensors.items():
        assert found[key].dtype == (tensor.dtype if tensor.itemsize == 8 else np.float32)
        assert np.array_equal(found[key], tensor.astype(float))
    Path(name).write_bytes(Path(name).read_bytes()[:-9])
    with pytest.raises(InputError, match=f"cannot read {name}"):
        read_tensors(name)


def test_files_without_tensors_are_refused():
    np.save("t.npy", X)
    refused = {"t.npy": "named tensors", save("0.npz", {}): "no arrays", save("s.npz", {"act": "relu"}): "'act' of"}
    for name, cause in refused.items():
        with pytest.raises(InputError, match=cause):
            read_tensors(name)
