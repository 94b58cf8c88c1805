"""The commands that run and inspect sweeps."""

from typing import Annotated

import typer

from .. import bundled
from ..errors import InputError, unknown
from .app import app
lazy from .status import show_status
lazy from .sweep_commands import Options, run_sweep, show_plan

Sweep = Annotated[str, typer.Argument(help="A sweep file, or a bundled name such as table2.")]
StoreArgument = Annotated[str, typer.Argument(help="A store that `run` wrote.")]
StoreOption = Annotated[str | None, typer.Option(help="A path or URL, in place of the sweep's own store.")]
Changes = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Set a dotted key to a TOML value: grid.trials=2."),
]
Workers = Annotated[int | None, typer.Option(help="Local processes, of one core or GPU each. Default: all.")]
MemoryLimit = Annotated[str | None, typer.Option(help="Memory per worker, such as 4GB. Default: an equal share.")]
Cluster = Annotated[str | None, typer.Option(metavar="FILE", help="Run in batch jobs; see `workflows slurm`.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on an existing Dask cluster.")]
Device = Annotated[str, typer.Option(help="cpu or gpu.")]


@app.command()
def run(
    sweep: Sweep,
    store: StoreOption = None,
    changes: Changes = None,
    workers: Workers = None,
    memory_limit: MemoryLimit = None,
    cluster: Cluster = None,
    scheduler: Scheduler = None,
    device: Device = "cpu",
) -> None:
    """Run, resume, extend or retry a sweep."""
    run_sweep(Options(sweep, store, changes or [], workers, memory_limit, cluster, device, scheduler))


@app.command()
def plan(
    sweep: Sweep,
    store: StoreOption = None,
    changes: Changes = None,
    workers: Workers = None,
    memory_limit: MemoryLimit = None,
    cluster: Cluster = None,
    device: Device = "cpu",
) -> None:
    """Show the cells to do, and their memory, disk and rough time. Computes nothing."""
    show_plan(Options(sweep, store, changes or [], workers, memory_limit, cluster, device))


@app.command()
def status(store: StoreArgument) -> None:
    """Count a store's done, pending and failed cells, with the reasons for failures."""
    show_status(store)


@app.command()
def workflows(name: Annotated[str | None, typer.Argument(help="A bundled sweep to print.")] = None) -> None:
    """List the bundled sweeps and cluster files, or print one to copy."""
    paths = bundled.workflows()
    paths |= {path.stem: path for path in (paths["quickstart"].parent / "clusters").glob("*.toml")}
    texts = {key: path.read_text(encoding="utf-8") for key, path in paths.items()}
    if name is None:
        for key, text in texts.items():
            print(f"{key:<16}{text.splitlines()[0].removeprefix('# ')}")
    elif name in texts:
        print(texts[name], end="")
    else:
        raise InputError(unknown("bundled sweep", name, texts))
