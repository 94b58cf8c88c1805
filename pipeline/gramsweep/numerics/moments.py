"""Constants of the kernel of σ(u) = max(u, 0)^degree under uniform unit weights."""

import math

MOST_DEGREE = 20  # k² shrinks like d^(−2·degree), and must stay a normal float

# arccos magnifies a cosine's rounding by 1/sin θ. Past these |cosines|, ReLU's angle is taken from
# the two vectors instead. An entry of G needs every digit; one term of a mean over pairs does not.
NEAR_PARALLEL_ENTRY = 0.99
NEAR_PARALLEL_TERM = 1 - 1e-6


def log_moment(d: int, degree: int) -> float:
    """log M, where M = d(d+2)…(d+2·degree−4) = E‖w‖^(2·degree−2) for Gaussian w."""
    return math.fsum(math.log(d + 2 * i) for i in range(degree - 1))


def kernel_peak(d: int, degree: int) -> float:
    """The kernel of a unit vector with itself, which is ½ for ReLU."""
    return degree**2 / 2 * math.prod((2 * i + 1) / (d + 2 * i) for i in range(degree - 1))


def flipping(d: int) -> float:
    """Roughly the share of units on which one of a few thousand random inputs differs from its nearest."""
    return min(0.45, 0.05 + 0.013 * d)
