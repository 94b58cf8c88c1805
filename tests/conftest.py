import subprocess
import sys

import pytest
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
