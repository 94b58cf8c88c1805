"""The error that users can mend, and help with wording it."""

from collections.abc import Iterable
from difflib import get_close_matches

# What people call things elsewhere, where the nearest spelling would mislead.
_SYNONYMS = {
    "normal": "gaussian",
    "nngp": "last",
    "conjugate": "last",
    "width": "n",
    "layers": "depth",
    "swish": "silu",
}


class InputError(ValueError):
    """A sweep, file, array or store cannot be used; the message says why and what to do."""


class TooLarge(InputError):
    """A cell does not fit the workers."""


def last_line(error: BaseException) -> str:
    """That of its traceback."""
    return f"{type(error).__name__}: {error}"


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """Word the refusal of a name, with the nearest right one or else all of them."""
    known = list(known)
    synonym = _SYNONYMS.get(name.lower())
    nearest = [synonym] if synonym in known else get_close_matches(name, known, n=1)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(known)}."
    return f"unknown {kind} {name!r}. {hint}"
