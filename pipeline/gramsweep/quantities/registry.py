"""The one registry of what can be computed for a cell.

A quantity is a function whose parameters name what it needs: other quantities, or anything in `GIVEN`. Its axes, its
cost and whether tiles can give it all follow from those.
"""

import inspect
import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal, NamedTuple

from ..errors import InputError, unknown
from ..grid import AXES, Dimension, in_order
from ..matrix.interface import TILE_DOUBT
from .facts import FACTS, IGNORED_BY_CHECKPOINTS, MODEL_AXES, USUAL_FACTS, VARIES_WITH, on_tiles

DEFAULT = ("eigenvalues", "eigenvalues_limit", "lambda_min", "lambda_min_limit", "deviation")

_ELSE_NAN = {
    "relu": " NaN outside the paper's model, and above degree 1.",
    "papers_model": " NaN outside the paper's model.",
}

# What a cell starts with, and the axes that each depends on. A function that takes `network` declares its own `axes`.
GIVEN: dict[str, tuple[str, ...]] = {axis: (axis,) for axis in AXES} | {
    "delta": (),
    "max_order": (),
    "model": MODEL_AXES,
    "sigma": MODEL_AXES,  # the `Activation`
    "law": ("distribution",),
    "source": ("inputs", "d", "trial"),
    "parameters": (),  # the sweep's own keys, with their values. A function that takes them declares its `axes`
    "ridges": (),  # those at which vectors along `ridge` are to be computed
    "network": (),
    "width_search": (),  # in `analyze` only
}


@dataclass(frozen=True)
class Quantity:
    name: str
    compute: Callable[..., Any]
    needs: tuple[str, ...]  # the values of its parameters
    description: str
    long_name: str = ""
    # In any sweep, in `analyze` alone, only for other quantities, or in the sweeps that define it.
    role: Literal["stored", "analysis", "ingredient", "own"] = "stored"
    along: Dimension | None = None  # for a vector, its own dimension,
    rows: Dimension | None = None  # and for a table of such vectors, that of its rows
    dims: tuple[str, ...] = ()  # the same for `analyze`, which needs no labels
    assumes: frozenset[str] = frozenset()  # facts, without which it is not computed
    otherwise: float | str = math.nan  # and is this number, or this other quantity
    requires: frozenset[str] = frozenset()  # facts without which it does not exist, and all that needs it is NaN
    brings: tuple[str, ...] = ()  # quantities that are stored whenever it is
    group: str | None = None  # a name that selects it along with others
    target: str | None = None  # for a bound: the variable that it bounds,
    side: str | None = None  # as a "lower" or "upper" bound,
    certain: bool = True  # and whether always, or with probability 1 − delta
    by_chance: bool = False  # on tiles it is certified with random vectors, and so is any bound that rests on it
    limit_is: str | None = None  # the quantity that is to G as this one is to G_n
    limit_of: str | None = None  # and the other way, if it is the same function
    axes: tuple[str, ...] = ()  # those that it depends on through `network`
    work: tuple[str, ...] = ()  # and the costly work that it has done there, by its names in schedule/costs.py
    large: bool = False  # too large to keep for other cells

    @property
    def dimensions(self) -> list[Dimension]:
        return [dimension for dimension in (self.rows, self.along) if dimension]

    @property
    def doubt(self) -> float:
        """The probability that a certificate behind it is wrong, wherever it is computed."""
        steps = recipe(self.name, on_tiles(USUAL_FACTS)).steps & QUANTITIES.keys()
        return TILE_DOUBT * any(QUANTITIES[step].by_chance for step in steps)

    def attributes(self, delta: float) -> dict[str, Any]:
        described: dict[str, Any] = {"long_name": self.long_name, "description": self.description}
        if self.target:
            probability = (1.0 if self.certain else 1 - delta) - self.doubt
            described |= {"target": self.target, "side": self.side, "probability": probability}
        return described | ({"defined_by": "user"} if self.role == "own" else {})


QUANTITIES: dict[str, Quantity] = {}


class Recipe(NamedTuple):
    """How a name gets its value, in cells of which certain facts hold."""

    quantity: Quantity | None  # None if the value is `constant`
    constant: float
    axes: tuple[str, ...]  # it is the same in all cells that agree on these
    steps: frozenset[str]  # every quantity and piece of work behind it, itself included; and "ridges" if it takes them
    exists: bool = True


@cache
def recipe(name: str, facts: frozenset[str]) -> Recipe:
    if "checkpoint" not in facts:
        return _recipe(name, facts)
    if name in (*IGNORED_BY_CHECKPOINTS, "model", "sigma", "W", "width_search"):
        return Recipe(None, math.nan, ("kernel", "distribution"), frozenset(), exists=False)
    made = _recipe(name, facts)
    of_its_path = _varied_with(facts) if "distribution" in made.axes else set()
    return made._replace(axes=in_order({*made.axes, *of_its_path} - IGNORED_BY_CHECKPOINTS))


def _varied_with(facts: frozenset[str]) -> set[str]:
    return {fact.removeprefix(VARIES_WITH) for fact in facts if fact.startswith(VARIES_WITH)}


def _recipe(name: str, facts: frozenset[str]) -> Recipe:
    if name in GIVEN:
        return Recipe(None, math.nan, GIVEN[name], frozenset({name} & {"ridges"}))
    if name not in QUANTITIES:
        raise LookupError("a quantity's parameter is an " + unknown("name", name, [*QUANTITIES, *GIVEN]))
    quantity = QUANTITIES[name]
    axes = {axis for fact in quantity.assumes for axis in FACTS[fact]}
    axes |= {axis for fact in quantity.requires for axis in FACTS[fact]}
    if not quantity.requires <= facts:
        return Recipe(None, math.nan, in_order(axes), frozenset(), exists=False)
    if not quantity.assumes <= facts:
        if not isinstance(quantity.otherwise, str):
            return Recipe(None, quantity.otherwise, in_order(axes), frozenset())
        other = recipe(quantity.otherwise, facts)
        return other._replace(axes=in_order({*axes, *other.axes}))
    needs = [recipe(need, facts) for need in quantity.needs]
    axes = axes.union(quantity.axes, *(need.axes for need in needs))
    if lacking := [need for need in needs if not need.exists]:
        return lacking[0]._replace(axes=in_order([*lacking[0].axes, *FACTS["limit"]]))
    if "n" in quantity.axes:  # and so on W, and on all that its law depends on
        axes |= _varied_with(facts)
    steps = frozenset({name, *quantity.work}).union(*(need.steps for need in needs))
    if quantity.limit_of and "counts" in steps:
        finite = [need for need, made in zip(quantity.needs, needs, strict=True) if "counts" in made.steps]
        raise LookupError(f"{name} needs {', '.join(finite)}, which is of G_n and has no version for G")
    return Recipe(quantity, math.nan, in_order(axes), steps)


@cache
def steps_of(names: tuple[str, ...], facts: frozenset[str]) -> frozenset[str]:
    return frozenset().union(*(recipe(name, facts).steps for name in names))


def axes_of(name: str, situations: Iterable[frozenset[str]]) -> tuple[str, ...]:
    """The axes that a quantity depends on, in cells of any of these sets of facts."""
    return in_order(axis for facts in situations for axis in recipe(name, facts).axes)


def needs_targets(name: str) -> bool:
    return any("targets" in QUANTITIES[step].requires for step in recipe(name, USUAL_FACTS).steps & QUANTITIES.keys())


def _register(quantity: Quantity) -> None:
    for fact in (quantity.assumes | quantity.requires) - FACTS.keys():
        raise LookupError(f"{quantity.name} assumes an " + unknown("fact", fact, FACTS))
    if quantity.name in QUANTITIES or quantity.name in GIVEN:
        raise ValueError(f"the name {quantity.name} is taken, and other quantities may rest on its meaning")
    if "network" in quantity.needs and not quantity.axes:
        raise ValueError(f"{quantity.name} takes `network`, so it must declare the axes that it depends on")
    QUANTITIES[quantity.name] = quantity
    if quantity.limit_is:  # functions that were registered before it may need it
        for twin in list(QUANTITIES.values()):
            if twin.limit_of:
                QUANTITIES[twin.name] = _limit_twin(QUANTITIES[twin.limit_of], twin.name)
    recipe.cache_clear()
    steps_of.cache_clear()


def _limit_twin(quantity: Quantity, name: str) -> Quantity:
    """The same function, given G's version of all that it needs."""
    twins = {key: other.limit_is for key, other in QUANTITIES.items() if other.limit_is}
    stored_or_analysed = {key for key, other in QUANTITIES.items() if other.role != "ingredient"}
    public = {key: twin for key, twin in twins.items() if key == "G_n" or twin in stored_or_analysed}

    def reworded(text: str) -> str:
        return re.sub(r"\w+_\w+", lambda word: public.get(word[0], word[0]), text)

    return replace(
        quantity,
        name=name,
        needs=tuple(twins.get(need, need) for need in quantity.needs),
        description=reworded(quantity.description),
        long_name=reworded(quantity.long_name),
        brings=tuple(f"{other}_limit" for other in quantity.brings),
        target=quantity.target and twins[quantity.target],
        limit_is=None,
        limit_of=quantity.name,
    )


def quantity[Function: Callable[..., Any]](
    long_name: str,
    *,
    assumes: Iterable[str] = (),
    requires: Iterable[str] = (),
    limit: bool | str = False,
    **traits: Any,
) -> Callable[[Function], Function]:
    """Register a function as a variable of its own name, described by its docstring.

    Parameters
    ----------
    long_name
        Its name in words, for figures.
    assumes
        Facts from `facts.py`. In a cell that lacks one it is NaN, and costs nothing.
    requires
        The same, and whatever needs it is NaN too.
    limit
        Also register NAME_limit, or the name given here: the same function of G, where this one is of G_n.
    **traits
        Other fields of `Quantity`, such as `along` for a vector.
    """

    def register(compute: Function) -> Function:
        name, needs = compute.__name__, tuple(inspect.signature(compute).parameters)
        description = " ".join((compute.__doc__ or "").split())
        description += "".join(words for fact, words in _ELSE_NAN.items() if fact in assumes)
        traits["requires"] = frozenset(requires)
        declared = Quantity(name, compute, needs, description, long_name, assumes=frozenset(assumes), **traits)
        if limit:
            twin = _limit_twin(declared, f"{name}_limit" if limit is True else limit)
            _register(replace(declared, limit_is=twin.name))
            _register(twin)
        else:
            _register(declared)
        return compute

    return register


def bound[Function: Callable[..., Any]](
    long_name: str, target: str, side: str, *, assumes: Iterable[str], **traits: Any
) -> Callable[[Function], Function]:
    """Register a theorem about the variable `target`. It must list all that its proof assumes."""
    return quantity(long_name, assumes=assumes, target=target, side=side, **{"group": "bounds"} | traits)


def ingredient[Function: Callable[..., Any]](**traits: Any) -> Callable[[Function], Function]:
    """Register something that quantities may need, and that is not itself stored."""
    return quantity("", role="ingredient", **traits)


def stored() -> dict[str, Quantity]:
    """The quantities that sweeps can ask for."""
    return {name: quantity for name, quantity in QUANTITIES.items() if quantity.role == "stored"}


def select(
    names: Iterable[str], among: Callable[[str], bool] = lambda name: True, own: Iterable[str] = ()
) -> tuple[str, ...]:
    """Expand names and groups into the variables to store, with what they bring and their targets.

    A group gives only those that pass `among`. `own` are a sweep's own variables, which shadow any of the same name.
    """
    own = list(own)
    known = {name: quantity for name, quantity in stored().items() if name not in own}
    groups: dict[str, list[str]] = {"all": [*known, *own]}
    for quantity in known.values():
        if quantity.group:
            groups.setdefault(quantity.group, []).append(quantity.name)
    waiting, chosen = list[str](), set()
    for name in names:
        if name not in groups["all"] and name not in groups:
            raise InputError(unknown("quantity", name, [*groups["all"], *groups]))
        waiting += filter(among, groups[name]) if name in groups else [name]
    while waiting:
        if (name := waiting.pop()) not in chosen and name in known:
            waiting += [*known[name].brings, *filter(None, [known[name].target])]
        chosen.add(name)
    return tuple(name for name in groups["all"] if name in chosen)
