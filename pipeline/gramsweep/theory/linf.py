"""A bracket on the two-sided L∞ discrepancy of ReLU weights (equations 48 to 50).

L∞ is the supremum, over closed slices {w : w·x ≥ 0, w·y ≥ 0}, of |share of weights − area|. The
case y = −x is included: a whole hyperplane, of area zero. Rows of W have unit length or are zero;
a zero row counts in n and lies in no slice.

Whether weights share a hyperplane is decided to within `_ROUNDING`, so that a regular hexagon has
three antipodal pairs however its sines were rounded.
"""

import math
from functools import lru_cache

import numpy as np
import scipy
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_ROUNDING = 1e-14
_TURN = 2 * math.pi
_BLOCK_ENTRIES = 2**15

_STARTS, _ROUNDS, _STEPS = 8, 8, 4  # the search: planes followed at once, and tilts of each
_NUDGE = 1e-9  # moves a slice's edge off the weight that defines it
_LARGEST_EIGENPROBLEM = 128  # above this d, the n·d² cost of second moments is skipped

_LATTICE = 20  # the certificate pools many weights into cubes of side 1/_LATTICE
_MOST_UNPOOLED = 8192


def linf_lower(W: Floats, rng: np.random.Generator) -> float:
    """A lower bound on L∞(W): exact at d=2, and otherwise the worst slice that a search finds.

    The search only proposes slices. Each is recounted in float64, with any weight near its edge
    counted against the result. The cost is O(n·d + n·log n).

    Examples
    --------
    >>> linf_lower(np.array([[1.0, 0.0], [0.0, 1.0]]), np.random.default_rng(0))
    0.75
    """
    n, d = W.shape
    live = _live_rows(W)
    if len(live) == 0:
        return 0.5
    if d == 2:
        return _circle(live, n)
    best = _most_on_one_hyperplane(live, rng) / n
    if best == 1:
        return 1.0

    frames = rng.standard_normal((2, _STARTS, d))
    frames[0, :2] += 1e3 * math.sqrt(n) * live.mean(axis=0)
    if d <= _LARGEST_EIGENPROBLEM:
        directions = np.linalg.eigh(live.T @ live)[1].T
        best = max(best, np.count_nonzero(np.abs(live @ directions[0]) <= _ROUNDING) / n)
        frames[1, 1:3] += 1e3 * directions[0]
        frames[0, 3] += 1e3 * directions[-1]
    x, y = _search(live, frames)
    # Dead units empty a slice in proportion to its area, so half-spaces are tried as well.
    return float(max(best, _recount(live, n, np.vstack([x, x, -x]), np.vstack([y, x, -x]))))


def linf_upper(W: Floats) -> float:
    """A certain upper bound on L∞(W): exact at d=2, from a net at d=3, and otherwise 1.

    At d=3 it typically exceeds the truth by 0.02 to 0.05, and past 8192 weights its cost hardly grows.
    """
    n, d = W.shape
    if d > 3:
        return 1.0
    live = _live_rows(W)
    if len(live) == 0:
        return 0.5
    if d == 2:
        return _circle(live, n)
    share = len(live) / n
    return share * _sphere(live) + (1 - share) / 2  # dead units cost at most their share of an area


@lru_cache(maxsize=4096)
def linf_upper_iid(n: int, d: int, delta: float) -> float:
    """An upper bound on L∞ of n i.i.d. uniform weights that fails with probability at most `delta`.

    Examples
    --------
    >>> round(linf_upper_iid(10_000, 10, 0.05), 2)
    0.35
    """
    i = np.arange(min(d, n))
    log_half_spaces = math.log(2) + np.logaddexp.reduce(
        scipy.special.gammaln(n) - scipy.special.gammaln(i + 1) - scipy.special.gammaln(n - i)
    )
    mean = 2 * math.sqrt(2 * (math.log(2) + 2 * log_half_spaces) / n)
    return min(1.0, mean + math.sqrt(-math.log(delta) / (2 * n)))


def _live_rows(W: Floats) -> Floats:
    alive = W.any(axis=1)
    return W if alive.all() else W[alive]


def _circle(live: Floats, n: int) -> float:
    """L∞ at d=2, where a slice is a line or an arc of at most half a turn.

    Kuiper's statistic would do without dead units; with them, an arc and its complement no longer
    have opposite discrepancies.
    """
    flipped = np.signbit(live[:, 1])
    angles = np.arctan2(np.abs(live[:, 1]), np.where(flipped, -live[:, 0], live[:, 0]))
    wraps = angles > math.pi - _ROUNDING
    angles[wraps] -= math.pi
    order = np.argsort(angles)
    angles, flipped = angles[order], (flipped ^ wraps)[order]
    firsts = np.flatnonzero(np.diff(angles, prepend=-np.inf) > _ROUNDING)
    on_line = np.diff(firsts, append=len(live))
    behind = np.add.reduceat(flipped.astype(np.int64), firsts)

    # Both ends of every line, over a turn and a half: half a turn is then always `lines` stops.
    lines = len(firsts)
    stops = (angles[firsts] / _TURN + np.array([[0.0], [0.5], [1.0]])).ravel()
    counts = np.concatenate([on_line - behind, behind, on_line - behind])
    after = np.cumsum(counts) / n - stops
    before = after - counts / n

    def best_ahead(values: Floats) -> Floats:
        return scipy.ndimage.maximum_filter1d(values, lines + 1, origin=-((lines + 1) // 2), mode="nearest")

    excess = (best_ahead(after) - before).max()
    deficit = (best_ahead(-before) + after)[: 2 * lines]
    # A window includes its own start, where the difference is that stop's share: also a slice.
    return float(min(1.0, max(excess, deficit.max(), on_line.max() / n)))


def _most_on_one_hyperplane(live: Floats, rng: np.random.Generator) -> int:
    """The weights on the d − 1 busiest lines through the origin, which some hyperplane contains."""
    d = live.shape[1]
    keys = np.abs(live @ rng.standard_normal(d))
    order = np.argsort(keys)
    repeats = np.diff(keys[order]) < 1e-12
    suspects = np.flatnonzero(repeats)
    height = max(1, _BLOCK_ENTRIES // d)
    for top in range(0, len(suspects), height):
        block = suspects[top : top + height]
        a, b = live[order[block]], live[order[block + 1]]
        repeats[block] = (a == b).all(axis=1) | (a == -b).all(axis=1)
    sizes = np.diff(np.flatnonzero(np.r_[True, ~repeats, True]))
    return int(np.sort(sizes)[-(d - 1) :].sum())


def _orthonormal(frames: Floats) -> Floats:
    """Gram–Schmidt in place on (2, starts, d) pairs of vectors."""
    u, v = frames
    u /= np.sqrt(np.vecdot(u, u))[:, None]
    v -= np.vecdot(u, v)[:, None] * u
    v /= np.sqrt(np.vecdot(v, v))[:, None]
    return frames


def _worst_arcs(live: Floats, frames: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """The worst slice whose normals lie in each plane, by Kuiper's statistic of the projections.

    Returns its discrepancy, +1 for too many weights or −1 for too few, its half-width in radians,
    and the frame turned to point at its middle.
    """
    count = len(live)
    ranks = np.arange(count) / count
    sizes, low, high = np.empty((3, _STARTS))
    height = max(1, _BLOCK_ENTRIES // count)
    for top in range(0, _STARTS, height):
        block = slice(top, top + height)
        angles = np.sort(np.arctan2(frames[1, block] @ live.T, frames[0, block] @ live.T), axis=1)
        surplus = ranks - angles / _TURN
        rows, first, last = np.arange(len(angles)), surplus.argmin(axis=1), surplus.argmax(axis=1)
        sizes[block] = surplus[rows, last] - surplus[rows, first]
        low[block], high[block] = angles[rows, first], angles[rows, last]
    half = (high - low) % _TURN / 2
    middle, half = low + half, half + _NUDGE
    long = half > math.pi / 2  # too full to be a slice, so its complement is one that is too empty
    signs = np.where(long, -1.0, 1.0)
    cos, sin = (signs * np.cos(middle))[:, None], (signs * np.sin(middle))[:, None]
    turned = np.stack([cos * frames[0] + sin * frames[1], cos * frames[1] - sin * frames[0]])
    return sizes, signs, np.where(long, math.pi - half, half), turned


def _normals(frames: Floats, half_widths: Floats) -> Floats:
    along, across = np.sin(half_widths)[:, None] * frames[0], np.cos(half_widths)[:, None] * frames[1]
    return np.concatenate([along + across, along - across])


def _smoothed_gradient(live: Floats, normals: Floats, blur: float) -> Floats:
    """The gradient of each slice's count in its two normals, up to scale, with edges blurred."""
    gradient = np.zeros_like(normals)
    scaled = normals / blur
    height = _BLOCK_ENTRIES // len(normals)
    for top in range(0, len(live), height):
        block = live[top : top + height]
        sides = np.tanh((scaled @ block.T).astype(np.float32)).reshape(2, _STARTS, -1)
        pull = (1 - sides * sides) * (1 + sides[::-1])
        gradient += pull.reshape(len(normals), -1) @ block
    return gradient.reshape(2, _STARTS, -1)


def _search(live: Floats, frames: Floats) -> tuple[Floats, Floats]:
    """Alternate between the best slice within each plane and tilting the plane; return normals.

    A tilt moves the slice rigidly and keeps its area, so only the count needs a gradient, and
    blurring the edges does not bias it.
    """
    count, d = live.shape
    sizes, signs, half_widths, frames = _worst_arcs(live, _orthonormal(frames))
    best_sizes, best = sizes, _normals(frames, half_widths).reshape(2, _STARTS, d)
    # The blur and the step, chosen by trial on uniform weights, shrink together from round to round.
    for scale in np.geomspace(1.0, min(0.2, (d / count) ** 0.4), _ROUNDS):
        for _ in range(_STEPS):
            gx, gy = _smoothed_gradient(live, _normals(frames, half_widths), 0.5 * scale / math.sqrt(d))
            tilt = np.stack([gx + gy, gx - gy])
            tilt -= np.einsum("abs,bsd->asd", np.einsum("asd,bsd->abs", tilt, frames), frames)
            lengths = np.sqrt(np.vecdot(tilt, tilt)) + 1e-30
            frames = _orthonormal(frames + (0.15 * scale * signs / lengths)[:, :, None] * tilt)
        sizes, signs, half_widths, frames = _worst_arcs(live, frames)
        better = sizes > best_sizes
        best[:, better] = _normals(frames, half_widths).reshape(2, _STARTS, d)[:, better]
        best_sizes = np.maximum(sizes, best_sizes)
    return best[0], best[1]


def _recount(live: Floats, n: int, x: Floats, y: Floats) -> float:
    """The largest discrepancy that the slices with these unit normals certainly have."""
    doubt = _ROUNDING * live.shape[1]
    surely, possibly = np.zeros((2, len(x)))
    height = _BLOCK_ENTRIES // len(x)
    for top in range(0, len(live), height):
        block = live[top : top + height].T
        margins = np.minimum(x @ block, y @ block)
        surely += np.count_nonzero(margins > doubt, axis=1)
        possibly += np.count_nonzero(margins >= -doubt, axis=1)
    areas = np.arctan2(np.linalg.norm(x + y, axis=1), np.linalg.norm(x - y, axis=1)) / math.pi
    return float(np.maximum(surely / n - areas, areas - possibly / n).max())


@lru_cache(maxsize=8)
def _axis_net(rings: int) -> tuple[Floats, float]:
    """Frames (axis, east, south) on rings of latitude, and how far a line can be from every axis.

    A point is within half a step of a ring, and within half a step along it of an axis, so by the
    haversine formula the chord between them is at most step/√2.
    """
    step = math.pi / 2 / rings
    sizes = np.ceil(_TURN * np.sin(step * np.arange(1, rings + 1)) / step).astype(int)
    polar = np.repeat(step * (np.arange(rings) + 0.5), sizes)
    azimuth = np.concatenate([np.arange(size) * (_TURN / size) for size in sizes])
    axes = np.stack([np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)], 1)
    east = np.stack([-np.sin(azimuth), np.cos(azimuth), np.zeros_like(azimuth)], 1)
    radius = 2 * math.asin(step / math.sqrt(8)) + 1e-6  # the last term covers all rounding of angles
    return np.stack([axes, east, np.cross(east, axes)]), radius


def _pooled(live: Floats) -> tuple[Floats, Floats, Floats]:
    """Caps that hold all the weights: their centres, shares and angular radii."""
    if len(live) <= _MOST_UNPOOLED:
        return live, np.full(len(live), 1 / len(live)), np.zeros(len(live))
    side = 2 * _LATTICE + 2
    blocks = [live[top : top + _BLOCK_ENTRIES] for top in range(0, len(live), _BLOCK_ENTRIES)]

    def cubes(block: Floats) -> NDArray[np.int64]:
        return (block * _LATTICE + side / 2).astype(np.int64) @ np.array([side * side, side, 1])

    counts, chords, centres = np.zeros(side**3), np.zeros(side**3), np.zeros((side**3, 3))
    for block in blocks:
        cube = cubes(block)
        np.add.at(counts, cube, 1.0)
        np.add.at(centres, cube, block)
    used = counts > 0
    centres[used] /= np.linalg.norm(centres[used], axis=1, keepdims=True)
    for block in blocks:
        cube = cubes(block)
        np.maximum.at(chords, cube, np.linalg.norm(block - centres[cube], axis=1))
    return centres[used], counts[used] / len(live), 2 * np.arcsin(chords[used] / 2)


def _fullest_band(centres: Floats, shares: Floats, radii: Floats, rings: int) -> float:
    """An upper bound on the share of weights on any one great circle."""
    net, radius = _axis_net(rings)
    reach = np.sin(radii + radius)
    height = max(1, _BLOCK_ENTRIES // len(centres))
    return max(
        ((np.abs(net[0, top : top + height] @ centres.T) <= reach) @ shares).max()
        for top in range(0, net.shape[1], height)
    )


def _sphere(live: Floats) -> float:
    """Certify L∞ at d=3, where a slice is a great circle or a wedge around an axis.

    Rotating a wedge onto the nearest axis of a net keeps its area and moves each weight by at most
    the net's radius. Around that axis each weight is then an interval of azimuths, and Kuiper's
    statistic, with the intervals' ends taken the unfavourable way, bounds every wedge at once.
    """
    centres, shares, radii = _pooled(live)
    rings, bins = (24, 256) if len(live) <= 256 else (32, 1024)
    net, radius = _axis_net(rings)
    reach = np.sin(radii + radius)
    lengths = np.arange(bins) / bins
    # A band round a great circle has twice the slack of a wedge, so it gets a net twice as fine.
    worst = _fullest_band(centres, shares, radii, 2 * rings)
    height = max(1, _BLOCK_ENTRIES // max(len(centres), bins))
    for top in range(0, net.shape[1], height):
        east, south = net[1:, top : top + height] @ centres.T
        from_axis = np.sqrt(east * east + south * south)
        polar = from_axis <= reach  # may have any azimuth: in every full wedge and no empty one
        azimuth = np.arctan2(east, south) * (bins / _TURN) + bins
        spread = np.arcsin(reach / np.maximum(from_axis, reach)) * (bins / _TURN)
        first, last = (azimuth - spread).astype(np.int64), (azimuth + spread).astype(np.int64)
        mass = np.where(polar, 0.0, shares)
        wrapped = np.vecdot(mass, last // bins - first // bins)

        offsets = bins * np.arange(len(mass))[:, None]
        begin, end = (
            np.bincount((ends % bins + offsets).ravel(), mass.ravel(), bins * len(mass)).reshape(-1, bins)
            for ends in (first, last)
        )
        begun = np.cumsum(begin, axis=1) - lengths
        ended = np.minimum.accumulate(np.cumsum(end, axis=1) - end - lengths, axis=1)
        forwards = (begun - ended).max(axis=1) + polar @ shares
        backwards = begun.max(axis=1) - ended[:, -1]
        worst = max(worst, (np.maximum(forwards, backwards) + wrapped).max() + 1 / bins)
    return min(1.0, float(worst) + 1e-9)
