"""What the store promises, whatever interrupts its writer."""

import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import gramsweep
from gramsweep.grid import AXES
from gramsweep.store import layout
from gramsweep.store.folder import Folder
from gramsweep.store.reader import Store, locate
from gramsweep.store.writer import Writer
from gramsweep.sweep import loading
from gramsweep.sweep.study import joined_layout, resolve
from running import run


def label_value(d, m, n, trial):
    return d + m / 100 + n * 100 + trial * 1e6


def fill(path, **grid):
    """Write, without a cluster, values that spell their own labels."""
    sweep = {"quantities": ["lambda_min", "eigenvalues"], "grid": {"d": 3, "m": 4, "n": 5} | grid}
    location, wanted = locate(path), resolve(loading.load_spec(sweep)).layout
    with location.locked():
        old = Store.find(location)
        writer = Writer(location, old, joined_layout(wanted, old), {})
        axes = writer.layout.axes
        for flat, at in enumerate(np.ndindex(writer.layout.shape)):
            d, m, n, trial = (axes[axis][at[AXES.index(axis)]] for axis in ("d", "m", "n", "trial"))
            writer.put("lambda_min", np.array([flat]), [label_value(d, m, n, trial)])
            writer.put("eigenvalues", np.array([flat]), [np.full(m, label_value(d, m, n, trial))])
        writer.flush()


def assert_right_or_nan(ds):
    expected = label_value(ds.d, ds.m, ds.n, ds.trial)
    for values in ds.lambda_min, ds.eigenvalues:
        assert ((values == expected) | values.isnull()).all()
    assert (ds.lambda_min.notnull() | (ds.status == 0)).all()
    assert ((ds.eigenvalues.count("eigen_index") == ds.m) | (ds.status == 0)).all()


@pytest.fixture(params=[1 << 18, 7])
def _chunk_size(request, monkeypatch):
    monkeypatch.setattr(layout, "_CHUNK_ENTRIES", request.param)


@pytest.mark.usefixtures("_chunk_size")
def test_a_crash_at_any_write_leaves_right_values_or_nan(monkeypatch):
    fill("base", n=[5, 9])
    write, grid = Folder.write, {"m": [2, 4], "n": [5, 7, 9]}
    for allowed in range(10**6):
        budget = iter(range(allowed, -1, -1))

        def failing(self, files, budget=budget):
            for key, data in files.items():
                if not next(budget):
                    raise OSError("no space left")
                write(self, {key: data})

        store = shutil.copytree("base", f"copy{allowed}")
        with monkeypatch.context() as patch:
            patch.setattr(Folder, "write", failing)
            try:
                fill(store, **grid)
                break
            except OSError:
                pass
        ds = xr.open_zarr(store, chunks=None).load()
        assert_right_or_nan(ds)
        assert (ds.status.sel(m=4, n=[5, 9]) == 1).all()
        fill(store, **grid)
        assert (xr.open_zarr(store).status == 1).all()
    assert allowed > 20


@pytest.mark.usefixtures("_chunk_size")
def test_a_dataset_opened_earlier_never_shows_another_cells_value():
    opened, failed = [], 0
    for grid in {"n": 9}, {"n": 5}, {"d": 2}, {"m": 2}, {"n": 1, "trials": 2}:
        fill("s", **grid)
        for age, ds in enumerate(reversed(opened), 1):
            try:
                assert_right_or_nan(ds)
                assert age > 1 or (ds.status == 1).all()
            except ValueError:
                assert age > 1
                failed += 1
        opened.append(xr.open_dataset("s", engine="zarr", cache=False))
    assert failed
    assert opened[-1].n.values.tolist() == [1, 5, 9]
    xr.testing.assert_equal(opened[-1], xr.open_zarr("s", consolidated=False))


def test_a_flipped_bit_is_detected_and_recomputed():
    sweep = {"grid": {"d": 3, "m": 6, "n": [20, 30]}}
    before = gramsweep.run(sweep)
    (chunk,) = Path("sweep.zarr/lambda_min").glob("c.*")
    data = bytearray(chunk.read_bytes())
    data[-7] ^= 4
    chunk.write_bytes(data)
    with pytest.raises(RuntimeError, match="checksum"):
        xr.open_zarr("sweep.zarr").lambda_min.load()
    xr.testing.assert_identical(gramsweep.run(sweep), before)


def test_no_flipped_bit_of_a_chunk_reads_as_another_number():
    fill("s", n=[5, 9])
    store, chunk = Store.open("s"), Path("s/lambda_min/c.0.0.0.0.0")
    right, data, caught = store.values("lambda_min"), chunk.read_bytes(), 0
    for bit in range(8 * len(data)):
        chunk.write_bytes((int.from_bytes(data) ^ 1 << bit).to_bytes(len(data)))
        try:
            assert np.array_equal(store.values("lambda_min"), right)  # a few bits of the header mean nothing
        except OSError:
            caught += 1
    assert caught >= 8 * right.nbytes


@pytest.mark.parametrize("deleted", [False, True])
def test_a_crash_while_mending_damage_leaves_no_done_cell_empty(monkeypatch, deleted):
    fill("s")
    Path("s/lambda_min/c.0.0.0.0.0").write_bytes(b"damaged")
    delete = Folder.delete

    def crashing(self, keys):
        if "lambda_min/c.0.0.0.0.0" in keys:
            delete(self, keys * deleted)
            raise OSError("crash")
        delete(self, keys)

    monkeypatch.setattr(Folder, "delete", crashing)
    with pytest.raises(OSError, match="crash"):
        fill("s")
    assert not xr.open_zarr("s").status.any()
    assert Store.open("s").ledger.owed["lambda_min"].all()


def test_a_smaller_grid_deletes_nothing_and_extensions_keep_two_copies_at_most():
    for n in [9], [5], [7], [1]:
        fill("s", n=n)
    before = xr.open_zarr("s").load()
    assert len(list(Path("s/lambda_min").iterdir())) == 3  # with zarr.json
    xr.testing.assert_equal(gramsweep.run({"quantities": "lambda_min", "grid": {"d": 3, "m": 4, "n": 5}}, "s"), before)


def test_small_cells_share_files():
    grid = {"d": [4, 8, 16, 32], "m": list(range(20, 201, 20)), "n": list(range(5, 600, 50)), "trials": 2}
    tracemalloc.start()
    ds = run({"quantities": "lambda_min", "grid": grid})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert ds.status.sum() == 960
    assert sum(path.is_file() for path in Path("sweep.zarr").rglob("*")) < 40
    assert peak < 1e9


def test_a_second_writer_is_told_who_holds_the_store():
    fill("s")
    with locate("s").locked(), pytest.raises(gramsweep.InputError, match=r"being written by .*process"):
        fill("s")
