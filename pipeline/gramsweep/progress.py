"""The progress bar, on stderr."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

_LINE_EVERY = 30.0  # seconds between lines, where stderr is a log
_FIRST_LINE = 3.0
T = TypeVar("T")


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} h"


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def progress_of(items: Sequence[T], what: str) -> Iterator[T]:
    """The items, with a line now and then if they take long."""
    printed = time.monotonic() - _LINE_EVERY + _FIRST_LINE
    for done, item in enumerate(items):
        if time.monotonic() > printed + _LINE_EVERY:
            say(f"{what}: {done:,} of {len(items):,} done")
            printed = time.monotonic()
        yield item


class _TimeLeft(TextColumn):
    def __init__(self, left: Callable[[], float]) -> None:
        super().__init__("")
        self._left = left

    def render(self, task: object) -> str:  # type: ignore[override]
        return f"about {duration(self._left())} left" if self._left() else ""


@contextmanager
def progress_bar(cells: int, work: float, slots: int) -> Iterator[Callable[[float], None]]:
    """Yield a function to call with the estimated seconds of each finished piece of `work`."""
    console, started = Console(stderr=True), time.monotonic()
    done, pace, updated, printed = 0.0, 1 / slots, started, started

    def left() -> float:
        """From the planner's estimate at first, and from the measured pace once there is one."""
        return max((work - done) * pace - (time.monotonic() - updated), 1.0) if done < work * 0.9999 else 0.0

    def advance(seconds: float) -> None:
        nonlocal done, pace, updated, printed
        done, updated = min(done + seconds, work), time.monotonic()
        pace = (updated - started) / max(done, 1e-9)
        bar.update(task, completed=done)
        if bar.disable and updated > printed + _LINE_EVERY and left():
            console.print(f"{done / work:.0%} done, about {duration(left())} left", highlight=False)
            printed = updated

    columns = "{task.description}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), _TimeLeft(left)
    live = console.is_terminal or console.is_jupyter
    bar = Progress(*columns, console=console, refresh_per_second=4, disable=not live, redirect_stdout=False)
    task = bar.add_task(f"{cells:,} cells", total=work)
    if not live:
        console.print(f"{cells:,} cells to do, about {duration(left())} left", highlight=False)
    with bar:
        yield advance
