"""A team on a cluster. Each worker is a Dask actor that holds its parts, and calls pass between them down a tree.

So no step of a solver takes a task, or sends a vector through the driver, and none takes more than log₂ P hops.
"""

import asyncio
import operator
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple

from distributed import get_worker, secede
from distributed.protocol import to_serialize

from ..matrix.team import Call, Team
from ..matrix.tiles import Part, Tiler
from ..schedule.tiling import Tiled
from .budget import sharing, within_budget
from .messages import Context

PROGRESS = "gramsweep-tiles"  # the topic of the leader's events
_REPORT_EVERY = 1.0  # seconds


class Unreachable(ConnectionError):
    """A worker has gone, or the team has been formed afresh without it."""


class Share(NamedTuple):
    number: int
    panels: list[int]
    columns: tuple[int, int]


class Seat(NamedTuple):
    """One worker's place in a team."""

    address: str
    key: str  # of its actor
    shares: list[Share]


@dataclass(frozen=True)
class Visit:
    """A call for the first of these seats, which passes it on to the rest."""

    call: Call
    seats: list[Seat]
    formation: int  # how often the team has been formed afresh

    def of(self, seats: list[Seat]) -> Visit:
        call = self.call.within(seats[0].shares[0].columns[0], seats[-1].shares[-1].columns[1])
        return replace(self, call=call, seats=seats)


@dataclass(frozen=True)
class Answer:
    """Dask would take a bare list apart, and pickle each entry alone."""

    value: Any


class Member:
    """The actor. It lasts as long as the driver wants one network's kernels, and keeps its tiles if others are lost."""

    def __init__(
        self, context: Context, unit: Tiled, pool: str, make_tiler: Callable[..., Tiler], *arguments: Any
    ) -> None:
        with within_budget(context, unit.jobs):
            self.tiler = make_tiler(*arguments)
        self._worker, self._budget, self._unit, self._pool = get_worker(), context.budget, unit, pool
        self._parts: dict[int, tuple[Part, threading.Lock]] = {}
        self._formation, self._kept = 0, dict[str, Any]()

    def __sizeof__(self) -> int:
        """What it will hold. An adaptive cluster keeps its workers by this figure."""
        return int(self._unit.memory)

    def kept(self, formation: int) -> dict[str, Any]:
        """What the team keeps between solves. A solve of an earlier formation may still be running, and must stop."""
        if formation < self._formation:
            raise Unreachable
        if formation > self._formation:
            self._formation, self._kept = formation, {}
        return self._kept

    def _work(self, visit: Visit, share: Share) -> Any:
        if share.number not in self._parts:
            note = _Reporter(self._worker, self._pool) if share.number == 0 else None
            made = Part(self.tiler, share.panels, share.columns, note), threading.Lock()
            self._parts.setdefault(share.number, made)
        part, lock = self._parts[share.number]
        with lock, sharing(self._budget, self._unit.jobs):
            self.kept(visit.formation)
            part.columns = share.columns
            return visit.call.on(part)

    async def _pass_on(self, visit: Visit) -> Any:
        """By the request that Dask's `Actor` makes. That class would start a client on every worker."""
        address, key, _ = visit.seats[0]
        try:
            reply = await self._worker.rpc(address).actor_execute(
                function="visit", actor=key, args=[to_serialize(visit)]
            )
        except (OSError, KeyError) as error:
            raise Unreachable(f"one worker cannot reach another, at {address}: {error!r}") from None
        if reply["status"] != "OK":
            raise reply["exception"]
        return reply["result"].value

    async def visit(self, visit: Visit) -> Answer:
        self.kept(visit.formation)
        own, *others = visit.seats
        in_thread = partial(asyncio.get_running_loop().run_in_executor, self._worker.executor)
        halves = [seats for seats in (others[: len(others) // 2], others[len(others) // 2 :]) if seats]
        theirs = [self._pass_on(visit.of(seats)) for seats in halves]
        values = await asyncio.gather(*(in_thread(self._work, visit, share) for share in own.shares), *theirs)
        return Answer(await in_thread(reduce, operator.add, values) if len(values) > 1 else values[0])


class _Reporter:
    """Tells the driver now and then how far one part has come."""

    def __init__(self, worker: Any, pool: str) -> None:
        self._worker, self._pool, self._passes, self._products, self._next = worker, pool, 0.0, 0.0, 0.0

    def __call__(self, passes: float, products: float) -> None:
        self._passes += passes
        self._products += products
        if time.monotonic() > self._next:
            self._worker.log_event(PROGRESS, [self._pool, self._passes, self._products])
            self._passes, self._products, self._next = 0.0, 0.0, time.monotonic() + _REPORT_EVERY


def lead(seats: list[Seat], formation: int, function: Callable[..., Any], *arguments: Any) -> Any:
    """The task that runs `function(team, *arguments)` on the first seat's worker."""
    worker = get_worker()
    secede()  # its parts need the worker's threads

    def member() -> Member:
        """It is looked up each time, so that the solve stops once the driver has let it go."""
        if seats[0].key not in worker.state.actors:
            raise Unreachable
        return worker.state.actors[seats[0].key]  # type: ignore[return-value]

    def visit(call: Call) -> Any:
        visiting = member().visit(Visit(call, seats, formation))
        return asyncio.run_coroutine_threadsafe(visiting, worker.loop.asyncio_loop).result().value  # type: ignore[attr-defined]

    return function(Team(member().tiler, visit, member().kept(formation)), *arguments)
