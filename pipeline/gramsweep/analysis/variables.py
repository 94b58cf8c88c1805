"""The variables that `analyze` gives and a store does not."""

from typing import NamedTuple


class Extra(NamedTuple):
    long_name: str
    description: str
    dims: tuple[str, ...] = ()


EXTRAS = {
    "gram_rank_limit": Extra("rank of G", "How many eigenvalues of G exceed m·eps·lambda_max_limit."),
    "condition_number": Extra("condition number of G_n", "lambda_max / lambda_min. NaN if G_n is singular."),
    "condition_number_limit": Extra(
        "condition number of G", "lambda_max_limit / lambda_min_limit. NaN if G is singular."
    ),
    "closest_pairs": Extra(
        "closest pairs of inputs",
        "The row numbers, from 0, of the ten pairs of inputs at the smallest angles, closest first.",
        ("pair", "member"),
    ),
    "closest_pair_angles": Extra("angles of the closest pairs", "Their angles, in radians.", ("pair",)),
    "duplicates": Extra(
        "duplicate inputs",
        "How many rows of X point the same way as an earlier row, to rounding. Any makes G singular.",
    ),
    "duplicate_rows": Extra(
        "rows of duplicate inputs", "For each duplicate, the row that it repeats and its own.", ("duplicate", "member")
    ),
    "dead_units": Extra("dead units", "How many rows of W are zero."),
    "inactive_units": Extra("inactive units", "How many units are active on no input, dead ones included."),
    "inactive_unit_rows": Extra("rows of inactive units", "Their row numbers in W.", ("inactive_unit",)),
    "inactive_inputs": Extra("inactive inputs", "How many inputs activate no unit. Any makes G_n singular."),
    "inactive_input_rows": Extra("rows of inactive inputs", "Their row numbers in X.", ("inactive_input",)),
    "l2_discrepancy_random": Extra(
        "L2 discrepancy of random weights", "The root mean square of L2 over draws of n uniform unit weights."
    ),
    "width_trials": Extra(
        "measured width of each trial",
        "For each draw of uniform weights, a width at which lambda_min reaches half of its limit while the width"
        " one step (19%) below does not. NaN if G is singular, or if width_searched is too narrow.",
        ("trial",),
    ),
    "width_measured": Extra(
        "measured width", "The median of width_trials, the upper if there are two, with NaN counted as the widest."
    ),
    "width_searched": Extra("widest network searched", "Where the search for width_trials stops. NaN if none ran."),
}
