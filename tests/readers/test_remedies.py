"""Files that are not read. Each message names the cause, and its remedy is run here."""

import gzip
import json
import re
import shutil
import subprocess
import warnings
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import scipy

from gramsweep import InputError
from gramsweep.readers import read_rows, read_tensors

X = np.random.default_rng(0).integers(-40, 40, (5, 30)) / 8
X[:, 3] = 0


def converted(read, path, cause):
    """See a file refused for this cause, run the line of Python that the message gives, and name the file made."""
    with pytest.raises(InputError, match=cause) as refusal:
        read(path)
    target, line = re.search(r"To make (.*), run this in Python:\n(.*)$", str(refusal.value)).groups()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ResourceWarning)  # one line cannot close its file
        exec(line, {})
    return target


def libsvm(first):
    pairs = (" ".join(f"{j + first}:{x}" for j, x in enumerate(row) if x) for row in X)
    return "# made 12:30\n" + "".join(f"+1 qid:7 {row} # at 40:2\r\n" for row in pairs) + "\n"


TEXTS = {
    "LIBSVM": (libsvm(1), "LIBSVM"),
    "LIBSVM from 0": (libsvm(0), "LIBSVM"),
    "a list on each line": ("".join(f"{row}\n" for row in X.tolist()), "brackets"),
    "as NumPy prints, wrapped": (str(X), "brackets"),
    "NumPy's repr": (repr(X), "brackets"),
    "JSON": (json.dumps(X.tolist()), "brackets"),
    "indented JSON": (json.dumps(X.tolist(), indent=2), "brackets"),
}


@pytest.mark.parametrize("form", TEXTS)
def test_other_text_is_converted(form):
    text, cause = TEXTS[form]
    Path("Ann's TARGET.txt").write_text(text)
    Path("t.gz").write_bytes(gzip.compress(text.encode()))
    for name in "Ann's TARGET.txt", "t.gz":
        assert np.array_equal(read_rows(converted(read_rows, name, cause)), X)


@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.coo_array])
def test_matrix_market_is_not_taken_for_a_table(kind):
    scipy.io.mmwrite("t.mtx", kind(X))
    assert np.array_equal(read_rows(converted(read_rows, "t.mtx", "Matrix Market")), X)


def test_bfloat16_that_numpy_saved():
    np.save("w.npy", X.astype(ml_dtypes.bfloat16))
    np.savez("w.npz", W=X.astype(ml_dtypes.bfloat16), b=X[0])
    assert np.array_equal(read_rows(converted(read_rows, "w.npy", "bfloat16")), X)
    tensors = read_tensors(converted(read_tensors, "w.npz", "bfloat16"))
    assert np.array_equal(tensors["W"], X)
    assert np.array_equal(tensors["b"], X[0])
    np.save("w.npy", X.astype(ml_dtypes.float8_e4m3fn))
    with pytest.raises(InputError, match="float8"):
        read_rows("w.npy")


def test_an_array_of_objects():
    np.save("t.npy", X.astype(object))
    with pytest.raises(InputError, match="pickled") as refusal:
        read_rows("t.npy")
    exec(str(refusal.value).rpartition(": ")[2], {"numpy": np, "path": "t.npy", "X": X.astype(object)})
    assert np.array_equal(read_rows("t.npy"), X)


@pytest.mark.parametrize("under", [None, "model_state_dict", "state_dict", "model", "net"])
@pytest.mark.parametrize("name", ["model.pt", "model.bin"])
def test_a_checkpoint_is_exported(under, name):
    torch = pytest.importorskip("torch")
    W = torch.tensor(X)
    state = {"fc.weight": W, "tied.weight": W, "turned.weight": W.T}
    others = {"epoch": 3, "model": "mlp", "loss": torch.tensor(0.5), "optimizer": {"state": {0: {"exp_avg": W}}}}
    torch.save(others | {under: state} if under else state, name)
    tensors = read_tensors(converted(read_tensors, name, "pickle"))
    assert tensors.keys() == state.keys()
    assert all(np.array_equal(tensors[key], state[key].numpy()) for key in state)


def test_one_saved_tensor_is_exported():
    torch = pytest.importorskip("torch")
    torch.save(torch.tensor(X, requires_grad=True), "X.pt")
    assert np.array_equal(read_rows(converted(read_rows, "X.pt", "pickle")), X)


@pytest.mark.parametrize("name", ["w.safetensors", "w.pt", "w.npz", "w.csv"])
@pytest.mark.parametrize("read", [read_rows, read_tensors])
def test_a_git_lfs_pointer_is_named(name, read):
    Path(name).write_text(f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 99\n")
    with pytest.raises(InputError, match="Git LFS pointer"):
        read(name)


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="Git LFS is not installed")
def test_a_git_lfs_pointer_is_mended(monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(Path("gitconfig").absolute()))
    Path("origin").mkdir()
    np.save("origin/X.npy", X)
    subprocess.run(
        "git lfs install --skip-repo --skip-smudge && cd origin && git init && git lfs track X.npy && git add ."
        " && git -c user.name=A -c user.email=a@example.com commit -m X && git clone file://$PWD ../clone",
        shell=True,
        check=True,
    )
    with pytest.raises(InputError, match="Git LFS pointer") as refusal:
        read_rows("clone/X.npy")
    subprocess.run(re.search("`(.*)`", str(refusal.value))[1].split(), cwd="clone", check=True)
    assert np.array_equal(read_rows("clone/X.npy"), X)


MISREAD = {
    "abbreviated rows": (str(np.ones((2000, 4))), "in place of some numbers"),
    "abbreviated columns": (repr(np.ones((4, 2000))), "in place of some numbers"),
    "images": (json.dumps(X.reshape(5, 10, 3).tolist()), "nested"),
    "features and targets": ("".join(f"{[row, [0, 1, 0]]}\n" for row in X[:, :3].tolist()), "nested"),
    "two lists on a line": ("".join(f"{row} [0, 1, 0]\n" for row in X[:, :3].tolist()), "nested"),
}


@pytest.mark.parametrize("form", MISREAD)
def test_no_line_is_offered_that_would_write_another_matrix(form):
    text, cause = MISREAD[form]
    Path("t.txt").write_text(text)
    with pytest.raises(InputError, match=cause) as refusal:
        read_rows("t.txt")
    assert "run this" not in str(refusal.value)
