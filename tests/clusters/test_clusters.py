"""Running on users' clusters, and who may reach ours."""

import json
import os
import socket
import ssl
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import dask
import numpy as np
import pytest
import xarray as xr
from distributed import Client, KilledWorker, LocalCluster

import gramsweep
import slow
from drill import AGREE, Drill, assert_same, until
from gramsweep import bundled
from gramsweep.clusters import connect, jobfile, queue
from gramsweep.execute import driver, tasks
from gramsweep.schedule import split
from running import planned, run

LOOPBACK = "--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"
THREADS = {"processes": False, "host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
SLURM = (bundled.workflows()["quickstart"].parent / "clusters" / "slurm.toml").read_text()
WITHOUT = """
import sys

class Hiding:
    def find_spec(name, path, target=None):
        if name == "gramsweep":
            raise ModuleNotFoundError("No module named 'gramsweep'", name=name)

sys.meta_path.insert(0, Hiding)
"""


@pytest.mark.drill
def test_a_scheduler_and_workers_started_by_hand(tmp_path, monkeypatch):
    drill, file = Drill(tmp_path), Path("scheduler.json")

    def worker(python_path=""):
        paths = os.pathsep.join(filter(None, [python_path, os.environ.get("PYTHONPATH")]))
        command = "-m", "dask", "worker", address, "--nthreads=1", "--no-nanny", *LOOPBACK
        return drill.python(*command, log=f"worker-{python_path}.log", env=os.environ | {"PYTHONPATH": paths})

    command = "-m", "dask", "scheduler", "--port=0", f"--scheduler-file={file}", *LOOPBACK
    with drill.python(*command, log="scheduler.log") as scheduler:
        address = json.loads(until(lambda: file.exists() and file.read_text()))["address"]
        for name, change, words in [
            ("without", WITHOUT, "cannot import gramsweep"),
            ("other", "import gramsweep.version; gramsweep.version.__version__ = '0.0.1'", "has gramsweep 0.0.1"),
        ]:
            Path(name).mkdir()
            Path(name, "sitecustomize.py").write_text(change)
            with worker(name), pytest.raises(gramsweep.InputError, match=f"worker tcp.* {words}"):
                gramsweep.run("quickstart", client=address)
            assert not Path("quickstart.zarr").exists()
        with worker():
            code, output = drill.run(f"--scheduler={address}", trials=2)
            assert code == 0, output
            assert_same(drill.seen(), drill.uninterrupted(trials=2))

            drill.pace(0.5)
            with drill.start(f"--scheduler={address}", trials=200) as run:
                drill.working(run)
                with worker("without"):
                    assert (run.wait(60), "cannot import gramsweep" in drill.output()) == (2, True), drill.output()
            monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT", "3s")  # or it retries for 30
            with drill.start(f"--scheduler={address}", trials=200) as run:
                until(lambda: "cells to do" in drill.output())
                scheduler.kill()
                assert run.wait(60) == 2
            assert "Dask scheduler" in drill.output().splitlines()[-1]
            assert "Traceback" not in drill.output()
    assert (drill.seen().status != 2).all()


def test_a_worker_that_joins_later_with_another_version_stores_nothing(monkeypatch):
    monkeypatch.setattr(driver, "IDENTITY", "a later gramsweep")  # the first check passes, and the tasks' fails
    with Client(set_as_default=False, **THREADS) as client, pytest.raises(gramsweep.InputError, match="a later"):
        gramsweep.run("quickstart", client=client)
    assert not xr.open_zarr("quickstart.zarr").status.any()


def test_an_adaptive_cluster_starts_from_no_workers_and_is_left_as_it_was(monkeypatch):
    monkeypatch.setattr(tasks, "_REPORT_EVERY", 0)
    with LocalCluster(n_workers=0, threads_per_worker=1, **THREADS) as own, Client(own, set_as_default=False) as client:
        own.adapt(minimum=0, maximum=1, interval="100ms", wait_count=100)
        settings = json.dumps(dask.config.config, default=str, sort_keys=True)
        assert gramsweep.run("quickstart", client=client).status.all()
        assert json.dumps(dask.config.config, default=str, sort_keys=True) == settings
        assert not [topic for topic in client.get_events() if topic.startswith("gramsweep")]
        assert not tasks._reports
        until(lambda: not own.scheduler.tasks, 10)
        assert client.submit(abs, -1).result() == 1


def test_cells_of_a_running_task_reach_the_store(monkeypatch):
    monkeypatch.setattr(tasks, "_REPORT_EVERY", 0)
    evaluate_cell = tasks.evaluate_cell

    def once_the_first_is_saved(network, cell, *rest):
        if cell.n == 9:
            until(lambda: xr.open_zarr("sweep.zarr").status.any(), 30)
        evaluate_cell(network, cell, *rest)

    monkeypatch.setattr(tasks, "evaluate_cell", once_the_first_is_saved)
    with Client(set_as_default=False, **THREADS) as client:
        assert gramsweep.run({"grid": {"d": 3, "m": 4, "n": [5, 9]}}, client=client).status.all()


def test_a_split_cell_and_a_file_reach_a_users_workers():
    np.save("X.npy", np.random.default_rng(0).standard_normal((9, 3)))
    sweep = {"inputs": {"path": "X.npy"}, "quantities": "eigenvalues", "grid": {"m": 9, "n": 64}}
    with Client(set_as_default=False, **THREADS) as client:
        found = run(sweep, client=client, placement="split").eigenvalues.squeeze()
    np.testing.assert_allclose(found, slow.spectrum(slow.gram(*gramsweep.draw("sweep.zarr"))), rtol=0, atol=AGREE)


def test_workers_that_join_mid_run_are_given_work(monkeypatch):
    monkeypatch.setattr(split, "_PACKED_SECONDS", 0)
    family, busy = tasks._family, set()

    def held_until_twelve_run(*arguments):
        if not busy:
            own.scale(12)
        busy.add(arguments[1].trial)
        until(lambda: len(busy) >= 12, 30)
        return family(*arguments)

    monkeypatch.setattr(tasks, "_family", held_until_twelve_run)
    with LocalCluster(n_workers=1, threads_per_worker=1, **THREADS) as own, Client(own, set_as_default=False) as client:
        sweep = {"grid": {"d": 3, "m": 4, "n": 9, "trials": 40}}
        assert gramsweep.run(sweep, client=client).status.all()


@pytest.mark.drill
def test_a_cell_whose_worker_dies_by_chance_is_not_blamed():
    Path("unlucky.py").write_text(
        "import os\n"
        "def draw(rng, n, d):\n"
        "    with open('deaths', 'a') as deaths:\n"
        "        if deaths.tell() < 3:\n"
        "            print(end='x', file=deaths, flush=True)\n"
        "            os._exit(1)\n"
        "    return rng.standard_normal((n, d))\n"
    )
    sweep = {"grid": {"d": 3, "m": 4, "n": 9, "distribution": "a"}, "distributions": {"a": {"sampler": "unlucky:draw"}}}
    assert gramsweep.run(sweep).status.item() == 1
    assert Path("deaths").read_text() == "xxx"


def test_a_local_cluster_takes_no_client_without_its_key():
    with connect.local(SimpleNamespace(tiled=[], workers=1, slots=1, memory_limit=1e9)) as (client, *_):
        host, port = client.scheduler.address.removeprefix("tls://").split(":")
        assert host == "127.0.0.1"
        keyless = ssl.create_default_context(cadata=client.security.tls_ca_file)
        keyless.check_hostname = False

        def greeting(context):
            with (
                suppress(ssl.SSLError, ConnectionResetError),
                socket.create_connection((host, int(port)), 10) as plain,
                context.wrap_socket(plain) as connection,
            ):
                return connection.recv(1)

        assert greeting(client.security.get_connection_args("client")["ssl_context"])
        assert not greeting(keyless)


@pytest.mark.parametrize(
    ("kind", "commands", "receipt", "listing"),
    [
        ("slurm", "sbatch squeue scancel", "Submitted batch job 41", "41"),
        ("pbs", "qsub qstat qdel", "41.server", "Job id  Name\n-----\n41.server  gramsweep"),
        ("sge", "qsub qstat qdel", "41", "job-ID  prior\n-----\n     41 0.5"),
        ("lsf", "bsub bjobs bkill", "Job <41> is submitted to queue <normal>.", "JOBID USER\n41  me"),
    ],
)
def test_each_queue_gets_a_job_that_is_replaced_and_cancelled(monkeypatch, kind, commands, receipt, listing):
    """With scripts in place of the queue's commands."""
    pytest.importorskip("dask_jobqueue")
    bodies = f"echo >>submitted; echo '{receipt}'", "cat listing", 'echo "$@" >cancelled', "echo LSF 10.1.0.0"
    for command, body in zip([*commands.split(), "lsid"], bodies, strict=True):
        Path(command).write_text(f"#!/bin/sh\n{body}\n")
        Path(command).chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path.cwd()}:{os.environ['PATH']}")
    monkeypatch.setattr(queue, "_ASK_EVERY", (0, 0))
    text = SLURM.replace('kind = "slurm"', f'kind = "{kind}"').replace("jobs = 4", "jobs = 1")
    Path("c.toml").write_text(text + 'scheduler_options = { host = "127.0.0.1" }')
    with queue.submitted(jobfile.load("c.toml"), 8, 1, {}) as (own, replace_ended):
        assert "--tls-key" in own.job_script()
        for shown, submissions in (listing, 1), ("", 2):
            Path("listing").write_text(shown)
            replace_ended(set())
            assert len(Path("submitted").read_text()) == submissions
    assert Path("cancelled").read_text() == "41\n"


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        (SLURM + 'waltime = "1:00"', {}, "Did you mean 'walltime'"),
        (SLURM + "security = false", {}, "unknown key 'security'"),
        (SLURM + 'scheduler_options = { protocol = "tcp" }', {}, "always use TLS"),
        (SLURM + "processes = 3", {}, "does not divide"),
        (SLURM + "processes = 2", {"device": "gpu"}, "one worker process with one GPU"),
        (SLURM.replace("jobs = 4", ""), {}, "jobs: this key is needed"),
        (SLURM.replace('"32GB"', '"32"'), {}, "not a size"),
        (SLURM, {"m": 30_000}, "lower `processes`"),
        (SLURM, {"workers": 2}, "size a local cluster"),
        (SLURM, {"client": object()}, "not both"),
    ],
)
def test_a_bad_cluster_file_is_refused_before_anything_is_made(text, options, words):
    pytest.importorskip("dask_jobqueue")
    Path("c.toml").write_text(text)
    with pytest.raises(gramsweep.InputError, match=words):
        gramsweep.run("quickstart", cluster="c.toml", **options)
    assert os.listdir() == ["c.toml"]


def test_a_local_cluster_is_not_closed_while_it_restarts_a_worker(monkeypatch):
    present, close = [], Client.__exit__
    monkeypatch.setattr(
        Client, "__exit__", lambda client, *error: (present.append(len(client.nthreads())), close(client, *error))[1]
    )
    _, schedule = planned({"grid": {"d": 3, "m": 6, "n": 6}}, workers=1)
    with connect.local(schedule) as connection, pytest.raises(KilledWorker):
        connection.client.submit(os._exit, 1).result()
    assert present == [1]
