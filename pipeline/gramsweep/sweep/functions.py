"""Users' own functions: importing them, and the digests by which a store knows them."""

import ast
import dis
import gc
import hashlib
import inspect
import logging
import os
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from types import CodeType, FunctionType, LazyImportType, MethodType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from ..errors import InputError, last_line

_INSTALLED = (*map(sysconfig.get_path, ("stdlib", "purelib", "platlib")), str(Path(__file__).parents[1]) + os.sep)


def imported(name: str | Callable[..., Any], what: str) -> Callable[..., Any]:
    """Import "module:function" as `python -c` would, and arrange for its code to travel to the workers."""
    here = str(Path.cwd())
    if isinstance(name, str):
        if here not in sys.path:
            sys.path.append(here)
        try:
            function = resolve_name(name)
        except Exception as error:  # importing runs the user's code, which may raise anything
            raise InputError(f"cannot import {what} {name!r}: {last_line(error)}") from None
        if not callable(function):
            raise InputError(f"{what} {name!r} is not a function.")
        module = sys.modules[name.partition(":")[0]]
    else:
        function, module = name, inspect.getmodule(name) or sys.modules["__main__"]
    if Path(getattr(module, "__file__", None) or "/").parent == Path(here) and module.__name__ != "__main__":
        cloudpickle.register_pickle_by_value(module)
    return function


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _instructions(code: CodeType) -> list[Any]:
    """What code does, whatever lines and file it came from."""
    return [
        (part.co_code, part.co_names, [_plain(value) for value in part.co_consts if not isinstance(value, CodeType)])
        for part in _nested(code)
    ]


def _plain(value: Any) -> str:
    return repr(sorted(map(repr, value)) if isinstance(value, set | frozenset) else value)


def _syntax(code: CodeType) -> str:
    """A function's syntax tree as text, without name, docstring, types or layout; or, with no source, its bytecode.

    The file may have been edited since it was imported, so the source counts only if it compiles to this very code.
    """
    try:
        tree = ast.parse("".join(inspect.findsource(code)[0]))
        compiled = compile(tree, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except OSError, SyntaxError:
        return repr(_instructions(code))
    if any(_is_same(part, code) for part in _nested(compiled)):
        for node in reversed(list(ast.walk(tree))):  # the innermost first
            if isinstance(node, ast.Lambda | ast.FunctionDef) and _is_source(node, code):
                body: list[Any] = (
                    node.body[bool(ast.get_docstring(node)) :] if isinstance(node, ast.FunctionDef) else [node.body]
                )
                for argument in (part for part in ast.walk(node) if isinstance(part, ast.arg)):
                    argument.annotation = None
                return "\n".join(map(ast.unparse, [node.args, *body]))
    return repr(_instructions(code))


def _is_same(first: CodeType, second: CodeType) -> bool:
    return first.co_firstlineno == second.co_firstlineno and _instructions(first) == _instructions(second)


def _is_source(node: ast.Lambda | ast.FunctionDef, code: CodeType) -> bool:
    if isinstance(node, ast.FunctionDef):
        first = min([node.lineno, *(part.lineno for part in node.decorator_list)])
        return (node.name, first) == (code.co_name, code.co_firstlineno)
    # A line may hold several lambdas, but each one's instructions lie within its own body.
    start, end = (node.body.lineno, node.body.col_offset), (node.body.end_lineno or 0, node.body.end_col_offset or 0)
    spans = [((top or 0, left or 0), (bottom or 0, right)) for top, bottom, left, right in code.co_positions() if right]
    is_inside = bool(spans) and all(start <= first and last <= end for first, last in spans)
    return (code.co_name, code.co_firstlineno) == ("<lambda>", node.lineno) and is_inside


def _is_installed(value: Any) -> bool:
    """Whether a module, function or class is a library's. Its name then stands for it."""
    module = value if isinstance(value, ModuleType) else sys.modules.get(getattr(value, "__module__", None) or "")
    if module is None or module.__name__ == "__main__":
        return False
    place = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), _INSTALLED[0])
    return place.startswith(_INSTALLED)


def _lies_with_the_user(module: str) -> bool:
    """Whether a module, which need not have been imported, lies outside the installed libraries."""
    found = find_spec(module.partition(".")[0])
    if found is None:
        return False
    places = [found.origin] if found.has_location else found.submodule_search_locations or []
    return not all(str(place).startswith(_INSTALLED) for place in places)


def _imported_inside(function: FunctionType, steps: list[dis.Instruction]) -> Iterator[ModuleType]:
    """The user's modules that a function imports as it runs. Libraries, which may be slow to import, are left."""
    for level, names, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            with suppress(ImportError, ValueError):  # it may be optional, or `__main__`
                if level.argval or _lies_with_the_user(step.argval):
                    yield __import__(step.argval, function.__globals__, None, names.argval or (), level.argval)


def _resolved(value: Any) -> Any:
    """A module's dictionary holds a stand-in for each lazy import that has not been used yet."""
    with suppress(ImportError):  # it may be optional
        return value.resolve() if isinstance(value, LazyImportType) else value
    return None


def _outer_values(function: FunctionType) -> dict[str, Any]:
    """The globals that a function reads, and what it may take from the user's other modules."""
    codes = list(_nested(function.__code__))
    steps = [step for code in codes for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    loaded = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    read = {name: _resolved(function.__globals__[name]) for name in sorted(loaded & function.__globals__.keys())}
    names = sorted({name for code in codes for name in code.co_names})
    modules = [*filter(_is_own_module, read.values()), *_imported_inside(function, steps)]
    for module in modules:  # which grows by their submodules
        taken = {f"{module.__name__}.{name}": _resolved(vars(module)[name]) for name in names if name in vars(module)}
        modules += [part for part in taken.values() if _is_own_module(part) and part not in modules]
        read |= taken
    return read


def _is_own_module(value: Any) -> bool:
    return isinstance(value, ModuleType) and not _is_installed(value)


def _described(value: Any, homes: set[str], seen: tuple[int, ...] = ()) -> Any:
    """A value in plain terms. A function is its syntax, with its defaults and every outer value that it reads.

    The modules in `homes` count as the user's even if they are installed.
    """
    if id(value) in seen:
        return seen.index(id(value))
    describe = partial(_described, homes=homes, seen=(*seen, id(value)))
    if isinstance(value, FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        if _is_installed(value) and value.__module__ not in homes:
            return value.__qualname__, [describe(cell) for cell in cells if callable(cell) or np.isscalar(cell)]
        return _syntax(value.__code__), describe(
            [value.__defaults__, value.__kwdefaults__, cells, _outer_values(value)]
        )
    if isinstance(value, partial):
        return describe([value.func, value.args, value.keywords])
    if isinstance(value, MethodType):
        return describe([value.__func__, value.__self__])
    if isinstance(value, np.ndarray) and value.dtype != object:
        return value.shape, value.dtype.str, hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if isinstance(value, dict):
        return [(describe(key), describe(item)) for key, item in value.items()]
    if isinstance(value, type) and not _is_installed(value):
        own = {name: part for name, part in vars(value).items() if callable(part) or not name.startswith("_")}
        return describe([value.__bases__, own])
    if hasattr(value, "py_func"):  # compiled by numba
        return describe(value.py_func)
    if isinstance(value, np.ufunc):  # which shows a function that it was made from in no other way
        return value.__name__, describe(list(filter(callable, gc.get_referents(value))))
    if value is np.random.mtrand._rand:  # SciPy's distributions hold NumPy's global stream, which each process seeds
        return "the global stream"
    if isinstance(value, logging.Logger):
        return value.name
    is_wrapper = _is_installed(type(value)) and hasattr(value, "__wrapped__")
    if isinstance(value, ModuleType | type) or inspect.isroutine(value) or is_wrapper:
        return getattr(value, "__name__", ""), describe(getattr(value, "__wrapped__", None))
    if value is None or np.isscalar(value) or isinstance(value, set | frozenset):
        return _plain(value)
    return describe([type(value), getattr(value, "__dict__", None) or _state(value)])


def _state(value: Any) -> str:
    """Of an object without attributes to read."""
    try:
        return hashlib.sha256(cloudpickle.dumps(value)).hexdigest()
    except Exception:  # a lock, a file or the like, which holds no numbers
        return ""


def digest(*functions: Callable[..., Any]) -> str:
    """Changes when the functions' code does, or a value that they read; but not with comments or layout."""
    homes = {function.__module__ for function in functions if isinstance(function, FunctionType)}
    return hashlib.sha256(repr(_described(functions, homes)).encode()).hexdigest()[:32]
