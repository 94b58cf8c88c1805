"""Paths: the keys of a sweep that are expressions, and the parameters that they read."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

import numpy as np

from .. import expressions
from ..errors import InputError, unknown
from ..grid import AXES, DECLARED, Grid, declared
from ..model.model import MOST_DEPTH, MOST_FACTOR
from ..model.moments import MOST_DEGREE
from ..training.law import WHOLE_SETTINGS

RANGES = {
    "d": (2, 10**6),
    "m": (1, 10**9),
    "n": (1, 10**9),
    "degree": (1, MOST_DEGREE),
    "depth": (1, MOST_DEPTH),
    "scale": (1 / MOST_FACTOR, MOST_FACTOR),
    "gain": (1 / MOST_FACTOR, MOST_FACTOR),
    "bias": (0, MOST_FACTOR),
}
FIELD = re.compile(r"\{([^\W\d]\w*)(?::([^{}]*))?\}")  # {epoch} or {epoch:03d}, in a path
_TRAIN_SETTINGS = *WHOLE_SETTINGS, "penalty", "rate", "momentum", "init"


class Paths(NamedTuple):
    parameters: dict[str, Any]  # the values of those that are no expressions
    derived: dict[str, str]  # the expressions of the grid
    train: dict[str, dict[str, str]]  # and those of each distribution's `train` table
    files: dict[str, list[str]]  # the parameters in each distribution's paths

    @property
    def numeric(self) -> set[str]:
        """The keys that expressions read."""
        texts = [*self.derived.values(), *(text for table in self.train.values() for text in table.values())]
        return {name for text in texts for name in expressions.names(text)}


@contextmanager
def _about(key: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{key}: {error}") from None


def _take(table: dict[str, Any], key: str, whole: bool, place: str) -> dict[str, str]:
    """Take an expression out of a table. One that reads no names is put back as its value."""
    if not isinstance(text := table.get(key), str):
        return {}
    with _about(f"{place}.{key}"):
        if expressions.names(text):
            return {key: table.pop(key)}
        if not np.isfinite(value := expressions.evaluate(text, {})):
            raise InputError(f"{text!r} is {'too large' if np.isinf(value) else 'not a number'}.")
    table[key] = float(expressions.rounded(value) if whole else value)
    return {}


def _take_train(tables: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, dict[str, str]]]:
    plain, derived = dict(tables), dict[str, dict[str, str]]()
    for name, table in tables.items():
        if isinstance(table, Mapping) and isinstance(table.get("train"), Mapping):
            train, derived[name] = dict(table["train"]), {}
            for setting in _TRAIN_SETTINGS:
                derived[name] |= _take(train, setting, setting in WHOLE_SETTINGS, f"distributions.{name}.train")
            plain[name] = {**table, "train": train}
    return plain, derived


def _in_paths(table: Mapping[str, Any], own_keys: list[str], place: str) -> list[str]:
    """The parameters that a distribution's paths name in braces. Braces that are part of a file's name are no names."""
    found = set()
    for key in "path", "network", "reference":
        if isinstance(path := table.get(key), str | os.PathLike) and not os.path.exists(path):
            for name, _ in FIELD.findall(os.fspath(path)):
                if name not in own_keys:
                    raise InputError(
                        f"{place}.{key}: {{{name}}} needs values of its own under [grid], in a key that is no axis."
                    )
                found.add(name)
    return sorted(found)


def _is_expression(value: Any, readable: list[str]) -> bool:
    """A parameter that only paths use may also be a name."""
    try:
        return isinstance(value, str) and bool(names := expressions.names(value)) and {*names} <= {*readable}
    except InputError:
        return False


def take_paths(sweep: Mapping[str, Any]) -> tuple[dict[str, Any], Paths]:
    """Part a sweep's plain keys from its paths. A key that no expression reads stays, to be refused as unknown."""
    plain, paths = dict(sweep), Paths({}, {}, {}, {})
    if not isinstance(sweep.get("grid"), Mapping):
        return plain, paths
    plain["grid"] = grid = dict(sweep["grid"])
    if isinstance(sweep.get("distributions"), Mapping):
        plain["distributions"], train = _take_train(sweep["distributions"])
        paths.train.update(train)
    for axis in RANGES:
        paths.derived.update(_take(grid, axis, DECLARED[axis].kind is int, "grid"))

    unread = [(f"grid.{axis}", text) for axis, text in paths.derived.items()]
    for name, table in paths.train.items():
        unread += [(f"distributions.{name}.train.{setting}", text) for setting, text in table.items()]
    own_keys = [key for key in grid if isinstance(key, str) and key not in (*AXES, "trials")]
    readable = [*RANGES, *own_keys]

    def take_parameter(name: str, is_numeric: bool) -> None:
        if name in grid and name not in RANGES:
            if derived := _take(grid, name, False, "grid") if is_numeric else {}:
                paths.derived.update(derived)
                unread.append((f"grid.{name}", derived[name]))
            else:
                paths.parameters[name] = grid.pop(name)

    for name, table in plain["distributions"].items() if isinstance(sweep.get("distributions"), Mapping) else ():
        paths.files[name] = _in_paths(table, own_keys, f"distributions.{name}") if isinstance(table, Mapping) else []
        for key in paths.files[name]:
            take_parameter(key, _is_expression(grid.get(key), [other for other in readable if other != key]))
    for place, text in unread:  # which grows by the parameters that are expressions themselves
        for name in expressions.names(text):
            if name not in readable:
                raise InputError(f"{place}: {text!r} reads an {unknown('numeric key of the grid', name, readable)}")
            take_parameter(name, is_numeric=True)
    _in_order_of_use(paths.derived)
    return plain, paths


def _in_order_of_use(derived: dict[str, str]) -> list[str]:
    try:
        order = TopologicalSorter({key: expressions.names(text) for key, text in derived.items()}).static_order()
        return [key for key in order if key in derived]
    except CycleError as error:
        circle = " → ".join(error.args[1])
        raise InputError(f"grid: the expressions go in a circle, {circle}. Give one of them values.") from None


def keys_read(paths: Paths, distributions: list[str], keywords: set[str]) -> set[str]:
    """By the axes' expressions, by these distributions and by variables with these keywords, directly or not."""
    texts = [text for key, text in paths.derived.items() if key in AXES]
    texts += [text for name in distributions for text in paths.train.get(name, {}).values()]
    texts += [key for name in distributions for key in paths.files.get(name, [])]  # a name alone reads itself
    texts += [key for key in [*paths.parameters, *paths.derived] if key in keywords]
    read: set[str] = set()
    for text in texts:  # which grows
        names = {*expressions.names(text)} - read
        texts += [paths.derived[name] for name in names & paths.derived.keys()]
        read |= names
    return read


def at_value(grid: Grid, text: str, values: np.ndarray, place: int) -> str:
    """Say what an expression gives at one flat place of its values, and from what."""
    read = [(key, np.broadcast_to(grid[key], values.shape).flat[place]) for key in expressions.names(text)]
    return f"{text!r} gives {values.flat[place]:g} at " + ", ".join(f"{key}={value:g}" for key, value in read)


def refuse_out_of_range(grid: Grid) -> None:
    for key in _in_order_of_use(grid.derived):
        values = grid.evaluate(grid.derived[key], declared(key).kind is int)
        low, high = RANGES.get(key, (-1e300, 1e300))
        if (outside := ~((low <= values) & (values <= high))).any():
            found = at_value(grid, grid.derived[key], values, int(outside.argmax()))
            raise InputError(f"grid.{key}: {found}. It must lie between {low:g} and {high:g}.")
