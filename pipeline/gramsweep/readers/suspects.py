"""Columns of numbers that may not be features: indices, targets and classes. None is read unless it is asked for."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

_LIKE_AN_INDEX = re.compile(r"(?i:#|index|idx|id|row|no\.?|level_\d|row_?(num|no).*|.*[ _](id|index|idx))|.*[a-z]I[dD]")
_LIKE_A_TARGET = re.compile(r"labels?|targets?|class", re.IGNORECASE)
_MOST_CLASSES = 100
_SAMPLE = 256  # rows, which is enough to say what most of a table holds


def suspects(values: np.ndarray, names: Mapping[int, str]) -> dict[int, str]:
    """What is doubtful about each such column of `values`. `names` has only the columns that are not part of a list."""
    found = {at: doubt for at, name in names.items() if (doubt := by_name(name))}
    for at in _counting(values):
        if at in names:
            found.setdefault(at, "looks like an index, as it gives each row a whole number of its own")
    # A table with no header has numbers for names, and so has one with pandas' header 0, 1, 2, …
    if all(name.isdigit() for name in names.values()):
        for at in _classes(values, [at for at in range(values.shape[1]) if at not in found]):
            if at in names:
                found[at] = "looks like classes, as it has no name and holds a few whole numbers, unlike the others"
    return found


def by_name(name: str) -> str | None:
    """The doubt that a column's name raises, if any."""
    if _LIKE_AN_INDEX.fullmatch(name):
        return "looks like an index, by its name"
    return "looks like a target, by its name" if _LIKE_A_TARGET.fullmatch(name) else None


def _is_whole(values: np.ndarray) -> np.ndarray:
    return values == np.round(values)


def _counting(values: np.ndarray) -> list[int]:
    """The columns whose values number the rows."""
    head = values[:64].astype(float)
    if len(values) <= 2 or not np.isfinite(head).all():  # which is refused later
        return []
    whole, found = _is_whole(head).all(axis=0), []
    for at in np.flatnonzero(whole & (np.diff(np.sort(head, axis=0), axis=0) > 0).all(axis=0)).tolist():
        column = values[:, at].astype(float)
        steps = np.diff(np.sort(column))
        # Labels that were filtered or shuffled no longer count, but stay distinct and come first.
        leads = at == 0 and len(values) > 4 and (whole.sum() == 1 or len(values) > 64)
        counts = (np.diff(column) == 1).all() or (len(values) > 9 and (steps == 1).all())
        if counts or (leads and steps.all()):
            found.append(at)
    return found


def _classes(values: np.ndarray, columns: Sequence[int]) -> list[int]:
    """Of the first and last of these columns, those that hold a few whole numbers, unlike the others."""
    neighbours = {columns[0]: columns[1], columns[-1]: columns[-2]} if len(columns) > 1 else {}
    ends = [at for at in neighbours if _has_few_whole_numbers(values[:, at].astype(float))]
    if not ends:
        return []
    # Evenly spaced rows could fall in step with classes that take turns, so the sample is drawn, repeatably.
    sample = values[np.random.default_rng(0).permutation(len(values))[:_SAMPLE]].astype(float)
    found = []
    for at in ends:
        # Classes at one end would make an honest column at the other look narrow.
        others = sample[:, [j for j in columns if j not in ends] or [neighbours[at]]]
        column, neighbour = values[:, at].astype(float), values[:, neighbours[at]].astype(float)
        is_finite = np.isfinite(others).all() and np.isfinite(neighbour).all()
        if is_finite and _stands_out(column, sample[:, at], neighbour, others):
            found.append(at)
    return found


def _has_few_whole_numbers(column: np.ndarray) -> bool:
    return bool(np.isfinite(column).all() and _is_whole(column).all() and 2 <= len(np.unique(column)) <= _MOST_CLASSES)


def _stands_out(column: np.ndarray, sampled: np.ndarray, neighbour: np.ndarray, others: np.ndarray) -> bool:
    """Whether whole numbers differ in range or spread from the others. `sampled` has the same rows as `others`."""
    low, high = others.min(), others.max()
    if not _is_whole(others).all():
        darkest = 0 if low >= 0 else -1  # pixels are scaled to [0, 1] or to [-1, 1]
        are_scaled_pixels = min(low, column.min()) >= darkest and max(high, column.max()) <= 1
        return not (are_scaled_pixels and _is_corner(column, neighbour, others))
    if _is_corner(column, neighbour, others) or _are_alike(column, neighbour):
        return False
    span = high - low
    is_outside = sampled.min() < low - span / 2 or sampled.max() > high + span / 2
    # A few values drawn from a wide range may lie close by chance, but then they seldom repeat.
    repeats = 2 * len(np.unique(column)) <= len(column)
    return bool(is_outside or np.ptp(column) < span * (2 / 3 if repeats else 1 / 10))


def _is_corner(column: np.ndarray, neighbour: np.ndarray, others: np.ndarray) -> bool:
    """Whether it is like a picture's corner, which is nearly always background, and hardly less so than the next."""
    shades, counts = np.unique(others, return_counts=True)
    background = shades[counts.argmax()]
    lit, lit_next = np.count_nonzero(column != background), np.count_nonzero(neighbour != background)
    return bool(counts.max() > others.size / 5 and lit <= len(column) / 4 and lit <= 2 * lit_next + 2)


def _are_alike(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether two columns' ranges overlap, and their ranges and spreads each differ by less than a factor of 2."""
    sizes = [(np.ptp(column), np.abs(column - np.median(column)).mean()) for column in (a, b)]
    overlap = max(a.min(), b.min()) < min(a.max(), b.max())
    return bool(overlap and (np.max(sizes, axis=0) < 2 * np.min(sizes, axis=0)).all())
