"""Choosing where a run's work is done, and keeping its workers for as long as it lasts."""

from contextlib import ExitStack

from ..clusters import connect
from ..clusters.resources import Resources
from ..progress import progress_bar
from ..quantities.problem import Problem
from ..schedule.fit import Capacity, Schedule, fit
from ..schedule.jobs import Job, jobs_of
from ..store.writer import Writer
from ..sweep.plan import Plan
from .recorder import Recorder
from .sampling import with_sampled_inputs
lazy from .driver import Driver
lazy from .in_process import run_in_process


class Executor(ExitStack):
    """Workers are started or joined only if there is work for them, and let go on leaving the `with` block."""

    def __init__(self, resources: Resources, device: str) -> None:
        super().__init__()
        self._resources, self._device = resources, device
        self._connection: connect.Connection | None = None
        self._here = False

    def capacity(self, problem: Problem, jobs: list[Job]) -> Capacity:
        """What the workers can do. A user's own cluster is joined, to ask it."""
        resources = self._resources
        self._here = resources.runs_here(problem, jobs)
        if resources.local and not self._here:
            connect.warm_up(self._device)
        elif resources.client is not None and not self._connection:
            self._connection = self.enter_context(connect.existing(resources.client, self._device == "gpu"))
        return resources.capacity(problem, jobs, self._connection.workers if self._connection else None)

    def run(self, plan: Plan, schedule: Schedule, writer: Writer) -> None:
        """Run the schedule that was fitted last."""
        problem, jobs = plan.study.problem, jobs_of(plan) if plan.is_sampled or self._resources.cluster else []
        if plan.is_sampled:
            ready = with_sampled_inputs(problem, jobs, writer)
            if not ready:
                return
            if len(ready) < len(jobs):
                schedule, jobs = fit(problem, ready, self.capacity(problem, ready)), ready
        if file := self._resources.cluster:
            self._connection = self.enter_context(connect.queued(file, schedule, self._device == "gpu"))
            schedule = fit(problem, jobs, self.capacity(problem, jobs))  # now that its GPUs are known
        with progress_bar(plan.cells, schedule.seconds, schedule.slots) as advance:
            recorder = Recorder(problem, writer, advance, plan.study.networks)
            if self._here:
                run_in_process(schedule, recorder)
            else:
                Driver(self._connection or self.enter_context(connect.local(schedule)), schedule, recorder).run()
