"""Quantised tensors, whose numbers are codes that mean nothing without their scales.

Libraries apply scales in different ways (by row or by block, times or divided by), and a file does not say which.
So such tensors are refused.
"""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ..errors import InputError

# A word starts after a separator, or at a capital, as in `weightScale`.
_SCALE = re.compile(
    r"((?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))(?i:(scales?|zero_?points?|zp|q?zeros|a(bs)?max|scb)(?![a-z]))"
)
_INPUTS = re.compile(r"((train|test|val)_)?(x|images?|imgs?|pixels|inputs?|data)(_(train|test|val))?", re.IGNORECASE)
_TYPE_OF_CODES = re.compile(r"int\d|float[468]_")  # as NumPy, ml_dtypes and torch all spell them
_WEIGHT = re.compile(r"(weight|kernel)$")


def refuse_quantised(tensors: Mapping[str, Any], name: str) -> None:
    """Refuse tensors of which any has scales or zero points beside it. `name` is for the message.

    Give NumPy's arrays or torch's tensors in the types that they were saved in: widening hides float8.
    """
    scales = [key for key in tensors if _SCALE.search(key)]
    for key, tensor in tensors.items():
        _refuse(key, tensor, scales, tensors, name)


def refuse_one_quantised(key: str, tensor: Any, shapes: Mapping[str, Sequence[int]], name: str) -> None:
    """The same for one tensor, given the shapes of all that were saved with it."""
    scales = [other for other in shapes if _SCALE.search(other)]
    # Pixels are often saved with the one number to divide them by. They are the images, with it or without.
    are_pixels = tensor.dtype == "uint8" and _INPUTS.fullmatch(key)
    if not (are_pixels and scales == ["scale"] and math.prod(shapes["scale"]) == 1):
        _refuse(key, tensor, scales, shapes, name)


def _refuse(key: str, tensor: Any, scales: list[str], keys: Collection[str], name: str) -> None:
    is_matrix = getattr(tensor, "ndim", 0) > 1
    holds_codes = is_matrix and _TYPE_OF_CODES.search(str(getattr(tensor.dtype, "name", tensor.dtype)))
    if holds_codes:
        own = [scale for scale in scales if _is_named_after(scale, key) or _is_of_same_layer(scale, key, keys)]
    else:  # they may be widened codes, but a bare `scale` beside floats is innocent, as in Flax's LayerNorm
        own = [scale for scale in scales if is_matrix and _WEIGHT.search(key) and _is_named_after(scale, key)]
        own = [scale for scale in own if not scale.endswith("amax")]  # calibration leaves it beside the true weights
    if own:
        raise InputError(
            f"{key!r} of {name} is quantised: its numbers mean nothing without {', '.join(map(repr, own))}."
            " Dequantise it with the library that made it, and save the floats without their scales."
        )


def _is_named_after(scale: str, key: str) -> bool:
    """As `fc.weight_scale` or `scales/fc.weight` is after `fc.weight`."""
    before, found, after = scale.partition(key)
    if not found or not _SCALE.search(before + after):
        return False
    if after:
        return not before and (after[0] in "._/" or after[0].isupper())
    return bool(_SCALE.fullmatch(before[:-1]))


def _is_of_same_layer(scale: str, key: str, keys: Collection[str]) -> bool:
    """As `fc.scales` is with `fc.qweight`, unless it is named after another tensor."""
    layer = _layer(key)
    if scale == key or _layer(scale) != layer or not _SCALE.search(scale.removeprefix(layer)):
        return False
    return not any(_is_named_after(scale, other) for other in keys)


def _layer(key: str) -> str:
    key = key.replace("_packed_params.", "")  # torch keeps the codes a level below their scale
    return key[: max(key.rfind("."), key.rfind("/")) + 1]
