"""Compiling on first use, and the cache of machine code."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gramsweep


@pytest.mark.drill
def test_a_change_to_a_called_function_leaves_no_stale_machine_code():
    """`pairs.py` is not touched, and its compiled loop holds a copy of a function in `limit.py`."""
    package = shutil.copytree(
        Path(gramsweep.__file__).parent, "gramsweep", ignore=shutil.ignore_patterns("__pycache__")
    )
    code = """if True:
        import numpy as np
        from gramsweep.devices.cpu import backend
        print(backend.pair_sum(np.eye(2), np.ones(2), 1, 0))
    """

    def result(code=code):
        settings = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
        return float(subprocess.run([sys.executable, "-c", code], capture_output=True, check=True, env=settings).stdout)

    assert result() == 1 / 16
    assert [file.name.split(".")[0] for file in Path(package).rglob("*.nbi")] == ["pairs"]  # nothing else was compiled
    source = Path(package, "devices/cpu/limit.py")
    source.write_text(source.read_text().replace("turn = 0.25 - angle", "turn = 0.375 - angle"))
    assert result() == 1 / 64

    # A process that outlives an edit runs the old code, and must not file that under the new sources.
    outlives = f"""if True:
        import pathlib, gramsweep.devices.cpu.pairs
        source = pathlib.Path({str(source)!r})
        source.write_text(source.read_text().replace("turn = 0.375 - angle", "turn = 0.3125 - angle"))
    """
    assert result(outlives.rstrip() + "\n" + code) == 1 / 64
    assert result() == 9 / 256
