"""The commands that run and inspect sweeps."""

import signal
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from .. import bundled
from ..errors import InputError, unknown
from .app import app

if TYPE_CHECKING:
    from ..sweep.spec import Spec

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


def _spec(sweep: str, store: str | None, changes: list[str] | None) -> "Spec":
    from ..sweep.spec import load, parse_assignment

    return load(sweep, [*map(parse_assignment, changes or []), *([] if store is None else [("store", store)])])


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
    import numpy as np
    from rich.console import Console

    from ..report import summary
    from ..store.layout import AXES
    from ..sweep import jobfile
    from ..sweep.run import execute
    from ..sweep.sizing import Resources

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    spec = _spec(sweep, store, changes)
    try:
        outcome = execute(spec, Resources(workers, memory_limit, scheduler, jobfile.load(cluster)), device)
    except KeyboardInterrupt:
        print("interrupted. Finished cells are kept: run the same command to go on.", file=sys.stderr)
        raise typer.Exit(130) from None
    stored, wanted = outcome.store, outcome.wanted
    places = [np.flatnonzero(wanted.any(tuple(set(range(wanted.ndim)) - {i}))) for i in range(wanted.ndim)]
    axes = {axis: [stored.layout.axes[axis][i] for i in at] for axis, at in zip(AXES, places, strict=True)}
    names = summary.headline([name for name, variable in stored.layout.variables.items() if not variable.along])
    if names:
        table = summary.medians(axes, {name: stored.values(name)[np.ix_(*places)] for name in names})
        Console(width=None if sys.stdout.isatty() else 200).print(table)
    counts = f"{outcome.computed:,} cells computed, {outcome.already:,} already done, {outcome.failed:,} failed"
    print(f"{spec.store}: {counts}")
    if outcome.failed:
        print(*summary.reasons(AXES, stored.failures), sep="\n", file=sys.stderr)
        raise typer.Exit(1)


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
    from ..store.reader import Store, locate
    from ..sweep import corrections, jobfile
    from ..sweep.progress import duration
    from ..sweep.sizing import Resources, fit, plan_to_fit
    from ..sweep.study import resolve

    spec = _spec(sweep, store, changes)
    resources = Resources(workers, memory_limit, cluster=jobfile.load(cluster))
    study, old = resolve(spec, device), Store.find(locate(spec.store))
    findings = corrections.review(old) if old else []
    planned, fitted = plan_to_fit(study, old, lambda plan: fit(plan, resources))
    for line in findings:
        print(line)
    print(f"store        {spec.store}")
    print(f"cells to do  {planned.cells:,} of {planned.reach.sum():,}")
    print(f"quantities   {', '.join(planned.layout.variables)}")
    print(f"disk         {planned.disk / 1e6:,.2f} MB")
    if fitted:
        print(f"workers      {fitted.workers}")
        print(f"peak memory  {fitted.peak / 1e9:,.2f} GB per worker, of {fitted.memory_limit / 1e9:,.2f} GB")
        if fitted.card_peak:
            print(f"GPU memory   {fitted.card_peak / 1e9:,.2f} GB per card")
        print(f"rough time   {duration(2 + fitted.seconds / fitted.workers)}")


@app.command()
def status(store: StoreArgument) -> None:
    """Count a store's done, pending and failed cells, with the reasons for failures."""
    from ..report import summary
    from ..store.layout import AXES, DONE, FAILED, PENDING
    from ..store.reader import Store
    from ..sweep import corrections

    opened = Store.open(store)
    codes, findings = opened.status(), corrections.review(opened)
    done, pending, failed = (int((codes == code).sum()) for code in (DONE, PENDING, FAILED))
    print(f"{store}: {done:,} done, {pending:,} pending, {failed:,} failed")
    due = ["\n  ".join(["due at the next run:", *findings])] if findings else []
    for paragraph in [*due, *summary.reasons(AXES, opened.failures)]:
        print(paragraph)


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
