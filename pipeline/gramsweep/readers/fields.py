"""What one field of a table holds, judged by its text."""

import re
from collections.abc import Iterable

NUMBER = re.compile(r"[-+]?((\d[\d.,]*|[.,]\d+)(e[-+]?\d+)?|inf(inity)?|nan)|#?n/?a|null", re.IGNORECASE)
WHOLE = re.compile(r"[-+]?\d+")
LIST = re.compile(r"\[\s*[-+]?\.?\d[^][]*\]")

_MISSING = re.compile(r"\W*|#?n/?a|nan|null|none|<na>", re.IGNORECASE)
_DATE_OR_TIME = re.compile(r"\d+[-/]\d+[-/]\d+|\d+:\d\d")
_DRESSED_NUMBER = re.compile(
    r"""[^a-z]*\d([ed][-+]?\d+)?\D{0,6}  # with signs or a unit: $3, 5%, 1.5D+03, 12 kg
      | \D{1,4}\d+[.,]\d+                # USD 3.20
      | [\w.]+\([-+]?\d.*\)              # np.float64(0.5)
      | true | false""",
    re.IGNORECASE | re.VERBOSE,
)
_NAME = re.compile(
    r""".*\d\.[a-z]{2,5}           # 0000.jpg
      | \w*\d_[a-z_]+             # 1000_at
      | (v|ver|rev)[. ]?\d[\d.]*  # v1.0
      | [a-z]+_\d[\d.]*           # NM_000014.4""",
    re.IGNORECASE | re.VERBOSE,
)
_BRACKETED = re.compile(r"[\w.(]*[\[(].*[\])]", re.DOTALL)
_WRAPPING = re.compile(r"\b\w+=(\([^()]*\)|[^,)]*)|\b[a-z][\w.]*\(|\.\.\.|[][(),;…]", re.IGNORECASE)


def is_printed_array(field: str) -> bool:
    """Whether it is a list in any of Python's spellings, such as `[np.float64(0.1), …]` or `tensor([0.1, …])`."""
    if not ("[" in field or "," in field) or not _BRACKETED.fullmatch(field):
        return False
    items = _WRAPPING.sub(" ", field).split()
    return bool(items) and all(map(NUMBER.fullmatch, items))


def are_mostly_numbers(fields: Iterable[str]) -> bool:
    """Whether a column is a feature that was saved badly, and so must not be left out like a column of names."""
    given = [field for field in fields if not _MISSING.fullmatch(field)]
    return 2 * sum(map(_holds_numbers, given)) > len(given)


def _holds_numbers(field: str) -> bool:
    if LIST.fullmatch(field) or is_printed_array(field):
        return True
    return bool(_DRESSED_NUMBER.fullmatch(field)) and not (_DATE_OR_TIME.match(field) or _NAME.fullmatch(field))
