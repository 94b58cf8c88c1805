"""Finding the cell to blame when tasks are lost.

A dying worker takes innocent cells with it. So what was lost is halved and all the halves run side by side, until only
single cells are lost, twice over. Then each of those runs with nothing beside it.
"""

from collections.abc import Callable

from distributed import KilledWorker

from ..errors import last_line
from ..quantities.own import shown_name
from ..quantities.problem import Problem
from ..schedule.jobs import Job
from .recorder import Recorder

_DEATHS_TO_BLAME = 2  # a lone cell's worker may die once by chance, at a job's time limit for one
Lost = list[tuple[list[Job], BaseException]]
Rerun = Callable[[list[list[Job]]], Lost]


def _position(job: Job) -> int:
    """Of a job's one cell, in the grid."""
    return job.position(job.family.cells[0])


def _unfinished(jobs: list[Job], recorder: Recorder) -> list[Job]:
    """These jobs, less the cells that their task reported before it was lost."""
    left = []
    for job in jobs:
        cells = [
            cell
            for cell in job.family.cells
            if not (cell.names and recorder.writer.holds(job.position(cell), list(map(shown_name, cell.names))))
        ]
        if cells:
            left.append(job if len(cells) == len(job.family.cells) else job.only(recorder.problem, cells))
    return left


def _halves(problem: Problem, jobs: list[Job]) -> list[list[Job]]:
    if len(jobs) > 1:
        return [jobs[: len(jobs) // 2], jobs[len(jobs) // 2 :]]
    cells = jobs[0].family.cells
    return [[jobs[0].only(problem, half)] for half in (cells[: len(cells) // 2], cells[len(cells) // 2 :])]


def _reason_alone(job: Job, rerun: Rerun) -> str | None:
    """Why a cell fails with nothing beside it, if it does."""
    deaths = 0
    while lost := rerun([[job]]):
        error = lost[0][1]
        if not isinstance(error, KilledWorker):
            return last_line(error)
        deaths += error.allowed_failures + 1
        if deaths >= _DEATHS_TO_BLAME:
            return "its worker died, perhaps out of memory or of time"
    return None


def retry(lost: Lost, recorder: Recorder, rerun: Rerun) -> None:
    """Run lost jobs again, until each cell is done or marked as failed."""
    lost_once: set[int] = set()
    suspects: list[Job] = []
    while lost:
        groups = []
        for jobs in filter(None, (_unfinished(jobs, recorder) for jobs, _ in lost)):
            if len(jobs) > 1 or len(jobs[0].family.cells) > 1:
                groups += _halves(recorder.problem, jobs)
            elif _position(jobs[0]) in lost_once:
                suspects += jobs
            else:
                lost_once.add(_position(jobs[0]))
                groups.append(jobs)
        lost = rerun(groups) if groups else []
    for job in suspects:
        if reason := _reason_alone(job, rerun):
            recorder.writer.fail(_position(job), reason)
