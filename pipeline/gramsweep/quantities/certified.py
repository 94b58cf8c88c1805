"""What bounds rest on: measurements that are proved to lie on the side that a bound needs.

An iteration can settle on the wrong eigenvalue, so each is certified: by a factorisation if the matrix is whole,
and on tiles by products with random vectors.
"""

import math

import numpy as np

from ..devices import load_backend
from ..laws.streams import Source
from ..matrix.dense import DenseMatrix
from ..matrix.interface import TILE_PRECISION, Matrix, margin
from ..model.activation import Activation
from ..model.model import Model
from ..model.moments import kernel_peak
from ..rows import polar
from .registry import bound, ingredient


@ingredient(assumes={"papers_limit", "unit_inputs"}, otherwise="mean_diagonal")
def limit_diagonal(multiple: float, d: int, degree: int) -> float:
    """The mean of G's diagonal. The paper's needs no matrix."""
    return multiple * kernel_peak(d, degree)


@ingredient()
def mean_diagonal(trace_limit: float, m: int) -> float:
    return trace_limit / m


@ingredient()
def limit_allowance(limit_diagonal: float, m: int) -> float:
    """More than rounding and the solvers' tolerance can move an eigenvalue of G."""
    return margin(m) * m * limit_diagonal


@ingredient()
def allowance(limit_allowance: float, trace: float, m: int) -> float:
    """The same, for G and G_n together."""
    return limit_allowance + margin(m) * trace


@ingredient(assumes={"tiled_matrices"}, otherwise=0.0)
def precision() -> float:
    """The relative error of eigenvalues, beyond rounding."""
    return TILE_PRECISION


@ingredient(limit=True, by_chance=True)
def certified_lambda_min(G_n: Matrix, lambda_min: float, source: Source) -> float:
    """G_n has no eigenvalue below this, less the `margin` of its trace."""
    return lambda_min and G_n.certified_smallest(source.rng("certificate"))


@bound("certified bound on G_n", "lambda_min", "lower", assumes=(), limit=True)
def bound_certified(certified_lambda_min: float, trace: float, m: int) -> float:
    """At least 0.99·lambda_min less an allowance for rounding, or 0 if nothing is left. It holds for any model."""
    return max(certified_lambda_min - margin(m) * trace, 0.0)


@ingredient(by_chance=True)
def certified_deviation(difference: Matrix, deviation: float, source: Source) -> float:
    """‖G_n − G‖₂ does not pass this, which is just above `deviation`."""
    return difference.certified_norm(source.rng("certificate"))


@ingredient(by_chance=True)
def certified_lambda_max_limit(G: Matrix, lambda_max_limit: float, source: Source) -> float:
    """G has no eigenvalue above this, which is just above `lambda_max_limit`."""
    return G.certified_norm(source.rng("certificate"))


@ingredient()
def cosine_norm(X: np.ndarray) -> float:
    """‖XXᵀ‖₂ does not pass this. It comes from the smaller of XXᵀ and XᵀX, and so needs no tiles."""
    backend, rows = load_backend("cpu"), X if len(X) < X.shape[1] else X.T
    square = np.zeros((len(rows), len(rows)))
    for left in range(0, rows.shape[1], 2048):  # each part is copied
        backend.add_outer(square, rows[:, left : left + 2048])
    return DenseMatrix.of_array(backend, square).certified_norm()


@ingredient(assumes={"unit_inputs"}, otherwise="longest_row")
def longest_input() -> float:
    return 1.0


@ingredient()
def longest_row(X: np.ndarray) -> float:
    return polar(X)[1].max() * (1 + margin(X.shape[1]))


@ingredient(assumes={"unit_scale"}, otherwise="general_unit_norm")
def unit_norm(cosine_norm: float, longest_input: float, degree: int) -> float:
    """One unit's own Gram matrix has no larger norm."""
    return (degree * longest_input ** (degree - 1)) ** 2 * cosine_norm


@ingredient()
def general_unit_norm(X: np.ndarray, model: Model, sigma: Activation, m: int) -> float:
    norm = 0.0
    if model.counts(0):
        norm += (model.gain * sigma.largest_slope) ** 2 * cosine_norm(np.c_[model.scale * X, np.full(m, model.bias)])
    if model.counts(1):
        norm += m * ((model.gain * sigma.largest_value) ** 2 + model.bias**2)
    return norm


@ingredient()
def factored_lambda_min_limit(G: DenseMatrix, lambda_min_limit: float) -> float:
    """`certified_lambda_min_limit`, for a bound that needs whole matrices anyway, and so leaves nothing to chance."""
    return lambda_min_limit and G.certified_smallest()


@ingredient()
def whitened_lambda_min(
    G_n: DenseMatrix, G: DenseMatrix, lambda_min_limit: float, model: Model, m: int, n: int, d: int
) -> float:
    """The smallest eigenvalue of G^−½·G_n·G^−½, certified. NaN if G is singular."""
    if lambda_min_limit == 0:
        return math.nan
    if model.parameters(d, n) < m:
        return 0.0
    whitened = G_n.whitened_by(G)
    return math.nan if whitened is None else whitened.certified_smallest()
