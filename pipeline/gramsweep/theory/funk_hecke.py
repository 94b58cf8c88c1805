"""The Mercer spectrum of any model's kernel on the uniform sphere, by the Funk–Hecke formula.

Quadrature gives each eigenvalue to a fixed number of places, which is no use for the tiny ones of high dimensions.
The kernel's power series gives those to full precision, but converges slowly in low dimensions. Each takes the better.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np
import scipy

from ..model.activation import Activation
from ..model.model import Model
from ..model.power_series import power_series
from ..model.quadrature import legendre_polynomials, panels, sphere_density
from ..model.table import table_of
from .mercer import log_multiplicity, log_rising, order_at_rank

MOST_ORDER = 2000
_ROUNDING = 4e-15  # of the kernel's values, over its peak, at depth 1
_LEAST_PRECISION = 1e-4  # an eigenvalue that neither way gives to this relative error is NaN
_EXTRAPOLATED_BELOW = 200  # dimensions
_CUTS = 1.3 ** -np.arange(7.0)  # the shares of a rectifier's series whose sums are extrapolated


def series_of(model: Model, activation: Activation, sphere: int | None, last_order: int = 0) -> np.ndarray:
    """The kernel's power series, as far as these orders need."""
    needed = 512 if last_order <= 64 else 4096
    return power_series(model, activation, sphere, 8192 if activation.rectifier else needed)


def _by_quadrature(kernel: Callable[..., np.ndarray], d: int, last_order: int) -> tuple[np.ndarray, np.ndarray]:
    """The mean of the kernel times each order's zonal harmonic; and the mean size of that harmonic."""
    reach = min(math.pi / 2, 20 / math.sqrt(d))  # latitudes beyond this have no weight
    edges = np.linspace(0, reach, math.ceil(reach * (last_order / 24 + math.sqrt(d) / 2)) + 8)
    # Near the poles, a deep kernel changes on ever smaller scales.
    latitudes, weights = panels(np.r_[edges[:-1], reach - edges[1] * 4.0 ** -np.arange(1, 16), reach])
    weights = np.tile(weights * sphere_density(latitudes, d), 2)
    latitudes, weights = np.r_[latitudes, -latitudes], weights / weights.sum()
    halves = (math.pi / 2 - latitudes) / 2
    terms = weights * kernel(2 * np.sin(halves) ** 2, 2 * np.cos(halves) ** 2)
    harmonics = zip(range(last_order + 1), legendre_polynomials(np.sin(latitudes), d), strict=False)
    values, sizes = np.transpose([(terms @ harmonic, weights @ abs(harmonic)) for _, harmonic in harmonics])
    return values, sizes


def _remainder(sums: np.ndarray, powers: np.ndarray, d: int) -> float:
    """What follows the first of these partial sums, by Richardson's method.

    Behind a kink, what is left after the power J is J^(−d/2) times a series in 1/J.
    """
    shapes = (powers[-1] / powers)[:, None] ** (d / 2 + np.arange(len(sums) - 1))
    return max(np.linalg.solve(np.c_[np.ones(len(sums)), shapes], sums - sums[0])[0], 0)


def _log_by_series(series: np.ndarray, d: int, order: int, extrapolate: bool) -> tuple[float, float]:
    """The log of what the powers of the cosine give to an order, and an estimate of its relative error."""
    powers = np.arange(order, len(series), 2)
    if not series[powers].any():
        return -math.inf, 0.0
    with np.errstate(divide="ignore"):
        logs = np.log(series[powers]) - powers * math.log(2) - log_rising(d / 2, (powers + order) / 2)
    logs += scipy.special.gammaln(powers + 1) - scipy.special.gammaln((powers - order) / 2 + 1)
    cuts = ((len(powers) - 1) * _CUTS).astype(int)
    sums, powers = np.cumsum(np.exp(logs - logs.max()))[cuts], powers[cuts]
    remainder, error = 0.0, sums[0] - sums[1]
    if extrapolate and error > 1e-13 * sums[0] and d < _EXTRAPOLATED_BELOW:
        remainder, *rougher = (_remainder(sums[:count], powers[:count], d) for count in (None, -1, -2))
        error = max(abs(remainder - other) for other in rougher) if remainder else error
    return logs.max() + math.log(sums[0] + remainder), error / sums[0]


@lru_cache(maxsize=256)
def _log_gamma(model: Model, activation: Activation, sphere: int | None, d: int, last_order: int) -> np.ndarray:
    table = table_of(model, activation, sphere)
    values, sizes = _by_quadrature(table.recursion.at_angles, d, last_order)
    errors = table.peak * (_ROUNDING * math.sqrt(model.depth) * sizes + 1e-80)  # the last for the latitudes left out
    resolved = values > errors / _LEAST_PRECISION
    logs = np.log(values, out=np.full(len(values), np.nan), where=resolved)
    if sphere and not activation.rectifier:  # it has no such series, and its eigenvalues fall fast
        return np.log(values, out=np.full(len(values), -np.inf), where=values > errors)
    series = series_of(model, activation, sphere, last_order)
    at_check = table.recursion.at_angles(np.array([0.1]), np.array([1.9])).item()
    if abs(series @ 0.9 ** np.arange(len(series)) - at_check) <= 1e-10 * table.peak:  # or Hermite terms are missing
        for order in range(last_order + 1):
            log, error = _log_by_series(series, d, order, bool(activation.rectifier))
            if error <= _LEAST_PRECISION and not (
                resolved[order] and abs(math.exp(log) - values[order]) > errors[order]
            ):
                logs[order] = log
    return logs


def _rounded_up(order: int) -> int:
    """Orders are computed in a few fixed ranges, so that none depends on how many are asked for."""
    return 64 if order <= 64 else 512 if order <= 512 else MOST_ORDER


def log_gamma(model: Model, activation: Activation, sphere: int | None, d: int, last_order: int) -> np.ndarray:
    """Log eigenvalues from order 0, for Gaussian weights or those on a `sphere`. An unknown one is NaN."""
    logs, done = np.full(last_order + 1, np.nan), 0
    while done <= min(last_order, MOST_ORDER):
        found = _log_gamma(model, activation, sphere, d, _rounded_up(done))[done : last_order + 1]
        logs[done : done + len(found)] = found
        done += len(found)
    return logs


def gamma_m(model: Model, activation: Activation, sphere: int | None, d: int, m: int) -> float:
    """The m-th largest eigenvalue, counted with multiplicity. NaN if that may be an unknown one.

    For a power series the even orders are sorted, and so are the odd ones. Other kernels are smooth, and negligible
    beyond the first range of orders.
    """
    last = max(order_at_rank(d, m, parity) for parity in (0, 1))
    if last > MOST_ORDER:
        return math.nan
    logs = log_gamma(model, activation, sphere, d, _rounded_up(last))
    least, most = np.nan_to_num(logs, nan=-np.inf, neginf=-np.inf), logs.copy()
    for order in np.flatnonzero(np.isnan(logs)):  # an unknown one lies below the last of its parity
        most[order] = most[order - 2] if order > 1 else np.inf
    found = _at_rank(least, d, m)
    return math.exp(found) if found == _at_rank(most, d, m) else math.nan


def _at_rank(logs: np.ndarray, d: int, m: int) -> float:
    orders = np.argsort(-logs, kind="stable")
    counts = np.exp(np.minimum(log_multiplicity(d, orders), math.log(m))).round().cumsum()
    return logs[orders[np.searchsorted(counts, m)]]
