"""Arithmetic that users write, such as "ratio * m / d". Python's parser reads it, and nothing is passed to `eval`.

Every number is a float64, so no expression takes long: 9**9**9 is simply infinite.
"""

import ast
import keyword
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from .errors import InputError, unknown

LONGEST = 200  # characters
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.UAdd: np.positive,
    ast.USub: np.negative,
}
_FUNCTIONS: dict[str, np.ufunc] = {
    **{name: getattr(np, name) for name in ("sqrt", "exp", "log", "log2", "log10", "floor", "ceil", "abs")},
    **{"min": np.minimum, "max": np.maximum},
}


def _names_in(node: ast.expr) -> list[str]:
    """Those that it reads. Anything but arithmetic is refused."""
    match node:
        case ast.Constant(value) if type(value) in (int, float):
            return []
        case ast.Name(name):
            return [name]
        case ast.UnaryOp(operator, operand) if type(operator) in _OPERATORS:
            return _names_in(operand)
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            return _names_in(left) + _names_in(right)
        case ast.BinOp(op=ast.BitXor()):
            raise InputError("write a power with **, as in d**2.")
        case ast.Call(ast.Name(name), arguments, keywords=[]):
            if name not in _FUNCTIONS:
                raise InputError(unknown("function", name, _FUNCTIONS))
            if len(arguments) != _FUNCTIONS[name].nin:
                raise InputError(f"{name} takes {'one argument' if _FUNCTIONS[name].nin == 1 else 'two arguments'}.")
            return [found for argument in arguments for found in _names_in(argument)]
    raise InputError(f"only numbers, names, + - * / // % ** and the functions {', '.join(_FUNCTIONS)} may be used.")


@lru_cache(maxsize=256)
def _parsed(text: str) -> ast.expr:
    if len(text) > LONGEST:
        raise InputError(f"an expression may have {LONGEST} characters, and this one has {len(text):,}.")
    try:
        tree = ast.parse(" ".join(text.split()), mode="eval").body
        _names_in(tree)
    except InputError as error:
        raise InputError(f"in {text!r}, {error}") from None
    except SyntaxError, ValueError:
        for word in filter(keyword.iskeyword, re.findall(r"\w+", text)):
            raise InputError(f"in {text!r}, {word!r} is a word of Python's own. Give that key another name.") from None
        raise InputError(f'{text!r} is not arithmetic. Write it as in Python, such as "2 * d**2".') from None
    return tree


def names(text: str) -> list[str]:
    """The names that an expression reads, each once.

    >>> names("ratio * m / sqrt(m)")
    ['ratio', 'm']
    """
    return list(dict.fromkeys(_names_in(_parsed(text))))


def is_same(first: str, second: str) -> bool:
    """Whether two expressions differ only in spaces, needless brackets and the way that numbers are written."""

    def plain(text: str) -> list[Any]:
        nodes = ast.walk(_parsed(text))
        return [(type(node), getattr(node, "id", None), getattr(node, "value", None)) for node in nodes]

    return plain(first) == plain(second)


def evaluate(text: str, values: Mapping[str, Any]) -> Any:
    """An expression's value, given a number, an array or a DataArray for each of its names. It may be NaN or infinite.

    >>> evaluate("d**2 / 2", {"d": np.array([3, 4])})
    array([4.5, 8. ])
    """

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Name(name):
                return np.multiply(values[name], 1.0)
            case ast.UnaryOp(operator, operand):
                return _OPERATORS[type(operator)](value(operand))
            case ast.BinOp(left, operator, right):
                return _OPERATORS[type(operator)](value(left), value(right))
            case ast.Call(ast.Name(name), arguments):
                return _FUNCTIONS[name](*map(value, arguments))
        return np.float64(ast.literal_eval(node))

    with np.errstate(all="ignore"):
        return value(_parsed(text))


def rounded(values: Any) -> Any:
    """To whole numbers, half up. A half that rounding has put just below itself counts as a half.

    >>> rounded(np.array([0.5, 2.5, 0.7 * 45]))
    array([ 1.,  3., 32.])
    """
    return np.floor(values + 0.5 + 1e-14 * np.abs(values))
