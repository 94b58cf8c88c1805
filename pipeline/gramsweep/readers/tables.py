"""Which columns of a table are read, and which refused. Text, Parquet and DataFrames all come through here."""

import re
import reprlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..devices.constants import EPS
from ..errors import InputError
from .dtypes import precision_of
from .fields import NUMBER, are_mostly_numbers, is_printed_array
from .picking import Found, Request, listed, spans
from .suspects import by_name, suspects

_SAMPLE = 200  # rows, by which a column of text is judged
_PANDAS_INDEX = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__")


class Loaded(NamedTuple):
    """Some columns of a table, side by side."""

    values: np.ndarray
    widths: Sequence[int]  # how many columns of `values` each fills: more than one if it holds lists
    precision: float = EPS

    @staticmethod
    def of(blocks: Sequence[np.ndarray]) -> Loaded:
        """From a matrix for each column."""
        return Loaded(np.hstack(blocks), [block.shape[1] for block in blocks], max(map(precision_of, blocks)))


@dataclass(frozen=True)
class Table:
    """A table in any format. Columns are known by their positions."""

    names: Sequence[str]
    text: Collection[int]  # the columns that do not hold numbers
    index: Collection[int]  # those that the table itself marks as row labels or margins
    sample: Callable[[int], list[str]]  # a column's fields, in the rows of `spread`
    load: Callable[[list[int]], Loaded]
    labels: Sequence[object] | None = None  # a DataFrame's own names, in which its remedies are worded
    to_frame: str = ""  # the call that makes a DataFrame of it, with which those remedies start
    doubts: Mapping[int, str] | None = None  # columns of numbers that the file itself says are not features


def spread(rows: int) -> slice:
    """A few hundred of so many rows, from top to bottom."""
    return slice(None, None, max(1, rows // _SAMPLE))


def read_table(table: Table, request: Request) -> Found:
    """The columns that the key names; or, with no key, all but the row labels, if none is in doubt."""
    names = table.names
    if request.key is not None:
        chosen = request.columns(names)
    else:
        chosen = [j for j, name in enumerate(names) if j not in table.index and not _PANDAS_INDEX.fullmatch(name)]
    if not chosen:
        raise InputError(f"no column of {request.path} is left to read.")
    numeric = [j for j in chosen if j not in table.text]
    if request.key is None and request.targets and len(chosen) > 1 and numeric:
        how = "Give those that hold the targets as the key"
        if table.labels is not None:
            first = f"Call {table.to_frame}, pick" if table.to_frame else "Pick"
            how = f"{first} those that hold the targets, and call .to_numpy() on them"
        raise InputError(f"{request.path} has several columns. {how}: {listed([repr(names[j]) for j in numeric])}.")

    text = {j: _text_fault(table, j, request) for j in chosen if j in table.text}
    if not numeric:
        raise _refusal(table, request, text, "")
    # The numbers are read even if there is text to refuse, since a key is suggested only when every doubt is known.
    values, widths, precision = table.load(numeric)
    doubts = {}
    if request.key is None and not request.targets:
        starts = np.cumsum([0, *widths[:-1]]).tolist()
        single = {at: j for at, j, width in zip(starts, numeric, widths, strict=True) if width == 1}
        doubts = {single[at]: why for at, why in suspects(values, {at: names[j] for at, j in single.items()}).items()}
        doubts |= {j: why for j, why in (table.doubts or {}).items() if j in numeric}
    if faults := text | doubts:
        clear = [j for j in numeric if j not in doubts]
        is_enough = request.targets or values.shape[1] - len(doubts) >= 2
        advice = _advice(table, request, clear if is_enough else [], numeric if doubts else [], faults)
        raise _refusal(table, request, faults, advice)
    taken = f"column{'s' * (len(chosen) > 1)} {spans(names, chosen)}"
    columns = tuple(names[j] for j in chosen) if named_columns(names) else ()
    return Found(values, taken, precision=precision, columns=columns)


def named_columns(labels: Iterable[object]) -> list[str]:
    """The names of a table's columns, but for row labels. There are none if the columns are only numbered."""
    names = [name for name in map(str, labels) if not _PANDAS_INDEX.fullmatch(name)]
    return [] if names == [str(j) for j in range(len(names))] else names


def _refusal(table: Table, request: Request, faults: Mapping[int, str], advice: str) -> InputError:
    name, fault = table.names[min(faults)], faults[min(faults)]
    if advice:
        return InputError(f"column {name!r} of {request.path} {fault}.{advice}")
    if request.targets:
        return InputError(
            f"column {name!r} of {request.path} {fault}. Number the classes 0, 1, 2, … in place of names."
        )
    return InputError(f"cannot read {request.path}: column {name!r} {fault}, and too few columns of numbers are left.")


def _text_fault(table: Table, j: int, request: Request) -> str:
    """What a column of text holds. One that is mostly numbers is refused here, so that no key will leave it out."""
    fields = [field for field in table.sample(j) if field]
    if not fields:
        return "holds blanks, not numbers"
    example = reprlib.repr(next((field for field in fields if not NUMBER.fullmatch(field)), fields[0]))
    if are_mostly_numbers(fields) and not by_name(table.names[j]):
        form = "lists of plain numbers, as .tolist() gives" if any(map(is_printed_array, fields)) else "plain numbers"
        raise InputError(
            f"column {table.names[j]!r} of {request.path} looks like a feature, but holds text such as {example}."
            f" Turn its values into {form}."
        )
    return f"holds text such as {example}, not numbers"


def _advice(table: Table, request: Request, clear: list[int], kept: list[int], faults: Mapping[int, str]) -> str:
    """How to read the `clear` columns, and how to read those `kept` in spite of doubt. Either may be empty."""
    names = table.names
    left_out = listed([repr(names[j]) for j in sorted(faults)])
    doubtful = listed([repr(names[j]) for j in kept if j in faults])
    ways = []
    for columns, effect in (clear, f"to leave out {left_out}"), (kept, f"to keep {doubtful}"):
        if columns and table.labels is not None:
            if len(set(names)) < len(names):
                return " Give each column a name of its own, and then drop those that are not features."
            dropped = [label for j, label in enumerate(table.labels) if j not in columns]
            calls = f".drop(columns={dropped})" * bool(dropped) + ".to_numpy()" * (columns is kept)
            ways.append(f"{table.to_frame}{calls} {effect}")
        elif columns:
            key = spans(names, columns)
            if not _means(replace(request, key=key), names, columns):
                return " Give each column a name of its own, with no comma or colon, and then give a key."
            ways.append(f"{key!r} {effect}")
    start = "Call" if table.labels is not None else "Name the columns to use with a key, such as"
    return f" {start} {', or '.join(ways)}." if ways else ""


def _means(request: Request, names: Sequence[str], columns: list[int]) -> bool:
    """Whether a key picks just these columns. Odd or repeated names can make it pick others."""
    try:
        return request.columns(names) == columns
    except InputError:
        return False
