"""Stores by URL, against an S3 server on loopback."""

import logging
import os
import sys
import threading
import time
import uuid
from collections import Counter

import pytest
import xarray as xr
from werkzeug import Response

import gramsweep
from drill import Drill, assert_right_or_nan, assert_same, until
from gramsweep.store import bucket
from gramsweep.store.reader import locate
from running import run

SECRET = "not-a-real-secret"


@pytest.fixture(scope="module")
def files():
    s3fs, server = pytest.importorskip("s3fs"), pytest.importorskip("moto.server")
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    moto = server.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    moto.start()
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{moto.get_host_and_port()[1]}")
        patch.setenv("AWS_ACCESS_KEY_ID", "tests")
        patch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        patch.setenv("no_proxy", "127.0.0.1")
        found = s3fs.S3FileSystem(use_listings_cache=False)
        found.mkdir("results")
        found.server = moto._server
        yield found
    moto.stop()


@pytest.fixture
def url(files, monkeypatch):
    monkeypatch.setattr(bucket, "LEASE_SECONDS", 2.0)
    return f"s3://results/{uuid.uuid4().hex}.zarr"


@pytest.mark.drill
def test_run_kill_resume_and_extend(tmp_path, files, url):
    drill = Drill(tmp_path, url)
    drill.pace(0.5)
    with drill.start("--workers=1", trials=6) as driver:
        drill.working(driver)
        until(lambda: drill.seen().status.any())
        driver.kill()
    killed = drill.seen()
    assert not killed.status.all()
    drill.pace(0)
    grid = {"trials": 6, "n": [20, 40, 60]}
    extended = gramsweep.run("drill.toml", url, **grid)
    sys.modules.pop("paced")
    whole = drill.uninterrupted(**grid)
    assert_right_or_nan(killed, whole)
    assert_same(extended, whole)
    assert_same(drill.seen(), whole)
    cell = {"d": 3, "m": 8, "n": 40, "distribution": "paced", "trial": 1}
    assert (gramsweep.draw(url, **cell)[1] == gramsweep.draw("whole.zarr", **cell)[1]).all()
    assert SECRET not in drill.output()
    assert not any(SECRET.encode() in data for data in files.cat(files.find(url)).values())


SMALL = {
    "quantities": ["lambda_min", "eigenvalues"],
    "grid": {"d": 3, "m": 4, "n": [5, 9, 20], "distribution": "mine", "trials": 3},
    "distributions": {"mine": {"sampler": "samplers:ragged"}},
}


@pytest.mark.parametrize("fault", ["denied", "cut short"])
@pytest.mark.parametrize("growth", [{"n": [7, 9]}, {"n": 9, "m": 6}], ids=["extension", "write"])
def test_one_bad_read_costs_nothing(files, url, monkeypatch, fault, growth):
    """Every other read of every file goes wrong. Both grids leave out done cells, which nothing would recompute."""
    monkeypatch.setattr(bucket.Bucket, "pauses", (0, 0), raising=False)
    for store in url, "clean.zarr":
        run(SMALL, store)
        if "m" in growth:
            run(SMALL, store, n=5, m=6)
    reads, serve = Counter(), files.server.app

    def faulty(request, respond):
        path = request["PATH_INFO"]
        reads[path] += request["REQUEST_METHOD"] == "GET" and ".zarr/" in path and "leases" not in path
        if not reads[path] % 2 or request["REQUEST_METHOD"] != "GET":
            return serve(request, respond)
        if fault == "denied":
            return serve(request | {"PATH_INFO": "/results/absent", "RAW_URI": "/results/absent"}, respond)
        whole = Response.from_app(serve, request)
        return Response(whole.get_data()[: -9 if whole.status_code == 200 else None], whole.status)(request, respond)

    with monkeypatch.context() as patch:
        patch.setattr(files.server, "app", faulty)
        returned = run(SMALL, url, **growth)
    assert sum(reads.values()) > 10
    expected = run(SMALL, "clean.zarr", **growth)
    xr.testing.assert_equal(returned, expected)
    xr.testing.assert_equal(xr.open_zarr(url, chunks=None), expected)


def test_a_live_holder_is_named_and_one_that_has_left_delays_nobody(url, monkeypatch):
    with locate(url).locked(), pytest.raises(gramsweep.InputError, match=f"process {os.getpid()}"):
        locate(url).locked().__enter__()
    monkeypatch.setattr(time, "sleep", None)
    with locate(url).locked():
        pass


def test_a_holder_that_stalls_and_wakes_cannot_write(url):
    stalled, successor = locate(url), locate(url)
    stalled._keep_renewing = lambda stop: None
    with stalled.locked(), successor.locked():
        with pytest.raises(OSError, match="another run took over"):
            stalled.write({"key": b"stale"})
        assert successor.read("key") is None
        successor.write({"key": b"fresh"})


def test_of_runs_that_start_together_one_gets_the_lock(url):
    outcomes, together = [], threading.Barrier(4, timeout=60)

    def contend(location):
        together.wait()
        try:
            with location.locked():
                outcomes.append("held")
                together.wait()
        except gramsweep.InputError:
            outcomes.append("refused")
            together.wait()

    threads = [threading.Thread(target=contend, args=[locate(url)]) for _ in range(4)]
    for step in threading.Thread.start, threading.Thread.join:
        list(map(step, threads))
    assert sorted(outcomes) == ["held", "refused", "refused", "refused"]


@pytest.mark.parametrize("suffix", ["", "/notes.txt"])
def test_a_url_that_holds_something_else_is_left_alone(files, url, suffix):
    files.pipe(url + suffix, b"precious")
    before = files.find("results")
    with pytest.raises(gramsweep.InputError, match="not a gramsweep store"):
        gramsweep.run("quickstart", url)
    assert (files.find("results"), files.cat(url + suffix)) == (before, b"precious")


@pytest.mark.parametrize(
    ("store", "words"),
    [
        (f"s3://key:{SECRET}@results/s.zarr", "credentials in the environment"),
        (f"s3://results/s.zarr?token={SECRET}", "credentials in the environment"),
        ("memory://results/s.zarr", "Give a path, or s3://"),
        ("s3://absent/s.zarr", "cannot use s3://absent/s.zarr: The specified bucket does not exist"),
    ],
)
def test_a_bad_url_is_refused_without_repeating_credentials(files, store, words):
    with pytest.raises((gramsweep.InputError, OSError), match=words) as refusal:
        gramsweep.run("quickstart", store)
    assert SECRET not in str(refusal.value)
