"""Putting an object together from the pieces of a hierarchy of regions."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tomato_seg.image.box import Box
from tomato_seg.image.method import Options
from tomato_seg.image.one_tile import OneTile
from tomato_seg.image.paint import relabel
from tomato_seg.image.pixels import Pixels
from tomato_seg.methods.regions import REGIONS
from tomato_seg.methods.regions.build import build
from tomato_seg.methods.regions.hierarchy import RegionHierarchy
from tomato_seg.runtime.threads import Team
from tomato_seg.selection.borders import Blocks
from tomato_seg.selection.cues import Marks
from tomato_seg.selection.detail import Detail
from tomato_seg.selection.graph import find_pieces
from tomato_seg.selection.network import Network, fitted
from tomato_seg.selection.picker import Picker, completed, paint_mask
from tomato_seg.selection.prompts import Prompts
from tomato_seg.selection.smoothing import Smoother
from tomato_seg.selection.spreading import shortest_paths
from tomato_seg.selection.tidying import tidied

SMALL_BOX = 0.02  # A box with less than this share of the image holds too few superpixels.
SMALL_BOX_IF_REDUCED = 0.1  # In a large image, a closer look also shows more detail.
FAR_WEIGHT = 0.25  # In a box, the odds with the points have this weight where no cheap path leads to a point.
FEW_IDS = 16  # Up to this many ids, the network is asked about each in turn.


class Prepared(NamedTuple):
    """What all prompts on an image need."""

    pieces: np.ndarray  # int32 image: from 1, and 0 where nothing is valid
    network: Network
    smoother: Smoother | None
    blocks: Blocks | None  # if the hierarchy was built on a reduced copy


@dataclass(eq=False)
class RegionPicker(Picker):
    """Asks the network. What all prompts need is worked out at the first of them."""

    tree: RegionHierarchy
    _closer: "tuple[Box, RegionPicker] | None" = None  # for the last small box
    _boxed: tuple[Box, np.ndarray] | None = None  # the odds of the last box alone

    @classmethod
    def of(cls, pixels: Pixels, workers: int | None) -> "RegionPicker":
        """Return the picker of an image that has no hierarchy of regions yet."""
        options = Options(
            **{option.name: option.default for option in REGIONS.options}, n_segments=None, is_only_cut=False
        )
        with Team(workers) as team:
            return cls(pixels, build(OneTile(pixels, team), options))

    @cached_property
    def prepared(self) -> Prepared:
        tree, shape = self.tree, self.pixels.shape
        with Team(tree.workers) as team:
            colors = self.colors_in(Box((0,) * len(shape), shape, shape))
            features = np.asarray(tree.atom_features) if self.has_features else np.empty((tree.most_segments, 0))
            pieces, graph = find_pieces(tree, colors, features, self.pixels.spacing, team)
            blocks = Blocks.of(colors, tree._block, team) if max(tree._block) > 1 else None
            return Prepared(pieces, Network.of(tree, graph, team), Smoother.of(pieces, graph), blocks)

    @property
    def has_features(self) -> bool:
        """Whether there are the features that a network was fitted to. An array acts through the levels alone."""
        return self.tree.atom_features is not None and "features" in self.tree.parameters

    @property
    def detail(self) -> Detail:
        return self.prepared.network.detail

    def marks(self, prompts: Prompts) -> Marks:
        pieces, count = self.prepared.pieces.ravel(), len(self.detail.parents)
        on, off = (np.bincount(pieces[side] - 1, minlength=count) > 0 for side in prompts[:2])
        return Marks(on, off, prompts.box)

    def odds(self, marks: Marks) -> np.ndarray:
        return self.prepared.network.log_odds(marks, fitted("features" if self.has_features else "plain"))

    def _corrected_odds(self, marks: Marks) -> np.ndarray:
        """Points in a box correct what is near them, and leave the rest much as the box alone would have it."""
        if marks.box is None:
            return self.odds(marks)
        boxed, is_marked = self._boxed, marks.on | marks.off
        if boxed is None or boxed[0] != marks.box:
            boxed = self._boxed = marks.box, self.odds(Marks(is_marked & False, is_marked & False, marks.box))
        if not is_marked.any():
            return boxed[1]
        costs, parents = self.prepared.network.cues.costs, self.detail.parents
        paths = shortest_paths(costs, np.bincount(parents, is_marked) > 0, False)[0]
        weight = np.exp(-1.5 * paths).clip(FAR_WEIGHT)[parents]
        return weight * self.odds(marks) + (1 - weight) * boxed[1]

    def select(self, prompts: Prompts) -> np.ndarray:
        """Return the mask of the object. A small box is looked at more closely, on a hierarchy of its own."""
        if not len(self.tree.merges.link) or not (len(prompts.on) or prompts.box):
            return np.zeros(self.pixels.shape, bool)
        box = prompts.box
        small = SMALL_BOX_IF_REDUCED if max(self.tree._block) > 1 and self.tree.atom_features is None else SMALL_BOX
        if box is None or math.prod(box.shape) > small * self.tree.merges.size.sum():
            return self._select(prompts)
        window, mask = box.grown(np.divide(box.shape, 3).astype(int) + 4), np.zeros(box.whole, bool)
        closer = self._closer
        if closer is None or closer[0] != window:
            closer = self._closer = window, RegionPicker.of(self.pixels.crop(window.slices), self.tree.workers)
        if len(closer[1].tree.merges.link):
            mask[window.slices] = closer[1]._select(prompts.within(window))
        return mask

    def _select(self, prompts: Prompts) -> np.ndarray:
        marks, pieces = self.marks(prompts), self.prepared.pieces
        odds = self._corrected_odds(marks)
        taken = tidied(odds, marks, self.detail)
        mask = paint_mask(taken, pieces)
        if smoother := self.prepared.smoother:
            votes = np.where(taken == (odds > 0), np.tanh(odds / 2), taken - np.float32(0.5))  # Tidying is half sure.
            smoother.smooth(mask, pieces, votes, marks.on | marks.off)
        self._sharpen(mask)
        if (marks.on & marks.off).any():
            self.divide(mask, pieces, self.detail.graph.box_of, *prompts.sides())
        return prompts.imposed(mask)

    def label(self, positions: np.ndarray, ids: np.ndarray) -> np.ndarray:
        """Return the labels that marks with these `ids` lead to."""
        pieces, graph, names = self.prepared.pieces, self.detail.graph, np.unique(ids)
        marked, owners = pieces.ravel()[positions] - 1, np.zeros(len(graph.sizes), np.int32)
        np.maximum.at(owners, marked, ids)
        if 1 < len(names) <= FEW_IDS:
            sides = np.zeros((len(names), len(owners)), bool)
            sides[np.searchsorted(names, ids), marked] = True
            odds = [self.odds(Marks(side, sides.sum(axis=0) > side, None, is_partition=True)) for side in sides]
            owners = np.where(owners > 0, owners, names[np.argmax(odds, axis=0)])
        else:
            owners = np.append(owners, 0)[shortest_paths(self.detail.costs, owners > 0, False)[1]]
        with Team(self.tree.workers) as team:
            labels = relabel(pieces.copy(), np.append(0, owners), team)
        self._sharpen(labels)
        self.divide(labels, pieces, graph.box_of, positions, ids)
        return completed(labels, positions, ids, self.pixels)

    def _sharpen(self, labels: np.ndarray) -> None:
        if self.prepared.blocks:
            self.prepared.blocks.sharpen(labels, self.colors_at)
