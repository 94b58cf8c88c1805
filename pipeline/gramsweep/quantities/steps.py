"""What the costly work behind the quantities takes, for the planner.

Times are rough seconds on one core of a 3 GHz AVX2 machine, or on an H100.
Memory is counted in m×m float64 matrices.
"""

from collections.abc import Callable
from dataclasses import dataclass

from ..numerics.distributions import Size
from ..numerics.moments import flipping
from .registry import AXES, OF_INPUTS, OF_LIMIT, OF_WEIGHTS


@dataclass(frozen=True)
class Step:
    seconds: Callable[[Size], float]
    axes: tuple[str, ...] = AXES  # it runs once per value of these
    held: float = 0  # matrices kept while a cell is at work
    passing: float = 0  # matrices alive only during the step
    whole_weights: float = 0  # copies of all of W that it needs at once
    unless: str | None = None  # a step that makes this one free
    on_host: bool = False  # it has no GPU kernel
    whole_matrix: bool = False  # it cannot be done on tiles
    tile_passes: int = 0  # on tiles: how often it makes them all,
    tile_products: int = 0  # and roughly how many products it takes
    on_tests: bool = False  # its m is the number of test examples

    def seconds_on(self, device: str, size: Size) -> float:
        seconds = self.seconds(size)
        return seconds if device == "cpu" or self.on_host or not seconds else 2e-3 + seconds / (20 + size.m / 50)


def _products(count: int, size: Size) -> float:
    return count * (2e-6 + 2.5e-10 * size.m**2)


def _factorisation(size: Size) -> float:
    return size.m**3 / 1.1e11


def _inverse(size: Size) -> float:
    return _factorisation(size) + _products(min(15 + 3 * size.d, 150), size)


def _spectrum(size: Size) -> float:
    return 2e-5 + 4e-8 * size.m**2 + size.m**3 / 2e10


def _cosine_norm(size: Size) -> float:
    side = size._replace(m=min(size.m, size.d))
    return 2e-11 * side.m * size.m * size.d + _products(25, side) + _factorisation(side)


def _entries(size: Size) -> float:
    return 1e-4 + 3e-9 * size.m**2


def _network(products: int, size: Size) -> float:
    """Drawing m examples and passing them through the network."""
    return 2e-4 + size.m * (2e-8 * size.d + size.n * (3e-9 + 5e-11 * products * size.d))


def counting_seconds(device: str, size: Size) -> float:
    """Summing co-activations over n weights."""
    if device == "gpu":
        return size.m * size.n * (8e-12 + 4e-14 * size.d + size.m * (1e-15 if size.degree == 1 else 2e-14))
    signs = size.m * size.n * (4e-10 + 2.6e-11 * size.d)
    if size.degree > 1:
        return 6 * signs + size.m**2 * size.n / 4e10
    return 1e-4 + signs + size.m * size.n * flipping(size.d) * (3e-9 + 2e-12 * size.m)


def pairing_seconds(device: str, size: Size) -> float:
    """Summing k² over the pairs of n weights."""
    if device == "gpu":
        return size.n**2 / 2 * (2e-12 + 2e-12 * size.degree + 4e-14 * size.d)
    return size.n**2 / 2 * (1e-9 + 7e-10 * size.degree + 5e-11 * size.d)


# "counts" and "pairs" continue from one n to the next, so the planner times them by the two functions above.
STEPS = {
    "cosines": Step(lambda s: s.m**2 * (2e-9 + 2.5e-11 * s.d), OF_INPUTS, held=1),
    "counts": Step(lambda s: 4e-9 * s.m**2, held=2, passing=0.5),
    "smallest": Step(
        lambda s: _inverse(s) if s.n * s.d >= s.m else 0.0, held=1, unless="spectrum", tile_passes=2, tile_products=250
    ),
    "certified": Step(_factorisation, passing=2, unless="spectrum", tile_passes=4, tile_products=30),
    "largest": Step(lambda s: _products(25, s), unless="spectrum", tile_passes=1, tile_products=20),
    "spectrum": Step(_spectrum, passing=1, whole_matrix=True),
    "limit": Step(lambda s: 4e-9 * s.m**2, OF_LIMIT, held=1),
    "limit_smallest": Step(_inverse, OF_LIMIT, held=1, unless="limit_spectrum", tile_passes=2, tile_products=200),
    "limit_certified": Step(_factorisation, OF_LIMIT, passing=2, unless="limit_spectrum", tile_passes=3),
    "limit_largest": Step(
        lambda s: _products(25, s), OF_LIMIT, unless="limit_spectrum", tile_passes=1, tile_products=20
    ),
    "limit_largest_certified": Step(_factorisation, OF_LIMIT, passing=2, unless="limit_spectrum"),
    "limit_spectrum": Step(_spectrum, OF_LIMIT, passing=1, whole_matrix=True),
    "difference": Step(lambda s: 4e-9 * s.m**2, held=1),
    "norm": Step(lambda s: _products(50, s), tile_passes=1, tile_products=40),
    "norm_certified": Step(lambda s: 2 * _factorisation(s), passing=2, tile_passes=1),
    "whitened": Step(
        lambda s: 6 * _factorisation(s) + _products(150, s), held=3, passing=2, on_host=True, whole_matrix=True
    ),
    "cosine_norm": Step(_cosine_norm, OF_INPUTS),
    "coherence": Step(_entries, OF_INPUTS, tile_passes=1),
    "limit_entries": Step(_entries, OF_LIMIT, tile_passes=1),
    "entries": Step(_entries, tile_passes=1),
    "errors": Step(lambda s: 2 * _entries(s), passing=1, tile_passes=1),
    "hadamard": Step(lambda s: 3e-3 + 1.5e-8 * s.m**2, OF_LIMIT, on_host=True, tile_passes=3),
    "pairs": Step(lambda s: 1e-4, OF_WEIGHTS, whole_weights=3),
    "pair_lengths": Step(lambda s: 0.0, OF_WEIGHTS),  # these two say which sum over pairs is meant
    "pair_directions": Step(lambda s: 0.0, OF_WEIGHTS),
    "linf": Step(
        lambda s: 4e-3 + s.n * (6e-6 + 1e-7 * s.d) if s.d > 2 else 4e-7 * s.n, OF_WEIGHTS, whole_weights=8, on_host=True
    ),
    "linf_net": Step(
        lambda s: (s.d == 3) * (0.01 + 1.6e-4 * min(s.n, 8192)), OF_WEIGHTS, whole_weights=3, on_host=True
    ),
    "fit": Step(lambda s: _network(1, s), whole_weights=4, on_host=True),
    "test_fit": Step(lambda s: _network(1, s), whole_weights=4, on_host=True, on_tests=True),
    "gradient": Step(lambda s: _network(2, s), whole_weights=4, on_host=True),
}
