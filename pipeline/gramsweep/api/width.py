"""The width at which fresh weights bring lambda_min to half its limit, found by drawing them."""

import math
from bisect import bisect_left
from collections.abc import Callable
from statistics import median_low
from typing import NamedTuple

import numpy as np

from ..laws.law import Size
from ..model.model import Model
from ..schedule.costs import counting_seconds, factorisation_seconds

_STEPS_PER_DOUBLING = 4
_SECONDS = 3.0  # of the planner's, for drawing and counting the widest network
_LEAST_REACH = 1 << 14


def candidates(m: int, d: int, model: Model) -> list[int]:
    """The widths to try: from the least that could give full rank to the most that is quick, in steps of 19%."""
    least = bisect_left(range(m + 1), m, 1, key=lambda n: model.parameters(d, n))
    if model.is_papers:
        each = counting_seconds("cpu", Size(d, m, _LEAST_REACH, model)) / _LEAST_REACH + 2e-8 * d
        most = max(_SECONDS / each, _LEAST_REACH, 4 * least)
    else:
        quick = bisect_left(
            range(10**9), _SECONDS, 1, key=lambda n: counting_seconds("cpu", Size(d, m, n, model)) + 2e-8 * d * n
        )
        most = max(quick, 1.2 * least)
    powers = np.arange(int(_STEPS_PER_DOUBLING * math.log2(most)) + 1) / _STEPS_PER_DOUBLING
    return [n for n in np.unique(np.round(2**powers).astype(int)).tolist() if n >= least]


def crossing(passes: Callable[[int], bool], count: int, start: int, stride: int) -> int:
    """A place that passes while the one before does not, found by strides from `start`; `count` if the last fails."""
    low, high, at = -1, count, start  # low fails and high passes
    while low < at < high:
        if passes(at):
            high, at = at, max(at - stride, 0)
        else:
            low, at = at, min(at + stride, count - 1)
        stride = min(2 * stride, 2 * _STEPS_PER_DOUBLING)
    return bisect_left(range(count), True, low + 1, high, key=passes)


class WidthSearch(NamedTuple):
    crossings: np.ndarray  # for each draw of weights, the width at which it reaches the goal; NaN if none does
    widest: float  # that was open to the search; NaN if none ran


def seconds(size: Size, trials: int) -> float:
    """Roughly what a search takes. The first draw tries about five widths and the others two, half by factoring."""
    typical = size._replace(n=min(candidates(size.m, size.d, size.model)[-1] // 4, 20 * size.m))
    each = counting_seconds("cpu", typical) + factorisation_seconds(size) / 2
    return (3 + 2 * trials) * each if trials else 0.0


def search(reaches: Callable[[int, int, int], bool], size: Size, goal: float, trials: int) -> WidthSearch:
    """Find where `reaches(trial, n, widest)` comes to hold of a goal. One of 0 is not looked for."""
    found = np.full(trials, math.nan)
    if not trials or not goal:
        return WidthSearch(found, math.nan)
    widths = candidates(size.m, size.d, size.model)
    start, stride, ends = 0, 2 * _STEPS_PER_DOUBLING, []
    for trial in range(trials):

        def passes(at: int, trial: int = trial) -> bool:
            return reaches(trial, widths[at], widths[-1])

        at = crossing(passes, len(widths), start, stride)
        if at < len(widths):
            found[trial] = widths[at]
        # Draws differ little, so the next starts where most ended. After a width that passes, one that fails is cheap.
        ends.append(min(at, len(widths) - 1))
        start, stride = median_low(ends), 1
    return WidthSearch(found, widths[-1])
