"""The commands that turn arrays and stores into tables and figures."""

from typing import Annotated

import typer

from .app import app
from .sweeps import StoreArgument


@app.command()
def report(
    store: StoreArgument,
    out: Annotated[str | None, typer.Option(help="The folder to write. Default: NAME-report, for NAME.zarr.")] = None,
) -> None:
    """Draw a store's figures into one web page, and each as PDF, PNG and CSV."""
    from ..report.page import write_report

    print(write_report(store, out))
