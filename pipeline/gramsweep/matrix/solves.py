"""The iterations that a team's leader runs on a matrix in tiles. `Pool.lead` calls them."""

from functools import partial

import numpy as np

from . import preconditioner, tiles
from .basis import Basis
from .certificate import is_definite
from .conjugate import conjugate_gradients
from .davidson import Davidson, rounding_norm
from .dense import DenseMatrix
from .interface import TILE_RESIDUAL, Estimate, NoSolution
from .preconditioner import RoughInverse
from .team import Team
from .tiles import MatrixName

_MOST_STEPS = 1500  # of conjugate gradients
_MOST_REFINEMENTS = 4
_PAIRS = 512  # of inputs that may nearly repeat, among which the tiles' rounding is made good
_LOWEST = 64  # Ritz vectors that Davidson's method leaves, to speed the certificate


def product(team: Team, name: MatrixName, V: np.ndarray, shift: float = 0.0) -> np.ndarray:
    """V·(A + shift·I), with the tiles as they are stored."""
    return team.total(tiles.multiply, name, V) + shift * V


def exact_product(team: Team, name: MatrixName, V: np.ndarray) -> np.ndarray:
    return team.total(tiles.multiply_exactly, name, V)


def step(team: Team, name: MatrixName) -> float:
    """The most that rounding moved an entry of the tiles."""
    return max(team.gather(tiles.rounding, name))


def _block(team: Team, name: MatrixName, inputs: np.ndarray) -> DenseMatrix:
    return DenseMatrix.of(team.tiler.kernel(name.kernel), team.tiler.whole.take(inputs)).times(1 / name.unit)


def extremes_of_block(team: Team, name: MatrixName, inputs: np.ndarray) -> tuple[float, float]:
    """The least and greatest eigenvalues of the block of some inputs. The whole matrix's lie outside them."""
    block = _block(team, name, inputs)
    return block.smallest(), block.norm()


def least_of_suspects(team: Team, name: MatrixName) -> float:
    """The least eigenvalue on the inputs that are likeliest to cancel."""
    return extremes_of_block(team, name, preconditioner.likeliest_to_cancel(team, name, 3, tiles.NEIGHBOURS + 1))[0]


def solve(team: Team, name: MatrixName, B: np.ndarray, ridge: float) -> tuple[np.ndarray, np.ndarray]:
    """X with X·(A + ridge·I) ≈ B, and its residual."""
    shifted, rough_inverse = partial(product, team, name, shift=ridge), RoughInverse(team, name, ridge)
    rounding, aims = rounding_norm(step(team, name), team.rows), TILE_RESIDUAL * np.linalg.norm(B, axis=1)
    X, R = np.zeros(B.shape), B
    for _ in range(_MOST_REFINEMENTS):
        change = conjugate_gradients(shifted, rough_inverse, R, 0.7 * aims, _MOST_STEPS)
        if change is None:
            break
        X += change
        R = B - shifted(X)
        if rounding and (np.linalg.norm(R, axis=1) + rounding * np.linalg.norm(X, axis=1) > aims).any():
            R = B - exact_product(team, name, X) - ridge * X
        if (np.linalg.norm(R, axis=1) <= aims).all():
            return X, R
    raise NoSolution


def _patch(team: Team, name: MatrixName) -> tuple[np.ndarray, np.ndarray]:
    """Inputs that nearly repeat, and what rounding took from their block. It would shuffle their tiny eigenvalues."""
    inputs = preconditioner.likeliest_to_cancel(team, name, min(_PAIRS, team.rows // 4 + 1), 2)
    return inputs, _block(team, name, inputs).to_array() - team.total(tiles.stored_block, name, inputs)


def smallest(team: Team, name: MatrixName, largest: float) -> Estimate | None:
    """The smallest eigenvalue, given the largest. None if the iteration stalls."""
    rough_inverse = RoughInverse(team, name)
    team.kept.pop("lowest", None)
    moved = step(team, name)
    patched, patch = _patch(team, name) if moved else (np.arange(0), np.empty((0, 0)))

    def patched_product(V: np.ndarray) -> np.ndarray:
        AV = product(team, name, V)
        AV[:, patched] += V[:, patched] @ patch
        return AV

    solver = Davidson(team, largest, patched_product, moved, partial(exact_product, team, name), patched)
    found = solver.iterate(rough_inverse)
    team.kept["lowest"] = name, solver.leave_lowest(_LOWEST)
    return found


def is_above(team: Team, name: MatrixName, floor: float, probes: np.ndarray) -> bool:
    """Whether it is certified that every eigenvalue of the stored tiles is above `floor`, which is positive."""
    unshifted = RoughInverse(team, name, linear=True)
    owner, values = team.kept.get("lowest", (None, None))
    values = values if owner == name and values[0] > floor else np.empty(0)
    lowest, gains = Basis(team, Davidson.VECTORS, len(values)), 1 / (values - floor) - 1 / values

    def rough_inverse(R: np.ndarray) -> np.ndarray:
        """The shift changes the inverse most on the lowest eigenvectors."""
        return unshifted(R) + lowest.combined(gains * lowest.overlaps(R))

    return is_definite(partial(product, team, name, shift=-floor), rough_inverse, probes)


def is_within(team: Team, name: MatrixName, sign: int, ceiling: float, probes: np.ndarray) -> bool:
    """The same, that `sign` times every eigenvalue is below `ceiling`."""
    return is_definite(lambda V: ceiling * V - sign * product(team, name, V), lambda R: R, probes)
