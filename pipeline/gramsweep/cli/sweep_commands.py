"""What `run` and `plan` do."""

import signal
import sys
from typing import NamedTuple

import numpy as np
import typer
from rich.console import Console

from ..api.plan import forecast
from ..api.run import execute
from ..clusters import jobfile
from ..clusters.resources import Resources
from ..report import summary
from ..store.reader import Store, locate
from ..sweep.loading import load_spec, parse_assignment
from ..sweep.spec import Spec


class Options(NamedTuple):
    sweep: str
    store: str | None
    changes: list[str]
    workers: int | None
    memory_limit: str | None
    cluster: str | None
    device: str
    scheduler: str | None = None

    def spec(self) -> Spec:
        store = [] if self.store is None else [("store", self.store)]
        return load_spec(self.sweep, [*map(parse_assignment, self.changes), *store])

    def resources(self) -> Resources:
        return Resources(self.workers, self.memory_limit, self.scheduler, jobfile.load(self.cluster))


def _print_medians(store: Store, wanted: np.ndarray) -> None:
    layout = store.layout
    shown = [name for name, variable in layout.active_variables.items() if not variable.along or variable.has_ridges]
    columns = {}
    for name in summary.headline(shown, layout.own_variables):
        if not layout.variables[name].along:
            columns[name] = store.scalars(name)
            continue
        values = store.values(name).reshape(*layout.grid.reduced_shape(layout.variables[name].axes), -1)
        for i, ridge in enumerate(layout.ridges):
            columns[f"{name}\nat ridge {ridge:g}"] = np.broadcast_to(values[..., i], layout.shape)
    if columns:
        table = summary.medians(layout.grid, wanted, dict(list(columns.items())[: summary.MOST_COLUMNS]))
        Console(width=None if sys.stdout.isatty() else 200).print(table)


def _warn(line: str) -> None:
    print(f"warning: {line}", file=sys.stderr)


def run_sweep(options: Options) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    spec = options.spec()
    try:
        outcome = execute(spec, locate(spec.store), options.resources(), options.device, _warn)
    except KeyboardInterrupt:
        print("interrupted. Finished cells are kept: run the same command to go on.", file=sys.stderr)
        raise typer.Exit(130) from None
    _print_medians(outcome.store, outcome.wanted)
    counts = f"{outcome.computed:,} cells computed, {outcome.already:,} already done, {outcome.failed:,} failed"
    print(f"{spec.store}: {counts}")
    if outcome.failed:
        print(*summary.reasons(outcome.store.layout.grid, outcome.store.failures), sep="\n", file=sys.stderr)
        raise typer.Exit(1)


def show_plan(options: Options) -> None:
    spec = options.spec()
    print(forecast(spec, locate(spec.store), options.resources(), options.device, _warn))
