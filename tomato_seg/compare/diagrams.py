"""Persistence diagrams and the bottleneck distance between them."""

import math
from typing import Any

import numpy as np

from tomato_seg.compare.matching import bottleneck_distance
from tomato_seg.core.hierarchy import Hierarchy
from tomato_seg.runtime.checks import check_number
from tomato_seg.runtime.extras import needs_extra

MOST_BARS = 500_000


def rips_barcodes(distances: np.ndarray, max_dimension: int) -> list[np.ndarray]:
    """Return the bars of positive length in each dimension, longest first."""
    with needs_extra("compare"):
        from gudhi.sklearn.rips_persistence import RipsPersistence

    rips = RipsPersistence(list(range(max_dimension + 1)), input_type="full distance matrix")
    barcodes = [np.asarray(bars, np.float64).reshape(-1, 2) for bars in rips.fit_transform([distances.copy()])[0]]
    barcodes = [bars[bars[:, 1] > bars[:, 0]] for bars in barcodes]
    return [bars[np.argsort(bars[:, 0] - bars[:, 1], kind="stable")] for bars in barcodes]


def bottleneck(a: Any, b: Any, *, floor: float | None = None) -> float:
    """Return the bottleneck distance: the farthest that a point must move to turn one diagram into the other.

    A point may also move to the diagonal. On one graph, the distance is at most the largest change in the density.

    Parameters
    ----------
    a, b : Hierarchy, or (n, 2) array
        Two hierarchies, or two arrays such as `tree.diagram` or one dimension of `MetricSpace.barcodes`.
    floor : float, optional
        For hierarchies: the height at which components end, all but each tree's highest, and below which nothing
        counts. By default the lowest density in either tree, since the colour gate leaves many stray components and
        noise changes their number. With `-inf`, different numbers of components are infinitely far apart.

    Examples
    --------
    >>> from tomato_seg.compare import bottleneck
    >>> bottleneck([[0, 4], [1, 1.5]], [[0, 5]])
    1.0
    """
    if isinstance(a, Hierarchy) != isinstance(b, Hierarchy):
        raise TypeError("bottleneck takes two hierarchies or two diagrams, not one of each")
    if not isinstance(a, Hierarchy):
        if floor is not None:
            raise ValueError("floor applies to hierarchies, not to arrays")
        return _bottleneck(_check_diagram(a), _check_diagram(b))
    if {tree.parameters.get("log_density") for tree in (a, b)} == {True, False}:
        raise ValueError("one hierarchy has a log density and the other does not; build both alike")
    if floor is None:
        floor = min(float(np.nanmin(tree.density, initial=np.inf)) for tree in (a, b))
    else:
        floor = check_number("floor", floor, least=-math.inf, finite=False)
    return _bottleneck(_above(a, floor), _above(b, floor))


def _above(tree: Hierarchy, floor: float) -> np.ndarray:
    """Return a tree's diagram as rising bars that end at `floor`, but for that of the highest peak."""
    if tree.diagram is None:
        raise ValueError('method="regions" has no persistence diagram; compare the trees\' ultrametric(items) instead')
    bars = -np.maximum(tree.diagram, floor)
    bars[:1, 1] = np.inf
    return bars


def _check_diagram(diagram: Any) -> np.ndarray:
    """Return a diagram as rising bars."""
    try:
        bars = np.asarray(diagram, np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(
            "bottleneck takes hierarchies, such as model.hierarchy_, or (n, 2) arrays, such as space.barcodes()[1]"
        ) from error
    bars = bars if bars.size else bars.reshape(0, 2)
    if bars.shape[1:] == (2,) and np.isfinite(bars[:, 0]).all():
        for rising in (bars, -bars):
            if (rising[:, 1] >= rising[:, 0]).all():
                return rising
    raise ValueError("a diagram must be an (n, 2) array of finite births, with deaths all above or all below them")


def _bottleneck(a: np.ndarray, b: np.ndarray) -> float:
    if (size := max(len(a), len(b))) > MOST_BARS:
        raise ValueError(
            f"a diagram of {size} points is over the limit of {MOST_BARS}; sample its most prominent points, "
            "or reduce the image"
        )
    return bottleneck_distance(a, b)
