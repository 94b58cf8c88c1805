"""What is wanted from a file, and which array or columns a key means."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import groupby
from os.path import expanduser
from typing import NamedTuple

import numpy as np

from ..devices.constants import EPS
from ..errors import InputError, unknown

Key = str | Sequence[str] | None

_MOST_LISTED = 40
_MODULES = "gzip", "ml_dtypes", "numpy", "pandas", "re", "safetensors.torch", "scipy", "torch"  # that remedies use


class Found(NamedTuple):
    """What a reader took from a file, unchecked."""

    values: np.ndarray
    taken: str = "the array"
    left_out: tuple[str, ...] = ()
    precision: float = EPS  # of the coarsest column, which the type of `values` may no longer show
    columns: tuple[str, ...] = ()  # the names of those that were taken from a table


def listed(items: Sequence[str]) -> str:
    more = f", and {len(items) - _MOST_LISTED:,} more, up to {items[-1]}" if len(items) > _MOST_LISTED else ""
    return ", ".join(items[:_MOST_LISTED]) + more


def spans(names: Sequence[str], columns: Sequence[int]) -> str:
    """Write columns as a key does, with `first:last` for each run."""
    runs = [[j for _, j in run] for _, run in groupby(enumerate(columns), lambda pair: pair[1] - pair[0])]
    return ",".join(names[run[0]] + (f":{names[run[-1]]}" if len(run) > 1 else "") for run in runs)


@dataclass(frozen=True)
class Request:
    """What is wanted from a file."""

    path: str  # or the name of a Python object
    key: Key = None
    targets: bool = False
    gzipped: bool = False

    def remedy(self, code: str, suffix: str) -> str:
        """Word a line of Python that converts the file. In `code`, SOURCE is the file, opened, and TARGET its copy."""
        path = expanduser(self.path)
        # The suffix is added, not swapped, so that model.pt's copy cannot overwrite a model.safetensors.
        target = path.removesuffix(".gz") + suffix
        opener = "gzip.open" if self.gzipped else "open"
        modules = [name for name in _MODULES if re.search(rf"(?<![\w.]){name}\.", f"{opener} {code}")]
        files = {"SOURCE": f"{opener}({path!r}, 'rb')", "TARGET": repr(target)}
        code = re.sub("SOURCE|TARGET", lambda word: files[word[0]], code)
        return f"To make {target}, run this in Python:\nimport {', '.join(modules)}; {code}"

    def refuse_key(self) -> None:
        if self.key is not None:
            raise InputError(f"{self.path} holds a single array, so key = {self.key!r} picks nothing. Remove the key.")

    def array(self, shapes: Mapping[str, Sequence[int]]) -> str:
        """The name of the array to read."""
        names = list(shapes) if self.key is None else [self.key] if isinstance(self.key, str) else list(self.key)
        if len(names) == 1 and names[0] in shapes:
            return names[0]
        if not shapes:
            raise InputError(f"{self.path} holds no arrays.")
        shown = {name: f"{name!r} {tuple(shape)}" for name, shape in shapes.items()}
        fault = "holds several arrays." if self.key is None else f"has no array {self.key!r}."
        if self.key is not None and (nearest := _nearest(",".join(names), list(shapes))):
            fault += f" Did you mean {' or '.join(shown[name] for name in nearest)}?"
        raise InputError(f"{self.path} {fault} Give one of these as the key: {listed(list(shown.values()))}.")

    def columns(self, names: Sequence[str]) -> list[int]:
        """The positions of the columns that the key names."""
        places, counts = {name: j for j, name in enumerate(names)}, Counter(names)

        def place(name: str) -> int:
            if name not in places:
                is_near = len(names) <= _MOST_LISTED or get_close_matches(name, names)
                shown = names if is_near else [*names[:_MOST_LISTED], "…", names[-1]]
                raise InputError(f"{self.path}: {unknown('column', name, shown)}")
            if counts[name] > 1:
                raise InputError(f"{self.path} has {counts[name]} columns called {name!r}. Rename them.")
            return places[name]

        parts = self.key or []
        if isinstance(parts, str):
            parts = [parts] if parts in places else [part.strip() for part in parts.split(",")]
        chosen: list[int] = []
        for part in map(str, parts):
            first, colon, last = (part, "", "") if part in places else part.partition(":")
            if colon and place(first) > place(last):
                raise InputError(f"{self.path} has column {last!r} before {first!r}. Write '{last}:{first}'.")
            chosen += range(place(first), place(last if colon else first) + 1)
        if len(set(chosen)) < len(chosen):
            raise InputError(f"key = {self.key!r} names a column of {self.path} twice.")
        return chosen


def _nearest(key: str, names: list[str]) -> list[str]:
    """The names that hold the key, as when a prefix was forgotten; or else the nearest in spelling."""
    return [name for name in names if name.endswith(f".{key}")][:3] or get_close_matches(key, names, n=1)
