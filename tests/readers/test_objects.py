"""Python's objects go through the same checks as files."""

import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr
from scipy import sparse

from gramsweep import InputError
from gramsweep.readers import as_array, as_rows, as_targets, flat_rows, is_array_like, precision_of

X = np.array([[0.5, -1.25, 3.5], [2, 0, -0.5], [1.5, 0, 7], [-4, 6, 0.25]])  # which even float8 holds
FRAME = pd.DataFrame(X, columns=list("abc"), index=pd.Index([9, 4, 7, 1], name="id"))
CHECKS = as_array, as_rows, as_targets, flat_rows

ARRAYS = {
    "nothing masked": np.ma.masked_invalid(X),
    "CSR": sparse.csr_array(X),
    "an old sparse matrix": sparse.lil_matrix(X),
    "bfloat16": X.astype(ml_dtypes.bfloat16),
    "float8": X.astype(ml_dtypes.float8_e5m2),
    "xarray": xr.DataArray(X),
    "a Series of lists": pd.Series(list(X)),
}
TABLES = {
    "plain": FRAME,
    "nullable": FRAME.astype("Float32"),
    "objects": FRAME.astype(object),
    "categories": FRAME.astype({"b": "category"}),
    "lists": pd.DataFrame({"embedding": X[:, :2].tolist(), "c": X[:, 2]}),
    "read with its index": FRAME.rename_axis("Unnamed: 0").reset_index(),
    "Arrow": pa.table(dict(zip("abc", X.T, strict=True))),
}


@pytest.mark.parametrize("kind", ARRAYS | TABLES)
def test_objects_give_their_very_numbers(kind):
    values = (ARRAYS | TABLES)[kind]
    assert is_array_like(values)
    for check in CHECKS if kind in ARRAYS else (as_array, as_rows, flat_rows):
        found = check(values, "X")
        assert (type(found), found.dtype.kind, found.dtype.isbuiltin) == (np.ndarray, "f", 1)
        assert np.array_equal(found, X)


def test_other_things_are_not_array_like():
    assert not any(map(is_array_like, ["X.npy", Path("X.npy"), np.str_("X.npy"), X.tolist(), {"path": X}, 1.5, None]))


def test_torch_tensors():
    torch = pytest.importorskip("torch")
    plain = torch.tensor(X)
    needing = torch.nn.Parameter(plain)
    for tensor in needing, needing.bfloat16(), plain.to(torch.float8_e4m3fn), plain.to_sparse(), list(needing):
        for check in CHECKS:
            assert np.array_equal(check(tensor, "X"), X)
    assert as_rows(plain + 1e-12, "X")[1, 1] == 1e-12
    assert [precision_of(t) for t in (needing.bfloat16(), plain.float(), plain.int())] == [2**-7, 2**-23, 2**-52]
    with pytest.raises(InputError, match=r"X is not a matrix: .*meta"):
        as_rows(plain.to("meta"), "X")


def test_no_library_is_imported_to_look_for_its_objects():
    code = "import sys, gramsweep.readers as r; r.precision_of(r.as_rows([[1.0, 2]], 'X')); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"gramsweep.readers", "torch", "pandas", "scipy.sparse"} & set(loaded) == {"gramsweep.readers"}


@pytest.mark.parametrize("check", CHECKS)
def test_masked_and_missing_values_are_refused(check):
    masked = np.ma.masked_equal(X, 0)
    for values in masked, list(masked):
        with pytest.raises(InputError, match=r"row 1 of X, counting from 0, has a masked value \(2 such rows"):
            check(values, "X")
    with pytest.raises(InputError, match="the lists in X differ in length"):
        check(pd.Series([[1.0, 2.0], [3.0]]), "X")


def test_pandas_missing_values_are_refused():
    column = pd.Series([1, None, 3, 1], dtype="Int64", index=FRAME.index)
    for check, values in (as_targets, column), (as_rows, FRAME.assign(d=column)):
        with pytest.raises(InputError, match=r"row 1 of X, .* NaN"):
            check(values, "X")


@pytest.mark.parametrize("check", [as_array, as_rows, flat_rows])
@pytest.mark.parametrize("table", [FRAME.reset_index(), pa.table(FRAME.reset_index())], ids=["pandas", "Arrow"])
def test_a_table_with_an_id_is_refused(check, table):
    with pytest.raises(InputError, match=r"column 'id' of X looks like an index.*\.drop\(columns=\['id'\]\)"):
        check(table, "X")


def test_one_column_serves_as_targets_whatever_its_name():
    labels = pd.Series([3, 1, 3], name="label")
    for values in labels, labels.to_frame(), labels.astype("category"):
        assert as_targets(values, "y").tolist() == [3, 1, 3]


def test_shapes():
    images = np.ma.array(X.reshape(2, 2, 3).astype(ml_dtypes.bfloat16))
    assert as_array(images, "X").shape == (2, 2, 3)
    assert np.array_equal(flat_rows(images, "X"), X.reshape(2, 6))
    assert as_array(1.5, "X").shape == ()
    for values, cause in (np.nan, "NaN"), (np.full((2, 2, 2), np.inf), "infinity"), (X + 1j, "real numbers"):
        with pytest.raises(InputError, match=cause):
            as_array(values, "X")


def test_a_sparse_matrix_must_fit_in_memory():
    with pytest.raises(InputError, match=r"needs 8,000,000.0 GB .* The limit is .* a quarter"):
        as_rows(sparse.coo_array((10**7, 10**8)), "X")


def test_precision_is_that_of_the_coarsest_type():
    kinds = {np.float64: 52, np.longdouble: 52, np.uint8: 52, ">f4": 23, np.float16: 10, ml_dtypes.bfloat16: 7}
    for kind, bits in kinds.items():
        assert precision_of(np.ones((2, 2), kind)) == 2.0**-bits
    assert precision_of(FRAME.astype({"b": "Float32"}).assign(kind="cat")) == 2.0**-23
    assert precision_of(X.tolist()) == 2.0**-52


HOLDERS = {
    "a list of rows": list,
    "lists of scalars": lambda rows: [list(row) for row in rows],
    "a Series of rows": lambda rows: pd.Series(list(rows)),
    "an Arrow table": lambda rows: pa.table({"a": rows[:, 0], "b": rows[:, 1]}),
    "an Arrow table of lists": lambda rows: pa.table({"emb": list(rows)}),
    "a column of rows": lambda rows: pd.DataFrame({"a": X[:, 0], "emb": list(rows)}),
    "a column of Arrow's lists": lambda rows: pa.table({"emb": list(rows)}).to_pandas(types_mapper=pd.ArrowDtype),
}


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_precision_is_found_inside_lists_and_tables(holder, dtype):
    assert precision_of(HOLDERS[holder](X.astype(dtype))) == np.finfo(dtype).eps
