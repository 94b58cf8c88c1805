"""Showing progress: on stderr, or in a notebook."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

_LINE_EVERY = 30.0  # seconds between lines, where stderr is a log
_FIRST_LINE = 3.0
Show = Callable[[float], None]  # is told the share of the work that is done


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} h"


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def progress_of[T](items: Sequence[T], what: str) -> Iterator[T]:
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
def _in_terminal(console: Console, title: str, left: Callable[[], float]) -> Iterator[Show]:
    columns = "{task.description}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), _TimeLeft(left)
    with Progress(*columns, console=console, refresh_per_second=4, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=1)
        yield lambda share: bar.update(task, completed=share)


@contextmanager
def _in_log(console: Console, title: str, left: Callable[[], float]) -> Iterator[Show]:
    console.print(f"{title} to do, about {duration(left())} left", highlight=False)
    printed = time.monotonic()

    def show(share: float) -> None:
        nonlocal printed
        if time.monotonic() > printed + _LINE_EVERY and left():
            console.print(f"{share:.0%} done, about {duration(left())} left", highlight=False)
            printed = time.monotonic()

    yield show


@contextmanager
def _in_notebook(console: Console, title: str, left: Callable[[], float]) -> Iterator[Show]:
    """One output that is updated in place. Unlike rich's own bar, it needs no widgets installed."""
    from IPython.display import DisplayHandle

    handle, started = DisplayHandle(), time.monotonic()
    shown, latest = started, 0.0

    def bar() -> dict[str, str]:
        timing = f"about {duration(left())} left" if left() else f"in {duration(time.monotonic() - started)}"
        words = f"{title}: {latest:.0%} done, {timing}"
        return {"text/plain": words, "text/html": f'<progress value="{latest:.3f}"></progress> {words}'}

    def show(share: float) -> None:
        nonlocal shown, latest
        latest = share
        if time.monotonic() > shown + 0.25:
            handle.update(bar(), raw=True)
            shown = time.monotonic()

    handle.display(bar(), raw=True)
    try:
        yield show
    finally:
        handle.update(bar(), raw=True)


@contextmanager
def progress_bar(cells: int, work: float, slots: int) -> Iterator[Callable[[float], None]]:
    """Yield a function to call with the estimated seconds of each finished piece of `work`."""
    console, started = Console(stderr=True), time.monotonic()
    done, pace, updated = 0.0, 1 / slots, started

    def left() -> float:
        """From the planner's estimate at first, and from the measured pace once there is one."""
        return max((work - done) * pace - (time.monotonic() - updated), 1.0) if done < work * 0.9999 else 0.0

    def advance(seconds: float) -> None:
        nonlocal done, pace, updated
        done, updated = min(done + seconds, work), time.monotonic()
        pace = (updated - started) / max(done, 1e-9)
        show(done / work)

    display = _in_notebook if console.is_jupyter else _in_terminal if console.is_terminal else _in_log
    with display(console, f"{cells:,} cells", left) as show:
        yield advance
