"""The Mercer spectrum of the kernel on the uniform sphere (appendix A)."""

import numpy as np

from ..grid import ORDER
from ..theory import mercer
from .registry import quantity


@quantity("log of the Mercer eigenvalue", along=ORDER, assumes={"rectified_power"})
def log_gamma(d: int, max_order: int, degree: int) -> np.ndarray:
    """The natural logarithm of gamma, which stays finite where gamma underflows. An exact zero is −inf."""
    return mercer.log_gamma(d, np.arange(max_order + 1), degree)


@quantity("Mercer eigenvalue", along=ORDER, assumes={"rectified_power"})
def gamma(log_gamma: np.ndarray) -> np.ndarray:
    """The kernel's eigenvalue at each harmonic order, for uniform inputs and weights (equation 32)."""
    return np.exp(log_gamma)


@quantity("log of the multiplicity", along=ORDER)
def log_multiplicity(d: int, max_order: int) -> np.ndarray:
    """The natural logarithm of N(d, order), the number of spherical harmonics of each order."""
    return mercer.log_multiplicity(d, np.arange(max_order + 1))


@quantity("m-th Mercer eigenvalue", assumes={"rectified_power"})
def gamma_m(d: int, m: int, degree: int) -> float:
    """The m-th largest Mercer eigenvalue, counted with multiplicity, whatever max_order is."""
    return mercer.gamma_m(d, m, degree)
