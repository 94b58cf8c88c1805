"""The tutorial, cell by cell, in a real Jupyter kernel."""

import re
from pathlib import Path

import pandas as pd
import pytest
from jupyter_client.manager import run_kernel

TUTORIAL = Path(__file__).parents[2] / "docs" / "xarray.md"


@pytest.fixture
def notebook(monkeypatch, tmp_path):
    """A function that runs a cell, and returns its outputs as (kind, content)."""
    for name in "IPYTHONDIR", "JUPYTER_DATA_DIR":
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setenv("JUPYTER_PLATFORM_DIRS", "1")
    monkeypatch.delenv("MPLBACKEND", raising=False)
    with run_kernel() as kernel:

        def run_cell(code):
            messages = []
            reply = kernel.execute_interactive(code, output_hook=messages.append, timeout=200)["content"]
            assert reply["status"] == "ok", "\n".join(reply["traceback"])
            return [(message["msg_type"], message["content"]) for message in messages]

        yield run_cell


def test_the_tutorial(notebook):
    cells = re.findall(r"```python\n(.*?)```", TUTORIAL.read_text(encoding="utf-8"), re.DOTALL)
    outputs = [output for code in cells for output in notebook(code)]
    assert [content["text"] for _, content in outputs if content.get("name") == "stderr"] == []
    shown = [(kind, content["data"]) for kind, content in outputs if "data" in content]
    assert sum("image/png" in data for _, data in shown) == 1
    bars = [(kind, data["text/plain"]) for kind, data in shown if data.get("text/html", "").startswith("<progress")]
    assert [text.partition(",")[0] for kind, text in bars if kind == "display_data"] == [
        "60 cells: 0% done",
        "36 cells: 0% done",
    ]
    assert bars[-1][1].startswith("36 cells: 100% done, in ")
    assert len(pd.read_csv("results.csv")) == 60
    assert Path("lambda_min.pdf").read_bytes().startswith(b"%PDF")

    # A cell that is run again defines the same functions, and an edited one is noticed.
    defining = next(code for code in cells if "def gap" in code).partition("print(")[0]
    notebook(defining + "gramsweep.run(study, 'study.zarr')")
    notebook("\n\n" + defining + "assert gramsweep.plan(study, 'study.zarr').cells_to_do == 0")
    notebook(defining.replace("[1]", "[2]") + "assert gramsweep.plan(study, 'study.zarr').cells_to_do == 12")
