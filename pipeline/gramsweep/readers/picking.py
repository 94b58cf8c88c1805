"""Which array or columns of a file a key means, and what may be taken without one."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from ..errors import InputError, unknown

Key = str | Sequence[str] | None

_PANDAS_INDEX = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__")
_LIKE_AN_INDEX = re.compile(r"(?i:#|index|idx|id|row|no\.?|level_\d|row_?(num|no).*|.*[ _](id|index|idx))|.*[a-z]I[dD]")
_LIKE_A_TARGET = re.compile(r"labels?|targets?|class", re.IGNORECASE)
_MOST_LISTED = 40


def _listed(items: Sequence[str]) -> str:
    more = f", and {len(items) - _MOST_LISTED:,} more, up to {items[-1]}" if len(items) > _MOST_LISTED else ""
    return ", ".join(items[:_MOST_LISTED]) + more


@dataclass(frozen=True)
class Request:
    """What is wanted from a file."""

    path: str
    key: Key
    targets: bool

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
        held = _listed([f"{name!r} {tuple(shape)}" for name, shape in shapes.items()])
        fault = "holds several arrays" if self.key is None else f"has no array {self.key!r}"
        raise InputError(f"{self.path} {fault}. Give one of these as the key: {held}.")

    def columns(self, names: Sequence[str], text: Mapping[int, str], index: Sequence[int] = ()) -> list[int]:
        """The positions of the columns to read.

        `text` says what each column without numbers holds, and `index` gives the columns that the file
        itself marks as row labels.
        """
        if self.key is not None:
            chosen = self._keyed(names)
        else:
            chosen = [j for j, name in enumerate(names) if j not in index and not _PANDAS_INDEX.fullmatch(name)]
        faults = {j: f"holds {text[j]}, not numbers" for j in chosen if j in text}
        if self.key is None and not self.targets:
            for j in chosen:
                if _LIKE_AN_INDEX.fullmatch(names[j]):
                    faults.setdefault(j, "looks like an index, by its name")
                elif _LIKE_A_TARGET.fullmatch(names[j]):
                    faults.setdefault(j, "looks like a target, by its name")
        self._refuse(names, chosen, faults)
        if self.key is None and self.targets and len(chosen) > 1:
            held = _listed([repr(names[j]) for j in chosen])
            raise InputError(f"{self.path} has several columns. Give those that hold the targets as the key: {held}.")
        if not chosen:
            raise InputError(f"no column of {self.path} is left to read.")
        return chosen

    def refuse_counting(self, values: np.ndarray, names: Sequence[str], chosen: Sequence[int]) -> None:
        """Refuse a column that nobody asked for and whose values number the rows."""
        if self.key is None and not self.targets and len(values) > 2 and values.shape[1] == len(chosen):
            head = values[:64].astype(float)
            whole = (head == np.round(head)).all(axis=0)
            faults = {}
            for at in np.flatnonzero(whole & (np.diff(np.sort(head, axis=0), axis=0) > 0).all(axis=0)).tolist():
                column = values[:, at].astype(float)
                steps = np.diff(np.sort(column))
                # Labels that were filtered or shuffled no longer count, but stay distinct and come first.
                leads = at == 0 and len(values) > 4 and (whole.sum() == 1 or len(values) > 64)
                counts = (np.diff(column) == 1).all() or (len(values) > 9 and (steps == 1).all())
                if counts or (leads and steps.all()):
                    faults[chosen[at]] = "looks like an index, as it gives each row a whole number of its own"
            self._refuse(names, chosen, faults)

    def _refuse(self, names: Sequence[str], chosen: Sequence[int], faults: Mapping[int, str]) -> None:
        if faults:
            first, rest = min(faults), [j for j in chosen if j not in faults]
            runs = [[j for _, j in run] for _, run in groupby(enumerate(rest), lambda pair: pair[1] - pair[0])]
            spans = [names[run[0]] + (f":{names[run[-1]]}" if len(run) > 1 else "") for run in runs]
            advice = f" Name the columns to use with a key, such as {','.join(spans)!r}." if rest else ""
            raise InputError(f"column {names[first]!r} of {self.path} {faults[first]}.{advice}")

    def _keyed(self, names: Sequence[str]) -> list[int]:
        places, counts = {name: j for j, name in enumerate(names)}, Counter(names)

        def place(name: str) -> int:
            if name not in places:
                shown = names if len(names) <= _MOST_LISTED else [*names[:_MOST_LISTED], "…", names[-1]]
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
