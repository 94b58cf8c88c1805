"""The laws of the weights. A new one is one function here, under `@law`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .rows import unit
from .streams import BLOCK, Source

if TYPE_CHECKING:
    from .training import Training


class Size(NamedTuple):
    d: int
    m: int
    n: int
    degree: int


@dataclass(frozen=True)
class Law:
    """How to make weights, and what the theory may assume of them.

    A law without `axes` is an endless sequence, and `make(source, start, stop)` gives any stretch of
    it. A law with `axes` makes each W whole, as `make(source, size)`; such weights are kept in the store.
    """

    make: Callable[..., np.ndarray]
    description: str = ""
    axes: tuple[str, ...] = ()  # what a whole W depends on, besides d and the trial
    unit_rows: bool = True
    iid: bool = False  # rows are independent, and G is the mean of G_n
    independent: bool = True  # of X, where that is drawn from a law
    own_limit: bool = True  # G_n tends to G
    kernel: str = "uniform"  # whose closed form G takes
    near_uniform: bool = False  # most rows are `uniform`'s, so the two share their counts
    same_as: dict[str, str] = field(default_factory=dict)  # kind of inputs -> the law it then is
    refusal: Callable[[str, Size], str | None] | None = None  # why it cannot serve these inputs and sizes
    seconds: Callable[[Size], float] | None = None  # rough time to make W, where that is not just a draw
    carried: int = 0  # bytes of data that travel with it to each worker
    training: "Training | None" = None  # for trained weights, their examples and recipe

    @property
    def iid_uniform(self) -> bool:
        return self.iid and self.kernel == "uniform"


LAWS: dict[str, Law] = {}


def law(**traits: Any) -> Callable[[Callable[..., np.ndarray]], Callable[..., np.ndarray]]:
    """Register a function as a distribution of its own name, described by its docstring."""

    def register(make: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
        LAWS[make.__name__] = Law(make, " ".join((make.__doc__ or "").split()), **traits)
        return make

    return register


@law(iid=True, near_uniform=True)
def uniform(source: Source, start: int, stop: int) -> np.ndarray:
    """Independent and uniform on the sphere."""
    return unit(source.gaussian("weights", start, stop))


def _matching_refusal(inputs: str, size: Size) -> str | None:
    if inputs == "file":
        return "is defined only for 'sphere' and 'orthant' inputs; for a file, use 'superposition'"
    return "has a closed form only for degree 1; use 'superposition'" if size.degree > 1 else None


def _mixed_signs(rows: np.ndarray) -> np.ndarray:
    positive = (rows > 0) @ np.ones(rows.shape[1])
    return (positive > 0) & (positive < rows.shape[1])


@law(iid=True, kernel="matching", near_uniform=True, same_as={"sphere": "uniform"}, refusal=_matching_refusal)
def matching(source: Source, start: int, stop: int) -> np.ndarray:
    """Uniform on the weights whose hyperplane cuts the inputs' support (F.4). For the orthant, these are
    `uniform`'s rows with those of a single sign drawn again."""
    first = start - start % BLOCK
    rows = source.gaussian("weights", first, stop)
    rejected = ~_mixed_signs(rows)
    for top in range(0, len(rows), BLOCK):
        holes = top + np.flatnonzero(rejected[top : top + BLOCK])
        rng = source.rng("matching", (first + top) // BLOCK)
        while len(holes):
            fresh = rng.standard_normal((2 * len(holes), source.d))
            fresh = fresh[_mixed_signs(fresh)][: len(holes)]
            rows[holes[: len(fresh)]] = fresh
            holes = holes[len(fresh) :]
    return unit(rows[start - first :])


@law(own_limit=False)
def superposition(source: Source, start: int, stop: int) -> np.ndarray:
    """Draw x from the law of the inputs, or from a file's rows, then w uniformly perpendicular to it (F.4)."""
    rows, x = source.gaussian("weights", start, stop), source.samples("superposition", start, stop)
    for _ in range(2):  # the second pass brings w·x within the rounding that counts as a kink
        rows = unit(rows - np.einsum("ij,ij->i", rows, x)[:, None] * x)
    return rows


def _up_to(limit: int) -> Callable[[str, Size], str | None]:
    return lambda inputs, size: f"goes up to d={limit}; use 'uniform'" if size.d > limit else None


@law(refusal=_up_to(4096), seconds=lambda s: (s.n + s.d) * s.d * (6e-8 + 2e-10 * s.d))
def orthogonal(source: Source, start: int, stop: int) -> np.ndarray:
    """Independent Haar-distributed orthonormal bases, one after another."""
    d = source.d
    first = start - start % d
    blocks = source.gaussian("weights", first, -(-stop // d) * d).reshape(-1, d, d)
    Q, R = np.linalg.qr(blocks.transpose(0, 2, 1))
    Q *= np.where(np.diagonal(R, axis1=1, axis2=2) < 0, -1.0, 1.0)[:, None, :]  # or Q is not Haar
    return unit(np.ascontiguousarray(Q.transpose(0, 2, 1).reshape(-1, d)[start - first : stop - first]))


@law()
def antipodal(source: Source, start: int, stop: int) -> np.ndarray:
    """Each of `uniform`'s rows followed by its negative."""
    rows = np.repeat(uniform(source, start // 2, (stop + 1) // 2), 2, axis=0)
    rows[1::2] *= -1
    return rows[start % 2 :][: stop - start]


@law(refusal=_up_to(21201))
def sobol(source: Source, start: int, stop: int) -> np.ndarray:
    """A scrambled Sobol sequence, sent through the normal quantile function onto the sphere."""
    from scipy.special import ndtri
    from scipy.stats import qmc

    bits = 30
    engine = qmc.Sobol(source.d, bits=bits, rng=source.rng("sobol"))
    if start:
        engine.fast_forward(start)
    # SciPy warns if the first request is not a power of two, which a prefix of any length need not be.
    points = np.concatenate([engine.random(1), engine.random(stop - start - 1)])
    return unit(ndtri(points + 2.0 ** -(bits + 1)))  # the middle of each cell is never 0 or ½


@law(axes=("n", "degree"), seconds=lambda s: 0.05 + 200 * s.n**2 * (1e-8 + 1.5e-10 * s.d))
def diverse(source: Source, size: Size) -> np.ndarray:
    """`uniform`'s rows, moved by L-BFGS to minimise the regulariser R."""
    from threadpoolctl import threadpool_limits

    from .diverse import diversify

    # The path of L-BFGS magnifies rounding, which BLAS's thread count would change.
    with threadpool_limits(1):
        return diversify(uniform(source, 0, size.n), size.degree)
