"""Tables in text. The first lines settle the layout; any later line that departs from it is refused."""

import io
import re
from functools import cache
from itertools import chain

import numpy as np
lazy from pyarrow import ArrowInvalid, BufferReader, csv, float64

from .fields import LIST, WHOLE, is_printed_array
from .foreign import refuse_known_text
from .layout import Layout, Record, all_rows, fields_of, layout_of
from .picking import Found, Request
from .tables import Loaded, Table, read_table, spread

_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_SWAPPED = str.maketrans(",.", ".,")
_TYPESET_MINUS = re.compile(r"(?<!\w)−(?=[.,]?\d)|(?<=\d[eE])−")  # U+2212, in a number but not in a name
_LONG = 150  # rows. Fewer are not worth importing Arrow for


def delimited(data: bytes, request: Request) -> Found:
    try:
        lines = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").readlines()
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    lines = [line if line.isascii() else _TYPESET_MINUS.sub("-", line) for line in lines]
    try:
        return read_table(_table(lines, layout_of(lines)), request)
    except ValueError:
        refuse_known_text(lines, request)  # its format says more than its first fault as a table
        raise


def _table(lines: list[str], layout: Layout) -> Table:
    @cache
    def sampled_rows() -> list[list[str]]:
        if any("\n" in field and is_printed_array(field) for row in layout.rows for field in row.fields):
            rows = all_rows(lines, layout)  # most lines are then the middle of an array
            return rows[spread(len(rows))]
        below = lines[layout.rows[0].line - 1 :] if layout.rows else []
        # One at a time, since a quote may run on into a line that is skipped.
        return [fields_of(line, layout.delimiter) for line in below[spread(len(below))]]

    def sample(j: int) -> list[str]:
        return [row[j].strip() for row in sampled_rows() if j < len(row)]

    text = set(range(len(layout.names))) - layout.numeric - layout.lists
    # pandas and R write row labels under an empty name.
    index = layout.margins + [0] * (layout.names[0] == "")
    return Table(
        layout.names, text, index, sample, lambda chosen: _load(lines, layout, chosen), doubts=_uncounted(layout)
    )


def _uncounted(layout: Layout) -> dict[int, str]:
    """The column of numbers, if any, that the line of counts does not count as a feature."""
    counts, width = layout.counts, len(layout.names)
    if not counts or not int(counts.fields[1]) + 1 == len(layout.numeric) == width:
        return {}
    why = f"as line {counts.line} counts {width - 1:,} features and there are {width:,} columns"
    # scikit-learn puts the target last. word2vec's layout, with spaces, puts the word first, and it may be a number.
    words = [row.fields[0] for row in layout.rows]
    if layout.delimiter == " " and all(map(WHOLE.fullmatch, words)) and len(set(words)) == len(words):
        return {0: f"looks like an index, {why}"}
    return {width - 1: f"looks like a target, {why}"}


def _load(lines: list[str], layout: Layout, chosen: list[int]) -> Loaded:
    delimiter, names, numeric, lists, margins, rows, rest, counts = layout
    commas = _has_decimal_commas(rows, [j for j in chosen if j not in lists], delimiter)
    has_lists = not lists.isdisjoint(chosen)
    widths = [_first_length(rows, j) if j in lists else 1 for j in chosen]
    is_plain = len(rows) >= _LONG and not margins and not has_lists

    most = sum("[" in line for line in lines) if has_lists else len(lines)  # a list may take hundreds of lines
    values, count, width = np.empty((most, sum(widths))), 0, len(names)
    for record in chain(rows, rest):
        if is_plain and record is rows[-1]:
            tail = lines[rows[-2].line :]
            if added := _regular(tail, delimiter, width, chosen, commas, values[count:]):
                count += added
                break
        fields = record.fields
        if record.is_comment and (0 in numeric or 0 in lists):
            continue
        if len(fields) < width or any(map(str.strip, chain(fields[width:], (fields[j] for j in margins)))):
            raise ValueError(f"line {record.line} does not have the {width} columns of the others. Remove or mend it.")
        if has_lists:
            parts = [
                _list(record, j, names[j], length) if j in lists else _number(record, j, names[j], commas)
                for j, length in zip(chosen, widths, strict=True)
            ]
            values[count] = np.hstack(parts)
        else:
            picked = [fields[j] for j in chosen]
            try:
                values[count] = [field.translate(_SWAPPED) for field in picked] if commas else picked
            except ValueError:  # go through it slowly, to name the field
                values[count] = [_number(record, j, names[j], commas) for j in chosen]
        count += 1
    if counts and int(counts.fields[0]) != count:
        raise ValueError(
            f"line {counts.line} seems to give the numbers of rows and features ({', '.join(counts.filled[:2])}), but"
            f" {count:,} rows follow. If none is missing, delete that line."
        )
    # Above two columns, a line of counts is as long as a row.
    may_count = not counts and width == 2 and rows[0].filled in ([str(count - 1), "1"], [str(count - 1), "2"])
    if may_count and (values[1:count] % 1).any():
        raise ValueError(
            f"line {rows[0].line} could be a row, or give the numbers of rows and features. Delete it or, if it is a"
            " row, write its numbers with decimal points."
        )
    return Loaded(values[:count], widths)


def _items(field: str) -> list[str]:
    """Those of a list as Python prints it, with commas, or as NumPy does, with spaces."""
    return field.strip()[1:-1].split("," if "," in field else None)


def _first_length(rows: list[Record], j: int) -> int:
    fields = (row.fields[j].strip() for row in rows if j < len(row.fields))
    return len(_items(next(filter(LIST.fullmatch, fields))))


def _list(record: Record, j: int, name: str, length: int) -> np.ndarray:
    field, place = record.fields[j].strip(), f"line {record.line}, column {name!r}"
    if not LIST.fullmatch(field) or len(items := _items(field)) != length:
        raise ValueError(f"{place}: it is not a list of {length} numbers, as the first is. Remove or mend that line.")
    try:
        return np.array(items, float)
    except ValueError as error:
        raise ValueError(f"{place}: {error}. Save the lists in full, or as Parquet.") from None


def _has_decimal_commas(rows: list[Record], chosen: list[int], delimiter: str) -> bool:
    fields = [(row.line, row.fields[j].strip()) for row in rows for j in chosen if j < len(row.fields)]
    mark = max(".,", key=lambda mark: sum(mark in field for _, field in fields))
    marked = [(line, field) for line, field in fields if mark in field]
    if marked and (mark == ",") != (delimiter == ";") and all(_GROUPED.fullmatch(field) for _, field in marked):
        line, field = marked[0]
        raise ValueError(
            f"in {field!r} on line {line}, {mark!r} could mark decimals or thousands. Save the file with commas"
            " between fields, decimal points and no thousands separators."
        )
    return mark == ","


def _number(record: Record, j: int, name: str, commas: bool) -> float:
    field = record.fields[j].strip()
    try:
        return float(field.translate(_SWAPPED) if commas else field)
    except ValueError:
        kind = "a number with a decimal comma, as others in the file are" if commas else "a plain number"
        fault = f"{field!r} is not {kind}" if field else "the value is missing"
        raise ValueError(f"line {record.line}, column {name!r}: {fault}. Remove or mend that line.") from None


def _regular(
    lines: list[str], delimiter: str, width: int, chosen: list[int], commas: bool, out: np.ndarray
) -> int | None:
    """Read plain rows of numbers into `out`, at speed. Say how many, or None if a line needs a closer look."""
    text = "".join(lines)
    if "#" in text or ' "' in text or (delimiter == " " and len(chosen) < width):  # Arrow knows no comments or padding
        return None
    names, count = [str(j) for j in range(width)], 0
    wanted = [names[j] for j in chosen]
    try:
        for batch in csv.open_csv(
            BufferReader(text.encode()),
            csv.ReadOptions(column_names=names, block_size=1 << 22),
            csv.ParseOptions(delimiter=delimiter, newlines_in_values=True),
            csv.ConvertOptions(
                column_types=dict.fromkeys(wanted, float64()),
                include_columns=wanted,
                null_values=[],
                decimal_point="," if commas else ".",
            ),
        ):
            out[count : count + len(batch)] = batch.to_tensor().to_numpy()
            count += len(batch)
    except ArrowInvalid:
        return None
    return count if count == len(lines) - lines.count("\n") else None  # or a quote has taken in some
