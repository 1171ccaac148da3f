"""Finding like-shaped segments: cheap bounds first, the costly distance only on what survives them."""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from heapq import heappop, heappush
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.compare.bounds import MOST_POINTS, wasserstein
from tomato_seg.compare.couplings import gromov_wasserstein, one_blas_thread
from tomato_seg.compare.segments import check_labels, check_sampling, pixels_of, sample_segment, segments_of
from tomato_seg.compare.space import SAMPLES, Distribution, MetricSpace
from tomato_seg.runtime.checks import check_count, check_flag
from tomato_seg.runtime.progress import check_callback
from tomato_seg.runtime.threads import Team

BATCH = 4  # steps per thread between two looks at the queue
KEPT_BYTES = 1 << 27  # of sampled spaces; the rest are sampled again if they survive a layer


class Match(NamedTuple):
    """A segment, and its Gromov-Wasserstein distance from the one asked about."""

    label: int
    distance: float
    image: int  # its image's place in `among`; 0 if there is only one


class Decomposition:
    """A space's distances as `mean + e(i) + e(k) + rest(i, k)`, where `e` and each row of `rest` average to zero.

    Under any coupling the three parts are orthogonal, so the loss is the sum of theirs, and each has its own bound.
    """

    def __init__(self, space: MetricSpace) -> None:
        self.space = space
        self.eccentricity = space.distances @ space.weights
        self.mean = self.eccentricity @ space.weights
        self.spread = Distribution.of(self.eccentricity - self.mean, space.weights)

    def spectrum(self) -> np.ndarray:
        """Return the eigenvalues of `rest` as an operator."""
        root = np.sqrt(self.space.weights)
        rest = self.space.distances - np.add.outer(self.eccentricity, self.eccentricity - self.mean)
        return np.linalg.eigvalsh(rest * np.outer(root, root))

    def rough_bound(self, other: "Decomposition") -> float:
        """Return a lower bound on the Gromov-Wasserstein distance from `mean` and `e` alone."""
        return math.sqrt((self.mean - other.mean) ** 2 + 2 * wasserstein(self.spread, other.spread, 2).item()) / 2

    def fine_bound(self, other: "Decomposition", spectrum: np.ndarray) -> float:
        """Add `rest`: two operators are at least as far apart as their sorted spectra (Hoffman and Wielandt).

        The caller keeps our own `spectrum`; in Python 3.11 a cached property would let one thread in at a time.
        """
        ours = np.sort(np.concatenate([spectrum, np.zeros(len(other.space))]))
        theirs = np.sort(np.concatenate([other.spectrum(), np.zeros(len(self.space))]))
        return math.hypot(self.rough_bound(other), np.linalg.norm(ours - theirs) / 2)

    def distance(self, other: "Decomposition") -> float:
        return gromov_wasserstein(self.space, other.space)


@one_blas_thread()
def similar_segments(
    labels: Any,
    label: int,
    *,
    count: int = 10,
    among: Any = None,
    scale_free: bool = False,
    metric: str = "euclidean",
    samples: int = SAMPLES,
    spacing: Any = None,
    window: int | None = None,
    exhaustive: bool = False,
    progress: Callable[[float], object] | None = None,
    workers: int | None = None,
) -> list[Match]:
    """Return the segments whose shape is most like that of one segment, whatever their pose, nearest first.

    Parameters
    ----------
    labels : 2-D or 3-D array
        A label image; 0 is no segment.
    label : int
        The segment to look for. It is not among the results.
    count : int
        The most matches to return.
    among : label image, or a list of them, optional
        Where to look; in `labels` by default.
    scale_free : bool
        Ignore size. Distances are then shares of a segment's 2-diameter; otherwise they have the units of `spacing`.
    metric, samples, spacing, window
        As for `MetricSpace.from_segment`, for every image. "geodesic" also ignores bending.
    exhaustive : bool
        Compute the distance to every segment. The result is the same, only slower.
    progress : callable, optional
        Called often with the share done. An exception that it raises abandons the search.
    workers : int, optional
        Threads; all usable cores by default. The result never depends on it.

    Returns
    -------
    list of Match
        Each has `label`, `distance` and `image`. Ties go to the earlier image, then the lower label.

    Examples
    --------
    >>> import numpy as np
    >>> from tomato_seg.compare import similar_segments
    >>> labels = np.zeros((30, 30), int)
    >>> labels[:2, :12], labels[10:15, :5], labels[10:22, 20:22] = 1, 2, 3  # a bar, a square, and the bar turned
    >>> [match.label for match in similar_segments(labels, 1)]
    [3, 2]
    """
    labels, count = check_labels(labels), check_count("count", count)
    scale_free, exhaustive = check_flag("scale_free", scale_free), check_flag("exhaustive", exhaustive)
    check_callback("progress", progress)
    sampling = check_sampling(labels, samples, metric, spacing, window)
    if samples > MOST_POINTS:
        raise ValueError(f"samples must be at most {MOST_POINTS} for a search, not {samples}")

    def describe(pixels: np.ndarray) -> Decomposition:
        space = MetricSpace(*sample_segment(pixels, *sampling))
        return Decomposition(space.normalized() if scale_free else space)

    query = describe(pixels_of(labels, label))
    names, segments = [], []
    for place, image in enumerate(_images(labels, among)):
        is_own = np.array_equal(image, labels)
        for other, pixels in segments_of(image):
            if not (is_own and other == label):
                names.append((other, place))
                segments.append(pixels)

    parts = lru_cache(KEPT_BYTES // (8 * samples**2))(lambda at: describe(segments[at]))
    bounds: list[Callable[[Decomposition], float]]
    bounds = [] if exhaustive else [query.rough_bound, partial(query.fine_bound, spectrum=query.spectrum())]
    diameter = query.space.diameter()

    def measure(at: int, layer: int) -> float:
        if layer == len(bounds):
            return query.distance(parts(at))
        bound = bounds[layer](parts(at))
        return bound - 1e-6 * (bound + diameter)  # Rounding must not lift a bound over the distance.

    with Team(workers) as team:
        found = islice(_best_first(measure, len(segments), len(bounds) + 1, team, progress), count)
        return [Match(names[at][0], distance, names[at][1]) for distance, at in found]


def _best_first(
    measure: Callable[[int, int], float], size: int, layers: int, team: Team, progress: Callable[[float], object] | None
) -> Iterator[tuple[float, int]]:
    """Yield `(measure(at, last layer), at)` in rising order, where the earlier layers give lower bounds.

    The least values so far are refined. One that is final when it comes first is below all that can follow.
    """
    queue, steps = [(-math.inf, at, 0) for at in range(size)], 0
    while queue:
        if queue[0][2] == layers:
            yield heappop(queue)[:2]
            continue
        if progress:
            progress(steps / (layers * size))
        batch: list[tuple[int, int]] = []
        while queue and queue[0][2] < layers and len(batch) < BATCH * team.workers:
            batch.append(heappop(queue)[1:])
        for (at, layer), value in zip(batch, team.map(lambda job: measure(*job), batch), strict=True):
            heappush(queue, (value, at, layer + 1))
        steps += len(batch)


def _images(labels: np.ndarray, among: Any) -> list[np.ndarray]:
    if among is None:
        return [labels]
    is_many = isinstance(among, list | tuple) or np.ndim(among) == labels.ndim + 1
    images = [check_labels(image) for image in (among if is_many else [among])]
    if any(image.ndim != labels.ndim for image in images):
        raise ValueError(f"among must hold {labels.ndim}-D label images, as labels is")
    return images
