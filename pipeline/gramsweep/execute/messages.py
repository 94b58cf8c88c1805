"""What passes between the driver and the workers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ..errors import last_line
from ..laws.kept import Kept
from ..matrix.interface import NoSolution
from ..quantities.own import VariableFailed
from ..quantities.problem import Problem
from ..schedule.fit import Budget


@dataclass(frozen=True)
class Context:
    """What every task of a run is given."""

    problem: Problem
    budget: Budget
    run: str = ""  # tells its tasks from those of other runs on the same workers
    identity: str | None = None  # the driver's installation, unless the workers are forked from it
    card_by_name: bool = False  # workers are named 0, 1, … after their GPUs; otherwise each takes the first it sees
    report: Callable[[Results], None] | None = None  # takes finished cells at once, if tasks run in the driver


@dataclass
class Results:
    """Values by variable, with the flat grid positions of their cells."""

    values: dict[str, tuple[list[int], list[Any]]] = field(default_factory=dict)
    failures: dict[int, str] = field(default_factory=dict)
    weights: Kept = field(default_factory=dict)

    def add(self, name: str, cell: int, value: Any) -> None:
        cells, values = self.values.setdefault(name, ([], []))
        cells.append(cell)
        values.append(value)

    def fail(self, cell: int, error: Exception) -> None:
        self.failures[cell] = str(error) if isinstance(error, NoSolution | VariableFailed) else last_line(error)

    def absorb(self, other: Results) -> None:
        for name, (cells, values) in other.values.items():
            own = self.values.setdefault(name, ([], []))
            own[0].extend(cells)
            own[1].extend(values)
        self.failures |= other.failures
        self.weights |= other.weights
