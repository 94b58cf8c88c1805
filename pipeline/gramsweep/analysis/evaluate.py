"""The one place where `analyze` chooses, sizes and computes the registry's quantities."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..errors import InputError
from ..numerics import cards
from ..numerics.distributions import LAWS, Law, Size
from ..numerics.streams import Source
from ..quantities import QUANTITIES
from ..quantities.cell import Cell, Network
from ..quantities.problem import Problem
from ..quantities.registry import steps_of
from ..quantities.steps import STEPS, pairing_seconds
from ..quantities.strand import Family, Strand
from ..sweep.work import PROCESS_BYTES, Todo, arrange

GIVEN = "given"
_SLOW = 15.0  # the planner's seconds


def uniform(trial: int) -> str:
    """The name of the uniform weights that a sweep draws in this trial."""
    return f"uniform {trial}"


def _of_trial(trial: int, source: Source, start: int, stop: int) -> np.ndarray:
    return LAWS["uniform"].make(replace(source, trial=trial), start, stop)


def laws(W: np.ndarray | None, trials: int) -> dict[str, Law]:
    """Draws of uniform weights as laws of their own, so that they all share one X and one G; and the user's W."""
    drawn = {uniform(t): replace(LAWS["uniform"], make=partial(_of_trial, t)) for t in range(max(trials, 1))}
    if W is None:
        return drawn

    def rows(source: Source, start: int, stop: int) -> np.ndarray:
        return np.ascontiguousarray(W[start:stop], float)

    return drawn | {GIVEN: Law(rows, unit_rows=False, own_limit=False, independent=False, carried=W.nbytes)}


def applicable(with_weights: bool) -> list[str]:
    """The quantities that say something about a user's arrays."""
    found = [q for q in QUANTITIES.values() if q.group != "training" and q.along != "order"]
    if not with_weights:
        companions = {name for q in found if "n" in q.axes for name in q.brings}
        found = [q for q in found if "n" not in q.axes and q.name not in companions]
    return [q.name for q in found]


def slow(names: list[str], size: Size, device: str) -> list[str]:
    """Those that would take long in work on W alone, which the spectra do not need."""
    seconds = {name: step.seconds_on(device, size) for name, step in STEPS.items() if "m" not in step.axes}
    seconds["pairs"] = pairing_seconds(device, size)
    return [name for name in names if any(seconds.get(step, 0) > _SLOW for step in steps_of([name]))]


def shortage(problem: Problem, size: Size, distribution: str, names: list[str]) -> str | None:
    """What is short, if one process cannot hold the matrices that these quantities need."""
    from distributed.system import MEMORY_LIMIT  # which knows of containers' and batch jobs' limits

    cells = [
        Todo(size.degree, distribution, size.n, size.m, tuple(names), 0, False),
        Todo(size.degree, distribution, size.n, size.m, ("lambda_min",), 0, False),  # for the measured width
    ]
    work = arrange(problem, size.d, cells)
    needs = [("this machine", PROCESS_BYTES + problem.carried + work.memory, MEMORY_LIMIT)]
    if problem.device == "gpu":
        needs.append(("the GPU", work.card_memory, cards.memories()[0]))
    for place, needed, have in needs:
        if needed > have:
            return f"m={size.m:,} needs {needed / 1e9:,.1f} GB, and {place} has {have / 1e9:,.1f} GB."
    return None


class Evaluator:
    """Quantities of one X, for any of the problem's laws and any width up to `widest`."""

    def __init__(self, problem: Problem, degree: int) -> None:
        assert isinstance(problem.inputs, np.ndarray)
        self.m, self.d = problem.inputs.shape
        self.degree, self.device = degree, problem.device
        self._family = Family(problem, self.d, 0, self.m, {})
        self._strand: Strand | None = None  # the latest, whose counts a larger n continues

    def values(self, names: list[str], distribution: str, n: int, widest: int | None = None) -> dict[str, Any]:
        """These quantities, less any that float64 cannot hold."""
        wanted = (distribution,), widest or n
        if self._strand is None or (self._strand.distributions, self._strand.n) != wanted:
            self._strand = Strand(self._family, self.degree, wanted[0], self.m, wanted[1])
        cell = Cell(Network(self._strand, distribution, n, self.m), self.m)
        try:
            with self._family.backend.using(0):
                return cell.values(names)[0]
        except (FloatingPointError, OverflowError) as error:
            raise InputError(f"W cannot be used at degree {self.degree}: {error}.") from None
