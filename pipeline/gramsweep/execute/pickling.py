"""Pickling what may hold users' own functions."""

import io
import operator
from annotationlib import Format, get_annotations
from types import FunctionType, LazyImportType
from typing import Any

import cloudpickle

from ..errors import InputError, last_line


class _Pickler(cloudpickle.Pickler):
    """cloudpickle fails on a lazy import, and on an annotation that names what only type checkers import."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, LazyImportType):
            try:
                return operator.getitem, ([value.resolve()], 0)
            except ImportError as error:
                cause = f"your function has a lazy import that fails, so it cannot go to workers: {last_line(error)}"
                raise InputError(f"{cause}. Import that inside the function.") from None
        if isinstance(value, FunctionType):
            try:
                get_annotations(value)
            except Exception:
                value.__annotations__ = get_annotations(value, format=Format.STRING)
        return super().reducer_override(value)


def pickled(value: Any) -> bytes:
    _Pickler(file := io.BytesIO()).dump(value)
    return file.getvalue()
