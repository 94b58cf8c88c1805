"""The laws of the weights. A new one is one function here, under `@law`."""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy

from ..devices import cpu
from ..rows import polar, unit
from .diverse import diversify
from .law import Law, Saved, Size, registering
from .streams import BLOCK, Source

LAWS: dict[str, Law] = {}
law = registering(LAWS)
_EVEN = "unit_rows", "independent", "own_limit"


@law(*_EVEN, "iid", "iid_uniform", "near_uniform")
def uniform(source: Source, start: int, stop: int) -> np.ndarray:
    """Independent and uniform on the sphere."""
    return unit(source.gaussian("weights", start, stop))


@law("independent", "own_limit", "iid", "iid_uniform", limit="gaussian")
def gaussian(source: Source, start: int, stop: int) -> np.ndarray:
    """Independent standard normal entries. The rows point the same ways as `uniform`'s."""
    return source.gaussian("weights", start, stop)


def _mixed_signs(rows: np.ndarray) -> np.ndarray:
    positive = (rows > 0) @ np.ones(rows.shape[1])
    return (positive > 0) & (positive < rows.shape[1])


@law(
    *_EVEN,
    "iid",
    "near_uniform",
    limit="matching",
    variants={"sphere": LAWS["uniform"]},
    only_inputs=("sphere", "orthant"),
    papers_only=True,
    relu_only=True,
)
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


@law("unit_rows", "independent", "drawn_from_inputs")
def superposition(source: Source, start: int, stop: int) -> np.ndarray:
    """Draw x from the law of the inputs, or from a file's rows, then w uniformly perpendicular to it (F.4)."""
    rows, x = source.gaussian("weights", start, stop), source.samples("superposition", start, stop)
    x = x if source.inputs.unit_inputs else polar(x)[0]
    for _ in range(2):  # the second pass brings w·x within the rounding that counts as a kink
        rows = unit(rows - np.einsum("ij,ij->i", rows, x)[:, None] * x)
    return rows


def _up_to(limit: int) -> Callable[[Size], str | None]:
    return lambda size: f"goes up to d={limit}; use 'uniform'" if size.d > limit else None


@law(*_EVEN, refusal=_up_to(4096), seconds=lambda s: (s.n + s.d) * s.d * (6e-8 + 2e-10 * s.d))
def orthogonal(source: Source, start: int, stop: int) -> np.ndarray:
    """Independent Haar-distributed orthonormal bases, one after another."""
    d = source.d
    first = start - start % d
    blocks = source.gaussian("weights", first, -(-stop // d) * d).reshape(-1, d, d)
    Q, R = np.linalg.qr(blocks.transpose(0, 2, 1))
    Q *= np.where(np.diagonal(R, axis1=1, axis2=2) < 0, -1.0, 1.0)[:, None, :]  # or Q is not Haar
    return unit(np.ascontiguousarray(Q.transpose(0, 2, 1).reshape(-1, d)[start - first : stop - first]))


@law(*_EVEN)
def antipodal(source: Source, start: int, stop: int) -> np.ndarray:
    """Each of `uniform`'s rows followed by its negative."""
    rows = np.repeat(uniform(source, start // 2, (stop + 1) // 2), 2, axis=0)
    rows[1::2] *= -1
    return rows[start % 2 :][: stop - start]


@law(*_EVEN, refusal=_up_to(21201))
def sobol(source: Source, start: int, stop: int) -> np.ndarray:
    """A scrambled Sobol sequence, sent through the normal quantile function onto the sphere."""
    bits = 30
    engine = scipy.stats.qmc.Sobol(source.d, bits=bits, rng=source.rng("sobol"))
    if start:
        engine.fast_forward(start)
    # SciPy warns if the first request is not a power of two, which a prefix of any length need not be.
    points = np.concatenate([engine.random(1), engine.random(stop - start - 1)])
    return unit(scipy.special.ndtri(points + 2.0 ** -(bits + 1)))  # the middle of each cell is never 0 or ½


@law(*_EVEN, axes=("n", "degree"), papers_only=True, seconds=lambda s: 0.05 + 200 * s.n**2 * (1e-8 + 1.5e-10 * s.d))
def diverse(source: Source, size: Size) -> np.ndarray:
    """`uniform`'s rows, moved by L-BFGS to minimise the regulariser R."""
    # The path of L-BFGS magnifies rounding, which BLAS's thread count would change.
    with cpu.cores.libraries().limit(limits=1):
        return diversify(uniform(source, 0, size.n), size.degree)


def _from_rows(rows: np.ndarray, source: Source, start: int, stop: int) -> np.ndarray:
    return np.ascontiguousarray(rows[start:stop], float)


def given_weights(rows: np.ndarray) -> Law:
    """The law of a file's or an array's rows. Nothing is assumed of them."""
    return Law("file", partial(_from_rows, rows), rows=rows)


def _no_weights(*_: object) -> np.ndarray:
    raise LookupError("a user's network has no single W")


def saved_law(saved: Saved) -> Law:
    """The law that stands for a user's whole network."""
    return Law("network", _no_weights, saved=saved)
