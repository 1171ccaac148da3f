"""The connected pieces of a large label image, found strip by strip on threads."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tomato_seg.image.contacts import as_pairs, connected_pieces, pair_keys
from tomato_seg.image.grid import Grid
from tomato_seg.image.paint import relabel
from tomato_seg.image.patches import NEVER, Patches, unite
from tomato_seg.runtime.jit import kernel
from tomato_seg.runtime.threads import Team

STRIP_PIXELS = 1 << 18  # So many stay in the cache.
THINNEST = 16


class Strips(NamedTuple):
    """The pieces of an image, numbered by their first pixels. Each strip holds its own parts of them, from 1."""

    strips: list[np.ndarray]
    pieces: list[np.ndarray]  # for each strip, the piece of each part, after a 0
    patches: Patches  # without colours
    labels: np.ndarray  # the label that each piece had

    @classmethod
    def of(cls, labels: np.ndarray, team: Team) -> "Strips":
        """Take contiguous int32 `labels`, and overwrite them."""
        count = max(min(labels.size // STRIP_PIXELS, len(labels) // THINNEST), 1)
        strips = np.array_split(labels, count)
        parts, names = zip(*team.map(_find_parts, strips), strict=True)
        firsts = np.cumsum([0, *(len(own) - 1 for own in names)]).tolist()
        seams = team.map(lambda at: _seam(strips[at], strips[at + 1], firsts[at], firsts[at + 1]), range(count - 1))
        across = np.concatenate([np.empty((0, 2), np.int32), *seams])
        sums = np.concatenate([parts[0].sums[:1], *(own.sums[1:] for own in parts)])
        label_of = np.concatenate([names[0][:1], *(own[1:] for own in names)])
        alike = across[label_of[across[:, 0]] == label_of[across[:, 1]]]
        piece_of = unite(alike, np.zeros(len(sums), bool), sums[:, 0].copy(), NEVER, NEVER)
        pairs = np.concatenate([across, *(own.pairs + first for own, first in zip(parts, firsts, strict=False))])
        whole = np.zeros(piece_of.max() + 1, np.int32)
        whole[piece_of] = label_of
        tables = [np.append(0, piece_of[start + 1 : stop + 1]) for start, stop in pairwise(firsts)]
        return cls(strips, tables, Patches(sums, pairs).grouped(piece_of), whole)

    def paint(self, values: np.ndarray, team: Team) -> None:
        """Write the value of each piece into the image."""
        team.map(lambda at: relabel(self.strips[at], values[self.pieces[at]], Team(1)), range(len(self.strips)))


def _find_parts(strip: np.ndarray) -> tuple[Patches, np.ndarray]:
    parts, grid = connected_pieces(strip), Grid.plain(strip.shape)
    patches = Patches.of(parts, np.empty((0, grid.size), np.float32), grid, Team(1))
    return patches, _replace(strip.ravel(), parts.ravel(), len(patches.sums))


@kernel
def _replace(labels: np.ndarray, parts: np.ndarray, count: int) -> np.ndarray:
    """Overwrite `labels` with their `parts`, and return the label that each part had."""
    names = np.zeros(count, np.int32)
    for at in range(len(labels)):
        names[np.uint32(parts[at])], labels[at] = labels[at], parts[at]
    return names


def _seam(upper: np.ndarray, lower: np.ndarray, first_upper: int, first_lower: int) -> np.ndarray:
    """Return the pairs of parts that touch between two strips, numbered through the image."""
    above, below = upper[-1:].ravel(), lower[:1].ravel()
    is_new = np.append(True, (above[1:] != above[:-1]) | (below[1:] != below[:-1])) & (above > 0) & (below > 0)
    return as_pairs(pair_keys(above[is_new] + first_upper, below[is_new] + first_lower))
