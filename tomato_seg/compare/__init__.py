"""Distances between shapes, diagrams and hierarchies, each seen as a metric space with weights.

The ideas are from Facundo Mémoli, "Metric Structures on Datasets: Stability and Classification of Algorithms" (2011).
"""

from tomato_seg.compare.bounds import LowerBounds, lower_bounds
from tomato_seg.compare.clustering import flat_clusters, single_linkage
from tomato_seg.compare.couplings import gromov_wasserstein, spectral_gromov_wasserstein
from tomato_seg.compare.diagrams import bottleneck
from tomato_seg.compare.hausdorff import Interval, gromov_hausdorff
from tomato_seg.compare.search import Match, similar_segments
from tomato_seg.compare.space import Distribution, MetricSpace

__all__ = [
    "Distribution",
    "Interval",
    "LowerBounds",
    "Match",
    "MetricSpace",
    "bottleneck",
    "flat_clusters",
    "gromov_hausdorff",
    "gromov_wasserstein",
    "lower_bounds",
    "similar_segments",
    "single_linkage",
    "spectral_gromov_wasserstein",
]
