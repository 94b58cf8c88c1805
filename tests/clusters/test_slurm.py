"""Sweeps through a real SLURM. `make test-slurm` starts a private one."""

import os
import subprocess
from pathlib import Path

import pytest

from drill import Drill, assert_same, until

pytestmark = pytest.mark.skipif(
    "GRAMSWEEP_TEST_SLURM" not in os.environ, reason="no SLURM for tests: `make test-slurm` starts one"
)
CLUSTER = 'kind = "slurm"\ncores = 1\nmemory = "2GB"\nwalltime = "10:00"\ninterface = "lo"\n'


def slurm(command):
    return subprocess.run(command.split(), capture_output=True, text=True, check=True).stdout.split()


def jobs(states="pending,running"):
    return slurm(f"squeue --me --noheader --format=%i --states={states}")


@pytest.fixture
def drill(tmp_path, monkeypatch):
    (folder := tmp_path / "my sweeps").mkdir()
    monkeypatch.chdir(folder)
    yield Drill(folder)
    assert not jobs()
    assert not list(folder.glob(".gramsweep-keys-*"))


def test_jobs_that_are_cancelled_or_time_out_are_replaced_and_nothing_is_lost(drill):
    Path("c.toml").write_text(CLUSTER + "jobs = 2")
    drill.pace(0.5)
    with drill.start("--cluster=c.toml", trials=150) as driver:
        drill.working(driver, calls=8)
        cancelled, limited = until(lambda: len(running := jobs("running")) == 2 and running)
        assert [path.stat().st_mode & 0o77 for path in Path().glob(".gramsweep-keys-*")] == [0]
        assert any(word.startswith("tls://") for word in slurm(f"scontrol write batch_script {limited} -"))
        slurm(f"scancel {cancelled}")
        slurm(f"scontrol update JobId={limited} EndTime=now+2")
        until(lambda: limited in jobs("timeout"))
        until(lambda: len(set(jobs("running")) - {cancelled, limited}) == 2)
        drill.working(driver)
        drill.pace(0)
        assert driver.wait(120) == 0, drill.output()
    assert f"job {limited} ended" in drill.output()
    assert_same(drill.seen(), drill.uninterrupted(trials=150))


def test_sigterm_cancels_the_jobs(drill):
    Path("c.toml").write_text(CLUSTER.replace("cores = 1", "cores = 2") + "jobs = 1")
    drill.pace(0.2)
    with drill.start("--cluster=c.toml", trials=100) as driver:
        drill.working(driver)
        assert jobs()
        driver.terminate()
        assert driver.wait(15) == 130


@pytest.mark.parametrize(
    ("line", "flags", "words"),
    [
        ('queue = "nowhere"', [], "sbatch did not take the job: sbatch: error: invalid partition"),
        ('job_script_prologue = ["exit 1"]', [], "3 jobs in a row ended before a worker connected"),
        ('job_script_prologue = ["export CUDA_VISIBLE_DEVICES="]', ["--device=gpu"], "--gres=gpu:1"),
    ],
)
def test_jobs_that_cannot_work_end_the_run_with_the_cause(drill, line, flags, words):
    Path("c.toml").write_text(f"{CLUSTER}jobs = 1\n{line}")
    code, output = drill.run("--cluster=c.toml", *flags)
    assert (code, words in output, "Traceback" in output) == (2, True, False), output
