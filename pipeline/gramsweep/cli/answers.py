"""The commands that turn arrays and stores into tables and figures."""

from typing import Annotated

import typer

from ..errors import InputError
from .app import app
from .sweeps import Device, StoreArgument

_KEY = "The array to take from {}, or its columns: a,b,c or first:last."


@app.command()
def analyze(
    x_file: Annotated[
        str, typer.Argument(help="Inputs, one per row: .npy, .npz, IDX, CSV, TSV, Parquet, safetensors.")
    ],
    w_file: Annotated[str | None, typer.Argument(help="Weights, one unit per row.")] = None,
    x_key: Annotated[str | None, typer.Option(help=_KEY.format("X_FILE"))] = None,
    w_key: Annotated[str | None, typer.Option(help=_KEY.format("W_FILE"))] = None,
    rows: Annotated[int | None, typer.Option(min=1, help="Take only the first so many inputs.")] = None,
    degree: Annotated[int, typer.Option(help="The activation is max(u, 0)^degree.")] = 1,
    delta: Annotated[float, typer.Option(help="The probability with which a bound may fail.")] = 0.05,
    subgradient: Annotated[float, typer.Option(help="ReLU's slope at 0.")] = 0.0,
    trials: Annotated[int, typer.Option(min=0, help="Draws of weights for the measured width; 0 skips it.")] = 5,
    seed: Annotated[int, typer.Option(help="The seed of those draws.")] = 0,
    everything: Annotated[bool, typer.Option("--all", help="Compute the discrepancies however slow.")] = False,
    device: Device = "cpu",
    json: Annotated[bool, typer.Option("--json", help="Print every variable as JSON.")] = False,
) -> None:
    """Show how well conditioned your kernel is, which rows are to blame, and the width that it needs."""
    from ..readers import read_rows

    if w_key is not None and w_file is None:
        raise InputError("--w-key picks from W_FILE, and none is given.")
    X, W = read_rows(x_file, x_key), None if w_file is None else read_rows(w_file, w_key)
    if rows and rows > len(X):
        raise InputError(f"--rows {rows} is more than the {len(X):,} rows of {x_file}.")

    from rich.console import Console

    from ..api.analyze import analyze
    from ..report import findings

    with Console(stderr=True).status("analysing"):
        found = analyze(
            X[:rows],
            W,
            degree=degree,
            delta=delta,
            subgradient=subgradient,
            device=device,
            trials=trials,
            seed=seed,
            everything=everything,
        )
    if json:
        print(findings.as_json(found))
    else:
        console = Console(highlight=False, markup=False)
        for part in findings.as_tables(found):
            console.print(part)
            console.line()


@app.command()
def report(
    store: StoreArgument,
    out: Annotated[str | None, typer.Option(help="The folder to write. Default: NAME-report, for NAME.zarr.")] = None,
) -> None:
    """Draw a store's figures into one web page, and each as PDF, PNG and CSV."""
    from ..report.page import write_report

    print(write_report(store, out))
