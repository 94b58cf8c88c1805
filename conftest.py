import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from gramsweep.devices import card_memories, cpu
from gramsweep.errors import InputError

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _one_core_each(request):
    """Processes that run tests side by side would otherwise have BLAS's threads spin against each other's."""
    if hasattr(request.config, "workerinput"):
        cpu.cores.set_blas_threads(1)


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
    """A card if there is one, and otherwise the stand-in for CuPy."""
    with pytest.MonkeyPatch.context() as patch:
        try:
            card_memories()
        except InputError:
            for name in [name for name in sys.modules if name.startswith("cupy")]:
                patch.delitem(sys.modules, name)
            patch.syspath_prepend(Path(__file__).parent / "tests/support/stand_in")
        yield "gpu"


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    return request.getfixturevalue("gpu") if request.param == "gpu" else "cpu"
