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


def are_mostly_numbers(fields: Iterable[str]) -> bool:
    """Whether a column is a feature that was saved badly, and so must not be left out like a column of names."""
    given = [field for field in fields if not _MISSING.fullmatch(field)]
    numbers = [f for f in given if LIST.fullmatch(f) or (_DRESSED_NUMBER.fullmatch(f) and not _DATE_OR_TIME.match(f))]
    return 2 * len(numbers) > len(given)
