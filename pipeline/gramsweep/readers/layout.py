"""The layout of a table in text, as its first lines show it: the delimiter, the header and what each column holds."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from statistics import mode
from typing import NamedTuple, NoReturn

from .fields import LIST, NUMBER, WHOLE, is_printed_array

_HEAD = 200  # lines
_DELIMITERS = "\t;|, "  # a comma may be a decimal mark, and a space mere padding, so they come last
_OPEN_ARRAY = re.compile(r'"[\w.(]*\[[\s\[]*[-+]?\.?\d[^"]*$')


class Record(NamedTuple):
    line: int
    fields: list[str]
    is_quoted: bool  # whether its first field is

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


class Layout(NamedTuple):
    delimiter: str
    names: list[str]
    numeric: set[int]  # the columns of numbers
    lists: set[int]  # those of lists of numbers, in brackets
    margins: list[int]  # those with neither a name nor values, which spreadsheets leave
    rows: list[Record]  # the first rows of data
    rest: Iterator[Record]  # and all that follow
    counts: Record | None  # a line above the rows that says how many there are


def layout_of(lines: Sequence[str]) -> Layout:
    delimiter = _delimiter(lines)
    if delimiter in " \t":
        lines = [_with_quote_as_word(line, delimiter) for line in lines]
    records = _records(lines, delimiter)
    if not (head := list(islice(records, _HEAD))):
        raise ValueError("it is empty.")
    body = [record.filled for record in _body(head)]
    width = mode(map(len, body))
    columns = [[row[j] for row in body if j < len(row) and row[j]] for j in range(width)]
    numeric = {j for j, column in enumerate(columns) if _is_mostly(NUMBER, column)}
    lists = {j for j, column in enumerate(columns) if j not in numeric and _is_mostly(LIST, column)}
    if len(head) == 1 and not numeric:
        raise ValueError("it has one line, and no numbers.")

    counts = _counts(head, numeric, width)
    head = [record for record in head if record is not counts]
    header, start = _header(head, numeric, lists, width)
    margins = [j for j in range(width) if not columns[j] and not (header and header[j])]
    names = header or [str(j) for j in range(width)]
    return Layout(delimiter, names, numeric, lists, margins, head[start:], records, counts)


def _is_mostly(kind: re.Pattern[str], fields: list[str]) -> bool:
    return bool(fields) and 2 * len(list(filter(kind.fullmatch, fields))) >= len(fields)


def _with_quote_as_word(line: str, delimiter: str) -> str:
    """Among word vectors, as in GloVe, a lone quote before the numbers is a word. Quote it properly."""
    if line.startswith('"') and line.count('"') == 1:
        word, _, rest = line.partition(delimiter)
        if (fields := rest.split()) and all(map(NUMBER.fullmatch, fields)) and not NUMBER.fullmatch(word[1:]):
            return f'""{word}"{delimiter}{rest}'
    return line


def _is_row(fields: list[str], width: int) -> bool:
    """Whether a line within quotes looks like data, and not like more of a long text."""
    return len(fields) >= width and any(NUMBER.fullmatch(field.strip()) for field in fields)


def _takes_in_rows(first: str, second: str, delimiter: str, width: int) -> bool:
    """Whether a quote that runs on from the first line into the second is a stray one."""
    # A text may well end on the second line, and the numbers of its own row follow it.
    ends_text = second.partition('"')[2].startswith(delimiter) and not _is_row(first.split(delimiter), width)
    return not ends_text and _is_row(second.split(delimiter), width)


def _records(lines: Sequence[str], delimiter: str) -> Iterator[Record]:
    """The lines that are not blank, split."""
    reader, read = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 0
    try:
        for fields in reader:
            runs_on = reader.line_num > read + 1 and not all(is_printed_array(f) for f in fields if "\n" in f)
            if runs_on and _takes_in_rows(lines[read], lines[read + 1], delimiter, len(fields)):
                raise ValueError(f'line {read + 1} opens a quote (") that takes in the rows below. Close or remove it.')
            read = reader.line_num
            # In a file of one column, pandas writes a missing value as "".
            if any(map(str.strip, fields)) or lines[reader.line_num - 1].strip() == '""':
                yield Record(reader.line_num, fields, lines[reader.line_num - 1].startswith('"'))
    except csv.Error as error:
        raise ValueError(f"line {read + 1}: {error}. It may open a quote and not close it.") from None


def fields_of(line: str, delimiter: str) -> list[str]:
    """One line by itself, split."""
    return next((record.fields for record in _records([line], delimiter)), [])


def all_rows(lines: Sequence[str], layout: Layout) -> list[list[str]]:
    """Every row, split afresh."""
    return [record.fields for record in _records(lines, layout.delimiter) if record.line >= layout.rows[0].line]


def _unwrapped(lines: Sequence[str]) -> Iterator[str]:
    """The lines, but with each quoted array that NumPy wrapped cut down to its first and last, as one line."""
    remaining = iter(lines)
    for line in remaining:
        while line.count('"') % 2 and _OPEN_ARRAY.search(line):
            if (end := next((later for later in remaining if '"' in later), None)) is None:
                break
            line += end
        yield line


def _body(head: list[Record]) -> list[Record]:
    """Lines that are surely past any title and header."""
    return head[len(head) // 2 :]


def _delimiter(lines: Sequence[str]) -> str:
    sample = list(islice(filter(str.strip, _unwrapped(lines)), _HEAD))
    sample = [re.sub(r'"[^"]*"', "x", line).strip() for line in sample[len(sample) // 2 :]]
    return next((mark for mark in _DELIMITERS if 2 * sum(mark in line for line in sample) > len(sample)), ",")


def _counts(head: list[Record], numeric: set[int], width: int) -> Record | None:
    """The line on which word2vec and scikit-learn give the numbers of rows and of features, if there is one."""
    first = next((record for record in head if _holds(NUMBER, record, numeric)), None)
    if first is None or len(fields := first.filled) < 2 or not all(map(str.isdecimal, fields[:2])):
        return None
    # Class names may follow the counts. Beside the features, the rows may have a word or a class.
    is_short_of_numbers = any(j >= 2 for j in numeric) and not any(map(NUMBER.fullmatch, fields[2:]))
    return first if is_short_of_numbers and int(fields[1]) in (width - 1, width) else None


def _holds(kind: re.Pattern[str], record: Record, columns: set[int]) -> bool:
    return not record.is_comment and any(kind.fullmatch(field) for j, field in enumerate(record.filled) if j in columns)


def _rises(fields: list[str]) -> bool:
    return all(map(WHOLE.fullmatch, fields)) and all(int(a) < int(b) for a, b in pairwise(fields))


def _is_numbered_header(record: Record, numeric: set[int], body: list[Record]) -> bool:
    """Whether a first line with numbers in it names the columns, as pandas does with 0, 1, 2, …"""
    fields = [field for j, field in enumerate(record.filled) if j in numeric]
    numbers = [field for field in fields if NUMBER.fullmatch(field)]
    if not all(map(WHOLE.fullmatch, numbers)):
        return False
    counts = numbers == [str(j) for j in range(len(numbers))]
    if len(numbers) < len(fields) or not record.filled[0]:
        # A key could pass over the words, and the header would then be read as a row.
        if not counts and any(field[:1].isalpha() and not NUMBER.fullmatch(field) for field in fields):
            _refuse_first_line(record, fields)
        return counts
    below = [row.fields[j] for row in body if row is not record for j in numeric if j < len(row.fields)]
    stands_out = bool(below) and not any(WHOLE.fullmatch(field.strip()) for field in below)
    is_unlike_data = len(numbers) > 4 and not _rises(body[-1].filled)
    if counts and (is_unlike_data or (stands_out and len(numbers) != 2)):
        return True
    if (counts and len(numbers) > 1) or (len(numbers) > 2 and _rises(numbers) and stands_out):
        _refuse_first_line(record, numbers)
    return False


def _refuse_first_line(record: Record, fields: list[str]) -> NoReturn:
    raise ValueError(
        f"line {record.line} ({', '.join(fields[:4])}) could be a header or data. If it is a header, delete it;"
        " if it is data, put a line of column names above it."
    )


def _has_row_labels(rows: list[Record], is_numeric: bool) -> bool:
    """Whether the first column could be R's row labels, to which write.table gives no place in the header."""
    labels = [row.fields[0].strip() for row in rows]
    if not is_numeric or all(row.is_quoted and WHOLE.fullmatch(row.fields[0]) for row in rows):
        return len(set(labels)) == len(labels)
    return labels == [str(number + 1) for number in range(len(labels))]


def _header(head: list[Record], numeric: set[int], lists: set[int], width: int) -> tuple[list[str] | None, int]:
    """The names of the columns, if the file gives them, and the first record of data."""
    data = (at for at, record in enumerate(head) if _holds(NUMBER, record, numeric) or _holds(LIST, record, lists))
    start = next(data, min(1, len(head) - 1))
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
    if len(names) == width - 1 and _has_row_labels(head[start:], 0 in numeric):
        names = ["", *names]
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
