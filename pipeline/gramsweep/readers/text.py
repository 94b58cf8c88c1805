"""Tables in text. The first lines settle the layout; any later line that departs from it is refused."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice, pairwise
from statistics import mode
from typing import NamedTuple

import numpy as np

from .picking import Request

_HEAD = 200  # lines
_DELIMITERS = "\t;|, "  # a comma may be a decimal mark, and a space mere padding, so they come last
_NUMBER = re.compile(r"[-+]?((\d[\d.,]*|[.,]\d+)(e[-+]?\d+)?|inf(inity)?|nan)|#?n/?a|null", re.IGNORECASE)
_WHOLE = re.compile(r"[-+]?\d+")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_SWAPPED = str.maketrans(",.", ".,")


class Record(NamedTuple):
    line: int
    fields: list[str]

    @property
    def is_comment(self) -> bool:
        return self.fields[0].partition(" ")[0] == "#"

    @property
    def filled(self) -> list[str]:
        """Its fields, without padding or empty ones at the end."""
        fields = [field.strip() for field in self.fields]
        while len(fields) > 1 and not fields[-1]:
            fields.pop()
        return fields


def _is_row(fields: list[str], width: int) -> bool:
    """Whether a line within quotes looks like data, and not like more of a long text."""
    return len(fields) >= width and any(_NUMBER.fullmatch(field.strip()) for field in fields)


def _records(lines: Sequence[str], delimiter: str) -> Iterator[Record]:
    """The lines that are not blank, split."""
    reader, read = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 0
    try:
        for fields in reader:
            if reader.line_num > read + 1 and _is_row(lines[read + 1].split(delimiter), len(fields)):
                raise ValueError(f'line {read + 1} opens a quote (") that takes in the rows below. Close or remove it.')
            read = reader.line_num
            # In a file of one column, pandas writes a missing value as "".
            if any(map(str.strip, fields)) or lines[reader.line_num - 1].strip() == '""':
                yield Record(reader.line_num, fields)
    except csv.Error as error:
        raise ValueError(f"line {read + 1}: {error}. It may open a quote and not close it.") from None


def _body(head: list[Record]) -> list[Record]:
    """Lines that are surely past any title and header."""
    return head[len(head) // 2 :]


def _delimiter(lines: Sequence[str]) -> str:
    sample = list(islice(filter(str.strip, lines), _HEAD))
    sample = [re.sub(r'"[^"]*"', "x", line).strip() for line in sample[len(sample) // 2 :]]
    return next((mark for mark in _DELIMITERS if 2 * sum(mark in line for line in sample) > len(sample)), ",")


def _rises(fields: list[str]) -> bool:
    return all(map(_WHOLE.fullmatch, fields)) and all(int(a) < int(b) for a, b in pairwise(fields))


def _is_numbered_header(record: Record, numeric: set[int], body: list[Record]) -> bool:
    """Whether a first line with numbers in it names the columns, as pandas does with 0, 1, 2, …"""
    fields = [field for j, field in enumerate(record.filled) if j in numeric]
    numbers = [field for field in fields if _NUMBER.fullmatch(field)]
    if not all(map(_WHOLE.fullmatch, numbers)):
        return False
    counts = numbers == [str(j) for j in range(len(numbers))]
    if len(numbers) < len(fields) or not record.filled[0]:
        return counts
    below = [row.fields[j] for row in body if row is not record for j in numeric if j < len(row.fields)]
    stands_out = bool(below) and not any(_WHOLE.fullmatch(field.strip()) for field in below)
    is_unlike_data = len(numbers) > 4 and not _rises(body[-1].filled)
    if counts and (is_unlike_data or (stands_out and len(numbers) != 2)):
        return True
    if (counts and len(numbers) > 1) or (len(numbers) > 2 and _rises(numbers) and stands_out):
        raise ValueError(
            f"line {record.line} ({', '.join(numbers[:4])}) could be a header or data. If it is a header, delete it;"
            " if it is data, put a line of column names above it."
        )
    return False


def _header(head: list[Record], numeric: set[int], width: int) -> tuple[list[str] | None, int]:
    """The names of the columns, if the file gives them, and the first record of data."""

    def has_numbers(record: Record) -> bool:
        return not record.is_comment and any(
            _NUMBER.fullmatch(field) for j, field in enumerate(record.filled) if j in numeric
        )

    start = next((at for at, record in enumerate(head) if has_numbers(record)), min(1, len(head) - 1))
    if not start or len(head[start - 1].filled) != width:
        start += bool(numeric) and _is_numbered_header(head[start], numeric, _body(head))
    if not start:
        return None, 0
    last = head[start - 1]
    names = last.filled
    if last.is_comment and (names[0] != "#" or len(names) != width):  # as numpy.savetxt writes it
        names = list(filter(None, [names[0][1:].strip()])) + names[1:]
        return names if len(names) == width else None, start
    if len(names) == 1 < width:
        return None, start
    if not width <= len(names) <= max(len(record.fields) for record in _body(head)):
        raise ValueError(
            f"line {last.line} has {len(names)} fields, but the rows below it have {width}. If it is a title,"
            " delete it; if it is the header, give it one name per column."
        )
    for record in head[: start - 1]:
        adjoins = record.line + 1 == last.line and any(record.filled)
        # The second may be a row of damaged values. Over one column, only a gap marks the first as a title.
        if len(record.filled) == width and not record.is_comment and (width > 1 or adjoins):
            raise ValueError(f"neither line {record.line} nor line {last.line} holds numbers. Keep one header.")
    return names, start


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
    from pyarrow import ArrowInvalid, BufferReader, csv, float64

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


def delimited(data: bytes, request: Request) -> np.ndarray:
    try:
        lines = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").readlines()
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    delimiter = _delimiter(lines)
    records = _records(lines, delimiter)
    if not (head := list(islice(records, _HEAD))):
        raise ValueError("it is empty.")
    body = [record.filled for record in _body(head)]
    width = mode(map(len, body))
    columns = [[row[j] for row in body if j < len(row) and row[j]] for j in range(width)]
    words = [[field for field in column if not _NUMBER.fullmatch(field)] for column in columns]
    numeric = {j for j, column in enumerate(columns) if column and 2 * len(words[j]) <= len(column)}
    if len(head) == 1 and not numeric:
        raise ValueError("it has one line, and no numbers.")
    header, start = _header(head, numeric, width)
    names = header or [str(j) for j in range(width)]

    text = dict.fromkeys(set(range(len(names))) - numeric, "blanks")
    text |= {j: f"text such as {words[j][0]!r}" for j in text if j < width and columns[j]}
    # Spreadsheets leave empty margins, and pandas and R write row labels under an empty name.
    margins = [j for j in range(width) if not columns[j] and not (header and header[j])]
    chosen = request.columns(names, text, margins + [0] * (names[0] == ""))
    commas = _has_decimal_commas(head[start:], chosen, delimiter)

    values, count, width = np.empty((len(lines), len(chosen))), 0, len(names)
    for record in chain(head[start:], records):
        if len(head) == _HEAD and not margins and record is head[-1]:
            tail = lines[head[-2].line :]
            if rows := _regular(tail, delimiter, width, chosen, commas, values[count:]):
                count += rows
                break
        fields = record.fields
        if record.is_comment and 0 in numeric:
            continue
        if len(fields) < width or any(map(str.strip, chain(fields[width:], (fields[j] for j in margins)))):
            raise ValueError(f"line {record.line} does not have the {width} columns of the others. Remove or mend it.")
        picked = [fields[j] for j in chosen]
        try:
            values[count] = [field.translate(_SWAPPED) for field in picked] if commas else picked
        except ValueError:  # go through it slowly, to name the field
            values[count] = [_number(record, j, names[j], commas) for j in chosen]
        count += 1
    request.refuse_counting(values[:count], names, chosen)
    return values[:count]
