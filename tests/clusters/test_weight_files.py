"""Checkpoints swept side by side, on workers that cannot see the files."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import Client
from safetensors.numpy import save_file

import gramsweep
import slow
from gramsweep import readers


@pytest.mark.drill
def test_checkpoints_reach_each_worker_once_without_their_files(monkeypatch):
    rng = np.random.default_rng(0)
    X, checkpoints = rng.normal(size=(150, 5)), {name: rng.normal(size=(90, 5)) for name in ("early", "late")}
    pd.DataFrame(X, columns=list("abcde")).assign(kind="digit").to_csv("X.csv")
    for name, W in checkpoints.items():
        save_file({"fc1.weight": W, "fc1.bias": W[:, 0].copy()}, f"{name}.safetensors")
    sweep = {
        "inputs": {"path": "X.csv", "key": ["a:e"], "shuffle": False},
        "quantities": ["lambda_min"],
        "distributions": {name: {"path": f"{name}.safetensors", "key": "fc1.weight"} for name in checkpoints},
        "grid": {"m": [40, 150], "n": [50, 90], "distribution": list(checkpoints), "trials": 150},
    }
    read = readers._read
    monkeypatch.setattr(readers, "_read", lambda request: (read(request), Path(request.path).unlink())[0])

    def count_arrivals():
        from gramsweep.quantities.problem import Problem

        Problem.arrivals = []
        Problem.__setstate__ = lambda self, state: (Problem.arrivals.append(1), self.__dict__.update(state))[1]

    def seen(dask_worker):
        arrivals = sys.modules["gramsweep.quantities.problem"].Problem.arrivals
        return len(arrivals), dask_worker.state.executed_count, "matplotlib" in sys.modules

    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        client.amm.stop()  # it takes the copy from a worker that falls idle, which may then fetch it again
        client.run(count_arrivals)
        found = gramsweep.run(sweep, "s.zarr", client)
        arrivals, tasks, plots = zip(*client.run(seen).values(), strict=True)
    assert not [*Path().glob("*.safetensors"), *Path().glob("*.csv")]
    assert max(tasks) > 2
    assert (max(arrivals), any(plots)) == (1, False)
    for name, W in checkpoints.items():
        expected = slow.spectrum(slow.gram(slow.unit(X[:40]), W[:50]))
        values = found.lambda_min.sel(distribution=name, m=40, n=50)
        np.testing.assert_allclose(values, expected[-1], rtol=0, atol=1e-12 * expected[0])
