"""Where the points of a frame were in the frame before.

The points lie on a lattice, and are grouped into pieces that follow the frame's borders. Each piece looks for the step
that matches its colours best, among those of its neighbours and some at random, as in Barnes, Shechtman, Finkelstein
and Goldman, "PatchMatch", 2009. So the motion changes where objects end.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from tomato_seg.runtime.jit import helper, kernel

CELL = 400  # Points in a cell of the lattice. No piece reaches beyond its cell.
PROBES = 20  # Points of a piece that are compared in the search.
MOST_SWEEPS = 12
SETTLED = 0.04  # Sweeps end once one lowers the errors by less than this share.
GUESSES = 8  # At random, in each sweep, for a piece that matches poorly.
REMEMBERED = 32  # Steps of a piece whose errors are kept, since most come up again. A power of two.
FARTHEST = 0.2  # Of the longest side.
SMOOTHNESS = 0.04  # The cost of differing from a neighbour, as a share of the tolerance.
FAINT = 0.1  # Colours always match if they are nearer than this share of the frame's contrast.


class Lattice(NamedTuple):
    """Points of a volume, cell after cell."""

    points: np.ndarray  # (n, 3)
    pixels: np.ndarray  # the flat index of each
    cells: np.ndarray  # of each
    around: np.ndarray  # (n, 6): the points that lie half a cell away along each axis
    stride: int

    @classmethod
    def of(cls, shape: tuple[int, ...], count: int) -> Self:
        """Return about `count` points."""
        axes = max(sum(length > 1 for length in shape), 1)
        stride, side = max(round((math.prod(shape) / count) ** (1 / axes)), 1), round(CELL ** (1 / axes))
        sides = np.array([-(-length // stride) for length in shape])
        places = np.indices(tuple(sides)).reshape(3, -1)
        cells = np.ravel_multi_index(tuple(places // side), tuple(sides))
        order = np.argsort(cells, kind="stable")
        places, rows = places[:, order], np.argsort(order)
        steps = np.concatenate([np.eye(3, dtype=int), -np.eye(3, dtype=int)]) * (side // 2)
        around = [rows[np.ravel_multi_index(tuple(places + step[:, None]), tuple(sides), "clip")] for step in steps]
        points = places.T * stride + (np.subtract(shape, 1) % stride) // 2
        points, pixels = np.ascontiguousarray(points, np.int32), np.ravel_multi_index(tuple(points.T), shape)
        return cls(points, pixels, cells[order], np.stack(around, 1).astype(np.int32), stride)


class Motion(NamedTuple):
    """For each point of a lattice."""

    steps: np.ndarray  # (n, 3): to where it was
    origins: np.ndarray  # the flat index of that pixel, or -1 if it was out of view
    matches: np.ndarray  # whether the colours there are its own


def find_motion(now: np.ndarray, before: np.ndarray, lattice: Lattice, parts: np.ndarray, steps: np.ndarray) -> Motion:
    """Match two (Z, Y, X, C) frames, given the part of the frame that each point is in, and a guess of its step."""
    ratios, faint = _exposure(now, before, lattice.points[:: len(parts) // 1000 | 1].copy())
    lit = np.sort(ratios[ratios > 0])
    gain = lit[len(lit) // 2] if 2 * len(lit) > len(ratios) else 1.0
    frames = now, before, np.float32(gain)
    return Motion(
        *_of_points(*frames, lattice.points, *_search(*frames, faint, lattice, parts.astype(np.int32), steps))
    )


@kernel
def _exposure(now: np.ndarray, before: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, float]:
    """Return how many times brighter each point has become, or 0; and the difference that is too faint to count."""
    ratios, means, contrast = np.zeros(len(points)), np.zeros(now.shape[3]), 0.0
    for row, (z, y, x) in enumerate(points):
        own = old = 0.0
        for channel in range(len(means)):
            own, old = own + now[z, y, x, channel], old + before[z, y, x, channel]
            means[channel] += now[z, y, x, channel] / len(points)
        ratios[row] = own / old if old > 0 else 0.0
    for z, y, x in points:
        for channel in range(len(means)):
            contrast += abs(now[z, y, x, channel] - means[channel]) / len(points)
    return ratios, FAINT * contrast + 1e-30


@helper
def _distance(now: np.ndarray, before: np.ndarray, gain: float, points: np.ndarray, row: int, step: tuple) -> Any:
    """Return how much a point differs from the pixel of `before` that is one step away, or the nearest in view."""
    depth, height, width, channels = now.shape
    z, y, x = points[row, 0], points[row, 1], points[row, 2]
    far_z = np.uint32(min(max(z + step[0], 0), depth - 1))
    far_y = np.uint32(min(max(y + step[1], 0), height - 1))
    far_x = np.uint32(min(max(x + step[2], 0), width - 1))
    total = np.float32(0)
    for channel in range(np.uint32(channels)):
        own = np.float32(now[np.uint32(z), np.uint32(y), np.uint32(x), channel])
        total += abs(own - gain * np.float32(before[far_z, far_y, far_x, channel]))
    return total


@helper
def _pieces(cells: np.ndarray, parts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the piece of each point, and for each piece some of its points from all over it, and their count."""
    piece_of, latest, count, first = np.empty(len(parts), np.int32), np.full(parts.max() + 2, -1), 0, 0
    sizes = np.zeros(len(parts), np.int32)
    for row in range(len(parts)):
        first = count if row and cells[row] != cells[row - 1] else first
        if latest[parts[row]] < first:
            latest[parts[row]], count = count, count + 1
        piece_of[row] = latest[parts[row]]
        sizes[piece_of[row]] += 1
    probes, seen = np.empty((count, PROBES), np.int32), np.zeros(count, np.int32)
    for row, piece in enumerate(piece_of):
        probes[piece, seen[piece] * PROBES // max(sizes[piece], PROBES)] = row
        seen[piece] += 1
    return piece_of, probes, np.minimum(seen, PROBES)


@helper
def _candidate(trial: int, found: np.ndarray, piece: int, near: np.ndarray, reach: np.ndarray, dice: int) -> tuple:
    """Return a piece's own step, then its neighbours', then some at random, and then the next ones to its own."""
    source = near[trial - 1] if 0 < trial <= 6 else piece
    z, y, x = np.int64(found[source, 0]), np.int64(found[source, 1]), np.int64(found[source, 2])
    if trial > 6 + GUESSES:
        axis, sign = trial % 3, 1 - trial % 2 * 2
        return z + sign * (axis == 0 and reach[0] > 0), y + sign * (axis == 1), x + sign * (axis == 2)
    if trial > 6:
        share = 0.6 ** (trial - 7) / 127.5
        z += round(reach[0] * share * ((dice >> 8 & 255) - 127.5))
        y += round(reach[1] * share * ((dice >> 16 & 255) - 127.5))
        x += round(reach[2] * share * ((dice >> 24 & 255) - 127.5))
    return z, y, x


@helper
def _key(z: int, y: int, x: int) -> int:
    """Return one number for a step. It is not negative."""
    return (z & 0xFFFFF) << 40 | (y & 0xFFFFF) << 20 | x & 0xFFFFF


@kernel
def _search(
    now: np.ndarray,
    before: np.ndarray,
    gain: float,
    faint: float,
    lattice: Lattice,
    parts: np.ndarray,
    steps: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """Return the piece of each point; and for each piece its step, the mean error there, and the error it tolerates."""
    points, (depth, height, width, _) = lattice.points, now.shape
    piece_of, probes, counts = _pieces(lattice.cells, parts)
    reach = np.full(3, FARTHEST * max(height, width))
    reach[0] = FARTHEST * (depth - 1)
    # A piece tolerates the differences between its own nearby pixels, which are those of its noise and its texture.
    found, tolerances, near = np.empty((len(probes), 3), np.int32), np.full(len(probes), faint), np.empty(6, np.int32)
    errors, shift = np.full(len(probes), np.inf), (lattice.stride + 1) // 2
    for piece, count in enumerate(counts):
        for a in range(3):
            found[piece, a] = steps[probes[piece, count // 2], a]
        for k in range(count):
            step = (0, shift * (k & 1), shift * (~k & 1))
            tolerances[piece] += _distance(now, now, np.float32(1), points, probes[piece, k], step) / count
    dice, total = 1, np.inf
    # The error of a step that was given up early is a lower bound.
    tried, sums = np.full((len(probes), REMEMBERED), -1), np.empty((len(probes), REMEMBERED), np.float32)
    for sweep in range(MOST_SWEEPS):
        for turn in range(len(probes)):
            piece, best = len(probes) - 1 - turn if sweep % 2 else turn, np.inf
            count, tolerance = counts[piece], tolerances[piece]
            for k in range(6):
                near[k] = piece_of[lattice.around[probes[piece, count * (sweep % 3 * 2 + 1) // 6], k]]
            for trial in range(7 + GUESSES + 6):
                if 6 < trial <= 6 + GUESSES and errors[piece] < 0.7 * tolerance:
                    continue
                dice = (dice * 1664525 + 1013904223) & 0xFFFFFFFF
                z, y, x = _candidate(trial, found, piece, near, reach, dice)
                if trial and z == found[piece, 0] and y == found[piece, 1] and x == found[piece, 2]:
                    continue
                slot, key = (z * 11 + y * 7 + x) & (REMEMBERED - 1), _key(z, y, x)
                is_known = tried[piece, slot] == key
                error = sums[piece, slot] if is_known else np.float32(0)
                if error >= best:
                    continue
                apart = 0
                for other in near:
                    steps_apart = abs(z - found[other, 0]) + abs(y - found[other, 1]) + abs(x - found[other, 2])
                    apart += (other != piece) * min(steps_apart, 3 * shift)
                length = (abs(z) + abs(y) + abs(x)) / reach[1]  # Of two steps that match alike, the shorter wins.
                penalty = (apart / (3 * shift) + length) * SMOOTHNESS * tolerance * PROBES
                if penalty + error >= best:
                    continue
                if trial or not is_known:  # The step that a piece has was summed to the end.
                    error = np.float32(0)
                    for k in range(count):
                        error += _distance(now, before, gain, points, probes[piece, k], (z, y, x))
                        if penalty + error >= best:
                            break
                    tried[piece, slot], sums[piece, slot] = key, error
                if penalty + error < best:
                    best, errors[piece] = penalty + error, error / count
                    found[piece, 0], found[piece, 1], found[piece, 2] = z, y, x
        last, total = total, (errors / tolerances * counts).sum()
        if total >= (1 - SETTLED) * last:
            break
    return piece_of, found, errors, tolerances


@kernel
def _of_points(
    now: np.ndarray,
    before: np.ndarray,
    gain: float,
    points: np.ndarray,
    piece_of: np.ndarray,
    found: np.ndarray,
    errors: np.ndarray,
    tolerances: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """Return the fields of `Motion`, from what `_search` found for the pieces."""
    depth, height, width, _ = now.shape
    steps, origins, matches = np.empty_like(points), np.full(len(points), -1), np.zeros(len(points), np.bool_)
    for row, piece in enumerate(piece_of):
        z, y, x = np.int64(found[piece, 0]), np.int64(found[piece, 1]), np.int64(found[piece, 2])
        steps[row, 0], steps[row, 1], steps[row, 2] = z, y, x
        far_z, far_y, far_x = points[row, 0] + z, points[row, 1] + y, points[row, 2] + x
        if 0 <= far_z < depth and 0 <= far_y < height and 0 <= far_x < width:
            origins[row] = (far_z * height + far_y) * width + far_x
            is_near = _distance(now, before, gain, points, row, (z, y, x)) < 2 * tolerances[piece]
            matches[row] = is_near and errors[piece] < 1.5 * tolerances[piece]
    return steps, origins, matches
