"""Distances between shapes, diagrams and hierarchies, each seen as a metric space with weights.

The ideas are from Facundo Mémoli, "Metric Structures on Datasets: Stability and Classification of Algorithms" (2011).
"""

from tomato_seg.compare.bounds import LowerBounds, lower_bounds
from tomato_seg.compare.couplings import gromov_wasserstein, spectral_gromov_wasserstein
from tomato_seg.compare.search import Match, similar_segments
from tomato_seg.compare.space import Distribution, MetricSpace

__all__ = [
    "Distribution",
    "LowerBounds",
    "Match",
    "MetricSpace",
    "gromov_wasserstein",
    "lower_bounds",
    "similar_segments",
    "spectral_gromov_wasserstein",
]
