"""`small="merge"` on tiles.

Joining the most similar pairs first, but never two large segments, gives a minimum spanning forest. The best contact
of a group that lies wholly in one tile belongs to that forest whatever the other tiles hold. So a tile joins its own
small segments to what is large or shared, and only the contacts of small shared ones wait for the global step.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tomato_seg.core.persistence import falling_order
from tomato_seg.image.contacts import pair_keys, touching_pairs
from tomato_seg.image.patches import NEVER, pair_similarities, unite
from tomato_seg.runtime.threads import Team
from tomato_seg.tiled.graph import task
from tomato_seg.tiled.parts import Parts, PendingTile, Segments, Stage, first_rows, wholes_by_tile
from tomato_seg.tiled.spill import SpillStore
from tomato_seg.tiled.stitcher import Stitcher


class AbsorbReport(NamedTuple):
    """The groups of one tile that may grow further, each around one large or shared segment: its core."""

    parts: Parts
    cores: np.ndarray  # keys
    is_large: np.ndarray
    pairs: np.ndarray  # (m, 2) rows of `parts` that touch
    similarities: np.ndarray
    contacts: np.ndarray  # (m, 2) keys of the segments that touch there, which break ties as in memory


def absorb(stage: Stage, min_size: int, stitcher: Stitcher) -> Stage:
    """Return the segments once the small ones have joined what they touch."""
    return stitcher.stage([task(_absorb_tile, segments, min_size, stitcher.store) for segments in stage], _absorb_seams)


def _absorb_tile(segments: Segments, min_size: int, store: SpillStore) -> tuple[PendingTile, AbsorbReport]:
    parts, pairs = segments.parts, touching_pairs(segments.paint(), Team(1))
    similarities = pair_similarities(parts.sums, pairs)
    order = falling_order(similarities)
    pairs, similarities = pairs.take(order, axis=0), similarities[order]
    is_large = parts.sums[:, 0] >= min_size
    is_core = is_large | segments.is_shared
    groups = _unite(pairs, is_core)
    core = np.zeros(groups.max() + 1, np.int64)
    core[groups[is_core]] = np.flatnonzero(is_core)

    a, b = groups[pairs].T
    undecided = np.flatnonzero((a != b) & ~(is_large[core[a]] & is_large[core[b]]))
    best = undecided[np.unique(pair_keys(a[undecided], b[undecided]), return_index=True)[1]]
    shared = np.setdiff1d(np.append(groups[segments.is_shared], groups[pairs[best]]), [0])

    wholes = parts._replace(sums=parts.sums[:, :0].copy()).grouped(groups)  # Shared sums would count once per tile.
    rows = np.searchsorted(shared, groups[pairs[best]]).astype(np.int32)
    cores = core[shared]
    report = AbsorbReport(
        wholes.take(shared), parts.key[cores], is_large[cores], rows, similarities[best], parts.key[pairs[best]]
    )
    return PendingTile(store.put((wholes, shared, groups[segments.rows])), segments.image), report


def _unite(pairs: np.ndarray, settled: np.ndarray) -> np.ndarray:
    return unite(pairs, settled.copy(), np.zeros(len(settled), np.int64), NEVER, NEVER)


def _absorb_seams(reports: Sequence[AbsorbReport]) -> list[Parts]:
    lists = [report.parts for report in reports]
    firsts = first_rows(lists)
    keys, is_large, _, similarities, contacts = map(np.concatenate, list(zip(*reports, strict=True))[1:])
    _, first, core = np.unique(keys, return_index=True, return_inverse=True)
    pairs = np.concatenate([core[report.pairs + start] for report, start in zip(reports, firsts, strict=False)])
    order = np.lexsort((contacts[:, 1], contacts[:, 0], -similarities))
    groups = _unite(pairs[order].astype(np.int32), is_large[first])[core]
    return wholes_by_tile(Parts.joined(lists).grouped(groups), groups, firsts)
