"""What the network is told about the small pieces near an object's outline, once it has judged the superpixels."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, eye_array

from tomato_seg.selection.cues import Marks, as_space, compared, frame_gaps, nearness
from tomato_seg.selection.graph import Graph
from tomato_seg.selection.spreading import Links, clusters, shortest_paths

f32 = np.float32
SURE = 1.0  # A superpixel gets no closer look if its log odds and those of its neighbours are all beyond this.
LOOKS = 48  # The count of clusters of pieces that look alike.


class Band(NamedTuple):
    """The pieces that get a closer look."""

    pieces: np.ndarray
    cues: np.ndarray  # (pieces, cues) float32
    sources: list[Links]  # means over the superpixels around each piece
    neighbors: list[Links]  # means over the pieces that it touches


class Detail(NamedTuple):
    """What is worked out once for an image."""

    graph: Graph
    parents: np.ndarray  # the superpixel of each piece
    vicinity: Links  # each superpixel with its neighbours
    at_frame: np.ndarray
    fixed: np.ndarray  # the cues that no prompt changes, in rows
    spaces: list[np.ndarray]  # in which a piece is near a mark
    kinds: np.ndarray  # the cluster of each piece's looks
    costs: Links
    sources: list[Links]
    neighbors: list[Links]

    @classmethod
    def of(cls, graph: Graph, parents: np.ndarray, coarse: Graph) -> "Detail":
        count, places, looks = len(parents), graph.places, graph.looks
        lengths, contrasts, changes = map(graph.across, (places, graph.colors, graph.features))
        touching = csr_array((coarse.faces, tuple(coarse.pairs.T)), (len(coarse.sizes),) * 2)
        vicinity = csr_array(touching + touching.T + eye_array(len(coarse.sizes)))
        near = Links.of_matrix(vicinity[parents])
        rows, columns = near.rows, near.columns

        def apart(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
            offsets = ours.astype(f32).take(rows, axis=0) - theirs.astype(f32).take(columns, axis=0)
            return np.einsum("ij,ij->i", offsets, offsets)

        distances = apart(places, coarse.places)
        reaches = (coarse.sizes / coarse.sizes.sum()) ** (2 / len(graph.shape))
        weights = [(1 + 2 * distances / reaches[columns]) ** -3, (0.1 + apart(looks, coarse.looks)) ** -2]
        if graph.features.size:
            weights.append((0.05 + apart(graph.features, coarse.features)) ** -2)
        across = Links.between(graph.pairs, graph.faces, count).averaging()
        soft = graph.faces * (np.exp(-4 * contrasts - 3 * graph.edges - 3 * changes) + 1e-5)
        outlines = np.bincount(graph.pairs.ravel(), graph.faces.repeat(2), count)
        fixed = [
            0.5 * np.log(graph.sizes / graph.sizes.mean()).clip(-4),
            graph.sizes / coarse.sizes[parents],
            2 * outlines / (outlines + graph.inner[:, 1]).clip(1),
            looks[:, -1] + 1,
            graph.colors[:, 0].clip(-3, 3) / 2,
            (graph.colors[:, 0] - coarse.colors[parents, 0]).clip(-3, 3),
            np.sqrt(np.linalg.norm(looks - coarse.looks[parents], axis=1)),
            4 * graph.around(graph.levels),
            2 * graph.around(np.not_equal(*parents[graph.pairs].T)),
            np.sqrt(graph.around(graph.edges)),
        ]
        return cls(
            graph=graph,
            parents=parents,
            vicinity=Links.of_matrix(vicinity),
            at_frame=frame_gaps(graph) == 0,
            fixed=np.array(fixed, f32),
            spaces=[as_space(10 * places), as_space(np.hstack([5 * places, looks]))],
            kinds=clusters(looks.astype(f32), LOOKS),
            costs=Links.between(graph.pairs, lengths + 2 * graph.levels**2 + 0.15 * contrasts + 0.3 * changes, count),
            sources=[
                Links.of(np.arange(count), parents, np.ones(count), count),
                across._replace(columns=parents[across.columns].astype(np.uint32)),
                *(near._replace(values=values).averaging() for values in weights),
            ],
            neighbors=[across, Links.between(graph.pairs, soft, count).averaging()],
        )

    def band(self, marks: Marks, odds: np.ndarray) -> Band:
        """Return the pieces of the superpixels that are marked, in doubt or on the outline, given their log `odds`."""
        around, starts = odds.take(self.vicinity.columns), self.vicinity.first[:-1]
        is_open = (np.minimum.reduceat(around, starts) < SURE) & (np.maximum.reduceat(around, starts) > -SURE)
        is_open[self.parents[marks.on | marks.off]] = True
        pieces, names = np.flatnonzero(is_open.take(self.parents)), np.full(len(self.parents), -1)
        names[pieces] = np.arange(len(pieces))

        sides, costs, kinds = (marks.on[pieces], marks.off[pieces]), self.costs.part(pieces, names), self.kinds[pieces]
        votes, sizes = np.tanh(odds / 2)[self.parents[pieces]], self.graph.sizes[pieces]
        inside = self.graph.shares_in(marks.box, pieces) if marks.box else np.ones(len(pieces))
        liked = np.bincount(kinds, votes * sizes) / np.bincount(kinds, sizes).clip(1)
        on, off = (shortest_paths(costs, side, False)[0] for side in sides)
        rows = [*sides, inside, votes, liked[kinds], np.exp(-10 * on), np.exp(-10 * off), compared(on, off, 0.02)]
        for space in self.spaces:
            on, off = (nearness(space.take(pieces, axis=1), side)[0] for side in sides)
            rows += [np.exp(-2 * on), np.exp(-2 * off), compared(on, off, 0.2)]
        return Band(
            pieces,
            np.array([*rows, *self.fixed.take(pieces, axis=1)], f32).T,
            [links.part(pieces, np.arange(len(odds))) for links in self.sources],
            [links.part(pieces, names) for links in self.neighbors],
        )
