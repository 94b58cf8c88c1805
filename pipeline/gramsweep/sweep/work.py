"""A family's cells, put in the order that reuses the most, with what they will cost."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from ..numerics.distributions import Size
from ..quantities.problem import Problem
from ..quantities.registry import steps_of
from ..quantities.steps import STEPS, counting_seconds, pairing_seconds

PROCESS_BYTES = 200e6  # an idle worker with its libraries and kernels loaded
_steps_of = lru_cache(maxsize=1024)(steps_of)


class Todo(NamedTuple):
    """A cell of a family, and the quantities that it lacks."""

    degree: int
    distribution: str
    n: int
    m: int
    names: tuple[str, ...]
    offset: int  # its flat position in the grid, less the family's
    keeps_weights: bool  # its W must be made for the store, even if no quantity reads it
    idle: frozenset[str] = frozenset()  # quantities that do not apply to its law
    weights_kept: bool = False  # the store already has any W that it keeps

    @property
    def steps(self) -> frozenset[str]:
        return _steps_of(self.names, self.idle)


@dataclass(frozen=True)
class Course:
    """The cells that one Strand serves: by n, then distribution, then descending m."""

    degree: int
    distributions: tuple[str, ...]
    cells: list[Todo]

    def largest(self, d: int, step: str | None = None) -> Size:
        """The largest m and n among the cells that take this step; zeros if none does."""
        cells = [cell for cell in self.cells if step is None or step in cell.steps]
        return Size(d, max((c.m for c in cells), default=0), max((c.n for c in cells), default=0), self.degree)


@dataclass(frozen=True)
class Work:
    """What to do for a family. Every trial that lacks the same things shares one."""

    d: int
    courses: list[Course]
    seconds: float
    memory: float  # bytes at the peak, beyond the process and the files' data
    card_memory: float  # and on the GPU

    @property
    def cells(self) -> list[Todo]:
        return [cell for course in self.courses for cell in course.cells]


class Job(NamedTuple):
    work: Work
    trial: int
    base: int  # the family's flat position in the grid


def arrange(problem: Problem, d: int, cells: Iterable[Todo]) -> Work:
    """Group cells into courses. Two laws that draw mostly the same rows share one."""
    cells = sorted(cells, key=lambda cell: (cell.degree, cell.n, cell.distribution, -cell.m))
    alike = sorted({cell.distribution for cell in cells if problem.laws[cell.distribution].near_uniform})[:2]
    groups: dict[tuple[Any, ...], list[Todo]] = defaultdict(list)
    for cell in cells:
        whole = problem.weights_key(cell.distribution, 0, Size(d, cell.m, cell.n, cell.degree))
        groups[cell.degree, None if cell.distribution in alike else whole].append(cell)
    courses = [
        Course(group[0].degree, tuple(sorted({cell.distribution for cell in group})), group)
        for group in groups.values()
    ]
    return Work(d, courses, _seconds(problem, d, courses), *_memory(problem, d, courses))


def weights_seconds(problem: Problem, course: Course, size: Size) -> float:
    """The time to draw or make a course's weights."""
    laws = [problem.laws[name] for name in course.distributions]
    return sum(law.seconds(size) if law.seconds else 2e-8 * size.n * size.d for law in laws)


def _seconds(problem: Problem, d: int, courses: list[Course]) -> float:
    once: dict[tuple[Any, ...], float] = {}
    total = 1e-3
    for course in courses:
        counted, paired = course.largest(d, "counts"), course.largest(d, "pairs")
        total += counting_seconds(problem.device, counted) + len(course.distributions) * pairing_seconds(
            problem.device, paired
        )
        if problem.laws[course.distributions[0]].axes:
            makes = any(cell.keeps_weights for cell in course.cells) and not any(
                cell.weights_kept for cell in course.cells
            )
        else:
            makes = bool(counted.n or paired.n or course.largest(d, "linf").n)
        if makes:
            total += weights_seconds(problem, course, course.largest(d))
        for cell in course.cells:
            total += 2e-5 * len(cell.names)
            steps, size = cell.steps, Size(d, cell.m, cell.n, cell.degree)
            for name in steps:
                if (step := STEPS[name]).unless not in steps:
                    at = cell._asdict()
                    if "n" not in step.axes:  # G is the same for all distributions with one kernel
                        at["distribution"] = problem.laws[cell.distribution].kernel
                    training = step.on_tests and problem.laws[cell.distribution].training
                    over = size._replace(m=training.examples.test_count(problem.inputs, cell.m)) if training else size
                    once[name, *(at.get(axis) for axis in step.axes)] = step.seconds_on(problem.device, over)
    return total + sum(once.values())


def _memory(problem: Problem, d: int, courses: list[Course]) -> tuple[float, float]:
    cells = [cell for course in courses for cell in course.cells]
    lists = {cell.steps for cell in cells}
    steps = {name: STEPS[name] for names in lists for name in names if STEPS[name].unless not in names}
    kernels = len({problem.laws[cell.distribution].kernel for cell in cells})
    together = max(len(course.distributions) for course in courses)
    matrices = sum(
        step.held * (1 if "n" in step.axes or "degree" not in step.axes else kernels) for step in steps.values()
    )
    matrices += max((step.passing for step in steps.values()), default=0) + 0.15 * bool(matrices)
    entries = 0.0
    m, n = max(course.largest(d, "cosines").m for course in courses), max(cell.n for cell in cells)
    if "cosines" in steps:
        entries += 3 * m * d + 1500 * m
    if "cosine_norm" in steps:
        entries += 3 * min(m, d) ** 2
    if "counts" in steps:
        matrices += 2 * (together - 1)
        entries += 5 * together * min(n * d, max(1 << 20, 4096 * d))
    laws = [problem.laws[name] for course in courses for name in course.distributions]
    copies = max([step.whole_weights for step in steps.values()] + [4 * (not law.unit_rows) for law in laws] + [0])
    kept = sum(course.largest(d).n for course in courses if problem.laws[course.distributions[0]].axes)
    rest = 8 * (entries + (copies * n + 3 * kept) * (d + 1)) + 20e6
    trained = [(problem.laws[course.distributions[0]].training, course) for course in courses]
    rest += max((training.memory(course.largest(d)) for training, course in trained if training), default=0)
    if problem.device == "cpu":
        return 8 * matrices * m * m + rest, 0.0
    # The card's solvers want room for two more matrices. Steps on the host copy theirs there.
    copied = sum(2 * step.held + 1 for step in steps.values() if step.on_host and not step.whole_weights)
    scratch = min(2e9, 20.0 * max(m, 4096 * ("pairs" in steps)) * n)
    return 8 * copied * m * m + 4 * rest, 8 * (matrices + 2 * bool(matrices)) * m * m + rest + scratch
