"""ToMATo on points in any metric: neighbour graphs, and the scikit-learn estimator."""

from tomato_seg.runtime.extras import needs_extra

with needs_extra("points"):
    from tomato_seg.points.estimator import ToMATo

__all__ = ["ToMATo"]
