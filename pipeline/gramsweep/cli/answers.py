"""The commands that turn arrays and stores into tables and figures."""

from dataclasses import replace
from typing import Annotated

import typer

from ..errors import InputError
from .app import app
from .sweeps import Device, StoreArgument
lazy from ..api.analyze import analysis, network_analysis
lazy from ..api.examples import take_examples
lazy from ..api.models import choose
lazy from ..api.networks import refuse_with_network, take_network
lazy from ..clusters.resources import Resources
lazy from ..readers import read_described, read_targets, refuse_reordered
lazy from ..report.page import write_report
lazy from ..sweep.spec import Analysis, checked
lazy from .preface import preface
lazy from .printer import Printer

_KEY = "The array to take from {}, or its columns: a,b,c or first:last."


@app.command()
def analyze(
    x_file: Annotated[
        str, typer.Argument(help="Inputs, one per row: .npy, .npz, IDX, CSV, TSV, Parquet, safetensors.")
    ],
    w_file: Annotated[
        str | None, typer.Argument(help="One matrix, a unit per row, for the paper's kernel on it.")
    ] = None,
    network: Annotated[str | None, typer.Option(help="An MLP's .safetensors or .npz file, for its true NTK.")] = None,
    outputs: Annotated[str, typer.Option(help="Of --network: trace, sum, or the index of one.")] = "trace",
    layers: Annotated[str | None, typer.Option(help="Of --network, in order, if that is not plain: a,b,c.")] = None,
    x_key: Annotated[str | None, typer.Option(help=_KEY.format("X_FILE"))] = None,
    w_key: Annotated[str | None, typer.Option(help=_KEY.format("W_FILE"))] = None,
    transpose: Annotated[bool, typer.Option("--transpose", help="Read W_FILE's matrix as (in, out).")] = False,
    targets: Annotated[str | None, typer.Option(help="A target for each input. Whole numbers are classes.")] = None,
    targets_key: Annotated[str | None, typer.Option(help=_KEY.format("the files of targets"))] = None,
    test: Annotated[str | None, typer.Option(help="Test inputs, read as X_FILE is.")] = None,
    test_targets: Annotated[str | None, typer.Option(help="Their targets.")] = None,
    test_key: Annotated[str | None, typer.Option(help="For --test, in place of --x-key.")] = None,
    test_targets_key: Annotated[str | None, typer.Option(help="For --test-targets, in place of --targets-key.")] = None,
    ridge: Annotated[
        list[float] | None, typer.Option(help="Added to the diagonal; may be repeated. Default: 0.")
    ] = None,
    rows: Annotated[int | None, typer.Option(min=1, help="Take only the first so many inputs.")] = None,
    degree: Annotated[int, typer.Option(help="The power to which relu is raised.")] = 1,
    depth: Annotated[int, typer.Option(help="Hidden layers. Any but the first are drawn from --seed.")] = 1,
    activation: Annotated[str | None, typer.Option(help="relu, tanh, gelu, leaky_relu(0.2), …")] = None,
    kernel: Annotated[str | None, typer.Option(help="Whose gradients: first, last or ntk.")] = None,
    scale: Annotated[float, typer.Option(help="The factor on the first layer's weights.")] = 1.0,
    gain: Annotated[float, typer.Option(help="The factor on later layers' weights, times √n.")] = 1.0,
    bias: Annotated[float, typer.Option(help="The factor on the biases.")] = 0.0,
    distribution: Annotated[str | None, typer.Option(help="The first layer's law in G: uniform, gaussian, …")] = None,
    delta: Annotated[float, typer.Option(help="The probability with which a bound may fail.")] = 0.05,
    subgradient: Annotated[float, typer.Option(help="ReLU's slope at 0.")] = 0.0,
    trials: Annotated[int, typer.Option(min=0, help="Draws of weights for the measured width; 0 skips it.")] = 5,
    seed: Annotated[int, typer.Option(help="The seed of those draws.")] = 0,
    everything: Annotated[bool, typer.Option("--all", help="Compute all that fits, however slow.")] = False,
    device: Device = "cpu",
    json: Annotated[bool, typer.Option("--json", help="Print every variable as JSON.")] = False,
) -> None:
    """Show how well conditioned your kernel is, which rows are to blame, and the width that it needs."""
    if w_file is None and (w_key is not None or transpose):
        raise InputError(f"{'--transpose reads' if w_key is None else '--w-key picks from'} W_FILE, and none is given.")
    X, W = read_described(x_file, x_key), None if w_file is None else read_described(w_file, w_key, transpose)
    if rows and rows > len(X.rows):
        raise InputError(f"--rows {rows} is more than the {len(X.rows):,} rows of {x_file}.")
    for flag, file, key in (
        ("--targets", targets, targets_key),
        ("--test", test, test_key),
        ("--test-targets", test_targets, test_targets_key),
    ):
        if file is None and key is not None:
            raise InputError(f"{flag}-key picks from the file of {flag}, and none is given.")
    y = None if targets is None else read_targets(targets, targets_key)
    X_test = None if test is None else read_described(test, test_key or x_key)
    refuse_reordered(X, X_test, str(test))
    y_test = None if test_targets is None else read_targets(test_targets, test_targets_key or targets_key)

    settings = checked(Analysis, delta=delta, subgradient=subgradient, trials=trials, seed=seed, ridge=ridge or 0)
    flags = {"targets": "--targets", "test_path": "--test", "test_targets": "--test-targets"}
    examples = take_examples(X.rows, y, X_test and X_test.rows, y_test, flags)
    if examples and examples.targets is not None:
        examples = replace(examples, targets=examples.targets[:rows])
    others = {"W": W, "depth": depth, "scale": scale, "gain": gain, "bias": bias, "distribution": distribution}
    refuse_with_network(network is not None, others | {"device": device, "outputs": outputs, "layers": layers}, "--{}")
    inputs, resources = X.rows[:rows], Resources(in_process=False)
    printer = Printer(lambda found: preface(found, x_file, x_key, rows, X, w_file, W, network, outputs, examples), json)
    if network is None:
        choice = choose(degree, depth, activation or "relu", kernel, scale, gain, bias, distribution, "--{} {}")
        weights, remedy = W and W.rows, "add --transpose"
        analysis(
            inputs, weights, choice, settings, device, everything, resources, X.precision, remedy, examples, printer
        )
    else:
        which, order = int(outputs) if outputs.isdecimal() else outputs, layers.split(",") if layers else None
        given = take_network(inputs, network, activation, degree, kernel or "ntk", which, order, "--{} {}")
        network_analysis(inputs, given, settings, everything, resources, examples, printer)


@app.command()
def report(
    store: StoreArgument,
    out: Annotated[str | None, typer.Option(help="The folder to write. Default: NAME-report, for NAME.zarr.")] = None,
) -> None:
    """Draw a store's figures into one web page, and each as PDF, PNG and CSV."""
    print(write_report(store, out))
