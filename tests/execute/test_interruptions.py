"""Kills, signals and full disks lose nothing."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import kills
from drill import Drill, alive, assert_right_or_nan, assert_same, oldest_redone, until

pytestmark = pytest.mark.drill


def test_random_kills_leave_right_values_or_nan(tmp_path):
    tally = kills.main(tmp_path, count=4, seed=0, longest=2.0)
    assert tally["kills"] == 4
    assert tally["views checked"]


def test_one_run_holds_the_store_and_signals_lose_only_its_last_seconds(tmp_path):
    drill, stops, views = Drill(tmp_path), {}, []
    drill.pace(0.2)
    for stop in signal.SIGKILL, signal.SIGINT, signal.SIGTERM:
        with drill.start("--workers=1", trials=60) as driver:
            drill.working(driver)
            family = driver.children(recursive=True)
            if stop == signal.SIGKILL:
                sockets = [s for process in [driver, *family] for s in process.net_connections()]
                assert {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
                code, output = drill.run()
                assert (code, f"process {driver.pid}" in output) == (2, True)
                until(lambda: time.time() > drill.calls()[0][0] + 9)
            stops |= dict.fromkeys((process.pid for process in family), time.time())
            (os.killpg if stop == signal.SIGINT else os.kill)(driver.pid, stop)  # Ctrl-C reaches the workers too
            code = driver.wait(10)
            until(lambda family=family: not alive(family), 10)
        if stop != signal.SIGKILL:
            assert (code, len(drill.output().splitlines())) == (130, 2), drill.output()
        views.append(drill.seen())
    drill.pace(0)
    assert drill.run(trials=60)[0] == 0
    assert 0 < oldest_redone(drill.calls(), stops) < 7  # 2.5 s between reports, 2.5 between writes, and the write
    whole = drill.uninterrupted(trials=60)
    for view in views:
        assert_right_or_nan(view, whole)
    assert_same(drill.seen(), whole)


def test_a_full_disk_is_named_and_the_run_resumes_once_there_is_room(tmp_path):
    Path("small").mkdir()
    if not sys.platform.startswith("linux") or os.system("unshare -rm mount -t tmpfs none small 2>/dev/null"):
        pytest.skip("cannot mount a small file system in a namespace of its own")
    drill = Drill(tmp_path)
    script = """
        mount -t tmpfs -o size=300k none small
        run() { "$0" -m gramsweep run drill.toml --store small/s.zarr --set grid.trials=25; }
        run 2>error; echo $? >code; cp -r small/s.zarr full.zarr
        mount -o remount,size=10m small
        run && cp -r small/s.zarr resumed.zarr
    """
    subprocess.run(["unshare", "-rm", "sh", "-c", script, sys.executable], check=True, timeout=200)
    assert Path("code").read_text() == "2\n"
    _, message = Path("error").read_text().splitlines()
    assert message.startswith("error: cannot write to small/s.zarr: No space left on device. Finished cells are kept")
    whole = drill.uninterrupted(trials=25)
    assert_right_or_nan(drill.seen("full.zarr"), whole)
    assert_same(drill.seen("resumed.zarr"), whole)
