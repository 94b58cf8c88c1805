"""What each step behind the quantities costs. A step is a quantity, or work that one has done.

Times are rough seconds on one core of a 3 GHz AVX2 machine, or on an H100. Memory is counted in m×m float64 matrices.
A quantity that needs only numbers and vectors costs nothing more than they do, and has no entry here.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from ..devices.constants import flipping
from ..errors import TooLarge
from ..grid import AXES
from ..laws.law import Law, Size
from ..laws.layers import HELD_ENTRIES
from ..laws.streams import BLOCK
from ..memory import memory_limit
from ..model import checkpoint
from ..model.activations import built_in_rectifier, in_closed_form
from ..quantities import QUANTITIES
from ..quantities.facts import on_tiles
from ..quantities.registry import recipe, steps_of
from ..training.law import Training

_MATRICES = {"cosines", "G_n", "G_unit", "G", "difference", "kernel_errors"}


@dataclass(frozen=True)
class Cost:
    seconds: Callable[[Size], float] = lambda size: 0.0
    held: float = 0  # matrices kept while a cell is at work
    passing: float = 0  # matrices alive only during the step
    vectors: float = 0  # of m entries, alive only during the step
    whole_weights: float = 0  # copies of all of W that it needs at once
    free_with_spectrum: bool = False  # the whole spectrum of its matrix makes it free
    on_host: bool = False  # it has no GPU kernel
    whole_matrix: bool = False  # it cannot be done on tiles
    tile_passes: int = 0  # on tiles: how often it makes them all,
    tile_products: int = 0  # and roughly how many products it takes
    preconditioned: bool = False

    def seconds_on(self, device: str, size: Size) -> float:
        seconds = self.seconds(size)
        return seconds if device == "cpu" or self.on_host or not seconds else 2e-3 + seconds / (20 + size.m / 50)

    def seconds_on_tiles(self, size: Size, of_weights: bool) -> float:
        solving = self.tile_products * product_seconds(size.m)
        if self.preconditioned:
            solving += size.m * (3e-4 + 3e-7 * size.d)
        return self.tile_passes * pass_seconds(size, of_weights) + solving


def pass_seconds(size: Size, of_weights: bool) -> float:
    """Making all of a matrix's tiles."""
    return size.m**2 * (4e-9 + 3e-11 * size.d) + (2 * counting_seconds("cpu", size) if of_weights else 0)


def product_seconds(m: int) -> float:
    """One step of a solver on tiles."""
    return 0.04 + 4e-6 * m + 1.3e-10 * m**2


def _products(count: int, size: Size) -> float:
    return count * (2e-6 + 2.5e-10 * size.m**2)


def factorisation_seconds(size: Size) -> float:
    return size.m**3 / 1.1e11


def _inverse(size: Size) -> float:
    return (
        factorisation_seconds(size) + _products(min(15 + 3 * size.d, 150), size)
        if size.model.parameters(size.d, size.n) >= size.m
        else 0.0
    )


def _spectrum(size: Size) -> float:
    return 2e-5 + 4e-8 * size.m**2 + size.m**3 / 2e10


def _cosine_norm(size: Size) -> float:
    side = size._replace(m=min(size.m, size.d))
    return 2e-11 * side.m * size.m * size.d + _products(25, side) + factorisation_seconds(side)


def _one_pass(size: Size) -> float:
    return 1e-5 + 4e-9 * size.m**2


def _network(products: int, size: Size) -> float:
    """Drawing m examples and passing them through the network."""
    return 2e-4 + size.m * (2e-8 * size.d + size.n * (3e-9 + 5e-11 * products * size.d))


def counting_seconds(device: str, size: Size) -> float:
    """Summing the terms of n units, or making a deep network's G_n."""
    if size.model.is_of_checkpoint:  # its n is how many entries the gradients of one input have
        return 0.01 + size.m * size.n * (5e-8 + size.m / 4e10)
    if not size.model.is_papers:
        return _network_seconds(size)
    if device == "gpu":
        return size.m * size.n * (8e-12 + 4e-14 * size.d + size.m * (1e-15 if size.degree == 1 else 2e-14))
    signs = size.m * size.n * (4e-10 + 2.6e-11 * size.d)
    if size.degree > 1:
        return 6 * signs + size.m**2 * size.n / 4e10
    return 1e-4 + signs + size.m * size.n * flipping(size.d) * (3e-9 + 2e-12 * size.m)


def _network_seconds(size: Size) -> float:
    d, m, n, model, *_ = size
    is_rectifier = built_in_rectifier(model.activation)
    activating, outer_product = m * n * (3e-9 if is_rectifier else 1.5e-8), m * m * n / 4e10
    if model.depth == 1:
        counted = model.counts(0) and is_rectifier and model.degree == 1
        terms = model.counts(0) + model.counts(1) - counted
        counting = counting_seconds("cpu", Size(d + 1, m, n)) if counted else 0
        return 2e-4 + counting + terms * (activating + outer_product) + bool(terms) * m * n * d / 2e10
    passes, outer_products = 1 + (model.kernel != "last"), 2 * model.depth if model.kernel == "ntk" else 1
    each_layer = 1e-4 + activating + n * n * (6e-9 + m / 2e10)
    return m * n * d / 2e10 + passes * model.depth * each_layer + outer_products * (outer_product + 1e-9 * m * m)


def recursion_seconds(size: Size) -> float:
    """What G costs more between inputs of unequal lengths, where no table serves and each entry passes every layer."""
    model, m = size.model, size.m
    if model.is_papers or model.is_of_checkpoint:
        return 0.0
    if in_closed_form(model.activation):
        return model.depth * 2.5e-9 * m * m
    return model.depth * (4e-3 + 1e-5 * m + 1e-8 * m * m)


def deep_entries(size: Size) -> float:
    """What a deep network holds of m inputs: activations and gradients."""
    model = size.model
    if model.is_of_checkpoint:
        return 1.5 * min(size.m * size.n, checkpoint.HELD_ENTRIES)
    return size.m * size.n * (model.depth > 1) * {"last": 0, "first": model.depth}.get(model.kernel, 2 * model.depth)


def deep_working_entries(size: Size) -> float:
    """And what it needs besides, on its way: its weights, and a few layers at a time."""
    d, m, n, model, *_ = size
    return (model.depth > 1) * (5 * m * n + 3 * n * d + 1024 * n + 2 * min((model.depth - 1) * n * n, HELD_ENTRIES))


def pairing_seconds(device: str, size: Size) -> float:
    """Summing k² over the pairs of n weights."""
    if device == "gpu":
        return size.n**2 / 2 * (2e-12 + 2e-12 * size.degree + 4e-14 * size.d)
    return size.n**2 / 2 * (1e-9 + 7e-10 * size.degree + 5e-11 * size.d)


def drawing_seconds(law: Law, size: Size) -> float:
    """Drawing or making W."""
    if law.training:
        (d, m, n, *_), recipe = size, law.training.at(size).recipe
        step = 1e-5 + n * d * 3e-10 + min(recipe.batch, m) * n * (5e-11 * d + 3e-10 * law.training.examples.outputs)
        if recipe.penalty:
            step += n * n * (4e-11 * d + 1.5e-9 * size.degree)
        return 5e-3 + 2e-8 * m * d + recipe.steps * step
    return law.seconds(size) if law.seconds else 2e-8 * size.n * size.d


def training_bytes(training: Training, size: Size) -> float:
    """To train or measure, beyond W: the examples in float32, a batch, and a block in float64."""
    training = training.at(size)
    (d, m, n, *_), examples = size, training.examples
    teacher = 0 if examples.targets is not None else examples.teacher or d
    rows = 4 * min(training.recipe.batch, m) + 16 * BLOCK
    return (
        4 * m * (d + 2 * examples.outputs + 4)
        + rows * (n + 3 * (d + examples.outputs))
        + 16 * teacher * (BLOCK + d)
        + 8e6
    )


def checkpoint_bytes(law: Law) -> float:
    """To hold a user's network, if the law is one: it is copied as it arrives, and a module needs torch loaded."""
    return 3 * law.saved.nbytes * (1 + law.saved.has_reference) + 500e6 * law.saved.is_module if law.saved else 0.0


def check_gram_array(m: int, columns: int) -> None:
    """Refuse a matrix that the array functions could not make on this machine."""
    needed, have = 20 * m * columns, memory_limit()
    if needed > have:
        shape = f"m={m:,}" if columns == m else f"a block of {m:,} by {columns:,}"
        raise TooLarge(f"{shape} needs {needed / 1e9:,.0f} GB, and this machine has {have / 1e9:,.0f} GB.")


_WHOLE_SPECTRUM = Cost(_spectrum, passing=1, whole_matrix=True)
_ARRAY = Cost(_spectrum, held=1, passing=3, on_host=True, whole_matrix=True)
_CERTIFICATE = Cost(factorisation_seconds, passing=2, free_with_spectrum=True)
_ENTRIES = Cost(lambda s: 1e-4 + 3e-9 * s.m**2, tile_passes=1)
_SERIES = Cost(lambda s: 0.01 * s.model.depth, on_host=True)  # several times this, but a process does it only once
_CURVE = Cost(held=1, passing=4.1, on_host=True, tile_passes=1)  # a factor is kept, and a decomposition takes four
_OF_WHOLE_CURVE = Cost(whole_matrix=True)
_FIT = Cost(lambda s: _network(1, s), whole_weights=4, on_host=True)

COSTS = {
    # These two continue from one n to the next, and are timed by `counting_seconds` and `pairing_seconds`.
    "counts": Cost(held=1, passing=0.5),
    "pairs": Cost(whole_weights=3),
    "W": Cost(whole_weights=2),
    "cosines": Cost(lambda s: s.m**2 * (2e-9 + 2.5e-11 * s.d), held=1),
    "G_n": Cost(_one_pass, held=1),
    "G_unit": Cost(_one_pass, held=1),
    "G": Cost(),
    "difference": Cost(lambda s: 3 * _one_pass(s), held=1, passing=1),
    "kernel_errors": Cost(lambda s: 3 * _one_pass(s), held=1, passing=1),
    "eigenvalues": _WHOLE_SPECTRUM,
    "eigenvalues_limit": _WHOLE_SPECTRUM,
    "trace": Cost(),
    # Users' own variables get these. They leave room for a few more of the same size.
    "array_of_G_n": _ARRAY,
    "array_of_G": _ARRAY,
    "lambda_max": Cost(lambda s: _products(25, s), free_with_spectrum=True, tile_passes=1, tile_products=20),
    "lambda_min": Cost(
        _inverse, held=1, free_with_spectrum=True, tile_passes=2, tile_products=220, preconditioned=True
    ),
    "lambda_min_error": Cost(),
    "deviation": Cost(lambda s: _products(50, s), tile_passes=1, tile_products=40),
    "certified_lambda_min": replace(_CERTIFICATE, tile_products=100),
    "certified_lambda_max_limit": replace(_CERTIFICATE, tile_products=20),
    "certified_deviation": Cost(lambda s: 2 * factorisation_seconds(s), passing=2, tile_products=80),
    "factored_lambda_min_limit": _CERTIFICATE,
    "whitened_lambda_min": Cost(
        lambda s: 6 * factorisation_seconds(s) + _products(150, s), held=3, passing=2, on_host=True, whole_matrix=True
    ),
    "cosine_norm": Cost(_cosine_norm, on_host=True),
    # Opposite inputs take a second pass. It is not counted, as most inputs have none.
    "cosine_power_sums": Cost(lambda s: 3e-3 + 1.5e-8 * s.m**2, on_host=True, tile_passes=3),
    "coherence": _ENTRIES,
    "error_stats": _ENTRIES,
    "closest_pair": _ENTRIES,
    "closest_unlike_pair": Cost(lambda s: 1e-5 * s.m + 1e-8 * s.m**2, tile_passes=4),
    "general_unit_norm": Cost(_cosine_norm, on_host=True),
    "general_log_gamma": _SERIES,
    "general_gamma_m": _SERIES,
    "series_weights": _SERIES,
    "bound_frobenius": _ENTRIES,
    "linf_discrepancy_lower": Cost(
        lambda s: 4e-3 + s.n * (6e-6 + 1e-7 * s.d) if s.d > 2 else 4e-7 * s.n, whole_weights=8, on_host=True
    ),
    "linf_certain": Cost(lambda s: 0.01 + 1.6e-4 * min(s.n, 8192) if s.d == 3 else 0.0, whole_weights=3, on_host=True),
    # A family's regressions share their work, which regression.py times.
    "ridges": Cost(),
    "curve": _CURVE,
    "curve_limit": _CURVE,
    "ridge_loo_mse": _OF_WHOLE_CURVE,
    "label_projections": _OF_WHOLE_CURVE,
    "effective_dimension": _OF_WHOLE_CURVE,
    "log_determinant": _OF_WHOLE_CURVE,
    "alignment": Cost(lambda s: 1e-4 + 2e-9 * s.m**2, on_host=True, tile_passes=2),
    "alignment_centered": Cost(lambda s: 1e-4 + 2e-9 * s.m**2, on_host=True, tile_passes=3),
    "density_rules": Cost(
        lambda s: 0.015 + 2e-5 * s.m + 6e-8 * s.m**2, on_host=True, tile_passes=1, tile_products=250, vectors=1100
    ),
    "general_long_spectrum": _SERIES,
    "train_fit": _FIT,
    "test_fit": _FIT,
    "gradient_norm": Cost(lambda s: _network(2, s), whole_weights=4, on_host=True),
}


class Step(NamedTuple):
    name: str
    cost: Cost
    axes: tuple[str, ...]  # it runs once for each value of these
    of_limit: bool  # it works on G alone, which all laws with one limit share at every n


@cache
def costly_steps(names: tuple[str, ...], facts: frozenset[str]) -> list[Step]:
    """The steps behind these quantities that take time or memory.

    A quantity that is given a matrix and has no entry in `COSTS` is taken to cost what a whole spectrum does.
    """
    steps, found = steps_of(names, facts), []
    for name in sorted(steps):
        if name not in QUANTITIES:
            found.append(Step(name, COSTS[name], AXES, False))
            continue
        quantity, (_, _, axes, behind, _) = QUANTITIES[name], recipe(name, facts)
        cost = COSTS.get(quantity.limit_of or name, _WHOLE_SPECTRUM if _MATRICES & {*quantity.needs} else None)
        of_limit = "G_unit" in behind and "counts" not in behind
        if cost and not (cost.free_with_spectrum and ("eigenvalues_limit" if of_limit else "eigenvalues") in steps):
            found.append(Step(name, cost, axes, of_limit))
    return found


def needs_matrices(name: str, facts: frozenset[str]) -> bool:
    return "cosines" in recipe(name, facts).steps


def needs_whole_matrix(name: str, facts: frozenset[str]) -> bool:
    return any(step.cost.whole_matrix for step in costly_steps((name,), on_tiles(facts)))
