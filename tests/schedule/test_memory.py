"""The memory and threads that a process may use."""

import subprocess
import sys

import pytest

import gramsweep
from gramsweep.devices import cpu
from gramsweep.memory import group_limits

JOB = "slurm/uid_7/job_9"
SMALL = {"grid": {"d": 5, "m": 50, "n": 50}, "quantities": ["used"]}


def threads(m):
    return cpu.cores.blas_threads()


@pytest.mark.parametrize(
    ("listing", "files"),
    [
        (f"0::/{JOB}/step_0", {f"{JOB}/memory.max": 4000, f"{JOB}/step_0/memory.max": "max", "slurm/memory.max": 9000}),
        (f"5:cpu:/other\n4:memory:/{JOB}\n0::/", {f"memory/{JOB}/memory.limit_in_bytes": 4000, "other/memory.max": 1}),
        ("4:blkio,memory:/docker/hidden", {"memory/memory.limit_in_bytes": 4000}),
        ("0::/", {"memory.max": "max", "memory.high": 4000, "memory.low": 1, "sibling/memory.max": 1}),
    ],
)
def test_the_tightest_group_around_a_process_limits_it(tmp_path, listing, files):
    for name, limit in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{limit}\n")
    assert min(group_limits(listing, tmp_path)) == 4000


def test_a_small_run_does_not_wait_for_the_import_of_a_cluster(tmp_path):
    script = "import sys, gramsweep.cli\ntry: gramsweep.cli.main()\nfinally: print('distributed' in sys.modules)"
    command = [sys.executable, "-c", script, "run", "quickstart", "--store", tmp_path / "s.zarr"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[-1] == "False"


def test_a_run_in_this_process_keeps_small_cells_to_one_thread():
    before, seen = cpu.cores.blas_threads(), gramsweep.run(SMALL, False, variables={"used": {"function": threads}})
    assert (seen.used == 1).all()
    assert cpu.cores.blas_threads() == before
