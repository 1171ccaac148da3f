"""What every hierarchy offers, whether it was built on pixels or on a graph."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import cached_property, wraps
from typing import Any, Literal, NamedTuple, ParamSpec

import numpy as np

from tomato_seg.core.linkage import linkage, ultrametric
from tomato_seg.core.request import TREE_CUT, Request
from tomato_seg.core.tree import Clusters, MergeTree
from tomato_seg.runtime.checks import check_number
from tomato_seg.runtime.options import public
from tomato_seg.runtime.threads import Team

P = ParamSpec("P")


class Cut(NamedTuple):
    """Labels, and the values that gave them."""

    labels: np.ndarray
    tau: float | None  # None for the gap of a log density, which is no level of the hierarchy's own scale
    min_size: int


def frozen(array: np.ndarray) -> np.ndarray:
    """Return a view that is read-only, and cannot be made writable."""
    return np.asarray(array.data.toreadonly())


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Hierarchy:
    """Clusters at every level: build once, cut many times. Immutable and picklable.

    The parameter values that the build really used are in `parameters`, and are attributes too.
    """

    merges: MergeTree
    _basins: np.ndarray  # the node of each vertex
    _heights: np.ndarray
    _parameters: Mapping[str, Any]
    default_tau: float | str
    default_min_size: int = 1
    has_pixel_heights: bool = True  # False if `density` is too coarse to have a highest pixel

    def __post_init__(self) -> None:
        # Kernels follow these arrays without checks, so a change to one could crash the process.
        arrays = (None if array is None else frozen(array) for array in self.merges)
        object.__setattr__(self, "merges", MergeTree._make(arrays))

    @property
    def parameters(self) -> dict[str, Any]:
        """The build options as they were really used."""
        return dict(self._parameters)

    def __getattr__(self, name: str) -> Any:
        try:
            return self.__dict__["_parameters"][name]
        except KeyError:
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}") from None

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.__post_init__()

    def __repr__(self) -> str:
        used = "".join(f", {name}={value!r}" for name, value in self._parameters.items())
        return f"<{type(self).__name__} of shape {self.density.shape}, {len(self.levels)} levels{used}>"

    def _view(self, values: np.ndarray) -> np.ndarray:
        """Arrange one value per vertex as the input was."""
        return values

    def _locate(self, vertices: np.ndarray) -> np.ndarray:
        """Name vertices as the input does."""
        return vertices

    @property
    def density(self) -> np.ndarray:
        """The heights that were clustered; NaN at pixels that took no part."""
        return frozen(self._view(self._heights))

    @property
    def basins(self) -> np.ndarray:
        """The node of `merges` that holds each pixel or vertex; -1 for none."""
        return frozen(self._view(self._basins))

    @property
    def nodes(self) -> np.ndarray:
        """The node of `merges` in each row of `diagram`."""
        return frozen(self._nodes)

    @cached_property
    def _nodes(self) -> np.ndarray:
        nodes = np.flatnonzero(self.merges.level > 0)
        peak = self.merges.size if self.merges.peak is None else self.merges.peak
        return nodes[np.lexsort((-peak[nodes], -self.merges.level[nodes]))]

    @property
    def diagram(self) -> np.ndarray | None:
        """(n, 2): peak height and merge height (-inf for none), by falling prominence. None if there are no peaks."""
        return None

    @property
    def peaks(self) -> np.ndarray | None:
        """The vertex, or the pixel's coordinates, of each row of `diagram`."""
        return None

    @cached_property
    def levels(self) -> np.ndarray:
        """The finite merge levels, ascending."""
        level = self.merges.level
        return frozen(np.sort(level[(level > 0) & (level < np.inf)]))

    @cached_property
    def merge_order(self) -> np.ndarray:
        """The nodes of `merges` that ever join, by rising level."""
        return frozen(self.merges.merge_order())

    def to_linkage(self, *, top: float | None = None) -> np.ndarray:
        """Return SciPy's linkage matrix, for `dendrogram` and `fcluster`. Its heights are the `levels`.

        Leaf i is `nodes[i]`: the peak in row i of `diagram`, or a finest region where there is no diagram. Components
        that never merge join at the height `top`: by default 1.1 times the highest level, or 1 if there is none.
        """
        highest = float(self.levels.max(initial=0))
        top = (1.1 * highest or 1.0) if top is None else check_number("top", top, least=highest, strict=True)
        return linkage(self.merges, self.merge_order, self._nodes, top)

    def ultrametric(self, items: Any) -> np.ndarray:
        """Return the (n, n) levels above which two of `items`, vertices or rows of pixel coordinates, share a cluster.

        It is 0 within a basin, and inf between components and for a masked pixel. Clusters are taken as they are before
        `min_size`, `min_height` and `connected` apply.
        """
        return ultrametric(self.merges, self.merge_order, self.basins, items)

    def _tall(self, min_height: float | None, nodes: np.ndarray | None = None) -> np.ndarray:
        """Return which of the nodes have a peak of at least `min_height`."""
        peak = self.merges.peak
        if min_height is None or peak is None:
            return np.ones(len(self.merges.link if nodes is None else nodes), bool)
        return (peak if nodes is None else peak[nodes]) >= np.float64(min_height)

    def _select(self, request: Request, team: Team) -> tuple[Clusters, float | None]:
        """Return the state of the tree that `request` asks for, and its level."""
        if request.n_segments is None:
            return self.merges.clusters(self.merges.below(request.tau), team), float(request.tau)
        joined, level = self._state_with(request.n_segments, request)
        return self.merges.clusters(joined, team), level

    def _state_with(self, count: int, request: Request) -> tuple[np.ndarray, float | None]:
        """Return the joins and level of the coarsest state that keeps at least `count` clusters, or else the most.

        The count is not monotone in the level once small clusters are dropped, so replay the merges one by one.
        """
        order = self.merge_order
        counts = self.merges.counts(order, request.min_size, self._tall(request.min_height))
        counts = counts[np.count_nonzero(self.merges.level <= 0) :]
        spare = int(np.argmax(counts[::-1] >= min(count, counts.max())))
        joined = np.zeros(len(self.merges.link), bool)
        joined[order[: len(order) - spare]] = True
        return joined, float(self.merges.level[order[-spare]]) if spare else math.inf

    def _warn(self, request: Request, count: int) -> None:
        if len(self.merges.link):  # An empty input has nothing to miss.
            request.warn_if_missed(count)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PeakHierarchy(Hierarchy):
    """A hierarchy that ToMATo made: each node has a peak, and merges at its prominence."""

    _peaks: np.ndarray  # the vertex at each node's peak
    is_log: bool = False

    @cached_property
    def diagram(self) -> np.ndarray:
        """(n, 2): peak height and merge height (-inf for none), by falling prominence."""
        return frozen(self._spans(self._nodes).T.copy())

    @cached_property
    def peaks(self) -> np.ndarray:
        """The vertex, or the pixel's coordinates, of each row of `diagram`."""
        return frozen(self.peaks_of(self._nodes))

    def peaks_of(self, nodes: np.ndarray) -> np.ndarray:
        """Return the vertex, or the pixel's coordinates, of the peak of each of these nodes of `merges`."""
        return self._locate(self._peaks[nodes].astype(np.intp))

    def gap(self) -> float:
        """Return the middle of the widest gap between prominences of the linear density, each capped at its height."""
        peak, prominence = self._linear()
        capped = np.append(np.sort(np.minimum(prominence, peak)[prominence > 0])[::-1], 0.0)
        if len(capped) == 1:
            return 0.0
        widest = np.argmax(capped[:-1] - capped[1:])
        return float(capped[widest] + capped[widest + 1]) / 2

    def _linear(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each node's height above zero and its prominence, on the linear density."""
        peak, floor = self._spans(slice(None))
        if self.is_log:
            return np.exp(peak), np.where(floor > -np.inf, np.exp(peak) - np.exp(floor), np.inf)
        return peak - np.nanmin(self._heights, initial=0), self.merges.level

    def _spans(self, nodes: np.ndarray | slice) -> np.ndarray:
        """Return the heights of the peaks of these nodes, and the heights at which they merge."""
        return np.array([np.asarray(heights)[nodes] for heights in (self.merges.peak, self.merges.floor)], np.float64)

    def _select(self, request: Request, team: Team) -> tuple[Clusters, float | None]:
        if request.tau != "gap":
            return super()._select(request, team)
        gap = self.gap()
        return self.merges.clusters(self._linear()[1] < gap, team), None if self.is_log else gap


def labels_of(partition: Callable[P, Cut]) -> Callable[P, np.ndarray]:
    """Return the method `cut`, which has the options of `partition` and gives only the labels."""

    @wraps(partition)
    def cut(*args: P.args, **kwargs: P.kwargs) -> np.ndarray:
        return partition(*args, **kwargs).labels

    cut.__name__ = "cut"
    return public()(cut)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GraphHierarchy(PeakHierarchy):
    """The clusters of a graph's vertices at every level."""

    @public(*TREE_CUT)
    def partition(
        self,
        *,
        tau: float | Literal["gap"] | None = None,
        n_segments: int | None = None,
        min_size: int | None = None,
        min_height: float | None = None,
    ) -> Cut:
        """Cut the hierarchy. `cut` returns the labels, and `partition` also the `tau` and `min_size` that gave them.

        Parameters
        ----------

        Returns
        -------
        labels : (n,) ndarray of int32
            1..K, with 0 for what was discarded.
        """
        request = Request.of(locals(), self.default_tau, self.default_min_size)
        with Team(1) as team:
            clusters, level = self._select(request, team)
        kept = (clusters.sizes >= request.min_size) & self._tall(request.min_height, clusters.roots)
        self._warn(request, int(kept.sum()))
        return Cut(number(kept).take(clusters.of_node).take(self._basins), level, request.min_size)

    cut = labels_of(partition)


def number(kept: np.ndarray) -> np.ndarray:
    """Return int32 labels 1..K for the `kept` entries, and 0 for the rest."""
    return np.cumsum(kept, dtype=np.int32) * kept
