"""Printing an analysis as it goes."""

from collections.abc import Callable, Iterable
from typing import Any

from rich.console import Console

from ..progress import duration, say
from ..report import findings
from ..report.findings import Stage

_WORTH_SAYING = 2.0  # seconds


class Printer:
    """An analysis's `Watcher`. With `json`, nothing but the one object goes to stdout."""

    def __init__(self, preface: Callable[[Any], Iterable[str]], json: bool) -> None:
        self._preface, self._json = preface, json

    def expect(self, seconds: float) -> None:
        if seconds > _WORTH_SAYING:
            say(f"analysing, which will take about {duration(seconds)}")

    def show(self, stage: Stage, found: Any) -> None:
        """`found` is the dataset so far."""
        if stage == Stage.ROWS:
            for line in self._preface(found):
                say(line) if self._json else print(line)
        if not self._json:
            console = Console(highlight=False, markup=False)
            for part in findings.as_tables(found, stage):
                console.print(part)
                console.line()
        elif stage == Stage.WIDTHS:
            print(findings.as_json(found))
