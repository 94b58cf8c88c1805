"""Constants of the kernel of σ(u) = max(u, 0)^degree under uniform unit weights."""

import math

MOST_DEGREE = 20  # k² shrinks like d^(−2·degree), and must stay a normal float


def log_moment(d: int, degree: int) -> float:
    """log M, where M = d(d+2)…(d+2·degree−4) = E‖w‖^(2·degree−2) for Gaussian w."""
    return math.fsum(math.log(d + 2 * i) for i in range(degree - 1))


def kernel_peak(d: int, degree: int) -> float:
    """The kernel of a unit vector with itself, which is ½ for ReLU."""
    return degree**2 / 2 * math.prod((2 * i + 1) / (d + 2 * i) for i in range(degree - 1))
