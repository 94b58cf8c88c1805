"""The test error that a kernel's Mercer spectrum predicts (Canatar, Bordelon and Pehlevan, 2021)."""

import math

import numpy as np
import scipy

from .mercer import log_multiplicity, order_at_rank

_FEWEST_ORDERS, _MOST_ORDERS = 64, 2000
_LEAST_LOG = -700.0  # of κ over the kernel's diagonal


def last_order(d: int, m: int) -> int:
    """Each harmonic beyond this is learnt so little from m examples that together they act as a ridge."""
    return min(max(_FEWEST_ORDERS, *(order_at_rank(d, 100 * m, parity) for parity in (0, 1))), _MOST_ORDERS)


def predicted_error(
    log_gamma: np.ndarray, diagonal: float, d: int, m: int, ridge: float, powers: np.ndarray, noise: float
) -> float:
    """The mean squared error, on noisy test targets, of ridge regression from m uniform inputs.

    Parameters
    ----------
    log_gamma, diagonal
        The kernel's eigenvalues from order 0, and its value between equal inputs. One that is NaN is too small to tell.
    powers, noise
        The target's mean square at each order, and the standard deviation of its noise.
    """
    log_gamma = np.where(np.isnan(log_gamma), -np.inf, log_gamma) - math.log(diagonal)
    log_counts = log_multiplicity(d, np.arange(len(log_gamma)))
    flat = ridge / diagonal + max(1 - np.exp(log_counts + log_gamma).sum(), 0.0)

    def learnt(log_kappa: float, power: int) -> float:
        """ΣN·u^power, where u = γ/(γ + κ) is the share of a harmonic that is learnt."""
        return np.exp(np.minimum(log_counts + power * scipy.special.log_expit(log_gamma - log_kappa), 600)).sum()

    def excess(log_kappa: float) -> float:
        return learnt(log_kappa, 1) + flat * math.exp(min(-log_kappa, 600 - math.log(1 + flat))) - m

    log_kappa = _LEAST_LOG  # if a kernel of finite rank has fewer harmonics than there are examples
    if excess(log_kappa) > 0:
        log_kappa = scipy.optimize.brentq(excess, log_kappa, math.log(2 * (1 + flat) / m), xtol=1e-13)
    missed = scipy.special.expit(log_kappa - log_gamma[: len(powers)]) ** 2 @ powers
    spare = m - learnt(log_kappa, 2)
    return (missed + noise**2) * m / spare if spare > 1e-9 * m else math.nan
