"""Writing a report: one page, and each figure's files beside it."""

import base64
import os
import warnings
from numbers import Integral
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.style
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from ..errors import InputError
from ..grid import FILE_TARGETS
from ..store.layout import DONE, FAILED, PENDING
from ..version import __version__
from .registry import entries
from .results import Results
from .style import PAGE_STYLE
from .tidy import Source

_DPI = 150
_MOST_LABELS = 12


def write_report(source: Source, out: str | os.PathLike[str] | None = None) -> Path:
    """Write a report: index.html, whose path is returned, and each figure as PDF, PNG and CSV.

    Parameters
    ----------
    source
        A store's path, its dataset, or a selection from that.
    out
        The folder to write. For a store NAME.zarr it defaults to NAME-report.

    Examples
    --------
    >>> import gramsweep
    >>> _ = gramsweep.run({"quantities": "lambda_min", "grid": {"d": 3, "m": 4, "n": 5}}, "small.zarr")
    >>> write_report("small.zarr").as_posix()
    'small-report/index.html'
    """
    results = Results(source)
    name = "gramsweep" if isinstance(source, xr.Dataset) else Path(os.path.abspath(source)).name.removesuffix(".zarr")
    folder = Path(f"{name}-report" if out is None else out).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        sections = _write_sections(results, folder)
        page = _template().render(name=name, sections=sections, version=__version__, **_facts(results))
        (folder / "index.html").write_text(page, encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write the report into {folder}: {error}. Choose another folder with --out.") from None
    return folder / "index.html"


def _write_sections(results: Results, folder: Path) -> list[dict[str, Any]]:
    sections = []
    with matplotlib.style.context(PAGE_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # the page and the CSV still have the label
        for entry in entries(results).values():
            if exhibit := entry.make(results):
                _write_csv(exhibit.numbers, folder / f"{entry.name}.csv")
                image = exhibit.figure and _write_images(exhibit.figure, folder / entry.name)
                sections.append({"entry": entry, "exhibit": exhibit, "image": image})
    return sections


def _write_csv(numbers: pd.DataFrame, path: Path) -> None:
    def inert(value: Any) -> Any:  # spreadsheets run text that starts like a formula
        return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value

    words = {column: numbers[column].map(inert) for column in numbers.select_dtypes(exclude="number")}
    numbers.assign(**words).rename(columns=inert).to_csv(path, index=False)


def _write_images(figure: Figure, stem: Path) -> dict[str, Any]:
    figure.savefig(stem.with_suffix(".png"), dpi=_DPI)
    figure.set_layout_engine(None)  # laying out is most of the work, and it is done
    figure.savefig(stem.with_suffix(".pdf"), metadata={"CreationDate": None})
    data = base64.b64encode(stem.with_suffix(".png").read_bytes()).decode()
    return {"data": data, "width": round(96 * figure.get_figwidth())}


def _labels(results: Results, axis: str) -> str:
    """An axis's labels in words, or the expression that they follow from."""
    values = pd.unique(results[axis].values.ravel()).tolist()
    describe = {"inputs": _inputs, "target": _target}.get(axis)
    labels = [describe(results, value) if describe else str(value) for value in values]
    is_long = len(labels) > _MOST_LABELS and not isinstance(values[0], str)
    listed = f"{len(labels):,} values from {min(values)} to {max(values)}" if is_long else ", ".join(labels)
    return f"{text}: {listed}" if (text := results[axis].attrs.get("expression")) else listed


def _inputs(results: Results, label: str) -> str:
    """A law's label, with the name of its file if it has one."""
    path = results.record("files").get("inputs" if label == "file" else f"datasets.{label}", {}).get("path")
    return label if not path else Path(path).name if label == "file" else f"{label} ({Path(path).name})"


def _target(results: Results, label: str) -> str:
    """A target's label, with its table if it has one."""
    record = results.record("targets").get(label, {})
    parts = [f"{key} = {record[key]}" for key in ("harmonics", "teacher", "noise") if key in record]
    return f"{label} ({', '.join(parts)})" if parts else label


def _self_taught(results: Results) -> list[str]:
    """The trained distributions that fit their own teacher, in a sweep that names other targets."""
    if {*results.grid.labels.get("target", ())} <= {FILE_TARGETS}:
        return []
    records, names = results.record("distributions"), results["distribution"].values.tolist()
    return [name for name in names if records.get(name, {}).get("train", {}).get("teacher") is not None]


def _facts(results: Results) -> dict[str, Any]:
    """What the page says of the sweep itself."""
    dataset = results.source
    settings = {axis: _labels(results, axis) for axis in (*results.grid.labels, *results.grid.derived)}
    if results.by_ridge:
        settings["ridge"] = _labels(results.by_ridge, "ridge")
    settings["trials"] = str(results.dataset.sizes["trial"])
    settings |= {key: str(dataset.attrs[key]) for key in ("seed", "delta", "subgradient") if key in dataset.attrs}
    facts: dict[str, Any] = {"settings": settings, "cells": None, "reference": [], "networks": results.networks}
    facts["self_taught"] = _self_taught(results)
    facts["has_drawn"] = len(results.networks) < results["distribution"].size
    if "status" in dataset:
        facts["cells"] = [int((dataset["status"] == code).sum()) for code in (DONE, PENDING, FAILED)]
    if "limit_kernel" in dataset.coords:
        roles, names = xr.broadcast(dataset["limit_kernel"], dataset["distribution"])
        references = pd.unique(names.values[roles.values == "reference"]).tolist()
        facts["reference"] = [name for name in references if name not in results.networks]
    return facts


def _shown(value: Any) -> str:
    if isinstance(value, str):
        return value
    return "–" if pd.isna(value) else f"{value:,}" if isinstance(value, Integral) else f"{value:.4g}"


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["shown"] = _shown
    return environment.get_template("page.html")
