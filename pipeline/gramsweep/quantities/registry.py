"""The registry of quantities. Validation, planning, the store and the reference page all read it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..errors import InputError, unknown

if TYPE_CHECKING:
    from ..numerics.distributions import Law
    from .cell import Cell

AXES = ("degree", "d", "m", "n", "distribution", "trial")
OF_INPUTS = ("d", "m", "trial")
OF_LIMIT = ("degree", "d", "m", "distribution", "trial")
OF_WEIGHTS = ("degree", "d", "n", "distribution", "trial")
DEFAULT = ("eigenvalues", "eigenvalues_limit", "lambda_min", "lambda_min_limit", "deviation")


@dataclass(frozen=True)
class Quantity:
    """A stored variable. Its name and description are its function's name and docstring."""

    name: str
    description: str
    compute: Callable[["Cell"], Any]
    long_name: str
    axes: tuple[str, ...] = AXES  # it is computed once per value of these
    along: str | None = None  # for a vector, its own dimension; a vector is stored over `axes` only
    steps: tuple[str, ...] = ()  # its costly work, named in steps.py
    uses: tuple[str, ...] = ()  # quantities that it reads, so that their steps are planned too
    brings: tuple[str, ...] = ()  # quantities that are stored whenever it is
    group: str | None = None  # a name that selects it along with others
    scaled: bool = False  # G's scale enters, so it depends on n where weights are not of unit length
    relu_only: bool = False  # NaN above degree 1
    applies: Callable[["Law", str], bool] = lambda law, inputs: True  # elsewhere it is NaN, and costs nothing
    target: str | None = None  # for a bound: the variable that it bounds,
    side: str | None = None  # as a "lower" or "upper" bound,
    certain: bool = True  # and whether always, or with probability 1 − delta

    def attributes(self, delta: float) -> dict[str, Any]:
        described: dict[str, Any] = {"long_name": self.long_name, "description": self.description}
        if self.target:
            described |= {
                "target": self.target,
                "side": self.side,
                "probability": 1.0 if self.certain else 1 - delta,
            }
        return described


QUANTITIES: dict[str, Quantity] = {}


def quantity(long_name: str, **traits: Any) -> Callable[[Callable[["Cell"], Any]], Callable[["Cell"], Any]]:
    """Register a function of a cell as a stored variable."""

    def register(compute: Callable[["Cell"], Any]) -> Callable[["Cell"], Any]:
        description = " ".join((compute.__doc__ or "").split())
        description += " NaN above degree 1." if traits.get("relu_only") else ""
        QUANTITIES[compute.__name__] = Quantity(compute.__name__, description, compute, long_name, **traits)
        return compute

    return register


def _closure(names: Iterable[str], more: Callable[[Quantity], Iterable[str | None]]) -> tuple[str, ...]:
    found, waiting = set(), list(names)
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += filter(None, more(QUANTITIES[name]))
    return tuple(name for name in QUANTITIES if name in found)


def select(names: Iterable[str]) -> tuple[str, ...]:
    """Expand names and groups into the variables to store, in the order in which to compute them."""
    groups: dict[str, list[str]] = {"all": list(QUANTITIES)}
    for q in QUANTITIES.values():
        if q.group:
            groups.setdefault(q.group, []).append(q.name)
    chosen = []
    for name in names:
        if name not in QUANTITIES and name not in groups:
            raise InputError(unknown("quantity", name, [*QUANTITIES, *groups]))
        chosen += groups.get(name, [name])
    return _closure(chosen, lambda q: (*q.brings, q.target))


def idle_under(law: "Law", inputs: str) -> frozenset[str]:
    """The quantities that do not apply to a law, with this kind of inputs."""
    return frozenset(name for name, q in QUANTITIES.items() if not q.applies(law, inputs))


def steps_of(names: Iterable[str], idle: frozenset[str] = frozenset()) -> frozenset[str]:
    """All the costly work behind these quantities, other than the idle ones."""
    needed = _closure(set(names) - idle, lambda q: q.uses)
    return frozenset(step for name in needed for step in QUANTITIES[name].steps)
