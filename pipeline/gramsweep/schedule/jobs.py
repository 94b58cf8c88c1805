"""A family's cells, put in the order that reuses the most, with what they will cost.

`FamilyPlan`, `SeriesPlan` and `CellPlan` say what a worker's `Family`, `Series` and `Cell` are to compute.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..laws.kept import KeptKey
from ..laws.law import Law, Size
from ..model.model import Model
from ..quantities.problem import Problem
from ..sweep.plan import CellPlan, Plan
from .costs import (
    Step,
    checkpoint_bytes,
    costly_steps,
    counting_seconds,
    deep_entries,
    deep_working_entries,
    drawing_seconds,
    pairing_seconds,
    recursion_seconds,
    training_bytes,
)
from .regression import regression_bytes, regression_seconds

PROCESS_BYTES = 200e6  # an idle worker with its libraries and kernels loaded
DRIVER_BYTES = 120e6  # more, if it also reads the sweep and writes the store; with room to compile on a first run


@dataclass(frozen=True)
class SeriesPlan:
    model: Model
    distributions: tuple[str, ...]
    cells: list[CellPlan]  # by n, then distribution, then descending m

    def largest(self, d: int, step: str | None = None) -> Size:
        """The largest m and n among the cells that take this step; zeros if none does."""
        cells = [cell for cell in self.cells if step is None or step in cell.steps]
        m, n = max((cell.m for cell in cells), default=0), max((cell.n for cell in cells), default=0)
        return self.cells[0].size(d)._replace(m=m, n=n)  # the cells agree on all else that W depends on


@dataclass(frozen=True)
class FamilyPlan:
    """Every trial that lacks the same values shares one."""

    d: int
    series: list[SeriesPlan]
    seconds: float
    memory: float  # bytes at the peak, beyond the process and the files' data
    card_memory: float  # and on the GPU
    sent: float  # bytes of kept arrays that go with its task, or come back from it

    @property
    def cells(self) -> list[CellPlan]:
        return [cell for series in self.series for cell in series.cells]

    @property
    def inputs(self) -> str:
        return self.series[0].cells[0].inputs


class Job(NamedTuple):
    """A family's plan, for one trial."""

    family: FamilyPlan
    trial: int

    def position(self, cell: CellPlan) -> int:
        """A cell's flat position in the grid, whose last axis is the trial."""
        return cell.offset + self.trial

    def only(self, problem: Problem, cells: Iterable[CellPlan]) -> Job:
        """The same job, for other cells."""
        return self._replace(family=plan_family(problem, self.family.d, cells))


def jobs_of(plan: Plan) -> list[Job]:
    """The costliest come first."""
    jobs = []
    for d, cells, trials in plan.missing:
        family = plan_family(plan.study.problem, d, cells)
        jobs += [Job(family, trial) for trial in trials]
    return sorted(jobs, key=lambda job: -job.family.seconds)


def law_of(problem: Problem, cell: CellPlan) -> Law:
    return problem.law(cell.inputs, cell.distribution, cell.target)


def run_of(problem: Problem, d: int, cell: CellPlan) -> tuple[Any, ...]:
    """The same for the cells whose weights are stages of one run of training; empty for other weights."""
    training = law_of(problem, cell).training
    return (cell.distribution, *training.run_key(cell.size(d))) if training else ()


def _by_size(cells: list[CellPlan]) -> list[list[CellPlan]]:
    """Part one model's cells, in order of n, so that no width is summed over many more inputs than it needs.

    A series takes all its widths at its largest m, and along a path that m may be needed at only a few.
    """
    needed: dict[int, int] = defaultdict(int)
    for cell in cells:
        needed[cell.n] = max(needed[cell.n], cell.m)
    if cells[0].model.depth == 1:  # the sum over a narrower network is part of a wider one's
        largest = first = 0
        for n in reversed(needed):
            needed[n] = largest = max(largest, needed[n])
        for n, m in needed.items():
            needed[n] = first = first if first and 2 * m * m > first * first else m
    parts = defaultdict(list)
    for cell in cells:
        parts[needed[cell.n]].append(cell)
    return list(parts.values())


def plan_family(problem: Problem, d: int, cells: Iterable[CellPlan]) -> FamilyPlan:
    """Group cells into series. Two laws that draw mostly the same rows share one."""

    def order(cell: CellPlan) -> tuple[Any, ...]:
        training = law_of(problem, cell).training
        steps = training.at(cell.size(d)).recipe.steps if training else 0
        return cell.model, cell.n, cell.distribution, -cell.m, run_of(problem, d, cell), steps

    cells = sorted(cells, key=order)
    alike = sorted({cell.distribution for cell in cells if {"near_uniform", "papers_model"} <= cell.facts})[:2]
    groups: dict[tuple[Any, ...], list[CellPlan]] = defaultdict(list)
    for cell in cells:
        weights = problem.weights_key(cell.inputs, cell.distribution, 0, cell.size(d))
        groups[cell.model, None if cell.model.is_papers and cell.distribution in alike else weights].append(cell)
    series = [
        SeriesPlan(part[0].model, tuple(sorted({cell.distribution for cell in part})), part)
        for group in groups.values()
        for part in _by_size(group)
    ]
    return FamilyPlan(d, series, _seconds(problem, d, series), *_memory(problem, d, series), _sent(problem, d, series))


def weights_keys(problem: Problem, jobs: list[Job]) -> set[KeptKey]:
    """The weights of these jobs that the store keeps."""
    return {
        problem.weights_key(cell.inputs, cell.distribution, job.trial, cell.size(job.family.d))
        for job in jobs
        for series in job.family.series
        if problem.laws[series.distributions[0]].axes
        for cell in series.cells
        if cell.keeps_weights
    }


def inputs_keys(problem: Problem, jobs: list[Job]) -> set[KeptKey]:
    """The inputs of these jobs that users' samplers make, and the store keeps."""
    return {
        KeptKey.of_inputs(job.family.inputs, job.family.d, job.trial, job.family.series[0].cells[0].m)
        for job in jobs
        if problem.inputs[job.family.inputs].axes
    }


def checkpoint_keys(problem: Problem, jobs: list[Job]) -> set[KeptKey]:
    """The users' networks of these jobs. A family has one at most."""
    cells = (job.family.series[0].cells[0] for job in jobs)
    return {key for cell in cells if (key := cell.checkpoint_key(problem))}


def limit_name(problem: Problem, cell: CellPlan) -> str:
    return problem.limit_name(cell.model, law_of(problem, cell))


def occasion(problem: Problem, step: Step, cell: CellPlan) -> tuple[Any, ...]:
    """A step is done once for all the cells of a family for which this is the same."""
    if step.of_limit:
        return step.name, cell.model, cell.m, limit_name(problem, cell)
    labels = cell._asdict() | dict(cell.parameters)
    return step.name, "degree" in step.axes and cell.model, *map(labels.get, step.axes)


def _series_seconds(problem: Problem, d: int, series: SeriesPlan) -> tuple[float, float]:
    """Making the weights; and the sums over them."""
    laws = [problem.law(series.cells[0].inputs, name, series.cells[0].target) for name in series.distributions]
    counted, paired = series.largest(d, "counts"), series.largest(d, "pairs")
    seconds = counting_seconds(problem.device, counted) + len(laws) * pairing_seconds(problem.device, paired)
    if series.model.depth > 1:  # no width builds on another
        narrower = {cell.n for cell in series.cells if "counts" in cell.steps} - {counted.n}
        seconds += sum(counting_seconds("cpu", counted._replace(n=n)) for n in narrower)
    if laws[0].saved:
        return laws[0].saved.nbytes / 2e8, seconds * (1 + bool(series.largest(d, "G_unit").m))
    if laws[0].axes:
        draws = any(cell.makes_weights for cell in series.cells)
    else:
        draws = bool(counted.n or paired.n or series.largest(d, "W").n)
    return (sum(drawing_seconds(law, series.largest(d)) for law in laws) if draws else 0), seconds


def _seconds(problem: Problem, d: int, every_series: list[SeriesPlan]) -> float:
    steps: dict[tuple[Any, ...], float] = {}
    total = 6e-4
    for series in every_series:
        making, summing = _series_seconds(problem, d, series)
        total += summing
        if run := run_of(problem, d, series.cells[0]):  # its longest stage includes the others
            steps[run] = max(making, steps.get(run, 0.0))
        else:
            total += making
        for cell in series.cells:
            total += 2e-5 * len(cell.names)
            for step in costly_steps(cell.names, cell.facts):
                size = cell.size(d)
                if step.of_limit:
                    size = size._replace(n=cell.m)  # wide enough to have full rank
                elif step.name == "test_fit":
                    examples = law_of(problem, cell).training.at(size).examples
                    size = size._replace(m=examples.test_count(problem.inputs[cell.inputs], cell.m))
                seconds = step.cost.seconds_on(problem.device_of(cell.model), size)
                if step.name == "G_unit" and "unit_inputs" not in cell.facts:
                    seconds += recursion_seconds(size)
                steps[occasion(problem, step, cell)] = seconds
    cells = [cell for series in every_series for cell in series.cells]
    return total + sum(steps.values()) + regression_seconds(problem, d, cells)


def _sent(problem: Problem, d: int, every_series: list[SeriesPlan]) -> float:
    first = every_series[0].cells[0]
    sent = 8.0 * first.m * d if problem.inputs[first.inputs].axes else 0.0
    for series in every_series:
        law = law_of(problem, series.cells[0])
        sent += 8 * d * series.cells[0].n * bool(law.axes and not law.saved)
    return sent


def checkpoint_sizes(problem: Problem, job: Job) -> dict[KeptKey, float]:
    """The bytes of its user's network, if it has one."""
    saved = law_of(problem, job.family.series[0].cells[0]).saved
    return dict.fromkeys(checkpoint_keys(problem, [job]), saved.nbytes * (1 + saved.has_reference)) if saved else {}


def _memory(problem: Problem, d: int, every_series: list[SeriesPlan]) -> tuple[float, float]:
    """Bytes on the host, and on the card."""
    by_device = defaultdict(list)
    for series in every_series:
        by_device[problem.device_of(series.model)].append(series)
    host, card = zip(*(_memory_on(device, problem, d, part) for device, part in by_device.items()), strict=True)
    return sum(host), sum(card)


def _memory_on(device: str, problem: Problem, d: int, every_series: list[SeriesPlan]) -> tuple[float, float]:
    cells = [cell for series in every_series for cell in series.cells]
    steps = {step.name: step for kind in {(c.names, c.facts) for c in cells} for step in costly_steps(*kind)}
    costs = [step.cost for step in steps.values()]
    laws = [(law_of(problem, series.cells[0]), series.largest(d)) for series in every_series]
    m, n = max(series.largest(d, "cosines").m for series in every_series), max(cell.n for cell in cells)

    limits = max(Counter(model for model, _ in {(c.model, limit_name(problem, c)) for c in cells}).values())
    matrices = sum(step.cost.held * (limits if step.of_limit else 1) for step in steps.values())
    entries = 0.0  # of smaller arrays
    if matrices:
        matrices += max(cost.passing for cost in costs) + 0.15
        entries += 3 * m * d + (1500 + max(cost.vectors for cost in costs)) * m
    if problem.inputs[cells[0].inputs].axes:  # a sampler's X arrives whole
        entries += 3 * cells[0].m * d
    if "cosine_norm" in steps or "general_unit_norm" in steps:
        entries += m * d + 3 * min(m, d) ** 2
    if "counts" in steps:
        together = max(len(series.distributions) for series in every_series)
        matrices += 2 * (together - 1)
        entries += 5 * together * min(n * d, max(1 << 20, 4096 * d))
        if others := [series.largest(d, "counts") for series in every_series if not series.model.is_papers]:
            matrices += 1.5  # their terms are made apart, and then added
            entries += max(deep_entries(size) + deep_working_entries(size) for size in others) + 8 * max(
                1 << 19, 256 * m
            )
    if any("network" not in cell.facts for cell in cells):
        matrices += 2  # to check a user's kernel
        entries += 8 << 20

    copies = max(
        [cost.whole_weights for cost in costs]
        + [0 if law.unit_rows or law.saved or law.limit == "gaussian" else 4 for law, _ in laws]
    )
    kept_rows = sum(size.n for law, size in laws if law.axes)
    rest = 8 * (entries + (copies * n + 3 * kept_rows) * (d + 1)) + 20e6
    rest += max((training_bytes(law.training, size) for law, size in laws if law.training), default=0)
    rest += max(checkpoint_bytes(law) for law, _ in laws)
    rest += regression_bytes(problem, d, cells)
    if device == "cpu":
        return 8 * matrices * m * m + rest, 0.0
    # The card's solvers want room for two more matrices. Steps on the host copy theirs there.
    copied = sum(2 * cost.held + 1 for cost in costs if cost.on_host and (cost.held or cost.tile_passes))
    scratch = min(2e9, 20.0 * max(m, 4096 if "pairs" in steps else 0) * n)
    return 8 * copied * m * m + 4 * rest, 8 * (matrices + (2 if matrices else 0)) * m * m + rest + scratch
