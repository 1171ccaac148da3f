"""Finding like-shaped segments: cheap bounds first, the costly distance only on what survives them."""

import math
from bisect import insort
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tomato_seg.compare.bounds import MOST_POINTS, wasserstein
from tomato_seg.compare.couplings import gromov_wasserstein
from tomato_seg.compare.sampling import check_labels, sample_segment, segments_of
from tomato_seg.compare.space import SAMPLES, Distribution, MetricSpace, check_sampling, pixels_of
from tomato_seg.runtime.checks import check_count, check_flag


class Match(NamedTuple):
    """A segment, and its Gromov-Wasserstein distance from the one asked about."""

    label: int
    distance: float
    image: int  # its image's place in `among`; 0 if there is only one


class Parts(NamedTuple):
    """A space's distances as `mean + e(i) + e(k) + rest(i, k)`, where `e` and each row of `rest` average to zero.

    Under any coupling the three parts are orthogonal, so the loss is the sum of theirs, and each has its own bound.
    """

    mean: float
    eccentricities: Distribution  # e
    spectrum: np.ndarray  # of `rest` as an operator; ascending, and padded in the middle with zeros

    @classmethod
    def of(cls, space: MetricSpace, samples: int) -> "Parts":
        eccentricity = space.distances @ space.weights
        mean = eccentricity @ space.weights
        root = np.sqrt(space.weights)
        rest = space.distances - np.add.outer(eccentricity, eccentricity - mean)
        spectrum = np.zeros(2 * samples)
        spectrum[: len(space)] = np.linalg.eigvalsh(rest * np.outer(root, root))
        return cls(mean, Distribution.of(eccentricity - mean, space.weights), np.sort(spectrum))

    def bound(self, other: "Parts") -> float:
        """Return a lower bound on the Gromov-Wasserstein distance; the last term is Hoffman and Wielandt's."""
        loss = (self.mean - other.mean) ** 2 + 2 * wasserstein(self.eccentricities, other.eccentricities, 2).item()
        return math.sqrt(loss + np.sum((self.spectrum - other.spectrum) ** 2)) / 2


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

    Returns
    -------
    list of Match
        Each has `label`, `distance` and `image`. Ties go to the earlier image, then the lower label.
    """
    labels, count = check_labels(labels), check_count("count", count)
    scale_free, exhaustive = check_flag("scale_free", scale_free), check_flag("exhaustive", exhaustive)
    sampling = check_sampling(labels, samples, metric, spacing, window)
    if samples > MOST_POINTS:
        raise ValueError(f"samples must be at most {MOST_POINTS} for a search, not {samples}")
    report = progress or (lambda done: None)

    def space_of(pixels: np.ndarray) -> MetricSpace:
        space = MetricSpace(*sample_segment(pixels, *sampling))
        return space.normalized() if scale_free else space

    query = space_of(pixels_of(labels, label))
    parts, slack = Parts.of(query, samples), 1e-6 * query.diameter()
    images = _images(labels, among)
    total, seen = sum(map(np.count_nonzero, images)), 0
    candidates = []
    for place, image in enumerate(images):
        is_own = np.array_equal(image, labels)
        for other, pixels in segments_of(image):
            report(0.5 * seen / total)
            seen += pixels.shape[1]
            if not (is_own and other == label):
                space = space_of(pixels)
                bound = 0 if exhaustive else max(parts.bound(Parts.of(space, samples)) - slack, 0)
                candidates.append((bound, place, other, space))

    best: list[tuple[float, int, int]] = []
    for done, (bound, place, other, space) in enumerate(sorted(candidates)):
        if not exhaustive and len(best) >= count and (bound, place, other) > best[count - 1]:
            break
        report(0.5 + 0.5 * done / len(candidates))
        insort(best, (gromov_wasserstein(query, space), place, other))
    return [Match(other, distance, place) for distance, place, other in best[:count]]


def _images(labels: np.ndarray, among: Any) -> list[np.ndarray]:
    if among is None:
        return [labels]
    is_many = isinstance(among, list | tuple) or np.ndim(among) == labels.ndim + 1
    images = [check_labels(image) for image in (among if is_many else [among])]
    if any(image.ndim != labels.ndim for image in images):
        raise ValueError(f"among must hold {labels.ndim}-D label images, as labels is")
    return images
