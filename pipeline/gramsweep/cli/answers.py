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
    degree: Annotated[int, typer.Option(help="The power to which relu is raised.")] = 1,
    depth: Annotated[int, typer.Option(help="Hidden layers. Any but the first are drawn from --seed.")] = 1,
    activation: Annotated[str, typer.Option(help="relu, tanh, gelu, leaky_relu(0.2), …")] = "relu",
    kernel: Annotated[str | None, typer.Option(help="Whose gradients: first, last or ntk.")] = None,
    scale: Annotated[float, typer.Option(help="The factor on the first layer's weights.")] = 1.0,
    gain: Annotated[float, typer.Option(help="The factor on later layers' weights, times √n.")] = 1.0,
    bias: Annotated[float, typer.Option(help="The factor on the biases.")] = 0.0,
    distribution: Annotated[str | None, typer.Option(help="The first layer's law in G: uniform, gaussian, …")] = None,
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

    from ..api.analyze import analysis
    from ..api.models import choose
    from ..clusters.resources import Resources
    from ..report import findings
    from ..sweep.spec import Analysis, checked

    choice = choose(degree, depth, activation, kernel, scale, gain, bias, distribution, spelling="--{} {}")
    settings = checked(Analysis, delta=delta, subgradient=subgradient, trials=trials, seed=seed)
    with Console(stderr=True).status("analysing"):
        found = analysis(X[:rows], W, choice, settings, device, everything, Resources(in_process=False))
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
