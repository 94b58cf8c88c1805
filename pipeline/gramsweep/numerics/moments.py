"""Constants of the kernel of σ(u) = max(u, 0)^degree under uniform unit weights."""

import math

MOST_DEGREE = 20  # k² shrinks like d^(−2·degree), and must stay a normal float

# arccos(x)/(2π) = √(1−x)·Σ ARCCOS[i]·x^i on [0, 1], to 1e-18: mpmath's 20-term Chebyshev fit.
ARCCOS = (
    0.25, -0.0341549430918947, 0.014172528453967466, -0.00808392750358248, 0.005360543231055587,
    -0.0038792946890511795, 0.002971791144272938, -0.0023692555488621066, 0.0019446213584296056,
    -0.00162877672078999, 0.0013764408267289644, -0.0011508326246192466, 0.0009220276951471468,
    -0.0006777856486925581, 0.00043477440593582187, -0.0002306298121644276, 9.529008822132933e-05,
    -2.8385697930050277e-05, 5.3767497186433315e-06, -4.835766142430821e-07,
)  # fmt: skip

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
