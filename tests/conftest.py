import subprocess
import sys

import pytest
from distributed import Client
from hypothesis import settings

from gramsweep.errors import InputError
from gramsweep.numerics import cards

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli():
    """Run the command in a process of its own, as users do."""

    def run(*arguments):
        command = [sys.executable, "-m", "gramsweep", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)

    return run


@pytest.fixture(scope="module")
def client():
    """Two workers on threads of this process, which start at once and see what a test has patched."""
    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, n_workers=2, threads_per_worker=1, set_as_default=False, **loopback) as client:
        yield client


@pytest.fixture(scope="session")
def gpu():
    try:
        cards.memories()
    except InputError as error:
        pytest.skip(f"no GPU: {error}")
    return "gpu"


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    return request.getfixturevalue("gpu") if request.param == "gpu" else "cpu"
