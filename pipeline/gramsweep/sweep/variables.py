"""A sweep's own variables: what each function's parameters name, and the digest by which a store knows it."""

import hashlib
import inspect
from annotationlib import Format
from collections.abc import Callable
from functools import partial
from typing import Any

from ..errors import InputError, unknown
from ..grid import AXES, Grid
from ..quantities.own import ARRAYS, lies_along_ridge, own_quantity, register
from ..quantities.registry import Quantity, stored
from .functions import digest, imported
from .names import refuse_taken
from .spec import Spec


def _description(function: Callable[..., Any]) -> str:
    while isinstance(function, partial):
        function = function.func
    return " ".join((function.__doc__ or "A variable of your own.").split())


def _parameters(name: str, function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function, annotation_format=Format.STRING).parameters.values())
    except ValueError:  # a compiled function
        raise InputError(f"variables.{name}: its parameters have no names. Wrap it in a function that has.") from None


def keywords_of_variables(spec: Spec) -> set[str]:
    functions = {name: imported(table.function, "variable") for name, table in spec.variables.items()}
    return {parameter.name for name, function in functions.items() for parameter in _parameters(name, function)}


def _keywords(name: str, function: Callable[..., Any], known: list[str]) -> list[str]:
    """The parameters to give it. One that names nothing, and has a default, keeps that."""
    keywords, bound = [], getattr(function, "keywords", ())
    for parameter in _parameters(name, function):
        if parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL) or parameter.name in bound:
            continue
        if parameter.name in known and parameter.kind != parameter.POSITIONAL_ONLY:
            keywords.append(parameter.name)
        elif parameter.default is parameter.empty:
            cause = unknown("name", parameter.name, known) if parameter.name not in known else "positional-only name."
            raise InputError(f"variables.{name}: its parameters say what it needs, and one is an {cause}")
    return keywords


def own_variables(spec: Spec, grid: Grid) -> dict[str, Quantity]:
    """All that a sweep defines, by their names there. They are registered."""
    made: dict[str, Quantity] = {}
    given = {name: name for name in [*AXES, *stored(), "delta"]} | ARRAYS
    given |= {"ridge": "ridges"} if "ridge" in spec.model_fields_set else {}  # or else it may be the function's own
    known = [*given, *spec.variables, *grid.parameters]

    def make(name: str, waiting: tuple[str, ...]) -> Quantity:
        if name in waiting:
            raise InputError(f"variables.{name} needs itself: {' → '.join([*waiting, name])}.")
        if name not in made:
            refuse_taken("variables", name, [*grid.parameters, *(other for other in spec.variables if other != name)])
            function = imported(spec.variables[name].function, "variable")
            keywords = _keywords(name, function, known)
            parameters = [key for key in keywords if key in grid.parameters]
            needs = {
                key: make(key, (*waiting, name)).name if key in spec.variables else given[key]
                for key in keywords
                if key not in parameters
            }
            # What it needs is part of its meaning, so an edit reaches the variables that rest on the edited one.
            ridges = spec.ridge if any(map(lies_along_ridge, needs.values())) else []
            whole = hashlib.sha256(repr([digest(function), needs, parameters, *ridges]).encode()).hexdigest()[:32]
            made[name] = own_quantity(name, whole, function, _description(function), needs, parameters, ridges)
        return made[name]

    variables = {name: make(name, ()) for name in spec.variables}
    register(variables.values())
    return variables
