"""The Mercer spectrum of the kernel on the uniform sphere (appendix A)."""

import numpy as np

from ..grid import ORDER
from ..laws.law import Law
from ..model.activation import Activation
from ..model.model import Model
from ..theory import funk_hecke, mercer
from .registry import ingredient, quantity


@ingredient(assumes={"papers_limit"}, otherwise="general_log_gamma")
def log_spectrum(d: int, max_order: int, degree: int) -> np.ndarray:
    return mercer.log_gamma(d, np.arange(max_order + 1), degree)


@ingredient(requires={"network_limit"})
def general_log_gamma(model: Model, sigma: Activation, law: Law, d: int, max_order: int) -> np.ndarray:
    return funk_hecke.log_gamma(model, sigma, law.sphere(d), d, max_order)


@ingredient(assumes={"papers_limit"}, otherwise="general_gamma_m")
def ranked_gamma(d: int, m: int, degree: int) -> float:
    return mercer.gamma_m(d, m, degree)


@ingredient(requires={"network_limit"})
def general_gamma_m(model: Model, sigma: Activation, law: Law, d: int, m: int) -> float:
    return funk_hecke.gamma_m(model, sigma, law.sphere(d), d, m)


@quantity("log of the Mercer eigenvalue", along=ORDER)
def log_gamma(log_spectrum: np.ndarray) -> np.ndarray:
    """The natural logarithm of gamma, which stays finite where gamma underflows. An exact zero is −inf."""
    return log_spectrum


@quantity("Mercer eigenvalue", along=ORDER)
def gamma(log_gamma: np.ndarray) -> np.ndarray:
    """The kernel's eigenvalue at each harmonic order, for uniform inputs (equation 32). The weights are uniform too,
    unless they are gaussian."""
    return np.exp(log_gamma)


@quantity("log of the multiplicity", along=ORDER)
def log_multiplicity(d: int, max_order: int) -> np.ndarray:
    """The natural logarithm of N(d, order), the number of spherical harmonics of each order."""
    return mercer.log_multiplicity(d, np.arange(max_order + 1))


@quantity("m-th Mercer eigenvalue")
def gamma_m(ranked_gamma: float) -> float:
    """The m-th largest Mercer eigenvalue, counted with multiplicity, whatever max_order is."""
    return ranked_gamma
