"""Numbers that the compiled code of both devices shares."""

import sys

EPS = sys.float_info.epsilon

# arccos magnifies a cosine's rounding by 1/sin θ. Past these |cosines|, ReLU's angle is taken from
# the two vectors instead. An entry of G needs every digit; one term of a mean over pairs does not.
NEAR_PARALLEL_ENTRY = 0.99
NEAR_PARALLEL_TERM = 1 - 1e-6


def flipping(d: int) -> float:
    """Roughly the share of units on which one of a few thousand random inputs differs from its nearest."""
    return min(0.45, 0.05 + 0.013 * d)
