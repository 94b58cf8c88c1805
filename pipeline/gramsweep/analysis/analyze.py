"""`gramsweep.analyze`."""

import math
from contextlib import nullcontext
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from ..errors import InputError
from ..numerics import bounds, cards
from ..numerics.backend import check
from ..numerics.distributions import Size
from ..numerics.rows import polar
from ..quantities import QUANTITIES
from ..quantities.problem import Problem
from ..readers import as_rows, refuse_misfit, refuse_zero_rows
from ..sweep import spec
from ..sweep.tiling import needs_whole_matrix
from . import culprits, evaluate, width
from .spread import on_tiles
from .variables import EXTRAS

_PAIRS = 10


def analyze(
    X: ArrayLike,
    W: ArrayLike | None = None,
    *,
    degree: int = 1,
    delta: float = 0.05,
    subgradient: float = 0.0,
    device: str = "cpu",
    trials: int = 5,
    seed: int = 0,
    everything: bool = False,
) -> xr.Dataset:
    """One cell's variables for your arrays, the rows to blame, and the width that these inputs need.

    Parameters
    ----------
    X
        Inputs, (m, d). Rows are scaled to unit length.
    W
        Weights, (n, d), used at the length given. Without them, only what depends on X alone is computed.
        Nothing is assumed of W, so bounds that need random weights are NaN.
    trials, seed
        The draws of uniform weights behind `width_measured`. With no trials it is NaN.
    everything
        Compute the discrepancies, and on tiles the measured width, however long they take.
        Otherwise the attribute `omitted` lists any left out, and any that float64 cannot hold.

    Examples
    --------
    >>> found = analyze([[1, 0], [0, 1], [3, 0]], [[1, 1], [0, 0]])
    >>> found.duplicate_rows.values.tolist(), int(found.dead_units), float(found.lambda_min)
    ([[0, 2]], 1, 0.0)
    """
    grid = {"m": 1, "n": 1, "degree": [degree], "trials": 1 if trials == 0 else trials}
    try:
        checked = spec.load({"seed": seed, "delta": delta, "subgradient": subgradient, "grid": grid})
    except InputError as error:
        raise InputError(str(error).replace("grid.", "")) from None
    degree, trials, settings = (
        checked.grid.degree[0],
        int(trials),
        checked.model_dump(include={"seed", "delta", "subgradient"}),
    )
    check(device)
    if device == "gpu":
        cards.memories()
    X, W = as_rows(X, "X"), None if W is None else as_rows(W, "W")
    refuse_zero_rows(X, "X")
    if W is not None:
        refuse_misfit(W, X.shape[1])

    size = Size(X.shape[1], len(X), 1 if W is None else len(W), degree)
    problem = Problem(evaluate.laws(W, trials), X, shuffle=False, device=device, **settings)
    law, names = evaluate.uniform(0) if W is None else evaluate.GIVEN, evaluate.applicable(W is not None)
    omitted = [] if everything else evaluate.slow(names, size, device)
    if short := evaluate.shortage(problem, size, law, [name for name in names if name not in omitted]):
        omitted += [name for name in names if needs_whole_matrix(name)] + ["gram_rank_limit"]
        if not everything:
            omitted, trials = [*omitted, "width_measured"], 0
    names = [name for name in names if name not in omitted]

    with (
        on_tiles(problem, size, law, names) if short else nullcontext(evaluate.Evaluator(problem, degree)) as evaluator
    ):
        values = evaluator.values(names, law, size.n)
        omitted += [name for name in names if name not in values]
        values |= _widths(evaluator, trials)
    values |= _conditioning(values) | _culprits(X, W, degree == 1 and subgradient > 0)
    if W is not None:
        # At delta = 1 the bound has lost its tail term, and is the root mean square.
        values["l2_discrepancy_random"] = bounds.l2_bound(size.n, size.d, degree, 1.0)

    coordinates = size._asdict() | {"eigen_index": np.arange(1, size.m + 1)}
    if W is None:
        del coordinates["n"]
    variables = {name: _variable(name, value, checked.delta) for name, value in values.items()}
    return xr.Dataset(variables, coordinates, settings | {"omitted": " ".join(omitted)})


def _widths(evaluator: evaluate.Evaluator, trials: int) -> dict[str, Any]:
    """These are of fresh uniform weights, whatever W is."""
    fresh = evaluator.values(["lambda_min_limit", "width_sufficient"], evaluate.uniform(0), 1)
    found, searched = np.full(trials, math.nan), math.nan
    if trials and fresh["lambda_min_limit"] > 0:
        widths = width.candidates(evaluator.m, evaluator.d, evaluator.degree)
        found, searched = width.measure(evaluator, widths, fresh["lambda_min_limit"] / 2, trials), widths[-1]
    return {
        "width_sufficient": fresh["width_sufficient"],
        "width_trials": found,
        "width_measured": np.sort(found)[trials // 2] if trials else math.nan,
        "width_searched": searched,
    }


def _conditioning(values: dict[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    if "eigenvalues_limit" in values:
        found["gram_rank_limit"] = np.count_nonzero(values["eigenvalues_limit"])
    for suffix in "", "_limit":
        if (smallest := values.get(f"lambda_min{suffix}")) is not None:
            found[f"condition_number{suffix}"] = values[f"lambda_max{suffix}"] / smallest if smallest else math.nan
    return found


def _culprits(X: np.ndarray, W: np.ndarray | None, kinks_count: bool) -> dict[str, Any]:
    U = polar(X.astype(float, copy=False))[0]
    pairs, angles, copies = culprits.neighbours(U, _PAIRS)
    found = {"closest_pairs": pairs, "closest_pair_angles": angles, "duplicates": len(copies), "duplicate_rows": copies}
    if W is not None:
        V, lengths = polar(W.astype(float, copy=False))
        found["dead_units"] = np.count_nonzero(lengths == 0)
        for kind, A, B in ("unit", V, U), ("input", U, V):
            rows = culprits.inactive(A, B, kinks_count)
            found |= {f"inactive_{kind}s": len(rows), f"inactive_{kind}_rows": rows}
    return found


def _variable(name: str, value: Any, delta: float) -> xr.Variable:
    if name in EXTRAS:
        long_name, description, dims = EXTRAS[name]
        return xr.Variable(dims, value, {"long_name": long_name, "description": description})
    q = QUANTITIES[name]
    return xr.Variable((q.along,) if q.along else (), np.asarray(value, float), q.attributes(delta))
