"""A hierarchy of pixels, and what its cuts do with small and scattered clusters."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from tomato_seg.core.confidence import soft_assignment
from tomato_seg.core.forest import tally
from tomato_seg.core.hierarchy import Cut, Hierarchy, PeakHierarchy, labels_of, number
from tomato_seg.core.request import Request
from tomato_seg.core.tree import Clusters
from tomato_seg.image.contacts import connected_pieces
from tomato_seg.image.grid import Grid
from tomato_seg.image.method import Defaults, Method
from tomato_seg.image.options import CUT, MARKERS
from tomato_seg.image.paint import paint, relabel
from tomato_seg.image.patches import Patches
from tomato_seg.image.sweep import PixelGraph, sweep
from tomato_seg.runtime.options import public
from tomato_seg.runtime.threads import Team

if TYPE_CHECKING:
    from tomato_seg.selection.picker import Picker

SLIVER = 20  # With `n_segments`, a cluster this many times smaller than the mean segment is a sliver.


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ImageHierarchy(Hierarchy, ABC):
    """The segments of one image at every level: build once, cut many times.

    It can be pickled to pass it between processes, but not to keep it from one version of this package to the next.
    """

    grid: Grid
    _method: Method
    workers: int | None = None
    default_small: str = "discard"
    default_connected: bool = False
    _picker_for: "Callable[[ImageHierarchy], Picker] | None" = None  # It holds the pixels.
    default_min_score: float | None = None  # None unless the heights of the peaks are scores

    def _view(self, values: np.ndarray) -> np.ndarray:
        return self.grid.view(values)

    def _locate(self, vertices: np.ndarray) -> np.ndarray:
        return self.grid.locate(vertices)

    @property
    def most_segments(self) -> int:
        """The count of the finest clusters, which no cut passes."""
        return len(self.merges.link)

    @public(*CUT, MARKERS)
    def partition(
        self,
        *,
        tau: float | Literal["gap"] | None = None,
        n_segments: int | None = None,
        min_size: int | None = None,
        min_height: float | None = None,
        min_score: float | None = None,
        small: Literal["discard", "merge"] | None = None,
        connected: bool | None = None,
        markers: ArrayLike | None = None,
    ) -> Cut:
        """Cut the hierarchy. `cut` returns the labels, and `partition` also the `tau` and `min_size` that gave them.

        Parameters
        ----------

        Returns
        -------
        labels : ([Z,] Y, X) ndarray of int32
            1..K without gaps, or the ids of `markers`; 0 is not segmented.
        """
        given = self._method.checked_cut(locals())
        if markers is not None:
            return Cut(self.picker.labels_for(MARKERS.checked(markers)), None, 1)
        return self._partition(*self._defaults.fill(given))

    cut = labels_of(partition)

    @public()
    def select(
        self, points: ArrayLike | None = None, *, background: ArrayLike | None = None, box: ArrayLike | None = None
    ) -> np.ndarray:
        """Pick one object. Each marked pixel ends on its side, and the order of the points does not matter.

        Parameters
        ----------
        points, background : (n, ndim) array, or boolean mask, optional
            Pixels on the object and off it, each as ([plane,] row, column). A mask serves for scribbles.
        box : sequence of int, optional
            The first ([plane,] row, column), then those at which the box stops. Nothing outside it is taken.

        Returns
        -------
        mask : ([Z,] Y, X) ndarray of bool

        Examples
        --------
        >>> import numpy as np
        >>> import tomato_seg as ts
        >>> image = np.zeros((40, 60), np.uint8)
        >>> image[10:30, 10:30] = 200
        >>> int(ts.build_hierarchy(image, method="regions").select(points=[(20, 15)]).sum())
        400
        """
        return self.picker.mask_for(points, background, box)

    @cached_property
    def picker(self) -> "Picker":
        """What answers `select` and `markers`. It is given a copy, since a cycle would keep a dropped tree alive."""
        assert self._picker_for is not None
        return self._picker_for(replace(self))

    @property
    def _defaults(self) -> Defaults:
        return Defaults(
            self.default_tau, self.default_min_size, self.default_small, self.default_connected, self.default_min_score
        )

    @abstractmethod
    def _confidence(self, cut: Mapping[str, Any], n_runs: int, noise: float | None, seed: int, team: Team) -> Any: ...

    @abstractmethod
    def _partition(self, request: Request, merge: bool, connected: bool) -> Cut: ...

    @abstractmethod
    def patches(self, labels: np.ndarray, team: Team) -> Patches:
        """Return the sizes, colours and contacts of any labels of this image."""

    def _paint(self, clusters: Clusters, shown: np.ndarray, team: Team) -> np.ndarray:
        return paint(number(shown).take(clusters.of_node), self._basins, self.grid, team)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PixelHierarchy(ImageHierarchy, PeakHierarchy):
    """The hierarchy that ToMATo makes of the heights of an image's pixels."""

    _colors: np.ndarray  # by which segments are similar
    _graph: PixelGraph

    def with_heights(self, heights: np.ndarray, team: Team) -> Self:
        """Return the hierarchy of other heights, of the image's shape, on the same graph."""
        flat = self.grid.new(np.nan, heights.dtype.type)
        self.grid.view(flat)[...] = heights
        basins, peaks, merges = sweep(flat, self._colors, self._graph, self.grid, team)
        return replace(self, merges=merges, _basins=basins, _heights=flat, _peaks=peaks)

    def _confidence(self, cut: Mapping[str, Any], n_runs: int, noise: float | None, seed: int, team: Team) -> Any:
        def rebuild(perturbed: np.ndarray) -> ImageHierarchy:
            rebuilt = self.with_heights(perturbed, team)
            team.done = min(team.done + 1 / n_runs, 1)
            return rebuilt

        return soft_assignment(self, rebuild, n_runs=n_runs, noise=noise, seed=seed, **cut)

    def _partition(self, request: Request, merge: bool, connected: bool) -> Cut:
        with Team(self.workers) as team:
            clusters, level, notable = self._select_notable(request, team)
            tall = self._tall(request.min_height, clusters.roots)
            if connected:
                labels, level = self._enough_pieces(self._paint(clusters, tall, team), level, request, team)
                sizes = tally(labels.ravel(), int(labels.max()) + 1)
                table = tidy(sizes, lambda: self.patches(labels, team), request, merge, True, notable)
                labels = relabel(labels, table, team)
            else:
                groups, sizes = number(tall).take(clusters.of_node), np.append(0, clusters.sizes[tall])
                table = tidy(
                    sizes, lambda: self._basin_patches.grouped(np.insert(groups, 0, 0)), request, merge, False, notable
                )
                labels = paint(table.take(groups), self._basins, self.grid, team)
        self._warn(request, table.max(initial=0))
        return Cut(labels, level, request.min_size)

    def _select_notable(self, request: Request, team: Team) -> tuple[Clusters, float | None, int]:
        """Return a state, its level, and the size from which its clusters count towards `n_segments`.

        Slivers that the gate cuts off never merge. If they counted, a low count would give one huge segment and specks.
        """
        if request.n_segments is not None:
            notable = int(self.merges.size.sum()) // (SLIVER * request.n_segments)
            if notable > request.min_size:
                clusters, level = self._select(request._replace(min_size=notable), team)
                counted = self._tall(request.min_height, clusters.roots) & (clusters.sizes >= notable)
                if np.count_nonzero(counted) >= request.n_segments:
                    return clusters, level, notable
        return *self._select(request, team), request.min_size

    @cached_property
    def _basin_patches(self) -> Patches:
        """Every cut groups these, so only the first one that merges by colour has to look at the pixels."""
        with Team(self.workers) as team:
            return self.patches(paint(np.arange(1, len(self.merges.link) + 1), self._basins, self.grid, team), team)

    def patches(self, labels: np.ndarray, team: Team) -> Patches:
        return Patches.of(labels, self._colors, self.grid, team)

    def _enough_pieces(
        self, labels: np.ndarray, level: float | None, request: Request, team: Team
    ) -> tuple[np.ndarray, float | None]:
        """Split clusters into connected pieces, going to finer states while too few pieces are large for the count."""
        best, most, wanted, extra = (connected_pieces(labels), level), 0, request.n_segments or 0, 0
        pieces = best[0]
        while wanted:
            count = int(np.count_nonzero(np.bincount(pieces.ravel())[1:] >= request.min_size))
            if count > most:
                best, most = (pieces, level), count
            if count >= wanted or extra > self.merges.size.sum() // request.min_size - wanted:
                break
            extra = 2 * extra + wanted - count
            clusters, level = self._select(request._replace(n_segments=wanted + extra), team)
            pieces = connected_pieces(self._paint(clusters, self._tall(request.min_height, clusters.roots), team))
        return best


def tidy(
    sizes: np.ndarray, measure: Callable[[], Patches], request: Request, merge: bool, connected: bool, notable: int
) -> np.ndarray:
    """Return the final label of each patch: small ones merged or discarded, and no more segments than asked for.

    `measure` gives the colours and contacts of the patches, which take a pass over the pixels and are often not needed.
    """
    large = sizes >= request.min_size
    large[0] = False
    if np.count_nonzero(large) <= (request.n_segments or len(large)) and (not merge or large[1:].all()):
        return number(large)
    patches = measure()
    # Even where small patches are discarded, they bridge the large ones on their two sides.
    territories = groups = patches.absorb_small(request.min_size)
    count = int(territories.max() if merge else np.count_nonzero(large))
    if request.n_segments is not None and count > request.n_segments:
        whole, joins = patches.grouped(territories), count - request.n_segments
        joined = whole.join_similar(joins, apart=notable)  # Slivers go first.
        joined = whole.grouped(joined).join_similar(joins - (territories.max() - joined.max()))[joined]
        groups = joined[territories]
        if connected:  # The bridges must stay.
            large |= np.bincount(joined)[groups] > 1
    if merge:
        return groups
    return number(np.bincount(groups, large) > 0)[groups] * large
