"""The connected pieces of a large label image, found strip by strip on threads."""

from typing import NamedTuple

import numpy as np

from tomato_seg.core.forest import tally
from tomato_seg.image.contacts import as_pairs, pair_keys
from tomato_seg.image.patches import NEVER, Patches, unite
from tomato_seg.image.runs import Runs
from tomato_seg.runtime.threads import Team

STRIP_PIXELS = 1 << 18  # So many stay in the cache.
THINNEST = 16


class Strip(NamedTuple):
    """The parts of pieces in one strip, numbered from 1."""

    runs: Runs
    sizes: np.ndarray
    labels: np.ndarray  # the label that each part had
    pairs: np.ndarray
    top: np.ndarray  # the parts in its first row or plane, flat
    bottom: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray) -> "Strip":
        runs = Runs.of(labels)
        parts, side = runs.pieces(), labels[0].size
        lengths, names = np.diff(runs.starts), np.zeros(parts.labels.max() + 1, np.int32)
        names[parts.labels] = runs.labels
        head, tail = runs.starts.searchsorted(np.array([side, labels.size - side + 1], np.uint32)).tolist()
        top, bottom = (parts.labels[own].repeat(lengths[own]) for own in (slice(head), slice(tail - 1, None)))
        sizes = tally(parts.labels, len(names), lengths.view(np.int32))
        return cls(parts, sizes, names, as_pairs(parts.contacts()), top[:side], bottom[-side:])


class Strips(NamedTuple):
    """The pieces of an image, numbered by their first pixels."""

    strips: list[np.ndarray]  # views of the image
    runs: list[Runs]  # of each strip's parts
    firsts: list[int]  # the parts before each strip
    piece_of: np.ndarray  # for each part, after a 0
    patches: Patches  # without colours
    labels: np.ndarray  # the label that each piece had

    @classmethod
    def of(cls, labels: np.ndarray, team: Team) -> "Strips":
        """Take contiguous int32 `labels`."""
        count = max(min(labels.size // STRIP_PIXELS, len(labels) // THINNEST), 1)
        strips = [labels[len(labels) * at // count : len(labels) * (at + 1) // count] for at in range(count)]
        parts = team.map(Strip.of, strips)
        firsts = np.cumsum([0, *(len(own.sizes) - 1 for own in parts)]).tolist()
        seams = team.map(lambda at: _seam(parts[at].bottom, parts[at + 1].top, *firsts[at : at + 2]), range(count - 1))
        across = np.concatenate([np.empty((0, 2), np.int32), *seams])
        sizes = np.concatenate([[0], *(own.sizes[1:] for own in parts)])
        label_of = np.concatenate([parts[0].labels[:1], *(own.labels[1:] for own in parts)])
        alike = across[label_of[across[:, 0]] == label_of[across[:, 1]]]
        piece_of = unite(alike, np.zeros(len(sizes), bool), sizes.copy(), NEVER, NEVER)
        pairs = np.concatenate([across, *(own.pairs + first for own, first in zip(parts, firsts, strict=False))])
        whole = np.zeros(piece_of.max() + 1, np.int32)
        whole[piece_of] = label_of
        patches = Patches(sizes[:, None], pairs).grouped(piece_of)
        return cls(strips, [own.runs for own in parts], firsts, piece_of, patches, whole)

    def paint(self, values: np.ndarray, team: Team) -> None:
        """Write the value of each piece into the image."""

        def paint(at: int) -> None:
            table = values[np.append(0, self.piece_of[self.firsts[at] + 1 : self.firsts[at + 1] + 1])].astype(np.int32)
            self.runs[at]._replace(labels=table.take(self.runs[at].labels)).paint(self.strips[at])

        team.map(paint, range(len(self.strips)))


def _seam(above: np.ndarray, below: np.ndarray, first_upper: int, first_lower: int) -> np.ndarray:
    """Return the pairs of parts that touch between two strips, numbered through the image."""
    is_new = np.append(True, (above[1:] != above[:-1]) | (below[1:] != below[:-1])) & (above > 0) & (below > 0)
    return as_pairs(pair_keys(above[is_new] + first_upper, below[is_new] + first_lower))
