"""A compact seeded watershed on a bucket queue, in time linear in the pixels."""

from collections.abc import Sequence

import numpy as np

from tomato_seg.image.grid import Grid
from tomato_seg.runtime.jit import kernel

f32 = np.float32
u32 = np.uint32
LEVELS = 255  # Of the relief.
BUCKETS = 2048  # Priorities are levels plus the cost of distance, up to this.
PAGE = 32  # A bucket is a list of pages of this many entries, which are read in the order in which they lie in memory.
# A pixel that waits in the queue, with its offset from the place where its front left the seed.
ENTRY = np.dtype([("at", u32), ("label", np.int32), ("z", f32), ("y", f32), ("x", f32)])


def flood(
    seeds: np.ndarray, relief: np.ndarray, steps: Sequence[float], compactness: float, limit: float
) -> np.ndarray:
    """Return the seeds of a volume, grown over the `relief` from its lowest levels up.

    The relief runs from 1 to `LEVELS`, and is 0 where nothing may grow. Each unit of distance from a seed counts as
    `compactness` levels, so that plateaus are shared evenly and little leaks through a gap in a wall. No pixel is
    further than `limit` from its seed.
    """
    grid = Grid.around(seeds.shape, (1, 1, 1))
    labels, free = np.zeros(grid.size, np.int32), np.zeros(grid.size, np.uint8)
    grid.view(labels)[...] = seeds
    np.multiply(relief, seeds == 0, out=grid.view(free))
    strides = zip(grid.steps, np.diag(steps), seeds.shape, strict=True)
    moves = [(sign * stride, sign * step) for stride, step, size in strides if size > 1 for sign in (-1, 1)]
    offsets, shifts = np.array([move[0] for move in moves], np.int64), np.array([move[1] for move in moves], f32)
    # Pages are used again, so most of the queue is never touched and takes no memory.
    queue = np.empty(seeds.size + (BUCKETS + 2) * PAGE, ENTRY)
    farthest = f32(min(limit**2 * (1 + 1e-6), 1e30))
    _flood(labels, free, offsets, shifts.reshape(-1, 3), f32(compactness), farthest, queue)
    return grid.view(labels).copy()


@kernel
def _flood(
    labels: np.ndarray,
    free: np.ndarray,
    offsets: np.ndarray,
    shifts: np.ndarray,
    compactness: float,
    farthest: float,
    queue: np.ndarray,
) -> None:
    """`free` is the level of each pixel until a front takes it. Each pixel enters the queue once, with its label."""
    # Page k is the first of bucket k. `links` gives the next page of a bucket, and from `links[0]` the spare ones.
    tails, links = (np.arange(BUCKETS) * PAGE).astype(u32), np.arange(1, len(queue) // PAGE + 1).astype(u32)
    links[0] = BUCKETS

    # Not a `helper`, whose array arguments would be reference-counted at each call.
    def append(bucket: u32, at: u32, label: int, z: f32, y: f32, x: f32) -> None:
        index = tails[bucket]
        new = queue[index]
        new.at, new.label, new.z, new.y, new.x = at, label, z, y, x
        tails[bucket] = index + 1
        if (index + 1) % PAGE == 0:
            page = links[0]
            links[0], links[u32(index // PAGE)], tails[bucket] = links[page], page, page * PAGE

    for at in range(np.uint64(len(labels))):
        if labels[at]:
            around = np.uint8(0)
            for move in range(len(offsets)):
                around |= free[u32(np.int64(at) + offsets[move])]
            if around:
                append(u32(1), u32(at), labels[at], f32(0), f32(0), f32(0))
    for bucket in range(1, BUCKETS):
        index = u32(bucket * PAGE)
        while index != tails[bucket]:
            entry = queue[index]
            for move in range(len(offsets)):
                neighbor = u32(entry.at + offsets[move])
                if not free[neighbor]:
                    continue
                z, y, x = entry.z + shifts[move, 0], entry.y + shifts[move, 1], entry.x + shifts[move, 2]
                squared = z * z + y * y + x * x
                if squared <= farthest:
                    priority = np.int32(min(compactness * np.sqrt(squared), f32(BUCKETS - 1 - LEVELS))) + free[neighbor]
                    labels[neighbor], free[neighbor] = entry.label, 0
                    append(u32(max(priority, bucket)), neighbor, entry.label, z, y, x)
            index = u32(index + 1)
            if index % PAGE == 0:
                page = u32(index // PAGE - 1)
                index, links[page], links[0] = u32(links[page] * PAGE), links[0], page
