"""Made fixtures/released.zip, when run with gramsweep 0.1.0 (commit 599102e). Its stores hold that release's faults."""

import json
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np

import gramsweep

EXPOSED = {
    "inputs": "orthant",
    "quantities": ["lambda_min", "lambda_max"],
    "grid": {"d": 4, "m": 500, "n": [10**6, 3 * 10**6], "distribution": ["uniform", "matching"]},
}
OUTDATED = {
    "quantities": [
        *("lambda_min", "eigenvalues", "regularizer", "bound_weyl", "bound_chernoff", "paper_lemma6", "paper_lemma12"),
        *("train_error", "bound_test_loss"),
    ],
    "grid": {"d": 5, "m": [6, 40], "n": 30, "degree": [1, 2], "distribution": ["uniform", "file", "ragged", "taught"]},
    "distributions": {
        "file": {"path": "W.npy"},
        "ragged": {"sampler": "samplers:ragged"},
        "taught": {"train": {"teacher": 1, "steps": 50, "test_size": 100}},
    },
}
SCALED = {
    "quantities": ["lambda_min", "deviation"],
    "grid": {"d": 20, "m": 200, "n": 300, "degree": [1, 20], "distribution": ["uniform", "tiny"]},
    "distributions": {"tiny": {"path": "tiny.npy"}},
}

if __name__ == "__main__":
    assert gramsweep.__version__ == "0.1.0"
    archive = Path(__file__).absolute().parents[1] / "fixtures" / "released"
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        rng = np.random.default_rng(0)
        np.save("W.npy", rng.standard_normal((30, 5)))
        W = rng.standard_normal((300, 20))
        np.save("tiny.npy", 1e-5 * W / np.linalg.norm(W, axis=1, keepdims=True))
        gramsweep.run(EXPOSED, "exposed.zarr", workers=2, n=10**6, distribution="matching")
        for name, sweep in ("exposed", EXPOSED), ("outdated", OUTDATED), ("scaled", SCALED):
            gramsweep.run(sweep, f"{name}.zarr", workers=2)
            root = Path(f"{name}.zarr/zarr.json")
            root.write_text(json.dumps(json.loads(root.read_text())).replace(f"{Path.cwd()}/", ""))
        shutil.make_archive(str(archive), "zip")
